"""load_imbalance: some work differs between ranks while the rest does not, as with hot experts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mstxan.analysis import robust
from mstxan.analysis.findings import charts, hints
from mstxan.analysis.findings.cause import Cause, members_of
from mstxan.analysis.findings.outliers import fit_peers, steadily_slow
from mstxan.analysis.findings.pieces import Pieces, reshaped, split_column
from mstxan.analysis.findings.thresholds import (
    FEWEST_PEERS_FOR_ONE_STEP,
    FEWEST_STEPS,
    HEALTHY_SPREAD,
    PLAIN_EXCESS,
)
from mstxan.analysis.findings.workload import Workload
from mstxan.model.calls import Operation
from mstxan.model.table import MISSING, Floats, Mask

_STEADY_SHARE = 0.25
"""The steadiest so much of the work shows how far ranks differ for other reasons. An optimizer has less."""
_STEADY_MARGIN = 2
"""Routed work must be this many times as uneven as the steadiest, whose jitter is the least there is."""
_USUALLY = 0.75
"""A member that is hot in this share of the calls is the fixed hot one."""
_NEARLY = 0.75
"""Of the worst place's imbalance. Places of the same routed work differ by less."""
_FEWEST_CALLS = 8
"""With one or two steps, only so many uneven calls in each tell routing from jitter."""


@dataclass(frozen=True)
class _Spread:
    """One column's pieces, compared between peers."""

    pieces: Pieces
    excess: Floats
    """Like `pieces.time`: the logarithm of each over its peers' median."""
    imbalance: Floats
    """By stage and place: the largest excess, in a typical step."""
    work: Floats
    """By place: its mean time."""
    even: Floats
    """Like `pieces.time`: the peers' mean, at each member's own pace."""


def uneven_load(workload: Workload) -> Iterator[Cause]:
    fewest_peers = 2 if workload.steps >= FEWEST_STEPS else FEWEST_PEERS_FOR_ONE_STEP
    routine = [column for column in workload.sizeable_columns if workload.is_routine[column].any()]
    if workload.peers.sizes.max() < fewest_peers or not routine:
        return
    has_all_to_all = bool((workload.calls.operation == Operation.ALL_TO_ALL).any())
    if not has_all_to_all and not any(_is_layer(workload, column) for column in routine):
        return
    spreads = _spreads(workload, routine)
    # Without a sign of routing, a layer must differ by more to be told from its own jitter.
    has_experts = has_all_to_all or workload.markers.matching(hints.EXPERTS).any()
    least = (HEALTHY_SPREAD if has_experts else PLAIN_EXCESS) + _STEADY_MARGIN * _steady_imbalance(spreads)
    uneven = [(spread, _hot_places(spread, least)) for spread in spreads]
    uneven = [
        (spread, hot) for spread, hot in uneven if hot.any() and not _may_be_a_pause(workload, spread, hot)
    ]
    if any(_is_routed(workload, spread, hot) for spread, hot in uneven):
        excess = np.concatenate([spread.excess[:, :, hot] for spread, hot in uneven], axis=2)
        fixed = _fixed_ranks(excess)
        hit = workload.throughout(fixed) if fixed.any() else robust.largest(excess, axis=2) > least
        yield _cause(workload, uneven, hit, is_fixed=bool(fixed.any()))
    elif has_experts:
        yield from _steadily_hot(workload, spreads)


def _hot_places(spread: _Spread, least: float) -> Mask:
    """Once a place is hot, so are those nearly as uneven. What they left would pass for a slow card."""
    imbalance = robust.largest(spread.imbalance)
    worst = float(robust.largest(imbalance))
    return imbalance > (min(least, _NEARLY * worst) if worst > least else least)


def _steadily_hot(workload: Workload, spreads: list[_Spread]) -> Iterator[Cause]:
    """Noise or uneven data can hide a hot expert in each call, but not in its share of the rank's work."""
    peers = workload.peers
    for spread in spreads:
        column, every_place = spread.pieces.column, np.ones(spread.pieces.count, bool)
        if not _is_layer(workload, column) or not _is_routed(workload, spread, every_place):
            continue
        time = workload.time[column]
        rest = workload.work - time
        share = fit_peers(robust.ratio(time, rest), peers)
        hot = steadily_slow(share, peers) & ~steadily_slow(fit_peers(rest, peers), peers)
        # The share also rises where the rest is short, as on the ranks whose experts got less.
        hot &= fit_peers(time, peers).level > share.level / 2
        if hot.any():
            pace = np.exp(share.level)
            factor = peers.mean(pace) / pace
            even = spread.pieces.time * factor[:, None, None]
            uneven = [(replace(spread, even=even), every_place)]
            yield _cause(workload, uneven, workload.throughout(hot), is_fixed=True)
            return


def _is_named_like_experts(workload: Workload, column: int) -> bool:
    return bool(hints.EXPERTS.search(workload.columns.names[column]))


def _is_layer(workload: Workload, column: int) -> bool:
    name = workload.columns.names[column]
    return _is_named_like_experts(workload, column) or bool(name and not hints.WHOLE_PHASE.search(name))


