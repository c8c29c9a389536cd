"""Launching that a rank does while its device waits in a call.

In a job that is bound by its hosts, every host takes about as long. But a host that is a little ahead
launches while its device waits for the last rank, so only that rank's launching shows as idle time. As they
stand, it would seem far slower than the others. The reverse holds for a slow host among healthy ones: it
catches up whenever its device waits, and then seems less slow than it is.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from mstxan.analysis import robust
from mstxan.analysis.findings.host_or_device import AHEAD, layer_times, layer_total
from mstxan.analysis.findings.outliers import HEALTHY_QUANTILE
from mstxan.analysis.findings.thresholds import FEWEST_STEPS, HEALTHY_SPREAD, PLAIN_EXCESS, WIDE_SPREAD
from mstxan.analysis.findings.workload import Workload
from mstxan.model.table import Floats, Mask

_STARVED_LAUNCH_WAIT_NS = 1_000_000
"""A device whose kernels start this soon after their launch has no queue to speak of."""
_FEWEST_CALLS_PER_SPAN = 4
"""With fewer calls than this in a span, little of its launching can hide under them."""


def with_slow_hosts(workload: Workload) -> Workload:
    """Marks the members whose host needs longer than a healthy device does, while other hosts keep ahead.

    They run the same code, so they show that a host need not wait for its device in these markers.
    """
    if workload.steps < FEWEST_STEPS:
        return workload
    markers = _without_sync(workload)
    host = robust.median(layer_total(workload, "host", markers), axis=1)
    work = robust.median(_work_within(workload, markers), axis=1)
    is_behind = host > AHEAD * work
    usual_work = _of_others(workload, work, is_behind)
    falls_behind = is_behind & (host > usual_work)
    if not falls_behind.any():
        return workload

    # A host also takes long behind a full queue. Then its spans wait at least as long as the others' do.
    # A short span behind a collective lags far even when its host is slow, so each counts by its work.
    lag = robust.median(layer_total(workload, "lag", _marker_work(workload)), axis=1)
    has_short_queue = lag * np.exp(PLAIN_EXCESS) < _of_others(workload, lag, is_behind)
    is_held_back = work > usual_work * (1 + WIDE_SPREAD)
    sets_the_pace = is_held_back & (host > work * (1 - HEALTHY_SPREAD))
    is_starved = falls_behind & (has_short_queue | sets_the_pace)

    # Ranks share their machine's CPUs, so one starved device speaks for those that wait for other reasons.
    machine = _machines(workload)
    return replace(workload, has_slow_host=falls_behind & np.isin(machine, machine[is_starved]))


def _machines(workload: Workload) -> Floats:
    """By member, a code. Saved CSVs name no hosts, so there any two ranks may share one."""
    return pd.factorize(workload.judged.members["host"])[0].astype(float)


def _without_sync(workload: Workload) -> Mask:
    """The outermost markers in which healthy hosts keep ahead. In others, they wait for their device."""
    markers, totals = workload.markers, workload.run.totals
    rows = workload.judged.locate(totals)[0]
    marker = totals["marker"].to_numpy()[rows]
    count = markers.add_up(marker, np.ones(len(rows)))
    is_ahead = layer_times(totals, "host")[rows] < AHEAD * robust.ratio(_marker_work(workload), count)[marker]
    keep_ahead = markers.add_up(marker, is_ahead.astype(float)) > HEALTHY_QUANTILE * count
    return markers.outermost(keep_ahead)


def _of_others(workload: Workload, values: Floats, is_behind: Mask) -> Floats:
    """The median of the peers that keep ahead. A stage that lies on one machine may have none."""
    values = np.where(is_behind, np.nan, values)
    machine = _machines(workload)
    is_one_machine = workload.peers.largest(machine) == workload.peers.smallest(machine)
    of_stages = np.where(is_one_machine, robust.median(values), np.nan)
    return robust.first_known(workload.peers.median(values), of_stages)


def with_hidden_launching(workload: Workload) -> Workload:
    """Sets `launching`, and the launch factor where some of it hides under waits."""
    has_kernels = workload.schedule.has_kernels
    hidden = _hidden_with_kernels(workload) if has_kernels else _hidden_in_markers(workload)
    launching = workload.own_time + hidden + workload.exposed_transfer
    if workload.has_slow_host.any():
        hidden = np.where(workload.has_slow_host[:, None], _caught_up(workload), hidden)
    factor = 1 + robust.share(hidden, workload.work).clip(min=0)
    schedule = replace(workload.schedule, launch_factor=factor if factor.max() > 1 else None)
    return replace(workload, schedule=schedule, launching=None if np.isnan(launching).all() else launching)


def _caught_up(workload: Workload) -> Floats:
    """How much of a slow host's launching was done while its device waited for others."""
    markers = _without_sync(workload)
    return layer_total(workload, "host", markers) - _work_within(workload, markers)


def _marker_work(workload: Workload) -> Floats:
    """By marker, with the work of those nested in it."""
    return workload.markers.inclusive(workload.by_marker(workload.segments.work))


def _work_within(workload: Workload, markers: Mask) -> Floats:
    """By member and step: the measured work in these markers and in those nested in them."""
    segments = workload.segments
    return workload.add_up(segments.work * workload.markers.with_descendants(markers)[segments.marker])


def _hidden_with_kernels(workload: Workload) -> Floats:
    """By member and step: the launching beyond its work and its transfers. NaN unless hosts set the pace."""
    launching = workload.judged.spread(workload.run.breakdown, "launching")
    launch_wait = robust.median(workload.judged.spread(workload.run.breakdown, "launch_wait"), axis=1)
    # Behind a full queue, a host launches at the device's pace, which says nothing of its own.
    is_host_bound = workload.peers.smallest(launch_wait) < _STARVED_LAUNCH_WAIT_NS
    own = workload.own_time + workload.exposed_transfer
    return np.where(is_host_bound[:, None], launching - own, np.nan)


def _hidden_in_markers(workload: Workload) -> Floats:
    """The same without kernels."""
    roots = np.unique(workload.markers.root[workload.calls.marker])
    hidden = np.zeros(workload.present.shape)
    for root in roots[workload.device_work[roots]].tolist():
        hidden += _hidden_in_marker(workload, root)
    return np.where((hidden > 0).any(axis=1, keepdims=True), hidden, np.nan)


def _hidden_in_marker(workload: Workload, root: int) -> Floats:
    """A marker's host time is its launching, unless the host waits for the device in it."""
    markers, calls = workload.markers, workload.calls
    is_root = np.arange(len(markers)) == root
    is_inside = markers.root[calls.marker] == root
    calls_per_span = is_inside.sum() / max(np.nansum(layer_total(workload, "calls", is_root)), 1)
    if calls_per_span < _FEWEST_CALLS_PER_SPAN:
        return np.zeros(workload.present.shape)

    host, device, lag = (layer_total(workload, layer, is_root) for layer in ("host", "device", "queued"))
    host_ends_earlier_by = lag + device - host
    # Even a host that bounds the job ends ahead of its device, but by less than the time between two calls.
    least_lead = workload.peers.smallest(host_ends_earlier_by)
    is_host_bound = robust.mean(least_lead, axis=1) < robust.mean(device, axis=1) / calls_per_span
    shown = _work_within(workload, is_root)
    shown += workload.add_up_calls(calls.exposed_transfer * is_inside)
    hidden = np.nan_to_num(host + least_lead - shown)
    return np.where(is_host_bound[:, None] & (host_ends_earlier_by > 0), hidden, 0)
