"""MSTX ranges, marks and collectives as spans with all three layers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mstxan.model.events import Events, Kind, Recording
from mstxan.model.messages import parse_message
from mstxan.model.table import MISSING, Ints, Table
from mstxan.spans.framework import Call, Callers, Queue, place_on_caller
from mstxan.spans.pairing import pair_marks
from mstxan.spans.table import Origin, Spans, per_text


@dataclass
class _DeviceRuns(Table):
    """Each event's device rows, added up. The sums may wrap around; their differences are still exact."""

    count: Ints
    first: Ints
    last: Ints
    start_sum: Ints
    end_sum: Ints
    device: Ints


def marker_spans(recording: Recording, queue: Queue) -> tuple[Spans, Spans]:
    """The ranges and pairs, and the marks that found no partner."""
    kind = recording.events.kind
    rows = np.flatnonzero((kind == Kind.MARK) | (kind == Kind.RANGE))
    events, runs = recording.events.take(rows), _device_runs(recording, rows)
    is_mark = events.kind == Kind.MARK
    is_collective = per_text(recording.strings, events.name, lambda m: parse_message(m).is_collective) == 1
    call = np.where(is_mark, Call.MARK, Call.START)
    # torch_npu's own communication ranges lie in one HCCL call; the same message from a user does not.
    ranges = np.flatnonzero(is_collective & ~is_mark)
    if len(ranges):
        in_one_call = queue.callers(
            np.full(len(ranges), Call.COLLECTIVE), events.thread[ranges], events.start[ranges]
        )
        call[ranges[in_one_call.queued == 1]] = Call.COLLECTIVE
    spans = _timed(events, runs, queue, call)
    spans.event = rows

    marks, mark_runs = spans.take(is_mark), runs.take(is_mark)
    first, second, names = pair_marks(recording.strings, marks)
    pairs = _joined(marks.take(first), marks.take(second), mark_runs.take(first), mark_runs.take(second))
    pairs.message, pairs.paired = names, np.ones_like(names)
    lone = np.ones(len(marks), bool)
    lone[first] = lone[second] = False
    return Spans.concat([spans.take(~is_mark), pairs]), marks.take(lone)


def collective_spans(recording: Recording, queue: Queue) -> Spans:
    """The collectives that the profiler recorded without markers."""
    rows = np.flatnonzero(recording.events.kind == Kind.COLLECTIVE)
    events = recording.events.take(rows)
    spans = _timed(events, _device_runs(recording, rows), queue, np.full(len(rows), Call.COLLECTIVE))
    spans.event = rows
    unlaunched = spans.start < 0
    spans.placed[unlaunched] = spans.start[unlaunched] = spans.end[unlaunched] = spans.device_start[
        unlaunched
    ]
    spans.origin[:] = Origin.STAND_IN
    spans.group, spans.elements = events.domain, events.value
    return spans.take(spans.start >= 0)


def _timed(events: Events, runs: _DeviceRuns, queue: Queue, call: Ints) -> Spans:
    opened = queue.callers(call, events.thread, events.start)
    # Both ends of a mark or a collective lie in one call, so only ranges have a second one to find.
    ranges = np.flatnonzero(call == Call.START)
    closed = queue.callers(
        np.full(len(ranges), Call.END), events.thread[ranges], events.end[ranges], opened.queued[ranges] == 1
    )
    streamed = (opened.queued == 1) | (runs.count > 0)
    streamed[ranges] |= closed.queued == 1
    framework_end = np.where(call == Call.COLLECTIVE, opened.op_end, opened.op_start)
    framework_end[ranges] = closed.op_start

    thread, time = place_on_caller(
        np.concatenate([events.thread, events.thread[ranges]]),
        np.concatenate([events.start, events.end[ranges]]),
        Callers.concat([opened, closed]),
    )
    start = time[: len(events)]
    end = np.where(opened.called < 0, start + events.end - events.start, framework_end)
    end[ranges] = time[len(events) :]
    return Spans.of(
        message=events.name,
        domain=events.domain,
        origin=np.where(streamed, Origin.STREAMED, Origin.HOST_ONLY),
        thread=thread[: len(events)],
        start=start,
        end=np.maximum(start, end),
        placed=np.where(opened.called >= 0, opened.called, events.start),
        framework_start=np.where(streamed, opened.op_start, events.start),
        framework_end=np.where(streamed, framework_end, events.end),
        cann_start=events.start,
        cann_end=events.end,
        device_start=runs.first,
        device_end=runs.last,
        device_time=np.where(runs.count > 0, runs.end_sum - runs.start_sum, MISSING),
        device=runs.device,
    )


def _joined(pairs: Spans, stops: Spans, start_runs: _DeviceRuns, stop_runs: _DeviceRuns) -> Spans:
    pairs.origin = np.maximum(pairs.origin, stops.origin)
    pairs.end = stops.start
    pairs.framework_end = stops.framework_start
    pairs.cann_end = stops.cann_start
    complete = (start_runs.count > 0) & (start_runs.count == stop_runs.count)
    pairs.device_end = np.where(complete, stop_runs.last, MISSING)
    pairs.device_time = np.where(complete, stop_runs.start_sum - start_runs.start_sum, MISSING)
    return pairs


def _device_runs(recording: Recording, rows: Ints) -> _DeviceRuns:
    tasks = recording.tasks
    tasks = tasks.take((tasks.start >= 0) & (tasks.end >= tasks.start) & np.isin(tasks.event, rows))
    runs = _DeviceRuns.of(count=np.zeros(len(rows)), start_sum=0, end_sum=0)
    if len(tasks):
        tasks = tasks.take(np.lexsort((tasks.start, tasks.event)))
        events, firsts, counts = np.unique(tasks.event, return_index=True, return_counts=True)
        at = np.searchsorted(rows, events)
        runs.count[at] = counts
        runs.first[at], runs.device[at] = tasks.start[firsts], tasks.device[firsts]
        runs.last[at] = np.maximum.reduceat(tasks.end, firsts)
        runs.start_sum[at] = np.add.reduceat(tasks.start, firsts)
        runs.end_sum[at] = np.add.reduceat(tasks.end, firsts)
    return runs
