"""The report's bulk: every rank's totals and every step's statistics, thinned only if they do not fit."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mstxan.analysis.statistics import name_totals, statistics
from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import LAYERS, Run
from mstxan.model.table import Ints
from mstxan.write.report.columns import pack, packed_size
from mstxan.write.report.grid import Columns, Grid
from mstxan.write.report.interest import Interest
from mstxan.write.report.labels import name_labels, role_facts
from mstxan.write.report.limits import Section, json_size, most_that_fit
from mstxan.write.report.sampling import Sample, largest_sample
from mstxan.write.report.steps import MEASURES, member_means, member_steps, step_trend

_STATISTICS = ("count", "mean", "std", "min", "q1", "median", "q3", "max", "sum", "min_rank", "max_rank")
_MOST_NAMES = 5000
_MOST_STEPS = 20_000
_MOST_MEMBERS = 50_000
_MOST_CELLS = 200_000
_LABEL_BYTES = 1_000_000


def report_tables(run: Run, diagnosis: Diagnosis, budget: int) -> Section:
    """`budget` is in bytes of the page, where blocks are in base64."""
    return _Builder(run, diagnosis).build(budget)


class _Builder:
    def __init__(self, run: Run, diagnosis: Diagnosis) -> None:
        self.run = run
        self.diagnosis = diagnosis
        self.member_steps = member_steps(run, diagnosis)
        self.means = member_means(run, self.member_steps)
        self.interest = Interest(run, diagnosis, self.means)
        count = min(len(run.members), _MOST_MEMBERS)
        count = most_that_fit(count, lambda count: self._labels(self.interest.members(count)), _LABEL_BYTES)
        self.members = self.interest.members(count)
        self.labels = self._labels(self.members)
        self.trend, self.trend_thinned = step_trend(run, self.labels["roles"])

    def build(self, budget: int) -> Section:
        interest = self.interest
        name_count, step_count = min(len(interest.all_names), _MOST_NAMES), _MOST_STEPS
        name_count = most_that_fit(name_count, lambda count: self._names(interest.names(count)), _LABEL_BYTES)
        while True:
            names, steps = interest.names(name_count), interest.steps(step_count)
            index = {
                **self.labels,
                "role_facts": [role_facts(self.run, role) for role in self.labels["roles"]],
                "names": self._names(names),
                "steps": steps,
                "measures": [name for name in MEASURES if (self.means[name] > 0).any()],
            }
            attempt = self._attempt(index, names, steps, (budget - json_size(index)) * 3 // 4)
            if isinstance(attempt, Section):
                return attempt
            name_count, step_count = _fewer(len(names), len(steps), attempt)

    def _attempt(
        self, index: dict[str, object], names: list[str], steps: Ints, budget: int
    ) -> Section | float:
        """The tables for these names and steps, or by what factor their cells must shrink."""
        table = name_totals(self.run)
        totals = Grid(table, _positions(table["name"], names), steps, self.members, ("calls", *LAYERS))
        if len(totals) > _MOST_CELLS:
            return 0.9 * _MOST_CELLS / len(totals)
        one_name = np.zeros(len(self.member_steps), np.int8)
        times = Grid(self.member_steps, one_name, steps, self.members, MEASURES)
        summaries = chain(
            self._member_columns(), self._statistics(totals, names), _prefixed("trend", self.trend.items())
        )
        blocks = {name: pack(values) for name, values in summaries}
        fixed = sum(map(len, blocks.values()))

        def rows(sample: Sample) -> Columns:
            # The step times count as the first name.
            sampled = np.isin(self.members, self.interest.members(sample.members))
            yield "members.sampled", sampled
            yield from _prefixed("times", times.columns(sample.whole, sampled))
            yield from _prefixed("totals", totals.columns(sample.whole - 1, sampled))

        sample, size = largest_sample(
            np.append(times.rows_per_name(1), totals.rows_per_name(len(names))),
            len(self.members),
            lambda sample: sum(packed_size(values) for _, values in rows(sample)),
            budget - fixed,
        )
        if fixed + size > budget:
            return 0.9 * budget / (fixed + size)
        thinned = {
            "names": len(self.interest.all_names) - len(names),
            "steps": len(self.interest.all_steps) - len(steps),
            "members": len(self.run.members) - len(self.members),
            "whole_names": sample.whole - 1 if sample.members < len(self.members) else len(names),
            "sampled": sample.members,
            "trend": self.trend_thinned,
        }
        blocks |= {name: pack(values) for name, values in rows(sample)}
        return Section({**index, "thinned": thinned}, blocks)

    def _labels(self, members: Ints) -> dict[str, list[str]]:
        kept = self.run.members.iloc[members]
        return {"roles": kept["role"].unique().tolist(), "hosts": kept["host"].unique().tolist()}

    def _names(self, names: list[str]) -> list[dict[str, object]]:
        return name_labels(self.run, self.diagnosis, names)

    def _member_columns(self) -> Columns:
        members = self.run.members.iloc[self.members]
        for name in ("rank", "device", "stage"):
            yield f"members.{name}", members[name].to_numpy()
        for name in ("role", "host"):
            yield f"members.{name}", _positions(members[name], self.labels[f"{name}s"])
        yield "members.suspect", np.isin(self.members, np.concatenate([[], *self.interest.suspects]))
        for name in self.means.columns:
            yield f"members.{name}", self.means[name].to_numpy()[self.members]

    def _statistics(self, totals: Grid, names: list[str]) -> Columns:
        for layer in LAYERS:
            table = statistics(self.run, layer)
            cells = totals.cell_of(_positions(table["name"], names), table["step"].to_numpy())
            for name in _STATISTICS:
                # Rows without a cell land in a spare last place.
                column = np.full(len(totals) + 1, np.nan)
                column[cells] = table[name].to_numpy(float)
                yield f"{layer}.{name}", column[:-1]


def _positions(texts: pd.Series, chosen: list[str]) -> NDArray[np.int32]:
    """Each text's position among the chosen, or -1."""
    codes, distinct = pd.factorize(texts.array)
    places = {text: place for place, text in enumerate(chosen)}
    return np.array([places.get(text, -1) for text in distinct.tolist()], np.int32)[codes]


def _prefixed(table: str, columns: Iterable[tuple[str, NDArray[Any]]]) -> Columns:
    return ((f"{table}.{name}", values) for name, values in columns)


def _fewer(names: int, steps: int, factor: float) -> tuple[int, int]:
    """Fewer cells, taken from whichever of names and steps there are more of."""
    cells = max(1, names) * steps * factor
    side = math.sqrt(cells)
    if names <= side:
        return names, int(cells / max(1, names))
    return (int(cells / steps), steps) if steps <= side else (int(side), int(side))
