"""Cutting a series into stretches that are level or drift steadily, given nothing but its own scatter.

For one guess at the scatter, the most probable cuts follow by dynamic programming: each stretch costs its
misfit, and a fixed price for each number that it takes to describe. The scatter is unknown, so many guesses
are tried together and the most probable is kept. Values are logarithms, so that differences are relative.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mstxan.model.table import Floats, Ints

LEAST_SCATTER = 0.003
"""No real job repeats more closely, and runs that happen to agree must not turn noise into a change."""
_CHANCE_OF_CHANGE = 0.05
_SPREAD_OF_CHANGES = 0.5
"""Beforehand, about one run in twenty brings a change, of any size within about 25% either way."""
_PARAMETER_COST = math.log(_SPREAD_OF_CHANGES / _CHANCE_OF_CHANGE)
_DRIFT_COST = math.log(4)
"""Most changes come with one commit or one machine, so a step is four times as likely as a drift."""
_FEWEST_IN_DRIFT = 5
"""Fewer runs cannot tell a slope from a step or two."""
_GUESSES = 32


@dataclass(frozen=True, eq=False)
class Stretch:
    rows: Ints
    """Its places in the series, without outliers."""
    fitted: Floats
    drifts: bool


@dataclass(frozen=True)
class Segmentation:
    stretches: list[Stretch]
    outliers: list[int]
    """Single values that stand above, or below, the stretches on both sides."""
    scatter: float
    """The standard deviation around the fit; NaN if nothing is left to measure it."""


def segment(values: Floats) -> Segmentation:
    rows = np.arange(len(values))
    outliers: list[int] = []
    while True:
        stretches = [
            _fit(values, rows[start:end], drifts) for start, end, drifts in _best_cuts(values[rows], rows)
        ]
        found = _lone_peaks(stretches)
        if not found:
            return Segmentation(stretches, sorted(outliers), _scatter(values, stretches))
        outliers += found
        rows = np.setdiff1d(rows, found)


def _best_cuts(values: Floats, places: Ints) -> list[tuple[int, int, bool]]:
    """Each stretch's start and end, and whether it drifts."""
    count = len(values)
    scatter = np.geomspace(LEAST_SCATTER, max(2 * values.std(), LEAST_SCATTER), _GUESSES)[:, None]
    y, x = values - values.mean(), places - places.mean()
    running = np.pad(np.cumsum([x, y, x * x, x * y, y * y], axis=1), ((0, 0), (1, 0)))

    # By guess and end: the least cost of all values before that end, and the last stretch that gives it.
    least = np.zeros((_GUESSES, count + 1))
    choice = np.zeros((_GUESSES, count + 1), np.int64)
    for end in range(1, count + 1):
        sums = running[:, [end]] - running[:, :end]
        level, drift = _stretch_costs(sums, end - np.arange(end), scatter)
        costs = np.hstack([least[:, :end] + level, least[:, :end] + drift])
        choice[:, end] = costs.argmin(axis=1)
        least[:, end] = costs.min(axis=1)

    best = least[:, count].argmin()
    cuts = []
    end = count
    while end:
        drifts, start = divmod(int(choice[best, end]), end)
        cuts.append((start, end, bool(drifts)))
        end = start
    return cuts[::-1]


def _stretch_costs(sums: Floats, size: Ints, scatter: Floats) -> tuple[Floats, Floats]:
    """By guess and start: minus the log probability of a level stretch, and of a drifting one."""
    sum_x, sum_y, sum_xx, sum_xy, sum_yy = sums
    spread_x = (sum_xx - sum_x**2 / size).clip(min=1e-9)
    level_misfit = sum_yy - sum_y**2 / size
    explained_by_slope = (sum_xy - sum_x * sum_y / size) ** 2 / spread_x

    cost_per_value = np.log(scatter * math.sqrt(2 * math.pi))
    level = level_misfit / (2 * scatter**2) + (size - 1) * cost_per_value + np.log(size) / 2 + _PARAMETER_COST
    # The slope is priced as the whole rise over the stretch, which is a change like any other.
    slope = np.log(spread_x / size**2) / 2 - cost_per_value + _PARAMETER_COST + _DRIFT_COST
    drift = level - explained_by_slope / (2 * scatter**2) + slope
    return level, np.where(size >= _FEWEST_IN_DRIFT, drift, np.inf)


def _fit(values: Floats, rows: Ints, drifts: bool) -> Stretch:
    if drifts:
        slope, intercept = np.polyfit(rows, values[rows], 1)
        return Stretch(rows, slope * rows + intercept, True)
    return Stretch(rows, np.full(len(rows), values[rows].mean()), False)


def _lone_peaks(stretches: list[Stretch]) -> list[int]:
    """Of two that are neighbours only the taller counts, as the other may be the level between two peaks."""
    heights = np.zeros(len(stretches))
    typical = np.median(np.concatenate([stretch.fitted for stretch in stretches]))
    for place in range(1, len(stretches) - 1):
        before, stretch, after = stretches[place - 1 : place + 2]
        value = stretch.fitted[0]
        if len(stretch.rows) == 1 and (value - before.fitted[-1]) * (value - after.fitted[0]) > 0:
            heights[place] = abs(value - typical) + LEAST_SCATTER
    is_tallest = (heights > np.roll(heights, 1)) & (heights >= np.roll(heights, -1))
    return [int(stretches[place].rows[0]) for place in np.flatnonzero(is_tallest)]


def _scatter(values: Floats, stretches: list[Stretch]) -> float:
    misfit = sum(float(((values[stretch.rows] - stretch.fitted) ** 2).sum()) for stretch in stretches)
    freedom = sum(len(stretch.rows) - 1 - stretch.drifts for stretch in stretches)
    return math.sqrt(misfit / freedom) if freedom else math.nan
