"""MSTX ranges, marks and collectives as spans with all three layers."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mstxan.model.events import Events, Kind, Recording
from mstxan.model.intervals import lookup, run_starts
from mstxan.model.messages import parse_message
from mstxan.model.table import MISSING, Ints, Strings, Table
from mstxan.spans.framework import Call, Callers, Queue, place_on_caller
from mstxan.spans.mark_pairs import pair_marks
from mstxan.spans.span_table import Origin, Spans, per_text


@dataclass
class _DeviceRuns(Table):
    """Each event's device rows, added up. An event that a graph replayed has several."""

    count: Ints
    first_start: Ints
    last_end: Ints
    start_sum: Ints
    """This and `end_sum` may overflow and wrap around. Their differences are still exact."""
    end_sum: Ints
    device: Ints


def marker_spans(recording: Recording, queue: Queue) -> tuple[Spans, Spans]:
    """The ranges and pairs, and the marks that found no partner."""
    kind = recording.events.kind
    rows = np.flatnonzero((kind == Kind.MARK) | (kind == Kind.RANGE))
    events = recording.events.take(rows)
    runs = _device_runs(recording, rows)
    calls = _opening_calls(recording.strings, events, queue)
    spans = replace(_with_layers(events, runs, queue, calls), event=rows)

    is_mark = events.kind == Kind.MARK
    if not is_mark.any():
        return spans, Spans.of()
    pairs, lone_marks = _pair_up(recording.strings, spans.take(is_mark), runs.take(is_mark))
    return Spans.concat([spans.take(~is_mark), pairs]), lone_marks


def collective_spans(recording: Recording, queue: Queue) -> Spans:
    """The collectives that the profiler recorded without markers."""
    rows = np.flatnonzero(recording.events.kind == Kind.COLLECTIVE)
    events = recording.events.take(rows)
    calls = np.full(len(rows), Call.COLLECTIVE)
    spans = _with_layers(events, _device_runs(recording, rows), queue, calls)

    # A collective whose launch was not recorded is placed where it began on the device.
    has_launch = spans.start >= 0
    spans = replace(
        spans,
        event=rows,
        origin=np.full(len(rows), Origin.STAND_IN),
        start=np.where(has_launch, spans.start, spans.device_start),
        end=np.where(has_launch, spans.end, spans.device_start),
        placed=np.where(has_launch, spans.placed, spans.device_start),
        group=events.domain,
        elements=events.value,
    )
    return spans.take(spans.start >= 0)


def _opening_calls(strings: Strings, events: Events, queue: Queue) -> Ints:
    """The `Call` that began each mark or range."""
    is_mark = events.kind == Kind.MARK
    calls = np.where(is_mark, Call.MARK, Call.START)

    # torch_npu's own communication ranges lie in one HCCL call; the same message from a user does not.
    names_collective = per_text(strings, events.name, lambda text: parse_message(text).is_collective) == 1
    candidates = np.flatnonzero(names_collective & ~is_mark)
    if len(candidates):
        as_collective = np.full(len(candidates), Call.COLLECTIVE)
        callers = queue.callers(as_collective, events.thread[candidates], events.start[candidates])
        calls[candidates[callers.queued == 1]] = Call.COLLECTIVE
    return calls


