"""The tables of the breakdown. Each is a sum over the same pieces, so they cannot disagree."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mstxan.breakdown.evidence import Evidence
from mstxan.breakdown.frequencies import FrequencyReadings
from mstxan.breakdown.launching import launching_times
from mstxan.breakdown.partition import Partition, StepPieces
from mstxan.breakdown.segments import blocked_lengths, segments
from mstxan.breakdown.windows import row_holding, step_of
from mstxan.model.breakdown import COLUMNS, PARTS, Basis, StepPart
from mstxan.model.intervals import changes, pick
from mstxan.model.table import Floats, Ints, Strings, renumbered
from mstxan.spans.communication_calls import call_columns
from mstxan.spans.totals import Columns

_MOST_CELLS_PER_ROW = 4


def break_down(evidence: Evidence) -> dict[str, Columns]:
    """One member's rows of the tables in `Run`, by their names. A table without rows is left out."""
    partition = Partition(evidence)
    windows, calls = partition.windows, evidence.calls
    call_window = step_of(evidence.call_work, evidence.steps, windows)
    exposed = np.zeros(len(calls))
    blocked = np.zeros(len(calls), np.int64)
    overlapped = np.zeros(len(windows))
    clocks = FrequencyReadings(partition)
    batches: dict[str, list[Columns]] = defaultdict(list)
    for pieces in partition.batches():
        if not len(pieces.start):
            continue
        clocks.add(pieces)
        blocked_here = blocked_lengths(partition, pieces)
        batches["self_times"].append(_self_times(evidence, pieces))
        batches["segments"].append(typed("segments", segments(partition, pieces, blocked_here)))
        if partition.has_kernels:
            batches["idle_calls"].append(_idle_calls(partition, pieces))
        if len(calls):
            communicates = pieces.part == StepPart.COMMUNICATION
            hidden = (pieces.call >= 0) & ~communicates
            in_own_step = communicates & (call_window[pieces.call] == pieces.window)
            overlapped += np.bincount(pieces.window[hidden], pieces.length[hidden], len(windows))
            exposed += np.bincount(pieces.call[in_own_step], pieces.length[in_own_step], len(calls))
            blocked += blocked_here

    tables = {name: _joined(parts) for name, parts in batches.items()}
    tables["breakdown"] = _step_rows(partition, tables.get("self_times"), overlapped) | clocks.columns()
    if "idle_calls" in tables:
        tables["idle_calls"] = _with_host_times(partition, tables["idle_calls"])
    if partition.has_kernels:
        tables["operators"] = _operators(partition)
    if len(calls):
        placed = {"window": call_window, "marker": evidence.marker[evidence.call_span]}
        tables["calls"] = placed | call_columns(calls) | {"exposed": exposed, "blocked": blocked}

    unmeasured = _unmeasured_parts(partition)
    for name, table in tables.items():
        table["step"] = pick(windows.number, table.pop("window"))
        table |= {part: np.full(len(table["step"]), np.nan) for part in unmeasured if name in _BY_PART}
    if len(set(windows.number.tolist())) < len(windows):
        tables["breakdown"] = _with_repeats_added(tables["breakdown"])
    return {name: typed(name, table) for name, table in tables.items()}


_BY_PART = ("breakdown", "self_times")


def _unmeasured_parts(partition: Partition) -> list[str]:
    evidence = partition.evidence
    unmeasured = ["other"] if partition.has_kernels else ["compute", "idle"]
    if evidence.basis is Basis.MARKERS:
        unmeasured.append("communication")
    if not len(partition.whereabouts.fetching.edges) and not len(evidence.operators):
        unmeasured.append("input")
    return unmeasured


def _self_times(evidence: Evidence, pieces: StepPieces) -> Columns:
    communicates = pieces.part == StepPart.COMMUNICATION
    span = np.where(communicates, pick(evidence.call_span, pieces.call), pieces.work_span)
    keys, group = grouped({"window": pieces.window, "marker": pick(evidence.marker, span)})
    size = len(keys["window"])
    times = np.bincount(pieces.part * size + group, pieces.length, len(PARTS) * size)
    return keys | dict(zip(PARTS, times.reshape(len(PARTS), size), strict=True))


def _idle_calls(partition: Partition, pieces: StepPieces) -> Columns:
    assert partition.activities
    idle = np.flatnonzero(pieces.part == StepPart.IDLE)
    next_launch = pieces.next_launch[idle]
    piece, start, length = partition.activities.cut(pieces.start[idle], pieces.end[idle], next_launch)
    activity, name = partition.activities.at(start, next_launch[piece])
    keys, group = grouped({"window": pieces.window[idle][piece], "activity": activity, "call": name})
    return keys | {"time": np.bincount(group, length)}


def _with_host_times(partition: Partition, idle: Columns) -> Columns:
    """Beside each call's idle time, all the time that the host spent in it."""
    assert partition.activities
    calls = partition.activities.calls
    window = row_holding(partition.evidence.steps, calls.start)
    # Also of calls that leave the device busy here, as they may not in other steps of a long capture.
    counts = window >= 0
    on_host = {"window": window, "activity": partition.activities.call_activity, "call": calls.name}
    keys, group = grouped({key: np.append(idle[key], column[counts]) for key, column in on_host.items()})
    size, idle_rows = len(keys["call"]), len(idle["call"])
    host_time = np.bincount(group[idle_rows:], (calls.end - calls.start)[counts], size)
    return keys | {
        "call": texts_of(partition.evidence.recording.strings, keys["call"]),
        "time": np.bincount(group[:idle_rows], idle["time"], size),
        "host_time": np.where(host_time > 0, host_time, np.nan),
    }


