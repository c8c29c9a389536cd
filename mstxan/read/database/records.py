"""Columns of whole numbers from the rows in a SQLite table's pages.

A row is its length, its rowid, a header with a serial type for each column, and then the values.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstxan.model.table import MISSING, Ints
from mstxan.read.database.pages import MARGIN, Bytes, Unusual, require, words
from mstxan.read.digits import MOST_DIGITS, ROW_BYTES, decimal_numbers

# Serial types. 0 is NULL, and 1 to 4 are integers of as many bytes. From 12, blobs are even and texts odd.
_SIX_BYTES, _EIGHT_BYTES, _FLOAT, _ZERO, _ONE, _EMPTY_BLOB = 5, 6, 7, 8, 9, 12
_CONTINUES = 0x80
"""Set in every byte of a varint but its last."""
_LONGEST_VARINT = 8
_LONGEST_ROW = 445
"""In the smallest pages that SQLite allows, a longer row continues on another page."""


@dataclass
class Records:
    data: Bytes
    rowid_at: Ints
    values_at: Ints
    types: Bytes
    """With `sizes` and `offsets`, by column and then by row."""
    sizes: Bytes
    offsets: NDArray[np.uint16]

    @classmethod
    def parse(cls, data: Bytes, starts: Ints, page_ends: Ints, columns: int) -> Records:
        """The rows that start at these places, as far as their first so many columns."""
        require(1 + columns + 2 * _LONGEST_VARINT < MARGIN)
        length, rowid_at = _varints(data, starts)
        header_at = _after_varints(data, rowid_at)
        require(length.max() <= _LONGEST_ROW and (header_at + length <= page_ends).all())

        headers = words(data, f"V{1 + columns}")[header_at].view(np.uint8)
        headers = np.ascontiguousarray(headers.reshape(len(starts), -1).T)
        header_size, types = headers[0], headers[1:]
        # A long text's type takes two bytes. A row from before a column was added has no type for it.
        require(headers.max() < _CONTINUES and header_size.min() > columns)

        sizes = _sizes(types)
        offsets = np.zeros((columns + 1, len(starts)), np.uint16)
        for column in range(columns):
            np.add(offsets[column], sizes[column], out=offsets[column + 1])
        unread = length - (header_size + offsets[-1])
        has_more_columns = header_size > 1 + columns
        require(unread.min() >= 0 and (has_more_columns | (unread == 0)).all())
        return cls(data, rowid_at, header_at + header_size, types, sizes, offsets)

    def keys(self, column: int, rows: Ints | slice) -> Ints:
        """An INTEGER PRIMARY KEY is stored as NULL, since it is the rowid."""
        require(not self.types[column].any())
        return _varints(self.data, self.rowid_at[rows])[0]

    def __len__(self) -> int:
        return len(self.values_at)

    def integers(self, column: int, rows: Ints | slice) -> Ints:
        """As SQLite's CAST gives them, with MISSING for NULL."""
        types, sizes = self.types[column][rows], self.sizes[column][rows]
        if not len(types):
            return np.empty(0, np.int64)
        lowest, highest = int(types.min()), int(types.max())
        if highest <= _ONE and not sizes.any():
            return _constants(types)
        at = self.values_at[rows] + self.offsets[column][rows]
        if highest > _ONE:
            require(lowest == highest and highest % 2 == 1)
            return _from_digits(self.data, at, int(sizes[0]))
        require(highest < _FLOAT or _FLOAT not in types)

        # Each value is the first bytes of a word, and a shift to the right keeps its sign.
        values: Ints = words(self.data, ">i8")[at].astype(np.int64)
        values >>= 64 - 8 * sizes
        return values if sizes.all() else np.where(sizes, values, _constants(types))


def _sizes(types: Bytes) -> Bytes:
    """The bytes that a value of each serial type takes. Arithmetic is many times faster than a look-up."""
    number = np.minimum(types + (types >= _SIX_BYTES) + (types >= _EIGHT_BYTES), 8) * (types <= _FLOAT)
    text = (types - _EMPTY_BLOB) // 2 * (types >= _EMPTY_BLOB)
    sizes: Bytes = number + text
    return sizes


def _constants(types: Bytes) -> Ints:
    """NULL, 0 and 1 take no bytes."""
    return np.maximum(types.view(np.int8) - _ZERO, MISSING).astype(np.int64)


def _from_digits(data: Bytes, at: Ints, length: int) -> Ints:
    """torch_npu writes its times as text."""
    require(0 < length <= MOST_DIGITS)
    characters = words(data, f"V{ROW_BYTES}")[at + (length - ROW_BYTES)].view(np.uint8)
    numbers = decimal_numbers(characters.reshape(-1, ROW_BYTES), length)
    if numbers is None or int(numbers.max()) > np.iinfo(np.int64).max:
        raise Unusual
    return numbers.view(np.int64)


def _varints(data: Bytes, at: Ints) -> tuple[Ints, Ints]:
    """The numbers that start at these places, seven bits to a byte, and where each ends."""
    byte = data.take(at)
    values = (byte % _CONTINUES).astype(np.int64)
    for _ in range(_LONGEST_VARINT):
        continues = byte >= _CONTINUES
        if not continues.any():
            return values, at + 1
        at = at + continues
        byte = data.take(at)
        values = np.where(continues, values * _CONTINUES + byte % _CONTINUES, values)
    raise Unusual


def _after_varints(data: Bytes, at: Ints) -> Ints:
    for _ in range(_LONGEST_VARINT):
        continues = data.take(at) >= _CONTINUES
        if not continues.any():
            return at + 1
        at = at + continues
    raise Unusual
