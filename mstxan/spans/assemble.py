"""Choosing a capture's spans: its own markers, or what stands in for them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mstxan.model.events import Recording
from mstxan.model.intervals import covered
from mstxan.model.messages import parse_message
from mstxan.model.run import COMMUNICATION
from mstxan.model.table import Ints, Mask, Strings
from mstxan.spans.framework import Queue
from mstxan.spans.iterations import Iterations, find_iterations
from mstxan.spans.markers import collective_spans, marker_spans
from mstxan.spans.naming import Namer
from mstxan.spans.span_table import Origin, SpanOptions, Spans, per_text
from mstxan.spans.stand_ins import StandIns
from mstxan.spans.steps import Numbering, Stepped, Steps, find_steps, outside_context
from mstxan.spans.threads import Threads, find_threads
from mstxan.text import Message, names_text

_BUILT_IN_NAMES = ("dataloader", "save_checkpoint")
_FLOPS = "mfu_flops"


@dataclass
class Assembly:
    spans: Spans
    """Those that are listed."""
    unlisted: Spans
    """The others that this reading has. Only the breakdown draws on them."""
    steps: Steps
    step_ranges: Spans
    numbering: Numbering
    threads: Threads
    queue: Queue
    used_step_marker: bool
    has_own_markers: bool
    lone_marks: dict[str, int]
    problems: list[Message]
    iterations: Iterations | None
    """Only for a serving engine."""


def assemble(recording: Recording, group_labels: Mapping[str, str], options: SpanOptions) -> Assembly:
    strings, queue, threads = recording.strings, Queue(recording), find_threads(recording)
    namer = Namer(strings, group_labels, options)
    stepped = find_steps(recording, *marker_spans(recording, queue), options.step_marker)
    markers, iterations = stepped.spans, None
    if _may_serve(threads, stepped, options):
        stepped, markers, iterations = find_iterations(recording, stepped, markers, are_markers=True)
    listed, marks = namer.name_markers(markers), namer.name_markers(stepped.marks)
    is_built_in = per_text(strings, listed.message, _is_built_in) | (listed.domain == strings.code(_FLOPS))
    has_own = not is_built_in.all()
    unlisted = Spans.of()

    lists_stand_ins = _needs_stand_ins(options, has_own)
    if lists_stand_ins or recording.has_operators:
        stand_ins = StandIns(recording, threads)
        annotations = stand_ins.annotations()
        if stepped.numbering is Numbering.NONE:
            stepped = find_steps(recording, annotations, Spans.of(), options.step_marker)
            annotations = stepped.spans
        if _may_serve(threads, stepped, options) and not iterations and not has_own:
            stepped, annotations, iterations = find_iterations(
                recording, stepped, annotations, are_markers=False
            )
        collectives, repeated_names = _collectives(recording, queue, namer, listed)
        if options.spans_from == "annotations":
            is_collective = listed.domain == strings.code(COMMUNICATION)
            listed, unlisted = listed.take(is_collective), listed.take(~is_collective)
        found = Spans.concat([namer.name_markers(annotations), collectives])
        if strings.code("backward") not in np.concatenate([listed.message, annotations.message]):
            found = Spans.concat([found, namer.name_markers(stand_ins.backward(stepped.steps))])

        if lists_stand_ins:
            has_markers = (has_own and len(listed) > 0) or _has_collectives(strings, listed)
            if not has_markers and not len(found):
                found = namer.name_markers(stand_ins.whole_steps(stepped))
            listed = Spans.concat([listed, found])
            listed.thread = threads.caller(listed.thread)
        else:
            unlisted = found
        unlisted = Spans.concat([unlisted, repeated_names])

    marks = outside_context(marks, stepped.steps)
    return Assembly(
        spans=listed,
        unlisted=unlisted,
        steps=stepped.steps,
        step_ranges=stepped.ranges,
        numbering=stepped.numbering,
        threads=threads,
        queue=queue,
        used_step_marker=stepped.used_marker,
        has_own_markers=has_own,
        lone_marks=dict(Counter(strings.texts[code] for code in marks.name.tolist())),
        problems=_losses(strings, outside_context(listed, stepped.steps), queue),
        iterations=iterations,
    )


def _may_serve(threads: Threads, stepped: Stepped, options: SpanOptions) -> bool:
    """A capture with a backward pass trains, whatever else it does. Nothing replaces a step marker."""
    awaits_step_marker = options.step_marker is not None and stepped.numbering is Numbering.NONE
    return not len(threads.autograd) and not awaits_step_marker


def _needs_stand_ins(options: SpanOptions, has_own_markers: bool) -> bool:
    return not has_own_markers if options.spans_from == "auto" else options.spans_from != "markers"


@lru_cache(maxsize=16_384)
def _is_built_in(message: str) -> bool:
    return message in _BUILT_IN_NAMES or message.startswith("Hccl") or parse_message(message).is_collective


def _has_collectives(strings: Strings, spans: Spans) -> bool:
    return bool((spans.domain == strings.code(COMMUNICATION)).any())


def _collectives(recording: Recording, queue: Queue, namer: Namer, markers: Spans) -> tuple[Spans, Spans]:
    """The exported collectives that no marker stands for: those with new names, and those with a marker's."""
    spans = namer.name_collectives(collective_spans(recording, queue))
    marked = markers.take(markers.domain == recording.strings.code(COMMUNICATION))
    is_marked = _middle_inside(spans.cann_start, spans.cann_end, marked.cann_start, marked.cann_end)
    is_marked |= _middle_inside(spans.device_start, spans.device_end, marked.device_start, marked.device_end)
    has_marked_name = np.isin(spans.name, marked.name)
    return spans.take(~is_marked & ~has_marked_name), spans.take(~is_marked & has_marked_name)


def _middle_inside(start: Ints, end: Ints, outer_start: Ints, outer_end: Ints) -> Mask:
    middle = (start + end) // 2
    timed = outer_start >= 0
    return (middle >= 0) & (covered(outer_start[timed], outer_end[timed], middle, middle + 1) > 0)


def _losses(strings: Strings, spans: Spans, queue: Queue) -> list[Message]:
    framework, cann, device = map(np.isnan, spans.durations())
    streamed = spans.origin == Origin.STREAMED
    # Without queue rows, a lost device record looks host-only, unless its fellows on that thread have one.
    suspect = (spans.origin == Origin.HOST_ONLY) & (not queue.recorded)
    if suspect.any():
        suspect &= np.isin(spans.name, spans.name[streamed]) & np.isin(spans.thread, spans.thread[streamed])
    is_marker = spans.origin != Origin.STAND_IN
    lost: dict[str, Mask] = {
        "spans.device_lost": device & (streamed | suspect | (spans.lost == 1)),
        "spans.framework_lost": framework
        & streamed
        & queue.recorded
        & (spans.domain != strings.code(COMMUNICATION)),
        "spans.backwards": cann & is_marker,
    }
    return [
        Message(
            key,
            count=int(rows.sum()),
            names=names_text(sorted(strings.texts[c] for c in np.unique(spans.name[rows])), 5),
        )
        for key, rows in lost.items()
        if rows.any()
    ]
