"""Choosing a capture's spans: its own markers, or what stands in for them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mstxan.model.events import Recording
from mstxan.model.intervals import covered
from mstxan.model.messages import parse_message
from mstxan.model.run import COMMUNICATION
from mstxan.model.table import Mask, Strings
from mstxan.spans.framework import Queue
from mstxan.spans.markers import collective_spans, marker_spans
from mstxan.spans.naming import Namer
from mstxan.spans.stand_ins import StandIns
from mstxan.spans.steps import Numbering, Steps, find_steps
from mstxan.spans.table import Origin, SpanOptions, Spans, per_text
from mstxan.text import Message, names_text

_BUILT_IN_NAMES = ("dataloader", "save_checkpoint")
_FLOPS = "mfu_flops"


@dataclass
class Assembly:
    spans: Spans
    steps: Steps
    numbering: Numbering
    used_step_marker: bool
    has_own_markers: bool
    lone_marks: dict[str, int]
    problems: list[Message]


def assemble(recording: Recording, group_labels: Mapping[str, str], options: SpanOptions) -> Assembly:
    strings, queue = recording.strings, Queue(recording)
    namer = Namer(strings, group_labels, options)
    stepped = find_steps(recording, *marker_spans(recording, queue), options.step_marker)
    spans, marks = namer.name_markers(stepped.spans), namer.name_markers(stepped.marks)
    has_own = not (
        per_text(strings, spans.message, _is_built_in) | (spans.domain == strings.code(_FLOPS))
    ).all()

    if _needs_stand_ins(options, has_own):
        stand_ins = StandIns(recording)
        annotations = stand_ins.annotations()
        if stepped.numbering is Numbering.NONE:
            stepped = find_steps(recording, annotations, Spans.of(), options.step_marker)
            annotations = stepped.spans
        collectives = _collectives(recording, queue, namer, spans)
        if options.spans_from == "annotations":
            spans = spans.take(spans.domain == strings.code(COMMUNICATION))
        found = [namer.name_markers(annotations), collectives]
        if strings.code("backward") not in np.concatenate([spans.message, annotations.message]):
            found.append(namer.name_markers(stand_ins.backward(stepped.steps)))
        if not (has_own and len(spans)) and not any(map(len, found)) and not _has_collectives(strings, spans):
            found.append(namer.name_markers(stand_ins.whole_steps(stepped)))
        spans = Spans.concat([spans, *found])
        spans.thread = stand_ins.on_main(spans.thread)

    lone = Counter(map(strings.texts.__getitem__, marks.name.tolist()))
    losses = _losses(strings, spans, queue)
    return Assembly(spans, stepped.steps, stepped.numbering, stepped.used_marker, has_own, dict(lone), losses)


def _needs_stand_ins(options: SpanOptions, has_own_markers: bool) -> bool:
    return not has_own_markers if options.spans_from == "auto" else options.spans_from != "markers"


def _is_built_in(message: str) -> bool:
    return message in _BUILT_IN_NAMES or message.startswith("Hccl") or parse_message(message).is_collective


def _has_collectives(strings: Strings, spans: Spans) -> bool:
    return bool((spans.domain == strings.code(COMMUNICATION)).any())


def _collectives(recording: Recording, queue: Queue, namer: Namer, markers: Spans) -> Spans:
    """The exported collectives, less those that a marker already stands for."""
    spans = namer.name_collectives(collective_spans(recording, queue))
    marked = markers.take(markers.domain == recording.strings.code(COMMUNICATION))
    same_call = (
        ((marked.cann_start, marked.cann_end), (spans.cann_start + spans.cann_end) // 2),
        ((marked.device_start, marked.device_end), (spans.device_start + spans.device_end) // 2),
    )
    known = np.isin(spans.name, marked.name)
    for (start, end), middle in same_call:
        known |= (middle >= 0) & (covered(start[start >= 0], end[start >= 0], middle, middle + 1) > 0)
    return spans.take(~known)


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
