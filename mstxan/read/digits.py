"""Decimal numbers from the bytes of a file, many at once."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

MOST_DIGITS = 19
"""Any number this long fits in a uint64."""
_PADDED_DIGITS = 24
"""Three words of eight."""


def decimal_numbers(characters: NDArray[np.uint8]) -> NDArray[np.uint64] | None:
    """The number that each row spells, in up to MOST_DIGITS characters. None unless all are digits."""
    count, length = characters.shape
    digits = np.full((count, _PADDED_DIGITS), ord("0"), np.uint8)
    # Copied as one item, a row is much faster than as so many bytes.
    digits[:, -length:].view(f"V{length}")[:] = characters.view(f"V{length}")
    digits -= ord("0")
    if digits.max(initial=0) > 9:
        return None
    # Each pass joins neighbours: into numbers of two digits, then of four, then of eight.
    for size in (1, 2, 4):
        pairs = digits.view(f"<u{2 * size}")
        # The product's upper half is the first number times a power of ten, plus the second.
        pairs *= (10**size << 8 * size) + 1
        pairs >>= 8 * size
    high, middle, low = digits.view("<u8").T
    numbers: NDArray[np.uint64] = (high * 10**8 + middle) * 10**8 + low
    return numbers
