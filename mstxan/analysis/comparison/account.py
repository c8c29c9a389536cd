"""The markers that account for a change in step time."""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np
import pandas as pd

from mstxan.analysis.comparison.markers import measured_layers
from mstxan.model.comparison import SIDES, Change, Side
from mstxan.model.run import LAYERS
from mstxan.model.table import Ints

_ELAPSED = ("device", "framework", "cann")
"""The layers in the order in which they best tell how long a span took."""


def account_for(base: Side, new: Side, waiting: Collection[str], step_time: Change) -> pd.DataFrame:
    """Split each run's step into the markers' own times on the rank that worked longest in that step.

    The slowest ranks' times would not add up: a slow rank's extra work is also the others' extra waiting.
    """
    found = [measured_layers(base), measured_layers(new)]
    layer_of = {}
    for name in sorted(found[0].keys() | found[1].keys()):
        shared = [layer for layer in _ELAPSED if all(layer in side.get(name, _ELAPSED) for side in found)]
        layer_of[name] = (*shared, "cann")[0]
    table = pd.DataFrame({"name": list(layer_of), "layer": list(layer_of.values())}, dtype=object)
    table["kind"] = np.where(table["name"].isin(waiting), "waiting", "work")
    for label, times in zip(SIDES, _critical_times((base, new), layer_of, waiting), strict=True):
        table[label] = times.reindex(table["name"]).fillna(0).to_numpy(float)
    table = table[(table["base"] > 0) | (table["new"] > 0)]
    if len(table) and not math.isnan(step_time.percent):
        rest = {label: getattr(step_time, label) - table[label].sum() for label in SIDES}
        table = pd.concat([table, pd.DataFrame([{"name": "", "layer": "", "kind": "rest", **rest}])])
    table = table.assign(change=table["new"] - table["base"])
    return table.sort_values("change", key=lambda change: -change.abs(), kind="stable", ignore_index=True)


def _own_times(side: Side, layer_of: dict[str, str], waiting: Collection[str]) -> pd.DataFrame:
    """By member, step and marker: `time` outside nested markers, and `work`, which is 0 for waiting."""
    markers, totals = side.run.markers, side.totals
    layer = np.array([LAYERS.index(layer_of.get(name, "cann")) for name in markers["name"]], int)
    marker = totals["marker"].to_numpy(int)
    elapsed = totals[list(LAYERS)].to_numpy(float)[np.arange(len(totals)), layer[marker]]
    rows = totals[["member", "step", "marker"]].assign(time=elapsed)
    parents = _nearest_shown_parents(markers["parent"].tolist(), set(np.unique(marker).tolist()))
    inner = rows.assign(marker=parents[marker]).groupby(["member", "step", "marker"])["time"].sum()
    total = rows.groupby(["member", "step", "marker"])["time"].sum()
    own = (total - inner.reindex(total.index, fill_value=0)).clip(lower=0).reset_index()

    names = markers["name"].to_numpy()[own["marker"].to_numpy(int)]
    return own.assign(name=names, work=own["time"] * ~pd.Index(names).isin(waiting))


def _busiest(side: Side, own: pd.DataFrame, by_stage: bool) -> pd.DataFrame:
    """The member that worked longest in each role, stage and step, with `steps`, how many there are."""
    work = own.groupby(["member", "step"])["work"].sum().reset_index()
    members = side.run.members.iloc[work["member"].to_numpy(int)]
    work = work.assign(role=members["role"].to_numpy(), stage=members["stage"].to_numpy() if by_stage else 0)
    busiest = work.sort_values("work", kind="stable").drop_duplicates(["role", "stage", "step"], keep="last")
    return busiest.assign(steps=busiest.groupby(["role", "stage"])["step"].transform("size"))


def _critical_times(
    sides: tuple[Side, Side], layer_of: dict[str, str], waiting: Collection[str]
) -> list[pd.Series]:
    """For each side, by name: the mean own time on the busiest rank of each role.

    Stages wait in different places, so both sides use the one stage that is busiest in either.
    """
    by_stage = len({frozenset(side.run.members["stage"].tolist()) for side in sides}) == 1
    owns = [_own_times(side, layer_of, waiting) for side in sides]
    picks = [_busiest(side, own, by_stage) for side, own in zip(sides, owns, strict=True)]
    loads = pd.concat([pick.groupby(["role", "stage"])["work"].mean().reset_index() for pick in picks])
    stages = loads.sort_values("work", kind="stable").groupby("role")["stage"].last()
    times = []
    for own, pick in zip(owns, picks, strict=True):
        critical = pick[pick["stage"] == pick["role"].map(stages)]
        rows = own.merge(critical[["member", "step", "steps"]], on=["member", "step"])
        times.append((rows["time"] / rows["steps"]).groupby(rows["name"]).sum())
    return times


def _nearest_shown_parents(parents: list[int], shown: set[int]) -> Ints:
    """Skips markers that were filtered out. Parents come before their children."""
    for marker, parent in enumerate(parents):
        if parent >= 0 and parent not in shown:
            parents[marker] = parents[parent]
    return np.array(parents, np.int64)
