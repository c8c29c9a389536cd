"""Keeping a long export's columns in a temporary file, so that it can be read a stretch of time at once."""

from __future__ import annotations

import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedRandom
from typing import NamedTuple

import numpy as np

from mstxan.model.events import Events, Recording
from mstxan.model.table import MISSING, Ints
from mstxan.text import Message

EARLIEST, LATEST = int(np.iinfo(np.int64).min), int(np.iinfo(np.int64).max)
"""Between these lies every row, even one whose time is absurd."""
_FEWEST_BLOCK_ROWS = 4_096
"""Fewer rows wait for more, since each block costs a write and a read for each column."""


@dataclass(frozen=True)
class LongExport:
    """An export that a reader has opened to be read in parts. All parts share their `strings`."""

    steps: Events
    rows: int
    """About how many rows reading all of it would hold."""
    between: Callable[[int, int], Recording]
    """The rows that start between two moments, as if the capture held no others. It has all the steps."""
    problems: Sequence[Message]
    """Those of the file as a whole. A part has only the problems of its own rows."""
    spares_parsing: bool
    """Whether one part with all the rows is to be had much sooner than by reading the export afresh."""


class _Block(NamedTuple):
    offset: int
    rows: int
    lowest: int
    highest: int
    """With `lowest`, the range of its keys. Files are roughly in order, so most blocks can be skipped."""


class Spool:
    """Tables of int64 columns, added a block at a time and selected by one column, their key."""

    def __init__(self, file: BufferedRandom) -> None:
        self.rows = 0
        self._file = file
        self._size = 0
        self._blocks: dict[Hashable, list[_Block]] = defaultdict(list)
        self._names: dict[Hashable, list[str]] = {}
        """Each table's columns, the key first."""
        self._waiting: dict[Hashable, list[list[Ints]]] = defaultdict(list)
        self._waiting_rows: Counter[Hashable] = Counter()

    def add(self, table: Hashable, key: str, columns: Mapping[str, Ints]) -> None:
        names = self._names.setdefault(table, [key, *(name for name in columns if name != key)])
        count = len(columns[key])
        if not count:
            return
        self.rows += count
        self._waiting[table].append([columns[name] for name in names])
        self._waiting_rows[table] += count
        if self._waiting_rows[table] >= _FEWEST_BLOCK_ROWS:
            self._write_waiting(table)

    def clear(self, table: Hashable) -> None:
        for by_table in (self._blocks, self._waiting, self._waiting_rows):
            by_table.pop(table, None)

    def tables(self) -> list[Hashable]:
        return list(self._names)

    def between(self, table: Hashable, lowest: int, highest: int) -> dict[str, Ints]:
        """The rows whose keys lie in this range, in the order in which they were added."""
        return self._rows(table, self._overlapping(table, lowest, highest), lowest, highest)

    def among(self, table: Hashable, wanted: Ints) -> dict[str, Ints]:
        """At least the rows that have one of these keys. A MISSING key is not wanted."""
        wanted = wanted[wanted != MISSING]
        lowest, highest = int(wanted.min(initial=LATEST)), int(wanted.max(initial=EARLIEST))
        blocks = [
            block
            for block in self._overlapping(table, lowest, highest)
            if ((wanted >= block.lowest) & (wanted <= block.highest)).any()
        ]
        return self._rows(table, blocks, lowest, highest)

    def _overlapping(self, table: Hashable, lowest: int, highest: int) -> list[_Block]:
        self._write_waiting(table)
        return [block for block in self._blocks[table] if block.lowest <= highest and block.highest >= lowest]

    def _write_waiting(self, table: Hashable) -> None:
        if not self._waiting_rows.pop(table, 0):
            return
        pieces = zip(*self._waiting.pop(table), strict=True)
        columns = [np.concatenate(own) if len(own) > 1 else np.ascontiguousarray(own[0]) for own in pieces]
        self._file.seek(self._size)
        self._file.writelines(column.data for column in columns)
        keys = columns[0]
        self._blocks[table].append(_Block(self._size, len(keys), int(keys.min()), int(keys.max())))
        self._size = self._file.tell()

    def _rows(self, table: Hashable, blocks: list[_Block], lowest: int, highest: int) -> dict[str, Ints]:
        names = self._names.get(table, [])
        chosen = [self._rows_within(block, lowest, highest) for block in blocks]
        columns = {name: np.empty(sum(map(len, chosen)), np.int64) for name in names}
        filled = 0
        for block, rows in zip(blocks, chosen, strict=True):
            for place, column in enumerate(columns.values()):
                self._copy(block, place, rows, column[filled : filled + len(rows)])
            filled += len(rows)
        return columns

    def _rows_within(self, block: _Block, lowest: int, highest: int) -> range | Ints:
        if lowest <= block.lowest and block.highest <= highest:
            return range(block.rows)
        keys = np.empty(block.rows, np.int64)
        self._copy(block, 0, range(block.rows), keys)
        return np.flatnonzero((keys >= lowest) & (keys <= highest))

    def _copy(self, block: _Block, column: int, rows: range | Ints, target: Ints) -> None:
        """Reads only from the first of the rows to the last, and straight into place if that is all."""
        if not len(rows):
            return
        first, last = int(rows[0]), int(rows[-1])
        has_gaps = last - first >= len(rows)
        values = np.empty(last - first + 1, np.int64) if has_gaps else target
        self._file.seek(block.offset + values.itemsize * (column * block.rows + first))
        self._file.readinto(values.data)
        if has_gaps:
            target[:] = values[np.subtract(rows, first)]


@contextmanager
def open_spool() -> Iterator[Spool]:
    # The file has no name, so it is gone even if the process is killed.
    with tempfile.TemporaryFile(prefix="mstxan-") as file:
        yield Spool(file)
