"""Findings and bottlenecks as the report's cards show them."""

from __future__ import annotations

import numpy as np

from mstxan.model.diagnosis import Bottleneck, Chart, Diagnosis, Finding, Series
from mstxan.model.run import Run
from mstxan.text import numbers_text
from mstxan.write.cause_order import ranked_causes
from mstxan.write.report.focus import finding_focus
from mstxan.write.report.size_limits import brief, brief_message, listing, peaks

MOST_FINDINGS = 50
_MOST_SERIES = 12
_MOST_POINTS = 2400
_MOST_HOSTS = 8
_LONGEST_LABEL = 100


def listed_causes(run: Run, diagnosis: Diagnosis) -> dict[str, object]:
    """`findings` and `bottlenecks`. Each has its `place` among them all."""
    places = {id(cause): place for place, cause in enumerate(ranked_causes(run, diagnosis))}

    def describe(finding: Finding) -> dict[str, object]:
        focus = finding_focus(finding, run, diagnosis)
        return _described(finding) | {"focus": focus, "place": places[id(finding)]}

    return {
        "findings": listing(diagnosis.findings, describe, most=50, budget=800_000),
        "bottlenecks": [
            {"kind": bottleneck.kind, "place": places[id(bottleneck)], **_sentences(bottleneck)}
            for bottleneck in diagnosis.bottlenecks
        ],
    }


def _sentences(cause: Finding | Bottleneck) -> dict[str, object]:
    return {
        "title": brief_message(cause.title),
        "evidence": brief_message(cause.evidence),
        "advice": brief_message(cause.advice),
    }


def _described(finding: Finding) -> dict[str, object]:
    chart, is_thinned = _chart(finding.chart)
    return {
        **_sentences(finding),
        "kind": finding.kind,
        "role": finding.role,
        "ranks": numbers_text(finding.ranks).replace(",", ", "),
        "hosts": [brief(host) for host in finding.hosts[:_MOST_HOSTS]],
        "devices": sorted(set(finding.devices)),
        "marker": finding.marker and brief(finding.marker),
        "layer": finding.layer,
        "cost_percent": finding.cost_percent,
        "steps_affected": finding.steps_affected,
        "steps_judged": finding.steps_judged,
        "chart": chart,
        "thinned": is_thinned,
    }


def _chart(chart: Chart) -> tuple[dict[str, object], bool]:
    """The chart with few enough points, and whether any were left out. Suspects are drawn last, on top."""
    shown = sorted(chart.series, key=lambda series: not series.suspect)[:_MOST_SERIES]
    # Short series are kept whole, and the long ones share what is left.
    long_series = sum(len(series.x) > _MOST_POINTS // _MOST_SERIES for series in shown)
    most = _MOST_POINTS // max(1, long_series)
    is_thinned = len(shown) < len(chart.series) or any(len(series.x) > most for series in shown)
    return {**vars(chart), "series": [_series(series, most) for series in reversed(shown)]}, is_thinned


def _series(series: Series, most: int) -> dict[str, object]:
    kept = peaks(series.y, most)
    labels = [series.x[position] for position in kept.tolist()]
    return {
        "label": brief_message(series.label),
        "x": [brief(label, _LONGEST_LABEL) if isinstance(label, str) else label for label in labels],
        "y": np.rint(np.asarray(series.y, float)[kept]),
        "suspect": series.suspect,
    }
