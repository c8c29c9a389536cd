"""A role's schedule, from its measured segments and matched calls."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mstxan.analysis.replay.judged_steps import JudgedSteps
from mstxan.analysis.replay.schedule import CallSites, Memberships, Schedule, Segments, take
from mstxan.model.breakdown import State
from mstxan.model.intervals import run_starts, thread_keys
from mstxan.model.run import Run
from mstxan.model.table import MISSING, Floats, Ints, Mask

STAMP_TOLERANCE = 200_000
"""Consecutive spans of real captures overlap by up to 0.1 ms. Twice that still counts as consecutive."""
_LONGEST_PAUSE = 0.01
"""Steps that lie further apart than this share of a step were not recorded in one go."""
_CALLS_PER_WINDOW = 500
"""A window's calls are replayed one after another and windows side by side, so short windows are quick."""


def measured_schedule(run: Run, judged: JudgedSteps) -> Schedule:
    segments = _segments(run, judged)
    calls_per_step = len(run.calls) / max(len(run.breakdown), 1)
    window = _windows(judged, calls_per_step)
    axis = _MemberAxis.of(segments, window)

    calls = _call_sites(run, judged, segments, axis)
    memberships, transfer = _matches(run, calls, window)
    is_matched = np.bincount(memberships.call, minlength=len(calls.row)) > 0
    # Nothing is known to wait for a call that ran beside work and has no partner.
    is_free = ~is_matched & (calls.blocked == 0)
    calls = replace(calls, transfer=transfer, awaited_at=np.where(is_free, MISSING, calls.awaited_at))
    segments = replace(segments, work=_own_time(segments, calls))
    calls = _with_latency(calls, segments, axis, window)
    return Schedule(segments, calls, memberships, len(judged.members), window)


def _segments(run: Run, judged: JudgedSteps) -> Segments:
    rows, member, step = judged.locate(run.segments)
    chosen = slice(None) if len(rows) == len(run.segments) else rows
    columns = {name: run.segments[name].to_numpy()[chosen] for name in run.segments.columns}
    offset = judged.members["clock_offset"].to_numpy(np.int64)
    start, end = columns["start"], columns["end"]
    if offset.any():
        start, end = start - offset[member], end - offset[member]
    return Segments(
        member=member,
        step=step,
        marker=columns["marker"],
        span=columns["span"],
        state=columns["state"],
        start=start,
        end=end,
        work=(end - start).astype(float),
        compute=columns["compute"],
    )


def _windows(judged: JudgedSteps, calls_per_step: float) -> Ints:
    """By step. A window ends where the recording pauses, where its members change, and when it is full."""
    present = judged.present
    pause = np.diff(judged.opens, axis=1) - judged.duration[:, :-1]
    is_paused = np.abs(pause) > _LONGEST_PAUSE * judged.duration[:, :-1]
    is_break = (is_paused | (present[:, 1:] != present[:, :-1])).any(axis=0)
    # A window is replayed as one, so its steps must count alike.
    is_break |= np.diff(judged.weights) != 0

    step = np.arange(present.shape[1])
    latest_break = np.maximum.accumulate(np.where(np.append(True, is_break), step, 0))
    longest = max(int(_CALLS_PER_WINDOW / max(calls_per_step, 1)), 1)
    window: Ints = np.cumsum((step - latest_break) % longest == 0) - 1
    return window


@dataclass(frozen=True)
class _MemberAxis:
    """All members' segments on one axis, member after member, so that one sorted search serves them all."""

    first_moment: Ints
    """By member, as are the next two."""
    length: Ints
    origin: Ints
    opens_line: Mask
    """By segment: it is its member's first in its window."""

    @classmethod
    def of(cls, segments: Segments, window: Ints) -> _MemberAxis:
        firsts = run_starts(segments.member)
        lasts = np.append(firsts[1:], len(segments.member)) - 1
        first_moment, length = np.zeros((2, segments.member[-1] + 1), np.int64)
        first_moment[segments.member[firsts]] = segments.start[firsts]
        length[segments.member[firsts]] = segments.end[lasts] - segments.start[firsts]
        # Each member has room for a moment before its first and one after its last.
        origin = np.cumsum(length + 3) - length - 2
        opens_line = np.diff(window.astype(np.int32)[segments.step], prepend=-1) != 0
        opens_line[firsts] = True
        return cls(first_moment, length, origin, opens_line)

    def key(self, member: Ints, moment: Ints) -> Ints:
        key: Ints = (moment - self.first_moment[member]).clip(-1, self.length[member] + 1)
        key += self.origin[member]
        return key


