"""Launching that a rank does while its device waits in a call.

In a job that is bound by its hosts, every host takes about as long. But a host that is a little ahead
launches while its device waits for the last rank, so only that rank's launching shows as idle time. As they
stand, it would seem far slower than the others.
"""

from __future__ import annotations

import numpy as np

from mstxan.analysis.findings import robust
from mstxan.analysis.findings.host_or_device import layer_total
from mstxan.analysis.findings.workload import Workload
from mstxan.model.breakdown import NO_MARKER
from mstxan.model.table import Floats

_STARVED_NS = 1_000_000
"""A device whose kernels start this soon after their launch has no queue to speak of."""
_FREQUENT = 4
"""With fewer calls than this in a span, little of its launching can hide under them."""


def launch_factor(workload: Workload) -> Floats:
    """By member and step: how many times longer its work is once that launching is counted. At least 1."""
    has_kernels = not np.isnan(workload.schedule.segments.compute).all()
    hidden = _hidden_with_kernels(workload) if has_kernels else _hidden_in_markers(workload)
    factor: Floats = 1 + np.nan_to_num(robust.ratio(hidden, workload.work)).clip(min=0)
    return factor


def _hidden_with_kernels(workload: Workload) -> Floats:
    launching = workload.judged.spread(workload.run.breakdown, "launching")
    launch_wait = robust.median(workload.judged.spread(workload.run.breakdown, "launch_wait"), axis=1)
    # Behind a full queue, a host launches at the device's pace, which says nothing of its own.
    is_host_bound = workload.peers.smallest(launch_wait) < _STARVED_NS
    own = workload.own_time + workload.add_up_calls(workload.schedule.calls.exposed_transfer)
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
    markers, calls, segments = workload.markers, workload.schedule.calls, workload.schedule.segments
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
    shown = workload.add_up(segments.work * (markers.root[segments.marker] == root))
    shown += workload.add_up_calls(calls.exposed_transfer * is_inside)
    hidden = np.nan_to_num(host + least_lead - shown).clip(min=0)
    return np.where(is_host_bound[:, None] & (lead > 0), hidden, 0)
