"""One rank's share of a capture with its place in the job, and what two of them say of each other."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from mstxan.collect.outcome import Outcome, Part
from mstxan.model.run import COMMUNICATION, LAYERS
from mstxan.spans.steps import Numbering

Key = TypeVar("Key", bound=Hashable)
Folder = tuple[str, ...]
NUMBER = re.compile(r"\d+")
RESTART_NS = 60 * 10**9
"""No job restarts on other devices within a minute, and hosts' clocks seldom differ by more."""
SAME_WORK = 0.75
"""Above a half, since a marker around the whole step holds half of all marked time, whatever is inside."""


@dataclass(eq=False)
class Placed:
    outcome: Outcome
    part: Part
    own_rank: int = -1
    """As its capture has it, or by host and device if it has none."""
    replica: int = 0
    rank: int = -1
    """In the run. It differs from `own_rank` only in replicas after the first."""
    role: str = ""
    session: int = 0
    """Captures that were taken together share a session. Sessions are numbered in time order."""

    @property
    def folder(self) -> Folder:
        return self.outcome.capture.folder

    @property
    def start(self) -> int:
        return self.outcome.extent[0]

    @property
    def end(self) -> int:
        return self.outcome.extent[1]

    @property
    def first_moment(self) -> int:
        """When its first span starts, by a clock that every format has."""
        return self.outcome.fingerprint[1]

    @cached_property
    def recorded_steps(self) -> frozenset[int]:
        """The step numbers that the job itself gave."""
        if self.outcome.numbering is not Numbering.RECORDED:
            return frozenset()
        return frozenset(self.part.steps["step"].tolist())

    @cached_property
    def work(self) -> dict[str, float]:
        """The time in each marker, by its name without numbers. Collectives count only if they are all."""
        totals, nodes = self.part.totals, self.outcome.nodes
        longest_layer = np.fmax.reduce([totals[layer] for layer in LAYERS])
        times = np.bincount(totals["marker"], np.nan_to_num(longest_layer), len(nodes))
        markers: dict[str, float] = defaultdict(float)
        collectives: dict[str, float] = defaultdict(float)
        for node, time in zip(nodes, times.tolist(), strict=True):
            sums = collectives if node.domain == COMMUNICATION else markers
            sums[NUMBER.sub("", node.name)] += time
        return dict(markers or collectives)


def grouped(parts: Iterable[Placed], key: Callable[[Placed], Key]) -> dict[Key, list[Placed]]:
    groups: dict[Key, list[Placed]] = defaultdict(list)
    for placed in parts:
        groups[key(placed)].append(placed)
    return dict(groups)


def differ(one: object, other: object) -> bool:
    """Whether two facts are both known, and not the same."""
    return one not in (None, "") and other not in (None, "") and one != other


def time_apart(one: Placed, other: Placed) -> int:
    """The ns between two captures; negative if they overlap."""
    return max(one.start, other.start) - min(one.end, other.end)


def other_process(one: Placed, other: Placed) -> bool:
    return differ(one.outcome.process, other.outcome.process)


def other_device(one: Placed, other: Placed) -> bool:
    """Whether two captures come from different cards or hosts."""
    first, second = one.outcome, other.outcome
    if differ(one.part.device, other.part.device) or differ(first.host_id, second.host_id):
        return True
    # A host's name may be a `worker_name`, which one process can choose anew for each window.
    may_be_one_process = not other_process(one, other) and time_apart(one, other) >= 0
    return differ(first.host, second.host) and not may_be_one_process


def steps_continue(one: Placed, other: Placed) -> bool:
    """Whether both have step numbers, and none in common."""
    first, second = one.recorded_steps, other.recorded_steps
    return bool(first and second) and first.isdisjoint(second)


def side_by_side(one: Placed, other: Placed) -> bool:
    """Whether two captures with one rank number are of two workers, rather than of one at two times."""
    gap = time_apart(one, other)
    if gap < 0:
        return other_process(one, other) or other_device(one, other)
    return gap < RESTART_NS and other_device(one, other)


def shared_work(one: Placed, other: Placed) -> float:
    """The share of `one`'s marked time that lies in markers which `other` has too."""
    total = sum(one.work.values())
    if not total or one.outcome.has_own_markers != other.outcome.has_own_markers:
        # Markers cannot be compared with stand-ins, so nothing speaks for different work.
        return 1.0
    return sum(time for name, time in one.work.items() if name in other.work) / total


def similar_work(one: Placed, other: Placed) -> bool:
    """Whether one does what the other does, perhaps with more beside it, such as a checkpoint."""
    return max(shared_work(one, other), shared_work(other, one)) >= SAME_WORK


def same_work(one: Placed, other: Placed) -> bool:
    return min(shared_work(one, other), shared_work(other, one)) >= SAME_WORK


def natural(text: str) -> tuple[str, ...]:
    """A sort key that puts node2 before node10."""
    return tuple(piece.zfill(20) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", text))
