"""Replaying a schedule, a batch of windows at a time so that memory stays bounded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mstxan.analysis.replay.graph import Graph, Lines
from mstxan.analysis.replay.schedule import Edit, Schedule
from mstxan.model.intervals import run_starts
from mstxan.model.table import Floats, Ints

_CALLS_PER_BATCH = 250_000
_DURATIONS_AT_ONCE = 4_000_000
"""Edges times scenarios. With the batch, this keeps replay within a few hundred MB."""


@dataclass(frozen=True)
class Replayed:
    """Times are those of all judged steps together."""

    measured: float
    unedited: float
    scenarios: list[float]
    critical_segments: Ints
    critical_calls: Ints

    @property
    def error(self) -> float:
        """How far the unedited replay is from the measurement, as a share of it."""
        return abs(self.unedited / self.measured - 1)


def replay(
    schedule: Schedule, scenarios: Sequence[Sequence[Edit]], weights: Floats | float = 1.0
) -> Replayed:
    """How long the steps take as they were, and with each list of edits. `weights` are by step."""
    # Scenarios often coincide, as when there is nothing to cure. The unedited one comes first.
    distinct = list(dict.fromkeys([(), *map(tuple, scenarios)]))
    job = _separate_jobs(schedule)
    window_weights = np.empty(schedule.window[-1] + 1)
    window_weights[schedule.window] = weights
    measured = 0.0
    totals = np.zeros(len(distinct))
    paths = []
    for windows in _batches(schedule):
        graph = Graph(schedule, windows)
        clock = _JobClock(graph.lines, job, window_weights)
        measured += clock.elapsed(graph.lines.closes[:, None])[0]
        at_once = max(_DURATIONS_AT_ONCE // graph.edges, 1)
        for first in range(0, len(distinct), at_once):
            times = graph.run(distinct[first : first + at_once])
            closes = graph.closing_times(times)
            totals[first : first + at_once] += clock.elapsed(closes)
            if first == 0:
                paths.append(graph.critical_path(times[:, 0], clock.last_lines(closes[:, 0])))
            del times
        del graph  # Or it would still be in memory while the next is built.
    segments, calls = (np.sort(np.concatenate(rows)) for rows in zip(*paths, strict=True))
    total = dict(zip(distinct, totals.tolist(), strict=True))
    return Replayed(measured, total[()], [total[tuple(edits)] for edits in scenarios], segments, calls)


def replayed_moments(schedule: Schedule, edits: Sequence[Edit], windows: range) -> tuple[Ints, Ints, Ints]:
    """The rows of these windows' segments, and when each starts and ends after the edits."""
    graph = Graph(schedule, windows)
    starts, ends = graph.segment_times(graph.run([edits])[:, 0], edits)
    return graph.segment_rows, starts, ends


def batch_holding(schedule: Schedule, step: int) -> range:
    return next(windows for windows in _batches(schedule) if schedule.window[step] in windows)


def _batches(schedule: Schedule) -> Iterator[range]:
    calls = np.bincount(schedule.window[schedule.calls.step], minlength=schedule.window[-1] + 1)
    first = size = 0
    for window, count in enumerate(calls.tolist()):
        if size and size + count > _CALLS_PER_BATCH:
            yield range(first, window)
            first, size = window, 0
        size += count
    yield range(first, len(calls))


class _JobClock:
    """A window lasts from when its last rank opens it until its last rank closes it.

    A delay then counts once, even if its culprit has it in one step and the others wait for it in the next.
    Ranks that never meet in a call are timed apart, and averaged.
    """

    def __init__(self, lines: Lines, job: Ints, window_weights: Floats) -> None:
        key = lines.window * len(job) + job[lines.member]
        self._order = np.argsort(key, kind="stable")
        self._firsts = run_starts(key[self._order])
        self._sizes = np.diff(self._firsts, append=len(key))
        window = lines.window[self._order[self._firsts]]
        self._weights = window_weights[window] * self._sizes / np.bincount(lines.window)[window]
        self._opens = self._latest(lines.opens)

    def _latest(self, moments: Floats) -> Floats:
        return np.maximum.reduceat(moments[self._order], self._firsts)

    def elapsed(self, closes: Floats) -> Floats:
        """By scenario, from the lines' closing times in each."""
        elapsed: Floats = self._weights @ (self._latest(closes) - self._opens[:, None])
        return elapsed

    def last_lines(self, closes: Floats) -> Ints:
        is_last = closes[self._order] == np.repeat(self._latest(closes), self._sizes)
        places = np.where(is_last, np.arange(len(closes)), 0)
        return self._order[np.maximum.reduceat(places, self._firsts)]


def _separate_jobs(schedule: Schedule) -> Ints:
    """By member: the lowest member that it is linked to through any chain of calls."""
    memberships = schedule.memberships
    member = schedule.calls.member[memberships.call].astype(np.int64)
    any_member = np.zeros(memberships.match.max(initial=0) + 1, np.int64)
    any_member[memberships.match] = member
    pairs = member * schedule.members + any_member[memberships.match]
    ones, others = np.divmod(pd.unique(pairs), schedule.members)

    job = np.arange(schedule.members)
    while (job[ones] != job[others]).any():
        lower = np.minimum(job[ones], job[others])
        np.minimum.at(job, job[ones], lower)
        np.minimum.at(job, job[others], lower)
        while (job != job[job]).any():
            job = job[job]
    return job
