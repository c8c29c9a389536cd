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

_RUN = re.compile(r"(-?[0-9]{1,18})(?:-([0-9]{1,18}))?")


@dataclass(frozen=True)
class Numbers:
    runs: tuple[tuple[int, int], ...]

    @classmethod
    def parse(cls, given: str | int | Iterable[int], option: str) -> Numbers:
        if isinstance(given, Iterable) and not isinstance(given, str):
            given = numbers_text(given, most=None)
        # A Chinese keyboard types full-width digits and commas.
        text = unicodedata.normalize("NFKC", str(given)).replace("、", ",")
        text = re.sub(r"(?<=\d)\s*[-~–]\s*(?=\d)", "-", text.strip("[] "))
        matches = [_RUN.fullmatch(piece) for piece in re.split(r"[,;\s]+", text) if piece]
        runs = tuple((int(match[1]), int(match[2] or match[1])) for match in matches if match)
        if not runs or len(runs) < len(matches) or any(first > last for first, last in runs):
            raise MstxanError(Message("options.numbers", option=option, given=given))
        return cls(runs)

    def holds(self, numbers: Ints) -> Mask:
        firsts, lasts = np.array(sorted(self.runs)).T
        latest = np.searchsorted(firsts, numbers, "right") - 1
        found: Mask = (latest >= 0) & (numbers <= np.maximum.accumulate(lasts)[latest])
        return found

    def __contains__(self, number: int) -> bool:
        return any(first <= number <= last for first, last in self.runs)

    def __str__(self) -> str:
        return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in self.runs)
