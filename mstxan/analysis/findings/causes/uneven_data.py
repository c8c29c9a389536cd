"""data_imbalance: ranks or micro-batches get unequal amounts of data, so the slowest keeps changing."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from mstxan.analysis import robust
from mstxan.analysis.findings import charts, hints
from mstxan.analysis.findings.cause import Cause
from mstxan.analysis.findings.pieces import Pieces, reshaped, split_column
from mstxan.analysis.findings.thresholds import FEWEST_STEPS, HEALTHY_SPREAD, critical_correlation
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.schedule import Edit
from mstxan.model.table import Floats

_FOLLOWS = 0.5
"""Work follows the data if it correlates so strongly with it."""
_STEEPEST = 2
"""Work grows at most with the square of the tokens, as attention does. More than that has another cause."""
_IN_LOCKSTEP = 0.9
"""A busy host or a warm card also moves both passes by a few percent, but not in such close proportion."""
_SECOND_PASS = 0.15
"""Of the work. A forward pass has about a third; a smaller marker may not depend on the data at all."""
_BEYOND_NOISE = 0.1
"""With only one pass to go by, a scatter above this is more than any healthy job's noise."""


def uneven_tokens(workload: Workload) -> Iterator[Cause]:
    """With a training log, even a rank that always gets more tokens is told from a slow one."""
    tokens = _tokens(workload)
    if tokens is None:
        return
    tokens = robust.log(tokens / workload.peers.mean(tokens))
    work = robust.log(workload.work / workload.peers.mean(workload.work))
    # Within each rank, so that a slow card does not pass for more data, unless the tokens never change.
    changes = [values - robust.mean(values, axis=1)[:, None] for values in (tokens, work)]
    if robust.deviation(changes[0]) < HEALTHY_SPREAD:
        changes = [tokens, work]
    agreement = robust.correlation(*changes)
    if agreement <= max(_FOLLOWS, critical_correlation(workload.fit.freedom)):
        return
    slope = min(np.nansum(changes[0] * changes[1]) / np.nansum(changes[0] ** 2), _STEEPEST)
    if np.nanmax(slope * tokens) > HEALTHY_SPREAD:
        cure = _redistributed(workload, np.exp(-slope * np.nan_to_num(tokens)))
        yield _cause(workload, cure, "tokens", agreement)


def _tokens(workload: Workload) -> Floats | None:
    """By member and step. Padding is computed too, so it counts where it is logged."""
    if workload.run.training is None:
        return None
    logged = workload.run.training.steps.drop_duplicates(["rank", "step"]).set_index(["rank", "step"])
    cells = pd.MultiIndex.from_arrays(
        [np.repeat(workload.ranks, workload.steps), workload.judged.numbers.ravel()]
    )
    for name in ("padded_tokens", "real_tokens"):
        tokens = logged[name].reindex(cells).to_numpy(np.float64).reshape(workload.present.shape)
        if (tokens > 0).sum() > workload.present.sum() / 2:
            return np.where(tokens > 0, tokens, np.nan)
    return None


def uneven_passes(workload: Workload) -> Iterator[Cause]:
    """Noise strikes each pass by itself, but more data makes forward and backward longer together."""
    if workload.steps < FEWEST_STEPS or not workload.sizeable_columns:
        return
    pieces = [split_column(workload, column) for column in workload.sizeable_columns]
    pairs = [[_fluctuation(workload, time) for time in passes] for passes in _two_passes(workload, pieces)]
    if not pairs:
        scatter = robust.deviation(_fluctuation(workload, pieces[0].time))
        if scatter > _BEYOND_NOISE:
            yield _cause(workload, _evened(workload, pieces, noise_share=0), "alone")
        return
    agreements = [agreement for pair in pairs if (agreement := _agreement(workload, *pair))]
    if agreements:
        agreement = max(agreements)
        # So much of the variance of the two passes' sum is noise, which even data would leave.
        noise_share = (1 - agreement) / (1 + agreement)
        yield _cause(workload, _evened(workload, pieces, noise_share), "together", agreement)


def _agreement(workload: Workload, first: Floats, second: Floats) -> float | None:
    """Their correlation, if it is significant and is more than a busy host would give."""
    agreement = robust.rank_correlation(first, second)
    # A step's micro-batches may share their noise, so they do not count as further samples.
    compared = len(first) - (len(workload.peers.groups) if first.shape[2] == 1 else 0)
    freedom = compared * (workload.steps - 1)
    if agreement <= critical_correlation(freedom):
        return None
    # Taking out each member's and each step's mean also took that share of the variance.
    variance = robust.deviation(first) * robust.deviation(second) * len(first) * workload.steps / freedom
    shared_variance = agreement * variance
    if shared_variance < _BEYOND_NOISE**2 and _optimizer_follows(workload):
        return None
    is_wide = shared_variance > HEALTHY_SPREAD**2
    ends_with_the_batch = agreement - _agreement_of_neighbours(first, second) > _FOLLOWS
    return agreement if is_wide or ends_with_the_batch or agreement > _IN_LOCKSTEP else None


