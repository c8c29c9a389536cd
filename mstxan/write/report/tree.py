"""The tree of nested markers. Within steps it shows the breakdown; outside them, each layer's totals."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mstxan.analysis.marker_times import marker_outline
from mstxan.analysis.step_times import in_judged_steps
from mstxan.analysis.time_shares import mean_step
from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import LAYERS, NO_STEP, Run
from mstxan.write.report.rank_steps import drawn_parts
from mstxan.write.report.size_limits import Section, brief, most_that_fit

_MOST_NODES = 5000
_MOST_BYTES = 400_000


def tree_section(run: Run, diagnosis: Diagnosis) -> Section | None:
    """For each scope, columns with a row per node. `parent` is an earlier row, or -1."""
    trees = {"within": _within_steps(run, diagnosis), "outside": _outside_steps(run)}
    trees = {scope: nodes for scope, nodes in trees.items() if len(nodes)}
    return Section({scope: _columns(run, nodes) for scope, nodes in trees.items()}) if trees else None


def _within_steps(run: Run, diagnosis: Diagnosis) -> pd.DataFrame:
    """Per rank and judged step. The index is the marker; rows beyond the markers are time in none."""
    nodes = marker_outline(run, len(run.markers) + len(run.members), diagnosis.waiting)
    totals = run.totals[["marker", "calls"]][in_judged_steps(run, run.totals)]
    calls = totals.groupby("marker")["calls"].sum().reindex(nodes.index)
    steps = mean_step(run)["steps"].reindex(nodes["role"]).to_numpy(float)
    parts = drawn_parts(nodes).dropna(axis="columns", how="all")
    times = nodes[["total", "self"]].join(parts).round()
    return nodes[["name", "role"]].join(times).assign(calls=(calls / steps).round(2), cost=nodes["total"])


def _outside_steps(run: Run) -> pd.DataFrame:
    """The mean over the ranks that have the marker."""
    outside = run.totals[run.totals["step"] == NO_STEP]
    if outside.empty:
        return outside
    by_member = outside.groupby(["marker", "member"])[["calls", *LAYERS]].sum(min_count=1)
    means = by_member.groupby("marker").mean().round({"calls": 2} | dict.fromkeys(LAYERS, 0))
    nodes = run.markers[["name", "role"]].join(means, how="inner")
    return nodes.assign(cost=nodes[list(LAYERS)].max(axis=1).fillna(0))


def _columns(run: Run, nodes: pd.DataFrame) -> dict[str, object]:
    """The costliest nodes, as many as fit."""
    by_cost = nodes.sort_values("cost", ascending=False, kind="stable").drop(columns="cost")
    parents = run.markers["parent"].tolist()

    def costliest(count: int) -> dict[str, object]:
        kept = by_cost.head(count).sort_index()
        position = {marker: row for row, marker in enumerate(kept.index)}
        columns = {name: values.to_numpy() for name, values in kept.items()}
        columns["name"] = np.array([brief(name) or None for name in kept["name"]], object)
        columns["parent"] = np.array([_nearest_kept(marker, parents, position) for marker in kept.index])
        return {"columns": columns, "omitted": len(nodes) - len(kept)}

    return costliest(most_that_fit(min(len(nodes), _MOST_NODES), costliest, _MOST_BYTES))


def _nearest_kept(marker: int, parents: list[int], position: dict[int, int]) -> int:
    """The row of the closest ancestor that has one, or -1."""
    ancestor = parents[marker] if marker < len(parents) else -1
    while ancestor >= 0 and ancestor not in position:
        ancestor = parents[ancestor]
    return position.get(ancestor, -1)
