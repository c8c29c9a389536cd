"""slow_collective: even the last rank to arrive spends long in one group's collective."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mstxan.analysis.findings import charts, hints, robust
from mstxan.analysis.findings.workload import Suspicion, Workload
from mstxan.model.table import Floats, Ints, Mask
from mstxan.text import Message, duration_text, numbers_text

_LABEL = re.compile(r"\[(\w+)\]$")
_GRADIENTS = re.compile("^(?!.*embed).*(grad|param|梯度)", re.IGNORECASE)
_LEAST_RATIO = 1.12
_LEAST_RATIO_FOR_UNLIKE = 1.5
"""For groups in different stages whose sizes in elements are unknown."""
_LEAST_SHARE = {"single": 0.01, "repeated": 0.05, "guessed": 0.06}
"""Of a step. The shortest sum of many calls still holds some waiting, and a guessed group may hold much."""


@dataclass(frozen=True)
class _Groups:
    """One collective. A row is one member's part in one group."""

    column: int
    member: Ints
    group: Ints
    time: Floats
    """By row and step."""
    calls: Floats
    elements: Floats
    label: str
    stated: bool = True
    """Whether the capture says that these are the collective's groups, rather than its name hinting at it."""
    guessed: bool = False
    """Not even its name does."""


def slow_groups(load: Workload) -> Iterator[Suspicion]:
    if load.steps < 2:
        return
    judged = [(groups.guessed, one) for groups in _candidates(load) if (one := _judge(load, groups))]
    found = [one for guessed, one in judged if not guessed] or [one for _, one in judged][:1]
    blamed = np.zeros(len(load.ranks), bool)
    for one in sorted(found, key=lambda one: -one.excess.max(0).sum()):
        # One bad link slows every collective that crosses it.
        if not (blamed & one.hit.any(1)).any():
            blamed |= one.hit.any(1)
            yield one


def _candidates(load: Workload) -> Iterator[_Groups]:
    grid, columns = load.grid, load.grid.columns
    size = np.nanmax(load.column_means(grid.valid), 0, initial=0)
    wanted = (
        load.parts.waits
        & (size > 0.01 * load.step_time)
        & ~hints.matching(hints.POINT_TO_POINT, columns.leaves)
    )
    wanted &= columns.streamed | ~columns.collective | (load.run.platform == "cpu")
    wanted[columns.parent[columns.parent >= 0]] = False
    partitions = {name: groups for name, groups in load.peers.partitions.items() if name != "pp"}
    for column in np.flatnonzero(wanted[:-1]).tolist():
        leaf = columns.leaves[column]
        label = match[1] if (match := _LABEL.search(leaf)) else ""
        rows = grid.collectives[grid.collectives["column"].to_numpy() == column]
        if len(rows):
            yield _recorded(load, column, rows, label)
            continue
        words = {label} if label else set(re.split("[^a-z]+", leaf.lower()))
        words |= {"dp", "dp_cp"} if not label and _GRADIENTS.search(leaf) else set()
        named = [name for name in partitions if name in words and not load.parts.mixed[column]]
        # Gradients are synchronised once a step, tensors many times.
        likely = ["tp"] if grid.calls[column].max() > 1 else ["dp"]
        guesses = (
            [] if label or load.found or "pp" in words else [name for name in likely if name in partitions]
        )
        for name in named or guesses:
            member = np.flatnonzero((partitions[name] >= 0) & grid.calls[column].any(1))
            time = np.where(grid.valid & (grid.calls[column] > 0), grid.time[column], np.nan)[member]
            calls = grid.calls[column].max(1)[member].astype(np.float64)
            yield _Groups(
                column,
                member,
                partitions[name][member],
                time,
                calls,
                calls * np.nan,
                name,
                bool(label),
                not named,
            )


def _recorded(load: Workload, column: int, rows: pd.DataFrame, label: str) -> _Groups:
    members, steps = load.grid.valid.shape
    member, step = np.divmod(rows["cell"].to_numpy(), steps)
    keys, row = np.unique(rows["group"].to_numpy(np.int64) * members + member, return_inverse=True)

    def add_up(name: str) -> Floats:
        sums = np.bincount(row * steps + step, rows[name].to_numpy(), len(keys) * steps)
        return sums.astype(np.float64).reshape(-1, steps)

    calls = add_up("calls")
    group, member = np.divmod(keys, members)
    known = (calls > 0) & load.grid.valid[member]
    time, elements = (np.where(known, add_up(name), np.nan) for name in ("time", "elements"))
    elements = robust.mean(np.where(elements > 0, elements, np.nan), 1)
    return _Groups(column, member, group, time, calls.max(1), elements, label)


