"""Columns of whole numbers from the rows in a SQLite table's pages.

A row is its length, its rowid, a header with a serial type for each column, and then the values.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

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
_WORD = 8
_LONGEST_PREFIX = 9
"""The bytes of a row's length and rowid together."""

Offsets = NDArray[np.uint16]


@dataclass
class Records:
    data: Bytes
    starts: Ints
    """Where each row is in the data."""
    types: Bytes
    """By column and then by row."""
    offsets: Offsets
    """Likewise, from a row's start to each value, and to the end of the last."""
    copies: Bytes | None = None
    """The rows' bytes side by side, from which most columns are several times faster to get."""

    @classmethod
    def parse(cls, data: Bytes, starts: Ints, page_ends: Ints, columns: int) -> Records:
        """The rows that start at these places, as far as their first so many columns."""
        require(columns < LONGEST_ROW)
        heads = _slices(data, starts, _LONGEST_PREFIX + 1 + columns).T.copy()
        length, prefix = _lengths(heads), _prefix_sizes(heads)
        require(length.max() <= LONGEST_ROW and (starts + (prefix + length) <= page_ends).all())

        if prefix.min() == prefix.max():
            headers = heads[prefix[0] :][: 1 + columns]
        else:
            headers = _slices(data, starts + prefix, 1 + columns).T.copy()
        header_size, types = headers[0], headers[1:]
        # A long text's type takes two bytes. A row from before a column was added has no type for it.
        require(headers.max() < _CONTINUES and header_size.min() > columns)

        offsets = np.empty(headers.shape, np.uint16)
        offsets[0] = prefix + header_size
        for column, sizes in enumerate(map(_sizes, types)):
            np.add(offsets[column], sizes, out=offsets[column + 1])
        row_size, has_more_columns = prefix + length, header_size > 1 + columns
        require(((offsets[-1] == row_size) | (has_more_columns & (offsets[-1] < row_size))).all())
        return cls(data, starts, types, offsets)

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, rows: Ints, columns: int) -> Records:
        """Some rows, as far as their first so many columns."""
        types = self.types[:columns].take(rows, axis=1)
        offsets = self.offsets[: columns + 1].take(rows, axis=1)
        return Records(self.data, self.starts[rows], types, offsets)

    def copied(self) -> Records:
        return replace(self, copies=_slices(self.data, self.starts, int(self.offsets[-1].max()) + _WORD))

    def keys(self, column: int) -> Ints:
        """An INTEGER PRIMARY KEY is stored as NULL, since it is the rowid."""
        require(not self.types[column].any())
        has_long_length = self.data[self.starts] >= _CONTINUES
        return _varints(self.data, self.starts + 1 + has_long_length)

    def integers(self, column: int) -> Ints:
        """As SQLite's CAST gives them, with MISSING for NULL."""
        types = self.types[column]
        firsts, ends = self.offsets[column : column + 2]
        sizes = ends - firsts
        lowest, highest = int(types.min()), int(types.max())
        if highest > _ONE:
            require(lowest == highest and highest % 2 == 1)
            return self._from_digits(firsts, int(sizes[0]))
        require(highest < _FLOAT or _FLOAT not in types)
        if not sizes.any():
            return _constants(types)

        # Each value is the first bytes of a word, and a shift to the right keeps its sign.
        values = self._words(firsts, ends)
        values >>= 64 - 8 * (int(sizes[0]) if lowest == highest else sizes)
        return values if sizes.all() else np.where(sizes > 0, values, _constants(types))

    def _words(self, firsts: Offsets, ends: Offsets) -> Ints:
        """A word for each row that begins with these bytes of it."""
        first = int(firsts.min())
        if self.copies is None or int(ends.max()) - first > _WORD:
            return np.asarray(words(self.data, ">i8")[self.starts + firsts], np.int64)
        values: Ints = self.copies[:, first : first + _WORD].view(">i8")[:, 0].astype(np.int64)
        if firsts.max() > first:
            values <<= 8 * (firsts - first)
        return values

    def _from_digits(self, firsts: Offsets, length: int) -> Ints:
        """torch_npu writes its times as text."""
        require(0 < length <= MOST_DIGITS)
        first = int(firsts.min())
        if self.copies is None or firsts.max() > first:
            numbers = decimal_numbers(_slices(self.data, self.starts + firsts, length))
        else:
            numbers = decimal_numbers(self.copies[:, first : first + length])
        if numbers is None or int(numbers.max()) > np.iinfo(np.int64).max:
            raise Unusual
        return numbers.view(np.int64)


def _slices(data: Bytes, starts: Ints, size: int) -> Bytes:
    """A row of so many bytes from each start."""
    return words(data, f"V{size}")[starts].view(np.uint8).reshape(-1, size)


def _lengths(heads: Bytes) -> Offsets:
    """The varint that begins each row."""
    first, second = heads[:2].astype(np.uint16)
    require(not (first & second & _CONTINUES).any())
    lengths: Offsets = np.where(first < _CONTINUES, first, (first & _SEVEN_BITS) << 7 | second)
    return lengths


def _prefix_sizes(heads: Bytes) -> Bytes:
    """The bytes that each row's first two varints take."""
    ended, sizes = np.zeros(heads.shape[1], np.uint8), np.zeros(heads.shape[1], np.uint8)
    for byte in heads[:_LONGEST_PREFIX]:
        sizes += (ended < 2).view(np.uint8)
        ended += (byte < _CONTINUES).view(np.uint8)
    require(ended.min() >= 2)
    return sizes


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


def _varints(data: Bytes, at: Ints) -> Ints:
    """The numbers that start at these places, seven bits to a byte."""
    byte = data.take(at)
    values = (byte & _SEVEN_BITS).astype(np.int64)
    while (continues := byte >= _CONTINUES).any():
        at = at + continues
        byte = data.take(at)
        values = np.where(continues, (values << 7) + (byte & _SEVEN_BITS), values)
    return values
