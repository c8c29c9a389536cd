"""Student's t distribution for whole degrees of freedom, where it has a closed form."""

from __future__ import annotations

import math
from functools import cache

MOST_FREEDOM = 200
"""Counting no more than this widens an interval by under 1%, and bounds the work."""


def two_sided_tail(t: float, freedom: int) -> float:
    """The probability of a value at least as far from zero as `t`."""
    angle = math.atan(abs(t) / math.sqrt(freedom))
    cosine, odd = math.cos(angle), freedom % 2
    total, term = 0.0, cosine if odd else 1.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    inside = math.sin(angle) * total
    return max(0.0, 1 - ((inside + angle) * 2 / math.pi if odd else inside))


@cache
def critical_value(tail: float, freedom: int) -> float:
    """The `t` whose two-sided tail is `tail`."""
    low, high = 0.0, 1e6
    while high - low > 1e-9:
        middle = (low + high) / 2
        low, high = (middle, high) if two_sided_tail(middle, freedom) > tail else (low, middle)
    return high
