"""Columns of whole numbers from the rows in a SQLite table's pages.

A row is its length, its rowid, a header with a serial type for each column, and then the values. Neighbouring
rows are mostly alike, so whatever all of them share is kept as an array of one, which numpy broadcasts.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from mstxan.model.table import Ints
from mstxan.read.database.pages import LONGEST_ROW, Bytes, Cells, Offsets, Unusual, require, words
from mstxan.read.digits import MOST_DIGITS, decimal_numbers

# Serial types. 1 to 4 are integers of as many bytes. From 12, blobs are even and texts odd.
_NULL, _SIX_BYTES, _EIGHT_BYTES, _FLOAT, _ZERO, _ONE = 0, 5, 6, 7, 8, 9
_SIZES = np.array([0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0, *(np.arange(256 - 12) // 2)], np.uint8)
_CONTINUES = 0x80
"""Set in every byte of a varint but its last."""
_SEVEN_BITS = 0x7F
_WORD = 8
_WORD_BITS = np.uint64(64)
_LONGEST_PREFIX = 9
"""The bytes of a row's length and rowid together."""

Number = TypeVar("Number", bound=np.generic)


@dataclass
class Records:
    data: Bytes
    starts: Ints
    """Where each row is in the data."""
    types: list[Bytes]
    """By column and then by row."""
    offsets: list[Offsets]
    """Likewise, from a row's start to each value, and to the end of the last."""
    copies: Bytes | None = None
    """The rows' bytes side by side, from which most columns are several times faster to get."""

    @classmethod
    def parse(cls, cells: Cells, columns: int) -> Records:
        """The rows in these cells, as far as their first so many columns."""
        data, starts = cells.data, cells.starts
        require(columns < LONGEST_ROW)
        heads = _Heads(data, starts, _LONGEST_PREFIX + 1 + columns)
        length, prefix = _lengths(heads), _prefix_sizes(heads)
        row_size = prefix + length
        require(length.max() <= LONGEST_ROW and (row_size <= cells.room).all())

        header_at = int(prefix[0])
        if len(prefix) > 1:
            heads, header_at = _Heads(data, starts + prefix, 1 + columns), 0
        header = range(header_at, header_at + 1 + columns)
        header_size, *types = map(heads.byte, header)
        # A long text's type takes two bytes. A row from before a column was added has no type for it.
        require(not heads.any_continues(header) and header_size.min() > columns)

        offsets = _offsets(prefix + header_size, types)
        has_more_columns = header_size > 1 + columns
        require((offsets[-1] <= row_size).all() and ((offsets[-1] == row_size) | has_more_columns).all())
        return cls(data, starts, types, offsets)

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, rows: Ints, columns: int) -> Records:
        """Some rows, as far as their first so many columns."""
        types = [_taken(types, rows) for types in self.types[:columns]]
        offsets = _offsets(_taken(self.offsets[0], rows), types)
        copies = None if self.copies is None else self.copies.take(rows, axis=0)
        return Records(self.data, self.starts[rows], types, offsets, copies)

    def copied(self) -> Records:
        if self.copies is not None:
            return self
        return replace(self, copies=_slices(self.data, self.starts, int(self.offsets[-1].max()) + _WORD))

    def keys(self, column: int) -> Ints:
        """An INTEGER PRIMARY KEY is stored as NULL, since it is the rowid."""
        require(not self.types[column].any())
        has_long_length = self.data.take(self.starts) >= _CONTINUES
        return _varints(self.data, self.starts + 1 + has_long_length)

    def integers(self, column: int) -> Ints:
        """As SQLite's CAST gives them, with MISSING for NULL."""
        types = self.types[column]
        firsts, ends = self.offsets[column : column + 2]
        sizes = _sizes(types)
        highest = int(types.max())
        if highest > _ONE:
            require(len(types) == 1 and highest % 2 == 1)
            return self._from_digits(firsts, int(sizes[0]))
        require(highest < _FLOAT or _FLOAT not in types)
        if not sizes.any():
            return np.full(len(self), _constants(types), np.int64)

        # Each value is the first bytes of a word, and a shift to the right keeps its sign.
        values = self._words(firsts, ends)
        values >>= (64 - 8 * sizes).astype(np.int64)
        if not sizes.all():
            values *= sizes > 0
            values += _constants(types)
        return values

    def _words(self, firsts: Offsets, ends: Offsets) -> Ints:
        """A word for each row that begins with these bytes of it."""
        first = int(firsts.min())
        reach = int(ends.max()) - first
        if self.copies is None or reach > 2 * _WORD:
            return np.asarray(words(self.data, ">i8")[self.starts + firsts], np.int64)
        values = _word_at(self.copies, first)
        if len(firsts) > 1:
            skipped_bits = (8 * (firsts - first)).astype(np.uint64)
            values <<= skipped_bits
            if reach > _WORD:
                # A shift by 64 bits or more gives 0, so only one of these two counts in each row.
                following = _word_at(self.copies, first + _WORD)
                values |= following >> (_WORD_BITS - skipped_bits)
                values |= following << (skipped_bits - _WORD_BITS)
        return values.view(np.int64)

    def _from_digits(self, firsts: Offsets, length: int) -> Ints:
        """torch_npu writes its times as text."""
        require(0 < length <= MOST_DIGITS)
        if self.copies is None or len(firsts) > 1:
            numbers = decimal_numbers(_slices(self.data, self.starts + firsts, length))
        else:
            numbers = decimal_numbers(self.copies[:, firsts[0] :][:, :length])
        if numbers is None or int(numbers.max()) > np.iinfo(np.int64).max:
            raise Unusual
        return numbers.view(np.int64)


