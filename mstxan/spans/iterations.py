"""Finding a serving engine's iterations, which stand for steps in a capture that has none."""

from __future__ import annotations

import re
import zlib
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from mstxan.model.events import Recording
from mstxan.model.intervals import innermost, outermost
from mstxan.model.messages import parse_message
from mstxan.model.phases import Phase, engine_phase, phase_in_words
from mstxan.model.table import MISSING, Ints, Mask, Strings, Table
from mstxan.spans.span_table import Spans, per_text
from mstxan.spans.steps import CONTEXT_STEP, Numbering, Stepped, Steps

_FEWEST_REPEATS = 3
_LEAST_COVERAGE = 0.8
"""Of the kernels, or of the annotated time. Sampling and copies may follow outside an iteration's span."""
_DIGITS = re.compile(r"\d+")
_PART_OF_A_PASS = re.compile(
    r"layer|block|micro|chunk|expert|stage|attn|attention|mlp|^(nccl|gloo|##)", re.IGNORECASE
)
"""These repeat within one iteration."""


@dataclass
class Batches(Table):
    """A row for each step of a serving engine."""

    step: Ints
    phase: Ints
    label: Ints
    """A checksum of its annotation, which the ranks of one engine share."""


@dataclass
class Iterations:
    batches: Batches
    name: str = ""
    """The annotation that was taken for the step, with N for its numbers. Empty if steps were recorded."""


def find_iterations(
    recording: Recording, stepped: Stepped, spans: Spans, are_markers: bool
) -> tuple[Stepped, Spans, Iterations | None]:
    """The steps, the spans, and what the steps ran. Without iterations, the first two are as they were."""
    strings = recording.strings
    is_engines = _is_engines(strings, spans)
    if stepped.numbering is not Numbering.NONE:
        if not is_engines.any() and not len(stepped.marker_ranges):
            return stepped, spans, None
        named_steps = stepped.marker_ranges.take(_is_engines(strings, stepped.marker_ranges))
        annotations = Spans.concat([spans.take(is_engines), named_steps])
        return stepped, spans, _of_steps(strings, stepped.steps, annotations)

    chosen = is_engines if is_engines.any() else _repeating(recording, spans, are_markers)
    rows = np.flatnonzero(chosen & (spans.end > spans.start) & (spans.start >= 0))
    rows = rows[outermost(np.zeros(len(rows), np.int64), spans.start[rows], spans.end[rows])]
    found = spans.take(rows)
    # Requests that are served side by side overlap, and so are no steps.
    if not len(found) or (found.start[1:] < found.end[:-1]).any():
        return stepped, spans, None
    if are_markers and _lies_in_another(found, spans.take(~chosen)):
        # Such as verl's `generate_sequences`, which is only a part of the step.
        return stepped, spans, None
    if len(found) == 1:
        # The whole capture is that step.
        return stepped, spans, Iterations(_batches(strings, np.array([MISSING]), found))

    steps = Steps(np.arange(len(found)), found.start, found.end)
    names, counts = np.unique(found.message, return_counts=True)
    iterations = Iterations(
        _batches(strings, steps.number, found), _family(strings.texts[names[counts.argmax()]])
    )
    spans = _as_one_marker(strings, spans, chosen, rows)
    return replace(stepped, steps=steps, numbering=Numbering.COUNTED), spans, iterations


def _is_engines(strings: Strings, spans: Spans) -> Mask:
    known: Mask = per_text(strings, spans.message, _is_engines_name) == 1
    return known


@lru_cache(maxsize=16_384)
def _is_engines_name(message: str) -> bool:
    """Remembered, as every rank has the same names."""
    return engine_phase(_name(message)) is not None


def _of_steps(strings: Strings, steps: Steps, annotations: Spans) -> Iterations | None:
    """Recorded steps have phases if each holds one iteration at most, and most hold one."""
    annotations = annotations.take(outermost(annotations.thread, annotations.start, annotations.end))
    row = steps.holding(annotations.start)
    in_own_step = (row >= 0) & (steps.number[row] != CONTEXT_STEP)
    annotations, row = annotations.take(in_own_step), row[in_own_step]
    own_steps = np.count_nonzero(steps.number != CONTEXT_STEP)
    if 2 * len(row) <= own_steps or np.bincount(row).max() > 1:
        return None
    return Iterations(_batches(strings, steps.number[row], annotations))


def _batches(strings: Strings, numbers: Ints, spans: Spans) -> Batches:
    def phase(text: str) -> int:
        found = (engine_phase(_name(text)), phase_in_words(_name(text)), Phase.ITERATION)
        return next(phase for phase in found if phase is not None)

    label = per_text(strings, spans.message, lambda text: zlib.crc32(text.encode("utf-8", "replace")))
    return Batches(numbers, per_text(strings, spans.message, phase), label)


def _repeating(recording: Recording, spans: Spans, are_markers: bool) -> Mask:
    """The outermost spans of an engine that is not known by name, if they hold nearly all the work."""
    strings = recording.strings
    is_outer = np.zeros(len(spans), bool)
    is_outer[outermost(spans.thread, spans.start, spans.end)] = True
    if np.count_nonzero(is_outer) < _FEWEST_REPEATS:
        return np.zeros(len(spans), bool)
    time = (spans.end - spans.start) * is_outer
    names_a_phase = (
        per_text(strings, spans.message, lambda text: phase_in_words(_name(text)) is not None) == 1
    )
    candidates: list[Mask] = [is_outer & names_a_phase]
    # A user who marks a loop by any other name has `--step-marker`.
    if not are_markers and len(recording.kernels):
        family = per_text(strings, spans.message, lambda text: strings.code(_family(text)))
        longest = int(np.bincount(family, time).argmax())
        if not _PART_OF_A_PASS.search(strings.texts[longest]):
            candidates.append(is_outer & (family == longest))

    for chosen in candidates:
        if (
            np.count_nonzero(chosen) >= _FEWEST_REPEATS
            and _coverage(recording, spans, chosen, time) >= _LEAST_COVERAGE
        ):
            return chosen
    return np.zeros(len(spans), bool)


def _coverage(recording: Recording, spans: Spans, chosen: Mask, time: Ints) -> float:
    """The chosen spans' share of the kernels' time, by their launches; without those, of all spans' time."""
    kernels = recording.kernels.take(recording.kernels.called >= 0)
    if not len(kernels):
        return float(time[chosen].sum() / max(time.sum(), 1))
    own = spans.take(chosen)
    inside = innermost(own.thread, own.start, own.end, kernels.thread, kernels.called) >= 0
    durations = kernels.end - kernels.start
    return float(durations[inside].sum() / max(durations.sum(), 1))


def _lies_in_another(inner: Spans, others: Spans) -> bool:
    around = innermost(others.thread, others.start, others.end, inner.thread, inner.start)
    return bool((others.end[around[around >= 0]] >= inner.end[around >= 0]).any())


def _as_one_marker(strings: Strings, spans: Spans, chosen: Mask, outer_rows: Ints) -> Spans:
    """Names that hold a batch's size would give each step a marker of its own, so they all become `step`."""
    has_numbers = chosen & (per_text(strings, spans.message, lambda text: bool(_DIGITS.search(text))) == 1)
    kept = ~has_numbers
    kept[outer_rows] = True
    return replace(spans, message=np.where(has_numbers, strings.code("step"), spans.message)).take(kept)


def _name(message: str) -> str:
    return parse_message(message).name


def _family(message: str) -> str:
    return _DIGITS.sub("N", _name(message))
