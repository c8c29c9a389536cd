"""The pages of a SQLite table, read straight from the file (https://sqlite.org/fileformat2.html).

SQLite hands over one value at a time, which is most of the cost of analysing a large capture. numpy decodes
thousands of rows at once. Only what profilers usually write is decoded here: anything else, and all damage,
raises `Unusual` and is left to SQLite.
"""

from __future__ import annotations

from collections.abc import Iterator
from io import RawIOBase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mstxan.model.table import Ints

Bytes = NDArray[np.uint8]

LONGEST_ROW = 445
"""In the smallest pages that SQLite allows, a longer row continues on another page."""
_MARGIN = 512
"""Spare bytes after some pages, so that the longest row's worth can be read from any byte of them."""
_BATCH_BYTES = 2 << 20
_INTERIOR, _LEAF = 5, 13
_HEADER_BYTES = {_INTERIOR: 12, _LEAF: 8}
_CELL_COUNT_AT, _LAST_CHILD_AT = 3, 8
_SMALLEST_CELL = 4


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

    def rows(self, root: int) -> Iterator[tuple[Bytes, Ints, Ints]]:
        """A table's rows in batches: some bytes, where each row starts in them, and where its page ends."""
        for numbers in self._in_batches(self._leaves(root)):
            data = self._read(numbers)
            cells, counts = self._cells(data, _LEAF)
            yield data, cells, np.repeat(self._page_starts(data) + self._page_size, counts)

    def _leaves(self, root: int) -> Ints:
        """The numbers of the pages that hold the rows, in the rows' order. All are equally deep."""
        level, seen = np.array([root]), 0
        while self._read(level[:1])[0] == _INTERIOR:
            children = []
            for numbers in self._in_batches(level):
                children.append(self._children(self._read(numbers)))
                seen += len(children[-1])
                require(seen < self._page_count)  # A damaged tree may lead in a circle.
            level = np.concatenate(children)
        return level

    def _children(self, data: Bytes) -> Ints:
        """Each cell begins with a child's number, and the last child's is in the page's header."""
        cells, counts = self._cells(data, _INTERIOR)
        places = np.insert(cells, np.cumsum(counts), self._page_starts(data) + _LAST_CHILD_AT)
        return words(data, ">u4")[places].astype(np.int64)

    def _cells(self, data: Bytes, kind: int) -> tuple[Ints, Ints]:
        """Where the cells of all these pages start, and how many each page has."""
        starts = self._page_starts(data)
        require((data[starts] == kind).all())
        counts = words(data, ">u2")[starts + _CELL_COUNT_AT].astype(np.int64)
        require(counts.min() > 0 and counts.max() * (2 + _SMALLEST_CELL) < self._page_size)

        # After its header, a page lists its cells' offsets in two bytes each.
        pages = data[:-_MARGIN].view(">u2").reshape(len(starts), -1)
        listed = pages[:, _HEADER_BYTES[kind] // 2 :][:, : counts.max()]
        offsets = listed[np.arange(counts.max()) < counts[:, None]].astype(np.int64)
        require(offsets.min() > _HEADER_BYTES[kind] and offsets.max() <= self._page_size - _SMALLEST_CELL)
        return np.repeat(starts, counts) + offsets, counts

    def _page_starts(self, data: Bytes) -> Ints:
        return np.arange(0, len(data) - _MARGIN, self._page_size)

    def _in_batches(self, numbers: Ints) -> Iterator[Ints]:
        size = max(_BATCH_BYTES // self._page_size, 1)
        return (numbers[first : first + size] for first in range(0, len(numbers), size))

    def _read(self, numbers: Ints) -> Bytes:
        """These pages end to end. Neighbours in the file are read in one call."""
        # The first page has the file's header and the schema.
        require(numbers.min() > 1 and numbers.max() <= self._page_count)
        size = self._page_size
        data = np.empty(len(numbers) * size + _MARGIN, np.uint8)
        data[-_MARGIN:] = 0
        pages = data[:-_MARGIN].data
        firsts = np.flatnonzero(np.diff(numbers, prepend=-1) != 1).tolist()
        for first, following in zip(firsts, [*firsts[1:], len(numbers)], strict=True):
            self._file.seek((int(numbers[first]) - 1) * size)
            run = pages[first * size : following * size]
            require(self._file.readinto(run) == len(run))
        return data
