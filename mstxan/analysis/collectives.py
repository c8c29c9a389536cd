"""The matched calls, added up by role, group, operation and size."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from mstxan.analysis.matching.arrays import ROWS_PER_BATCH
from mstxan.analysis.matching.exposure import LEAST_JUDGED_SHARE
from mstxan.analysis.memo import once_per_run
from mstxan.analysis.step_times import in_judged_steps
from mstxan.model.calls import Operation
from mstxan.model.collective_columns import typed
from mstxan.model.run import Run
from mstxan.model.table import MISSING, Floats, Ints
from mstxan.text import numbers_text

_MOST_SIZES = 16
"""With more in one group and operation, sizes within a power of two share a row."""
_MOST_LISTED_RUNS = 8
_KIND = ["role", "call_group", "operation"]
_ROW = [*_KIND, "size_class"]


@once_per_run
def collective_table(run: Run) -> pd.DataFrame:
    """The columns of `model.collective_columns`, with times in ns. Each role's longest rows come first."""
    if "collectives" in run.saved:
        return run.saved["collectives"]
    return _from_calls(run) if len(run.calls) else typed(pd.DataFrame())


@once_per_run
def call_times(run: Run) -> pd.DataFrame:
    """The calls' exposed time over all judged steps, in two parts: `waiting`, and `moving` for the rest.

    A row per role, marker, group's label and `last_rank`, with the marker's name.
    """
    if "call_times" in run.saved:
        return run.saved["call_times"]
    member_role, roles = pd.factorize(run.members["role"])
    # An unknown group is row -1, which is the label appended here.
    group_label, labels = pd.factorize(np.append(run.call_groups["label"].to_numpy(object), ""))
    keys = ["role", "marker", "label", "last_rank"]
    sums = []
    for calls in _batches(run):
        is_judged = in_judged_steps(run, calls)
        member, marker, last_rank, waiting, exposed = (
            calls[name].to_numpy()[is_judged]
            for name in ("member", "marker", "last_rank", "waiting", "exposed")
        )
        columns = {
            "role": member_role[member],
            "marker": marker,
            "label": group_label[calls["call_group"].to_numpy()[is_judged]],
            "last_rank": last_rank,
            "waiting": waiting,
            "moving": exposed - np.nan_to_num(waiting),
        }
        sums.append(pd.DataFrame(columns, copy=False).groupby(keys, as_index=False).sum())
    table = _added_up(sums, keys)
    names = np.append(run.markers["name"].to_numpy(object), "")
    return table.assign(
        role=np.asarray(roles, object)[table["role"]],
        label=np.asarray(labels, object)[table["label"]],
        name=names[table["marker"]],
    )


class AwaitedRank(NamedTuple):
    rank: int
    share: float
    """Of all waiting in the judged steps."""


def most_awaited_rank(run: Run) -> AwaitedRank | None:
    """None if no call is known to have waited for a certain rank."""
    calls = call_times(run)
    calls = calls[calls["waiting"] > 0]
    by_rank = calls[calls["last_rank"] >= 0].groupby("last_rank")["waiting"].sum()
    if not len(by_rank):
        return None
    return AwaitedRank(
        int(by_rank.index[int(by_rank.argmax())]), float(by_rank.max() / calls["waiting"].sum())
    )


def _batches(run: Run) -> list[pd.DataFrame]:
    firsts = range(0, max(len(run.calls), 1), ROWS_PER_BATCH)
    return [run.calls.iloc[first : first + ROWS_PER_BATCH] for first in firsts]


def _added_up(sums: list[pd.DataFrame], keys: list[str]) -> pd.DataFrame:
    """The batches' sums as one."""
    return sums[0] if len(sums) == 1 else pd.concat(sums).groupby(keys, as_index=False).sum()


