"""On which lane of their track a timeline's slices go."""

from __future__ import annotations

import numpy as np

from mstxan.model.table import Ints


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
