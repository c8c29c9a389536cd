"""Each marker's change, layer by layer."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import fields

import numpy as np
import pandas as pd

from mstxan.analysis.comparison.inference import Contrast, judge
from mstxan.model.comparison import SIDES, Change, Side
from mstxan.model.run import LAYERS
from mstxan.model.table import Floats


def slowest_samples(side: Side) -> dict[tuple[str, str], Floats]:
    """By name and layer: the slowest rank's time in each step that measured it."""
    times = side.slowest.to_numpy(float)
    names = side.slowest.index.get_level_values("name")
    samples = {}
    for name, rows in pd.Series(names).groupby(names, observed=True).indices.items():
        for layer, values in zip(LAYERS, times[rows].T, strict=True):
            if not np.isnan(values).all():
                samples[str(name), layer] = values[~np.isnan(values)]
    return samples


def compare_markers(base: Side, new: Side, waiting: Collection[str], min_effect: float) -> pd.DataFrame:
    sides = dict(zip(SIDES, (base, new), strict=True))
    samples = [slowest_samples(side) for side in sides.values()]
    # A marker seen only outside the steps compared still gets its rows, and is neither added nor removed.
    layers = [measured_layers(side) for side in sides.values()]
    keys = sorted({(name, layer) for found in layers for name in found for layer in found[name]})
    contrasts = [Contrast(*(sample.get(key, np.empty(0)) for sample in samples)) for key in keys]
    changes = judge(contrasts, min_effect)

    table = pd.DataFrame(keys, columns=["name", "layer"], dtype=object)
    for column in (*(field.name for field in fields(Change)), "percent"):
        table[column] = [getattr(change, column) for change in changes]
    table["verdict"] = table["verdict"].astype(object)
    table.loc[~table["name"].isin(layers[0]), "verdict"] = "added"
    table.loc[~table["name"].isin(layers[1]), "verdict"] = "removed"
    table["waiting"] = table["name"].isin(waiting)
    for label, side in sides.items():
        medians = side.marks.groupby(["name", "step"], observed=True)[list(LAYERS)].median()
        means = medians.groupby("name", observed=True).mean().to_dict("index")
        table[f"{label}_median"] = [means.get(name, {}).get(layer, math.nan) for name, layer in keys]
    size = (table["new"] - table["base"]).abs()
    size = size.mask(table["verdict"].isin(["added", "removed"]), table["new"].fillna(table["base"]))
    return table.iloc[np.argsort(-size.to_numpy(float).round(), kind="stable")].reset_index(drop=True)


def measured_layers(side: Side) -> dict[str, list[str]]:
    counts = side.run.totals.groupby("marker")[list(LAYERS)].count()
    counts = counts.groupby(side.run.markers["name"].to_numpy()[counts.index.to_numpy(int)]).sum()
    return {
        str(name): [layer for layer, count in zip(LAYERS, row, strict=True) if count]
        for name, row in zip(counts.index, counts.to_numpy(), strict=True)
    }
