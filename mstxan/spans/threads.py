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

    def caller(self, threads: Ints) -> Ints:
        """The main thread waits while autograd's threads work, so their work counts as its own."""
        if not len(self.autograd):
            return threads
        return np.where(is_among(threads, self.autograd), self.main, threads)


def autograd_work(recording: Recording) -> Events:
    events = recording.events
    rows = np.flatnonzero(events.kind == Kind.OPERATOR)
    is_autograd = per_text(recording.strings, events.name[rows], lambda name: name.startswith(_AUTOGRAD))
    return events.take(rows[is_autograd == 1])


def find_threads(recording: Recording) -> Threads:
    events = recording.events
    with_steps = events.thread[(events.kind == Kind.STEP) & (events.thread != MISSING)]
    working = autograd_work(recording).thread if recording.has_operators else with_steps[:0]
    autograd = np.array(distinct_values(working), np.int64)
    if len(with_steps):
        return Threads(_commonest(with_steps), autograd)

    rows = np.flatnonzero((events.kind == Kind.OPERATOR) | (events.kind == Kind.ANNOTATION))
    callers = events.thread[rows]
    is_step = per_text(recording.strings, events.name[rows], profiler_step) >= 0
    if is_step.any():
        return Threads(_commonest(callers[is_step]), autograd)
    candidates = (callers[~is_among(callers, autograd)], callers, recording.kernels.thread)
    return Threads(_commonest(next(filter(len, candidates), callers)), autograd)


def _commonest(threads: Ints) -> int:
    if not len(threads):
        return MISSING
    distinct, counts = np.unique(threads, return_counts=True)
    return int(distinct[counts.argmax()])
