"""One role's totals as dense arrays by column, member and step, with nested time counted once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mstxan.analysis.findings import robust
from mstxan.analysis.findings.columns import Columns, Usage, choose_columns
from mstxan.model.run import NO_STEP, Run
from mstxan.model.table import Floats, Ints, Mask

Cube = NDArray[np.float32]

_MOST_CELLS = 2_500_000
_COLUMN_LIMITS = (24, 256)
_LEAST_COVERAGE = 0.25
"""A step is compared if it has this share of the members of the best-covered one."""
_MINOR = 0.02
"""A blank in a column under this share of all time is filled in rather than voiding its step."""
_WARM_UP = 1.25


@dataclass
class Grid:
    role: str
    members: pd.DataFrame
    columns: Columns
    step: Ints
    """By member and step: the member's own number for it."""
    renumbered: bool
    """Whether steps were matched by order, as the members' numbers disagree."""
    present: Mask
    blank: Mask
    """Lacks the time of a marker that matters."""
    valid: Mask
    """Present, whole, measured and past the warm-up."""
    time: Cube
    """Self time on the device for a streamed marker, else on the host. Includes `nested` at first."""
    nested: dict[int, Floats]
    """By column: the time of the collectives directly inside it."""
    host: Cube
    """Self time on the host."""
    lag: Cube
    calls: Cube
    collectives: pd.DataFrame
    """Rows of collectives whose group is known: column, cell, group, time, calls, elements."""
    duration: Floats
    uncovered: Floats
    gc: Floats
    host_layer: str
    warm_up: int = 0


