"""Joining pieces into the few segments that the replay and the timeline need."""

from __future__ import annotations

import numpy as np

from mstxan.breakdown.idle import PYTHON_GAP_NS
from mstxan.breakdown.partition import Partition, StepPieces
from mstxan.breakdown.track import Track
from mstxan.model.breakdown import State, StepPart
from mstxan.model.intervals import pick
from mstxan.model.table import Ints, Mask
from mstxan.spans.span_table import Spans
from mstxan.spans.totals import Columns

_KERNEL_GAP_NS = 50_000
"""The usual pause between two kernels is shorter than this. It is part of the work."""
_SEAM_SHARE = 0.01
"""The most that a marker's segment may grow by taking in the moment after it."""
_LATE_STAMP_SHARE = 0.05
"""A call's end may be stamped by this share of its time after the rank has already gone on."""


def blocked_lengths(partition: Partition, pieces: StepPieces) -> Ints:
    """For each call that ends in these pieces: how long before its end the rank did nothing else."""
    calls = partition.evidence.calls
    lengths = np.zeros(len(calls), np.int64)
    exposed = pieces.part == StepPart.COMMUNICATION
    if not exposed.any():
        return lengths
    firsts, lasts = _runs(exposed, pieces.window)
    run_start, run_end = pieces.start[firsts], pieces.end[lasts]
    exposure = Track(run_start, run_end)

    ends_here = (calls.end > pieces.start[0]) & (calls.end <= pieces.end[-1])
    rows = np.flatnonzero(ends_here & (partition.call_ends == calls.end))
    start, end = calls.start[rows], calls.end[rows]
    late_stamp = ((end - start) * _LATE_STAMP_SHARE).astype(np.int64)
    for probe in (end - 1, end - 1 - late_stamp):
        run = exposure.at(probe)
        length = end - np.maximum(start, run_start[run])
        reaches_end = end - run_end[run] <= 2 * _LATE_STAMP_SHARE * length
        lengths[rows] = np.maximum(lengths[rows], np.where((run >= 0) & reaches_end, length, 0))

    # A hidden call that happens to end between two kernels has held nothing up.
    usual_gap = _KERNEL_GAP_NS if partition.has_kernels else PYTHON_GAP_NS
    lengths[lengths < np.minimum(usual_gap, (calls.end - calls.start) // 2)] = 0
    return lengths


def segments(partition: Partition, pieces: StepPieces, blocked: Ints) -> Columns:
    """Columns of `Run.segments`, with `window` in place of the step."""
    evidence, calls = partition.evidence, partition.evidence.calls
    blocking = Track(calls.end - blocked, calls.end, np.flatnonzero(blocked)).at(pieces.start)
    span = np.where(blocking >= 0, pick(evidence.call_span, blocking), pieces.work_span)
    state = _states(partition, pieces, blocking >= 0)

    must_start = np.ones(len(span), bool)
    must_start[1:] = (pieces.window[1:] != pieces.window[:-1]) | (blocking[1:] != blocking[:-1])
    ready = calls.ready[(calls.ready >= pieces.start[0]) & (calls.ready <= pieces.start[-1])]
    must_start[pieces.start.searchsorted(ready)] = True
    changes = np.append(True, (span[1:] != span[:-1]) | (state[1:] != state[:-1]))
    firsts = np.flatnonzero(must_start | changes)
    lengths = np.add.reduceat(pieces.length, firsts)
    is_seam = _seams(evidence.spans, span[firsts], state[firsts], lengths)
    firsts = firsts[must_start[firsts] | ~is_seam]
    lasts = np.append(firsts[1:], len(span)) - 1

    compute = np.full(len(firsts), np.nan)
    if partition.has_kernels:
        compute = np.add.reduceat(np.where(pieces.part == StepPart.COMPUTE, pieces.length, 0), firsts)
    return {
        "window": pieces.window[firsts],
        "marker": pick(evidence.marker, span[firsts]),
        "span": span[firsts],
        "state": state[firsts],
        "start": pieces.start[firsts],
        "end": pieces.end[lasts],
        "compute": compute,
    }


def _seams(spans: Spans, span: Ints, state: Ints, length: Ints) -> Mask:
    """The tiny segments in which a marker has ended and the next has not yet begun.

    They would be half of the table, so each joins the marker before it.
    """
    before, after = span[:-1], span[1:]
    returns_outward = (before >= 0) & ((after < 0) | (pick(spans.start, after) < pick(spans.start, before)))
    is_work = (state[:-1] == State.WORK) & ((state[1:] == State.WORK) | (state[1:] == State.GAP))
    is_tiny = length[1:] <= np.minimum(_KERNEL_GAP_NS, _SEAM_SHARE * length[:-1])
    return np.append(False, returns_outward & is_work & is_tiny)


def _states(partition: Partition, pieces: StepPieces, is_blocked: Mask) -> Ints:
    held_by_host = pieces.host_is_current & (pieces.part != StepPart.COMPUTE)
    is_input = pieces.part == StepPart.INPUT
    if partition.has_kernels:
        is_input &= held_by_host
    state = np.where(_unrecorded(partition, pieces), State.GAP, State.WORK)
    state[is_input] = State.INPUT
    state[held_by_host & (partition.collecting.at(pieces.start) >= 0)] = State.GARBAGE_COLLECTION
    state[is_blocked] = State.BLOCKED
    return state


def _unrecorded(partition: Partition, pieces: StepPieces) -> Mask:
    """The pieces with no marker, kernel, call or operator."""
    unrecorded: Mask = (pieces.work_span < 0) & (pieces.call < 0) & (pieces.part != StepPart.COMPUTE)
    if not partition.activities or not unrecorded.any():
        return unrecorded
    unrecorded &= partition.activities.silences.at(pieces.start) >= 0
    firsts, lasts = _runs(unrecorded, pieces.window)
    is_long = pieces.end[lasts] - pieces.start[firsts] >= PYTHON_GAP_NS
    unrecorded[np.flatnonzero(unrecorded)] = np.repeat(is_long, lasts - firsts + 1)
    return unrecorded


def _runs(chosen: Mask, window: Ints) -> tuple[Ints, Ints]:
    """The first and the last piece of each unbroken run of chosen pieces within a step."""
    continues = chosen[1:] & chosen[:-1] & (window[1:] == window[:-1])
    is_first = chosen & np.append(True, ~continues)
    is_last = chosen & np.append(~continues, True)
    return np.flatnonzero(is_first), np.flatnonzero(is_last)
