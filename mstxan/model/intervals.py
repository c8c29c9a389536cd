"""Vectorised questions about intervals on threads: what encloses what, and how much is covered."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mstxan.model.table import MISSING, Ints, Mask

_HUGE = 2**62
"""Above every timestamp, and with room to spare below the limit of int64."""
_LARGEST = int(np.iinfo(np.int64).max)
_MISSING_ROW = np.array([MISSING])
_MANY_ROWS = 1_000
"""With fewer, a shortcut costs more than it saves."""
_MERGE_RATIO = 5
"""With more moments than this for each edge, searching for the edges is faster than merging."""
_FEW_MEMBERS = 16
"""Up to so many, comparing with each is faster than a search."""
_MOST_SLOTS_PER_KEY = 16
_BLOCK_BITS = 6
"""Slots are left out in blocks of 64."""


def thread_keys(threads: Ints, *times: Ints) -> list[Ints]:
    """Keys that order by thread, then time, so that one sorted search serves every thread.

    The threads' timelines are laid end to end. The keys keep the times' order, but not their distances.
    """
    if not len(threads) or (threads == threads[0]).all():
        return list(times)
    earliest = min(int(column.min()) for column in times)
    timeline_length = max(int(column.max()) for column in times) - earliest + 1
    # Rows come in long runs of one thread, so each run is numbered once.
    firsts = np.flatnonzero(changes(threads))
    distinct_threads = np.array(distinct_values(threads[firsts]))
    if timeline_length * len(distinct_threads) >= _HUGE:
        # The keys would overflow, so each time is replaced by its place among all of them.
        distinct, places = np.unique(np.concatenate(times), return_inverse=True)
        times = tuple(places.reshape(len(times), -1))
        earliest, timeline_length = 0, len(distinct)
    shifts = distinct_threads.searchsorted(threads[firsts]) * timeline_length - earliest
    shifts = shifts.repeat(np.diff(firsts, append=len(threads)))
    return [column + shifts for column in times]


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


def outer_first(starts: Ints, ends: Ints) -> Ints:
    """The rows by start, and the longer first among those that start together."""
    order = starts.argsort(kind="stable")
    # Sorting on two keys is much slower, so only the few rows that tie get that.
    is_new = changes(starts[order])
    if not is_new.all():
        places = np.flatnonzero(~(is_new & np.append(is_new[1:], True)))
        tied = order[places]
        order[places] = tied[np.lexsort((-ends[tied], starts[tied]))]
    return order


def innermost(thread: Ints, start: Ints, end: Ints, at_thread: Ints, at: Ints) -> Ints:
    """For each moment, the row of the innermost interval that holds it on its thread, or MISSING.

    An interval holds both its start and its end.
    """
    count = len(start)
    if not count or not len(at):
        return np.full(len(at), MISSING)
    # A MISSING moment is so far from all intervals that the keys would overflow.
    if (earliest := int(start.min())) > 0:
        at = np.maximum(at, earliest - 1, dtype=np.int64)
    start_keys, end_keys = thread_keys(
        np.concatenate([thread, at_thread]),
        np.concatenate([start, at]),
        np.concatenate([end, at]),
    )
    moments = start_keys[count:]
    order = outer_first(start_keys[:count], end_keys[:count])
    starts, ends = start_keys[order], end_keys[order]

    # The answer is the last interval to have started, or one of those around it.
    candidates = count_up_to(starts, moments) - 1
    if (ends[candidates] < moments).any():
        _move_outwards(candidates, previous_cover(ends), ends, moments)
    return pick(order, candidates)


def outermost(thread: Ints, start: Ints, end: Ints) -> Ints:
    """The rows that lie within no other on their thread, ordered by thread and time."""
    if not len(thread):
        return thread
    starts, ends = thread_keys(thread, start, end)
    order = outer_first(starts, ends)
    latest_end = np.maximum.accumulate(ends[order])
    outlasts_all_before = np.append(True, latest_end[1:] > latest_end[:-1])
    rows: Ints = order[outlasts_all_before]
    return rows


def lookup(keys: Ints, wanted: Ints) -> Ints:
    """For each wanted key, the first row that has it, or MISSING. A MISSING key matches nothing."""
    if not len(keys) or not len(wanted):
        return np.full(len(wanted), MISSING)
    if len(keys) >= _MANY_ROWS and (rows := _lookup_by_slot(keys, wanted)) is not None:
        return rows
    order = keys.argsort(kind="stable")
    rows = order.take(keys[order].searchsorted(wanted), mode="clip")
    is_found = (keys[rows] == wanted) & (wanted != MISSING)
    return np.where(is_found, rows, MISSING)


def _lookup_by_slot(keys: Ints, wanted: Ints) -> Ints | None:
    """Ids are mostly counters, so a slot for each spares the sort and the search. None if they are sparse."""
    wanted = np.asarray(wanted, np.int64)
    if wanted.min() < MISSING:
        return None
    # Seen as unsigned, negative numbers are the largest, so a minimum passes over them.
    lowest, highest = int(wanted.view(np.uint64).min()), int(wanted.max())
    if highest == MISSING:
        return np.full(len(wanted), MISSING)
    # A slot at either end takes the keys that nobody wants.
    size, most_slots = highest - lowest + 3, _MOST_SLOTS_PER_KEY * len(keys)
    if size >> _BLOCK_BITS > most_slots:
        return None
    key_slots = np.subtract(keys, lowest - 1, dtype=np.int64)
    np.minimum(key_slots.view(np.uint64), np.uint64(size - 1), out=key_slots.view(np.uint64))
    wanted_slots = wanted - (lowest - 1)
    if size > most_slots:
        size = _close_gaps(key_slots, wanted_slots, size)
    if size > most_slots:
        return None

    slots = np.full(size, MISSING, np.int32)
    np.minimum.at(slots.view(np.uint32), key_slots, np.arange(len(keys), dtype=np.uint32))
    slots[0] = MISSING
    return slots.take(wanted_slots, mode="clip").astype(np.int64)


def _close_gaps(key_slots: Ints, wanted_slots: Ints, size: int) -> int:
    """For ids that come in runs. Renumbers the slots without the empty blocks, and says how many are left."""
    key_blocks = key_slots >> _BLOCK_BITS
    is_used = np.zeros((size >> _BLOCK_BITS) + 1, bool)
    is_used[key_blocks] = is_used[0] = True
    used = np.flatnonzero(is_used)
    shifts = np.full(len(is_used), -size)  # What is wanted in an empty block falls before the first slot.
    shifts[used] = (np.arange(len(used)) - used) << _BLOCK_BITS
    key_slots += shifts[key_blocks]
    wanted_slots += shifts.take(wanted_slots >> _BLOCK_BITS, mode="clip")
    return len(used) << _BLOCK_BITS


def is_among(values: Ints, members: Ints) -> Mask:
    """As `np.isin`, which is many times slower for long columns of times or ids."""
    if len(members) <= _FEW_MEMBERS:
        is_member = np.zeros(len(values), bool)
        for member in members:
            is_member |= values == member
        return is_member
    ordered = np.sort(members, kind="stable")
    found: Mask = ordered.take(ordered.searchsorted(values), mode="clip") == values
    return found


def count_up_to(edges: Ints, moments: Ints) -> Ints:
    """How many of the sorted edges lie at or before each moment."""
    if not _are_many_in_order(moments):
        return edges.searchsorted(moments, "right")
    before, lengths = _stretches(edges, moments)
    return np.arange(before, before + len(lengths)).repeat(lengths)


def value_at(edges: Ints, values: Ints, moments: Ints) -> Ints:
    """The value at each moment, given one before the sorted edges and one from each edge on."""
    if not _are_many_in_order(moments):
        return values[edges.searchsorted(moments, "right")]
    before, lengths = _stretches(edges, moments)
    return values[before : before + len(lengths)].repeat(lengths)


def _are_many_in_order(moments: Ints) -> bool:
    return len(moments) >= _MANY_ROWS and not (moments[1:] < moments[:-1]).any()


def _stretches(edges: Ints, moments: Ints) -> tuple[int, Ints]:
    """How many edges precede the sorted moments, and how many moments lie between each two of the others."""
    before, through = edges.searchsorted(moments[[0, -1]], "right").tolist()
    among = edges[before:through]
    bounds = np.empty(len(among) + 2, np.int64)
    bounds[0], bounds[-1] = 0, len(moments)
    if _MERGE_RATIO * len(among) < len(moments):
        bounds[1:-1] = moments.searchsorted(among)
    else:
        # A stable sort merges two sorted runs in one pass.
        merged = np.concatenate([among, moments]).argsort(kind="stable")
        np.subtract(np.flatnonzero(merged < len(among)), np.arange(len(among)), out=bounds[1:-1])
    return before, bounds[1:] - bounds[:-1]


def changes(*keys: NDArray[Any]) -> Mask:
    """Whether each row differs from the one before it in any key. The first row does."""
    first, *others = keys
    changed = np.empty(len(first), bool)
    changed[:1] = True
    changed[1:] = first[1:] != first[:-1]
    for key in others:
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
    if len(column) > _MANY_ROWS + 4 * len(rows):
        # A few rows are not worth a copy of the column.
        return np.where(rows == MISSING, _MISSING_ROW, column[rows])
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
    known_starts = np.append(np.where(starts < 0, _LARGEST, starts), _LARGEST)
    known_ends = np.append(ends, MISSING)

    earliest, latest = np.empty_like(low), np.empty_like(low)
    earliest[order] = np.minimum.reduceat(known_starts, bounds)[::2]
    latest[order] = np.maximum.reduceat(known_ends, bounds)[::2]
    return _known_extents(earliest, np.where(low < high, latest, MISSING))


def extents_of_groups(group: Ints, starts: Ints, ends: Ints, wanted: Ints) -> tuple[Ints, Ints]:
    """As `extents`, among the rows of each wanted group. Groups are small numbers, or MISSING for none."""
    # MISSING indexes the extra last place.
    size = max(int(group.max(initial=0)), int(wanted.max(initial=0))) + 2
    earliest, latest = np.full(size, _LARGEST), np.full(size, MISSING)
    np.minimum.at(earliest, group, np.where(starts < 0, _LARGEST, starts))
    np.maximum.at(latest, group, ends)
    latest[MISSING] = MISSING
    return _known_extents(earliest[wanted], latest[wanted])


def _known_extents(earliest: Ints, latest: Ints) -> tuple[Ints, Ints]:
    is_unknown = (earliest == _LARGEST) | (latest < 0)
    return np.where(is_unknown, MISSING, earliest), np.where(is_unknown, MISSING, latest)