def build_grid(run: Run, role: str) -> Grid | None:
    """None when the role has no totals."""
    members = run.members[run.members["role"] == role]
    place = np.full(len(run.members), -1, np.int32)
    place[members.index] = np.arange(len(members))
    member, step = place[run.totals["member"].to_numpy(np.int64)], run.totals["step"].to_numpy(np.int64)
    inside = (member >= 0) & (step != NO_STEP)
    chosen = inside if inside.any() else member >= 0
    if not chosen.any():
        return None
    axis = _StepAxis(member[chosen], step[chosen], len(members))
    cell = axis.cells(member, step)
    rows = _Rows(run.totals, cell, axis.present.shape)
    most = int(np.clip(_MOST_CELLS // axis.present.size, *_COLUMN_LIMITS))
    columns = choose_columns(run.markers, role, rows.usage(len(run.markers)), most)
    evidence = axis.spread(run.steps, place)
    time, nested, host = rows.self_times(columns)
    time[-1] = host[-1] = np.nan_to_num(evidence["lead"]).clip(0)
    own = columns.of_marker[rows.marker]
    grid = Grid(
        role=role,
        members=members,
        columns=columns,
        step=axis.numbers,
        renumbered=axis.by_order,
        present=axis.present,
        blank=np.zeros_like(axis.present),
        valid=axis.present & (evidence["cut"] != 1),
        time=time,
        nested=nested,
        host=host,
        lag=rows.add_up(own, rows.read("lag"), len(time)),
        calls=rows.add_up(own, rows.read("calls"), len(time)),
        collectives=rows.collectives(columns),
        duration=evidence["duration"],
        uncovered=evidence["uncovered"],
        gc=evidence["gc"],
        host_layer="cann" if np.isnan(rows.read("framework")).mean() > 0.5 else "framework",
    )
    _settle_blanks(grid)
    _skip_warm_up(grid)
    return grid


class _StepAxis:
    """Which of the members' steps are the same step."""

    def __init__(self, member: NDArray[Any], step: Ints, members: int) -> None:
        self._known = np.sort(pd.unique(step))
        self._keys = np.sort(pd.unique(self._key(member, step)))
        owner, slot = np.divmod(self._keys, len(self._known))
        numbers = self._known[slot]
        counts = np.bincount(owner)
        # Ranks that were profiled over different windows still share the steps that they share.
        common = np.bincount(slot)[slot] > np.count_nonzero(counts) / 2
        self.by_order = bool((2 * np.bincount(owner, common) < np.minimum(counts, np.median(counts))).any())
        if self.by_order:
            slot = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
        coverage = np.bincount(slot)
        kept = coverage >= _LEAST_COVERAGE * coverage.max()
        self._cells = np.where(kept[slot], owner * kept.sum() + (np.cumsum(kept) - 1)[slot], -1)
        self.numbers = np.full((members, kept.sum()), NO_STEP)
        self.present = np.zeros(self.numbers.shape, bool)
        self.numbers.flat[self._cells[kept[slot]]] = numbers[kept[slot]]
        self.present.flat[self._cells[kept[slot]]] = True

    def _key(self, member: NDArray[Any], step: Ints) -> Ints:
        slot = pd.Index(self._known).get_indexer(pd.Index(step))
        return np.where((slot >= 0) & (member >= 0), member.astype(np.int64) * len(self._known) + slot, -1)

    def cells(self, member: NDArray[Any], step: Ints) -> Ints:
        """Flat positions in an array by member and step, or -1."""
        return np.append(self._cells, -1)[pd.Index(self._keys).get_indexer(pd.Index(self._key(member, step)))]

    def spread(self, steps: pd.DataFrame, place: NDArray[Any]) -> dict[str, Floats]:
        cell = self.cells(place[steps["member"].to_numpy(np.int64)], steps["step"].to_numpy(np.int64))
        arrays = {}
        for name in ("duration", "cut", "lead", "uncovered", "gc"):
            arrays[name] = np.full(self.present.shape, np.nan)
            arrays[name].flat[cell[cell >= 0]] = steps[name].to_numpy(np.float64, na_value=np.nan)[cell >= 0]
        return arrays


class _Rows:
    """The rows of `Run.totals` that have a cell."""

    def __init__(self, totals: pd.DataFrame, cell: Ints, shape: tuple[int, ...]) -> None:
        self._totals, self._shape = totals, shape
        self._rows = slice(None) if cell.min() >= 0 else cell >= 0
        self.cell = cell[self._rows]
        self.marker = totals["marker"].to_numpy(np.int64)[self._rows]
        self.device = self.read("device")
        self.host = self.read("framework")
        self.host = np.where(np.isnan(self.host), self.read("cann"), self.host)

    def read(self, name: str) -> Floats:
        values: Floats = self._totals[name].to_numpy(np.float64)[self._rows]
        return values

    def usage(self, markers: int) -> Usage:
        rows = np.bincount(self.marker, minlength=markers)
        rare = np.zeros(markers, bool)
        for position, size in zip(np.divmod(self.cell, self._shape[1]), self._shape, strict=True):
            one = np.zeros(markers, np.int64)
            one[self.marker] = position
            rare |= (size > 1) & (np.bincount(self.marker, position != one[self.marker], markers) == 0)
        time = np.bincount(self.marker, np.nan_to_num(np.fmax(self.device, self.host), copy=False), markers)
        return Usage(
            rows,
            np.bincount(self.marker[~np.isnan(self.device)], minlength=markers),
            time.astype(np.float64),
            rare,
        )

    def add_up(self, column: Ints, values: Floats, columns: int) -> Cube:
        """Rows of column -1 are left out."""
        cells = self._shape[0] * self._shape[1]
        sums = np.bincount((column + 1) * cells + self.cell, values, (columns + 1) * cells)
        return sums[cells:].astype(np.float32).reshape(columns, *self._shape)

    def self_times(self, columns: Columns) -> tuple[Cube, dict[int, Floats], Cube]:
        size, own = len(columns.names), columns.of_marker
        streamed, collective = columns.streamed[own], columns.collective[own]
        time = np.where(streamed[self.marker], self.device, self.host)
        times = self.add_up(own[self.marker], time, size)
        hosts = self.add_up(own[self.marker], self.host, size)

        def inside(parents: Ints, values: Floats) -> Cube | int:
            return self.add_up(parents[self.marker], values, size) if (parents[own >= 0] >= 0).any() else 0

        host_time = np.nan_to_num(self.host)
        hosts -= inside(columns.host_parent, host_time)
        times -= inside(np.where(collective, -1, columns.time_parent), time)
        launched = streamed & ~collective & ~columns.streamed[columns.host_parent]
        times -= inside(np.where(launched, columns.host_parent, -1), host_time)

        parents = np.where(collective & (own >= 0), columns.time_parent, -1)
        holders = np.unique(parents[parents >= 0])
        nested = {}
        if len(holders):
            slots = np.where(parents >= 0, np.searchsorted(holders, parents), -1)
            sums = self.add_up(slots[self.marker], time, len(holders)).astype(np.float64)
            nested = dict(zip(holders.tolist(), sums, strict=True))
        return times.clip(0, out=times), nested, hosts.clip(0, out=hosts)

    def collectives(self, columns: Columns) -> pd.DataFrame:
        rows = np.flatnonzero(columns.collective[columns.of_marker][self.marker])
        column = columns.of_marker[self.marker[rows]]
        table = {name: self.read(name)[rows] for name in ("group", "calls", "elements")}
        table["time"] = np.where(columns.streamed[column], self.device[rows], self.host[rows])
        return pd.DataFrame({"column": column, "cell": self.cell[rows], **table})[table["group"] >= 0]


def _settle_blanks(grid: Grid) -> None:
    """A rank with a blank would look fast, so its step is left out unless little time is at stake."""
    typical = np.nan_to_num(robust.mean(grid.time.reshape(len(grid.time), -1), 1))
    major = (typical > _MINOR * typical.sum()) & ~grid.columns.collective
    for column in np.flatnonzero(np.isnan(grid.time).any((1, 2))).tolist():
        blank = np.isnan(grid.time[column])
        grid.time[column][blank] = typical[column]
        grid.blank |= blank & major[column]
    for column, nested in grid.nested.items():
        grid.blank |= np.isnan(nested) & major[column]
        np.nan_to_num(nested, copy=False)
    grid.valid &= ~grid.blank


def _skip_warm_up(grid: Grid) -> None:
    """Leave out first steps in which even the quickest rank was slow, as compiling makes them."""
    if grid.valid.any(0).sum() < 3:
        return
    least = np.where(grid.valid, grid.time, np.inf).min(1).sum(0)
    least[~grid.valid.any(0)] = np.nan
    usual = robust.median(least)
    allowed = _WARM_UP * usual + 3 * robust.deviation(least[len(least) // 3 :])
    grid.warm_up = int(np.cumprod(least[: max(len(least) // 3, 1)] > allowed).sum())
    grid.valid[:, : grid.warm_up] = False
