"""Feeding lines to `csv.reader` so that it can go back after a quote that never closes."""

from __future__ import annotations

import io
from collections.abc import Callable


class LineFeed:
    """Gives `csv.reader` the lines of a batch, and more from the file while a quoted cell goes on.

    Setting `position` back makes the reader see lines again.
    """

    def __init__(self, text: str, read_more: Callable[[], str]) -> None:
        self.lines = io.StringIO(text, newline="").readlines()
        self.position = 0
        self._read_more = read_more

    def __iter__(self) -> LineFeed:
        return self

    def __next__(self) -> str:
        self.position += 1
        if self.position > len(self.lines):
            line = self._read_more()
            if not line:
                raise StopIteration
            self.lines.append(line)
        return self.lines[self.position - 1].replace("\0", "").rstrip("\x1a")

    def left_quote_open(self, first: int) -> bool:
        """Whether the record from line `first` ran off the file's end, or on into another row's quote."""
        if self.position > len(self.lines):
            return True
        if self.position == first + 1:
            return False
        quotes = sum(line.count('"') for line in self.lines[first : self.position])
        return quotes % 2 == 1