def _step_rows(partition: Partition, self_times: Columns | None, overlapped: Floats) -> Columns:
    evidence, windows = partition.evidence, partition.windows
    count = len(windows)
    rows: Columns = {"window": np.arange(count), "start": windows.start}
    rows["duration"] = windows.end - windows.start
    for part in PARTS:
        rows[part] = (
            np.bincount(self_times["window"], self_times[part], count) if self_times else np.zeros(count)
        )
    # Markers on a stream can show that there was overlap, but never that there was none.
    can_tell = partition.has_kernels or (evidence.on_cpu and len(evidence.calls)) or overlapped.any()
    rows["overlapped"] = overlapped if can_tell else np.full(count, np.nan)
    rows["launch_wait"] = _launch_waits(partition)
    rows["launching"] = launching_times(evidence) if partition.has_kernels else np.full(count, np.nan)
    rows["basis"] = np.full(count, evidence.basis)
    return rows


def _launch_waits(partition: Partition) -> Floats:
    """By step, the median time from a kernel's launch to its start."""
    evidence, windows = partition.evidence, partition.windows
    medians = np.full(len(windows), np.nan)
    if not partition.has_kernels:
        return medians
    work = evidence.kernel_work
    window = step_of(work, evidence.steps, windows)
    known = (window >= 0) & (work.launched >= 0) & (evidence.kernels.is_copy != 1)
    window, waits = window[known], (work.start - work.launched)[known].clip(min=0)
    by_wait = waits.argsort()
    waits = waits[by_wait[_narrowed(window)[by_wait].argsort(kind="stable")]]  # Faster than `lexsort`.
    counts = np.bincount(window, minlength=len(windows))
    firsts, seen = np.cumsum(counts) - counts, counts > 0
    lower, upper = (firsts + (counts - 1) // 2)[seen], (firsts + counts // 2)[seen]
    medians[seen] = (waits[lower] + waits[upper]) / 2
    return medians


def _operators(partition: Partition) -> Columns:
    evidence, kernels = partition.evidence, partition.evidence.kernels
    computes = kernels.is_copy != 1
    columns = {
        "window": step_of(evidence.kernel_work, evidence.steps, partition.windows),
        "marker": pick(evidence.marker, partition.kernel_span),
        "operator": kernels.operator,
        "framework_operator": kernels.framework_operator,
    }
    keys, group = grouped({name: column[computes] for name, column in columns.items()})
    for name in ("operator", "framework_operator"):
        keys[name] = texts_of(evidence.recording.strings, keys[name])
    durations = (kernels.end - kernels.start)[computes]
    return keys | {"calls": np.bincount(group), "time": np.bincount(group, durations)}


def _with_repeats_added(steps: Columns) -> Columns:
    """A step number that recurs is one step, as in `Run.steps`."""
    _, firsts, row = np.unique(steps["step"], return_index=True, return_inverse=True)
    summed = {name: np.bincount(row, steps[name]) for name in ("duration", *PARTS, "overlapped")}
    return {name: column[firsts] for name, column in steps.items()} | summed


def grouped(columns: dict[str, Ints]) -> tuple[Columns, Ints]:
    """The distinct rows of these columns in order, and each row's place among them."""
    shape = [int(column.max(initial=0)) - int(column.min(initial=0)) + 1 for column in columns.values()]
    if math.prod(shape) <= _MOST_CELLS_PER_ROW * len(next(iter(columns.values()))):
        return _grouped_by_cell(columns, shape)

    # Neighbours are often alike, so only the first of each run is sorted.
    runs = np.flatnonzero(changes(*columns.values()))
    heads = [column[runs] for column in columns.values()]
    order = np.lexsort([_narrowed(column) for column in reversed(heads)])
    is_first = changes(*(column[order] for column in heads))
    run_group = np.empty(len(runs), np.int64)
    run_group[order] = np.cumsum(is_first) - 1

    firsts = runs[order[is_first]]
    run_lengths = np.diff(runs, append=len(next(iter(columns.values()))))
    return {name: column[firsts] for name, column in columns.items()}, run_group.repeat(run_lengths)


def _grouped_by_cell(columns: dict[str, Ints], shape: list[int]) -> tuple[Columns, Ints]:
    """Where there are few enough combinations to give each a cell, nothing need be sorted."""
    cell = np.zeros(len(next(iter(columns.values()))), np.int64)
    for column, size in zip(columns.values(), shape, strict=True):
        cell *= size
        cell += column - column.min(initial=0)
    used, group = renumbered(cell)
    places = zip(columns.items(), np.unravel_index(used, shape), strict=True)
    return {name: place + column.min(initial=0) for (name, column), place in places}, group


def _narrowed(column: Ints) -> NDArray[np.integer[Any]]:
    """In the same order, and if possible in 16 bits, which numpy sorts ten times faster."""
    if not len(column) or int(column.max()) - int(column.min()) >= 1 << 16:
        return column
    return (column - int(column.min())).astype(np.uint16)


def texts_of(strings: Strings, codes: Ints) -> np.ndarray[tuple[int, ...], np.dtype[np.object_]]:
    used, row = renumbered(codes.clip(min=0))
    return np.array([strings.texts[code] for code in used.tolist()], object)[row]


def _joined(batches: list[Columns]) -> Columns:
    if len(batches) == 1:
        return batches[0]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def typed(table: str, columns: Columns) -> Columns:
    types = COLUMNS[table]
    return {
        name: values.astype(types.get(name, values.dtype), copy=False) for name, values in columns.items()
    }
