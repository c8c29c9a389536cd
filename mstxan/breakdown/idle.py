"""What the host was in while its device was idle."""

from __future__ import annotations

import re

import numpy as np

from mstxan.breakdown.evidence import Evidence
from mstxan.breakdown.track import Track, distinct
from mstxan.model import name_hints
from mstxan.model.breakdown import HostActivity
from mstxan.model.events import Kind
from mstxan.model.intervals import count_up_to, distinct_values, is_among, outermost
from mstxan.model.table import Ints
from mstxan.spans.span_table import per_text

_COMPILES = re.compile(r"compil|ModuleLoad|LibraryLoad", re.IGNORECASE)
_SYNCHRONISES = re.compile(
    r"Synchroniz|Memcpy(?!.*Async)|MemcpyWithStream|(cuda|hip|aclrt)Free(?!.*Async)"
    r"|aten::(item|_local_scalar_dense|is_nonzero|nonzero)$"
)
_NO_NAME = 0
LAUNCH_LATENCY_NS = 1_000_000
"""An idle device starts a kernel within this time of its launch, even if the two clocks differ a little."""
PYTHON_GAP_NS = 1_000_000
"""The usual pause between two operators is shorter than this. It is part of the work."""


class HostActivities:
    def __init__(self, evidence: Evidence, collecting: Track) -> None:
        events, spans, kernels = evidence.recording.events, evidence.spans, evidence.kernels
        strings = evidence.recording.strings
        self._collecting = collecting

        # Other threads' calls, such as a watchdog's polling, hold nothing up.
        rows = np.flatnonzero(events.kind == Kind.HOST_CALL)
        threads = events.thread[rows]
        launching = is_among(threads, np.array(distinct_values(kernels.launch_thread[kernels.is_copy != 1])))
        self.calls = events.take(rows[launching | evidence.drives(threads)])
        self.call_activity = per_text(strings, self.calls.name, _activity_of)
        self._in_call = Track(self.calls.start, self.calls.end)
        compiles = np.flatnonzero(self.call_activity == HostActivity.COMPILING)
        self._compiling = Track(self.calls.start, self.calls.end, compiles)

        operators = evidence.operators
        self._operators = operators.take(outermost(operators.thread, operators.start, operators.end))
        self._operator_activity = per_text(strings, self._operators.name, _activity_of)
        self._in_operator = Track(self._operators.start, self._operators.end)

        markers = evidence.host_markers
        self._span_names = spans.name
        self._saving = Track(spans.start, spans.end, markers[evidence.named(name_hints.CHECKPOINT)[markers]])
        self._kernel_names = kernels.operator.clip(min=_NO_NAME)
        self._copying = Track(kernels.start, kernels.end, np.flatnonzero(kernels.is_copy == 1))

        self._tracks = [self._in_call, self._in_operator, self._saving, self._copying]
        self.silences = Track.of_gaps(self._tracks, PYTHON_GAP_NS)
        """The long stretches in which the capture shows nothing at all of the host or a copy."""

    def cut(self, start: Ints, end: Ints, next_launch: Ints) -> tuple[Ints, Ints, Ints]:
        """Idle stretches, cut wherever `at` may change: each part's stretch, start and length."""
        if not len(start):
            return start, start, start
        queued_from = next_launch + LAUNCH_LATENCY_NS
        queued_from = queued_from[(queued_from > start) & (queued_from < end)]
        edges = [track.edges_between(start[0], end[-1]) for track in self._tracks]
        moments = distinct([start, queued_from, *edges])
        stretch = count_up_to(start, moments) - 1
        idle = np.flatnonzero(moments < end[stretch])
        moments, stretch = moments[idle], stretch[idle]
        return stretch, moments, np.minimum(np.append(moments[1:], end[-1]), end[stretch]) - moments

    def at(self, moments: Ints, next_launch: Ints) -> tuple[Ints, Ints]:
        """Each idle moment's HostActivity, and the name of the call behind it.

        `next_launch` is when the work that the device runs next was launched. Later rules override earlier.
        """
        activity = np.full(len(moments), HostActivity.PYTHON)
        name = np.full(len(moments), _NO_NAME)

        def explain(track: Track, activities: Ints | HostActivity, names: Ints | None) -> None:
            if not len(track.edges):
                return
            row = track.at(moments)
            inside = np.flatnonzero(row >= 0)
            row = row[inside]
            activity[inside] = activities[row] if isinstance(activities, np.ndarray) else activities
            name[inside] = _NO_NAME if names is None else names[row]

        explain(self._in_operator, self._operator_activity, self._operators.name)
        explain(self._in_call, self.call_activity, self.calls.name)
        explain(self._compiling, HostActivity.COMPILING, self.calls.name)
        explain(self._collecting, HostActivity.GARBAGE_COLLECTION, None)

        # Once the next work is launched, whatever the host goes on to do holds nothing up.
        queued = (next_launch >= 0) & (next_launch + LAUNCH_LATENCY_NS <= moments)
        activity[queued] = HostActivity.QUEUED
        name[queued] = _NO_NAME

        explain(self._copying, HostActivity.COPYING, self._kernel_names)
        saving = self._saving.at(moments)
        saves = (saving >= 0) & ~queued
        activity[saves] = HostActivity.CHECKPOINT
        name[saves] = self._span_names[saving[saves]]
        return activity, name


def _activity_of(name: str) -> HostActivity:
    if _COMPILES.search(name) and "Compiled" not in name:
        return HostActivity.COMPILING
    return HostActivity.SYNCHRONISING if _SYNCHRONISES.search(name) else HostActivity.LAUNCHING
