"""The picture that goes with a finding, thinned to a size that a page can hold."""

from __future__ import annotations

import numpy as np

from mstxan.analysis.findings import robust
from mstxan.analysis.findings.workload import Workload
from mstxan.model.diagnosis import Chart, Series
from mstxan.model.table import Floats, Ints, Mask
from mstxan.text import Message

_MOST_POINTS = 200
_MOST_BARS = 64


def _text(name: str) -> Message:
    return Message(f"findings.chart.{name}")


def _series(label: str, x: Ints, y: Floats, chosen: Mask, suspect: bool = False) -> Series:
    """When thinned, it is an even sample of the values in order, the extremes included."""
    rows = np.flatnonzero(chosen & ~np.isnan(y))
    if len(rows) > _MOST_POINTS:
        places = np.linspace(0, len(rows) - 1, _MOST_POINTS).astype(int)
        rows = np.sort(rows[np.argsort(y[rows], kind="stable")[places]])
        return Series(
            Message("findings.chart.sample", label=_text(label)), x[rows].tolist(), y[rows].tolist(), suspect
        )
    return Series(_text(label), x[rows].tolist(), y[rows].tolist(), suspect)


def by_rank(load: Workload, values: Floats, hit: Mask, measure: str) -> Chart:
    """The suspects among their peers; over the steps instead if they are slow only in some."""
    suspects = robust.in_any_step(hit)
    peers = np.isin(load.peers.label, load.peers.label[suspects]) & ~suspects
    peers = peers if peers.any() else ~suspects
    if hit.sum() < 0.75 * load.grid.valid[suspects].sum():
        return _lines(
            load, robust.quantile(values[suspects], 1), "suspects", robust.median(values[peers]), measure
        )
    means = robust.mean(values, 1)
    series = [
        _series("peers", load.ranks, means, peers),
        _series("suspects", load.ranks, means, suspects, True),
    ]
    style = "bars" if (peers | suspects).sum() <= _MOST_BARS else "points"
    return Chart(style, _text("rank"), _text(measure), [one for one in series if one.x])


def by_step(load: Workload, values: Floats, measure: str) -> Chart:
    """The slowest rank of each step against a typical one."""
    return _lines(load, robust.quantile(values, 1), "slowest", robust.quantile(values, 0.5), measure)


def _lines(load: Workload, high: Floats, label: str, typical: Floats, measure: str) -> Chart:
    grid = load.grid
    numbers = np.arange(grid.step.shape[1]) if grid.renumbered else grid.step.max(0)
    steps = robust.in_any_step(grid.valid.T)
    series = [_series("typical", numbers, typical, steps), _series(label, numbers, high, steps, True)]
    return Chart("lines", _text("step"), _text(measure), [one for one in series if one.x])


def by_group(names: list[str], values: Floats, suspects: Mask, axis: str, measure: str) -> Chart:
    series = []
    for label, chosen in (("others", ~suspects), ("slow", suspects)):
        rows = np.flatnonzero(chosen & ~np.isnan(values))[: _MOST_BARS // 2]
        series.append(
            (rows, Series(_text(label), [names[row] for row in rows], values[rows].tolist(), label == "slow"))
        )
    return Chart("bars", _text(axis), _text(measure), [one for rows, one in series if len(rows)])
