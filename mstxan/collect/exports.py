"""Choosing among a capture's exports: the best one that is of any use."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mstxan.collect import advice
from mstxan.collect.outcome import Outcome, Request
from mstxan.collect.parallel import Parallel, parallel_layout
from mstxan.errors import MstxanError
from mstxan.model import name_hints
from mstxan.model.events import Recording
from mstxan.model.table import MISSING
from mstxan.read.captures import Export
from mstxan.read.side_files import SideFiles
from mstxan.read.timestamps import without_impossible_times
from mstxan.spans.assemble import Assembly, assemble
from mstxan.text import Message, names_text, numbers_text

_LARGEST_QUICK_READ = 200 * 2**20


@dataclass
class Reading:
    export: Export
    recording: Recording
    parallel: Parallel
    assembly: Assembly


def best_reading(outcome: Outcome, side: SideFiles, request: Request) -> Reading | None:
    """The reading to use, if any. Fills in the outcome's rank, path and problems."""
    exports = outcome.capture.exports
    if not exports:
        outcome.report(advice.why_no_export(outcome.capture, side))
        return None
    search = _Search(side, request)
    reading = next((found for found in search.readings(exports) if len(found.assembly.spans)), None)
    if outcome.rank is None:
        outcome.rank = next((r.recording.rank for r in (reading, *search.tried.values()) if r), None)
    for export, failure in search.failures.items():
        if reading and exports.index(export) < exports.index(reading.export):
            outcome.report(
                Message("read.fell_back", reason=failure, used=reading.export.shown, remedy=failure.remedy),
                export.shown,
            )
        elif not reading:
            outcome.report(failure, export.shown)
    if reading is None:
        _explain_emptiness(outcome, side, request, list(search.tried.values()))
        return None
    outcome.path, outcome.format = reading.export.shown, reading.export.format.name
    if exports[0] is not reading.export and exports[0] not in search.failures:
        outcome.notes.append(Message("read.passed_over", best=exports[0].format.name, used=outcome.format))
    if missing := reading.export.missing_slices:
        outcome.report(Message("read.missing_slices", numbers=numbers_text(missing)))
    for problem in (*reading.recording.problems, *reading.assembly.problems):
        outcome.report(problem)
    return reading


class _Search:
    def __init__(self, side: SideFiles, request: Request) -> None:
        self._side = side
        self._request = request
        self.tried: dict[Export, Reading] = {}
        self.failures: dict[Export, Message] = {}

    def readings(self, exports: tuple[Export, ...]) -> Iterator[Reading]:
        """Candidates, best first and read on demand: any export's own markers beat stand-ins."""
        source = self._request.options.spans_from
        if source != "annotations":
            for export in exports[:1] if advice.markers_are_off(self._side) else exports:
                # A quick look first would only mean reading the file twice.
                expects_kernels = export is exports[0] and advice.records_kernels(self._side)
                in_full = source == "both" or (expects_kernels and self._wants_kernels(export))
                reading = self._read(export, in_full)
                if reading and reading.assembly.has_own_markers:
                    yield self._with_details(reading)
        for export in exports:
            if reading := self._read(export, source != "markers" and not self._is_too_slow(export)):
                yield self._with_details(reading)

    def _is_too_slow(self, export: Export) -> bool:
        return self._request.quick and export.size > _LARGEST_QUICK_READ

    def _wants_kernels(self, export: Export) -> bool:
        return self._request.kernels and not self._is_too_slow(export)

    def _with_details(self, reading: Reading) -> Reading:
        """The same export read in full, if that adds to the breakdown. Its markers survive a failure."""
        export, recording = reading.export, reading.recording
        if recording.has_operators or not self._wants_kernels(export) or not len(reading.assembly.spans):
            return reading
        if not recording.has_device_work and not _leaves_backward_unmarked(reading):
            return reading
        if in_full := self._read(export, in_full=True):
            return in_full
        recording.problems.append(Message("breakdown.kernels_unreadable", reason=self.failures.pop(export)))
        return reading

    def _read(self, export: Export, in_full: bool) -> Reading | None:
        if export in self.failures:
            return None
        earlier = self.tried.get(export)
        if earlier and (earlier.recording.has_operators or not in_full):
            return earlier
        options = self._request.options
        try:
            recording = export.format.reader.read(export.files, in_full, self._request.kernels)
            recording = without_impossible_times(recording)
            if not (in_full or recording.has_operators):
                options = replace(options, spans_from="markers")
            parallel = parallel_layout(self._side.merged(recording.metadata))
            assembly = assemble(recording, parallel.labels, options)
            self.tried[export] = Reading(export, recording, parallel, assembly)
            return self.tried[export]
        except MstxanError as error:
            self.failures[export] = error.message
        except MemoryError:
            self.failures[export] = Message("read.out_of_memory")
        except OSError as error:
            key = "read.no_scratch_space" if error.errno == errno.ENOSPC else "read.unreadable"
            self.failures[export] = Message(key, cause=error.strerror or error)
        return None


def _leaves_backward_unmarked(reading: Reading) -> bool:
    """Whether the framework's operators would fill a large hole between the markers.

    A fully marked job is spared that read. Names decide, not times, so that all ranks are read alike.
    """
    if reading.assembly.threads.main == MISSING:
        return False
    texts = reading.recording.strings.texts
    messages = np.flatnonzero(np.bincount(reading.assembly.spans.message))
    is_backward = name_hints.matcher(name_hints.BACKWARD)
    return not any(is_backward(texts[code]) for code in messages.tolist())


def _explain_emptiness(outcome: Outcome, side: SideFiles, request: Request, readings: list[Reading]) -> None:
    for reading in readings[:1]:
        outcome.format = reading.export.format.name
        outcome.host = reading.recording.host or outcome.host
        if request.quick and reading.export.size > _LARGEST_QUICK_READ:
            outcome.skipped = True
            outcome.advice = [advice.why_no_markers(side), Message("advice.not_searched")]
            return
        for problem in reading.recording.problems:
            outcome.report(problem, reading.export.shown)
        if reading.assembly.lone_marks:
            message = Message("read.only_lone_marks", names=names_text(reading.assembly.lone_marks, 5))
        elif request.options.spans_from in ("markers", "annotations") and (
            reading.assembly.has_own_markers or reading.recording.platform != "ascend"
        ):
            message = Message("read.none_of_that_source", source=request.options.spans_from)
        elif reading.recording.platform != "ascend":
            message = Message("read.no_annotations")
        else:
            why = advice.why_no_markers(side)
            key = "read.no_markers" if request.options.spans_from == "markers" else "read.nothing_to_time"
            message = Message(key, why=why, remedy=why.remedy)
        outcome.report(message, reading.export.shown)
