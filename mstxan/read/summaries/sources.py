"""What one summary file says about one rank. Times are int64 ns."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from mstxan.model.events import Group
from mstxan.model.intervals import covered
from mstxan.model.table import MISSING, Ints, Mask, Table
from mstxan.read.summaries.kinds import SummaryKind
from mstxan.text import Message

LONGEST_NS = 30 * 86_400 * 10**9
"""No step or kernel takes a month, so a larger number is damage."""
_SAME_SHARE = 1e-6
_SAME_NS = 500
"""Two tables of one capture agree to the rounding of their floats. Two ranks hardly ever do."""
_WHOLE_NUMBER = re.compile(r"(?:step\s?)?(\d{1,15})(?:[.,]0*)?", re.IGNORECASE)


@dataclass
class Ops(Table):
    """Kernels, or collectives. Texts are codes of the strings that all files of a capture share."""

    step: Ints
    name: Ints
    operator: Ints
    group: Ints
    stream: Ints
    start: Ints
    """MISSING in every row if a spreadsheet has ruined the timestamps."""
    duration: Ints
    transit: Ints

    @property
    def end(self) -> Ints:
        return self.start + self.duration

    @property
    def is_timed(self) -> bool:
        return len(self) > 0 and bool(self.start.min() >= 0)

    def busy_time(self) -> int:
        """How long at least one of them runs. Without start times, their sum."""
        if not self.is_timed:
            return int(self.duration.sum())
        whole = self.start.min(keepdims=True), self.end.max(keepdims=True)
        return int(covered(self.start, self.end, *whole)[0])


@dataclass
class Figures(Table):
    """The vendor's sums, a row per step. `communication` is only what compute does not hide."""

    step: Ints
    compute: Ints
    communication: Ints
    overlapped: Ints
    idle: Ints

    @property
    def duration(self) -> Ints:
        return self.compute + self.communication + self.idle

    def is_possible(self) -> Mask:
        parts = np.stack([self.compute, self.communication, self.idle])
        possible: Mask = ((parts >= 0) & (parts < LONGEST_NS)).all(axis=0) & (self.overlapped < LONGEST_NS)
        return possible


@dataclass(eq=False)
class SummarySource:
    path: Path
    kind: SummaryKind
    rank: int | None = None
    device: int | None = None
    stage: int | None = None
    host: str = ""
    kernels: Ops = field(default_factory=Ops.of)
    calls: Ops = field(default_factory=Ops.of)
    figures: Figures = field(default_factory=Figures.of)
    groups: dict[str, Group] = field(default_factory=dict)
    metadata: dict[str, object] = field(default_factory=dict)
    """Keyed as in `profiler_metadata.json`."""
    problems: list[Message] = field(default_factory=list)

    @cached_property
    def steps(self) -> frozenset[int]:
        numbers = np.concatenate([self.kernels.step, self.calls.step, self.figures.step])
        return frozenset(np.unique(numbers[numbers != MISSING]).tolist())

    @property
    def first_start(self) -> int:
        return int(np.concatenate([self.kernels.start, self.calls.start]).min(initial=2**62))

    @cached_property
    def busy_times(self) -> tuple[int, int]:
        """All its compute, and all its communication, hidden or not; 0 where it does not tell."""
        figures = self.figures
        compute = self.kernels.busy_time() or int(figures.compute.sum())
        communication = int((figures.communication + figures.overlapped.clip(min=0)).sum())
        return compute, self.calls.busy_time() or communication


def agree(one: float, other: float) -> bool:
    """Whether two measured sums of time are the same."""
    return min(one, other) > 0 and abs(one - other) <= _SAME_SHARE * one + _SAME_NS


def identifier(text: str) -> int:
    """A step, rank or device as tables spell it: `13`, `13.0` or `step13`. Otherwise MISSING."""
    match = _WHOLE_NUMBER.fullmatch(text.strip(" \t'\"="))
    return int(match[1]) if match else MISSING


def rows_by_owner(rank: Ints, device: Ints) -> list[tuple[int | None, int | None, Ints]]:
    """Each rank and device of a table, None where it does not say, with their rows in the table's order."""
    # No job has so many, and the run's tables hold both as int32.
    rank, device = (np.where(column < 2**31, column, MISSING) for column in (rank, device))
    order = np.lexsort((device, rank))
    changes = (np.diff(rank[order]) != 0) | (np.diff(device[order]) != 0)
    return [
        (_known(rank[rows[0]]), _known(device[rows[0]]), rows)
        for rows in np.split(order, np.flatnonzero(changes) + 1)
        if len(rows)
    ]


def first_of_each(*columns: Ints) -> Ints:
    """The rows that repeat no earlier one, in order."""
    order = np.lexsort(columns)
    is_first = np.arange(len(order)) == 0
    for column in columns:
        is_first[1:] |= np.diff(column[order]) != 0
    return np.sort(order[is_first])


def _known(number: int) -> int | None:
    return None if number == MISSING else int(number)
