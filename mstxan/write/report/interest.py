"""Which names, steps and members the report keeps when it cannot keep all: suspects and extremes first.

Steps and members each get a priority, and the lowest are kept. An even spread takes those from 0 to 1.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from mstxan.analysis.marker_times import name_times
from mstxan.analysis.statistics import name_totals, statistics
from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import LAYERS, Run
from mstxan.model.table import Floats, Ints

_GOLDEN_RATIO = (5**0.5 - 1) / 2
_FEW = 16
"""So many of a finding's suspects, and of the markers' slowest ranks, come before the spread."""
_SUSPECT = -3
_EXTREME = -2
_SLOWEST_IN_A_MARKER = -1


class Interest:
    def __init__(self, run: Run, diagnosis: Diagnosis, member_means: pd.DataFrame) -> None:
        self._run = run
        self._findings = diagnosis.findings
        self._member_means = member_means
        self._costs = name_times(run, diagnosis.waiting)
        totals = name_totals(run)
        self.all_names = _names_by_cost(totals, self._costs)
        self.all_steps: Ints = np.union1d(totals["step"].unique(), run.steps["step"]).astype(np.int64)

    @cached_property
    def suspects(self) -> list[Ints]:
        """Each finding's rows of `run.members`."""
        ranks = self._run.members["rank"].to_numpy()
        roles = self._run.members["role"].to_numpy()
        return [
            np.flatnonzero(np.isin(ranks, finding.ranks) & (roles == finding.role))
            for finding in self._findings
        ]

    def names(self, count: int) -> list[str]:
        """Those in findings, then the costliest; in order of cost."""
        blamed = {finding.marker for finding in self._findings}
        blamed_first = sorted(self.all_names, key=lambda name: name not in blamed)
        kept = set(blamed_first[:count])
        return [name for name in self.all_names if name in kept]

    def steps(self, count: int) -> Ints:
        """Step numbers, ascending."""
        if count >= len(self.all_steps):
            return self.all_steps
        return self.all_steps[np.sort(self._step_order[:count])]

    def members(self, count: int) -> Ints:
        """Rows of `run.members`, ascending."""
        if count >= len(self._run.members):
            return np.arange(len(self._run.members))
        return np.sort(self._member_order[:count])

    @cached_property
    def _step_order(self) -> Ints:
        """The findings' worst steps and the extremes; then each name's worst, in turn with an even spread."""
        priority = _even_spread(len(self.all_steps))
        longest = pd.concat([statistics(self._run, layer)[["name", "step", "max"]] for layer in LAYERS])
        worst = longest.sort_values("max", ascending=False, kind="stable").drop_duplicates("name")
        peaks = np.searchsorted(self.all_steps, worst["step"].unique())
        # Twice as dense as the spread, so that two peaks are kept for each step of the spread.
        priority[peaks] = np.minimum(priority[peaks], np.arange(len(peaks)) / len(priority) / 2)
        steps = self._run.breakdown
        extreme_steps = steps["step"].to_numpy()[_extremes(steps["duration"])]
        priority[np.isin(self.all_steps, extreme_steps)] = _EXTREME
        blamed_steps = [step for finding in self._findings for step in finding.steps[:1]]
        priority[np.isin(self.all_steps, blamed_steps)] = _SUSPECT
        return np.argsort(priority, kind="stable")

    @cached_property
    def _member_order(self) -> Ints:
        """Suspects and extremes, then an even spread. A crowd of suspects leaves room for their peers."""
        ranks = self._run.members["rank"].to_numpy()
        priority = _even_spread(len(ranks))
        priority[np.isin(ranks, self._costs["slowest_rank"].head(_FEW))] = _SLOWEST_IN_A_MARKER
        for measure in self._member_means:
            priority[_extremes(self._member_means[measure])] = _EXTREME
        for place, suspects in enumerate(self.suspects):
            in_turn_with_spread = np.arange(len(suspects)) / len(priority)
            priority[suspects] = np.minimum(priority[suspects], in_turn_with_spread)
            costliest_first = _SUSPECT - 1 / (place + 1)
            priority[suspects[:_FEW]] = np.minimum(priority[suspects[:_FEW]], costliest_first)
        return np.argsort(priority, kind="stable")


def _names_by_cost(totals: pd.DataFrame, costs: pd.DataFrame) -> list[str]:
    """The listed names by their part of the step. Those that have none follow, by their own length."""
    names = totals["name"].cat.categories
    codes = totals["name"].cat.codes.to_numpy()
    sums = [np.bincount(codes, np.nan_to_num(totals[layer].to_numpy()), len(names)) for layer in LAYERS]
    by_length = names[np.argsort(-np.max(sums, axis=0), kind="stable")].tolist()
    by_part = costs["name"][costs["name"].isin(by_length)].tolist()
    return list(dict.fromkeys([*by_part, *by_length]))


def _even_spread(count: int) -> Floats:
    """A priority from 0 to 1 for each position, such that the lowest are always evenly spaced."""
    return np.arange(count, dtype=np.float64) * _GOLDEN_RATIO % 1


def _extremes(column: pd.Series) -> list[int]:
    values = column.to_numpy(float)
    return [] if np.isnan(values).all() else [int(np.nanargmin(values)), int(np.nanargmax(values))]
