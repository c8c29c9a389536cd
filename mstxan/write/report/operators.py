"""Kernel time by operator, by the marker that launched it, and by rank."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mstxan.analysis.marker_times import marker_times
from mstxan.analysis.step_times import in_judged_steps, judged_steps
from mstxan.analysis.time_shares import mean_step, operator_times
from mstxan.model.breakdown import NO_MARKER, with_plain_texts
from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import Run
from mstxan.model.table import Ints
from mstxan.write.report.packed_columns import pack
from mstxan.write.report.size_limits import Section, brief, most_that_fit

_MOST_LAUNCHES = 20_000
_MOST_RANK_ROWS = 250_000
"""About 1.5 MB of the page."""
_LABEL_BYTES = 500_000
_LONGEST_NAME = 400
"""A C++ kernel's name can run to pages."""
_CALL_SCALE = 1000
"""Packed columns hold whole numbers, and calls per step need not be."""
_LAUNCH = ["node", "operator"]


def operators_section(run: Run, diagnosis: Diagnosis) -> Section | None:
    """A launch is one operator in one marker. Its `calls` and `time` are per rank and judged step.

    `operators.*` has a row per launch, whose rows of `operator_ranks.*` begin at its `start`.
    """
    if operator_times(run).empty:
        return None
    nodes = marker_times(run, diagnosis.waiting)
    by_member = _by_member(run, nodes)
    launches = _launches(run, by_member, nodes) if len(by_member) else _saved_launches(run, nodes)
    if launches.empty:
        return None
    # An operator's launches stay together, so that one that is shown is whole.
    operator_time = launches.groupby("operator")["time"].transform("sum")
    launches = launches.assign(cost=-operator_time).sort_values(["cost", "operator"], ignore_index=True)

    def labels(count: int) -> dict[str, object]:
        kept = _whole_operators(launches, count)
        names = [brief(name, _LONGEST_NAME) for name in kept["operator"].unique()]
        return {"names": names, "markers": _marker_labels(nodes, _with_ancestors(nodes, kept["node"]))}

    count = most_that_fit(min(len(launches), _MOST_LAUNCHES), labels, _LABEL_BYTES)
    kept = _whole_operators(launches, count)
    ranks = _rank_rows(run, kept, by_member)
    columns = {
        "operators.operator": pd.factorize(kept["operator"])[0],
        "operators.marker": np.searchsorted(_with_ancestors(nodes, kept["node"]), kept["node"]),
        "operators.calls": kept["calls"] * _CALL_SCALE,
        "operators.time": kept["time"],
        "operators.start": np.searchsorted(ranks["launch"], np.arange(len(kept) + 1)),
        "operator_ranks.rank": ranks["rank"],
        "operator_ranks.time": ranks["time"],
    }
    omitted = launches["operator"].nunique() - kept["operator"].nunique()
    data = labels(count) | {"omitted": omitted, "has_ranks": len(ranks) > 0, "call_scale": _CALL_SCALE}
    return Section(data, {name: pack(np.asarray(values, float)) for name, values in columns.items()})


def _by_member(run: Run, nodes: pd.DataFrame) -> pd.DataFrame:
    """Calls and time over the judged steps. A `node` is a row of `marker_times`."""
    rows = run.operators[in_judged_steps(run, run.operators)]
    by_launch = rows.groupby(["marker", "operator", "member"], observed=True)
    sums = with_plain_texts(by_launch[["calls", "time"]].sum().reset_index())
    marker = sums["marker"].to_numpy(np.int64)
    role = pd.factorize(run.members["role"])[0][sums["member"].to_numpy(np.int64)]
    sums["node"] = _shown_node(nodes, np.where(marker == NO_MARKER, len(run.markers) + role, marker))
    return sums.groupby([*_LAUNCH, "member"], as_index=False)[["calls", "time"]].sum()


