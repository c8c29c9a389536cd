"""Summarising a long capture a few steps at a time, so that memory does not grow with the file.

Each stretch of steps goes the way of any other capture. It is read with a margin on both sides, because the
device lags behind the host. The margin's steps are numbered CONTEXT_STEP, and their rows are thrown away.
A capture that cannot be cut without changing a figure is summarised whole.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mstxan.collect import advice
from mstxan.collect.machine import return_freed_memory
from mstxan.collect.outcome import Outcome, Request
from mstxan.collect.stretches import joined_stretches, without_context
from mstxan.collect.trace_of_many_ranks import already_read
from mstxan.errors import MstxanError
from mstxan.model.events import Events, Kind, Recording
from mstxan.model.intervals import pick
from mstxan.model.table import MISSING
from mstxan.read.captures import Capture, Export
from mstxan.read.formats import MergedTrace
from mstxan.read.side_files import SideFiles
from mstxan.read.spool import EARLIEST, LATEST, LongExport
from mstxan.spans.steps import CONTEXT_STEP

LONG_EXPORT_BYTES = 100 << 20
STRETCH_ROWS = 700_000
"""Reading and reducing this many rows takes about 90 MB."""
_GZIP_RATIO = 10
_ROUNDING_NS = 2_000
_MARGIN_LAGS = 2
"""A span may reach over a stretch's end by one lag, and its kernels may run one lag later still."""

Summarise = Callable[[Capture], Outcome]


def summarise_long(
    capture: Capture, side: SideFiles, request: Request, summarise: Summarise
) -> Outcome | None:
    """The capture's outcome, or None if it is short or has to be read in the usual way."""
    if not capture.exports or not _is_long(capture.exports[0], side, request):
        return None
    export = capture.exports[0]
    try:
        with export.format.open_long(export.files, request.kernels, request.processes) as long_export:
            if long_export is None:
                return None
            outcome = _Stretches(capture, side, long_export, summarise).outcome()
            if outcome is not None or not long_export.spares_parsing:
                return outcome
            whole = long_export.between(EARLIEST, LATEST)
    except (MstxanError, MergedTrace, OSError, MemoryError):
        return None  # The usual way reports the fault, or needs no temporary file.
    whole = replace(whole, problems=[*long_export.problems, *whole.problems])
    exports = (already_read(export, whole), *capture.exports[1:])
    return replace(summarise(replace(capture, exports=exports)), capture=capture)


def _is_long(export: Export, side: SideFiles, request: Request) -> bool:
    ratio = _GZIP_RATIO if export.files[0].suffix == ".gz" else 1
    if export.size * ratio <= LONG_EXPORT_BYTES or request.quick:
        return False
    # An Ascend export's markers alone take little memory, and are found much faster.
    if export.format.module == "timeline.ascend_trace":
        return request.kernels and advice.records_kernels(side)
    return request.kernels or export.format.module == "timeline.kineto"


