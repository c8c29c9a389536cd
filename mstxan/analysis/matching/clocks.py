"""One clock for all members: offsets between pairs of them, joined into a tree."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mstxan.analysis.matching.arrays import ROWS_PER_BATCH, Components
from mstxan.analysis.matching.lanes import CallArrays, Lanes
from mstxan.analysis.matching.offsets import END_NOISE_NS, OffsetSearch
from mstxan.model.run import NO_STEP, Run
from mstxan.model.table import Floats, Ints, Mask

_ROUNDS = 6
"""Each round tries other lanes for the members that are still apart."""
_GUESSES_IN_ALL = 4_000
"""Shared among the links, as how far each looks to either side. A small job can afford to look far."""
_LEAST_REACH, _MOST_REACH = 1, 100
_LINKS_AT_LEAST_REACH = 1_000
"""How many are searched at once, which bounds memory."""
_SAME_CLOCK_SCATTERS = 5
_LEAST_STEP_SHIFT = 0.02
"""Of a step. Ranks end a step about this far apart anyway, so a clock that is closer is left alone."""


@dataclass(frozen=True)
class LaneLinks:
    """Pairs of lanes whose calls should end together."""

    lanes: Lanes
    own: Ints
    other: Ints
    least_fitting: float = 0.6
    """The share of a lane's calls that must have a counterpart."""
    needs_proof: bool = False
    """The two may not be in one group at all."""
    may_end_apart: bool = False
    """As a buffered send does. Then it takes proof to give two ranks of one host different clocks."""


@dataclass(frozen=True)
class Clocks:
    """By member: its clock is `offset` ahead at `origin` on that clock, and gains `drift` ns per ns."""

    origin: Ints
    offset: Ints
    drift: Floats
    family: Ints
    """Equal for members whose clocks are known relative to each other."""
    clock: Ints
    """Equal for members that read the very same clock."""

    def aligned(self, calls: CallArrays) -> CallArrays:
        if not self.offset.any() and not self.drift.any():
            return calls
        start, end = calls.start.copy(), calls.end.copy()
        for first in range(0, len(calls), ROWS_PER_BATCH):
            batch = slice(first, first + ROWS_PER_BATCH)
            ahead = self._ahead(calls.member[batch], end[batch])
            start[batch] -= ahead
            end[batch] -= ahead
        return replace(calls, start=start, end=end)

    def _ahead(self, member: NDArray[Any], moment: Ints) -> Ints:
        gained = self.drift[member] * (moment - self.origin[member])
        ahead: Ints = self.offset[member] + gained.astype(np.int64)
        return ahead


class Edge(NamedTuple):
    """At `moment` on its own clock, `member` is `offset` ahead of `other`."""

    member: int
    other: int
    moment: int = 0
    offset: int = 0
    drift: float = 0.0
    scatter: float = 0.0

    def reversed(self) -> Edge:
        return Edge(
            self.other, self.member, self.moment - self.offset, -self.offset, -self.drift, self.scatter
        )


def estimate_clocks(run: Run, calls: CallArrays, evidence: Sequence[LaneLinks | Edge]) -> Clocks:
    """`evidence` is in order of trust. The first member keeps its clock."""
    names = run.members["host"].to_numpy(object)
    host = pd.factorize(names)[0]
    joined = Components(len(host))
    edges: list[Edge] = []
    for item in evidence:
        if isinstance(item, LaneLinks):
            edges += _measured_edges(calls, item, names, joined)
        elif joined.join(item.member, item.other):
            edges.append(item)
    first_on_host: dict[str, int] = {}
    for member, name in enumerate(names.tolist()):
        first = first_on_host.setdefault(name, member)
        if name and joined.join(member, first):
            edges.append(Edge(member, first))

    origin = _middle_of_calls(calls, len(host))
    offset, drift, scatter = _along_tree(edges, origin)
    family = joined.roots()
    clock = _shared_clocks(host, family, origin, offset, drift, scatter)
    return Clocks(origin[clock], offset[clock], drift[clock], family, clock)


