"""step_change: all ranks get slower from some step on, at once or gradually."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from mstxan.analysis import robust
from mstxan.analysis.findings import charts
from mstxan.analysis.findings.cause import Cause
from mstxan.analysis.findings.outliers import HEALTHY_QUANTILE
from mstxan.analysis.findings.thresholds import HEALTHY_SPREAD, critical_score
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.schedule import Edit
from mstxan.model.table import Floats
from mstxan.text import Message

_FEWEST_ON_EACH_SIDE = 2
"""One slow step at the end is a stall, and one quick step at the start is no baseline."""
_MOST_CORNERS = 48
"""The steps at which a ramp may begin or end, as every pair of them is tried."""
_LEAST_DRIFT = 2 * HEALTHY_SPREAD
"""Cards drift by a few percent as they warm up, so a gradual rise must be larger than a sudden one."""


@dataclass(frozen=True)
class _Ramp:
    """Flat until step `since`, rising evenly to step `until`, and flat from there."""

    since: int
    until: int

    @property
    def is_sudden(self) -> bool:
        return self.until == self.since + 1

    def shape(self, steps: int) -> Floats:
        """From 0 to 1."""
        return ((np.arange(steps) - self.since) / (self.until - self.since)).clip(0, 1)

    def likeness(self, changes: Floats) -> float:
        """Its correlation with a series of mean 0, but for a factor that all ramps share."""
        shape = self.shape(len(changes))
        return float(shape @ changes / math.sqrt(shape @ shape - shape.sum() ** 2 / len(shape)))


def slower_from_some_step(workload: Workload) -> Iterator[Cause]:
    if workload.steps <= 2 * _FEWEST_ON_EACH_SIDE or workload.follows_batches:
        return
    transfer = workload.add_up_calls(_measured_transfer(workload))
    busy = workload.own_time + transfer
    series = _common(busy)
    ramp = _best_ramp(series)
    if ramp is None:
        return
    shape = ramp.shape(workload.steps)
    before, rise = _fit(series, shape)
    if _fit(np.nan_to_num(robust.quantile(_changes(busy), HEALTHY_QUANTILE)), shape)[1] < rise / 2:
        # Only some ranks got slower.
        return
    hit = workload.present & (shape > 0)
    chart = charts.over_steps(workload, {"typical": series}, "busy")
    forms = ("at_once",) if ramp.is_sudden else ()
    cause = Cause("step_change", hit, _cure(workload, shape, transfer), chart, before + rise, before, forms)
    if _fit(_common(transfer), shape)[1] > rise / 2:
        in_transfer = Message("findings.step_change.in_transfer")
        cause = replace(
            cause, marker=workload.longest_call(workload.calls.transfer), values={"where": in_transfer}
        )
    yield cause


def _measured_transfer(workload: Workload) -> Floats:
    """By call, as far as it is exposed. If some may be waiting for an absent rank, none is counted."""
    calls = workload.calls
    exposed = np.where(
        calls.row < 0, calls.exposed_transfer, np.minimum(workload.measured_transfer, calls.blocked)
    )
    return np.zeros(len(exposed)) if np.isnan(exposed).any() else exposed


def _common(values: Floats) -> Floats:
    """By step: the members' mean, without the spikes of a few."""
    changes = _changes(values)
    typical = robust.median(changes)
    is_spike = np.abs(changes - typical) > robust.SPIKE * robust.deviation(changes - typical)
    return np.nan_to_num(
        robust.mean(np.where(is_spike, typical, changes), axis=0) + robust.mean(values - changes)
    )


def _changes(values: Floats) -> Floats:
    """From each member's own median."""
    return values - robust.median(values, axis=1)[:, None]


def _fit(series: Floats, shape: Floats) -> tuple[float, float]:
    """The level before the ramp and its rise, by least squares."""
    rise, before = np.polyfit(shape, series, 1)
    return before, rise


def _best_ramp(series: Floats) -> _Ramp | None:
    """The ramp that fits best, if it rises beyond noise and beyond what healthy jobs drift by."""
    steps = len(series)
    corners = np.unique(np.linspace(0, steps - 1, _MOST_CORNERS).round().astype(int)).tolist()
    ramps = [_Ramp(since, until) for since, until in combinations(corners, 2)]
    ramps.append(_sharpest_rise(series))
    ramps = [
        ramp
        for ramp in ramps
        if ramp.since < steps - _FEWEST_ON_EACH_SIDE and ramp.until >= _FEWEST_ON_EACH_SIDE
    ]
    changes = series - series.mean()
    best = max(ramps, key=lambda ramp: ramp.likeness(changes))
    shape = best.shape(steps)
    before, rise = _fit(series, shape)
    freedom = steps - 2
    noise = math.sqrt(((series - before - rise * shape) ** 2).sum() / freedom)
    error = noise / (shape.std() * math.sqrt(steps))
    # Neighbouring ramps are nearly the same test, so there are about as many tests as corners.
    is_significant = rise > critical_score(len(corners), freedom) * error
    least = HEALTHY_SPREAD if best.is_sudden else _LEAST_DRIFT
    return best if is_significant and rise > least * before else None


def _sharpest_rise(series: Floats) -> _Ramp:
    """The best jump between two neighbouring steps, which the corners of a long run may straddle."""
    before = np.arange(1, len(series))
    score = -np.cumsum(series - series.mean())[:-1] / np.sqrt(before * before[::-1])
    since = int(score.argmax())
    return _Ramp(since, since + 1)


def _cure(workload: Workload, shape: Floats, transfer: Floats) -> Edit:
    """Every column, and the transfers, go back to their level before the ramp."""

    def factor(values: Floats) -> Floats:
        before, rise = _fit(_common(values), shape)
        before = max(before, 0)
        return robust.factor(before, before + rise * shape)

    work = workload.scaled_to(np.stack([time * factor(time) for time in workload.time])).work
    return Edit(work=work, transfer=factor(transfer)[workload.calls.step])
