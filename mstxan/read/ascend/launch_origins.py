"""From work on an NPU back to the host: through the task queue, and through the replay of a graph."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np

from mstxan.model.events import Events, Kernels, Kind
from mstxan.model.intervals import distinct_values, innermost, is_among, lookup, pick
from mstxan.model.table import MISSING, Ints, Mask, Strings, Table
from mstxan.read.host_side import framework_operators, named, notable_calls, without_inner_operators

_NO_MODEL = 4_294_967_295
"""The model id of a task outside any graph."""
REPLAY_TASK = "MODEL_EXECUTE"
"""The task that starts a graph on the device."""

_REPLAY_CALL = re.compile(r"aclmdl(RI)?Execute|(rt)?ModelExecute")
_MARKER_QUEUE_ROW = re.compile(r"(En|De)queue@(mstx_|Hccl)")


@dataclass
class CannCalls(Table):
    """Calls into CANN. A task has the `connection` of the call that launched it."""

    name: Ints
    thread: Ints
    start: Ints
    end: Ints
    connection: Ints

    def host_calls(self) -> Events:
        rows = notable_calls(self.thread, self.start, self.end)
        calls = self.take(rows[self.name[rows] != MISSING])
        return Events.of(
            kind=Kind.HOST_CALL, name=calls.name, thread=calls.thread, start=calls.start, end=calls.end
        )


@dataclass
class Origins(Table):
    """Where some device work came from, as the columns of `Kernels` and `Transfers` tell it."""

    thread: Ints
    called: Ints
    launch_thread: Ints
    launched: Ints


@dataclass
class Framework:
    """torch_npu's own rows. A capture without CPU activity has none."""

    strings: Strings
    operators: Events
    """Annotations too."""
    enqueues: Events
    dequeues: Events

    def events(self, beside_kernels: bool) -> list[Events]:
        """The rows that outlive reading. Of the queue, only those of markers and collectives do."""
        dequeues = self.dequeues.take(named(self.strings, self.dequeues.name, _MARKER_QUEUE_ROW.match))
        # Before 7.1.0 every enqueue had the same name.
        wanted = named(self.strings, self.enqueues.name, _MARKER_QUEUE_ROW.match)
        wanted |= is_among(self.enqueues.value, dequeues.value)
        operators = (
            without_inner_operators(self.strings, self.operators) if beside_kernels else self.operators
        )
        return [operators, self.enqueues.take(wanted), dequeues]

    def enqueued(self, launch_thread: Ints, launched: Ints) -> tuple[Ints, Ints]:
        """The thread and moment of the enqueue whose dequeue holds each launch."""
        enqueues, dequeues = self.enqueues, self.dequeues
        dequeue = innermost(dequeues.thread, dequeues.start, dequeues.end, launch_thread, launched)
        enqueue = lookup(enqueues.value, pick(dequeues.value, dequeue))
        return pick(enqueues.thread, enqueue), pick(enqueues.start, enqueue)

    def with_callers(self, origins: Origins) -> Origins:
        """Fills the gaps that the exporter's own links leave in `thread` and `called`."""
        rows = np.flatnonzero((origins.called == MISSING) & (origins.launched != MISSING))
        if not len(rows) or not len(self.operators):
            return origins
        launch_thread, launched = origins.launch_thread[rows], origins.launched[rows]
        enqueue_thread, enqueued = self.enqueued(launch_thread, launched)
        # With the task queue off, and for a few calls that bypass it, the framework's own thread launches.
        direct = (enqueued == MISSING) & np.isin(launch_thread, distinct_values(self.operators.thread))
        thread, called = origins.thread.copy(), origins.called.copy()
        thread[rows] = np.where(direct, launch_thread, enqueue_thread)
        called[rows] = np.where(direct, launched, enqueued)
        return replace(origins, thread=thread, called=called)

    def kernels(self, origins: Origins, **device_columns: Ints) -> Kernels:
        """A table of kernels from the device's columns, with the framework's side filled in."""
        origins = self.with_callers(origins)
        operator = framework_operators(self.strings, self.operators, origins.thread, origins.called)
        return Kernels.of(framework_operator=operator, **vars(origins), **device_columns)


def in_graph(model: Ints) -> Mask:
    is_model: Mask = (model >= 0) & (model < _NO_MODEL)
    return is_model


class Replays:
    """The replays of graphs, whose tasks may still name the call that first recorded them."""

    def __init__(self, strings: Strings, calls: CannCalls, task_starts: Ints, task_connections: Ints) -> None:
        """The tasks are those of type `REPLAY_TASK`, where the capture has any."""
        calls = calls.take(named(strings, calls.name, _REPLAY_CALL.match))
        call = lookup(calls.connection, task_connections)
        # The host may be several replays ahead, so the device's own record of each start is the better one.
        if (call != MISSING).any():
            calls, begun = calls.take(call[call != MISSING]), task_starts[call != MISSING]
        else:
            begun = calls.start
        order = np.argsort(begun)
        self._calls, self._begun = calls.take(order), begun[order]

    def corrected(self, origins: Origins, start: Ints, model: Ints, task: Ints) -> Origins:
        """Gives graph tasks their replay's call. `task` is the same number for each run of one task."""
        rows = np.flatnonzero(in_graph(model))
        if not len(rows):
            return origins
        launched = origins.launched[rows]
        replay = np.searchsorted(self._begun, start[rows], "right") - 1
        replayed = pick(self._calls.start, replay)
        # One launch cannot be behind several runs. Left in place, it would stretch its step over them all.
        known = np.maximum(launched, origins.called[rows])
        _, run, runs = np.unique(
            np.stack([task[rows], known]), axis=1, return_inverse=True, return_counts=True
        )
        stale = (replayed > known) | (runs[run.ravel()] > 1)
        stale &= ~is_among(launched, self._calls.start)

        corrected = origins.take(np.arange(len(origins)))
        corrected.thread[rows[stale]] = corrected.called[rows[stale]] = MISSING
        corrected.launch_thread[rows[stale]] = pick(self._calls.thread, replay)[stale]
        corrected.launched[rows[stale]] = replayed[stale]
        return corrected
