"""Decimal numbers from the bytes of a file, many at once."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

MOST_DIGITS = 19
"""Any number this long fits in a uint64."""
_WORD = 8
_ZEROS = np.uint64(int.from_bytes(b"0" * _WORD, "little"))


def decimal_numbers(characters: NDArray[np.uint8]) -> NDArray[np.uint64] | None:
    """The number that each row spells, in up to MOST_DIGITS characters. None unless all are digits."""
    count, length = characters.shape
    if length < _WORD:
        return decimal_numbers(np.hstack([np.full((count, _WORD - length), ord("0"), np.uint8), characters]))
    ends = range(length % _WORD or _WORD, length + 1, _WORD)
    words = np.empty((len(ends), count), "<u8")
    for word, end in zip(words, ends, strict=True):
        word[:] = characters[:, max(end - _WORD, 0) :][:, :_WORD].view("<u8")[:, 0]
    words ^= _ZEROS
    words[0] <<= np.uint64(8 * (_WORD - ends[0]))  # The first digits may be fewer than a word holds.
    if words.view(np.uint8).max(initial=0) > 9:
        return None

    # Each pass joins neighbours: into numbers of two digits, then of four, then of eight.
    for size in (1, 2, 4):
        pairs = words.view(f"<u{2 * size}")
        # The product's upper half is the first number times a power of ten, plus the second.
        pairs *= (10**size << 8 * size) + 1
        pairs >>= 8 * size
    numbers: NDArray[np.uint64] = words[0]
    for word in words[1:]:
        numbers = numbers * np.uint64(10**_WORD) + word
    return numbers