def _judge(load: Workload, groups: _Groups) -> Suspicion | None:
    if len(np.unique(groups.group)) < 2:
        return None
    order = np.argsort(groups.group, kind="stable")
    _, starts, sizes = np.unique(groups.group[order], return_index=True, return_counts=True)
    first = order[starts]
    # NaN spreads, as the member that is missing may have been the last to arrive.
    shortest = np.minimum.reduceat(groups.time[order], starts)
    whole = (sizes > 1) & (sizes >= _full_size(load, groups.label))
    level = np.where(whole, robust.midmean(shortest), np.nan)
    usual, least = _like_groups(load, groups, first, sizes, level)
    form = "guessed" if groups.guessed else "repeated" if groups.calls.max() > 1 else "single"
    noise = robust.deviation(shortest - level[:, None]) / np.sqrt(load.steps)
    margin = max(
        _LEAST_SHARE[form] * (load.step_time if form == "single" else max(load.work, load.step_time / 3)),
        5 * noise,
    )
    slow = (level > least * usual) & (level - usual > margin)
    # A slow rank stretches a collective that overlaps its work, and leaves waiting in every sum of calls.
    blamed = sum((found.excess for found in load.found if not found.shared), 0 * load.compute)
    blamed = robust.mean(blamed, 1)
    slow &= level - usual > 1.2 * np.maximum.reduceat(np.nan_to_num(blamed)[groups.member[order]], starts)
    if not groups.stated:
        # The span may wait for the whole job, and so make up for having less work than the busiest rank.
        work = np.nan_to_num(robust.mean(load.compute + load.inputs, 1) + blamed)
        slow &= level - usual > margin + work.max() - np.maximum.reduceat(work[groups.member[order]], starts)
    if not slow.any():
        return None
    hit, excess = np.zeros_like(load.grid.valid), np.zeros(load.grid.valid.shape)
    rows = np.repeat(slow, sizes)
    members = groups.member[order][rows]
    excess[members] = np.repeat(np.nan_to_num(shortest - usual[:, None]).clip(0), sizes, 0)[rows]
    hit[members] = load.grid.valid[members] & (excess[members] > margin / 2)
    hit[members[~hit[members].any(1)]] = load.grid.valid[members[~hit[members].any(1)]]
    shown = np.concatenate([np.flatnonzero(slow)[:32], np.flatnonzero(~slow & ~np.isnan(usual))[:32]])
    names = [
        numbers_text(load.ranks[groups.member[order[starts[g] :][: sizes[g]]]].tolist(), 3) for g in shown
    ]
    marker = load.marker(groups.column)
    return Suspicion(
        kind="slow_collective",
        hit=hit,
        excess=excess,
        column=groups.column,
        layer=load.layer_of(groups.column),
        title=Message("findings.slow_collective.title", who=load.who(robust.in_any_step(hit)), marker=marker),
        evidence=Message(
            "findings.slow_collective.evidence",
            marker=marker,
            own=duration_text(level[slow].mean()),
            usual=duration_text(usual[slow].mean()),
        ),
        advice=Message("findings.slow_collective.advice"),
        chart=charts.by_group(names, level[shown], slow[shown], "ranks", "transfer"),
        shared=True,
        reach=_reach(load, groups, hit, float((level - usual)[slow].max())),
    )


def _reach(load: Workload, groups: _Groups, hit: Mask, excess: float) -> float:
    """Later stages finish their passes early, so part of their gradient sync is free."""
    passing = hints.matching(hints.POINT_TO_POINT, load.grid.columns.leaves) & load.parts.waits
    if len(load.peers.groups) < 2 or groups.calls.max() > 1 or not load.timed or not passing.any():
        return 1.0
    passing[groups.column] = True
    others = load.parts.waits & ~passing & load.grid.calls.any((1, 2)) & (load.grid.calls.max((1, 2)) < 2)
    spare = robust.mean(load.total(others) + np.nan_to_num(load.grid.uncovered), 1)
    slow = robust.in_any_step(hit)
    healthy = load.peers.median(np.where(slow, np.nan, spare))
    least = robust.quantile(healthy, 0)
    slack = robust.median(healthy[slow]) - least
    gained = least - robust.median(spare[slow]) if np.isnan(slack) else excess - slack
    return float(np.clip(np.nan_to_num(gained / excess, nan=1), 0, 1))


def _full_size(load: Workload, label: str) -> int:
    """In a job that was captured in part, a group is only whole if it has the size that the layout gives."""
    layout = load.run.layout
    if layout.get("world", 0) <= 1.1 * len(load.ranks):
        return 0
    return layout.get(label.partition("_")[0], layout["world"])


def _like_groups(
    load: Workload, groups: _Groups, first: Ints, sizes: Ints, level: Floats
) -> tuple[Floats, Floats]:
    """By group: the time of groups with as many members, calls and elements, and the ratio that counts."""
    elements = groups.elements[first]
    volume = np.where(np.isnan(elements), 1, elements)
    order = np.argsort(volume)
    band = np.empty(len(order))
    band[order] = np.cumsum(np.diff(np.log(volume[order]), prepend=0) > np.log(1.5))
    stage = load.peers.label[groups.member[first]]
    near = _typical(level / volume, [sizes, groups.calls[first], band, stage]) * volume
    far = _typical(level / volume, [sizes, groups.calls[first], band]) * volume
    if not groups.stated:
        # Between stages the span may hold a pipeline's bubble, which grows from the first stage to the last.
        odd = np.abs(robust.ratio(level, far) - 1) > 0.25
        lone = len(np.unique(stage[odd])) == 1 and len(np.unique(stage)) == len(load.peers.groups)
        lone = lone and groups.calls.max() == 1 and (len(load.peers.groups) > 2 or stage[odd][0] == 0)
        doubt = groups.guessed or (lone and len(load.peers.groups) > 1)
        return far if lone else near, np.full(len(near), _LEAST_RATIO_FOR_UNLIKE if doubt else _LEAST_RATIO)
    unlike: Mask = np.isnan(near) & np.isnan(elements)
    # A whole stage's groups may be slow together.
    usual = np.where(np.isnan(near) | (near > _LEAST_RATIO_FOR_UNLIKE * far), far, near)
    return usual, np.where(unlike, _LEAST_RATIO_FOR_UNLIKE, _LEAST_RATIO)


def _typical(values: Floats, keys: list[robust.Numbers]) -> Floats:
    """For each value, the lower median of those with the same keys; NaN if it is the only one."""
    codes = np.unique(np.stack(keys, 1), axis=0, return_inverse=True)[1].ravel()
    sizes, known = np.bincount(codes), np.bincount(codes, ~np.isnan(values)).astype(np.int64)
    middle = values[np.lexsort((values, codes))][sizes.cumsum() - sizes + np.maximum(known - 1, 0) // 2]
    return np.where(known > 1, middle, np.nan)[codes]
