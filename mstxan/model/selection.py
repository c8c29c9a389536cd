"""A set of ranks or steps as users write it: `0-7,12`."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mstxan.errors import MstxanError
from mstxan.model.table import Ints, Mask
from mstxan.text import Message, numbers_text

_RUN = re.compile(r"(?P<first>-?[0-9]{1,18})(?:-(?P<last>[0-9]{1,18}))?")
_SEPARATOR = re.compile(r"[,;、\s]+")
_DASH_BETWEEN_NUMBERS = re.compile(r"(?<=\d)\s*[-~–]\s*(?=\d)")


@dataclass(frozen=True)
class Numbers:
    runs: tuple[tuple[int, int], ...]
    """The first and last number of each run. Runs may overlap, and are in no order."""

    @classmethod
    def parse(cls, given: str | int | Iterable[int], option: str) -> Numbers:
        if isinstance(given, Iterable) and not isinstance(given, str):
            given = numbers_text(given, most=None)
        # A Chinese keyboard types full-width digits and commas.
        text = unicodedata.normalize("NFKC", str(given)).strip("[] ")
        text = _DASH_BETWEEN_NUMBERS.sub("-", text)
        pieces = [piece for piece in _SEPARATOR.split(text) if piece]
        runs = tuple(run for run in map(_parse_run, pieces) if run)
        if not runs or len(runs) < len(pieces):
            raise MstxanError(Message("options.numbers", option=option, given=given))
        return cls(runs)

    def holds(self, numbers: Ints) -> Mask:
        firsts, lasts = np.array(sorted(self.runs)).T
        highest_so_far = np.maximum.accumulate(lasts)
        last_begun = np.searchsorted(firsts, numbers, "right") - 1
        is_held: Mask = (last_begun >= 0) & (numbers <= highest_so_far[last_begun])
        return is_held

    def __contains__(self, number: int) -> bool:
        return any(first <= number <= last for first, last in self.runs)

    def __str__(self) -> str:
        return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in self.runs)


def _parse_run(piece: str) -> tuple[int, int] | None:
    match = _RUN.fullmatch(piece)
    if not match:
        return None
    first = int(match["first"])
    last = int(match["last"] or first)
    return (first, last) if first <= last else None
