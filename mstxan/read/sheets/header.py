"""Finding a table's header row and delimiter among whatever people put above it."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

DEEPEST_LINE = 200
"""The last line on which a header is looked for."""
_DELIMITERS = ",;\t|"
_WIDEST_HEADER = 100_000
"""Under the `csv` module's limit for a cell, so that a huge line cannot make it fail."""
_EXCEL_DELIMITER_LINE = re.compile(r'"?sep=(.)', re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    cells: list[str]
    delimiter: str
    line: int

    @cached_property
    def keys(self) -> list[str]:
        return [column_key(cell) for cell in self.cells]

    @cached_property
    def padded(self) -> bool:
        """Whether the writer put spaces around cells, which are then no part of any text."""
        return any(cell != cell.strip() for cell in self.cells)

    @cached_property
    def longest_name(self) -> str:
        """Text that lacks this cannot hold the header again, which is quick to check."""
        return max(self.cells, key=len).strip()

    def has_same_columns(self, cells: Iterable[str]) -> bool:
        """Whether a row names the same columns, in any order."""
        other_keys = {column_key(cell) for cell in cells}
        return other_keys - {""} == set(self.keys) - {""}


def column_key(name: str) -> str:
    """What is left of a column's name when case, spaces and punctuation do not count."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    letters_and_digits = "".join(filter(str.isalnum, folded))
    return letters_and_digits.replace("μ", "u")


def find_header(lines: Iterable[str], names: Collection[str], least: int = 1) -> Header | None:
    """The first line with `least` of these column names. No line after it is consumed."""
    wanted = {column_key(name) for name in names}

    def wanted_columns(header: Header) -> int:
        return len(wanted.intersection(header.keys))

    delimiters = _DELIMITERS
    for number, line in enumerate(islice(lines, DEEPEST_LINE), 1):
        text = line[:_WIDEST_HEADER].replace("\0", "").strip("\ufeff\r\n")
        if stated := _EXCEL_DELIMITER_LINE.match(text):
            if stated[1].isascii() and stated[1] not in '"\r\n':
                delimiters = stated[1]
            continue
        candidates = [Header(_split(text, delimiter), delimiter, number) for delimiter in delimiters]
        best = max(candidates, key=wanted_columns)
        if wanted_columns(best) >= least:
            return best
    return None


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter), [])
