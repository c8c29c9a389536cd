"""Columns of whole numbers from the rows in a SQLite table's pages.

A row is its length, its rowid, a header with a serial type for each column, and then the values.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstxan.model.table import MISSING, Ints
from mstxan.read.database.pages import LONGEST_ROW, Bytes, Unusual, require, words
from mstxan.read.digits import MOST_DIGITS, decimal_numbers

# Serial types. 0 is NULL, and 1 to 4 are integers of as many bytes. From 12, blobs are even and texts odd.
_SIX_BYTES, _FLOAT, _ZERO, _ONE = 5, 7, 8, 9
_SIZES = np.array([0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0, *(np.arange(256 - 12) // 2)], np.uint16)
_CONTINUES = 0x80
"""Set in every byte of a varint but its last."""
_SEVEN_BITS = 0x7F
_LONGEST_VARINT = 8
_WORD = 8


@dataclass
class Records:
    data: Bytes
    rowid_at: Ints
    bodies: Bytes
    """By row, its header and values, and then some bytes that are not its own."""
    types: Bytes
    """With `offsets` into the bodies, by column and then by row."""
    offsets: NDArray[np.uint16]

    @classmethod
    def parse(cls, data: Bytes, starts: Ints, page_ends: Ints, columns: int) -> Records:
        """The rows that start at these places, as far as their first so many columns."""
        length, rowid_at = _varints(data, starts)
        header_at = _after_varints(data, rowid_at)
        longest = int(length.max())
        require(columns < longest <= LONGEST_ROW and (header_at + length <= page_ends).all())

        bodies = _slices(data, header_at, longest + _WORD)
        headers = np.ascontiguousarray(bodies[:, : 1 + columns].T)
        header_size, types = headers[0], headers[1:]
        # A long text's type takes two bytes. A row from before a column was added has no type for it.
        require(headers.max() < _CONTINUES and header_size.min() > columns)

        offsets = np.empty(headers.shape, np.uint16)
        offsets[0] = header_size
        for column, sizes in enumerate(map(_sizes, types)):
            np.add(offsets[column], sizes, out=offsets[column + 1])
        unread = length.astype(np.int16) - offsets[-1].view(np.int16)
        has_more_columns = header_size > 1 + columns
        require(unread.min() >= 0 and (has_more_columns | (unread == 0)).all())
        return cls(data, rowid_at, bodies, types, offsets)

    def __len__(self) -> int:
        return len(self.rowid_at)

    def take(self, rows: Ints, columns: int) -> Records:
        """Some rows, as far as their first so many columns."""
        types = self.types[:columns].take(rows, axis=1)
        offsets = self.offsets[: columns + 1].take(rows, axis=1)
        return Records(self.data, self.rowid_at[rows], self.bodies.take(rows, axis=0), types, offsets)

    def keys(self, column: int) -> Ints:
        """An INTEGER PRIMARY KEY is stored as NULL, since it is the rowid."""
        require(not self.types[column].any())
        return _varints(self.data, self.rowid_at)[0]

    def integers(self, column: int) -> Ints:
        """As SQLite's CAST gives them, with MISSING for NULL."""
        types = self.types[column]
        starts, ends = self.offsets[column : column + 2]
        sizes = ends - starts
        lowest, highest = int(types.min()), int(types.max())
        if highest > _ONE:
            require(lowest == highest and highest % 2 == 1)
            return self._from_digits(starts, int(sizes[0]))
        require(highest < _FLOAT or _FLOAT not in types)
        if not sizes.any():
            return _constants(types)

        # Each value is the first bytes of a word, and a shift to the right keeps its sign.
        values = self._words(starts, ends)
        values >>= 64 - 8 * (int(sizes[0]) if lowest == highest else sizes)
        return values if sizes.all() else np.where(sizes > 0, values, _constants(types))

    def _words(self, starts: NDArray[np.uint16], ends: NDArray[np.uint16]) -> Ints:
        """A word for each row that begins with these bytes of it."""
        first = int(starts.min())
        if int(ends.max()) - first > _WORD:
            return np.asarray(words(self.bodies.ravel(), ">i8")[self._row_starts() + starts], np.int64)
        # The same eight bytes of every row are several times faster to get.
        values: Ints = self.bodies[:, first : first + _WORD].view(">i8")[:, 0].astype(np.int64)
        if starts.max() > first:
            values <<= 8 * (starts - first)
        return values

    def _from_digits(self, starts: NDArray[np.uint16], length: int) -> Ints:
        """torch_npu writes its times as text."""
        require(0 < length <= MOST_DIGITS)
        first = int(starts[0])
        if (starts == first).all():
            characters = self.bodies[:, first : first + length]
        else:
            characters = _slices(self.bodies.ravel(), self._row_starts() + starts, length)
        numbers = decimal_numbers(characters)
        if numbers is None or int(numbers.max()) > np.iinfo(np.int64).max:
            raise Unusual
        return numbers.view(np.int64)

    def _row_starts(self) -> Ints:
        return np.arange(0, self.bodies.size, self.bodies.shape[1])


def _slices(data: Bytes, starts: Ints, size: int) -> Bytes:
    """A row of so many bytes from each start."""
    return words(data, f"V{size}")[starts].view(np.uint8).reshape(-1, size)


def _sizes(types: Bytes) -> NDArray[np.uint8 | np.uint16]:
    """The bytes that each value of a column takes. Most columns need no look-up for each row."""
    if types.min() == types.max():
        return _SIZES[types[:1]]
    if types.max() < _SIX_BYTES:
        return types
    return _SIZES.take(types)


def _constants(types: Bytes) -> Ints:
    """NULL, 0 and 1 take no bytes."""
    return np.maximum(types.view(np.int8) - _ZERO, MISSING).astype(np.int64)


def _varints(data: Bytes, at: Ints) -> tuple[Ints, Ints]:
    """The numbers that start at these places, seven bits to a byte, and where each ends."""
    byte = data.take(at)
    values = (byte & _SEVEN_BITS).astype(np.int64)
    for _ in range(_LONGEST_VARINT):
        continues = byte >= _CONTINUES
        if not continues.any():
            return values, at + 1
        at = at + continues
        byte = data.take(at)
        values = np.where(continues, (values << 7) + (byte & _SEVEN_BITS), values)
    raise Unusual


def _after_varints(data: Bytes, at: Ints) -> Ints:
    for _ in range(_LONGEST_VARINT):
        continues = data.take(at) >= _CONTINUES
        if not continues.any():
            return at + 1
        at = at + continues
    raise Unusual