def _call_sites(run: Run, judged: JudgedSteps, segments: Segments, axis: _MemberAxis) -> CallSites:
    """The calls that lie within one window of their member."""
    local: NDArray[Any] = np.full(len(run.members), MISSING, np.int32)
    timed = np.flatnonzero(axis.length > 0)
    local[judged.members.index.to_numpy()[timed]] = timed
    rows = np.flatnonzero(local[run.calls["member"].to_numpy()] >= 0)
    member = local[run.calls["member"].to_numpy()[rows]]
    offset = judged.members["clock_offset"].to_numpy(np.int64)[member]
    ready, start, end = (run.calls[name].to_numpy()[rows] - offset for name in ("ready", "start", "end"))

    starts = axis.key(segments.member, segments.start)
    first = np.searchsorted(starts, axis.key(member, ready), "right") - 1
    last = np.maximum(np.searchsorted(starts, axis.key(member, end)) - 1, first)
    del starts
    line = np.cumsum(axis.opens_line, dtype=np.int32)
    inside = (first >= 0) & (segments.member[first] == member) & (ready <= segments.end[first])
    inside &= (line[first] == line[last]) & (end <= segments.end[last] + STAMP_TOLERANCE)

    # A call that ends beside work is awaited later, at the latest when its step closes.
    is_blocking = segments.state[last] == State.BLOCKED
    closes_step = np.flatnonzero(np.append(axis.opens_line[1:] | (np.diff(segments.step) != 0), True))
    closing = closes_step[np.searchsorted(closes_step, last)]
    blocked_since = np.maximum(_work_stopped(segments, axis)[last], start)
    unknown = np.full(len(rows), np.nan)
    awaited_at: NDArray[Any] = np.where(is_blocking, last, closing).astype(np.int32) + 1
    calls = CallSites(
        row=rows.astype(np.int32),
        member=member,
        step=segments.step[first],
        marker=run.calls["marker"].to_numpy()[rows],
        group=run.calls["call_group"].to_numpy()[rows],
        operation=run.calls["operation"].to_numpy()[rows],
        start=start,
        end=end,
        issued_at=first.astype(np.int32),
        awaited_at=awaited_at,
        issued=ready,
        awaited=np.maximum(np.where(is_blocking, end, segments.end[closing]), ready + 1),
        queued_behind=np.full(len(rows), MISSING),
        latency=unknown,
        transfer=unknown,
        blocked=np.where(is_blocking, end - blocked_since, 0).astype(float),
    )
    return calls if inside.all() else take(calls, inside)


def _work_stopped(segments: Segments, axis: _MemberAxis) -> Ints:
    """By segment: its start, or the start of the run of blocked segments that leads up to it."""
    follows_blocked = np.append(False, segments.state[:-1] == State.BLOCKED) & ~axis.opens_line
    rows = np.where(follows_blocked, 0, np.arange(len(follows_blocked), dtype=np.int32))
    return segments.start[np.maximum.accumulate(rows)]


