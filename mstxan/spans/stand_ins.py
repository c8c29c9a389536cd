"""Spans for a job without markers: its annotations, its backward passes, or the steps themselves."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mstxan.model.events import Events, Kind, Launches, Recording
from mstxan.model.intervals import extents, thread_keys
from mstxan.model.table import MISSING, Ints, Mask
from mstxan.spans.span_table import Origin, Spans
from mstxan.spans.steps import Stepped, Steps
from mstxan.spans.threads import Threads, autograd_work


class StandIns:
    def __init__(self, recording: Recording, threads: Threads) -> None:
        self._recording = recording
        self._strings = recording.strings
        self._threads = threads
        self._main = threads.main

    def annotations(self) -> Spans:
        events = self._recording.events
        rows = np.flatnonzero(events.kind == Kind.ANNOTATION)
        rows = rows[events.end[rows] >= events.start[rows]]
        return replace(self._projected(events.take(rows)), event=rows)

    def backward(self, steps: Steps) -> Spans:
        """A span over each run of autograd work that neither a new step nor the main thread interrupts."""
        work = autograd_work(self._recording)
        work = work.take(np.argsort(work.start))
        if not len(work):
            return Spans.of()
        reach = np.maximum.accumulate(work.end)
        events = self._recording.events
        on_main = ((events.kind == Kind.OPERATOR) | (events.kind == Kind.ANNOTATION)) & (
            events.thread == self._main
        )
        breaks = np.sort(events.start[on_main])
        interrupted = np.searchsorted(breaks, work.start[1:]) > np.searchsorted(breaks, reach[:-1], "right")
        interrupted |= np.diff(np.searchsorted(steps.start, work.start, "right")) > 0
        first = np.flatnonzero(np.append(True, interrupted))
        last = np.append(first[1:], len(work)) - 1
        name = self._strings.code("backward")
        return self._projected(
            Events.of(name=name, thread=self._main, start=work.start[first], end=reach[last])
        )

    def whole_steps(self, stepped: Stepped) -> Spans:
        steps, ranges, launches = stepped.steps, stepped.ranges, self._recording.launches
        name = self._strings.code("step")
        if len(ranges) and ((ranges.device_time >= 0).any() or not len(launches)):
            return replace(ranges, message=np.full(len(ranges), name))
        if not len(steps) and len(self._recording.kernels):
            return self._device_extent(name)
        rows = Events.of(name=name, thread=self._main, start=steps.start, end=steps.end)
        return self._projected(rows, replace(launches, thread=np.full(len(launches), self._main)))

    def _device_extent(self, name: int) -> Spans:
        """For a capture that holds nothing but kernels."""
        kernels = self._recording.kernels
        first, last = kernels.start.min(keepdims=True), kernels.end.max(keepdims=True)
        return Spans.of(
            message=name,
            origin=Origin.STAND_IN,
            thread=self._main,
            start=first,
            end=last,
            placed=first,
            device_start=first,
            device_end=last,
            device_time=last - first,
        )

    def _projected(self, rows: Events, launches: Launches | None = None) -> Spans:
        launches = self._recording.launches if launches is None else launches
        rows = rows.take(rows.end >= rows.start)
        size, thread = len(rows), self._threads.caller(rows.thread)
        starts, ends = thread_keys(
            np.concatenate([thread, self._threads.caller(launches.thread)]),
            np.concatenate([rows.start, launches.at]),
            np.concatenate([rows.end, launches.at]),
        )
        moments = starts[size:]
        if (moments[1:] < moments[:-1]).any():
            order = np.argsort(moments)
            moments, launches = moments[order], launches.take(order)
        low, high = np.searchsorted(moments, starts[:size]), np.searchsorted(moments, ends[:size])
        cann_start, cann_end, _ = _extent(low, high, launches, launches.cann_start, launches.cann_end)
        device_start, device_end, lost = _extent(
            low, high, launches, launches.device_start, launches.device_end
        )
        return Spans.of(
            message=rows.name,
            domain=rows.domain,
            origin=Origin.STAND_IN,
            lost=lost,
            thread=thread,
            start=rows.start,
            end=rows.end,
            placed=rows.start,
            framework_start=rows.start,
            framework_end=rows.end,
            cann_start=cann_start,
            cann_end=cann_end,
            device_start=device_start,
            device_end=device_end,
            device_time=np.where(device_start >= 0, device_end - device_start, MISSING),
        )


def _extent(low: Ints, high: Ints, launches: Launches, starts: Ints, ends: Ints) -> tuple[Ints, Ints, Mask]:
    """Each span's first start and last end, and whether they are unknown, as a record at an edge was lost."""
    first, last = extents(low, high, starts, ends)
    gone = (launches.lost == 1) & (starts < 0)
    unknown = np.zeros(len(low), bool)
    if gone.any():
        kept_at, gone_at = (np.where(rows, launches.at, MISSING) for rows in (starts >= 0, gone))
        kept, lost = extents(low, high, kept_at, kept_at), extents(low, high, gone_at, gone_at)
        unknown = (lost[0] >= 0) & ((lost[0] < kept[0]) | (lost[1] > kept[1]))
    return np.where(unknown, MISSING, first), np.where(unknown, MISSING, last), unknown
