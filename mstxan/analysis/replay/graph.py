"""Some windows of a schedule as events and dependencies.

Each rank's work is a chain of points: it opens, issues and awaits its calls, and closes. A call starts once
it is issued and the call before it in the queue has ended. It ends one transfer after the last of its members
has started, and the point that awaits it cannot be passed before then.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from mstxan.analysis.replay.longest_path import Dependencies, Events
from mstxan.analysis.replay.schedule import Edit, Schedule, take
from mstxan.model.intervals import run_starts
from mstxan.model.table import MISSING, Floats, Ints, Mask


class _Point(IntEnum):
    """Points at one position and moment come in this order."""

    OPEN = 0
    AWAIT = 1
    ISSUE = 2
    CLOSE = 3


@dataclass(frozen=True)
class Lines:
    """One member's work in one window."""

    member: Ints
    window: Ints
    first: Ints
    """With `last`, its range of segments."""
    last: Ints
    opens: Floats
    """With `closes`, the measured moments, from the window's earliest."""
    closes: Floats


class Graph:
    def __init__(self, schedule: Schedule, windows: range) -> None:
        in_windows = (schedule.window >= windows.start) & (schedule.window < windows.stop)
        self._schedule = schedule
        self.segment_rows = np.flatnonzero(in_windows[schedule.segments.step])
        self.call_rows = np.flatnonzero(in_windows[schedule.calls.step])
        self.lines = self._find_lines()
        self._place_points()
        self._dependencies = Dependencies(*self._connect())

    def _find_lines(self) -> Lines:
        segments, rows = self._schedule.segments, self.segment_rows
        window = self._schedule.window[segments.step[rows]]
        first = run_starts(self._line_key(segments.member[rows], window))
        last = np.append(first[1:], len(rows))
        window = window[first]
        opens = segments.start[rows[first]]
        closes = segments.end[rows[last - 1]]
        origin = np.full(window.max() + 1, np.iinfo(np.int64).max)
        np.minimum.at(origin, window, opens)
        self._origin = origin[window]
        return Lines(
            member=segments.member[rows[first]],
            window=window,
            first=first,
            last=last,
            opens=(opens - self._origin).astype(float),
            closes=(closes - self._origin).astype(float),
        )

    def _line_key(self, member: Ints, window: Ints) -> Ints:
        return member.astype(np.int64) * self._schedule.steps + window

    def _place_points(self) -> None:
        """Sorts the points of all lines, which are events 0, 1, 2 and so on."""
        lines = self.lines
        calls = take(self._schedule.calls, self.call_rows)
        call_keys = self._line_key(calls.member, self._schedule.window[calls.step])
        call_line = np.searchsorted(self._line_key(lines.member, lines.window), call_keys)
        # Positions count all of the schedule's segments, and these windows have only some.
        shift = (self.segment_rows[lines.first] - lines.first)[call_line]
        self._awaited = np.flatnonzero(calls.awaited_at >= 0)

        every_line = np.arange(len(lines.first))
        never = np.full(len(every_line), np.iinfo(np.int64).max)
        points = {
            _Point.OPEN: (every_line, lines.first, -never),
            _Point.AWAIT: [
                column[self._awaited] for column in (call_line, calls.awaited_at - shift, calls.awaited)
            ],
            _Point.ISSUE: (call_line, calls.issued_at - shift, calls.issued),
            _Point.CLOSE: (every_line, lines.last, never),
        }
        line, position, moment = (np.concatenate(columns) for columns in zip(*points.values(), strict=True))
        # A line closes at the position at which the next opens, so adding the line keeps them apart.
        order = np.lexsort((moment, position + line))
        event = np.empty_like(order)
        event[order] = np.arange(len(order))
        bounds = np.cumsum([len(columns[0]) for columns in points.values()])[:-1]
        self._opens, self._awaits, self._issues, self._closes = np.split(event, bounds)
        self._position = position[order].astype(np.int32)

    def _connect(self) -> tuple[int, Events, Events]:
        """The number of events, and each edge's source and target."""
        calls = self._schedule.calls
        count = len(self.call_rows)
        starts = len(self._position) + np.arange(count)
        ends = starts + count
        local = np.full(len(calls.row) + 1, MISSING)
        local[self.call_rows] = np.arange(count)

        memberships = self._schedule.memberships
        memberships = take(memberships, local[memberships.call] >= 0)
        member_call = local[memberships.call]
        matches, match = np.unique(memberships.match, return_inverse=True)
        arrivals = len(self._position) + 2 * count + match
        waiting_call = member_call[memberships.waits]
        ahead = local[calls.queued_behind[self.call_rows]]
        queued = np.flatnonzero(ahead >= 0)
        self._chain = np.delete(np.arange(len(self._position)), self._closes)

        # By the duration that they have: work, then transfer, then latency, then none.
        edges = [
            (self._chain, self._chain + 1),
            (starts, ends),
            (arrivals[memberships.waits], ends[waiting_call]),
            (self._issues, starts),
            (ends[ahead[queued]], starts[queued]),
            (starts[member_call], arrivals),
            (ends[self._awaited], self._awaits),
        ]
        self._transfer_calls = self.call_rows[np.concatenate([np.arange(count), waiting_call])]
        self._latency_calls = self.call_rows[np.concatenate([np.arange(count), queued])]
        sources, targets = (np.concatenate(column, dtype=np.int32) for column in zip(*edges, strict=True))
        self.edges = len(sources)
        self._events = len(self._position) + 2 * count + len(matches)
        return self._events, sources, targets

    def run(self, scenarios: Sequence[Sequence[Edit]]) -> Floats:
        """The time of each event in each scenario."""
        initial = np.zeros(self._events)
        initial[self._opens] = self.lines.opens
        durations = np.empty((self.edges, len(scenarios)))
        for column, edits in enumerate(scenarios):
            durations[:, column] = self._durations(edits)
        return self._dependencies.earliest_times(initial, durations)

    def closing_times(self, times: Floats) -> Floats:
        """By line and scenario."""
        return times[self._closes]

    def critical_path(self, times: Floats, final_lines: Ints) -> tuple[Ints, Ints]:
        """The segments and the calls that decide when these lines close, in the unedited replay."""
        critical = self._dependencies.critical_edges(times, self._durations(()), self._closes[final_lines])
        points = self._chain[critical[: len(self._chain)]]
        size = len(self.segment_rows) + 1
        entered = np.bincount(self._position[points], minlength=size)
        left = np.bincount(self._position[points + 1], minlength=size)
        on_path: Mask = np.cumsum(entered - left)[:-1] > 0
        transfers = critical[len(self._chain) :][: len(self._transfer_calls)]
        return self.segment_rows[on_path], self._transfer_calls[transfers]

    def segment_times(self, times: Floats, edits: Sequence[Edit]) -> tuple[Ints, Ints]:
        """When each segment starts and ends in one scenario, on the shared clock."""
        lines = self.lines
        done = self._work_done(edits)
        lengths = lines.last - lines.first
        latest_point = np.bincount(self._position, minlength=len(done)).cumsum() - 1

        def time_at(positions: slice) -> Ints:
            point = np.minimum(latest_point[positions], self._closes.repeat(lengths))
            elapsed = times[point] + done[positions]
            elapsed -= done[self._position[point]]
            moment: Ints = np.rint(elapsed, out=elapsed).astype(np.int64)
            moment += self._origin.repeat(lengths)
            return moment

        return time_at(slice(None, -1)), time_at(slice(1, None))

    def _work_done(self, edits: Sequence[Edit]) -> Floats:
        """By position."""
        work = self._schedule.segments.work[self.segment_rows].astype(float)
        for edit in edits:
            if edit.work is not None:
                work *= edit.work[self.segment_rows]
        return np.append(0, np.cumsum(work))

    def _durations(self, edits: Sequence[Edit]) -> Floats:
        calls = self._schedule.calls
        done = self._work_done(edits)[self._position]
        transfer = calls.transfer[self._transfer_calls]
        for edit in edits:
            if edit.transfer is not None:
                transfer *= edit.transfer[self._transfer_calls]
        timed = [done[self._chain + 1] - done[self._chain], transfer, calls.latency[self._latency_calls]]
        instant = np.zeros(self.edges - sum(map(len, timed)))
        return np.concatenate([*timed, instant])
