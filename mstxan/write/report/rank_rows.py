"""The report's bulk: every rank's totals and every step's statistics, thinned only if they do not fit.

A cell is one name in one step. First the cheaper names' cells keep only a sample of the ranks. If that is
not enough, there are fewer cells.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mstxan.analysis.statistics import name_totals, statistics
from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import LAYERS, Run
from mstxan.model.table import Ints
from mstxan.write.report.grid import Grid, NamedColumns
from mstxan.write.report.interest import Interest
from mstxan.write.report.labels import name_labels, role_facts
from mstxan.write.report.packed_columns import pack, packed_size
from mstxan.write.report.rank_budget import Sample, largest_sample
from mstxan.write.report.rank_steps import MEASURES, member_means, member_steps, step_trend
from mstxan.write.report.size_limits import Section, json_size, most_that_fit

_STATISTICS = ("count", "mean", "std", "min", "q1", "median", "q3", "max", "sum", "min_rank", "max_rank")
_MOST_NAMES = 5000
_MOST_STEPS = 20_000
_MOST_MEMBERS = 50_000
_MOST_CELLS = 200_000
_LABEL_BYTES = 1_000_000
_BYTES_PER_BASE64_LETTER = 3 / 4
_MARGIN = 0.9
"""Sizes are not quite in proportion to the cells, so each retry aims a little low."""


def rank_rows_section(run: Run, diagnosis: Diagnosis, budget: int) -> Section:
    """`budget` is in bytes of the page."""
    return _Builder(run, diagnosis).build(budget)


class _Builder:
    def __init__(self, run: Run, diagnosis: Diagnosis) -> None:
        self.run = run
        self.diagnosis = diagnosis
        self.member_steps = member_steps(run, diagnosis)
        self.means = member_means(run, self.member_steps)
        self.interest = Interest(run, diagnosis, self.means)
        member_count = most_that_fit(min(len(run.members), _MOST_MEMBERS), self._member_labels, _LABEL_BYTES)
        self.members = self.interest.members(member_count)
        self.labels = self._member_labels(member_count)
        self.trend, self.is_trend_thinned = step_trend(run, self.labels["roles"])

    def build(self, budget: int) -> Section:
        name_count = min(len(self.interest.all_names), _MOST_NAMES)
        name_count = most_that_fit(name_count, self._name_labels, _LABEL_BYTES)
        step_count = _MOST_STEPS
        while True:
            steps = self.interest.steps(step_count)
            attempt = self._attempt(name_count, steps, budget)
            if isinstance(attempt, Section):
                return attempt
            name_count, step_count = _fewer_cells(name_count, len(steps), attempt)

    def _attempt(self, name_count: int, steps: Ints, budget: int) -> Section | float:
        """The section for these names and steps, or by what factor their cells must shrink."""
        names = self.interest.names(name_count)
        table = name_totals(self.run)
        totals = Grid(table, _positions(table["name"], names), steps, self.members, ("calls", *LAYERS))
        if len(totals) > _MOST_CELLS:
            return _MARGIN * _MOST_CELLS / len(totals)
        # The steps' own times are thinned as if they were the costliest name.
        one_name = np.zeros(len(self.member_steps), np.int8)
        times = Grid(self.member_steps, one_name, steps, self.members, MEASURES)

        def sampled_columns(sample: Sample) -> NamedColumns:
            is_sampled = np.isin(self.members, self.interest.members(sample.members))
            yield "members.sampled", is_sampled
            yield from _prefixed("times", times.columns(sample.whole, is_sampled))
            yield from _prefixed("totals", totals.columns(sample.whole - 1, is_sampled))

        def size_of(sample: Sample) -> int:
            return sum(packed_size(values) for _, values in sampled_columns(sample))

        index = self._index(name_count, steps)
        room = int((budget - json_size(index)) * _BYTES_PER_BASE64_LETTER)
        blocks = {name: pack(values) for name, values in self._unsampled_columns(totals, names)}
        unsampled_size = sum(map(len, blocks.values()))
        rows_per_name = np.append(times.rows_per_name(1), totals.rows_per_name(len(names)))
        sample, sampled_size = largest_sample(
            rows_per_name, len(self.members), size_of, room - unsampled_size
        )
        if unsampled_size + sampled_size > room:
            return _MARGIN * room / (unsampled_size + sampled_size)
        blocks |= {name: pack(values) for name, values in sampled_columns(sample)}
        return Section(index | {"thinned": self._thinned(len(names), len(steps), sample)}, blocks)

    def _index(self, name_count: int, steps: Ints) -> dict[str, object]:
        """What the columns refer to by position."""
        return {
            **self.labels,
            "role_facts": [role_facts(self.run, role) for role in self.labels["roles"]],
            "names": self._name_labels(name_count),
            "steps": steps,
            "measures": [name for name in MEASURES if (self.means[name] > 0).any()],
        }

    def _thinned(self, name_count: int, step_count: int, sample: Sample) -> dict[str, object]:
        """How many names, steps and members are left out, and how many of the first names have all rows."""
        is_sampled = sample.members < len(self.members)
        return {
            "names": len(self.interest.all_names) - name_count,
            "steps": len(self.interest.all_steps) - step_count,
            "members": len(self.run.members) - len(self.members),
            "whole_names": sample.whole - 1 if is_sampled else name_count,
            "sampled": sample.members,
            "trend": self.is_trend_thinned,
        }

    def _member_labels(self, count: int) -> dict[str, list[str]]:
        kept = self.run.members.iloc[self.interest.members(count)]
        return {"roles": kept["role"].unique().tolist(), "hosts": kept["host"].unique().tolist()}

    def _name_labels(self, count: int) -> list[dict[str, object]]:
        return name_labels(self.run, self.diagnosis, self.interest.names(count))

    def _unsampled_columns(self, totals: Grid, names: list[str]) -> NamedColumns:
        yield from _prefixed("members", self._member_columns())
        yield from _prefixed("trend", self.trend.items())
        for layer in LAYERS:
            yield from _prefixed(layer, _statistics_by_cell(statistics(self.run, layer), totals, names))

    def _member_columns(self) -> NamedColumns:
        members = self.run.members.iloc[self.members]
        for name in ("rank", "device", "stage"):
            yield name, members[name].to_numpy()
        yield "role", _positions(members["role"], self.labels["roles"])
        yield "host", _positions(members["host"], self.labels["hosts"])
        yield "suspect", np.isin(self.members, np.concatenate([[], *self.interest.suspects]))
        for name in MEASURES:
            yield name, self.means[name].to_numpy()[self.members]


def _statistics_by_cell(table: pd.DataFrame, totals: Grid, names: list[str]) -> NamedColumns:
    cells = totals.cell_of(_positions(table["name"], names), table["step"].to_numpy())
    has_cell = cells >= 0
    for name in _STATISTICS:
        column = np.full(len(totals), np.nan)
        column[cells[has_cell]] = table[name].to_numpy(float)[has_cell]
        yield name, column


def _positions(texts: pd.Series, chosen: list[str]) -> NDArray[np.int32]:
    """Each text's position among the chosen, or -1."""
    codes, distinct = pd.factorize(texts.array)
    places = {text: place for place, text in enumerate(chosen)}
    return np.array([places.get(text, -1) for text in distinct.tolist()], np.int32)[codes]


def _prefixed(table: str, columns: Iterable[tuple[str, NDArray[Any]]]) -> NamedColumns:
    return ((f"{table}.{name}", values) for name, values in columns)


def _fewer_cells(names: int, steps: int, factor: float) -> tuple[int, int]:
    """Fewer names or steps, taken from whichever there are more of."""
    cells = max(1, names) * steps * factor
    side = math.sqrt(cells)
    if names <= side:
        return names, int(cells / max(1, names))
    if steps <= side:
        return int(cells / steps), steps
    return int(side), int(side)
