"""dataloader_stall: some ranks wait longer for their input than their peers."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mstxan.analysis import robust
from mstxan.analysis.findings import charts, columns
from mstxan.analysis.findings.cause import Cause
from mstxan.analysis.findings.outliers import HEALTHY_QUANTILE, fit_peers, steadily_slow
from mstxan.analysis.findings.peers import Peers
from mstxan.analysis.findings.spikes import find_spikes
from mstxan.analysis.findings.thresholds import HEALTHY_SPREAD, LEAST_COST, PLAIN_EXCESS
from mstxan.analysis.findings.workload import Workload
from mstxan.model.table import Floats, Mask


def late_input(workload: Workload) -> Iterator[Cause]:
    """Input that is slow on all ranks alike is a bottleneck, and no finding."""
    time = workload.time[columns.INPUT]
    peers = workload.peers if workload.peers.sizes.max() > 1 else Peers.of(np.zeros(len(time), np.int64))
    usual = peers.quantile(time, HEALTHY_QUANTILE)
    # On top of a step's work, the levels are shares of that work.
    fit = fit_peers(time + workload.typical_work, peers)
    always = steadily_slow(fit, peers, least=LEAST_COST)
    always &= robust.median(time, axis=1) > np.exp(PLAIN_EXCESS) * robust.median(usual, axis=1)
    # All ranks may read slowly in the same step, as when an epoch starts.
    is_later = time > usual + HEALTHY_SPREAD * workload.typical_work
    is_spike = find_spikes(workload)[columns.INPUT] > 0
    hit = workload.throughout(always) | (is_spike & is_later)
    if not hit.any():
        return

    cured = usual_input(workload, peers, hit)
    cure = workload.shortened_by(time - cured, columns.INPUT)
    chart = charts.by_rank(workload, time, hit, "input")
    yield Cause("dataloader_stall", hit, cure, chart, time[hit].mean(), cured[hit].mean())


def usual_input(workload: Workload, peers: Peers, hit: Mask) -> Floats:
    """By member and step: the input time, with what was hit brought down to the other peers' median."""
    time = workload.time[columns.INPUT]
    usual = peers.median(np.where(hit, np.nan, time))
    return np.where(hit & (usual < time), usual, time)
