"""Launching that a rank does while its device waits in a call.

In a job that is bound by its hosts, every host takes about as long. But a host that is a little ahead
launches while its device waits for the last rank, so only that rank's launching shows as idle time. As they
stand, it would seem far slower than the others. The reverse holds for a slow host among healthy ones: it
catches up whenever its device waits, and then seems less slow than it is.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mstxan.analysis.findings import robust
from mstxan.analysis.findings.host_or_device import AHEAD, layer_total
from mstxan.analysis.findings.outliers import HEALTHY_QUANTILE
from mstxan.analysis.findings.thresholds import FEWEST_STEPS, HEALTHY_SPREAD
from mstxan.analysis.findings.workload import Workload
from mstxan.model.breakdown import NO_MARKER
from mstxan.model.table import Floats, Mask

_STARVED_NS = 1_000_000
"""A device whose kernels start this soon after their launch has no queue to speak of."""
_FREQUENT = 4
"""With fewer calls than this in a span, little of its launching can hide under them."""


def with_launching(workload: Workload) -> Workload:
    """The workload with its slow hosts, and with the launching that its schedule does not show."""
    has_kernels = not np.isnan(workload.schedule.segments.compute).all()
    hidden = _hidden_with_kernels(workload) if has_kernels else _hidden_in_markers(workload)

    outermost = workload.markers.outermost(workload.streamed & ~workload.markers.is_call)
    host = layer_total(workload, "host", outermost)
    work = _work_within(workload, outermost)
    has_slow_host = _slow_hosts(workload, host, work, lag=layer_total(workload, "lag", outermost))
    caught_up = host - work - workload.exposed_transfer
    hidden[has_slow_host] = np.fmax(hidden, caught_up)[has_slow_host]

    factor = 1 + np.nan_to_num(robust.ratio(hidden, workload.work)).clip(min=0)
    matters = has_slow_host.any() or factor.max() > 1 + HEALTHY_SPREAD
    return replace(workload, has_slow_host=has_slow_host, launch_factor=factor if matters else None)


def _slow_hosts(workload: Workload, host: Floats, work: Floats, lag: Floats) -> Mask:
    """By member: its host needs longer than its peers' devices do, while their hosts keep ahead.

    Peers run the same code, so they show that a host need not wait for its device in these markers.
    """
    peers = workload.peers
    host, work, lag = (robust.median(values, axis=1) for values in (host, work, lag))
    usual_work = peers.quantile(work, HEALTHY_QUANTILE)
    peers_keep_ahead = peers.quantile(host, HEALTHY_QUANTILE) < AHEAD * usual_work
    falls_behind = peers_keep_ahead & (host > usual_work) & (host > AHEAD * work)
    # A host also takes long behind a full queue, but then its spans wait long for the device.
    is_starved = lag < peers.quantile(lag, 1 - HEALTHY_QUANTILE) / 2
    # Ranks share their machine's CPUs, so one starved device speaks for those that wait for other reasons.
    shows_it = np.bincount(workload.hosts, falls_behind & is_starved) > 0
    slow: Mask = falls_behind & shows_it[workload.hosts] & (workload.steps >= FEWEST_STEPS)
    return slow


def _work_within(workload: Workload, markers: Mask) -> Floats:
    """By member and step: the measured work in these markers and in those nested in them."""
    segments = workload.schedule.segments
    return workload.add_up(segments.work * workload.markers.with_descendants(markers)[segments.marker])


def _hidden_with_kernels(workload: Workload) -> Floats:
    launching = workload.judged.spread(workload.run.breakdown, "launching")
    launch_wait = robust.median(workload.judged.spread(workload.run.breakdown, "launch_wait"), axis=1)
    # Behind a full queue, a host launches at the device's pace, which says nothing of its own.
    is_host_bound = workload.peers.smallest(launch_wait) < _STARVED_NS
    own = workload.own_time + workload.exposed_transfer
    return np.where(is_host_bound[:, None], launching - own, 0)


def _hidden_in_markers(workload: Workload) -> Floats:
    markers, calls = workload.markers, workload.schedule.calls
    is_nested = (calls.blocked > 0) & (markers.parent[calls.marker] != NO_MARKER)
    roots = np.unique(markers.root[calls.marker[is_nested]])
    hidden = np.zeros(workload.present.shape)
    for root in roots[workload.streamed[roots]].tolist():
        hidden += _hidden_in_marker(workload, root)
    return hidden


def _hidden_in_marker(workload: Workload, root: int) -> Floats:
    """A marker's host time is its launching, unless the host waits for the device in it."""
    markers, calls = workload.markers, workload.schedule.calls
    is_root = np.arange(len(markers)) == root
    is_inside = markers.root[calls.marker] == root
    calls_per_span = is_inside.sum() / max(np.nansum(layer_total(workload, "calls", is_root)), 1)
    if calls_per_span < _FREQUENT:
        return np.zeros(workload.present.shape)

    host, device, lag = (layer_total(workload, layer, is_root) for layer in ("host", "device", "lag"))
    lead = lag + device - host
    # Even a host that bounds the job ends ahead of its device, but by less than the time between two calls.
    least_lead = workload.peers.smallest(lead).clip(min=0)
    is_host_bound = robust.mean(least_lead, axis=1) < robust.mean(device, axis=1) / calls_per_span
    shown = _work_within(workload, is_root)
    shown += workload.add_up_calls(calls.exposed_transfer * is_inside)
    hidden = np.nan_to_num(host + least_lead - shown).clip(min=0)
    return np.where(is_host_bound[:, None] & (lead > 0), hidden, 0)
