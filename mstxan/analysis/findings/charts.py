"""The picture that goes with a finding, thinned to a size that a page can hold."""

from __future__ import annotations

import numpy as np

from mstxan.analysis import robust
from mstxan.analysis.findings.cause import members_of
from mstxan.analysis.findings.workload import Workload
from mstxan.model.diagnosis import Chart, Series
from mstxan.model.table import Floats, Ints, Mask
from mstxan.text import Message

_MOST_POINTS = 200
_MOST_BARS = 64


def by_rank(workload: Workload, values: Floats, hit: Mask, measure: str) -> Chart:
    """The suspects among their peers; over the steps instead if they are slow only in some."""
    suspects = members_of(hit)
    peers = np.isin(workload.peers.label, workload.peers.label[suspects]) & ~suspects
    if not peers.any():
        peers = ~suspects
    if hit.sum() < workload.present[suspects].sum():
        lines = {"typical": robust.median(values[peers]), "suspects": robust.largest(values[suspects])}
        return over_steps(workload, lines, measure)
    means = robust.mean(values, axis=1)
    series = [
        _series("peers", workload.ranks[peers], means[peers], suspect=False),
        _series("suspects", workload.ranks[suspects], means[suspects], suspect=True),
    ]
    style = "bars" if (peers | suspects).sum() <= _MOST_BARS else "points"
    return _chart(style, "rank", measure, series)


def slowest_by_step(workload: Workload, values: Floats, measure: str) -> Chart:
    """The slowest rank of each step against a typical one."""
    return over_steps(
        workload, {"typical": robust.quantile(values, 0.5), "slowest": robust.largest(values)}, measure
    )


def over_steps(workload: Workload, lines: dict[str, Floats], measure: str) -> Chart:
    """The last line is the suspect."""
    suspect = list(lines)[-1]
    series = [
        _series(label, workload.judged.labels, values, label == suspect) for label, values in lines.items()
    ]
    return _chart("lines", "step", measure, series)


def by_group(names: list[str], values: Floats, suspects: Mask, axis: str, measure: str) -> Chart:
    series = []
    for label, chosen in (("others", ~suspects), ("slow", suspects)):
        rows = np.flatnonzero(chosen & ~np.isnan(values))[: _MOST_BARS // 2]
        series.append(
            Series(_text(label), [names[row] for row in rows], values[rows].tolist(), label == "slow")
        )
    return _chart("bars", axis, measure, series)


def _chart(style: str, axis: str, measure: str, series: list[Series]) -> Chart:
    return Chart(style, _text(axis), _text(measure), [one for one in series if one.x])


def _text(name: str) -> Message:
    return Message(f"findings.chart.{name}")


def _series(label: str, x: Ints, y: Floats, suspect: bool) -> Series:
    """When thinned, it is an even sample of the values in order, the extremes included."""
    rows = np.flatnonzero(~np.isnan(y))
    text = _text(label)
    if len(rows) > _MOST_POINTS:
        places = np.linspace(0, len(rows) - 1, _MOST_POINTS).astype(int)
        rows = np.sort(rows[np.argsort(y[rows], kind="stable")[places]])
        text = Message("findings.chart.sample", label=text)
    return Series(text, x[rows].tolist(), y[rows].tolist(), suspect)
