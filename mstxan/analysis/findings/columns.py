"""A role's markers, sorted into a bounded number of columns that can be compared between ranks."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstxan.analysis.findings import hints
from mstxan.analysis.marker_names import MarkerNames
from mstxan.analysis.replay.schedule import Schedule
from mstxan.model.breakdown import NO_MARKER, State
from mstxan.model.intervals import run_starts
from mstxan.model.table import Mask

BLOCKED, ESTIMATED, INPUT, GARBAGE_COLLECTION, UNMARKED, POOLED = range(6)
"""The columns that every role has. ESTIMATED is work that was not measured, and so is no evidence."""
WORK = slice(UNMARKED, None)
"""The columns of measured work."""

_DIGITS = re.compile(r"\d+")
_LARGEST_FAMILY = 8
"""More names than this that differ only in a number are one marker with a counter in it."""
_MOST_CELLS = 2_000_000
"""Columns times members times steps, which bounds the memory."""
_COLUMN_LIMITS = (8, 48)
"""The fewest and the most named columns. Lighter names are pooled."""
_LONGEST_OPENING = 0.15
"""Of the work. What opens the step and usually takes longer than this is no fetching of a batch."""


@dataclass(frozen=True)
class Columns:
    names: list[str]
    """Without the role; empty for the columns that every role has."""
    of_segment: NDArray[np.int8]

    def __len__(self) -> int:
        return len(self.names)


def choose_columns(schedule: Schedule, markers: MarkerNames, streamed: Mask) -> Columns:
    """A column for each of the heaviest names. `streamed` is by marker."""
    segments = schedule.segments
    time = markers.add_up(segments.marker, segments.work)
    used = np.flatnonzero(time[:-1] > 0)
    families = _families([markers.own_names[marker] for marker in used])
    weights: Counter[str] = Counter()
    for family, marker in zip(families, used, strict=True):
        weights[family] += time[marker]
    most = int(np.clip(_MOST_CELLS // (schedule.members * schedule.steps), *_COLUMN_LIMITS))
    names = [""] * (POOLED + 1) + [family for family, _ in weights.most_common(most)]
    numbers = {name: number for number, name in enumerate(names)}

    of_marker = np.full(len(markers), UNMARKED, np.int8)
    of_marker[used] = [numbers.get(family, POOLED) for family in families]
    # The gaps between kernels under a running call belong to the marker around it.
    of_marker[markers.is_call] = of_marker[markers.parent[markers.is_call]]
    of_segment = of_marker[segments.marker]
    is_input = segments.state == State.INPUT
    of_segment[is_input if is_input.any() else _opening(schedule, markers, streamed)] = INPUT
    of_segment[segments.state == State.BLOCKED] = BLOCKED
    of_segment[segments.state == State.GARBAGE_COLLECTION] = GARBAGE_COLLECTION
    return Columns(names, of_segment)


def _families(names: list[str]) -> list[str]:
    patterns = [_DIGITS.sub("#", name) for name in names]
    sizes = Counter(pattern for pattern, _ in set(zip(patterns, names, strict=True)))
    pairs = zip(patterns, names, strict=True)
    return [pattern if sizes[pattern] > _LARGEST_FAMILY else name for pattern, name in pairs]


def _opening(schedule: Schedule, markers: MarkerNames, streamed: Mask) -> Mask:
    """By segment, where nothing is named as input: the short host work that each step opens with."""
    segments, cell = schedule.segments, schedule.cell
    firsts = run_starts(cell)
    sizes = np.diff(firsts, append=len(cell))
    is_unmarked = segments.marker == NO_MARKER
    first_marked = np.minimum.reduceat(np.where(is_unmarked, len(cell) - 1, np.arange(len(cell))), firsts)
    lead = np.arange(len(cell)) < np.repeat(first_marked, sizes)

    opener = int(np.bincount(segments.marker[first_marked] % len(markers)).argmax())
    is_other = streamed | markers.matching(hints.WHOLE_PHASE)
    candidates = [lead] if is_other[opener] else [lead | (segments.marker == opener), lead]
    work = np.add.reduceat(segments.work, firsts)
    for opening in candidates:
        if np.median(np.add.reduceat(segments.work * opening, firsts)) < _LONGEST_OPENING * np.median(work):
            return opening
    return np.zeros(len(cell), bool)
