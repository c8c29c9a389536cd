"""The edits that do not belong to a cause: an even job, and the user's what-ifs."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mstxan.analysis.marker_names import MarkerNames
from mstxan.analysis.replay.schedule import Edit, Schedule
from mstxan.model.breakdown import NO_MARKER, State
from mstxan.model.table import Floats, Ints, Mask


def even_job(schedule: Schedule, call_bytes: Ints) -> Edit:
    """Every call of a marker takes that marker's mean over all ranks. `call_bytes` is by call."""
    calls = schedule.calls
    kind = pd.factorize(call_bytes)[0] * (calls.marker.max(initial=0) + 2) + calls.marker + 1
    transfer = _to_mean(calls.transfer, pd.factorize(kind)[0])
    transfer[calls.row < 0] = 1
    return Edit(_even_work(schedule), transfer)


def _even_work(schedule: Schedule) -> Floats:
    segments = schedule.segments
    # A marker's call is its span. Time in no marker counts as one call a step.
    # `at` is fast only if both of its arrays have one type.
    end = np.zeros(schedule.members, segments.span.dtype)
    np.maximum.at(end, segments.member, segments.span + 1)
    # A member's numbers need not start at 0: those of a schedule made from totals run on across members.
    first = end.copy()
    in_marker = segments.marker != NO_MARKER
    np.minimum.at(first, segments.member[in_marker], segments.span[in_marker])
    span_count = end - first
    spans_before = np.cumsum(span_count, dtype=np.int64) - span_count + schedule.members * schedule.steps
    span = (spans_before - first)[segments.member]
    span += segments.span
    np.copyto(span, schedule.cell, where=~in_marker)
    # The spans of steps that are not judged leave gaps in the numbers, which would cost memory.
    is_used = np.zeros(span.max() + 1, bool)
    is_used[span] = True
    span = (np.cumsum(is_used, dtype=np.int32) - 1)[span]

    is_blocked = segments.state == State.BLOCKED
    own_work = np.where(is_blocked, 0, segments.work)
    if schedule.launch_factor is not None:
        own_work *= schedule.launch_factor.ravel()[schedule.cell]
    span_work = np.bincount(span, own_work).astype(float)
    del own_work
    span_marker = np.zeros(len(span_work), np.int64)
    span_marker[span] = segments.marker + 1
    work: Floats = _to_mean(span_work, span_marker)[span]
    work[is_blocked] = 1
    return work


def _to_mean(values: Floats, kind: Ints) -> Floats:
    """The factors that bring each positive value to the mean of its kind."""
    mean = np.bincount(kind, values) / np.maximum(np.bincount(kind, values > 0), 1)
    factors: Floats = (mean[kind] / np.maximum(values, 1)).astype(np.float32)
    return factors


def what_if(
    schedule: Schedule, markers: MarkerNames, chosen: Mask, factor: float, absent_wait: Floats
) -> Edit:
    """The work in the chosen markers, nested ones included, and the chosen calls' transfer are multiplied.

    `absent_wait`, by call, is an absent rank's work and no transfer, so it changes as the others' work does.
    """
    segments, calls = schedule.segments, schedule.calls
    is_changed = markers.with_descendants(chosen & ~markers.is_call)[segments.marker]
    is_changed &= segments.state != State.BLOCKED
    work = np.where(is_changed, np.float32(factor), np.float32(1))
    pace = (segments.work * work).sum() / max(segments.work.sum(), 1)
    waiting_share = absent_wait / np.maximum(calls.transfer, 1)
    transfer = np.where(chosen[calls.marker], factor, 1.0)
    return Edit(work, transfer * (1 - waiting_share) + pace * waiting_share)
