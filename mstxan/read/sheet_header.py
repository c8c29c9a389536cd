"""Finding a table's header row and delimiter among whatever people put above it."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass

DEEPEST_LINE = 200
_DELIMITERS = ",;\t|"
_WIDEST_HEADER = 100_000


@dataclass(frozen=True)
class Header:
    cells: list[str]
    delimiter: str
    line: int

    @property
    def keys(self) -> list[str]:
        return [column_key(cell) for cell in self.cells]

    @property
    def padded(self) -> bool:
        """Whether the writer put spaces around cells, which are then no part of any text."""
        return any(cell != cell.strip() for cell in self.cells)


def column_key(name: str) -> str:
    """What is left of a column's name when case, spaces and punctuation do not count."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold())).replace("μ", "u")


def find_header(lines: Iterable[str], names: Collection[str], least: int = 1) -> Header | None:
    """The first line with `least` of these column names. No line after it is consumed."""
    wanted = {column_key(name) for name in names}
    delimiters = _DELIMITERS
    for number, line in zip(range(1, DEEPEST_LINE + 1), lines, strict=False):
        text = line[:_WIDEST_HEADER].replace("\0", "").strip("\ufeff\r\n")
        if stated := re.match(r'"?sep=(.)', text, re.IGNORECASE):
            delimiters = stated[1] if stated[1].isascii() and stated[1] not in '"\r\n' else delimiters
            continue
        splits = [Header(next(csv.reader([text], delimiter=d), []), d, number) for d in delimiters]
        best = max(splits, key=lambda header: len(wanted.intersection(header.keys)))
        if len(wanted.intersection(best.keys)) >= least:
            return best
    return None
