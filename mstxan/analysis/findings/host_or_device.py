"""Whether a slow rank is held up by its device or by its host."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mstxan.analysis.findings import robust
from mstxan.analysis.findings.cause import members_of, whole_hosts
from mstxan.analysis.findings.workload import Workload
from mstxan.model.table import Floats, Mask

AHEAD = 0.8
"""A host that needs under this share of a span's Device time does not wait for the device in it."""
_QUEUED = 0.1
"""A device whose spans wait this share of their length before they start has work queued."""


@dataclass(frozen=True)
class Sides:
    """By member. A slow member in neither could not be placed."""

    host: Mask
    device: Mask
    host_slowdown: Floats
    """How many times longer its host takes than the healthy ones'; NaN if unknown."""


def find_sides(workload: Workload, hit: Mask, *, among_peers: bool = True) -> Sides:
    """Compares the cells that were hit with those of healthy peers, or of all healthy members."""
    slow = members_of(hit)

    def means(values: Floats) -> tuple[Floats, Floats]:
        healthy = np.where(slow, np.nan, robust.mean(values, axis=1))
        usual = workload.peers.median(healthy) if among_peers else np.full(len(slow), robust.median(healthy))
        return robust.mean(np.where(hit, values, np.nan), axis=1), usual

    streamed = workload.streamed & ~workload.markers.is_call
    host, usual_host = means(layer_total(workload, "host", streamed))
    host_slowdown = robust.ratio(host, usual_host)
    work, usual_work = means(workload.work)
    compute, usual_compute = means(workload.add_up(workload.schedule.segments.compute))
    in_kernels = robust.ratio(compute - usual_compute, work - usual_work)
    if not np.isnan(in_kernels[slow & ~workload.has_slow_host]).any():
        mostly_in_kernels = (in_kernels > 0.5) & ~workload.has_slow_host
        return Sides(slow & ~mostly_in_kernels, slow & mostly_in_kernels, host_slowdown)

    device, usual_device = means(layer_total(workload, "device", streamed))
    lag, usual_lag = means(layer_total(workload, "lag", streamed))
    has_two_clocks = (device > 0) & (host > 0) & (host != device)
    # A full queue blocks the host too, but leaves the device's spans waiting as long as on other ranks.
    keeps_ahead = (host < AHEAD * device) | (lag > np.maximum(_QUEUED * device, usual_lag / 2))
    keeps_ahead &= ~workload.has_slow_host
    others_keep_ahead = (usual_host < AHEAD * usual_device) | (usual_lag > _QUEUED * usual_device)

    # Where every host waits for its device in each span, only work that never touches the device can tell.
    probe, usual_probe = means(layer_total(workload, "host", ~workload.streamed | workload.markers.is_call))
    probe_is_slow = probe / np.maximum(usual_probe, 1) - 1 > (work / usual_work - 1) / 2
    on_host = others_keep_ahead | probe_is_slow | whole_hosts(workload, slow)
    on_device = keeps_ahead | (~on_host & (usual_probe > 0))
    placed = slow & has_two_clocks
    return Sides(placed & on_host & ~on_device, placed & on_device, host_slowdown)


def layer_total(workload: Workload, layer: str, markers: Mask) -> Floats:
    """By member and step. `host` is Framework time, else CANN time."""
    totals = workload.run.totals
    rows, member, step = workload.judged.locate(totals)
    if layer == "host":
        values = totals["framework"].fillna(totals["cann"]).to_numpy(float)[rows]
    elif layer == "lag":
        # A short span behind a collective lags far even when its host is slow, so it counts by its length.
        values = np.minimum(totals["lag"].to_numpy(float), totals["device"].to_numpy(float))[rows]
    else:
        values = totals[layer].to_numpy(float)[rows]
    values = np.where(markers[totals["marker"].to_numpy()[rows]], np.nan_to_num(values), 0)
    sums = np.bincount(member.astype(np.int64) * workload.steps + step, values, workload.present.size)
    return np.where(workload.present, sums.reshape(workload.present.shape), np.nan)
