"""Each marker's change, layer by layer."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import fields

import numpy as np
import pandas as pd

from mstxan.analysis.comparison.inference import FEWEST_STEPS, Contrast, judge
from mstxan.model.comparison import NOT_COMPARABLE, UNTESTED, Change, Side, side_name
from mstxan.model.run import LAYERS, Run
from mstxan.model.table import Floats
from mstxan.text import Message

ONE_SIDED = "compare.reason.layer"
"""The reason of a row whose name both runs have, but only one in this layer and inside its steps."""


def compare_markers(
    sides: Mapping[str, Side],
    waiting: Collection[str],
    incomparable: Mapping[str, Message],
    min_effect: float,
) -> pd.DataFrame:
    """`Difference.markers`."""
    samples = [slowest_samples(side) for side in sides.values()]
    # A marker seen only outside the steps compared still gets its rows, and is neither added nor removed.
    base_layers, new_layers = (measured_layers(side.run) for side in sides.values())
    keys = sorted(
        {(name, layer) for found in (base_layers, new_layers) for name in found for layer in found[name]}
    )
    contrasts = [Contrast(*(sample.get(key, np.empty(0)) for sample in samples)) for key in keys]
    changes = judge(contrasts, min_effect)

    table = pd.DataFrame(keys, columns=["name", "layer"], dtype=object)
    for column in (*(field.name for field in fields(Change)), "percent"):
        table[column] = [getattr(change, column) for change in changes]
    outcomes = [
        _outcome(change, name in base_layers, name in new_layers, incomparable.get(name))
        for (name, _), change in zip(keys, changes, strict=True)
    ]
    table["verdict"] = pd.Series([verdict for verdict, _ in outcomes], dtype=object)
    table["reason"] = pd.Series([reason for _, reason in outcomes], dtype=object)
    table["waiting"] = table["name"].isin(list(waiting))
    for label, side in sides.items():
        table[f"{label}_median"] = _median_rank_times(side, keys)
    return largest_change_first(table)


def largest_change_first(table: pd.DataFrame) -> pd.DataFrame:
    """What came or went changed by all of its time. What cannot be compared comes last."""
    base, new = table["base"].astype(float), table["new"].astype(float)
    came_or_went = table["verdict"].isin(["added", "removed"])
    size = (new - base).abs().mask(came_or_went, new.fillna(base))
    order = np.argsort(-size.to_numpy(float).round(), kind="stable")
    return table.iloc[order].reset_index(drop=True)


def slowest_samples(side: Side) -> dict[tuple[str, str], Floats]:
    """By name and layer: the slowest rank's time in each step that measured it."""
    times = side.slowest.to_numpy(float)
    names = side.slowest.index.get_level_values("name")
    samples = {}
    for name, rows in pd.Series(names).groupby(names, observed=True).indices.items():
        for layer, values in zip(LAYERS, times[rows].T, strict=True):
            measured = values[~np.isnan(values)]
            if len(measured):
                samples[str(name), layer] = measured
    return samples


def measured_layers(run: Run) -> dict[str, list[str]]:
    """By name, the layers in which it has any time."""
    by_marker = run.totals.groupby("marker")[list(LAYERS)].count()
    names = run.markers["name"].to_numpy(object)[by_marker.index.to_numpy(int)]
    counts = by_marker.groupby(names).sum()
    return {
        str(name): [layer for layer, count in zip(LAYERS, row, strict=True) if count]
        for name, row in zip(counts.index, counts.to_numpy(), strict=True)
    }


def _outcome(
    change: Change, in_base: bool, in_new: bool, incomparable: Message | None
) -> tuple[str, Message | None]:
    if incomparable:
        return NOT_COMPARABLE, incomparable
    if in_base != in_new:
        return "added" if in_new else "removed", None
    if bool(change.base_steps) != bool(change.new_steps):
        return NOT_COMPARABLE, Message(ONE_SIDED, side=side_name("new" if change.base_steps else "base"))
    if change.verdict == UNTESTED:
        return UNTESTED, Message("compare.reason.few_steps", fewest=FEWEST_STEPS)
    return change.verdict, None


def _median_rank_times(side: Side, keys: list[tuple[str, str]]) -> list[float]:
    medians = side.marks.groupby(["name", "step"], observed=True)[list(LAYERS)].median()
    means = medians.groupby("name", observed=True).mean().to_dict("index")
    return [means.get(name, {}).get(layer, math.nan) for name, layer in keys]