def _from_calls(run: Run) -> pd.DataFrame:
    role, roles = pd.factorize(run.members["role"])
    batches = _batches(run)
    crowded = _kinds_with_many_sizes(batches, role)
    by_last_rank = _added_up([_sums(batch, role, crowded) for batch in batches], [*_ROW, "last_rank"])
    rows = by_last_rank.drop(columns="last_rank").groupby(_ROW, as_index=False).sum()
    named = by_last_rank[by_last_rank["last_rank"] != MISSING]
    most_often = named.sort_values(["calls", "waiting"], ascending=False, kind="stable").drop_duplicates(_ROW)
    rows = rows.merge(most_often[[*_ROW, "last_rank", "calls"]], on=_ROW, how="left", suffixes=("", "_last"))

    groups = _described_groups(run).reindex(rows["call_group"].to_numpy()).reset_index(drop=True)
    is_judged = rows["transfer"] + rows["waiting"] >= LEAST_JUDGED_SHARE * rows["total"]
    size = (rows["bytes"] / rows["calls"]).round().where(rows["size_class"] != MISSING)
    factor = bus_factor(rows["operation"], groups["members"], run.platform)
    table = pd.DataFrame(
        {
            "role": np.asarray(roles, object)[rows["role"]],
            **{name: groups[name].fillna("") for name in ("group", "label", "ranks")},
            "operation": [Operation(code).name.lower() for code in rows["operation"].tolist()],
            "size": size,
            "members": groups["members"],
            "captured": groups["captured"],
            "calls": rows["calls"],
            "bytes": rows["bytes"].where(size.notna() & (rows["bytes"] < 2**63)),
            "total": rows["total"],
            "transfer": rows["transfer"].where(is_judged),
            "waiting": rows["waiting"].where(is_judged),
            "exposed": rows["exposed"],
            "exposed_waiting": rows["exposed_waiting"].where(is_judged),
            "bus_bandwidth": (factor * rows["judged_bytes"] / rows["transfer"]).where(
                is_judged & (rows["transfer"] > 0) & (size > 0) & (factor > 0)
            ),
            "last_rank": rows["last_rank"],
            "last_percent": 100 * rows["calls_last"] / rows["calls"],
        }
    )
    order = np.lexsort((-rows["total"].to_numpy(), rows["role"].to_numpy()))
    return typed(table.take(order).reset_index(drop=True))


def _kind_codes(calls: pd.DataFrame, role: Ints) -> Ints:
    """One number for each role, group and operation."""
    group = calls["call_group"].to_numpy(np.int64) - MISSING
    in_group = role[calls["member"].to_numpy()] * len(Operation) + calls["operation"].to_numpy()
    codes: Ints = group * (role.max() + 1) * len(Operation) + in_group
    return codes


def _kinds_with_many_sizes(batches: list[pd.DataFrame], role: Ints) -> Ints:
    seen = []
    for batch in batches:
        sizes = pd.DataFrame({"kind": _kind_codes(batch, role), "size": batch["bytes"].to_numpy()})
        seen.append(sizes.drop_duplicates().groupby("kind").head(_MOST_SIZES + 1))
    counts = pd.concat(seen).drop_duplicates()["kind"].value_counts()
    return counts.index[counts > _MOST_SIZES].to_numpy()


def _sums(calls: pd.DataFrame, role: Ints, crowded: Ints) -> pd.DataFrame:
    size = calls["bytes"].to_numpy()
    is_classed = np.isin(_kind_codes(calls, role), crowded) & (size > 0)
    values = {
        "role": role[calls["member"].to_numpy()],
        "call_group": calls["call_group"],
        "operation": calls["operation"],
        "size_class": np.where(is_classed, np.frexp(size)[1], size),
        "last_rank": calls["last_rank"],
        "calls": 1,
        "bytes": size.astype(float),
        "judged_bytes": np.where(calls["transfer"].notna(), size, 0.0),
        "total": (calls["end"] - calls["start"]).astype(float),
        "transfer": calls["transfer"],
        "waiting": calls["wait"],
        "exposed": calls["exposed"],
        "exposed_waiting": calls["waiting"],
    }
    table = pd.DataFrame(values)
    # A gloo send's slice stays open long after it is done, and that time is neither of the two.
    table["total"] = (table["transfer"] + table["waiting"]).fillna(table["total"])
    return table.groupby([*_ROW, "last_rank"], as_index=False).sum()


def _described_groups(run: Run) -> pd.DataFrame:
    groups = run.call_groups
    ranks = [numbers_text(listed, _MOST_LISTED_RUNS) for listed in groups["ranks"]]
    names = [name or label for name, label in zip(groups["name"], groups["label"], strict=True)]
    return pd.DataFrame(
        {
            "group": pd.Series(names, dtype=object),
            "label": groups["label"].astype(object),
            "ranks": pd.Series(ranks, dtype=object),
            "members": groups["size"].where(groups["size"] > 0),
            "captured": groups["captured"],
        }
    )


def bus_factor(operation: pd.Series, members: pd.Series, platform: str) -> Floats:
    """How many times its size each member's link carries, as nccl-tests counts it."""
    count = members.to_numpy(float, na_value=np.nan)
    # HCCL states the share that each member is left with, and PyTorch the whole input.
    scattered = count - 1 if platform == "ascend" else (count - 1) / count
    factors = {
        Operation.ALL_REDUCE: 2 * (count - 1) / count,
        Operation.ALL_TO_ALL: (count - 1) / count,
        **dict.fromkeys((Operation.ALL_GATHER, Operation.GATHER), count - 1),
        **dict.fromkeys((Operation.REDUCE_SCATTER, Operation.SCATTER), scattered),
        **dict.fromkeys((Operation.BROADCAST, Operation.REDUCE), np.where(count > 1, 1.0, np.nan)),
        **dict.fromkeys((Operation.SEND, Operation.RECEIVE), np.ones(len(count))),
    }
    return np.select([operation.to_numpy() == kind for kind in factors], list(factors.values()), np.nan)
