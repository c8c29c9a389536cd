"""A table in the order in which the page looks things up: by name, then step, then member."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mstxan.model.intervals import run_starts
from mstxan.model.table import Ints, Mask

NamedColumns = Iterator[tuple[str, NDArray[Any]]]


class Grid:
    """The rows of the chosen names, steps and members. A cell is the rows of one name and step.

    `names` gives each row's position among the chosen names, or -1. `steps` and `members` ascend.
    """

    def __init__(
        self, table: pd.DataFrame, names: NDArray[Any], steps: Ints, members: Ints, values: tuple[str, ...]
    ) -> None:
        self._values = {name: table[name].to_numpy() for name in values}
        self._steps = steps
        # One number per row sorts by cell and member. It is changed in place, as there may be millions.
        member_count = max(1, len(members))
        keys = self._cell_keys(names, table["step"].to_numpy())
        member = pd.Index(members).get_indexer(pd.Index(table["member"]))
        keys *= member_count
        keys += member
        keys[member < 0] = -1
        del member
        not_chosen = np.count_nonzero(keys < 0)
        self._order = np.argsort(keys)[not_chosen:].astype(np.int32)
        keys = keys[self._order]
        self._row_member = (keys % member_count).astype(np.int32)
        keys //= member_count

        self._cell_start = run_starts(keys)
        self._cell_size = np.diff(self._cell_start, append=len(keys))
        self._cell_key = keys[self._cell_start]
        self._cell_name, step_position = np.divmod(self._cell_key, max(1, len(steps)))
        self._cell_step = steps[step_position]

    def __len__(self) -> int:
        return len(self._cell_key)

    def rows_per_name(self, count: int) -> Ints:
        return np.bincount(self._cell_name, self._cell_size, count).astype(np.int64)

    def cell_of(self, names: NDArray[Any], steps: NDArray[Any]) -> Ints:
        """The cell of each name and step, or -1."""
        wanted = pd.Index(self._cell_keys(names, steps))
        return np.asarray(pd.Index(self._cell_key).get_indexer(wanted))

    def columns(self, whole_names: int, is_sampled: Mask) -> NamedColumns:
        """All rows of the first names; of the others, the sampled members' and each cell's extremes."""
        order = self._order
        member = self._row_member
        sizes = self._cell_size
        is_whole = self._cell_name < whole_names
        if not is_whole.all() and not is_sampled.all():
            kept = np.repeat(is_whole, sizes) | is_sampled[member] | self._is_extreme
            order = order[kept]
            member = member[kept]
            sizes = np.add.reduceat(kept, self._cell_start, dtype=np.int64)
        starts = np.cumsum(sizes) - sizes
        yield "name", self._cell_name
        yield "step", self._cell_step
        yield "start", np.append(starts, len(order))
        # Zero throughout a cell that lacks no member, which packs into next to nothing.
        skipped = np.repeat(starts.astype(np.int32), sizes)
        skipped -= np.arange(len(order), dtype=np.int32)
        skipped += member
        yield "skipped", skipped
        for name, values in self._values.items():
            yield name, values[order]

    def _cell_keys(self, names: NDArray[Any], steps: NDArray[Any]) -> Ints:
        step_position = pd.Index(self._steps).get_indexer(pd.Index(steps))
        keys: Ints = names.astype(np.int64)
        keys *= len(self._steps)
        keys += step_position
        keys[(names < 0) | (step_position < 0)] = -1
        return keys

    @cached_property
    def _is_extreme(self) -> Mask:
        """The first row of each cell with a column's lowest value, and the first with its highest."""
        is_extreme = np.zeros(len(self._order), bool)
        for column in self._values.values():
            values = column[self._order]
            for extreme_of in (np.fmin, np.fmax):
                extremes = extreme_of.reduceat(values, self._cell_start)
                ties = np.flatnonzero(values == np.repeat(extremes, self._cell_size))
                first_tie = np.searchsorted(ties, self._cell_start)
                is_extreme[ties[first_tie[first_tie < len(ties)]]] = True
        return is_extreme
