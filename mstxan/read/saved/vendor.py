"""The vendor's `mark_stats.csv` in our terms.

Its names stay, as `layer_0` may be a marker's real name or the first call of `layer`. Only what is certain
changes: step ranges become steps, and messages that are dicts become their names.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from mstxan.model.messages import parse_message, plugin_step, profiler_step
from mstxan.model.run import COMMUNICATION, LAYERS
from mstxan.text import Message

_REPEAT = re.compile(r"(.*)_(0|[1-9]\d{0,8})", re.DOTALL)
# A `::` inside a dict is part of one message.
_SEGMENT = re.compile(r"(\{.*?\}(?:_\d+)?|.*?)(?:::|\Z)", re.DOTALL)


def from_vendor(marks: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame | None, list[Message]]:
    """The rows of markers, those of steps if it has step ranges, and notes on what was changed."""
    notes = [Message("sheet.vendor_names")]
    # The vendor writes 0 for a layer that it did not measure, and subtracts a missing time as 0.
    unmeasured = marks[list(LAYERS)] < 0
    unmeasured[["framework", "device"]] |= marks[["framework", "device"]] == 0
    if unmeasured.any(axis=None):
        notes.append(Message("sheet.vendor_zeros"))
        marks = marks.assign(**{layer: marks[layer].mask(unmeasured[layer]) for layer in LAYERS})
    marks, steps = _without_steps(marks)
    names = marks["name"].cat.categories
    codes = marks["name"].cat.codes.to_numpy()
    tree = _Tree(+Counter(dict(zip(names, np.bincount(codes, minlength=len(names)).tolist(), strict=True))))
    described = pd.DataFrame(map(tree.describe, names), columns=["name", "parent", "domain"], dtype=object)
    rows = described.astype("category").take(codes).set_index(marks.index)
    return marks.assign(**{str(column): rows[column] for column in rows}), steps, notes


def _without_steps(marks: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Take step ranges out of the rows and of the names, where they would keep steps from comparing."""
    codes = marks["name"].cat.codes.to_numpy()
    parts = [_split_step(name) for name in marks["name"].cat.categories]
    number = np.array([number for number, _ in parts])[codes]
    inner = pd.Categorical([name for _, name in parts]).take(codes)
    is_step = (number >= 0) & np.asarray(inner == "")
    if not is_step.any() or is_step.all():
        return marks, None
    # A capture with no table of steps has every span in step 0.
    step = marks["step"] if marks["step"].any() else number
    marks = marks.assign(name=inner, step=step)
    steps = marks.assign(step=number, duration=marks["cann"], stage=-1, device=-1)
    return marks[~is_step], steps[is_step]


def _split_step(name: str) -> tuple[int, str]:
    outermost, _, inner = name.partition("::")
    number = max(profiler_step(outermost), plugin_step(outermost))
    return number, inner if number >= 0 else name


class _Tree:
    def __init__(self, rows: Counter[str]) -> None:
        self._rows = rows
        self._calls: dict[str, list[str]] = defaultdict(list)
        """For each name, its numbered calls in order."""
        for stem, _, name in sorted((m[1], int(m[2]), m[0]) for m in map(_REPEAT.fullmatch, rows) if m):
            self._calls[stem].append(name)
        self._share = {name: i / len(calls) for calls in self._calls.values() for i, name in enumerate(calls)}

    def describe(self, name: str) -> tuple[str, str, str]:
        """Its name, `Parent` cell and domain."""
        chain = []
        outer = name
        while outer := self._parent(outer):
            chain.append(_named(outer)[0])
        shown, domain = _named(name)
        return shown, "::".join(reversed(chain)), domain

    def _parent(self, name: str) -> str:
        outer = name
        while "::" in outer:
            outer = outer.rpartition("::")[0]
            calls = self._calls.get(outer)
            if calls and self._rows[calls[0]] > self._rows[outer]:
                # The vendor does not say which call of `outer` held this one, but both are numbered in time.
                return calls[int(self._share.get(name, 0) * len(calls) + 1e-9)]
            if self._rows[outer]:
                return outer
        return ""


def _named(name: str) -> tuple[str, str]:
    *outer, last = [match[1] for match in _SEGMENT.finditer(name) if match[0]] or [""]
    stem = repeat[1] if (repeat := _REPEAT.fullmatch(last)) else last
    meaning = parse_message(stem)
    if meaning.is_collective:
        return meaning.name, COMMUNICATION
    shown = [parse_message(part).name for part in outer]
    return "::".join([*shown, last if meaning.name == stem else meaning.name]), "default"
