"""Where a timeline's slices go: on which lane of their track, and by how much their host's clock is moved."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mstxan.model.run import LAYERS, NO_STEP, Run
from mstxan.model.table import Ints

_LEAST_SHIFT = 0.02
"""Of a step. Ranks end a step about this far apart anyway, so a clock that is closer is left alone."""


def clock_shifts(run: Run, spans: pd.DataFrame) -> Ints:
    """By member, the ns to add so that the hosts end their steps together, as a synchronous job does."""
    names = run.members["host"].to_numpy(object)
    host = pd.factorize(np.where(names == "", run.members["rank"].to_numpy(object), names))[0]
    member = spans["member"].to_numpy(np.int64)
    ends = np.max([spans[f"{layer}_end"].to_numpy(np.int64) for layer in LAYERS], axis=0)
    starts = np.max([spans[f"{layer}_start"].to_numpy(np.int64) for layer in LAYERS], axis=0)
    keys = {
        "role": pd.factorize(run.members["role"])[0][member],
        "step": spans["step"].to_numpy(),
        "host": host[member],
    }
    table = pd.DataFrame({**keys, "start": starts, "end": ends})[(ends >= 0) & (starts >= 0)]
    inside = table[table["step"] != NO_STEP]
    steps = (inside if len(inside) else table).groupby(list(keys)).agg({"start": "min", "end": "max"})
    shifts = np.zeros(len(host), np.int64)
    if steps.empty:
        return shifts
    least = _LEAST_SHIFT * (steps["end"] - steps["start"]).median()
    # Each step's first host is the reference, once it has been moved itself.
    references: dict[tuple[int, int], int] = {}
    for code, rows in steps["end"].groupby("host"):
        own = dict(zip(rows.index.droplevel("host"), rows.tolist(), strict=True))
        gaps = sorted(references[key] - end for key, end in own.items() if key in references)
        shift = gaps[len(gaps) // 2] if gaps and abs(gaps[len(gaps) // 2]) > least else 0
        shifts[host == code] = shift
        for key, end in own.items():
            references.setdefault(key, end + shift)
    return shifts


def lanes(track: Ints, start: Ints, end: Ints) -> Ints:
    """Numbers from 0 such that any two slices of one track and lane are nested or apart."""
    lane = np.zeros(len(track), np.int64)
    order = np.lexsort((-end, start, track))
    order = order[end[order] > start[order]]
    crossed = np.isin(track[order], track[order][_crossing(track[order], start[order], end[order])])
    # Only tracks that hold a crossing need the slow way.
    rows = order[crossed]
    stacks: dict[int, list[list[int]]] = {}
    for row, own, first, last in zip(
        *(values.tolist() for values in (rows, track[rows], start[rows], end[rows])), strict=True
    ):
        lane[row] = _place(stacks.setdefault(own, []), first, last)
    return lane


def _crossing(track: Ints, start: Ints, end: Ints) -> Ints:
    """Of slices in order, those that close at another depth than they opened at."""
    count = len(track)
    number = np.arange(count)
    opens = np.repeat([1, -1], count)
    order = np.lexsort(
        (np.concatenate([number, -number]), opens, np.concatenate([start, end]), np.tile(track, 2))
    )
    depth = np.empty(2 * count, np.int64)
    depth[order] = opens[order].cumsum()
    return np.flatnonzero(depth[:count] != depth[count:] + 1)


def _place(stacks: list[list[int]], start: int, end: int) -> int:
    """`stacks` holds the ends of each lane's open slices."""
    for lane, stack in enumerate(stacks):
        while stack and stack[-1] <= start:
            stack.pop()
        if not stack or end <= stack[-1]:
            stack.append(end)
            return lane
    stacks.append([end])
    return len(stacks) - 1
