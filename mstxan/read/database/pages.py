"""The pages of a SQLite table, read straight from the file (https://sqlite.org/fileformat2.html).

SQLite hands over one value at a time, which is most of the cost of analysing a large capture. numpy decodes
thousands of rows at once. Only what profilers usually write is decoded here: anything else, and all damage,
raises `Unusual` and is left to SQLite.
"""

from __future__ import annotations

from collections.abc import Iterator
from io import RawIOBase
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mstxan.model.table import Ints

Bytes = NDArray[np.uint8]
Offsets = NDArray[np.uint16]

LONGEST_ROW = 445
"""In the smallest pages that SQLite allows, a longer row continues on another page."""
_MARGIN = 512
"""Spare bytes after some pages, so that the longest row's worth can be read from any byte of them."""
_BATCH_BYTES = 2 << 20
_INTERIOR, _LEAF = 5, 13
_HEADER_BYTES = {_INTERIOR: 12, _LEAF: 8}
_CELL_COUNT_AT, _LAST_CHILD_AT = 3, 8
_SMALLEST_CELL = 4


class Cells(NamedTuple):
    """The rows in some pages."""

    data: Bytes
    starts: Ints
    """Where each is in the data."""
    room: Offsets
    """The bytes from there to its page's end."""


class Unusual(Exception):
    """These pages are for SQLite to read."""


def require(condition: object) -> None:
    if not condition:
        raise Unusual


def words(data: Bytes, dtype: str) -> NDArray[Any]:
    """The word that begins at each byte, without a copy."""
    return np.ndarray(len(data) - np.dtype(dtype).itemsize + 1, dtype, data, strides=(1,))


class PageFile:
    def __init__(self, file: RawIOBase, page_size: int, page_count: int) -> None:
        self._file = file
        self._page_size = page_size
        self._page_count = page_count

    def rows(self, root: int) -> Iterator[Cells]:
        """A table's rows, in batches."""
        leaves = self._leaves(root)
        size = max(_BATCH_BYTES // self._page_size, 1)
        for first in range(0, len(leaves), size):
            yield self._cells(self._read(leaves[first : first + size]))

    def rough_row_count(self, root: int) -> int:
        """As if all pages of a level were as full as its first."""
        page, leaves = self._read([root]), 1
        while page[0] == _INTERIOR:
            children = self._children(page)
            page, leaves = self._read(children[:1]), leaves * len(children)
            require(leaves < self._page_count**2)  # A damaged tree may lead in a circle.
        return leaves * _cell_count(page)

    def _leaves(self, root: int) -> list[int]:
        """The numbers of the pages that hold the rows, in the rows' order. All are equally deep."""
        level = [root]
        while self._read(level[:1])[0] == _INTERIOR:
            children: list[int] = []
            for number in level:
                children += self._children(self._read([number]))
                require(len(children) < self._page_count)  # As above.
            level = children
        return level

    def _children(self, page: Bytes) -> list[int]:
        """At least two. Each cell begins with a child's number, and the last child's is in the header."""
        count = _cell_count(page)
        require(page[0] == _INTERIOR and 0 < count * (2 + _SMALLEST_CELL) < self._page_size)
        offsets = np.frombuffer(page, ">u2", count, _HEADER_BYTES[_INTERIOR])
        self._require_within_page(offsets, _INTERIOR)
        numbers = words(page, ">u4")
        return [*numbers[offsets].tolist(), int(numbers[_LAST_CHILD_AT])]

    def _cells(self, data: Bytes) -> Cells:
        starts = np.arange(0, len(data) - _MARGIN, self._page_size)
        require((data[starts] == _LEAF).all())
        counts = words(data, ">u2")[starts + _CELL_COUNT_AT].astype(np.int64)
        most = int(counts.max())
        require(counts.min() > 0 and most * (2 + _SMALLEST_CELL) < self._page_size)

        # After its header, a page lists its cells' offsets in two bytes each.
        pages = data[:-_MARGIN].view(">u2").reshape(len(starts), -1)
        listed = pages[:, _HEADER_BYTES[_LEAF] // 2 :][:, :most].astype(np.uint16)
        offsets = listed[np.arange(most, dtype=np.uint16) < counts.astype(np.uint16)[:, None]]
        self._require_within_page(offsets, _LEAF)
        room = (self._page_size - 1) - offsets + 1  # The largest page's size does not fit in 16 bits.
        return Cells(data, starts.repeat(counts) + offsets, room)

    def _require_within_page(self, offsets: Offsets, kind: int) -> None:
        require(offsets.min() > _HEADER_BYTES[kind] and offsets.max() <= self._page_size - _SMALLEST_CELL)

    def _read(self, numbers: list[int]) -> Bytes:
        """These pages end to end. Neighbours in the file are read in one call."""
        # The first page has the file's header and the schema.
        require(min(numbers) > 1 and max(numbers) <= self._page_count)
        size = self._page_size
        data = np.empty(len(numbers) * size + _MARGIN, np.uint8)
        data[-_MARGIN:] = 0
        pages = data[:-_MARGIN].data
        firsts = [
            place for place, number in enumerate(numbers) if not place or number != numbers[place - 1] + 1
        ]
        for first, following in zip(firsts, [*firsts[1:], len(numbers)], strict=True):
            self._file.seek((numbers[first] - 1) * size)
            run = pages[first * size : following * size]
            require(self._file.readinto(run) == len(run))
        return data


def _cell_count(page: Bytes) -> int:
    return int.from_bytes(page[_CELL_COUNT_AT : _CELL_COUNT_AT + 2].tobytes(), "big")
