"""Time that the tree of markers would count twice, or take away wrongly."""

from __future__ import annotations

import numpy as np

from mstxan.analysis.findings import robust
from mstxan.analysis.findings.grid import Grid
from mstxan.analysis.findings.peers import Peers
from mstxan.analysis.findings.signs import Differences
from mstxan.model.table import Mask


def discount_collectives(grid: Grid, peers: Peers) -> None:
    """Take each collective out of the span around it, unless it ran beside that span on another stream."""
    if not grid.nested:
        return
    holders = list(grid.nested)
    outside = np.nan_to_num(grid.uncovered)[None]
    stack = np.concatenate([grid.time, outside, np.stack(list(grid.nested.values()))], dtype=np.float32)
    seen = Differences.within(stack / max(stack.max(), 1), grid.valid, peers.label)
    elsewhere = np.append(~grid.columns.collective, True)
    elsewhere[holders] = False
    for row, column in enumerate(holders, len(grid.time) + 1):
        whole, remainder = grid.time[column], grid.time[column] - grid.nested[column]
        holds_work = np.abs(remainder[grid.valid]).sum() > 0.01 * whole[grid.valid].sum()
        too_long = (remainder < -0.02 * whole)[grid.valid].any()
        if not (holds_work and (too_long or _runs_beside(seen, column, row, elsewhere))):
            grid.time[column] = remainder.clip(0)


def _runs_beside(seen: Differences, span: int, collective: int, elsewhere: Mask) -> bool:
    """A span that waits for its collective grows with it. One that does not leaves that wait to another."""
    covariance, variance = seen.covariance[collective], seen.variance
    slope = np.nan_to_num(robust.ratio(covariance, variance[collective]))
    correlation = np.nan_to_num(robust.ratio(covariance, np.sqrt(variance * variance[collective])))
    left = seen.covariance[span] - covariance
    against_rest = np.nan_to_num(
        robust.ratio(left, np.sqrt(variance * max(left[span] - left[collective], 0)))
    )
    limit = seen.significant(0.45)
    again = (slope > 0.7) & (correlation > seen.significant(0.7)) & (slope[span] < 0.3)
    again |= (slope > 0.3) & (correlation > limit) & (against_rest < -limit)
    shrinks = slope[span] < -0.25 and correlation[span] < -seen.significant(0.3)
    return bool(shrinks or (again[: len(elsewhere)] & elsewhere).any())


def discount_wrappers(grid: Grid) -> None:
    """Empty a span that holds all others in a table that does not say so."""
    if (grid.columns.parent >= 0).any() or len(grid.time) < 4 or grid.valid.sum() < 4:
        return
    time = grid.time[:, grid.valid]
    size = time.mean(1)
    outer = int(size.argmax())
    inner = np.delete(time, outer, 0)
    left = time[outer] - inner.sum(0)
    fits = -0.05 * size[outer] < left.min() and left.max() < 0.2 * size[outer]
    if fits and left.std() < 0.25 * inner.std(1).max():
        grid.time[outer][grid.valid] = left.clip(0)
        grid.host[outer] = 0
