"""Whether a slow rank is held up by its device or by its host."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mstxan.analysis import robust
from mstxan.analysis.findings.cause import members_of, whole_hosts
from mstxan.analysis.findings.outliers import HEALTHY_QUANTILE
from mstxan.analysis.findings.workload import Workload
from mstxan.model.table import Floats, Mask

AHEAD = 0.8
"""A host that needs under this share of a span's Device time does not wait for the device in it."""
_QUEUED = 0.1
"""A device whose spans wait this share of their length before they start has work queued."""


def find_sides(workload: Workload, hit: Mask) -> tuple[Mask, Mask]:
    """The members that are slow on the host, and on the device. Some may be placed in neither."""
    host, device = _by_kernels(workload, hit) or _by_markers(workload, hit)
    # Its device may wait in calls for so long that the host seems to keep ahead.
    return host | workload.has_slow_host, device & ~workload.has_slow_host


def host_slowdown(workload: Workload) -> Floats:
    """By member: how many times longer its host takes than a healthy one; NaN if unknown."""
    return robust.ratio(*_streamed_means(workload, "host"))


def _means(workload: Workload, values: Floats) -> tuple[Floats, Floats]:
    """By member: its mean, and a healthy peer's."""
    means = robust.mean(values, axis=1)
    return means, workload.peers.quantile(means, HEALTHY_QUANTILE)


def _streamed_means(workload: Workload, layer: str) -> tuple[Floats, Floats]:
    return _means(workload, layer_total(workload, layer, workload.device_work))


def _by_kernels(workload: Workload, hit: Mask) -> tuple[Mask, Mask] | None:
    """None if some slow member has no kernels."""
    work, usual_work = _means(workload, workload.work)
    compute, usual_compute = _means(workload, workload.add_up(workload.segments.compute))
    share_in_kernels = robust.ratio(compute - usual_compute, work - usual_work)
    if np.isnan(share_in_kernels[members_of(hit)]).any():
        return None
    mostly_in_kernels = share_in_kernels > 0.5
    return ~mostly_in_kernels, mostly_in_kernels


def _by_markers(workload: Workload, hit: Mask) -> tuple[Mask, Mask]:
    """The same. A member with one clock, or with no sign either way, is in neither."""
    host, usual_host = _streamed_means(workload, "host")
    device, usual_device = _streamed_means(workload, "device")
    lag, usual_lag = _streamed_means(workload, "queued")
    has_two_clocks = host != device

    # A full queue blocks the host too, but leaves the device's spans waiting as long as on other ranks.
    has_queue = lag > np.maximum(_QUEUED * device, usual_lag / 2)
    keeps_ahead = (host < AHEAD * device) | has_queue
    others_keep_ahead = (usual_host < AHEAD * usual_device) | (usual_lag > _QUEUED * usual_device)

    # Where every host waits for its device in each span, only work that never touches the device can tell.
    host_only, usual_host_only = _means(workload, layer_total(workload, "host", ~workload.device_work))
    work, usual_work = _means(workload, workload.work)
    host_only_excess = host_only / np.maximum(usual_host_only, 1) - 1
    host_only_is_slow = host_only_excess > (work / usual_work - 1) / 2

    on_host = others_keep_ahead | host_only_is_slow | whole_hosts(workload, members_of(hit))
    on_device = keeps_ahead | (~on_host & (usual_host_only > 0))
    return has_two_clocks & on_host & ~on_device, has_two_clocks & on_device


def layer_total(workload: Workload, layer: str, markers: Mask | Floats) -> Floats:
    """By member and step, over the markers or weighted by them."""
    totals = workload.run.totals
    rows, member, step = workload.judged.locate(totals)
    values = np.nan_to_num(layer_times(totals, layer)[rows]) * markers[totals["marker"].to_numpy()[rows]]
    return workload.by_cell(member, step, values)


def layer_times(totals: pd.DataFrame, layer: str) -> Floats:
    """`layer` is a column of `Run.totals`, `host` for Framework or else CANN time, or `queued` for lag."""
    if layer == "host":
        return totals["framework"].fillna(totals["cann"]).to_numpy(float)
    if layer == "queued":
        # A short span behind a collective lags far even when its host is slow, so it counts by its length.
        return totals[["lag", "device"]].min(axis=1, skipna=False).to_numpy(float)
    return totals[layer].to_numpy(float)
