"""What each cause costs: a synchronous step waits for the rank with the most work."""

from __future__ import annotations

import numpy as np

from mstxan.analysis.findings import hints, robust
from mstxan.analysis.findings.pipeline import pipeline_reach
from mstxan.analysis.findings.workload import Suspicion, Workload
from mstxan.model.table import Floats

_TOO_LONG_FOR_A_TRANSFER = 0.5
"""A waiting span whose shortest time is this share of the other work is taken to hold work."""


class Costs:
    """Made once every cause has taken its part out of `load`. Times are ns per step."""

    def __init__(self, load: Workload) -> None:
        self._load = load
        self._scaling = [found for found in load.found if found.scales and not _slow_in_one_pass(load, found)]
        pace = load.compute + sum(found.excess for found in self._scaling)
        self._stretch = 1 + _hidden_work(load, pace)
        self.hidden: Floats = np.nan_to_num(pace) * (self._stretch - 1)
        """By member and step: the work inside spans that were taken for waiting."""
        self._healthy = load.compute * self._stretch + load.inputs
        self._actual = self._healthy + sum(self._excess(found) for found in load.found if not found.shared)

    def _excess(self, found: Suspicion) -> Floats:
        return found.excess * (self._stretch if any(found is other for other in self._scaling) else 1)

    def matters(self, found: Suspicion) -> bool:
        """Whatever a pipeline's slack hides of it."""
        return found.shared or self._added(self._excess(found)) >= found.least_cost * self._load.step_time

    def _added(self, excess: Floats) -> float:
        return max(_mean_of_longest(self._healthy + excess) - _mean_of_longest(self._healthy), 0)

    def of(self, found: Suspicion) -> float:
        """Were it the only cause; otherwise the larger of two would hide the other."""
        if found.shared:
            return found.reach * _mean_of_longest(np.where(np.isnan(self._healthy), np.nan, found.excess))
        excess = self._excess(found)
        if found.kind != "data_imbalance":
            excess = excess * pipeline_reach(self._load, found, self._healthy, excess)[:, None]
        return found.reach * self._added(excess)

    @property
    def unevenness(self) -> float:
        """What sharing all work evenly would save."""
        return max(_mean_of_longest(self._actual - robust.mean(self._actual, 0)), 0)


def _slow_in_one_pass(load: Workload, found: Suspicion) -> bool:
    """Backward is the longer pass. If a much slower forward has overtaken it, backward was not slowed too."""
    pace = load.compute + found.excess
    far_slower = found.excess[found.hit].sum() > 0.5 * load.compute[found.hit].sum()
    return found.kind != "data_imbalance" and bool(far_slower) and 0 < _hidden_work(load, pace) < 1


def _mean_of_longest(work: Floats) -> float:
    return float(np.nan_to_num(robust.mean(robust.quantile(work, 1))))


def _hidden_work(load: Workload, pace: Floats) -> float:
    """Work inside waiting spans, per unit of visible work. The last rank to arrive shows it alone."""
    grid, parts = load.grid, load.parts
    named = hints.matching(hints.BACKWARD, grid.columns.leaves) | hints.matching(
        hints.FORWARD, grid.columns.leaves
    )
    launching = robust.mean(load.total(parts.compute, grid.host))
    runs_ahead = parts.on_device and launching < 0.8 * robust.mean(pace)
    hidden = 0.0
    for column in np.flatnonzero((parts.mixed | parts.named)[:-1]):
        if parts.on_device and not grid.columns.streamed[column]:
            continue
        least = float(np.nan_to_num(robust.median(robust.quantile(robust.ratio(grid.time[column], pace), 0))))
        host = robust.mean(grid.host[column][grid.valid])
        if runs_ahead and launching > 0 and host < 0.8 * least * robust.mean(pace):
            # The host's time in it is then the launching of that work, and a collective needs next to none.
            share = float(host / launching)
            hidden += (least if share > 0.8 * least else share) * (parts.mixed[column] or share > 0.5)
        elif parts.mixed[column] and (named[column] or least > _TOO_LONG_FOR_A_TRANSFER):
            hidden += least
    return hidden
