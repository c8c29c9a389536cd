"""The breakdown of a rank that has only the profiler's summary tables."""

from __future__ import annotations

import numpy as np

from mstxan.breakdown.sums import grouped, typed
from mstxan.model.breakdown import NO_MARKER, PARTS, Basis
from mstxan.model.intervals import lookup
from mstxan.model.table import MISSING, Ints
from mstxan.read.summaries.combining import Combined
from mstxan.read.summaries.sources import Figures, Ops
from mstxan.spans.totals import Columns

Tables = dict[str, Columns]


def with_figures(measured: Tables, combined: Combined) -> Tables:
    """`measured` is the breakdown of the recording, which holds whatever has a start time."""
    # No table says what the host was doing while the device stood idle.
    tables = {name: table for name, table in measured.items() if name != "idle_calls"}
    if len(combined.figures):
        tables = _from_step_table(tables, combined.figures)
    elif len(combined.unplaced):
        tables = _from_kernel_sums(tables, combined.unplaced)
    elif not len(combined.recording.kernels):
        tables = _without_first_lengths(tables)
    rows = tables["breakdown"]
    tables["breakdown"] = rows | {"basis": np.full(len(rows["step"]), Basis.SUMMARY)}
    if len(combined.unplaced):
        tables["operators"] = _operators(combined, rows["step"])
    return {name: typed(name, table) for name, table in tables.items()}


def _from_step_table(measured: Tables, figures: Figures) -> Tables:
    if (figures.step >= 0).any():
        figures = figures.take(figures.step >= 0)
    parts = {name: getattr(figures, name).astype(float) for name in ("compute", "communication", "idle")}
    rows = _blank_steps(measured, figures.step) | parts | {"duration": figures.duration.astype(float)}
    rows["overlapped"] = np.where(figures.overlapped >= 0, figures.overlapped, np.nan)
    if "calls" not in measured:
        return {"breakdown": rows, "self_times": _self_times(rows, None)}

    # The table says how much of the calls was hidden, but not which part, so each gets an equal share.
    calls = measured["calls"]
    row = _rows_of(figures.step, calls["step"])
    running = np.bincount(row + 1, calls["exposed"], len(figures) + 1)[1:]
    exposed_share = np.append((parts["communication"] / running.clip(min=1)).clip(max=1), 0)[row]
    calls = calls | {name: calls[name] * exposed_share for name in ("exposed", "blocked")}
    calls["step"] = np.where(row >= 0, calls["step"], MISSING)
    return {"breakdown": rows, "self_times": _self_times(rows, calls), "calls": calls}


def _from_kernel_sums(measured: Tables, kernels: Ops) -> Tables:
    """Without start times, only kernels of one stream are known not to overlap."""
    rows = _blank_steps(measured, measured["breakdown"]["step"].copy())
    if len(np.unique(kernels.stream)) == 1:
        row = _rows_of(rows["step"], kernels.step)
        rows["compute"] = np.bincount(row + 1, kernels.duration, len(rows["step"]) + 1)[1:]
    calls = {"calls": measured["calls"]} if "calls" in measured else {}
    return {"breakdown": rows, **calls}


def _without_first_lengths(measured: Tables) -> Tables:
    """Collectives alone do not tell when a step began, unless the step before it is there too."""
    rows = measured["breakdown"]
    unknown = ~np.isin(rows["step"] - 1, rows["step"])
    blanked = {name: np.where(unknown, np.nan, rows[name]) for name in ("duration", "other")}
    tables = measured | {"breakdown": rows | blanked}
    for name in {"segments", "self_times"} & tables.keys():
        kept = ~np.isin(tables[name]["step"], rows["step"][unknown])
        tables[name] = {key: column[kept] for key, column in tables[name].items()}
    return tables


def _blank_steps(measured: Tables, steps: Ints) -> Columns:
    """Rows with every column that other ranks' rows have."""
    rows: Columns = {name: np.full(len(steps), np.nan) for name in measured["breakdown"]}
    return rows | {"step": steps, "start": np.full(len(steps), MISSING)}


def _self_times(rows: Columns, calls: Columns | None) -> Columns:
    """A row for each step and kind of call, and one with the rest of the step."""
    count = len(rows["step"])
    rest: Columns = {"step": rows["step"], "marker": np.full(count, NO_MARKER)}
    rest |= {part: rows[part] for part in PARTS}
    if calls is None:
        return {name: column.copy() for name, column in rest.items()}
    row = _rows_of(rows["step"], calls["step"])
    keys, group = grouped({"row": row[row >= 0], "marker": calls["marker"][row >= 0]})
    exposed = np.bincount(group, calls["exposed"][row >= 0], len(keys["row"]))
    own: Columns = {part: 0 * rows[part][keys["row"]] for part in PARTS}
    own |= {"step": rows["step"][keys["row"]], "marker": keys["marker"], "communication": exposed}
    rest["communication"] = (rest["communication"] - np.bincount(keys["row"], exposed, count)).clip(min=0)
    return {name: np.concatenate([rest[name], own[name]]) for name in rest}


def _operators(combined: Combined, steps: Ints) -> Columns:
    kernels, texts = combined.unplaced, combined.recording.strings.texts
    step = np.append(steps, MISSING)[_rows_of(steps, kernels.step)]
    keys, group = grouped({"step": step, "operator": kernels.operator})
    count = len(keys["step"])
    return {
        "step": keys["step"],
        "marker": np.full(count, NO_MARKER),
        "operator": np.array([texts[code] for code in keys["operator"].tolist()], object),
        "framework_operator": np.full(count, "", object),
        "calls": np.bincount(group),
        "time": np.bincount(group, kernels.duration),
    }


def _rows_of(steps: Ints, wanted: Ints) -> Ints:
    """The row of each wanted step, or MISSING. If there is one step, what names none belongs to it."""
    row = lookup(steps, wanted)
    return np.where(wanted == MISSING, 0, row) if len(steps) == 1 else row
