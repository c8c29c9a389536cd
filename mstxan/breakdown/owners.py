"""Which marker a kernel, or an instant, belongs to."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from mstxan.breakdown.evidence import Evidence
from mstxan.breakdown.track import Track
from mstxan.model import name_hints
from mstxan.model.intervals import first_known, innermost, pick
from mstxan.model.table import MISSING, Ints, Mask


def launching_spans(evidence: Evidence) -> Ints:
    """For each kernel, the innermost marker that launched it, by the best link that the capture has."""
    spans, kernels = evidence.spans, evidence.kernels
    if not len(kernels):
        return np.empty(0, np.int64)
    markers = np.flatnonzero(evidence.is_marker)
    owner = np.full(len(kernels), MISSING)
    # In a capture of kernels alone, the one span has times only on the device.
    on_host = ((spans.framework_start >= 0) | (spans.cann_start >= 0))[markers].any()

    by_call = np.flatnonzero((kernels.called >= 0) & on_host)
    caller = evidence.threads.caller(kernels.thread[by_call])
    found = innermost(
        spans.thread[markers], spans.start[markers], spans.end[markers] - 1, caller, kernels.called[by_call]
    )
    owner[by_call] = pick(markers, found)

    by_launch = np.flatnonzero((kernels.called < 0) & (kernels.launched >= 0) & on_host)
    if len(by_launch):
        on_cann = Track(spans.cann_start, spans.cann_end, evidence.host_markers)
        owner[by_launch] = on_cann.at(kernels.launched[by_launch])

    by_start = np.flatnonzero(((kernels.called < 0) & (kernels.launched < 0)) | ~on_host)
    if len(by_start):
        run = evidence.running_marker.at(kernels.start[by_start])
        owner[by_start] = pick(evidence.marker_runs.span, run)
    return owner


class Whereabouts:
    """Which marker the host was in, and in a capture without kernels, which the device was in."""

    def __init__(self, evidence: Evidence, has_kernels: bool) -> None:
        spans, markers = evidence.spans, evidence.host_markers
        self._evidence = evidence
        self._is_input = evidence.named(name_hints.INPUT) & evidence.is_marker
        self.host = Track(spans.start, spans.end, markers)
        self.fetching = Track(spans.start, spans.end, markers[self._is_input[markers]])
        self.device = Track.empty() if has_kernels else evidence.running_marker

    def without_kernels(self, moments: Ints, host_moments: Ints) -> tuple[Ints, Mask]:
        """Each moment's span, and whether the rank was held up by fetching a batch.

        `host_moments` is how far the device can have come in the host's program.
        """
        spans = self._evidence.spans
        on_host = self.host.at(host_moments)
        fetch = self.fetching.at(host_moments)
        if not len(self.device.edges):
            return on_host, fetch >= 0
        on_device = pick(self._evidence.marker_runs.span, self.device.at(moments))

        is_input = (on_device >= 0) & self._is_input[on_device]
        rows = np.flatnonzero(fetch >= 0)
        is_input[rows] |= self._fetch_holds_up(fetch[rows], on_device[rows], (host_moments == moments)[rows])

        # A marker that only wraps other streamed ones says no more than the host does.
        host_is_inside = _encloses(spans.start, spans.end, on_device, on_host)
        host_decides = host_is_inside & (is_input | self._wraps_streamed[on_device])
        host_decides &= ~self._evidence.is_streamed[on_host]
        return np.where(host_decides, on_host, first_known(on_device, on_host)), is_input

    def _fetch_holds_up(self, fetch: Ints, on_device: Ints, host_is_current: Mask) -> Mask:
        spans = self._evidence.spans
        # The device has entered the marker around the fetch, so it has finished all earlier work.
        fetches_inside = _encloses(spans.start, spans.end, on_device, fetch)
        fetches_around = _encloses(spans.start, spans.end, fetch, on_device)
        holds_up: Mask = fetches_around | (host_is_current & ((on_device < 0) | fetches_inside))
        return holds_up

    @cached_property
    def _wraps_streamed(self) -> Mask:
        """By span: whether another streamed marker starts within it."""
        spans = self._evidence.spans
        starts = np.sort(spans.start[self._evidence.is_streamed])
        wraps: Mask = starts.searchsorted(spans.end) - starts.searchsorted(spans.start) > 1
        return wraps


def _encloses(start: Ints, end: Ints, outer: Ints, inner: Ints) -> Mask:
    encloses: Mask = (outer >= 0) & (inner >= 0) & (start[outer] <= start[inner]) & (end[inner] <= end[outer])
    return encloses
