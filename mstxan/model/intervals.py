"""Vectorised questions about intervals on threads: what encloses what, and how much is covered."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mstxan.model.table import MISSING, Ints

_ROOMY = 2**62


def thread_keys(threads: Ints, *times: Ints) -> list[Ints]:
    """Keys that order by thread, then time, so that one sorted search serves every thread."""
    if not len(threads) or (threads == threads[0]).all():
        return list(times)
    codes = threads - threads.min()
    if codes.max() > len(codes):
        codes = np.searchsorted(np.unique(codes), codes)
    stacked = np.stack(times)
    first, last = int(stacked.min()), int(stacked.max())
    if (last - first + 1) * (int(codes.max()) + 1) >= _ROOMY:
        stacked = np.unique(stacked.ravel(), return_inverse=True)[1].reshape(stacked.shape)
        first, last = 0, int(stacked.max())
    return list(stacked - first + codes * (last - first + 1))


def previous_cover(ends: Ints) -> Ints:
    """For intervals in start order, the nearest earlier one that ends no sooner, or MISSING."""
    cover = np.arange(-1, len(ends) - 1)
    cover[1:][np.maximum.accumulate(ends)[:-1] < ends[1:]] = MISSING
    return _climb(cover, cover, ends, ends)


def _climb(candidates: Ints, cover: Ints, ends: Ints, needed: Ints) -> Ints:
    rows = np.flatnonzero(candidates >= 0)
    while len(rows := rows[ends[candidates[rows]] < needed[rows]]):
        candidates[rows] = cover[candidates[rows]]
        rows = rows[candidates[rows] >= 0]
    return candidates


def innermost(thread: Ints, start: Ints, end: Ints, at_thread: Ints, at: Ints) -> Ints:
    """For each moment, the row of the innermost interval that holds it on its thread, or MISSING."""
    size = len(start)
    if not size or not len(at):
        return np.full(len(at), MISSING)
    starts, ends = thread_keys(
        np.concatenate([thread, at_thread]), np.concatenate([start, at]), np.concatenate([end, at])
    )
    order = np.argsort(starts[:size], kind="stable")
    if not np.diff(starts[order]).all():
        order = np.lexsort((-ends[:size], starts[:size]))
    latest = np.searchsorted(starts[order], starts[size:], "right") - 1
    found = _climb(latest, previous_cover(ends[order]), ends[order], ends[size:])
    return pick(order, found)


def outermost(thread: Ints, start: Ints, end: Ints) -> Ints:
    """The rows that lie within no other on their thread, ordered by thread and time."""
    if not len(thread):
        return thread
    starts, ends = thread_keys(thread, start, end)
    order = np.argsort(starts, kind="stable")
    if not np.diff(starts[order]).all():
        order = np.lexsort((-ends, starts))
    reach = np.maximum.accumulate(ends[order])
    rows: Ints = order[np.append(True, reach[1:] > reach[:-1])]
    return rows


def lookup(keys: Ints, wanted: Ints) -> Ints:
    """For each wanted key, the first row that has it, or MISSING. A MISSING key matches nothing."""
    if not len(keys):
        return np.full(len(wanted), MISSING)
    order = np.argsort(keys, kind="stable")
    rows = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    return np.where((keys[rows] == wanted) & (wanted != MISSING), rows, MISSING)


def run_starts(sorted_keys: NDArray[np.integer[Any]]) -> Ints:
    """Where each run of equal, non-negative keys begins."""
    return np.flatnonzero(np.diff(sorted_keys, prepend=-1))


def pick(column: Ints, rows: Ints) -> Ints:
    """`column[rows]`, and MISSING where the row is."""
    return np.append(column, MISSING)[rows]


def covered(start: Ints, end: Ints, window_start: Ints, window_end: Ints) -> Ints:
    """How much of each window lies in at least one interval."""
    if not len(start):
        return np.zeros(len(window_start), np.int64)
    order = np.argsort(start)
    start, reach = start[order], np.maximum.accumulate(end[order])
    fresh_from = np.maximum(start, np.append(start[0], reach[:-1]))
    total = np.cumsum(reach - fresh_from)

    def until(moment: Ints) -> Ints:
        last = np.searchsorted(start, moment, "right") - 1
        return np.where(last < 0, 0, total[last] - (reach[last] - moment).clip(min=0))

    return until(window_end) - until(window_start)


def extents(low: Ints, high: Ints, starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """The earliest start and latest end among rows `low:high`, for each pair; MISSING if there are none."""
    if not len(low):
        return low, high
    order = np.argsort(low)
    bounds = np.column_stack([low[order], high[order]]).ravel()
    first, last = np.empty_like(low), np.empty_like(low)
    first[order] = np.minimum.reduceat(np.append(np.where(starts < 0, _ROOMY, starts), _ROOMY), bounds)[::2]
    last[order] = np.maximum.reduceat(np.append(ends, MISSING), bounds)[::2]
    none = (low >= high) | (first == _ROOMY) | (last < 0)
    return np.where(none, MISSING, first), np.where(none, MISSING, last)
