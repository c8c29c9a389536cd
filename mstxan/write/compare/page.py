"""compare.html: the data behind it, kept to a bounded size."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
import pandas as pd

from mstxan.analysis.comparison.marker_changes import slowest_samples
from mstxan.errors import Problem
from mstxan.model.comparison import Change, Difference, Side
from mstxan.model.run import LAYERS
from mstxan.model.table import Floats, Ints
from mstxan.write.compare.digest import (
    changed_markers,
    changed_operators,
    finding_lines,
    other_job_lines,
    shown_layers,
    side_lines,
    tone,
)
from mstxan.write.page_shell import write_page

_MOST_CHARTED = 300
_MOST_POINTS = 100_000
"""For each side and layer, over all markers' lines."""
_MOST_LINE_POINTS = 2048
_MOST_BOX_POINTS = 200
_MOST_OPERATORS = 3_000


def write_compare_page(path: Path, difference: Difference, lang: str) -> None:
    names = difference.markers["name"].drop_duplicates().tolist()
    charted = names[:_MOST_CHARTED]
    ranks = np.union1d(*(side.run.members["rank"].to_numpy() for side in difference.sides.values()))
    line_points = min(_MOST_POINTS // max(len(charted), 1), _MOST_LINE_POINTS)
    bundle = math.ceil(len(ranks) / line_points)
    operators = difference.operators
    operators = operators.assign(changed=operators.index.isin(changed_operators(difference).index))
    data = {
        "headline": difference.headline,
        "tone": tone(difference),
        "gate": difference.gate,
        "minEffect": difference.min_effect,
        "otherJobs": other_job_lines(difference),
        "findingLines": finding_lines(difference),
        "sideLines": side_lines(difference),
        "stepTime": _change(difference.step_time),
        "tokens": difference.tokens and _change(difference.tokens),
        "account": _account(difference),
        "operators": operators.head(_MOST_OPERATORS).to_dict("records"),
        "thinnedOperators": len(operators) > _MOST_OPERATORS,
        "layers": shown_layers(difference),
        "markers": difference.markers.to_dict("records"),
        "changedMarkers": changed_markers(difference)[["name", "layer"]].to_dict("records"),
        "charted": charted,
        "thinnedNames": len(charted) < len(names),
        "mostBoxPoints": _MOST_BOX_POINTS,
        "ranksPerPoint": bundle,
        "ranks": ranks[::bundle],
        "findings": difference.findings,
        "settings": difference.settings,
        "uncomparedSettings": difference.uncompared_settings,
        "advice": difference.advice,
        "notes": difference.notes,
        "problems": problem_rows(difference.problems),
    }
    for label, side in difference.sides.items():
        step_times = difference.jobs[0].sample(label)
        data[label] = {
            "ranks": side.run.members["rank"].nunique(),
            "verdict": side.diagnosis.verdict,
            "steps": step_times.index.tolist(),
            "stepTimes": step_times.round().tolist(),
            "markers": _marker_details(side, charted, ranks, bundle),
        }
    write_page(path, "compare", data, lang, simulated=difference.simulated)


def problem_rows(problems: list[Problem]) -> list[dict[str, object]]:
    return [
        {"path": problem.path, "reason": problem.message, "remedy": problem.message.remedy}
        for problem in problems
    ]


def _change(change: Change) -> dict[str, object]:
    return {**vars(change), "percent": change.percent, "speedup": change.speedup}


def _account(difference: Difference) -> dict[str, object]:
    account = difference.account
    return {
        "hasChange": difference.has_change,
        "method": account.method,
        "addsUp": account.adds_up,
        "parts": account.parts.to_dict("records"),
        "markers": account.markers.to_dict("records"),
    }


def _box_points(sample: Floats) -> Floats:
    """All steps, or as many quantiles as give the same box."""
    if len(sample) <= _MOST_BOX_POINTS:
        return sample
    return np.quantile(sample, np.linspace(0, 1, _MOST_BOX_POINTS)).round()


def _marker_details(side: Side, names: list[str], ranks: Ints, bundle: int) -> list[dict[str, object]]:
    """By name and layer: the slowest rank in each step, and the slowest mean in each `bundle` of ranks."""
    samples = slowest_samples(side)
    marks = side.marks[side.marks["name"].isin(names)]
    means = marks.groupby(["name", "member"], observed=True)[list(LAYERS)].mean().reset_index()
    row = pd.Index(names).get_indexer(pd.Index(means["name"].astype(object)))
    rank = side.run.members["rank"].to_numpy()[means["member"].to_numpy(int)]
    lines = np.full((len(names), math.ceil(len(ranks) / bundle), len(LAYERS)), np.nan)
    point = np.searchsorted(ranks, rank) // bundle
    np.fmax.at(lines, (row, point), means[list(LAYERS)].to_numpy(float).round())
    return [
        {
            layer: {"steps": _box_points(samples[name, layer]), "ranks": lines[number, :, column]}
            for column, layer in enumerate(LAYERS)
            if (name, layer) in samples
        }
        for number, name in enumerate(names)
    ]
