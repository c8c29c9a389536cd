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


@dataclass(frozen=True)
class _Suspects:
    """Sets the cells that were hit against those of healthy peers, or of all healthy members."""

    workload: Workload
    hit: Mask
    among_peers: bool

    @property
    def slow(self) -> Mask:
        return members_of(self.hit)

    def means(self, values: Floats) -> tuple[Floats, Floats]:
        """By member: its own mean, and the healthy ones'."""
        own = robust.mean(np.where(self.hit, values, np.nan), axis=1)
        healthy = np.where(self.slow, np.nan, robust.mean(values, axis=1))
        if self.among_peers:
            return own, self.workload.peers.median(healthy)
        return own, np.full(len(own), robust.median(healthy))

    def streamed_means(self, layer: str) -> tuple[Floats, Floats]:
        streamed = self.workload.streamed & ~self.workload.markers.is_call
        return self.means(layer_total(self.workload, layer, streamed))


def find_sides(workload: Workload, hit: Mask, *, among_peers: bool = True) -> Sides:
    """By the kernels if there are any, else by the markers' two clocks."""
    suspects = _Suspects(workload, hit, among_peers)
    host, device = _by_kernels(suspects) or _by_markers(suspects)
    # Its device may wait in calls for so long that the host seems to keep ahead.
    is_known = suspects.slow & workload.has_slow_host
    return Sides(host | is_known, device & ~is_known, robust.ratio(*suspects.streamed_means("host")))


def _by_kernels(suspects: _Suspects) -> tuple[Mask, Mask] | None:
    """The members that are slow on the host, and on the device. None if some slow member has no kernels."""
    workload, slow = suspects.workload, suspects.slow
    work, usual_work = suspects.means(workload.work)
    compute, usual_compute = suspects.means(workload.add_up(workload.schedule.segments.compute))
    share_in_kernels = robust.ratio(compute - usual_compute, work - usual_work)
    if np.isnan(share_in_kernels[slow]).any():
        return None
    mostly_in_kernels = share_in_kernels > 0.5
    return slow & ~mostly_in_kernels, slow & mostly_in_kernels


def _by_markers(suspects: _Suspects) -> tuple[Mask, Mask]:
    """The same. A member with one clock, or with no sign either way, is in neither."""
    workload, slow = suspects.workload, suspects.slow
    host, usual_host = suspects.streamed_means("host")
    device, usual_device = suspects.streamed_means("device")
    lag, usual_lag = suspects.streamed_means("queued")
    has_two_clocks = (host > 0) & (host != device)

    # A full queue blocks the host too, but leaves the device's spans waiting as long as on other ranks.
    has_queue = lag > np.maximum(_QUEUED * device, usual_lag / 2)
    keeps_ahead = (host < AHEAD * device) | has_queue
    others_keep_ahead = (usual_host < AHEAD * usual_device) | (usual_lag > _QUEUED * usual_device)

    # Where every host waits for its device in each span, only work that never touches the device can tell.
    is_host_only = ~workload.streamed | workload.markers.is_call
    host_only, usual_host_only = suspects.means(layer_total(workload, "host", is_host_only))
    work, usual_work = suspects.means(workload.work)
    host_only_excess = host_only / np.maximum(usual_host_only, 1) - 1
    host_only_is_slow = host_only_excess > (work / usual_work - 1) / 2

    on_host = others_keep_ahead | host_only_is_slow | whole_hosts(workload, slow)
    on_device = keeps_ahead | (~on_host & (usual_host_only > 0))
    placed = slow & has_two_clocks
    return placed & on_host & ~on_device, placed & on_device


def layer_total(workload: Workload, layer: str, markers: Mask | Floats) -> Floats:
    """By member and step, over the markers or weighted by them.

    `layer` is a column of `Run.totals`, or `host` for Framework time, else CANN time, or `queued` for lag.
    """
    totals = workload.run.totals
    rows, member, step = workload.judged.locate(totals)
    if layer == "host":
        values = totals["framework"].fillna(totals["cann"]).to_numpy(float)[rows]
    elif layer == "queued":
        # A short span behind a collective lags far even when its host is slow, so it counts by its length.
        values = np.minimum(totals["lag"].to_numpy(float), totals["device"].to_numpy(float))[rows]
    else:
        values = totals[layer].to_numpy(float)[rows]
    values = np.nan_to_num(values) * markers[totals["marker"].to_numpy()[rows]]
    sums = np.bincount(member.astype(np.int64) * workload.steps + step, values, workload.present.size)
    return np.where(workload.present, sums.reshape(workload.present.shape), np.nan)
