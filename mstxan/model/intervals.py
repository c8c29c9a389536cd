"""Vectorised questions about intervals on threads: what encloses what, and how much is covered."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mstxan.model.table import MISSING, Ints, Mask

_HUGE = 2**62
"""Above every timestamp, and with room to spare below the limit of int64."""
_MISSING_ROW = np.array([MISSING])


def thread_keys(threads: Ints, *times: Ints) -> list[Ints]:
    """Keys that order by thread, then time, so that one sorted search serves every thread.

    The threads' timelines are laid end to end. The keys keep the times' order, but not their distances.
    """
    if not len(threads) or (threads == threads[0]).all():
        return list(times)
    thread_codes = threads - threads.min()
    if thread_codes.max() > len(thread_codes):
        thread_codes = np.searchsorted(np.unique(thread_codes), thread_codes)
    thread_count = int(thread_codes.max()) + 1

    all_times = np.array(times)
    earliest = int(all_times.min())
    timeline_length = int(all_times.max()) - earliest + 1
    if timeline_length * thread_count >= _HUGE:
        # The keys would overflow, so each time is replaced by its place among all of them.
        distinct, places = np.unique(all_times.ravel(), return_inverse=True)
        all_times = places.reshape(all_times.shape)
        earliest, timeline_length = 0, len(distinct)
    return list(all_times - earliest + thread_codes * timeline_length)


def previous_cover(ends: Ints) -> Ints:
    """For intervals in start order, the nearest earlier one that ends no sooner, or MISSING."""
    cover = np.arange(-1, len(ends) - 1)
    # In a run of rising ends, such as a loop's calls, none covers another. The search starts before the run.
    cover[1:][ends[1:] > ends[:-1]] = MISSING
    np.maximum.accumulate(cover, out=cover)
    outlasts_all_before = ends[1:] > np.maximum.accumulate(ends)[:-1]
    cover[1:][outlasts_all_before] = MISSING
    # The array serves as its own shortcuts, which grow longer with each pass.
    _move_outwards(cover, cover, ends, ends)
    return cover


def _move_outwards(candidates: Ints, cover: Ints, ends: Ints, needed_end: Ints) -> None:
    """Replace each candidate, in place, by its cover until one lasts to the needed end or none is left."""
    (rows,) = (candidates >= 0).nonzero()
    while len(rows):
        too_short = rows[ends[candidates[rows]] < needed_end[rows]]
        candidates[too_short] = cover[candidates[too_short]]
        rows = too_short[candidates[too_short] >= 0]


def _outer_first(starts: Ints, ends: Ints) -> Ints:
    """The rows by start, and the longer first among those that start together."""
    order = starts.argsort(kind="stable")
    # Sorting on two keys is much slower, and ties are rare.
    ordered = starts[order]
    has_ties = (ordered[1:] == ordered[:-1]).any()
    return np.lexsort((-ends, starts)) if has_ties else order


def innermost(thread: Ints, start: Ints, end: Ints, at_thread: Ints, at: Ints) -> Ints:
    """For each moment, the row of the innermost interval that holds it on its thread, or MISSING.

    An interval holds both its start and its end.
    """
    count = len(start)
    if not count or not len(at):
        return np.full(len(at), MISSING)
    start_keys, end_keys = thread_keys(
        np.concatenate([thread, at_thread]),
        np.concatenate([start, at]),
        np.concatenate([end, at]),
    )
    moments = start_keys[count:]
    order = _outer_first(start_keys[:count], end_keys[:count])
    starts, ends = start_keys[order], end_keys[order]

    # The answer is the last interval to have started, or one of those around it.
    candidates = starts.searchsorted(moments, "right") - 1
    if (ends[candidates] < moments).any():
        _move_outwards(candidates, previous_cover(ends), ends, moments)
    return pick(order, candidates)


def outermost(thread: Ints, start: Ints, end: Ints) -> Ints:
    """The rows that lie within no other on their thread, ordered by thread and time."""
    if not len(thread):
        return thread
    starts, ends = thread_keys(thread, start, end)
    order = _outer_first(starts, ends)
    latest_end = np.maximum.accumulate(ends[order])
    outlasts_all_before = np.append(True, latest_end[1:] > latest_end[:-1])
    rows: Ints = order[outlasts_all_before]
    return rows


def lookup(keys: Ints, wanted: Ints) -> Ints:
    """For each wanted key, the first row that has it, or MISSING. A MISSING key matches nothing."""
    if not len(keys) or not len(wanted):
        return np.full(len(wanted), MISSING)
    order = keys.argsort(kind="stable")
    rows = order.take(keys[order].searchsorted(wanted), mode="clip")
    is_found = (keys[rows] == wanted) & (wanted != MISSING)
    return np.where(is_found, rows, MISSING)


def changes(*keys: NDArray[Any]) -> Mask:
    """Whether each row differs from the one before it in any key. The first row does."""
    changed = np.zeros(len(keys[0]), bool)
    changed[:1] = True
    for key in keys:
        changed[1:] |= key[1:] != key[:-1]
    return changed


def distinct_values(column: Ints) -> list[int]:
    """In order. For a column such as threads or devices, which has few values and in long runs."""
    return sorted(set(column[changes(column)].tolist()))


def run_starts(sorted_keys: NDArray[np.integer[Any]]) -> Ints:
    """Where each run of equal, non-negative keys begins."""
    is_first = sorted_keys != MISSING
    is_first[1:] = sorted_keys[1:] != sorted_keys[:-1]
    return np.flatnonzero(is_first)


def pick(column: Ints, rows: Ints) -> Ints:
    """`column[rows]`, and MISSING where the row is."""
    # MISSING is -1, so as an index it takes the value that is appended here.
    picked: Ints = np.concatenate((column, _MISSING_ROW))[rows]
    return picked


def first_known(preferred: Ints, *fallbacks: Ints) -> Ints:
    """Row by row, the value of the first column that is not MISSING there."""
    known = preferred
    for fallback in fallbacks:
        known = np.where(known >= 0, known, fallback)
    return known


def count_within(sizes: Ints) -> Ints:
    """0 to size - 1 for each size, end to end."""
    starts = np.cumsum(sizes) - sizes
    return np.arange(sizes.sum(), dtype=np.int64) - np.repeat(starts, sizes)


def covered(start: Ints, end: Ints, window_start: Ints, window_end: Ints) -> Ints:
    """How much of each window lies in at least one interval."""
    if not len(start):
        return np.zeros(len(window_start), np.int64)
    order = start.argsort(kind="stable")  # They are mostly in order already, which this sort exploits.
    start = start[order]
    latest_end = np.maximum.accumulate(end[order])
    # Each interval adds only the time that no earlier one has covered.
    previous_end = np.append(start[0], latest_end[:-1])
    added = latest_end - np.maximum(start, previous_end)
    running_total = np.cumsum(added)

    def covered_before(moment: Ints) -> Ints:
        last_started = np.searchsorted(start, moment, "right") - 1
        still_to_come = np.maximum(latest_end[last_started] - moment, 0)
        return np.where(last_started < 0, 0, running_total[last_started] - still_to_come)

    return covered_before(window_end) - covered_before(window_start)


def extents(low: Ints, high: Ints, starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """The earliest start and latest end among rows `low:high`, for each pair; MISSING if there are none."""
    if not len(low):
        return low, high
    # `reduceat` reduces from each bound to the next, so every second result is that of a gap between
    # pairs. Sorted pairs keep those gaps short, and the appended row lets a pair reach the end.
    order = np.argsort(low)
    bounds = np.column_stack([low[order], high[order]]).ravel()
    known_starts = np.append(np.where(starts < 0, _HUGE, starts), _HUGE)
    known_ends = np.append(ends, MISSING)

    earliest, latest = np.empty_like(low), np.empty_like(low)
    earliest[order] = np.minimum.reduceat(known_starts, bounds)[::2]
    latest[order] = np.maximum.reduceat(known_ends, bounds)[::2]
    is_empty = (low >= high) | (earliest == _HUGE) | (latest < 0)
    return np.where(is_empty, MISSING, earliest), np.where(is_empty, MISSING, latest)
