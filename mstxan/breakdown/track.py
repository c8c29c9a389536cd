"""Intervals seen as a function of time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mstxan.model.intervals import changes, pick, previous_cover
from mstxan.model.table import MISSING, Ints

_MANY_MOMENTS = 1_000


class Track:
    """For any moment, the interval that runs in it. Of several, the one that started last wins.

    An interval holds its start but not its end. Of two equal intervals, the later row wins.
    """

    def __init__(self, start: Ints, end: Ints, rows: Ints | None = None) -> None:
        """`rows` chooses among the intervals; `at` still answers with rows of `start` and `end`."""
        if rows is None:
            rows = np.arange(len(start))
        if len(rows):
            rows = rows[(start[rows] >= 0) & (end[rows] > start[rows])]
        self.edges = rows
        """The moments at which the answer may change, in order."""
        self._running = rows
        if len(rows):
            rows = rows[np.lexsort((-end[rows], start[rows]))]
            start, end = start[rows], end[rows]
            self.edges = distinct([start, end])
            self._running = pick(rows, _running_at(start, end, self.edges))

    @classmethod
    def empty(cls) -> Track:
        nothing = np.empty(0, np.int64)
        return cls(nothing, nothing)

    def at(self, moments: Ints) -> Ints:
        """The row that runs at each moment, or MISSING."""
        if not len(self.edges):
            return np.full(len(moments), MISSING)
        if len(moments) > 2 * len(self.edges) + _MANY_MOMENTS and (moments[1:] >= moments[:-1]).all():
            # It is quicker to look for the few edges among the many moments.
            counts = np.diff(moments.searchsorted(self.edges), prepend=0, append=len(moments))
            return np.append(MISSING, self._running).repeat(counts)
        # Before the first edge this gives index -1: the last edge, after which nothing runs either.
        return self._running[self.edges.searchsorted(moments, "right") - 1]

    def stretch(self, moments: Ints) -> tuple[Ints, Ints]:
        """The edges on either side of moments at which an interval runs."""
        following = self.edges.searchsorted(moments, "right")
        return self.edges[following - 1], self.edges[following]


def distinct(moments: Sequence[Ints]) -> Ints:
    """The moments of several arrays, in order and without repeats."""
    ordered = np.concatenate(moments)
    ordered.sort(kind="stable")  # The arrays are mostly in order already, which this sort exploits.
    return ordered[changes(ordered)]


def _running_at(start: Ints, end: Ints, moments: Ints) -> Ints:
    """For intervals in start order: the last one to start that still runs at each moment."""
    running = start.searchsorted(moments, "right") - 1
    enclosing = previous_cover(end)
    ended = np.flatnonzero(end[running] <= moments)
    while len(ended):
        running[ended] = enclosing[running[ended]]
        ended = ended[running[ended] >= 0]
        ended = ended[end[running[ended]] <= moments[ended]]
    return running
