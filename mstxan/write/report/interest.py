"""Which names, steps and members the report keeps when it cannot keep all: suspects and extremes first."""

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
_FEW_SUSPECTS = 16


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
        ranks, roles = (self._run.members[name].to_numpy() for name in ("rank", "role"))
        return [np.flatnonzero(np.isin(ranks, f.ranks) & (roles == f.role)) for f in self._findings]

    def names(self, count: int) -> list[str]:
        """Those in findings, then the costliest; in order of cost."""
        blamed = {finding.marker for finding in self._findings}
        kept = set(sorted(self.all_names, key=lambda name: name not in blamed)[:count])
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
        """The slowest and fastest steps, then each name's worst, in turn with an even spread."""
        turn = _spread(len(self.all_steps))
        worst = pd.concat([statistics(self._run, layer)[["name", "step", "max"]] for layer in LAYERS])
        worst = worst.sort_values("max", ascending=False, kind="stable").drop_duplicates("name")
        peaks = np.searchsorted(self.all_steps, worst["step"].unique())
        turn[peaks] = np.minimum(turn[peaks], np.arange(len(peaks)) / len(turn) / 2)
        steps = self._run.steps
        turn[np.searchsorted(self.all_steps, steps["step"].to_numpy()[_extremes(steps["duration"])])] = -1
        return np.argsort(turn, kind="stable")

    @cached_property
    def _member_order(self) -> Ints:
        """Suspects and extremes, then an even spread. A crowd of suspects leaves room for their peers."""
        ranks = self._run.members["rank"].to_numpy()
        turn = _spread(len(ranks))
        turn[np.isin(ranks, self._costs["slowest_rank"].to_numpy()[:_FEW_SUSPECTS])] = -1
        for measure in self._member_means:
            turn[_extremes(self._member_means[measure])] = -2
        for place, suspects in enumerate(self.suspects):
            turn[suspects] = np.minimum(turn[suspects], np.arange(len(suspects)) / len(turn))
            first = suspects[:_FEW_SUSPECTS]
            turn[first] = np.minimum(turn[first], -3 - 1 / (place + 1))
        return np.argsort(turn, kind="stable")


def _names_by_cost(totals: pd.DataFrame, costs: pd.DataFrame) -> list[str]:
    """The listed names by their part of the step. Those that have none follow, by their own length."""
    lengths = totals.groupby("name", observed=True)[list(LAYERS)].sum().max(axis=1)
    listed = lengths.sort_values(ascending=False, kind="stable").index.tolist()
    in_step = costs["name"][costs["name"].isin(listed)].tolist()
    return list(dict.fromkeys([*in_step, *listed]))


def _spread(count: int) -> Floats:
    """A turn between 0 and 1 for each position, such that the earliest turns are always evenly spaced."""
    return np.arange(count, dtype=np.float64) * _GOLDEN_RATIO % 1


def _extremes(column: pd.Series) -> list[int]:
    values = column.to_numpy(float)
    return [] if np.isnan(values).all() else [int(np.nanargmin(values)), int(np.nanargmax(values))]
