"""Whether a slow rank is held up by its device or by its host."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mstxan.analysis.findings import robust
from mstxan.analysis.findings.workload import Workload
from mstxan.model.table import Floats, Mask

_AHEAD = 0.8
"""A host that needs under this share of a span's device time does not wait for the device in it."""
_STARVED = 0.1
"""A device whose spans wait under this share of their length before they start has no queue."""


@dataclass(frozen=True)
class Comparison:
    """By member: its time in the cells that were hit, over its reference's."""

    device: Floats
    host: Floats
    """Where the reference's host runs ahead of its device; NaN if it nowhere does."""
    chores: Floats
    """Of work that never touches the device."""
    host_gain: Floats
    """The host's excess over the device's."""
    caught_up: Mask
    """The reference's host is a little ahead of its device, and this one's is not."""
    queue: Floats
    """Lag over device time; the next is the reference's."""
    usual_queue: Floats
    one_clock: Mask

    @property
    def starved(self) -> Mask:
        """True also when lag is unknown."""
        return ~(self.queue > np.fmax(_STARVED, self.usual_queue / 2))


def compare(load: Workload, hit: Mask, *, among_peers: bool) -> Comparison:
    """Against the healthy cells of each member's peers, or of all members."""
    grid, parts = load.grid, load.parts
    healthy = grid.valid & ~hit.any(1, keepdims=True)

    def both(cube: robust.Numbers) -> tuple[Floats, Floats]:
        others = load.column_means(healthy, cube)
        usual = load.peers.median(others) if among_peers else robust.median(others)[None]
        return load.column_means(hit, cube), usual

    (time, usual_time), (host, usual_host), (lag, usual_lag) = (
        both(grid.time),
        both(grid.host),
        both(grid.lag),
    )
    work, usual_work = time[:, parts.compute].sum(1), usual_time[:, parts.compute].sum(1)
    ahead = parts.compute & (usual_host < _AHEAD * usual_time)
    enough = (usual_time * ahead).sum(1) > 0.2 * usual_work
    gain = robust.ratio(np.where(ahead, host, 0).sum(1), np.where(ahead, usual_host, 0).sum(1))
    launches = grid.columns.collective & (usual_host < 0.2 * usual_time)
    probes = np.where(launches | parts.inputs, robust.ratio(host, usual_host), np.nan)
    lead = 1 - robust.ratio(host[:, parts.compute].sum(1), work)
    usual_lead = 1 - robust.ratio(usual_host[:, parts.compute].sum(1), usual_work)
    return Comparison(
        device=robust.ratio(work, usual_work),
        host=np.where(enough, gain, np.nan),
        chores=-robust.quantile(-probes, 0.5, 1),
        host_gain=robust.ratio((host - usual_host)[:, parts.compute].sum(1), work - usual_work),
        caught_up=(usual_lead > 0.03) & (lead < usual_lead / 4),
        queue=_queue(lag[:, parts.compute], time[:, parts.compute]),
        usual_queue=_queue(usual_lag[:, parts.compute], usual_time[:, parts.compute]),
        one_clock=(host == time)[:, parts.compute].all(1),
    )


def _queue(lag: Floats, time: Floats) -> Floats:
    """The median by time, since a short span behind a collective lags even when its host is slow."""
    queue = robust.ratio(lag, time)
    order = np.argsort(queue, 1)
    weight = np.take_along_axis(np.where(np.isnan(queue), 0, time), order, 1).cumsum(1)
    middle = (weight >= weight[:, -1:] / 2).argmax(1)[:, None]
    return np.take_along_axis(queue, np.take_along_axis(order, middle, 1), 1)[:, 0]


def locate(load: Workload, hit: Mask) -> tuple[Mask, Mask]:
    """The members of `hit` held up by their host, and by their device. The layers cannot place the rest."""
    slow = robust.in_any_step(hit)
    if not load.parts.on_device:
        return np.zeros_like(slow), np.zeros_like(slow)
    seen = compare(load, hit, among_peers=True)
    extra = seen.device - 1
    runs_ahead = ~np.isnan(seen.host)
    # A full queue blocks the host too, but leaves the device's spans waiting.
    has_queue = seen.usual_queue > _STARVED
    # Otherwise both clocks tell the same story, and only other signs are left.
    signs = (
        (seen.chores - 1 > extra / 2)
        | (seen.host_gain > 1.15)
        | seen.caught_up
        | (load.whole_hosts(slow) & ~seen.one_clock)
    )
    host = np.where(
        runs_ahead, (seen.host - 1 > 0.7 * extra) & seen.starved, np.where(has_queue, seen.starved, signs)
    )
    placed = runs_ahead | has_queue | (seen.host_gain < 0.85) | (~np.isnan(seen.chores) & ~seen.one_clock)
    return slow & host, slow & ~host & (placed | np.isnan(seen.host_gain))