def _spreads(workload: Workload, routine: list[int]) -> list[_Spread]:
    """Each member's own pace is taken out: a slow member's call by call, as they need not slow alike."""
    columns = [split_column(workload, column) for column in routine]
    excesses = [robust.log(pieces.time / workload.peers.quantile(pieces.time, 0.5)) for pieces in columns]
    works = [np.nansum(pieces.time, axis=(0, 1)) / workload.present.sum() for pieces in columns]
    usual_excess = np.concatenate([robust.median(excess, axis=1) for excess in excesses], axis=1)
    pace = _of_steady_work(np.nan_to_num(usual_excess), np.concatenate(works))
    # Long batches can pass for a pace, which the cure would then make a slow card's.
    is_slow = steadily_slow(workload.fit, workload.peers)
    kept_pace = np.exp(pace * is_slow)[:, None, None]
    pace = pace[:, None, None]

    spreads = []
    for pieces, excess, work in zip(columns, excesses, works, strict=True):
        excess = excess - np.where(pace > HEALTHY_SPREAD, robust.median(excess, axis=1)[:, None], pace)
        even = workload.peers.mean(pieces.time / kept_pace) * kept_pace
        largest = workload.peers.by_group(excess, robust.largest)
        spreads.append(_Spread(pieces, excess, robust.quantile(largest, 0.5, axis=1), work, even))
    return spreads


def _of_steady_work(values: Floats, work: Floats) -> Floats:
    """For each row of values by place: the one that the steady share of the work stays within."""
    order = np.argsort(np.abs(values), axis=1)
    place = (np.cumsum(work[order], axis=1) < _STEADY_SHARE * work.sum()).sum(axis=1)
    rows = np.arange(len(values))
    steady: Floats = values[rows, order[rows, place]]
    return steady


def _steady_imbalance(spreads: list[_Spread]) -> float:
    """Noise and uneven data reach the steadiest work too. One stage's own trouble does not count."""
    imbalance = np.nan_to_num(np.concatenate([robust.median(spread.imbalance) for spread in spreads]))
    work = np.concatenate([spread.work for spread in spreads])
    return float(_of_steady_work(imbalance[None], work)[0])


def _may_be_a_pause(workload: Workload, spread: _Spread, hot: Mask) -> bool:
    """Work that is long once a step and on changing ranks is told from a pause only by its name."""
    is_named = _is_named_like_experts(workload, spread.pieces.column)
    return not is_named and hot.sum() == 1 and not _fixed_ranks(spread.excess[:, :, hot]).any()


def _is_routed(workload: Workload, spread: _Spread, hot: Mask) -> bool:
    """Whether the uneven work can be routed work, rather than a slow pass."""
    column = spread.pieces.column
    if workload.steps < FEWEST_STEPS and hot.sum() < _FEWEST_CALLS:
        return False
    if _is_named_like_experts(workload, column) or _ends_in_all_to_all(workload, spread.pieces, hot):
        return True
    is_mostly_hot = spread.work[hot].sum() > spread.work.sum() / 2
    is_minor = spread.work.sum() < workload.typical_work / 2
    return bool(_is_layer(workload, column) and is_mostly_hot and is_minor)


def _ends_in_all_to_all(workload: Workload, pieces: Pieces, hot: Mask) -> bool:
    """Whether an all-to-all follows most of the hot work, as one follows the experts."""
    calls = workload.calls
    order = np.argsort(calls.issued_at, kind="stable")
    rows = pieces.rows[hot[pieces.place % pieces.count]]
    following = np.searchsorted(calls.issued_at[order], rows, "right")
    # The appended entry stands for the end of the last member's last step.
    all_to_all_cell = np.where(
        calls.operation == Operation.ALL_TO_ALL,
        calls.member.astype(np.int64) * workload.steps + calls.step,
        MISSING,
    )
    is_followed = np.append(all_to_all_cell[order], MISSING)[following] == workload.schedule.cell[rows]
    work = workload.segments.work[rows]
    return bool(work[is_followed].sum() > work.sum() / 2)


def _fixed_ranks(excess: Floats) -> Mask:
    """The members that are hot in three calls of four, and by half as much as the hottest is."""
    by_call = excess.reshape(len(excess), -1)
    typical = robust.median(robust.largest(by_call))
    fixed: Mask = robust.quantile(by_call, 1 - _USUALLY, axis=1) > typical / 2
    return fixed


def _cause(workload: Workload, uneven: list[tuple[_Spread, Mask]], hit: Mask, is_fixed: bool) -> Cause:
    cure = reshaped(workload, [(spread.pieces, np.where(hot, spread.even, np.nan)) for spread, hot in uneven])
    time = np.concatenate([spread.pieces.time[:, :, hot] for spread, hot in uneven], axis=2)
    busiest, mean = (
        np.nansum(values, axis=2) for values in (workload.peers.largest(time), workload.peers.mean(time))
    )
    if is_fixed:
        totals = np.where(workload.present, np.nansum(time, axis=2), np.nan)
        chart = charts.by_rank(workload, totals, hit, "uneven")
    else:
        lines = {"mean": mean.max(axis=0), "busiest": busiest.max(axis=0)}
        chart = charts.over_steps(workload, lines, "uneven")
    stages_hit = np.isin(workload.peers.label, workload.peers.label[members_of(hit)])
    forms = ("fixed",) if is_fixed else ()
    return Cause(
        "load_imbalance", hit, cure, chart, busiest[stages_hit].mean(), mean[stages_hit].mean(), forms
    )
