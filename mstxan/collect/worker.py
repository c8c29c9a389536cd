"""One capture in, a few small tables out. The same function runs in-process, in a pool or on Dask."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from mstxan.collect import advice
from mstxan.collect.configuration import capture_entries, entries
from mstxan.collect.exports import Reading, best_reading
from mstxan.collect.long_captures import summarise_long
from mstxan.collect.outcome import Outcome, Request
from mstxan.collect.parallel import json_object, parallel_layout
from mstxan.collect.parts import add_parts
from mstxan.collect.trace_of_many_ranks import summarise_merged
from mstxan.errors import MstxanError
from mstxan.model.run import LAYERS
from mstxan.model.table import encodable
from mstxan.read.captures import Capture
from mstxan.read.formats import MergedTrace
from mstxan.read.side_files import SideFiles, read_side_files
from mstxan.spans.communication_calls import describe_groups
from mstxan.spans.span_table import Origin
from mstxan.text import Message


def summarise_all(captures: Sequence[Capture], request: Request) -> list[Outcome]:
    outcomes = [summarise(capture, request) for capture in captures]
    # Most ranks have the same tree of markers. As one object, it is pickled only once.
    for earlier, outcome in pairwise(outcomes):
        if outcome.nodes == earlier.nodes:
            outcome.nodes = earlier.nodes
    return outcomes


def summarise(capture: Capture, request: Request) -> Outcome:
    outcome = Outcome(capture, capture.rank)
    try:
        side = read_side_files(capture)
        outcome.rank, outcome.host = side.rank, encodable(side.host or side.worker)
        outcome.started = side.stamp
        if request.ranks and side.rank is not None and len(side.device_ranks) < 2:
            outcome.skipped = side.rank not in request.ranks
        if outcome.skipped:
            return outcome
        if long := summarise_long(capture, side, request, partial(summarise, request=request)):
            return long
        for problem in side.problems:
            outcome.report(problem, capture.root.shown)
        outcome.parallel = parallel_layout(side.metadata)
        # These stand if no export can be read.
        outcome.settings = tuple(capture_entries(side.info, side.metadata, {}, outcome.parallel))
        uses_summaries = bool(capture.summaries) and request.options.spans_from in ("auto", "both")
        try:
            reading = best_reading(outcome, side, request) if capture.exports or not uses_summaries else None
        except MergedTrace as merged:
            reading = None
            outcome.within = summarise_merged(capture, merged.files, partial(summarise, request=request))
        if reading:
            _describe(outcome, side, reading)
            _advise(outcome, side, reading, request)
            add_parts(outcome, side, reading.recording, reading.assembly, request)
        elif uses_summaries and not outcome.skipped and not outcome.within:
            # Imported late, as the formats' readers are.
            from mstxan.collect.from_summaries import summarise_tables

            outcome.within = summarise_tables(outcome, side, request)
    except MstxanError as error:
        outcome.report(error.message)
    except Exception as error:  # One capture must never cost the others.
        outcome.report(Message("read.unexpected", cause=f"{type(error).__name__}: {error}"))
    return outcome


def _advise(outcome: Outcome, side: SideFiles, reading: Reading, request: Request) -> None:
    recording = reading.recording
    kernels_were_read = request.kernels and recording.has_operators
    outcome.has_unread_kernels = recording.has_device_work and not kernels_were_read
    has_kernels = outcome.has_unread_kernels or len(recording.kernels) > 0
    outcome.advice = advice.what_is_lacking(side, recording, reading.assembly, has_kernels)
    if outcome.has_unread_kernels and not request.kernels:
        outcome.notes.append(Message("breakdown.kernels_skipped"))


def _describe(outcome: Outcome, side: SideFiles, reading: Reading) -> None:
    recording, assembly = reading.recording, reading.assembly
    metadata = side.merged(recording.metadata)
    outcome.host = encodable(recording.host) or outcome.host
    outcome.host_id = recording.host_id or side.host_id
    outcome.process = side.process or recording.process
    outcome.platform = recording.platform
    outcome.simulated = metadata.get("simulated") is True
    outcome.parallel = reading.parallel
    group_info = json_object(metadata.get("parallel_group_info"))
    outcome.stated_groups = describe_groups(recording, {k: json_object(v) for k, v in group_info.items()})
    if recording.world_size:
        outcome.parallel.sizes.setdefault("world", recording.world_size)
    outcome.settings = tuple(capture_entries(side.info, metadata, recording.versions, outcome.parallel))
    outcome.settings += tuple(entries("profiler", recording.profiler_options))
    outcome.numbering, outcome.used_step_marker = assembly.numbering, assembly.used_step_marker
    outcome.iteration_name = assembly.iterations.name if assembly.iterations else ""
    outcome.has_own_markers, outcome.lone_marks = assembly.has_own_markers, assembly.lone_marks
    telling = assembly.spans.origin != Origin.HOST_ONLY
    durations = [times[telling] if telling.any() else times for times in assembly.spans.durations()]
    outcome.layers = tuple(
        layer for layer, times in zip(LAYERS, durations, strict=True) if (times >= 0).any()
    )
