"""Decimal numbers from the bytes of a file, many at once."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

MOST_DIGITS = 19
"""Any number this long fits in a uint64."""
ROW_BYTES = 24
"""Three words of eight digits."""


def decimal_numbers(characters: NDArray[np.uint8], length: int) -> NDArray[np.uint64] | None:
    """The number that the last `length` of each row's ROW_BYTES spell. None unless all those are digits."""
    digits = characters - np.uint8(ord("0"))
    digits[:, : ROW_BYTES - length].view(f"V{ROW_BYTES - length}")[:] = b""
    if digits.max(initial=0) > 9:
        return None
    # Each pass joins neighbours: into numbers of two digits, then of four, then of eight.
    for size in (1, 2, 4):
        pairs = digits.view(f"<u{2 * size}")
        second = pairs >> (8 * size)
        pairs &= (1 << (8 * size)) - 1
        pairs *= 10**size
        pairs += second
    high, middle, low = digits.view("<u8").T
    numbers: NDArray[np.uint64] = (high * 10**8 + middle) * 10**8 + low
    return numbers