def _measured_edges(
    calls: CallArrays, links: LaneLinks, names: NDArray[Any], joined: Components
) -> list[Edge]:
    lanes = links.lanes
    member, other = lanes.member[links.own], lanes.member[links.other]
    same_host = names[member] == names[other]
    # Lanes with many calls tell the most, and their calls are the shortest and so need the best clock.
    waiting = np.lexsort((-lanes.length[links.own], ~same_host)).tolist()
    ends = list(zip(member.tolist(), other.tolist(), strict=True))
    edges: list[Edge] = []
    for _ in range(_ROUNDS):
        hoped = joined.copy()
        is_chosen = [hoped.join(*ends[link]) for link in waiting]
        chosen = np.array(waiting, np.int64)[np.array(is_chosen, bool)]
        if not len(chosen):
            break
        waiting = [link for link, taken in zip(waiting, is_chosen, strict=True) if not taken]
        reach = int(np.clip(_GUESSES_IN_ALL // len(chosen), _LEAST_REACH, _MOST_REACH))
        for batch in np.array_split(chosen, -(-len(chosen) * reach // _LINKS_AT_LEAST_REACH)):
            search = OffsetSearch(calls, lanes, links.own[batch], links.other[batch])
            found = search.offsets(same_host[batch], names[member[batch]] != "", reach)
            needs_proof = links.needs_proof | (links.may_end_apart & same_host[batch])
            holds = (found.fitting >= links.least_fitting) & (found.is_proven | ~needs_proof)
            columns = (member[batch], other[batch], found.moment, found.offset, found.drift, found.scatter)
            edges += map(Edge._make, zip(*(column[holds].tolist() for column in columns), strict=True))
            for link in batch[holds].tolist():
                joined.join(*ends[link])
    return edges


def _middle_of_calls(calls: CallArrays, members: int) -> Ints:
    """By member. Its offset is stated for that moment, where drift matters least."""
    if not len(calls):
        return np.zeros(members, np.int64)
    count = np.bincount(calls.member, minlength=members)
    middle = np.cumsum(count) - count + count // 2
    moments: Ints = calls.end[calls.issued[middle.clip(max=len(calls) - 1)]]
    return moments


def _along_tree(edges: Sequence[Edge], origin: Ints) -> tuple[Ints, Floats, Floats]:
    """Each member's offset and drift against the first member of its tree, and the scatter on the way."""
    children: dict[int, list[Edge]] = defaultdict(list)
    for edge in edges:
        children[edge.other].append(edge)
        children[edge.member].append(edge.reversed())
    origins = origin.tolist()
    lines: dict[int, tuple[int, float, float]] = {}
    for root in range(len(origins)):
        pending = [] if root in lines else [root]
        lines.setdefault(root, (0, 0.0, 0.0))
        while pending:
            parent = pending.pop()
            offset, drift, scatter = lines[parent]
            for edge in children[parent]:
                if edge.member not in lines:
                    moment = origins[edge.member]
                    ahead_of_parent = edge.offset + round(edge.drift * (moment - edge.moment))
                    parent_ahead = offset + round(drift * (moment - ahead_of_parent - origins[parent]))
                    line = (ahead_of_parent + parent_ahead, drift + edge.drift, scatter + edge.scatter)
                    lines[edge.member] = line
                    pending.append(edge.member)
    offsets, drifts, scatters = zip(*(lines[member] for member in range(len(origins))), strict=True)
    return np.array(offsets, np.int64), np.array(drifts), np.array(scatters)


def _shared_clocks(
    host: Ints, family: Ints, origin: Ints, offset: Ints, drift: Floats, scatter: Floats
) -> Ints:
    """For each member, the first with its host's name whose clock cannot be told from its own."""
    clock = np.arange(len(host))
    order = np.lexsort((offset, host, family))
    earlier, later = order[:-1], order[1:]
    gained = drift[earlier] * (origin[later] - origin[earlier])
    apart = np.abs(offset[later] - offset[earlier] - gained)
    is_same = (host[earlier] == host[later]) & (family[earlier] == family[later])
    tolerance = END_NOISE_NS + _SAME_CLOCK_SCATTERS * np.maximum(scatter[earlier], scatter[later])
    # Hosts that share a name may lie close one after another, so each is held against its run's first.
    first = 0
    for index in range(1, len(order)):
        drifted_off = abs(offset[order[index]] - offset[order[first]]) > 2 * tolerance[index - 1]
        if not is_same[index - 1] or apart[index - 1] > tolerance[index - 1] or drifted_off:
            clock[order[first:index]] = order[first:index].min()
            first = index
    clock[order[first:]] = order[first:].min()
    return clock


def offsets_for_display(run: Run, clocks: Clocks, family: Ints) -> Ints:
    """`clock_offset`. Families that no call joins are moved so that they end their steps together."""
    breakdown = run.breakdown
    member = breakdown["member"].to_numpy()
    if len(np.unique(family)) < 2 or not len(member):
        return clocks.offset
    duration = breakdown["duration"].to_numpy()
    measured: Mask = (breakdown["start"].to_numpy() >= 0) & (duration >= 0)
    closes = breakdown["start"].to_numpy() + np.nan_to_num(duration).astype(np.int64) - clocks.offset[member]
    steps = pd.DataFrame(
        {
            "family": family[member],
            "role": pd.factorize(run.members["role"])[0][member],
            "replica": run.members["replica"].to_numpy()[member],
            "step": breakdown["step"].to_numpy(),
            "closes": closes,
        }
    )[measured]
    numbered = steps[steps["step"] != NO_STEP]
    steps = numbered if len(numbered) else steps
    if steps.empty:
        return clocks.offset
    step_key = ["role", "replica", "step"]
    ends = steps.groupby(["family", *step_key], as_index=False)["closes"].max()
    ends["ahead"] = ends["closes"] - ends.groupby(step_key)["closes"].transform("first")
    ahead = ends.groupby("family")["ahead"].median()
    ahead = ahead.where(ahead.abs() > _LEAST_STEP_SHIFT * np.median(duration[measured]), 0)
    shift: Ints = ahead.reindex(family, fill_value=0).to_numpy().astype(np.int64)
    return clocks.offset + shift