def _matches(run: Run, calls: CallSites, window: Ints) -> tuple[Memberships, Floats]:
    """The matches that lie within one window, and each call's transfer.

    What cannot be measured keeps its time: all of an unmatched call, and the wait for an absent member.
    """
    local: NDArray[Any] = np.full(len(run.calls), MISSING, np.int32)
    local[calls.row] = np.arange(len(calls.row))
    match = run.matches["match"].to_numpy()
    call = local[run.matches["call"].to_numpy()]
    count = match.max(initial=-1) + 1

    call_window = np.append(window[calls.step], MISSING)[call]
    any_window = np.zeros(count, np.int64)
    any_window[match] = call_window
    is_split = np.bincount(match, (call_window != any_window[match]) | (call < 0), count) > 0
    kept = ~is_split[match]
    memberships = Memberships(match[kept], call[kept], run.matches["waits"].to_numpy()[kept])

    duration = (calls.end - calls.start).astype(float)
    shortest = np.full(count, np.inf)
    np.minimum.at(shortest, memberships.match, duration[memberships.call])
    measured = run.calls["transfer"].to_numpy()[calls.row[memberships.call]]
    is_measured = run.matches["complete"].to_numpy()[kept] & ~np.isnan(measured)
    transfer = duration
    transfer[memberships.call] = np.where(is_measured, measured, shortest[memberships.match])
    return memberships, transfer


def _own_time(segments: Segments, calls: CallSites) -> Floats:
    """Blocked time is left to the call that ends it. Without such a call, it stays as it was."""
    blocking = calls.blocked > 0
    size = len(segments.work) + 1
    entered = np.bincount(calls.issued_at[blocking], minlength=size)
    entered -= np.bincount(calls.awaited_at[blocking], minlength=size)
    in_call = np.cumsum(entered[:-1]) > 0
    return np.where(in_call & (segments.state == State.BLOCKED), 0, segments.work)


def _with_latency(calls: CallSites, segments: Segments, axis: _MemberAxis, window: Ints) -> CallSites:
    """Finds what each call had to wait for on its own rank, and how long after that it started."""
    blocking = np.flatnonzero(calls.blocked > 0)
    ends = axis.key(calls.member[blocking], calls.awaited[blocking])
    order = np.argsort(ends, kind="stable")
    blocking, ends = np.append(blocking[order], MISSING), ends[order]

    latest = blocking[np.searchsorted(ends, axis.key(calls.member, calls.issued), "right") - 1]
    is_own = (latest >= 0) & (calls.member[latest] == calls.member)
    position = np.minimum(calls.issued_at, len(segments.work) - 1)
    free = np.maximum(_work_stopped(segments, axis)[position], np.where(is_own, calls.awaited[latest], 0))

    ahead = _ahead_in_queue(calls, window)
    free = np.maximum(free, np.where(ahead >= 0, calls.end[ahead], 0))
    return replace(calls, queued_behind=ahead, latency=(calls.start - free).clip(min=0).astype(float))


def _ahead_in_queue(calls: CallSites, window: Ints) -> Ints:
    """The call that each one had to let finish first, or would have to if that took longer."""
    held_by = _ended_last(calls, calls.member, window)
    group = calls.group.astype(np.int64) + 1
    in_group = _ended_last(calls, calls.member * (group.max(initial=0) + 1) + group, window)
    # One that started as it was issued was not held, even if another group's call ended just then.
    was_held = (held_by >= 0) & (calls.end[held_by] > calls.issued) & (calls.start > calls.issued)
    return np.where(was_held, held_by, in_group)


def _ended_last(calls: CallSites, queue: Ints, window: Ints) -> Ints:
    """The call of the same queue that ended last before each one started, unless it was awaited already.

    A stream runs one call at a time, and gloo two, so that is not always the call issued just before.
    """
    # A short call must not find itself, nor another of its batch.
    tolerance = np.minimum((calls.end - calls.start) // 2, STAMP_TOLERANCE)
    ends, starts = thread_keys(queue.astype(np.int64), calls.end, calls.start + tolerance)
    order = np.argsort(ends, kind="stable")
    ahead = order[np.searchsorted(ends[order], starts, "right") - 1]
    is_ahead = (queue[ahead] == queue) & (ends[ahead] <= starts) & (calls.start[ahead] < calls.start)
    is_ahead &= window[calls.step[ahead]] == window[calls.step]
    is_ahead &= (calls.issued[ahead] <= calls.issued) & (calls.awaited[ahead] > calls.issued)
    return np.where(is_ahead, ahead, MISSING)
