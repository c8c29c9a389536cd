"""The steps, drifts and outliers in a series of step times that are large enough to report."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from mstxan.analysis.trend.segmentation import Segmentation, Stretch, segment
from mstxan.model.table import Floats

FEWEST_RUNS = 3
"""Two runs leave nothing to measure the scatter by."""
_NEIGHBOURS = 5
"""How many runs on either side stand for "before" and "after"."""
_ENDS_OF_DRIFT = 2
_DEVIATIONS_BESIDE_DRIFT = 4
"""Where a drift starts or stops, the fit breaks though the times do not jump. A real jump is this large."""


@dataclass(frozen=True)
class Move:
    """Runs are places in the series. `kind`, `before` and `after` are as in an TrendEvent."""

    kind: str
    before: float
    after: float
    runs_before: list[int]
    runs_after: list[int]
    first: int
    last: int
    confirmed: bool = True

    @property
    def percent(self) -> float:
        return 100 * (self.after / self.before - 1)


@dataclass(frozen=True)
class TimeFit:
    moves: list[Move]
    levels: Floats
    """By run; NaN for an outlier."""
    scatter_percent: float


def fit_times(times: Floats, min_effect: float) -> TimeFit:
    levels = np.full(len(times), np.nan)
    if len(times) < FEWEST_RUNS:
        return TimeFit([], levels, math.nan)
    found = segment(np.log(times))
    for stretch in found.stretches:
        levels[stretch.rows] = np.exp(stretch.fitted)

    lasting = _with_small_moves_joined(list(_lasting_moves(found, min_effect)), levels)
    outliers = [_outlier(run, times, levels) for run in found.outliers]
    moves = [move for move in (*lasting, *outliers) if abs(move.percent) >= min_effect]
    return TimeFit(sorted(moves, key=lambda move: move.first), levels, 100 * found.scatter)


def _lasting_moves(found: Segmentation, min_effect: float) -> Iterator[Move]:
    """Every jump and slope of the fit. A jump that is too small to stand alone counts as drift."""
    previous: Stretch | None = None
    for stretch in found.stretches:
        rows, times = stretch.rows.tolist(), np.exp(stretch.fitted).tolist()
        if previous:
            before = math.exp(previous.fitted[-1])
            least = min_effect
            if previous.drifts or stretch.drifts:
                least = max(least, 100 * _DEVIATIONS_BESIDE_DRIFT * found.scatter)
            kind = "step" if 100 * abs(times[0] / before - 1) >= least else "drift"
            earlier = previous.rows[-_NEIGHBOURS:].tolist()
            is_alone_at_end = any(len(end.rows) == 1 and end in _ends(found) for end in (previous, stretch))
            yield Move(
                kind, before, times[0], earlier, rows[:_NEIGHBOURS], rows[0], rows[0], not is_alone_at_end
            )
        if stretch.drifts:
            yield Move("drift", times[0], times[-1], [], [], rows[1], rows[-1])
        previous = stretch


def _ends(found: Segmentation) -> tuple[Stretch, Stretch]:
    return found.stretches[0], found.stretches[-1]


def _with_small_moves_joined(moves: list[Move], levels: Floats) -> list[Move]:
    """Neighbouring drifts in one direction are one, so that many small steps cannot add up unreported."""
    ordinary = np.flatnonzero(~np.isnan(levels))
    joined = []
    for (kind, _), grouped in groupby(moves, lambda move: (move.kind, move.after > move.before)):
        group = list(grouped)
        if kind == "step":
            joined += group
            continue
        first, last = group[0], group[-1]
        runs_before = ordinary[ordinary < first.first][-_ENDS_OF_DRIFT:].tolist()
        runs_after = ordinary[ordinary >= last.last][:_ENDS_OF_DRIFT].tolist()
        joined.append(Move(kind, first.before, last.after, runs_before, runs_after, first.first, last.last))
    return joined


def _outlier(run: int, times: Floats, levels: Floats) -> Move:
    ordinary = np.flatnonzero(~np.isnan(levels))
    earlier, later = ordinary[ordinary < run], ordinary[ordinary > run]
    neighbours = levels[[earlier[-1], later[0]]]
    nearest = float(neighbours[np.abs(neighbours - times[run]).argmin()])
    return Move("outlier", nearest, float(times[run]), earlier[-_ENDS_OF_DRIFT:].tolist(), [run], run, run)