def _optimizer_follows(workload: Workload) -> bool:
    """Its work does not depend on the batch, so then it is the rank's pace that varies."""
    markers, segments = workload.markers, workload.segments
    is_optimizer = markers.with_descendants(markers.matching(hints.OPTIMIZER))[segments.marker]
    time = workload.add_up(workload.segment_work * is_optimizer)
    parts = (_fluctuation(workload, part[:, :, None]) for part in (time, workload.work - time))
    return robust.correlation(*parts) > _FOLLOWS


def _agreement_of_neighbours(first: Floats, second: Floats) -> float:
    """Of each pass with the next micro-batch's other one. A busy host reaches that too, but data does not."""
    if first.shape[2] == 1:
        return 1.0
    pairs = ((first, second), (second, first))
    return max(robust.rank_correlation(earlier[:, :, :-1], later[:, :, 1:]) for earlier, later in pairs)


def _two_passes(workload: Workload, pieces: list[Pieces]) -> list[tuple[Floats, Floats]]:
    """Two large columns, step against step and piece against piece; else the only one's halves."""
    heaviest = pieces[0]
    large = [heaviest, *(other for other in pieces[1:] if _is_pass(workload, other))]
    if len(large) > 1:
        # Markers within one pass share its noise, so the pair that shares the least of a pass is taken.
        shares = {column.column: _shares_by_root(workload, column) for column in large}
        first, second = min(
            combinations(large, 2),
            key=lambda pair: round(np.minimum(*(shares[each.column] for each in pair)).sum(), 1),
        )
        counts = {1, min(first.count, second.count)}
        return [(first.merged(count), second.merged(count)) for count in sorted(counts)]
    if heaviest.count > 1:
        halves = heaviest.merged(2)
        return [(halves[:, :, :1], halves[:, :, 1:])]
    return []


def _is_pass(workload: Workload, pieces: Pieces) -> bool:
    is_large = np.nansum(pieces.time) > _SECOND_PASS * np.nansum(workload.work)
    return bool(is_large) and not hints.OPTIMIZER.search(workload.columns.names[pieces.column])


def _shares_by_root(workload: Workload, pieces: Pieces) -> Floats:
    """By outermost marker: its share of the column's work."""
    segments = workload.segments
    work = workload.markers.add_up(
        workload.markers.root[segments.marker[pieces.rows]], segments.work[pieces.rows]
    )
    shares: Floats = work / work.sum()
    return shares


def _fluctuation(workload: Workload, time: Floats) -> Floats:
    """The logarithm of each piece, less what is usual for its step and for its place on its member."""
    logs = robust.log(time)
    logs -= robust.mean(logs, axis=1)[:, None]
    return logs - workload.peers.mean(robust.mean(logs, axis=2))[:, :, None]


def _evened(workload: Workload, pieces: list[Pieces], noise_share: float) -> Edit:
    """Each step's work is spread evenly over ranks and micro-batches, but for the share that is noise."""
    data = _fluctuation(workload, workload.work[:, :, None])
    targets = []
    for column in pieces:
        total = np.nansum(column.time, axis=2, keepdims=True)
        follows_data = robust.correlation(_fluctuation(workload, total), data) >= _FOLLOWS
        if not (_is_pass(workload, column) or follows_data):
            continue
        profile = workload.peers.mean(robust.mean(column.time, axis=1))[:, None]
        target = profile * (column.time / profile) ** math.sqrt(noise_share)
        kept = robust.ratio(
            workload.peers.mean(total), workload.peers.mean(np.nansum(target, axis=2, keepdims=True))
        )
        targets.append((column, target * kept))
    return reshaped(workload, targets)


def _cause(workload: Workload, cure: Edit, sign: str, correlation: float = math.nan) -> Cause:
    moved = np.abs(workload.segments.work - workload.after(cure).segments.work)
    excess = workload.work - workload.peers.mean(workload.work)
    usual = float(robust.mean(workload.work))
    return Cause(
        kind="data_imbalance",
        hit=excess >= workload.peers.largest(excess) / 2,
        cure=cure,
        chart=charts.slowest_by_step(workload, workload.work, "work"),
        own=usual + float(robust.mean(robust.largest(excess))),
        usual=usual,
        forms=(sign,),
        values={"scatter": 100 * moved.sum() / np.nansum(workload.work), "correlation": correlation},
    )


def occasional_long_batches(workload: Workload, factor: Floats) -> Cause:
    """For steps in which all of some rank's work is long, when that rank keeps changing."""
    return _cause(workload, _redistributed(workload, factor), "occasional")


def _redistributed(workload: Workload, factor: Floats) -> Edit:
    """The edit that scales each cell's work by `factor`, but keeps the peers' total in each step."""
    evened = workload.work * factor
    evened *= workload.peers.mean(workload.work) / workload.peers.mean(evened)
    return workload.scaled_by(robust.ratio(evened, workload.work))


def as_one_cause(causes: list[Cause]) -> list[Cause]:
    """Uneven data can show in several ways. All are cured together, and the last gives the evidence."""
    signs = [cause for cause in causes if cause.kind == "data_imbalance"]
    cure = Edit(np.array([sign.cure.work for sign in signs]).prod(axis=0))
    others = [cause for cause in causes if cause.kind != "data_imbalance"]
    return others + [replace(sign, cure=cure) for sign in signs[-1:]]
