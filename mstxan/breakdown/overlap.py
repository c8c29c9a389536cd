"""Without kernels: the evidence that a rank went on working beside a collective."""

from __future__ import annotations

import numpy as np

from mstxan.breakdown.evidence import Evidence
from mstxan.breakdown.track import Track
from mstxan.model import name_hints
from mstxan.model.calls import Operation
from mstxan.model.table import Ints, Mask
from mstxan.spans.span_table import per_text

_WAKE_UP_SHARE = 0.05
"""A marker that moves on so soon after a call ends, relative to its time so far, was waiting for it."""


class WorkBeside:
    """Operators and markers on a CPU's calling threads; on other platforms, markers on the device."""

    def __init__(self, evidence: Evidence) -> None:
        spans = evidence.spans
        self._calls = evidence.calls
        marker_waits = evidence.named(name_hints.WAITS)
        if evidence.on_cpu:
            markers, operators = evidence.host_markers, evidence.operators
            operator_waits = per_text(evidence.recording.strings, operators.name, _waits) == 1
            self._issued = np.concatenate([spans.start[markers], operators.start])
            self._waits = np.concatenate([marker_waits[markers], operator_waits])
            self._marker_count = len(markers)
            self.track = Track(self._issued, np.concatenate([spans.end[markers], operators.end]))
        else:
            runs = evidence.marker_runs
            self._issued = spans.start[runs.span]
            self._waits = marker_waits[runs.span]
            self._marker_count = len(runs)
            self.track = evidence.running_marker

    def at(self, moments: Ints, call: Ints) -> Mask:
        """Whether the rank works at each moment, beside the call that runs then."""
        in_call = np.flatnonzero(call >= 0)
        work = self.track.at(moments[in_call])
        rows = in_call[work >= 0]
        work, call = work[work >= 0], call[rows]
        # What began before the call's launch has issued it, and may be blocked in it.
        began_later = self._issued[work] > self._calls.called[call]

        since, until = self.track.stretch(moments[rows])
        call_end = self._calls.end[call]
        wake_up = until - call_end
        was_woken = (wake_up >= 0) & (wake_up <= _WAKE_UP_SHARE * (call_end - since))
        was_woken &= work < self._marker_count

        works = np.zeros(len(moments), bool)
        works[rows] = began_later & ~self._waits[work] & ~was_woken
        return works


def evident_ends(evidence: Evidence) -> Ints:
    """Until when each call is evidence of communication.

    gloo leaves a send's slice open until someone waits for it, so it counts only until its thread starts
    anything else.
    """
    calls, spans = evidence.calls, evidence.spans
    if not evidence.on_cpu:
        return calls.end
    ends = calls.end.copy()
    sends = np.flatnonzero(calls.operation == Operation.SEND)
    send_threads = spans.thread[evidence.call_span[sends]]
    operators = evidence.operators
    operator_threads = evidence.threads.caller(operators.thread)
    for thread in set(send_threads.tolist()):
        rows = sends[send_threads == thread]
        starts = [spans.start[spans.thread == thread], operators.start[operator_threads == thread]]
        ordered = np.sort(np.concatenate([*starts, calls.end[rows].max(keepdims=True) + 1]))
        following = ordered[ordered.searchsorted(calls.start[rows], "right")]
        ends[rows] = np.minimum(ends[rows], following)
    return ends


def _waits(name: str) -> bool:
    return bool(name_hints.WAITS.search(name))
