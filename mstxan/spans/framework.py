"""Recovering when Python made a call, from the moment at which CANN saw it.

The link that the exporter stores is missing for every range, so this follows the task queue instead:
CANN's timestamp lies in a dequeue row, which shares an id with an enqueue row, which lies in the op row.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from mstxan.model.events import Events, Kind, Recording
from mstxan.model.intervals import distinct_values, innermost, lookup, pick
from mstxan.model.table import MISSING, Ints, Mask, Table
from mstxan.spans.span_table import per_text


class Call(IntEnum):
    """What Python asked for: a mark, the start or the end of a range, or a collective."""

    MARK = 0
    START = 1
    END = 2
    COLLECTIVE = 3


# The name of the group that matches is a member of `Call`.
_CALL_NAME = re.compile(
    r"(?:Dequeue@)?"
    r"(?:mstx_\w*(?:(?P<MARK>mark)|(?P<START>start|push)|(?P<END>end|pop))_op"
    r"|(?P<COLLECTIVE>Hccl))"
)


@dataclass
class Callers(Table):
    """For each moment on the CANN clock, what is known of the call behind it."""

    queued: Ints
    """1 if a queue or op row shows that it was given a stream."""
    thread: Ints
    called: Ints
    """The op's start, else the enqueue's."""
    op_start: Ints
    op_end: Ints


class _CallRows:
    """The events of one kind whose names show them to be a `Call`."""

    def __init__(self, recording: Recording, kind: Kind) -> None:
        rows = np.flatnonzero(recording.events.kind == kind)
        calls = per_text(recording.strings, recording.events.name[rows], _call_of)
        is_call = calls != MISSING
        self.events: Events = recording.events.take(rows[is_call])
        self._calls = calls[is_call]

    def holding(self, call: Ints, thread: Ints, at: Ints) -> Ints:
        """For each moment, the row of the same call and thread that holds it, or MISSING."""
        # The rows of other calls would only slow the search.
        is_wanted = np.bincount(call, minlength=len(Call)) > 0
        rows = np.flatnonzero(is_wanted[self._calls])
        events = self.events
        row_keys = events.thread[rows] * len(Call) + self._calls[rows]
        wanted_keys = thread * len(Call) + call
        return pick(rows, innermost(row_keys, events.start[rows], events.end[rows], wanted_keys, at))

    def holding_on_any_thread(self, call: Ints, at: Ints) -> Ints:
        return innermost(self._calls, self.events.start, self.events.end, call, at)


def _call_of(name: str) -> int:
    match = _CALL_NAME.match(name)
    if match and match.lastgroup:
        return Call[match.lastgroup]
    return MISSING


class Queue:
    """torch_npu's task queue, which carries calls from Python's threads to a thread that talks to CANN."""

    def __init__(self, recording: Recording) -> None:
        events = recording.events
        self._enqueues = events.take(events.kind == Kind.ENQUEUE)
        self._dequeues = _CallRows(recording, Kind.DEQUEUE)
        self._ops = _CallRows(recording, Kind.OPERATOR)
        self.recorded = bool(len(self._ops.events) or len(self._dequeues.events))

    def callers(self, call: Ints, thread: Ints, at: Ints, any_thread: Mask | None = None) -> Callers:
        """Rows marked in `any_thread` may have been dequeued on another queue thread than their own."""
        dequeue = self._dequeues.holding(call, thread, at)
        if any_thread is not None:
            elsewhere = any_thread & (dequeue == MISSING)
            dequeue[elsewhere] = self._dequeues.holding_on_any_thread(call[elsewhere], at[elsewhere])
        was_dequeued = dequeue != MISSING

        queue_id = pick(self._dequeues.events.value, dequeue)
        enqueue = lookup(self._enqueues.value, queue_id)
        enqueued_at = pick(self._enqueues.start, enqueue)
        enqueued_by = pick(self._enqueues.thread, enqueue)

        # With the task queue off, the op row holds CANN's timestamp itself.
        op_thread = np.where(was_dequeued, enqueued_by, thread)
        within_op = np.where(was_dequeued, enqueued_at, at)
        op = self._ops.holding(call, op_thread, within_op)
        has_op = op != MISSING
        op_start = pick(self._ops.events.start, op)

        called = np.where(has_op, op_start, enqueued_at)
        return Callers(
            queued=(was_dequeued | has_op).astype(np.int64),
            thread=np.where(called >= 0, op_thread, MISSING),
            called=called,
            op_start=op_start,
            op_end=pick(self._ops.events.end, op),
        )


def place_on_caller(cann_thread: Ints, at: Ints, callers: Callers) -> tuple[Ints, Ints]:
    """Each moment's thread and time as the caller saw them.

    The queue keeps order, so a moment whose rows were lost is placed between its neighbours on the queue.
    It gets a queue delay between theirs, and the caller of the one before it.
    """
    is_known = callers.called >= 0
    thread = np.where(is_known, callers.thread, cann_thread)
    time = np.where(is_known, callers.called, at)

    came_through_queue = is_known & (callers.thread != cann_thread)
    queues = distinct_values(cann_thread[came_through_queue])
    queues_with_losses = set(queues).intersection(distinct_values(cann_thread[~is_known]))
    for queue_thread in queues_with_losses:
        on_queue = cann_thread == queue_thread
        lost = np.flatnonzero(on_queue & ~is_known)
        known = np.flatnonzero(on_queue & came_through_queue)
        known = known[np.argsort(at[known])]

        # `interp` works in floats, which cannot hold a whole timestamp, so times count from the first.
        origin = at[known[0]]
        known_delays = at[known] - time[known]
        lost_delays = np.interp(at[lost] - origin, at[known] - origin, known_delays)
        time[lost] -= lost_delays.astype(np.int64)

        previous = (np.searchsorted(at[known], at[lost]) - 1).clip(min=0)
        thread[lost] = thread[known[previous]]
    return thread, time
