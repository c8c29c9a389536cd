"""The one definition of a marker's self time and total time: its share of the breakdown.

Times are ns per rank and judged step of the marker's role, so a role's self times add up to its mean step.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from mstxan.analysis.matching.arrays import is_least
from mstxan.analysis.memo import once_per_run
from mstxan.analysis.step_times import in_judged_steps, judged_steps
from mstxan.analysis.time_shares import mean_step, waiting_markers
from mstxan.model.breakdown import NO_MARKER, PARTS
from mstxan.model.run import Run
from mstxan.model.table import MISSING, Floats, Ints, Mask


def marker_times(run: Run, waiting: Collection[str] = ()) -> pd.DataFrame:
    """A row per marker, in the order of `run.markers`, then one per role for its time in no marker.

    name ("" for no marker), parent, role, depth; shown (false if a name filter hides it); `self` and
    `self_<part>`; `total` and `<part>`, which include all that it encloses; `waiting`, a part of
    `communication`; share (`total` of the step);
    slowest_rank, which has the most total time outside communication and `waiting` markers, and `slowest`,
    that time. A marker that only waits has none (-1 and NaN): the rank that waits longest is a victim.
    """
    return _marker_times(run, tuple(waiting))


def name_times(run: Run, waiting: Collection[str] = ()) -> pd.DataFrame:
    """`marker_times` by name, for names that are shown, costliest first. Recursion counts once.

    A name under several parents has the slowest rank of its costliest place.
    """
    return _name_times(run, tuple(waiting))


@once_per_run
def _name_times(run: Run, waiting: tuple[str, ...]) -> pd.DataFrame:
    markers = marker_times(run, waiting).iloc[: len(run.markers)]
    inclusive = ["total", "share", *PARTS, "waiting"]
    if (is_recursive := _is_recursive(run)).any():
        markers = markers.assign(**{name: markers[name].mask(is_recursive) for name in inclusive})
    markers = markers[markers["shown"]].sort_values("total", ascending=False, kind="stable")
    own = ["self", *(f"self_{part}" for part in PARTS)]
    sums = markers.groupby("name", sort=False)[inclusive + own].sum(min_count=1)
    costliest = markers.drop_duplicates("name").set_index("name")[["role", "slowest", "slowest_rank"]]
    table = sums.join(costliest).reset_index()
    return table[table["total"] > 0].sort_values("total", ascending=False, kind="stable", ignore_index=True)


def marker_outline(run: Run, most: int, waiting: Collection[str] = ()) -> pd.DataFrame:
    """The costliest rows of `marker_times`, each after its parent; `depth` counts only the rows kept."""
    table = marker_times(run, waiting)
    candidates = table[table["shown"] & (table["total"] > 0)]
    # A parent costs at least as much as its child and comes before it, so it is never dropped first.
    chosen = candidates.sort_values("total", ascending=False, kind="stable").head(most)
    parents = table["parent"].to_numpy()
    children: dict[int, list[int]] = {}
    for row in chosen.sort_values("role", kind="stable").index:
        parent = parents[row]
        while parent >= 0 and parent not in chosen.index:
            parent = parents[parent]
        children.setdefault(parent, []).append(row)

    rows, depths = [], []
    pending = [(row, 0) for row in reversed(children.get(-1, []))]
    while pending:
        row, depth = pending.pop()
        rows.append(row)
        depths.append(depth)
        pending += [(child, depth + 1) for child in reversed(children.get(row, []))]
    return table.loc[rows].assign(depth=depths)


@once_per_run
def _marker_times(run: Run, waiting: tuple[str, ...]) -> pd.DataFrame:
    member_role, roles = pd.factorize(run.members["role"])
    count = len(run.markers)
    table: dict[str, Any] = {
        "name": np.append(run.markers["name"].to_numpy(object), [""] * len(roles)),
        "parent": np.append(run.markers["parent"].to_numpy(np.int64), [-1] * len(roles)),
        "role": np.append(run.markers["role"].to_numpy(object), np.asarray(roles, object)),
        "shown": np.append(_shown(run), [True] * len(roles)),
    }
    parent = table["parent"]
    depth = _depths(parent)
    step = mean_step(run).reindex(table["role"])

    judged = in_judged_steps(run, run.self_times)
    member = run.self_times["member"].to_numpy()[judged]
    marker = run.self_times["marker"].to_numpy()[judged]
    row = np.where(marker == NO_MARKER, count + member_role[member], marker)
    only_waits = waiting_markers(run, waiting)[marker]
    del marker
    own_time = np.zeros(len(row))
    for part in (*PARTS, "waiting"):
        is_measured = step[part].notna().to_numpy() & (part in run.self_times)
        if not is_measured.any():
            table[f"self_{part}"] = table[part] = np.full(len(parent), np.nan)
            continue
        times = np.nan_to_num(run.self_times[part].to_numpy(float)[judged], copy=False)
        means = np.bincount(row, times, len(parent)) / step["steps"].to_numpy(float)
        table[f"self_{part}"] = np.where(is_measured, means, np.nan)
        table[part] = np.where(is_measured, _rolled_up(means, parent, depth), np.nan)
        if part not in ("communication", "waiting"):
            own_time += np.where(only_waits, 0, times)
        del times

    table["depth"] = depth
    table["self"] = np.nansum([table[f"self_{part}"] for part in PARTS], axis=0)
    table["total"] = np.nansum([table[part] for part in PARTS], axis=0)
    table["share"] = table["total"] / step["duration"].to_numpy(float)
    table["slowest"], table["slowest_rank"] = _slowest(run, row, member, own_time, parent, depth)
    return pd.DataFrame(table)


def _shown(run: Run) -> Mask:
    return run.markers["shown"].to_numpy(bool) if "shown" in run.markers else np.ones(len(run.markers), bool)


def _depths(parent: Ints) -> Ints:
    depth, ancestor = np.zeros(len(parent), np.int64), parent.copy()
    while (nested := ancestor >= 0).any():
        depth += nested
        ancestor[nested] = parent[ancestor[nested]]
    return depth


def _rolled_up(own: Floats, parent: Ints, depth: Ints) -> Floats:
    total = np.nan_to_num(own)
    for level in range(depth.max(initial=0), 0, -1):
        rows = depth == level
        total += np.bincount(parent[rows], total[rows], len(total))
    return total


def _slowest(
    run: Run, row: Ints, member: Ints, time: Floats, parent: Ints, depth: Ints
) -> tuple[Floats, Ints]:
    """By row of the table: the highest mean of `time` and its rank, counting all that the row encloses."""
    members = len(run.members)
    step_counts = np.bincount(judged_steps(run)["member"].to_numpy(np.int64), minlength=members)
    # Only pairs of row and member that occur are kept, as there may be thousands of each.
    sums = pd.Series(time).groupby(row * members + member, sort=False).sum()
    for level in range(depth.max(initial=0), 0, -1):
        rows, owners = np.divmod(sums.index.to_numpy(), members)
        at_level = depth[rows] == level
        lifted = pd.Series(sums.to_numpy()[at_level], parent[rows[at_level]] * members + owners[at_level])
        sums = pd.concat([sums, lifted]).groupby(level=0, sort=False).sum()
    sums = sums[sums > 0].sort_index()
    rows, owners = np.divmod(sums.index.to_numpy(np.int64), members)
    means = sums.to_numpy() / step_counts[owners].clip(min=1)
    highest = is_least(rows, -means, len(parent))
    slowest, slowest_rank = np.full(len(parent), np.nan), np.full(len(parent), MISSING)
    slowest[rows[highest]] = means[highest]
    slowest_rank[rows[highest]] = run.members["rank"].to_numpy()[owners[highest]]
    return slowest, slowest_rank


def _is_recursive(run: Run) -> Mask:
    """By marker: whether it lies inside another of its own name."""
    name, parent = pd.factorize(run.markers["name"])[0], run.markers["parent"].to_numpy(np.int64)
    recursive, ancestor = np.zeros(len(name), bool), parent.copy()
    while (nested := ancestor >= 0).any():
        recursive |= nested & (name[ancestor] == name)
        ancestor[nested] = parent[ancestor[nested]]
    return recursive