def _shown_node(nodes: pd.DataFrame, node: Ints) -> Ints:
    """What a marker that is filtered out launched goes to the marker around it, or to no marker."""
    in_no_marker = nodes[nodes["name"] == ""]
    outermost = nodes["role"].map(dict(zip(in_no_marker["role"], in_no_marker.index, strict=True)))
    above = np.where(nodes["parent"] >= 0, nodes["parent"], outermost).astype(np.int64)
    hidden = ~nodes["shown"].to_numpy(bool)
    while hidden[node].any():
        node = np.where(hidden[node], above[node], node)
    return node


def _launches(run: Run, by_member: pd.DataFrame, nodes: pd.DataFrame) -> pd.DataFrame:
    sums = by_member.groupby(_LAUNCH, as_index=False)[["calls", "time"]].sum()
    steps = mean_step(run)["steps"].reindex(nodes["role"]).to_numpy(float)[sums["node"].to_numpy()]
    return sums.assign(calls=sums["calls"] / steps, time=sums["time"] / steps)


def _saved_launches(run: Run, nodes: pd.DataFrame) -> pd.DataFrame:
    """A saved `operators.csv` knows markers by name alone, and has no row per rank."""
    saved = operator_times(run)
    saved = saved[saved["mean"] > 0]
    first_nodes = nodes.drop_duplicates(["role", "name"])
    node_of = dict(
        zip(zip(first_nodes["role"], first_nodes["name"], strict=True), first_nodes.index, strict=True)
    )
    keys = zip(saved["role"], saved["marker"], strict=True)
    launches = saved.assign(
        node=[node_of.get((role, name), node_of.get((role, ""), -1)) for role, name in keys],
        calls=saved["calls"] * saved["mean"] / saved["total"],
        time=saved["mean"],
    )
    return launches.loc[launches["node"] >= 0, [*_LAUNCH, "calls", "time"]]


def _whole_operators(launches: pd.DataFrame, count: int) -> pd.DataFrame:
    """The first `count` launches, less those of an operator that has more. The costliest is kept anyway."""
    first = launches.head(max(count, 1))
    whole = first[~first["operator"].isin(launches["operator"].iloc[len(first) :])]
    return whole if len(whole) else first


def _with_ancestors(nodes: pd.DataFrame, launching: pd.Series) -> list[int]:
    parents = nodes["parent"].to_numpy()
    kept: set[int] = set()
    for node in launching.unique().tolist():
        while node >= 0 and node not in kept:
            kept.add(node)
            node = int(parents[node])
    return sorted(kept)


def _marker_labels(nodes: pd.DataFrame, kept: list[int]) -> list[dict[str, object]]:
    position = {node: row for row, node in enumerate(kept)}
    rows = nodes.loc[kept, ["name", "role", "parent", "shown"]].itertuples(index=False)
    return [
        {"name": brief(name) if name and shown else None, "role": role, "parent": position.get(parent, -1)}
        for name, role, parent, shown in rows
    ]


def _rank_rows(run: Run, launches: pd.DataFrame, by_member: pd.DataFrame) -> pd.DataFrame:
    """launch, rank, and the mean time per step; for the costliest operators, as many as fit."""
    numbered = launches[_LAUNCH].assign(launch=np.arange(len(launches)))
    rows = by_member.merge(numbered, on=_LAUNCH).sort_values(["launch", "member"])
    # An operator has all its rows or none, as some of them would add up to too little.
    sizes = rows.groupby("operator", sort=False).size()
    sizes = sizes[sizes <= _MOST_RANK_ROWS]
    rows = rows[rows["operator"].isin(sizes.index[sizes.cumsum() <= _MOST_RANK_ROWS])]
    member = rows["member"].to_numpy(np.int64)
    steps = np.bincount(judged_steps(run)["member"].to_numpy(np.int64), minlength=len(run.members))
    return pd.DataFrame(
        {
            "launch": rows["launch"].to_numpy(),
            "rank": run.members["rank"].to_numpy()[member],
            "time": rows["time"].to_numpy(float) / steps[member].clip(min=1),
        }
    )
