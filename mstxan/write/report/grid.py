"""A table in the order in which the page looks things up: by name, then step, then member."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mstxan.model.intervals import run_starts
from mstxan.model.table import Ints, Mask

Columns = Iterator[tuple[str, NDArray[Any]]]


class Grid:
    """The rows of the chosen names, steps and members. A cell is the rows of one name and step.

    `names` gives each row's position among the chosen names, or -1. `steps` and `members` ascend.
    """

    def __init__(
        self, table: pd.DataFrame, names: NDArray[Any], steps: Ints, members: Ints, values: tuple[str, ...]
    ) -> None:
        self._values: Mapping[str, NDArray[Any]] = {name: table[name].to_numpy() for name in values}
        self._steps = steps
        width = max(1, len(members))
        keys = self._cell_keys(names, table["step"].to_numpy())
        member = pd.Index(members).get_indexer(pd.Index(table["member"]))
        keys *= width
        keys += member
        keys[member < 0] = -1
        del member
        self._order = np.argsort(keys)[np.count_nonzero(keys < 0) :].astype(np.int32)
        keys = keys[self._order]
        self._member = (keys % width).astype(np.int32)
        keys //= width
        self._starts = run_starts(keys)
        self._cells = keys[self._starts]
        self._sizes = np.diff(self._starts, append=len(keys))
        self._name, step = np.divmod(self._cells, max(1, len(steps)))
        self._step = steps[step]

    def rows_per_name(self, count: int) -> Ints:
        return np.bincount(self._name, self._sizes, count).astype(np.int64)

    def cell_of(self, names: NDArray[Any], steps: NDArray[Any]) -> Ints:
        """The cell of each name and step, or -1."""
        return np.asarray(pd.Index(self._cells).get_indexer(pd.Index(self._cell_keys(names, steps))))

    def __len__(self) -> int:
        return len(self._cells)

    def columns(self, whole_names: int, sampled: Mask) -> Columns:
        """All rows of the first names; of the others, the sampled members' and each cell's extremes."""
        order, member, sizes = self._order, self._member, self._sizes
        if len(self) and self._name[-1] >= whole_names and not sampled.all():
            kept = sampled[member] | self._extreme | np.repeat(self._name < whole_names, sizes)
            order, member = order[kept], member[kept]
            sizes = np.add.reduceat(kept, self._starts, dtype=np.int64)
        starts = np.cumsum(sizes) - sizes
        yield "name", self._name
        yield "step", self._step
        yield "start", np.append(starts, len(order))
        # Zero throughout a cell that lacks no member, which packs into next to nothing.
        yield "skipped", member - np.arange(len(order)) + np.repeat(starts, sizes)
        for name, values in self._values.items():
            yield name, values[order]

    def _cell_keys(self, names: NDArray[Any], steps: NDArray[Any]) -> Ints:
        step = pd.Index(self._steps).get_indexer(pd.Index(steps))
        keys: Ints = names.astype(np.int64)
        keys *= len(self._steps)
        keys += step
        keys[(names < 0) | (step < 0)] = -1
        return keys

    @cached_property
    def _extreme(self) -> Mask:
        extreme = np.zeros(len(self._order), bool)
        for column in self._values.values():
            values = column[self._order]
            for best in (np.fmin, np.fmax):
                ties = np.flatnonzero(values == np.repeat(best.reduceat(values, self._starts), self._sizes))
                first = np.searchsorted(ties, self._starts)
                extreme[ties[first[first < len(ties)]]] = True
        return extreme
