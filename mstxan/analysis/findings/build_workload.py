"""Building a role's workload: from its matched calls, or roughly, from its totals."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mstxan.analysis.findings import hints
from mstxan.analysis.findings.columns import choose_columns
from mstxan.analysis.findings.host_bound import with_hidden_launching, with_slow_hosts
from mstxan.analysis.findings.peers import Peers, find_peers, partitions
from mstxan.analysis.findings.rough import without_waiting
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.marker_names import MarkerNames
from mstxan.analysis.replay.absent_waits import absent_waits
from mstxan.analysis.replay.barriers import with_barriers
from mstxan.analysis.replay.buckets import with_overlapped_buckets
from mstxan.analysis.replay.from_totals import totals_schedule
from mstxan.analysis.replay.judged_steps import JudgedSteps
from mstxan.analysis.replay.measured import measured_schedule
from mstxan.analysis.replay.rendezvous import with_waiting_sends
from mstxan.analysis.replay.schedule import Schedule
from mstxan.analysis.time_shares import basis_of
from mstxan.model import breakdown
from mstxan.model.run import Run
from mstxan.model.table import Mask

_LEAST_REPLAYED_SHARE = 0.5
"""Ranks with only the step table have no segments. A few are left unjudged; so many decide for all."""


@dataclass(frozen=True)
class Overrides:
    """By marker, what `--work` and `--wait` say."""

    work: Mask
    wait: Mask


def why_not_replay(run: Run, judged: JudgedSteps, markers: MarkerNames, overrides: Overrides) -> str | None:
    with_segments = len(np.unique(judged.locate(run.segments)[1]))
    if with_segments <= _LEAST_REPLAYED_SHARE * judged.present.any(axis=1).sum():
        return "summary" if basis_of(run) is breakdown.Basis.SUMMARY else "totals"
    if (overrides.wait & ~markers.is_call).any() or (overrides.work & markers.is_call).any():
        return "overridden"
    matched_members = run.calls["member"].to_numpy()[run.matches["call"].to_numpy()]
    has_matches = np.isin(judged.members.index, matched_members).any()
    return None if has_matches or with_segments == 1 else "no_calls"


def measured_workload(run: Run, judged: JudgedSteps, markers: MarkerNames, overrides: Overrides) -> Workload:
    peers = find_peers(run, judged)
    schedule = measured_schedule(run, judged)
    if run.platform == "cpu":
        schedule = with_waiting_sends(schedule, peers.label)
    elif not schedule.has_kernels:
        schedule = with_overlapped_buckets(schedule, markers, run.call_groups)
    schedule = with_barriers(schedule, partitions(run, judged, peers), overrides.work)
    return with_hidden_launching(with_slow_hosts(_workload(run, judged, peers, markers, schedule)))


def rough_workload(
    run: Run, judged: JudgedSteps, markers: MarkerNames, overrides: Overrides, why: str
) -> Workload | None:
    """None if nothing was timed."""
    named = markers.matching(hints.WAIT) & ~overrides.work
    nested = markers.with_descendants(overrides.wait) & ~overrides.work
    waits = overrides.wait | nested | named
    if not len(judged.locate(run.self_times)[0]):
        return None
    schedule = totals_schedule(run, judged, waits, overrides.work)
    workload = _workload(run, judged, find_peers(run, judged), markers, schedule)

    column, marker = workload.columns.of_segment, schedule.segments.marker
    is_work = np.bincount(column, overrides.work[marker], len(workload.columns)) > 0
    return replace(with_slow_hosts(without_waiting(workload, is_work)), why_rough=why)


def _workload(
    run: Run, judged: JudgedSteps, peers: Peers, markers: MarkerNames, schedule: Schedule
) -> Workload:
    totals = run.totals
    on_device = markers.add_up(totals["marker"].to_numpy(), totals["device"].fillna(0).to_numpy(float))
    streamed = on_device > 0
    columns = choose_columns(schedule, markers, streamed)
    has_slow_host = np.zeros(len(judged.members), bool)
    absent_wait = absent_waits(run, schedule)
    return Workload(run, judged, peers, markers, streamed, columns, schedule, has_slow_host, absent_wait)
