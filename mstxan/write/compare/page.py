"""compare.html: the data behind it, kept to a bounded size."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
import pandas as pd

from mstxan.analysis.comparison.markers import slowest_samples
from mstxan.model.comparison import Change, Difference, Side
from mstxan.model.run import LAYERS
from mstxan.model.table import Ints
from mstxan.write.compare.brief import shown_layers, side_lines
from mstxan.write.page import write_page

_MOST_CHARTED = 300
_MOST_POINTS = 100_000
"""For each side and layer, over all markers' lines."""
_MOST_LINE_POINTS = 2048


def write_compare_page(path: Path, difference: Difference, lang: str) -> None:
    names = difference.markers["name"].drop_duplicates().tolist()
    charted = names[:_MOST_CHARTED]
    ranks = np.union1d(*(side.run.members["rank"].to_numpy() for side in difference.sides.values()))
    bundle = math.ceil(len(ranks) / min(_MOST_POINTS // max(len(charted), 1), _MOST_LINE_POINTS))
    data = {
        "headline": difference.headline,
        "gate": difference.gate,
        "minEffect": difference.min_effect,
        "sideLines": side_lines(difference),
        "stepTime": _change(difference.step_time),
        "tokens": difference.tokens and _change(difference.tokens),
        "layers": shown_layers(difference),
        "markers": difference.markers.to_dict("records"),
        "account": difference.account.to_dict("records"),
        "charted": charted,
        "thinnedNames": len(charted) < len(names),
        "ranksPerPoint": bundle,
        "ranks": ranks[::bundle],
        "findings": difference.findings,
        "settings": difference.settings.to_dict("records"),
        "advice": difference.advice,
        "notes": difference.notes,
        "problems": [
            {"path": problem.path, "reason": problem.message, "remedy": problem.message.remedy}
            for problem in difference.problems
        ],
    }
    for label, side in difference.sides.items():
        steps = difference.step_samples[label]
        data[label] = {
            "ranks": side.run.members["rank"].nunique(),
            "verdict": side.diagnosis.verdict,
            "steps": steps.index.tolist(),
            "stepTimes": steps.tolist(),
            "markers": _marker_details(side, charted, ranks, bundle),
        }
    write_page(path, "compare", data, lang, simulated=difference.simulated)


def _change(change: Change) -> dict[str, object]:
    return {**vars(change), "percent": change.percent, "speedup": change.speedup}


def _marker_details(side: Side, names: list[str], ranks: Ints, bundle: int) -> list[dict[str, object]]:
    """By name and layer: the slowest rank in each step, and the slowest mean in each `bundle` of ranks."""
    samples = slowest_samples(side)
    marks = side.marks[side.marks["name"].isin(names)]
    means = marks.groupby(["name", "member"], observed=True)[list(LAYERS)].mean().reset_index()
    row = pd.Index(names).get_indexer(pd.Index(means["name"].astype(object)))
    rank = side.run.members["rank"].to_numpy()[means["member"].to_numpy(int)]
    lines = np.full((len(names), math.ceil(len(ranks) / bundle), len(LAYERS)), np.nan)
    np.fmax.at(
        lines, (row, np.searchsorted(ranks, rank) // bundle), means[list(LAYERS)].to_numpy(float).round()
    )
    return [
        {
            layer: {"steps": samples[name, layer], "ranks": lines[number, :, column]}
            for column, layer in enumerate(LAYERS)
            if (name, layer) in samples
        }
        for number, name in enumerate(names)
    ]
