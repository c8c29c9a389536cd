"""Intervals seen as a function of time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mstxan.model.intervals import changes, outer_first, pick, previous_cover, value_at
from mstxan.model.table import MISSING, Ints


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
        """Before the first edge, and from each edge on."""
        if len(rows):
            rows = rows[outer_first(start[rows], end[rows])]
            self.edges, running = _running_from_each_edge(start[rows], end[rows])
            self._running = np.append(MISSING, pick(rows, running))

    @classmethod
    def empty(cls) -> Track:
        nothing = np.empty(0, np.int64)
        return cls(nothing, nothing)

    @classmethod
    def of_gaps(cls, tracks: Sequence[Track], shortest: int) -> Track:
        """The stretches in which nothing runs on any of the tracks, unless they are shorter than this."""
        start, end = map(np.concatenate, zip(*(track._busy() for track in tracks), strict=True))
        order = start.argsort(kind="stable")
        gap_start = np.append(0, np.maximum.accumulate(end[order]))
        gap_end = np.append(start[order], np.iinfo(np.int64).max)
        return cls(gap_start, gap_end, np.flatnonzero(gap_end - gap_start >= shortest))

    def _busy(self) -> tuple[Ints, Ints]:
        """The starts and ends of the stretches in which some interval runs."""
        rows = np.flatnonzero(self._running[1:] != MISSING)
        return self.edges[rows], self.edges[rows + 1]

    def edges_between(self, start: int, end: int) -> Ints:
        first, following = self.edges.searchsorted([start, end])
        return self.edges[first:following]

    def at(self, moments: Ints) -> Ints:
        """The row that runs at each moment, or MISSING."""
        if not len(self.edges):
            return np.full(len(moments), MISSING)
        return value_at(self.edges, self._running, moments)

    def stretch(self, moments: Ints) -> tuple[Ints, Ints]:
        """The edges on either side of moments at which an interval runs."""
        following = self.edges.searchsorted(moments, "right")
        return self.edges[following - 1], self.edges[following]


def distinct(moments: Sequence[Ints]) -> Ints:
    """The moments of several arrays, in order and without repeats."""
    ordered = np.concatenate(moments)
    ordered.sort(kind="stable")  # The arrays are mostly in order already, which this sort exploits.
    return ordered[changes(ordered)]


def _running_from_each_edge(start: Ints, end: Ints) -> tuple[Ints, Ints]:
    """For intervals in start order: their edges, and the last interval to start that still runs at each."""
    if (end[:-1] < start[1:]).all():
        # They run in turn, as the kernels of one stream and the calls of one thread do.
        edges = np.column_stack([start, end]).ravel()
        running = np.full(len(edges), MISSING)
        running[::2] = np.arange(len(start))
        return edges, running
    moments = np.concatenate([start, end])
    order = np.argsort(moments, kind="stable")
    moments = moments[order]
    lasts = np.flatnonzero(np.append(moments[1:] != moments[:-1], True))
    moments = moments[lasts]
    running = np.cumsum(order < len(start))[lasts] - 1
    enclosing = previous_cover(end)
    ended = np.flatnonzero(end[running] <= moments)
    while len(ended):
        running[ended] = enclosing[running[ended]]
        ended = ended[running[ended] >= 0]
        ended = ended[end[running[ended]] <= moments[ended]]
    return moments, running
