"""One capture in, a few small tables out. The same function runs in-process, in a pool or on Dask."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from mstxan.collect import advice
from mstxan.collect.exports import Reading, best_reading
from mstxan.collect.merged import summarise_merged
from mstxan.collect.outcome import Outcome, Part, Request
from mstxan.collect.parallel import json_object, parallel_layout
from mstxan.collect.settings import capture_entries
from mstxan.errors import MstxanError
from mstxan.model.events import Kind
from mstxan.model.intervals import lookup, pick
from mstxan.model.run import LAYERS
from mstxan.model.table import MISSING, Ints, encodable
from mstxan.read.captures import Capture
from mstxan.read.formats import MergedTrace
from mstxan.read.side_files import SideFiles, read_side_files
from mstxan.spans.calls import describe_groups
from mstxan.spans.nesting import build_tree
from mstxan.spans.steps import Numbering, Steps
from mstxan.spans.table import Origin, Spans
from mstxan.spans.totals import single_calls, span_totals, step_totals
from mstxan.text import Message


def summarise_all(captures: Sequence[Capture], request: Request) -> list[Outcome]:
    return [summarise(capture, request) for capture in captures]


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
        for problem in side.problems:
            outcome.report(problem, capture.root.shown)
        outcome.parallel = parallel_layout(side.metadata)
        # These stand if no export can be read.
        outcome.settings = tuple(capture_entries(side.info, side.metadata, {}, outcome.parallel))
        try:
            reading = best_reading(outcome, side, request)
        except MergedTrace:
            reading = None
            outcome.within = summarise_merged(capture, partial(summarise, request=request))
        if reading:
            _describe(outcome, side, reading)
            _reduce(outcome, side, reading, request)
    except MstxanError as error:
        outcome.report(error.message)
    except Exception as error:  # One capture must never cost the others.
        outcome.report(Message("read.unexpected", cause=f"{type(error).__name__}: {error}"))
    return outcome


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
    outcome.numbering, outcome.used_step_marker = assembly.numbering, assembly.used_step_marker
    outcome.has_own_markers, outcome.lone_marks = assembly.has_own_markers, assembly.lone_marks
    outcome.advice = advice.what_is_lacking(side, recording.platform, assembly)
    telling = assembly.spans.origin != Origin.HOST_ONLY
    durations = (assembly.spans.take(telling) if telling.any() else assembly.spans).durations()
    outcome.layers = tuple(
        layer for layer, times in zip(LAYERS, durations, strict=True) if (times >= 0).any()
    )


def _reduce(outcome: Outcome, side: SideFiles, reading: Reading, request: Request) -> None:
    recording, spans, steps = reading.recording, reading.assembly.spans, reading.assembly.steps
    tree = build_tree(recording.strings, spans, by_path=request.options.names == "path")
    step = steps.numbers_at(spans.placed)
    groups, group = np.unique(np.append(spans.group, MISSING), return_inverse=True)
    outcome.nodes, outcome.groups = tree.nodes, [recording.strings.texts[code] for code in groups[1:]]
    outcome.extent = (int(spans.start.min()), int(np.maximum(spans.end, spans.device_end).max()))
    moments = np.where(spans.cann_start >= 0, spans.cann_start, spans.start)
    outcome.fingerprint = (len(spans), int(moments.min()), int(moments.sum()), int(steps.number.sum()))
    if outcome.numbering is Numbering.NONE:
        steps = Steps.of(number=[MISSING], start=[outcome.extent[0]], end=[outcome.extent[1]])
    if request.keep_spans:
        outcome.messages = recording.strings.texts
    collections = recording.events.take(recording.events.kind == Kind.GC)
    devices = _devices(spans)
    known = np.unique(devices[devices >= 0]).tolist()
    own_ranks = {side.device_ranks.get(device) for device in known}
    split = len(known) > 1 and (outcome.rank is None or len(own_ranks - {None}) > 1)
    only = next((d for d in (*known[:1], recording.device, *side.device_ranks) if d is not None), None)
    for device in known if split else [only]:
        mine = devices == device if split else np.ones(len(spans), bool)
        counted = mine & ~tree.repeat
        part = Part(
            rank=side.device_ranks.get(device or 0) if split else outcome.rank,
            device=device,
            markers=int((spans.origin[counted] != Origin.STAND_IN).sum()),
            totals=span_totals(
                spans.take(counted), step[counted], tree.node[counted], group[:-1][counted] - 1
            ),
            steps=step_totals(steps, spans.take(mine), collections),
            spans=single_calls(spans.take(mine), step[mine], tree.node[mine], tree.repeat[mine])
            if request.keep_spans
            else None,
        )
        outcome.parts.append(part)


def _devices(spans: Spans) -> Ints:
    """Each span's device. One that has none goes with its thread's, or else with the first."""
    known = spans.device >= 0
    if not known.any():
        return spans.device
    of_thread = pick(spans.device[known], lookup(spans.thread[known], spans.thread))
    return np.where(known, spans.device, np.where(of_thread >= 0, of_thread, spans.device[known].min()))
