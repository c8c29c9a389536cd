"""Counts, ranks and ids, which profilers write as numbers or as text, and as -1 when unknown."""

from __future__ import annotations

LARGEST_ID = 1 << 31
"""Beyond any rank, group size or process id."""
_LARGEST_COUNT = 1 << 58
"""Leaves room to multiply it by an element's size in 64 bits."""
_MOST_DIGITS = 19


def whole_number(value: object, limit: int = _LARGEST_COUNT) -> int | None:
    """A number from 0 and below the limit, however it is written; else None."""
    text = str(value).strip().removesuffix(".0")
    is_number = len(text) <= _MOST_DIGITS and text.isascii() and text.isdecimal()
    return int(text) if is_number and int(text) < limit else None
