"""Finding a capture's steps, and the step that each span belongs to."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from mstxan.model.events import Kind, Recording
from mstxan.model.intervals import innermost, pick, previous_cover
from mstxan.model.messages import parse_message, plugin_step, profiler_step
from mstxan.model.phases import engine_phase
from mstxan.model.table import MISSING, Ints, Mask, Strings, Table
from mstxan.spans.span_table import Spans, per_text

CONTEXT_STEP = -2
"""The number of the steps around a stretch of a long capture, which are read only as its context."""
_NUMBER = re.compile(r"\d{1,18}")
_BATCH_SIZE = re.compile(r"(?<![a-z])(bs|batch_size|toks?|tokens|reqs|seq_?len)[=: _]?\d+", re.IGNORECASE)
"""Such a number counts what a step holds, not the steps."""


class Numbering(Enum):
    RECORDED = "recorded"
    COUNTED = "counted"
    """The step markers carry no numbers, so they are counted from 0."""
    NONE = "none"


@dataclass
class Steps(Table):
    """In time order, none inside another."""

    number: Ints
    start: Ints
    end: Ints

    def holding(self, moments: Ints) -> Ints:
        """The row of the step that holds each moment, or MISSING."""
        return innermost(np.zeros_like(self.start), self.start, self.end - 1, np.zeros_like(moments), moments)

    def numbers_at(self, moments: Ints) -> Ints:
        return pick(self.number, self.holding(moments))


@dataclass
class Stepped:
    steps: Steps
    numbering: Numbering
    spans: Spans
    """Without those that define steps, as are `marks`."""
    marks: Spans
    used_marker: bool = False
    ranges: Spans = field(default_factory=Spans.of)
    """The built-in range over each step, if there is one."""
    marker_ranges: Spans = field(default_factory=Spans.of)
    """The spans that `--step-marker` chose."""


def find_steps(recording: Recording, spans: Spans, marks: Spans, marker: re.Pattern[str] | None) -> Stepped:
    events, strings = recording.events, recording.strings
    recorded = events.take(events.kind == Kind.STEP)
    steps, step_ranges = _outermost(Steps(recorded.value, recorded.start, recorded.end)), Spans.of()
    for number_of in (profiler_step, plugin_step):
        numbers = per_text(strings, spans.message, number_of)
        if not (numbers >= 0).any():
            continue
        ranges = spans.take(numbers >= 0)
        holding = steps.holding((ranges.start + ranges.end) // 2)
        # Several `step N` within one real step are the user's own markers.
        if number_of is plugin_step and np.bincount(holding[holding >= 0]).max(initial=0) > 1:
            continue
        steps = steps if len(steps) else _outermost(_steps_of(ranges, numbers[numbers >= 0]))
        step_ranges, spans = step_ranges if len(step_ranges) else ranges, spans.take(numbers < 0)
    if len(steps):
        return Stepped(steps, Numbering.RECORDED, spans, marks, ranges=step_ranges)
    if marker:
        return _marked_steps(strings, spans, marks, marker)
    return Stepped(steps, Numbering.NONE, spans, marks)


def outside_context(spans: Spans, steps: Steps) -> Spans:
    if CONTEXT_STEP not in steps.number:
        return spans
    return spans.take(steps.numbers_at(spans.placed) != CONTEXT_STEP)


def _marked_steps(strings: Strings, spans: Spans, marks: Spans, marker: re.Pattern[str]) -> Stepped:
    def matching(rows: Spans) -> Mask:
        return per_text(strings, rows.message, lambda text: bool(marker.search(parse_message(text).name))) > 0

    def numbers(rows: Spans) -> Ints:
        return per_text(strings, rows.message, lambda text: _number_in(parse_message(text).name, marker))

    ranges = Spans.of()
    if (chosen := matching(spans)).any():
        ranges, spans = spans.take(chosen), spans.take(~chosen)
        steps = _outermost(_steps_of(ranges, numbers(ranges)))
    elif (chosen := matching(marks)).any():
        # A mark opens a step that lasts until the next one, or until the capture's last event.
        last = np.concatenate([spans.end, spans.cann_end, marks.placed]).max()
        opening, marks = marks.take(chosen), marks.take(~chosen)
        opening = opening.take(np.argsort(opening.placed))
        steps = _outermost(Steps(numbers(opening), opening.placed, np.append(opening.placed[1:], last)))
    else:
        steps = Steps.of()
    if not len(steps):
        return Stepped(steps, Numbering.NONE, spans, marks)
    if (steps.number >= 0).all() and len(np.unique(steps.number)) == len(steps):
        return Stepped(steps, Numbering.RECORDED, spans, marks, used_marker=True, marker_ranges=ranges)
    steps.number = np.arange(len(steps))
    return Stepped(steps, Numbering.COUNTED, spans, marks, used_marker=True, marker_ranges=ranges)


def _number_in(name: str, marker: re.Pattern[str]) -> int:
    match = marker.search(name)
    found = _NUMBER.findall((match[1] or "") if match and marker.groups else "")
    if not found and engine_phase(name) is None:
        found = _NUMBER.findall(_BATCH_SIZE.sub("", name))
    return int(found[-1]) if found else MISSING


def _steps_of(ranges: Spans, numbers: Ints) -> Steps:
    return Steps(numbers, ranges.start, ranges.end)


def _outermost(steps: Steps) -> Steps:
    steps = steps.take((steps.start >= 0) & (steps.end > steps.start))
    steps = steps.take(np.lexsort((-steps.end, steps.start)))
    return steps.take(previous_cover(steps.end) < 0)
