"""When each step opens and closes."""

from __future__ import annotations

import numpy as np

from mstxan.breakdown.evidence import DeviceWork, Evidence
from mstxan.breakdown.idle import LAUNCH_LATENCY_NS
from mstxan.model.intervals import distinct_values, value_at
from mstxan.model.table import MISSING, Ints
from mstxan.spans.steps import Steps

_NEVER = np.iinfo(np.int64).max


def step_windows(evidence: Evidence) -> Steps:
    """The steps, from their opening to their close.

    A step closes when the host ends it or the last device work that it launched ends, whichever is later.
    It opens when the host begins it or the previous step closes, whichever is later.
    """
    steps, work = evidence.steps, evidence.device_work
    step = row_holding(steps, work.called)
    launched = step >= 0
    closes = steps.end.copy()
    np.maximum.at(closes, step[launched], work.end[launched])
    closes = np.maximum.accumulate(np.append(_end_of_backlog(evidence), closes))
    return Steps(steps.number, np.maximum(steps.start, closes[:-1]), closes[1:])


def _end_of_backlog(evidence: Evidence) -> int:
    """When the step before the first one closes, if the device was still busy with it; else MISSING."""
    kernels, work, steps = evidence.kernels, evidence.kernel_work, evidence.steps
    own = work.called >= steps.start[0]
    if not own.any():
        return MISSING
    if steps.number[0] == MISSING:
        # The capture is its own step. Work that was long queued waited behind some that is not recorded.
        first = work.start.argmin()
        was_queued = own[first] and work.start[first] - work.launched[first] > LAUNCH_LATENCY_NS
        return int(work.start[first]) if was_queued else MISSING

    # A stream keeps order, so what it runs before the first step's first kernel was launched earlier.
    streams = np.array(distinct_values(kernels.stream))
    stream = streams.searchsorted(kernels.stream)
    first_own = np.full(len(streams), _NEVER)
    first_step = own & (work.called < steps.end[0])
    np.minimum.at(first_own, stream[first_step], work.start[first_step])
    is_used = first_own < _NEVER
    # A graph's kernels may have no launch either, but then they recur later in the capture.
    unlaunched_later = (work.called < 0) & is_used[stream] & (work.start > first_own[stream])
    earlier = (work.called >= 0) if unlaunched_later.any() else np.ones(len(work), bool)
    earlier &= ~own & is_used[stream] & (work.start < first_own[stream])
    return int(work.end[earlier].max(initial=MISSING))


def step_of(work: DeviceWork, steps: Steps, windows: Steps) -> Ints:
    """The row of the step that launched each piece of work; failing that, of the one that it started in."""
    launching = row_holding(steps, work.called)
    return np.where(launching >= 0, launching, row_holding(windows, work.start))


def row_holding(steps: Steps, moments: Ints) -> Ints:
    """The last step to start that holds each moment, or MISSING."""
    # A step holds the moments from its start until it ends or the next begins.
    until = np.minimum(np.maximum(steps.end, steps.start), np.append(steps.start[1:], _NEVER))
    rows = np.full(2 * len(steps) + 1, MISSING)
    rows[1::2] = np.arange(len(steps))
    return value_at(np.column_stack([steps.start, until]).ravel(), rows, moments)
