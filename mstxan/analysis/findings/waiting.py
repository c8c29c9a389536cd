"""Which columns are work and which are waiting.

Ranks finish a step together, so waiting falls where work rises. That tells the two apart, but not which is
which; `Signs.waitness` settles that.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from mstxan.analysis.findings import hints, robust
from mstxan.analysis.findings.grid import Grid
from mstxan.analysis.findings.overlap import discount_collectives, discount_wrappers
from mstxan.analysis.findings.peers import Peers
from mstxan.analysis.findings.signs import Differences, Signs
from mstxan.analysis.findings.stage_waits import waits_between_stages, waits_for_another_replica
from mstxan.model.table import Floats, Ints, Mask

_CANCELS = 0.4
"""The negative correlation with the remaining work at which a column is taken to absorb it."""
_MAKES_UP = 0.2
_STREAMED_SHARE = 0.2
"""Of all work, for the device's clock to be the one that is judged."""


@dataclass(frozen=True)
class Parts:
    """By column; each is in exactly one of the first four."""

    compute: Mask
    inputs: Mask
    chores: Mask
    """Other host-only work beside streamed markers."""
    waits: Mask
    mixed: Mask
    """Waits that only the data gave away, so that they may hold work too."""
    named: Mask
    """Waits by their name alone."""
    on_device: bool


def separate(grid: Grid, peers: Peers, work: re.Pattern[str] | None, wait: re.Pattern[str] | None) -> Parts:
    """Also takes nested collectives out of `grid.time`."""
    columns = grid.columns
    is_work = hints.matching(work, columns.names)
    is_wait = hints.matching(wait, columns.names)
    for column, parent in enumerate(columns.parent):
        is_wait[column] |= parent >= 0 and is_wait[parent] and not is_work[column]
    is_work &= ~is_wait
    certain = is_wait | (columns.collective & ~is_work)
    named = hints.matching(hints.WAIT, columns.leaves) & ~is_work & ~certain
    named &= columns.streamed | ~hints.matching(hints.INPUT, columns.leaves)
    discount_wrappers(grid)
    discount_collectives(grid, peers)

    signs = Signs(grid, peers)
    waitness = signs.waitness() - hints.matching(hints.FORWARD, columns.leaves)
    doubted = _doubted(signs, columns.parent, named, certain, waitness)
    named &= ~doubted
    known = certain | named
    on_device = bool(
        signs.share[~known & columns.streamed].sum() > _STREAMED_SHARE * signs.share[~known].sum()
    )
    # A host that blocks on its device looks like work beside the device's own, so each clock is judged apart.
    main = columns.streamed if on_device else np.ones(len(known), bool)
    inputs = _inputs(grid, signs, on_device) & ~known
    waitness[:-1] += doubted[:-1] - 2 * inputs[:-1]

    waits = known | (_outer_span(signs, columns.parent, ~known & main & ~inputs) & ~is_work)
    waits |= _plain_waits(signs, ~waits & main & ~inputs, waitness) & ~is_work
    waits |= _absorbers(signs.among_peers, signs, ~waits & (main | inputs), is_work, waitness)
    waits |= _absorbers(signs.among_peers, signs, ~waits, is_work | main | inputs, waitness)
    for groups in peers.neighbourhoods():
        waits |= _shared(signs, groups, ~waits & main & ~inputs) & ~is_work
        nearby = Differences.within(signs.among_peers.gaps, grid.valid, groups)
        waits |= _absorbers(nearby, signs, ~waits & (main | inputs), is_work | inputs, waitness)
    waits |= waits_for_another_replica(peers, signs, ~waits & main & ~inputs) & ~is_work
    waits |= _restless(signs, ~waits & main & ~inputs) & ~is_work
    waits |= waits_between_stages(grid, peers, signs, ~waits & main & ~inputs, bool(known.any())) & ~is_work
    mixed = waits & ~known
    inputs &= ~waits
    return Parts(main & ~waits & ~inputs, inputs, ~main & ~waits & ~inputs, waits, mixed, named, on_device)


def _doubted(signs: Signs, parent: Ints, named: Mask, certain: Mask, waitness: Floats) -> Mask:
    """Columns named like waiting that are as steady as work, and that go with it or are waited for."""
    seen = signs.among_peers
    sizeable = signs.typical > 0.02
    if not named.any() or not sizeable.any() or seen.freedom < 6:
        return np.zeros_like(named)
    steady = signs.swing < 2 * signs.swing[np.where(sizeable, waitness, np.inf).argmin()]
    calm = named & steady & (signs.unevenness < 0.7) & ~signs.idle_host
    family = np.where(calm[parent] & (parent >= 0), parent, np.arange(len(parent)))
    large: Mask = calm & (np.bincount(family, signs.typical * calm)[family] > 0.12)
    if not large.any():
        return large
    rivals = (signs.share > 0.02) & (waitness > waitness[large].min() + 1)
    work = ~named & ~certain & steady & ~rivals
    limit = seen.significant(0.4)
    large &= (seen.against(rivals) < -limit) | (seen.against(work) > limit) | (signs.share[work].sum() < 0.03)
    doubted: Mask = large | (calm & (seen.against(large) > limit))
    return doubted


def _outer_span(signs: Signs, parent: Ints, pool: Mask) -> Mask:
    """A span around the whole step: its own time is what nobody marked, and that is mostly waiting."""
    seen = signs.among_peers
    roots = pool & (parent < 0) & (np.isin(np.arange(len(pool)), parent) | (signs.share > 0.01))
    inside = signs.share[pool & ~roots].sum()
    if roots.sum() != 1 or inside < signs.share[roots].sum():
        return np.zeros_like(pool)
    return roots & (seen.against(pool) < seen.significant(0.6)) & (signs.skew < 0.9)


