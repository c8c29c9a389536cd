"""Each marker's change, and the markers that account for the change in step time."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import fields

import numpy as np
import pandas as pd

from mstxan.analysis.comparison_inference import Contrast, judge
from mstxan.model.comparison import SIDES, Change, Side
from mstxan.model.run import LAYERS
from mstxan.model.table import Floats, Ints

_ELAPSED = ("device", "framework", "cann")
"""The layers in the order in which they best tell how long a span took."""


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
    layers = [_measured_layers(side) for side in sides.values()]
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


def account_for(base: Side, new: Side, waiting: Collection[str], step_time: Change) -> pd.DataFrame:
    """Split each run's step into the markers' own times on the rank that worked longest in that step.

    The slowest ranks' times would not add up: a slow rank's extra work is also the others' extra waiting.
    """
    found = [_measured_layers(base), _measured_layers(new)]
    layer_of = {}
    for name in sorted(found[0].keys() | found[1].keys()):
        shared = [layer for layer in _ELAPSED if all(layer in side.get(name, _ELAPSED) for side in found)]
        layer_of[name] = (*shared, "cann")[0]
    table = pd.DataFrame({"name": list(layer_of), "layer": list(layer_of.values())}, dtype=object)
    table["kind"] = np.where(table["name"].isin(waiting), "waiting", "work")
    for label, side in zip(SIDES, (base, new), strict=True):
        table[label] = _own_times(side, layer_of, waiting).reindex(table["name"]).fillna(0).to_numpy(float)
    table = table[(table["base"] > 0) | (table["new"] > 0)]
    if len(table) and not math.isnan(step_time.percent):
        rest = {label: getattr(step_time, label) - table[label].sum() for label in SIDES}
        table = pd.concat([table, pd.DataFrame([{"name": "", "layer": "", "kind": "rest", **rest}])])
    table = table.assign(change=table["new"] - table["base"])
    return table.sort_values("change", key=lambda change: -change.abs(), kind="stable", ignore_index=True)


def _measured_layers(side: Side) -> dict[str, list[str]]:
    counts = side.run.totals.groupby("marker")[list(LAYERS)].count()
    counts = counts.groupby(side.run.markers["name"].to_numpy()[counts.index.to_numpy(int)]).sum()
    return {
        str(name): [layer for layer, count in zip(LAYERS, row, strict=True) if count]
        for name, row in zip(counts.index, counts.to_numpy(), strict=True)
    }


def _own_times(side: Side, layer_of: dict[str, str], waiting: Collection[str]) -> pd.Series:
    """By name: the mean over steps of its time outside nested markers, on the busiest rank of each role."""
    markers, totals = side.run.markers, side.totals
    layer = np.array([LAYERS.index(layer_of.get(name, "cann")) for name in markers["name"]], int)
    marker = totals["marker"].to_numpy(int)
    elapsed = totals[list(LAYERS)].to_numpy(float)[np.arange(len(totals)), layer[marker]]
    rows = totals[["member", "step", "marker"]].assign(time=elapsed)
    parents = _nearest_shown_parents(markers["parent"].tolist(), set(np.unique(marker).tolist()))
    inner = rows.assign(marker=parents[marker]).groupby(["member", "step", "marker"])["time"].sum()
    total = rows.groupby(["member", "step", "marker"])["time"].sum()
    own = (total - inner.reindex(total.index, fill_value=0)).clip(lower=0).reset_index()

    is_work = ~markers["name"].isin(waiting).to_numpy()[own["marker"].to_numpy(int)]
    work = (own["time"] * is_work).groupby([own["member"], own["step"]]).sum().reset_index()
    work["role"] = side.run.members["role"].to_numpy()[work["member"].to_numpy(int)]
    busiest = work.sort_values("time", kind="stable").drop_duplicates(["role", "step"], keep="last")
    busiest = busiest.assign(steps=busiest.groupby("role")["step"].transform("size"))
    own = own.merge(busiest[["member", "step", "steps"]], on=["member", "step"])
    names = markers["name"].to_numpy()[own["marker"].to_numpy(int)]
    return (own["time"] / own["steps"]).groupby(names).sum()


def _nearest_shown_parents(parents: list[int], shown: set[int]) -> Ints:
    """Skips markers that were filtered out. Parents come before their children."""
    for marker, parent in enumerate(parents):
        if parent >= 0 and parent not in shown:
            parents[marker] = parents[parent]
    return np.array(parents, np.int64)