class _Stretches:
    def __init__(self, capture: Capture, side: SideFiles, export: LongExport, summarise: Summarise) -> None:
        self._capture = capture
        self._side = side
        self._export = export
        self._summarise = summarise
        self._steps = export.steps.take(np.argsort(export.steps.start))
        self._lag = 0
        """The longest that anything in the latest stretch took from the host's call to its end."""

    def outcome(self) -> Outcome | None:
        steps = self._steps
        count = min(round(self._export.rows / STRETCH_ROWS), len(steps))
        if count < 2 or not _follow_each_other(steps):
            return None
        cuts = steps.start[np.arange(1, count) * len(steps) // count].tolist()
        outcomes = []
        for start, end in zip([EARLIEST, *cuts], [*cuts, LATEST], strict=True):
            outcome = self._stretch(start, end)
            if outcome is None:
                return None
            outcomes.append(without_context(outcome))
        joined = joined_stretches(outcomes)
        return_freed_memory()  # Sending the results takes another copy of them.
        if joined is None or self._another_export_may_have_markers(joined):
            return None
        for problem in self._export.problems:
            joined.report(problem)
        return joined

    def _stretch(self, start: int, end: int) -> Outcome | None:
        """The outcome of the steps that start from `start` and before `end`, with their context."""
        recording = self._with_margins(start, end)
        if recording is None:
            return None
        export = already_read(
            self._capture.exports[0], _with_context_steps(recording, self._steps, start, end)
        )
        outcome = replace(self._summarise(replace(self._capture, exports=(export,))), capture=self._capture)
        # A problem's counts, or a pair of marks that is far apart, need the whole capture.
        known_problems = len(self._side.problems) + bool(export.missing_slices)
        has_half_a_pair = any(name.endswith(("_start", "_stop")) for name in outcome.lone_marks)
        is_sound = outcome.parts and len(outcome.problems) == known_problems and not has_half_a_pair
        return outcome if is_sound else None

    def _with_margins(self, start: int, end: int) -> Recording | None:
        """Reads with wider margins until they are wide enough. None if they would be half the capture."""
        duration = int(self._steps.end[-1] - self._steps.start[0])
        usual_step = duration // len(self._steps)
        margin = 0
        while margin <= _MARGIN_LAGS * self._lag:
            margin = max((_MARGIN_LAGS + 1) * self._lag, usual_step)
            if margin > duration // 2:
                return None
            recording = self._export.between(max(start - margin, EARLIEST), min(end + margin, LATEST))
            self._lag = _longest_lag(recording, start, end)
        return recording

    def _another_export_may_have_markers(self, outcome: Outcome) -> bool:
        has_markers = any(part.markers for part in outcome.parts)
        return len(self._capture.exports) > 1 and not has_markers and not advice.markers_are_off(self._side)


def _follow_each_other(steps: Events) -> bool:
    is_timed = (steps.start > 0) & (steps.end > steps.start) & (steps.value >= 0)
    # Times that were rounded to microseconds may let a step end just after the next has begun.
    in_turn = (steps.start[1:] + _ROUNDING_NS >= steps.end[:-1]) & (np.diff(steps.start) > _ROUNDING_NS)
    return bool(is_timed.all() and in_turn.all() and (np.diff(steps.value) > 0).all())


def _longest_lag(recording: Recording, start: int, end: int) -> int:
    """The longest time from a call to the end of its device work, or of a row that crosses either moment."""
    events, tasks, launches = recording.events, recording.tasks, recording.launches
    crosses = np.any([(events.start < cut) & (events.end > cut) for cut in (start, end)], axis=0)
    intervals = [
        (events.start[crosses], events.end[crosses]),
        (pick(events.start, tasks.event), tasks.end),
        (launches.at, launches.device_end),
    ]
    for work in (recording.kernels, recording.transfers):
        intervals += [(work.called, work.end), (work.launched, work.end), (work.start, work.end)]
    return max(int((ends - starts)[starts != MISSING].max(initial=0)) for starts, ends in intervals)


def _with_context_steps(recording: Recording, steps: Events, start: int, end: int) -> Recording:
    """The recording with only its own steps numbered, and no moment of its margins outside a step."""
    events, transfers = recording.events, recording.transfers
    # Earlier kernels change nothing, and those cut off from their launches would pass for a backlog.
    kernels = recording.kernels.take(recording.kernels.end >= start)
    kept = events.kind != Kind.STEP
    beginnings = (events.start[kept], kernels.called, kernels.launched, transfers.start)
    first = min(int(times[times > 0].min(initial=LATEST)) for times in beginnings)
    last = max(int(times.max(initial=0)) for times in (events.end[kept], kernels.end, transfers.end)) + 1

    before = _context(steps.take(steps.start < start), first, start)
    after = _context(steps.take(steps.start >= end), end, last)
    own = steps.take((steps.start >= start) & (steps.start < end))
    new_rows = np.cumsum(kept) - 1
    return replace(
        recording,
        events=Events.concat([events.take(kept), before, own, after]),
        tasks=replace(recording.tasks, event=pick(new_rows, recording.tasks.event)),
        kernels=kernels,
        transfers=replace(transfers, event=pick(new_rows, transfers.event)),
    )


def _context(steps: Events, start: int, end: int) -> Events:
    """The steps that a margin touches, stretched to fill it."""
    next_start = np.append(steps.start[1:], LATEST)[: len(steps)]
    steps = steps.take((next_start > start) & (steps.start < end))
    if not len(steps):
        return steps
    starts = np.append(min(start, steps.start[0]), steps.start[1:])
    ends = np.maximum(steps.end, np.append(steps.start[1:], end))
    return replace(steps, start=starts, end=ends, value=np.full(len(steps), CONTEXT_STEP))
