"""The vendor's `mark_stats.csv` in our terms.

Its names stay, as `layer_0` may be a marker's real name or the first call of `layer`. Only what is certain
changes: step ranges become steps, and messages that are dicts become their names.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from fractions import Fraction

import numpy as np
import pandas as pd

from mstxan.model.messages import parse_message, plugin_step, profiler_step
from mstxan.model.run import COMMUNICATION, LAYERS
from mstxan.text import Message

_NUMBERED_CALL = re.compile(r"(?P<stem>.*)_(?P<number>0|[1-9]\d{0,8})", re.DOTALL)
"""The vendor numbers a name that occurs several times in a step: `layer_0`, `layer_1` and so on."""
_PATH_PART = re.compile(r"(\{.*?\}(?:_\d+)?|.*?)(?:::|\Z)", re.DOTALL)
"""A `::` inside a dict is part of one message."""


def from_vendor(marks: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame | None, list[Message]]:
    """The rows of markers, those of steps if it has step ranges, and notes on what was changed."""
    notes = [Message("sheet.vendor_names")]
    # The vendor writes 0 for a layer that it did not measure, and subtracts a missing time as 0.
    unmeasured = marks[list(LAYERS)] < 0
    unmeasured[["framework", "device"]] |= marks[["framework", "device"]] == 0
    if unmeasured.any(axis=None):
        notes.append(Message("sheet.vendor_zeros"))
        blanked = {layer: marks[layer].mask(unmeasured[layer]) for layer in LAYERS}
        marks = marks.assign(**blanked)
    marks, steps = _without_steps(marks)
    return _with_parents(marks), steps, notes


def _without_steps(marks: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Take step ranges out of the rows and of the names, where they would keep steps from comparing."""
    codes = marks["name"].cat.codes.to_numpy()
    splits = [_split_step(name) for name in marks["name"].cat.categories]
    step_in_name = np.array([step for step, _ in splits])[codes]
    rest_of_name = pd.Categorical([rest for _, rest in splits]).take(codes)
    is_step = (step_in_name >= 0) & np.asarray(rest_of_name == "")
    if not is_step.any() or is_step.all():
        return marks, None

    # A capture with no table of steps has every span in step 0.
    step = marks["step"] if marks["step"].any() else step_in_name
    marks = marks.assign(name=rest_of_name, step=step)
    steps = marks.assign(step=step_in_name, duration=marks["cann"], stage=-1, device=-1)
    return marks[~is_step], steps[is_step]


def _split_step(name: str) -> tuple[int, str]:
    """`step 3::forward` gives 3 and `forward`. A name outside any step range gives -1 and itself."""
    outermost, _, rest = name.partition("::")
    step = max(profiler_step(outermost), plugin_step(outermost))
    return step, (rest if step >= 0 else name)


def _with_parents(marks: pd.DataFrame) -> pd.DataFrame:
    """The rows with our names, and with the `parent` and `domain` that the vendor's names imply."""
    names = marks["name"].cat.categories
    codes = marks["name"].cat.codes.to_numpy()
    counts = np.bincount(codes, minlength=len(names)).tolist()
    nesting = _VendorNesting({name: count for name, count in zip(names, counts, strict=True) if count})

    per_name = pd.DataFrame(map(nesting.describe, names), columns=["name", "parent", "domain"], dtype=object)
    per_row = per_name.astype("category").take(codes).set_index(marks.index)
    return marks.assign(name=per_row["name"], parent=per_row["parent"], domain=per_row["domain"])


class _VendorNesting:
    """Which name encloses which. The vendor's names are paths, with a number only on the last part."""

    def __init__(self, row_counts: dict[str, int]) -> None:
        self._row_counts = Counter(row_counts)
        numbered = [match for match in map(_NUMBERED_CALL.fullmatch, row_counts) if match]
        self._calls: dict[str, list[str]] = defaultdict(list)
        """For each stem, its numbered calls in order."""
        for match in sorted(numbered, key=lambda match: int(match["number"])):
            self._calls[match["stem"]].append(match[0])
        self._progress: dict[str, Fraction] = {}
        """For each numbered call, the share of its stem's calls that come before it."""
        for calls in self._calls.values():
            for position, name in enumerate(calls):
                self._progress[name] = Fraction(position, len(calls))

    def describe(self, name: str) -> tuple[str, str, str]:
        """Its name, `Parent` cell and domain."""
        outer_names = []
        outer = name
        while outer := self._parent(outer):
            outer_name, _ = _name_and_domain(outer)
            outer_names.append(outer_name)
        own_name, domain = _name_and_domain(name)
        return own_name, "::".join(reversed(outer_names)), domain

    def _parent(self, name: str) -> str:
        """The nearest enclosing name that has rows, or nothing."""
        outer = name
        while "::" in outer:
            outer = outer.rpartition("::")[0]
            calls = self._calls.get(outer)
            if calls and self._row_counts[calls[0]] > self._row_counts[outer]:
                # The vendor does not say which call of `outer` held this one, but both are numbered in time.
                return calls[int(self._progress.get(name, 0) * len(calls))]
            if self._row_counts[outer]:
                return outer
        return ""


def _name_and_domain(vendor_name: str) -> tuple[str, str]:
    parts = [match[1] for match in _PATH_PART.finditer(vendor_name) if match[0]]
    *outer_parts, last_part = parts or [""]
    numbered = _NUMBERED_CALL.fullmatch(last_part)
    stem = numbered["stem"] if numbered else last_part
    meaning = parse_message(stem)
    if meaning.is_collective:
        return meaning.name, COMMUNICATION

    # Plain text keeps its number, which may be part of its real name. A dict cannot end in one.
    is_plain_text = meaning.name == stem
    own_name = last_part if is_plain_text else meaning.name
    outer_names = [parse_message(part).name for part in outer_parts]
    return "::".join([*outer_names, own_name]), "default"
