"""How many ranks' rows the report can afford. Rows of the cheaper names go first."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mstxan.model.table import Ints

_FEWEST_MEMBERS = 32


@dataclass(frozen=True)
class Sample:
    whole: int
    """The first so many names keep every row."""
    members: int
    """The others keep the rows of so many members."""


def largest_sample(
    rows_per_name: Ints, members: int, size_of: Callable[[Sample], int], budget: int
) -> tuple[Sample, int]:
    """A sample and its size. That is over the budget only if a useful number of members cannot fit."""
    rows = np.append(0, rows_per_name).cumsum()
    sample, allowed = Sample(len(rows_per_name), members), float(rows[-1])
    smallest = Sample(0, min(members, _FEWEST_MEMBERS))
    while (size := size_of(sample)) > budget and sample != smallest:
        allowed *= 0.95 * max(budget, 0) / size
        whole = int(np.searchsorted(rows, allowed / 2, "right")) - 1
        affordable = int(members * (allowed - rows[whole]) / max(1, rows[-1] - rows[whole]))
        sample = Sample(whole, affordable) if affordable > smallest.members else smallest
    return sample, size
