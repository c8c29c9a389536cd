"""How many ranks' rows the report can afford. Rows of the cheaper names go first."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mstxan.model.table import Ints

_FEWEST_MEMBERS = 32
_SHARE_FOR_WHOLE_NAMES = 0.5
_MARGIN = 0.95
"""Sizes are not quite in proportion to the rows, so each retry aims a little low."""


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
    rows_before = np.append(0, rows_per_name).cumsum()
    all_rows = rows_before[-1]
    smallest = Sample(0, min(members, _FEWEST_MEMBERS))
    sample = Sample(len(rows_per_name), members)
    allowed_rows = float(all_rows)
    while (size := size_of(sample)) > budget and sample != smallest:
        allowed_rows *= _MARGIN * max(budget, 0) / size
        whole = int(np.searchsorted(rows_before, _SHARE_FOR_WHOLE_NAMES * allowed_rows, "right")) - 1
        share_of_others = (allowed_rows - rows_before[whole]) / max(1, all_rows - rows_before[whole])
        affordable = int(members * share_of_others)
        sample = Sample(whole, affordable) if affordable > smallest.members else smallest
    return sample, size