def _with_layers(events: Events, runs: _DeviceRuns, queue: Queue, calls: Ints) -> Spans:
    """A span for each event, with its Framework, CANN and Device times and its place on the caller."""
    opening = queue.callers(calls, events.thread, events.start)

    # Both ends of a mark or a collective lie in one call, so only ranges have a second one to find.
    ranges = np.flatnonzero(calls == Call.START)
    closing = queue.callers(
        np.full(len(ranges), Call.END),
        events.thread[ranges],
        events.end[ranges],
        any_thread=opening.queued[ranges] == 1,
    )

    has_device_rows = runs.count > 0
    has_stream = (opening.queued == 1) | has_device_rows
    has_stream[ranges] |= closing.queued == 1
    framework_end = np.where(calls == Call.COLLECTIVE, opening.op_end, opening.op_start)
    framework_end[ranges] = closing.op_start

    # Starts and ends are placed together, since each is a neighbour of the others on the queue.
    caller_thread, caller_time = place_on_caller(
        np.concatenate([events.thread, events.thread[ranges]]),
        np.concatenate([events.start, events.end[ranges]]),
        Callers.concat([opening, closing]),
    )
    start, range_ends = caller_time[: len(events)], caller_time[len(events) :]
    has_caller = opening.called >= 0
    cann_duration = events.end - events.start
    end = np.where(has_caller, framework_end, start + cann_duration)
    end[ranges] = range_ends

    return Spans.of(
        message=events.name,
        domain=events.domain,
        origin=np.where(has_stream, Origin.STREAMED, Origin.HOST_ONLY),
        thread=caller_thread[: len(events)],
        start=start,
        end=np.maximum(start, end),
        placed=np.where(has_caller, opening.called, events.start),
        # A host-only marker skips the queue, so CANN saw it when Python made it.
        framework_start=np.where(has_stream, opening.op_start, events.start),
        framework_end=np.where(has_stream, framework_end, events.end),
        cann_start=events.start,
        cann_end=events.end,
        device_start=runs.first_start,
        device_end=runs.last_end,
        device_time=np.where(has_device_rows, runs.end_sum - runs.start_sum, MISSING),
        device=runs.device,
    )


def _pair_up(strings: Strings, marks: Spans, runs: _DeviceRuns) -> tuple[Spans, Spans]:
    """A span for each `X_start` and its `X_stop`, and the marks that are left over."""
    start_rows, stop_rows, names = pair_marks(strings, marks)
    starts, stops = marks.take(start_rows), marks.take(stop_rows)
    start_runs, stop_runs = runs.take(start_rows), runs.take(stop_rows)

    # Device time is the sum of the stops less that of the starts, so each start needs its stop.
    is_complete = (start_runs.count > 0) & (start_runs.count == stop_runs.count)
    pairs = replace(
        starts,
        message=names,
        paired=np.ones_like(names),
        origin=np.maximum(starts.origin, stops.origin),  # It is streamed if either mark is.
        end=stops.start,
        framework_end=stops.framework_start,
        cann_end=stops.cann_start,
        device_end=np.where(is_complete, stop_runs.last_end, MISSING),
        device_time=np.where(is_complete, stop_runs.start_sum - start_runs.start_sum, MISSING),
    )

    is_lone = np.ones(len(marks), bool)
    is_lone[start_rows] = False
    is_lone[stop_rows] = False
    return pairs, marks.take(is_lone)


def _device_runs(recording: Recording, rows: Ints) -> _DeviceRuns:
    """One row for each of `rows`, which are rows of `recording.events` in rising order."""
    tasks = recording.tasks
    is_timed = (tasks.start >= 0) & (tasks.end >= tasks.start)
    tasks = tasks.take(is_timed & (lookup(rows, tasks.event) != MISSING))
    if not len(tasks):
        return _DeviceRuns.of(count=np.zeros(len(rows)), start_sum=0, end_sum=0)

    tasks = tasks.take(np.lexsort((tasks.start, tasks.event)))
    first_tasks = run_starts(tasks.event)
    counts = np.append(first_tasks[1:], len(tasks)) - first_tasks
    with_tasks = rows.searchsorted(tasks.event[first_tasks])

    def for_all_rows(values: Ints, otherwise: int) -> Ints:
        column = np.full(len(rows), otherwise, np.int64)
        column[with_tasks] = values
        return column

    return _DeviceRuns(
        count=for_all_rows(counts, 0),
        first_start=for_all_rows(tasks.start[first_tasks], MISSING),
        last_end=for_all_rows(np.maximum.reduceat(tasks.end, first_tasks), MISSING),
        start_sum=for_all_rows(np.add.reduceat(tasks.start, first_tasks), 0),
        end_sum=for_all_rows(np.add.reduceat(tasks.end, first_tasks), 0),
        device=for_all_rows(tasks.device[first_tasks], MISSING),
    )
