"""Columns that are blank throughout, such as compute time in a capture without kernels, need no memory."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mstxan.model.table import MISSING
from mstxan.spans.totals import Columns

_FEWEST_ROWS = 1_000
"""A shorter column is not worth the look."""


def is_blank(column: NDArray[Any]) -> bool:
    if column.dtype.kind not in "if" or len(column) < _FEWEST_ROWS:
        return False
    # The first value settles it for nearly every column that is not.
    return _are_blank(column[:1]) and _are_blank(column)


def without_memory(blank: NDArray[Any]) -> NDArray[Any]:
    """The same values, read-only."""
    return np.broadcast_to(blank[:1].copy(), len(blank))


def for_pickling(table: Columns) -> dict[str, object]:
    """Unpickled, this is the table with its blank columns `without_memory`."""
    return {name: _PickledBlank(column) if is_blank(column) else column for name, column in table.items()}


class _PickledBlank:
    """numpy would pickle every row even of a column that has no memory."""

    def __init__(self, column: NDArray[Any]) -> None:
        self._column = column

    def __reduce__(self) -> tuple[object, ...]:
        return np.broadcast_to, (self._column[:1], len(self._column))


def _are_blank(values: NDArray[Any]) -> bool:
    blanks = np.isnan(values) if values.dtype.kind == "f" else values == MISSING
    return bool(blanks.all())
