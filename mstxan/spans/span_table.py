"""The span table, and the choices that shape it."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from mstxan.model.table import Floats, Ints, Strings, Table


@dataclass(frozen=True)
class SpanOptions:
    names: str = "own"
    spans_from: str = "auto"
    step_marker: re.Pattern[str] | None = None
    renames: tuple[tuple[re.Pattern[str], str], ...] = ()


class Origin(IntEnum):
    HOST_ONLY = 0
    """A marker that was given no stream, and so has no device time."""
    STREAMED = 1
    """A marker that was given a stream."""
    STAND_IN = 2
    """No marker, but something that serves as one, such as an annotation or an exported collective."""


@dataclass
class Spans(Table):
    """A row per call of a marker. `message`, `name`, `domain` and `group` are codes of `Strings`."""

    event: Ints
    """Its row of `Recording.events`, if it has one."""
    message: Ints
    name: Ints
    domain: Ints
    origin: Ints
    paired: Ints
    """1 for a pair of marks, whose message is their `X`."""
    lost: Ints
    """1 for a stand-in whose device records were lost."""
    thread: Ints
    """The caller, where that is known."""
    start: Ints
    """With `end`, its place on the caller's thread. Estimated if records were lost, so only for ordering."""
    end: Ints
    placed: Ints
    """The moment that decides its step."""
    framework_start: Ints
    framework_end: Ints
    cann_start: Ints
    cann_end: Ints
    device_start: Ints
    device_end: Ints
    device_time: Ints
    """Summed over replays, so not always end minus start."""
    device: Ints
    group: Ints
    elements: Ints

    def durations(self) -> tuple[Floats, Floats, Floats]:
        """Framework, CANN and Device time."""
        return (
            elapsed(self.framework_start, self.framework_end),
            elapsed(self.cann_start, self.cann_end),
            np.where(self.device_time >= 0, self.device_time, np.nan),
        )


def elapsed(start: Ints, end: Ints) -> Floats:
    """NaN where an end is missing, or where time runs backwards."""
    is_measured = (start >= 0) & (end >= start)
    return np.where(is_measured, end - start, np.nan)


def per_text(strings: Strings, codes: Ints, function: Callable[[str], int]) -> Ints:
    """`function(text)` for every row, called once per distinct text."""
    (distinct,) = np.bincount(codes).nonzero()
    answers = np.zeros(len(strings.texts), np.int64)
    answers[distinct] = [function(strings.texts[code]) for code in distinct.tolist()]
    return answers[codes]
