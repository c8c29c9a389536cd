"""All that one capture says about one device, in the form that the breakdown reads."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mstxan.breakdown.track import Track
from mstxan.model import name_hints
from mstxan.model.breakdown import Basis
from mstxan.model.events import Events, Kernels, Kind, Recording
from mstxan.model.intervals import first_known, lookup
from mstxan.model.table import MISSING, Ints, Mask, Table, renumbered
from mstxan.spans.communication_calls import Calls
from mstxan.spans.span_table import Origin, Spans, per_text
from mstxan.spans.steps import Steps
from mstxan.spans.threads import Threads


@dataclass
class DeviceWork(Table):
    """Things that the host issued and the device ran. A marker's start or end on a stream takes no time."""

    called: Ints
    """When the host issued it, or MISSING."""
    launched: Ints
    """When CANN or the runtime launched it; `called` if that is unknown."""
    start: Ints
    end: Ints


@dataclass
class MarkerRuns(Table):
    """Streamed markers on the device. One in a graph has a row for each replay."""

    span: Ints
    start: Ints
    end: Ints


@dataclass
class Evidence:
    recording: Recording
    threads: Threads
    steps: Steps
    step_ranges: Spans
    """The profiler's own range over each step, which may have been stamped on the device too."""
    spans: Spans
    """Listed or not, on their callers' threads. Of two with the same interval, the inner one comes last."""
    marker: Ints
    """Each span's node of the tree."""
    kernels: Kernels
    calls: Calls
    call_span: Ints
    """The span that stands for each call."""
    device: int | None = None
    """Set only if the process drove several, and then `kernels` and `calls` are this one's."""

    @cached_property
    def basis(self) -> Basis:
        if (self.kernels.is_copy != 1).any():
            return Basis.KERNELS
        return Basis.COLLECTIVES if len(self.calls) else Basis.MARKERS

    @cached_property
    def on_cpu(self) -> bool:
        return self.recording.platform == "cpu"

    @cached_property
    def is_marker(self) -> Mask:
        """By span: whether it is a marker, as opposed to a call."""
        is_marker = np.ones(len(self.spans), bool)
        is_marker[self.call_span] = False
        return is_marker

    @cached_property
    def is_streamed(self) -> Mask:
        """By span: whether it is a marker with a time on this device."""
        is_streamed: Mask = self.is_marker & (self.spans.device_time >= 0)
        if self.device is not None:
            is_streamed &= self.spans.device == self.device
        return is_streamed

    @cached_property
    def driving_threads(self) -> Ints:
        """The main thread, and those that give the device its work. A prefetcher is not among them."""
        spans, kernels, calls = self.spans, self.kernels, self.calls
        launching = kernels.thread[(kernels.is_copy != 1) & (kernels.called >= 0)]
        issuing = calls.thread[calls.called < calls.start]
        marking = spans.thread[self.is_streamed & (spans.origin == Origin.STREAMED)]
        threads = np.concatenate([[self._main_thread()], launching, issuing, marking])
        changes = np.flatnonzero(threads[1:] != threads[:-1]) + 1
        return self.threads.caller(np.array(sorted({threads[0], *threads[changes].tolist()})))

    def drives(self, threads: Ints) -> Mask:
        driving = self.driving_threads
        callers = self.threads.caller(threads)
        return callers == driving[0] if len(driving) == 1 else np.isin(callers, driving)

    @cached_property
    def host_markers(self) -> Ints:
        """The spans that tell what the host was doing."""
        return np.flatnonzero(self.is_marker & self.drives(self.spans.thread))

    @cached_property
    def operators(self) -> Events:
        """The framework's operators on the driving threads."""
        if not self.recording.has_operators:
            return Events.of()
        events = self.recording.events
        is_operator = events.kind == Kind.OPERATOR
        is_operator[self.spans.event[self.spans.event >= 0]] = False
        rows = np.flatnonzero(is_operator)
        rows = rows[self.drives(events.thread[rows])]
        return events.take(rows[per_text(self.recording.strings, events.name[rows], _is_operator) == 1])

    def named(self, pattern: re.Pattern[str]) -> Mask:
        """By span: whether its name matches, or its message did before it was renamed."""
        texts = self.recording.strings.texts
        codes, rows = self._names
        matches_name = name_hints.matcher(pattern)
        matches = np.array([matches_name(texts[code]) for code in codes], bool)
        found: Mask = matches[rows[0]] | matches[rows[1]]
        return found

    @cached_property
    def marker_runs(self) -> MarkerRuns:
        spans = self.spans
        once = np.flatnonzero(self._ran_once)
        runs = MarkerRuns(once, spans.device_start[once], spans.device_end[once])
        replayed = np.flatnonzero(self.is_streamed & ~self._ran_once & (spans.paired != 1))
        if not len(replayed):
            return runs
        tasks = self.recording.tasks
        row = lookup(spans.event[replayed], tasks.event)
        found = row >= 0
        both = MarkerRuns.concat(
            [runs, MarkerRuns(replayed[row[found]], tasks.start[found], tasks.end[found])]
        )
        return both.take(np.argsort(both.span, kind="stable"))

    @cached_property
    def running_marker(self) -> Track:
        """The row of `marker_runs` that the device is in."""
        return Track(self.marker_runs.start, self.marker_runs.end)

    @cached_property
    def call_work(self) -> DeviceWork:
        calls = self.calls
        # A call whose launch is unknown carries its own start in that place.
        unknown = (calls.launched < 0) & (calls.called == calls.start) & (not self.on_cpu)
        called = np.where(unknown, MISSING, calls.called)
        return DeviceWork(called, first_known(calls.launched, called), calls.start, calls.end)

    @cached_property
    def kernel_work(self) -> DeviceWork:
        kernels = self.kernels
        called = first_known(kernels.called, kernels.launched)
        return DeviceWork(called, first_known(kernels.launched, called), kernels.start, kernels.end)

    @cached_property
    def device_work(self) -> DeviceWork:
        """In order of end. A CPU has no device, and so none."""
        if self.on_cpu:
            return DeviceWork.of()
        parts = [self.call_work, self.kernel_work]
        if self.basis is not Basis.KERNELS:
            parts += _stamps(self.spans, self._ran_once)
            parts += _stamps(self.step_ranges, self.step_ranges.device_time >= 0)
        work = DeviceWork.concat(parts)
        return work.take(np.lexsort((work.called, work.end)))

    @cached_property
    def _ran_once(self) -> Mask:
        spans = self.spans
        ran_once: Mask = self.is_streamed & (spans.device_time == spans.device_end - spans.device_start)
        return ran_once

    @cached_property
    def _names(self) -> tuple[list[int], Ints]:
        """The distinct names and messages of markers, and where each span's two are among them."""
        both = np.stack([self.spans.name, np.where(self.is_marker, self.spans.message, self.spans.name)])
        codes, places = renumbered(both.ravel())
        return codes.tolist(), places.reshape(both.shape)

    def _main_thread(self) -> int:
        """The thread of the steps, unless the markers are all elsewhere, as in a Ray actor."""
        spans = self.spans
        if (self.is_marker & (spans.thread == self.threads.main)).any():
            return self.threads.main
        on_host = self.is_marker & (spans.origin != Origin.STREAMED)
        if not on_host.any():
            return self.threads.main
        threads, thread = np.unique(spans.thread[on_host], return_inverse=True)
        time = np.bincount(thread, (spans.end - spans.start)[on_host])
        return int(threads[time.argmax()])


def _is_operator(name: str) -> bool:
    return not name.startswith(("ProfilerStep#", "mstx_"))


def _stamps(spans: Spans, chosen: Mask) -> list[DeviceWork]:
    """The starts and the ends of streamed markers.

    Each counts as issued just before its moment on the host, since the unseen work that the device does on
    its way to a stamp was launched before it.
    """
    stamps = []
    for on_host, on_device in ((spans.start, spans.device_start), (spans.end, spans.device_end)):
        issued, ran = on_host[chosen] - 1, on_device[chosen]
        stamps.append(DeviceWork(issued, issued, ran, ran))
    return stamps
