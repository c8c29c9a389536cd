"""Which thread runs the training loop, and which ones work on its behalf."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mstxan.model.events import Events, Kind, Recording
from mstxan.model.intervals import distinct_values, is_among
from mstxan.model.messages import profiler_step
from mstxan.model.table import MISSING, Ints
from mstxan.spans.span_table import per_text

_AUTOGRAD = "autograd::engine::evaluate_function"


@dataclass(frozen=True)
class Threads:
    main: int
    autograd: Ints
    helpers: Ints
    """Autograd's threads, or those that act like them in a capture that lacks autograd's rows."""

    def caller(self, threads: Ints) -> Ints:
        """The main thread waits while its helpers work, so their work counts as its own."""
        if not len(self.helpers):
            return threads
        return np.where(is_among(threads, self.helpers), self.main, threads)


def autograd_work(recording: Recording) -> Events:
    events = recording.events
    rows = np.flatnonzero(events.kind == Kind.OPERATOR)
    is_autograd = per_text(recording.strings, events.name[rows], lambda name: name.startswith(_AUTOGRAD))
    return events.take(rows[is_autograd == 1])


def find_threads(recording: Recording) -> Threads:
    working = distinct_values(autograd_work(recording).thread) if recording.has_operators else []
    autograd = np.array(working, np.int64)
    main = _main_thread(recording, autograd)
    return Threads(main, autograd, autograd if len(autograd) else _on_streams_of(main, recording))


def _main_thread(recording: Recording, autograd: Ints) -> int:
    events = recording.events
    with_steps = events.thread[(events.kind == Kind.STEP) & (events.thread != MISSING)]
    if len(with_steps):
        return _commonest(with_steps)

    rows = np.flatnonzero((events.kind == Kind.OPERATOR) | (events.kind == Kind.ANNOTATION))
    callers = events.thread[rows]
    is_step = per_text(recording.strings, events.name[rows], profiler_step) >= 0
    if is_step.any():
        return _commonest(callers[is_step])
    candidates = (callers[~is_among(callers, autograd)], callers, recording.kernels.thread)
    return _commonest(next(filter(len, candidates), callers))


def _on_streams_of(main: int, recording: Recording) -> Ints:
    """The threads that compute on the main thread's streams, and mark nothing of their own."""
    kernels, events = recording.kernels, recording.events
    is_other = (kernels.thread != main) & (kernels.thread != MISSING) & (kernels.is_copy != 1)
    # Ascend's markers are recorded on the queue's thread, so there any thread seems to mark nothing.
    if recording.platform == "ascend" or not is_other.any():
        return kernels.thread[:0]
    stream = kernels.stream * (kernels.device.max() + 2) + kernels.device
    sharing = kernels.thread[is_other & np.isin(stream, stream[kernels.thread == main])]
    is_own_span = np.isin(events.kind, (Kind.ANNOTATION, Kind.RANGE))
    is_own_span[recording.transfers.event[recording.transfers.event >= 0]] = False
    return np.setdiff1d(sharing, events.thread[is_own_span])


def _commonest(threads: Ints) -> int:
    if not len(threads):
        return MISSING
    distinct, counts = np.unique(threads, return_counts=True)
    return int(distinct[counts.argmax()])