def _plain_waits(signs: Signs, pool: Mask, waitness: Floats) -> Mask:
    """Columns that plainly wait, even if what they make up for is another wait or another stage's work."""
    seen = signs.among_peers
    sizeable = pool & (signs.typical > 0.05 * signs.typical[pool].sum())
    if seen.freedom < 20 or not sizeable.any():
        return np.zeros_like(pool)
    work = np.where(sizeable, waitness, np.inf).argmin()
    lively = (seen.variance > 0.3 * seen.variance[pool].max()) & (seen.against(pool) < 0.5)
    follows = signs.follows_step > max(signs.follows_step[work] + 0.3, 0.1)
    opposite = (signs.skew < -0.6) & (signs.skew[work] > 0.3)
    plain: Mask = pool & lively & (follows | opposite) & (waitness > waitness[work] + 2.3)
    return plain


def _shared(signs: Signs, groups: Ints, pool: Mask) -> Mask:
    """Columns that a whole group has in common although its work differs: it waits for the same others."""
    found, valid = np.zeros_like(pool), signs.valid
    pool = pool & (signs.share > 0.01)
    if pool.sum() < 2 or signs.among_peers.freedom < 20:
        return found
    gaps = signs.bulk[pool]
    inside = Differences.within(gaps, valid, groups)
    own = robust.ratio(
        inside.variance * signs.among_peers.freedom / max(inside.freedom, 1),
        (gaps**2).sum((1, 2)) / valid.sum(),
    )
    share = signs.typical[pool]
    private = own > 0.6
    # Uneven data is shared too, but it shows from the first pass on.
    first = np.argmax((share > 0.05 * share.sum()) & (signs.unevenness[pool] < 0.7))
    if private[first] and share[private].sum() > 0.15 * share.sum():
        found[pool] = own < 0.45
    return found


def _absorbers(seen: Differences, signs: Signs, pool: Mask, fixed: Mask, waitness: Floats) -> Mask:
    """Columns of `pool`, taken one at a time, until what is left no longer cancels."""
    left = pool.copy()
    variance, passing = seen.variance, seen.step_to_step(signs.valid)
    too_steady = (passing.variance < 1e-5 * variance) | (passing.freedom < 6)
    while seen.freedom >= 3 and left.sum() > 1:
        cancelling = left & ~fixed & (seen.against(left) < -seen.significant(_CANCELS))
        cancelling &= variance > max(0.02 * variance[left].max(), 1e-10)
        # A slight difference that happens to sit on the culprit correlates too, but makes up for nothing.
        cancelling &= seen.covariance[:, left].sum(1) < (1 - _MAKES_UP) * variance
        cancelling &= too_steady | (passing.against(left) < -_MAKES_UP)
        # Some work must remain.
        cancelling &= signs.typical[left].sum() - signs.typical > min(0.06, 0.1 * signs.typical[pool].sum())
        if not cancelling.any():
            break
        # The waiting may be spread over several columns, none of which cancels enough by itself.
        cancelling |= (
            left & ~fixed & (seen.covariance[cancelling] < -_MAKES_UP * variance[cancelling, None]).any(0)
        )
        strength = np.sqrt(variance / variance[cancelling].max())
        left[np.argmax(np.where(cancelling, waitness + strength, -np.inf))] = False
    return pool & ~left


def _restless(signs: Signs, pool: Mask) -> Mask:
    """Waiting within small groups that nothing names: it shows in the bulk of the cells, outliers aside."""
    found, valid = np.zeros_like(pool), signs.valid
    seen = signs.among_peers
    pool = pool & (signs.share > 0.005)
    if seen.freedom < 10 or pool.sum() < 2:
        return found
    bulk = signs.bulk[pool][:, valid]
    bulk -= bulk.mean(1, keepdims=True)
    share = signs.share[pool]
    swing = bulk.std(1) / share
    order = np.argsort(swing)
    calm = swing <= 3 * swing[order][np.searchsorted(share[order].cumsum(), share.sum() / 3)]
    work = bulk[calm].sum(0)
    against = bulk @ work < -seen.significant(0.25) / 1.5 * np.sqrt((bulk**2).sum(1) * (work @ work))
    found[pool] = ~calm & against
    return found


def _inputs(grid: Grid, signs: Signs, on_device: bool) -> Mask:
    """The gap before the first span, spans named for loading, and a host-only span that opens the step."""
    columns = grid.columns
    small = signs.typical < 0.15 * signs.typical.sum()
    inputs: Mask = hints.matching(hints.INPUT, columns.leaves) & (small | ~columns.streamed)
    leaves = np.setdiff1d(np.arange(len(inputs) - 1), columns.parent[~columns.collective])
    if not inputs.any():
        # Only a run with step times lists its markers in the order in which they ran.
        ordered = not np.isnan(grid.duration).all()
        other = hints.matching(hints.CHORE, columns.leaves) | hints.matching(hints.FORWARD, columns.leaves)
        fit = ~columns.streamed & ~other & (small | on_device) & (signs.by_stage[:, 0] > 0)
        # Inside a pass, the first span to be marked need not open the step.
        fit &= (columns.parent < 0) | (((columns.parent < 0) & ~columns.collective)[:-1].sum() == 1)
        leaves = leaves[~columns.collective[leaves]]
        opening = leaves[:1] if ordered or not on_device else leaves[fit[leaves]][:1]
        inputs[opening] = fit[opening]
    for column, parent in enumerate(columns.parent):
        inputs[column] |= parent >= 0 and inputs[parent]
    inputs[-1] = True
    return inputs
