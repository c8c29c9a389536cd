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
from mstxan.model.intervals import innermost, lookup, pick
from mstxan.model.table import MISSING, Ints, Mask, Table
from mstxan.spans.table import per_text


class Call(IntEnum):
    MARK = 0
    START = 1
    END = 2
    COLLECTIVE = 3


_CALL_NAME = re.compile(r"(?:Dequeue@)?(?:mstx_\w*(?:(mark)|(start|push)|(end|pop))_op|(Hccl))")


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


class Queue:
    def __init__(self, recording: Recording) -> None:
        events = recording.events
        self._enqueues = events.take(events.kind == Kind.ENQUEUE)
        self._dequeues, self._dequeue_calls = _calls(recording, Kind.DEQUEUE)
        self._ops, self._op_calls = _calls(recording, Kind.OPERATOR)
        self.recorded = bool(len(self._ops) or len(self._dequeues))

    def callers(self, call: Ints, thread: Ints, at: Ints, any_thread: Mask | None = None) -> Callers:
        """Rows marked in `any_thread` may have been dequeued on another queue thread than their own."""
        dequeues, enqueues, ops = self._dequeues, self._enqueues, self._ops
        dequeue = _holding(dequeues, self._dequeue_calls, call, thread, at)
        if any_thread is not None and (strayed := any_thread & (dequeue < 0)).any():
            dequeue[strayed] = innermost(
                self._dequeue_calls, dequeues.start, dequeues.end, call[strayed], at[strayed]
            )
        enqueue = lookup(enqueues.value, pick(dequeues.value, dequeue))
        queued = dequeue >= 0
        # With the task queue off, the op row holds CANN's timestamp itself.
        op_thread = np.where(queued, pick(enqueues.thread, enqueue), thread)
        enqueued = pick(enqueues.start, enqueue)
        op = _holding(ops, self._op_calls, call, op_thread, np.where(queued, enqueued, at))
        op_start = pick(ops.start, op)
        called = np.where(op >= 0, op_start, enqueued)
        return Callers(
            queued=(queued | (op >= 0)).astype(np.int64),
            thread=np.where(called >= 0, op_thread, MISSING),
            called=called,
            op_start=op_start,
            op_end=pick(ops.end, op),
        )


def _call_of(name: str) -> int:
    match = _CALL_NAME.match(name)
    return match.lastindex - 1 if match and match.lastindex else MISSING


def _calls(recording: Recording, kind: Kind) -> tuple[Events, Ints]:
    rows = np.flatnonzero(recording.events.kind == kind)
    calls = per_text(recording.strings, recording.events.name[rows], _call_of)
    return recording.events.take(rows[calls >= 0]), calls[calls >= 0]


def _holding(rows: Events, row_calls: Ints, call: Ints, thread: Ints, at: Ints) -> Ints:
    kinds = len(Call)
    return innermost(rows.thread * kinds + row_calls, rows.start, rows.end, thread * kinds + call, at)


def place_on_caller(cann_thread: Ints, at: Ints, callers: Callers) -> tuple[Ints, Ints]:
    """Each moment's thread and time as the caller saw them.

    The queue keeps order, so a moment whose rows were lost is placed between its neighbours on the queue.
    """
    known = callers.called >= 0
    thread = np.where(known, callers.thread, cann_thread)
    time = np.where(known, callers.called, at)
    through_queue = known & (callers.thread != cann_thread)
    for queue in np.intersect1d(cann_thread[through_queue], cann_thread[~known]):
        anchors = np.flatnonzero(through_queue & (cann_thread == queue))
        anchors = anchors[np.argsort(at[anchors])]
        lost = np.flatnonzero(~known & (cann_thread == queue))
        origin = at[anchors[0]]
        lag = np.interp(at[lost] - origin, at[anchors] - origin, at[anchors] - time[anchors])
        time[lost] -= lag.astype(np.int64)
        thread[lost] = thread[anchors[(np.searchsorted(at[anchors], at[lost]) - 1).clip(min=0)]]
    return thread, time
