"""Waiting that all ranks of a pipeline stage share, so that it only shows between stages."""

from __future__ import annotations

import numpy as np

from mstxan.analysis.findings import hints, robust
from mstxan.analysis.findings.grid import Grid
from mstxan.analysis.findings.peers import Peers
from mstxan.analysis.findings.signs import Signs
from mstxan.model.table import Floats, Mask

_UNEVEN = 1.2
_SOUND = 3.0
"""A stage rarely has this many times another's work in a marker that both have."""


def waits_between_stages(grid: Grid, peers: Peers, signs: Signs, pool: Mask, waits_are_marked: bool) -> Mask:
    """The columns of `pool` whose differences between stages are pipeline bubbles rather than work."""
    found = np.zeros_like(pool)
    groups, level = peers.groups, signs.by_stage
    if len(groups) < 2:
        return found
    weight = np.bincount(peers.label) / len(peers.label)
    low, high = level.min(1), level.max(1)
    even = pool & (high < _SOUND * low) & ~signs.idle_host
    total = level[pool].sum(0).max()
    sound = even & (low > 0.15 * low[even].sum())
    of_model = hints.matching(hints.MODEL_PART, grid.columns.leaves)
    of_model |= hints.matching(hints.FORWARD, grid.columns.leaves) & ~even

    for column in np.flatnonzero(pool & ~of_model & (high > _UNEVEN * low) & (high - low > 0.015 * total)):
        rise = (level[column] - low[column]) / (high[column] - low[column])
        # One stage above level others is an extra load, such as the output layer; a bubble is graded.
        alone = (rise > 0.3).sum() == 1 and weight[rise > 0.3].sum() < 0.34
        exclusive = waits_are_marked and (level[column] > 0).sum() == 1
        others = even & (np.arange(len(pool)) != column)
        if ((alone or exclusive) and not signs.idle_host[column]) or (
            even[column] and not (others & sound).any() and sound[column]
        ):
            continue
        trend = _trend(level[others & sound if (others & sound).any() else others].sum(0), rise)
        supported = trend > 0.04 and high[column] < low[column] * (1 + 4 * trend)
        two_levels = (np.abs(rise - 0.5) > 0.2).all() and (len(groups) > 2 or trend > 0.04)
        supported |= bool(even[column] and two_levels and trend > -0.02 and weight[rise > 0.5].sum() <= 0.5)
        earlier = not (others & sound)[:column].any()
        found[column] = not (supported or (sound[column] and len(groups) == 2 and earlier))
    found[-1] = high[-1] - low[-1] > 0.05 * total
    return found


def waits_for_another_replica(peers: Peers, signs: Signs, pool: Mask) -> Mask:
    """Columns that are high on most stages of one pipeline while its first pass is not."""
    found = np.zeros_like(pool)
    pool = pool & (signs.share > 0.02) & (signs.unevenness < 0.7)
    if len(peers.groups) < 3 or pool.sum() < 2 or len({len(group) for group in peers.groups}) > 1:
        return found
    lasting = robust.ratio(signs.among_peers.gaps[pool].sum(2), signs.valid.sum(1))
    by_pipeline = robust.median(lasting[:, np.stack(peers.groups)], 1)
    swing = robust.quantile(by_pipeline, 1, 1) - robust.quantile(by_pipeline, 0, 1)
    share = signs.share[pool]
    early = share.cumsum() - share < 0.15 * share.sum()
    found[pool] = swing / share > max(0.1, 2.5 * (swing / share)[early].max())
    return found


def _trend(work: Floats, rise: Floats) -> float:
    """How much more of `work` there is on the stages where a column is high."""
    return float(np.nan_to_num(robust.ratio(work[rise > 0.5].mean(), work[rise <= 0.5].mean()) - 1))
