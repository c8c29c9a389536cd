"""Cutting steps into pieces in which nothing changes, and giving each piece a part and a marker."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mstxan.breakdown.evidence import Evidence
from mstxan.breakdown.idle import HostActivities
from mstxan.breakdown.overlap import WorkBeside, evident_ends
from mstxan.breakdown.owners import Whereabouts, launching_spans
from mstxan.breakdown.track import Track, distinct
from mstxan.breakdown.windows import row_holding, step_windows
from mstxan.model.breakdown import Basis, StepPart
from mstxan.model.events import Kind
from mstxan.model.intervals import count_up_to, pick
from mstxan.model.table import MISSING, Ints, Mask

_BATCH_EDGES = 100_000
"""Steps are cut a few at a time, so that a long capture's pieces are never all in memory."""


@dataclass
class StepPieces:
    """Consecutive stretches of some steps, in time order. Together they fill those steps exactly."""

    window: Ints
    """The row of its step."""
    start: Ints
    end: Ints
    part: Ints
    """A StepPart."""
    work_span: Ints
    """The marker whose work it is, even while a call runs; or MISSING."""
    call: Ints
    """The call that runs in it, hidden or not; or MISSING."""
    next_launch: Ints
    """When the work that the device runs next was launched, or MISSING."""
    host_is_current: Mask
    """The device has caught up with the host, so what the host does holds the rank up."""

    @cached_property
    def length(self) -> Ints:
        return self.end - self.start


class Partition:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.has_kernels = evidence.basis is Basis.KERNELS
        self.windows = step_windows(evidence)
        self.kernel_span = launching_spans(evidence)
        self.call_ends = evident_ends(evidence)
        self.whereabouts = Whereabouts(evidence, self.has_kernels)

        kernels, events = evidence.kernels, evidence.recording.events
        self._computing = Track(kernels.start, kernels.end, np.flatnonzero(kernels.is_copy != 1))
        self._communicating = Track(evidence.calls.start, self.call_ends)
        self.collecting = Track(events.start, events.end, np.flatnonzero(events.kind == Kind.GC))
        tracks = [self._computing, self._communicating, self.collecting]
        tracks += [self.whereabouts.host, self.whereabouts.device]

        self.activities = None
        if self.has_kernels or len(evidence.operators):
            self.activities = HostActivities(evidence, self.collecting)
            tracks.append(self.activities.silences)
        self._work_beside = None
        if evidence.basis is Basis.COLLECTIVES:
            self._work_beside = WorkBeside(evidence)
            tracks.append(self._work_beside.track)

        work = evidence.device_work
        # After the last work, nothing is upcoming.
        self._calls_made = np.append(work.called, MISSING)
        self._launches_made = np.append(work.launched, MISSING)
        if evidence.recording.platform == "ascend":
            # At Level0 only the framework's call is known, and the task queue may hold it for long.
            self._launches_made[self._launches_made == self._calls_made] = MISSING

        moments = [self.windows.start, self.windows.end, evidence.calls.ready, work.called, work.end]
        clock_changes = np.array([since for since, _ in evidence.recording.frequencies], np.int64)
        self._edges = distinct([*moments, clock_changes, *(track.edges for track in tracks)])

    def batches(self) -> Iterator[StepPieces]:
        """The pieces of all steps, some whole steps at a time."""
        firsts = self._edges.searchsorted(self.windows.start)
        lasts = self._edges.searchsorted(self.windows.end)
        step = 0
        while step < len(firsts):
            following = max(step + 1, int(lasts.searchsorted(firsts[step] + _BATCH_EDGES)))
            edges = self._edges[firsts[step] : lasts[following - 1] + 1]
            yield self._pieces(edges)
            step = following

    def _pieces(self, edges: Ints) -> StepPieces:
        window = row_holding(self.windows, edges[:-1])
        in_step = window >= 0
        start, end = edges[:-1][in_step], edges[1:][in_step]

        # A host that runs ahead is no guide: the device is only as far as the launch of its next work.
        upcoming = count_up_to(self.evidence.device_work.end, start)
        next_call, next_launch = self._calls_made[upcoming], self._launches_made[upcoming]
        host_is_current = (next_call < 0) | (start < next_call)

        call = self._communicating.at(start)
        if self.has_kernels:
            on_host = np.where(host_is_current, self.whereabouts.host.at(start), self._call_spans[upcoming])
            part, span = self._with_kernels(start, on_host, call)
        else:
            part, span = self._without_kernels(start, np.where(host_is_current, start, next_call), call)
        return StepPieces(window[in_step], start, end, part, span, call, next_launch, host_is_current)

    @cached_property
    def _call_spans(self) -> Ints:
        """The marker that the host was in at each of `_calls_made`."""
        return self.whereabouts.host.at(self._calls_made)

    def _with_kernels(self, moments: Ints, on_host: Ints, call: Ints) -> tuple[Ints, Ints]:
        kernel = self._computing.at(moments)
        part = np.full(len(moments), StepPart.IDLE)
        part[self.whereabouts.fetching.at(moments) >= 0] = StepPart.INPUT
        part[call >= 0] = StepPart.COMMUNICATION
        part[kernel >= 0] = StepPart.COMPUTE
        return part, np.where(kernel >= 0, pick(self.kernel_span, kernel), on_host)

    def _without_kernels(self, moments: Ints, host_moments: Ints, call: Ints) -> tuple[Ints, Ints]:
        span, is_input = self.whereabouts.without_kernels(moments, host_moments)
        part = np.where(is_input, StepPart.INPUT, StepPart.OTHER)
        if self._work_beside:
            part[(call >= 0) & ~self._work_beside.at(moments, call)] = StepPart.COMMUNICATION
        return part, span