class _Heads:
    """The first bytes from each start, by place."""

    def __init__(self, data: Bytes, starts: Ints, size: int) -> None:
        # Words are turned much faster than bytes, and then only the bytes that differ need picking out.
        whole_words = -(-size // _WORD) * _WORD
        self._words = _slices(data, starts, whole_words).view(np.uint64).T.copy()
        self._bits_in_any = np.bitwise_or.reduce(self._words, axis=1).tobytes()
        self._bits_in_all = np.bitwise_and.reduce(self._words, axis=1).tobytes()

    def byte(self, place: int) -> Bytes:
        word, within = divmod(place, _WORD)
        values: Bytes = self._words[word].view(np.uint8)[within::_WORD]
        is_shared = self._bits_in_any[place] == self._bits_in_all[place]
        return values[:1] if is_shared else values.copy()

    def continues(self, place: int) -> NDArray[np.bool_]:
        """Whether a varint goes on after this byte."""
        if self._bits_in_all[place] >= _CONTINUES or self._bits_in_any[place] < _CONTINUES:
            return np.array([self._bits_in_all[place] >= _CONTINUES])
        return self.byte(place) >= _CONTINUES

    def any_continues(self, places: range) -> bool:
        return any(self._bits_in_any[place] >= _CONTINUES for place in places)


def _shared(values: NDArray[Number]) -> NDArray[Number]:
    """Just one of the values, if they are all the same."""
    return values[:1] if values.min() == values.max() else values


def _taken(values: NDArray[Number], rows: Ints) -> NDArray[Number]:
    return values if len(values) == 1 else _shared(values.take(rows))


def _slices(data: Bytes, starts: Ints, size: int) -> Bytes:
    """A row of so many bytes from each start."""
    return words(data, f"V{size}")[starts].view(np.uint8).reshape(-1, size)


def _word_at(rows: Bytes, first: int) -> NDArray[np.uint64]:
    return rows[:, first : first + _WORD].view(">u8")[:, 0].astype(np.uint64)


def _lengths(heads: _Heads) -> Offsets:
    """The varint that begins each row."""
    first = heads.byte(0).astype(np.uint16)
    if not heads.any_continues(range(1)):
        return first
    second = heads.byte(1)
    require(not (first & second & _CONTINUES).any())
    lengths: Offsets = np.where(first < _CONTINUES, first, (first & _SEVEN_BITS) << 7 | second)
    return lengths


def _prefix_sizes(heads: _Heads) -> Offsets:
    """The bytes that each row's first two varints take."""
    ended, sizes = np.zeros((2, 1), np.uint8)
    for place in range(_LONGEST_PREFIX):
        sizes = sizes + (ended < 2)
        ended = ended + ~heads.continues(place)
        if ended.min() >= 2:
            return _shared(sizes).astype(np.uint16)
    raise Unusual


def _offsets(first: Offsets, types: list[Bytes]) -> list[Offsets]:
    offsets = [first]
    for column in types:
        offsets.append(offsets[-1] + _sizes(column))
    return offsets


def _sizes(types: Bytes) -> Bytes:
    """The bytes that each value of a column takes. For integers, sums are much faster than a look-up."""
    if len(types) == 1 or (highest := types.max()) > _ONE:
        return _SIZES.take(types)
    if highest < _SIX_BYTES:
        return types
    sizes: Bytes = types + (types >= _SIX_BYTES).view(np.uint8) + (types == _EIGHT_BYTES).view(np.uint8)
    sizes *= (types < _ZERO).view(np.uint8)
    return sizes


def _constants(types: Bytes) -> NDArray[np.int8]:
    """MISSING, 0 and 1 for the three types that take no bytes, and 0 for the others."""
    constants: NDArray[np.int8] = (types == _ONE).view(np.int8) - (types == _NULL).view(np.int8)
    return constants


def _varints(data: Bytes, at: Ints) -> Ints:
    """The numbers that start at these places, seven bits to a byte."""
    byte = data.take(at)
    values = (byte & _SEVEN_BITS).astype(np.int64)
    while (continues := byte >= _CONTINUES).any():
        at = at + continues
        byte = data.take(at)
        values = np.where(continues, (values << 7) + (byte & _SEVEN_BITS), values)
    return values
