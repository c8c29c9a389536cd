"""The rows of a `breakdown.csv` and an `operators.csv`, with durations in ns."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

from mstxan.model.breakdown import PARTS, Basis
from mstxan.model.formula_guard import unguarded
from mstxan.model.table import Ints
from mstxan.read.saved.mark_stats_csv import duration_column, step_rows
from mstxan.read.sheets.reader import open_sheet
from mstxan.text import Message

_ROUNDING_SHARE, _ROUNDING_NS = 0.01, 5_000
"""A spreadsheet may have saved fewer digits, so the parts need not add up exactly."""
_LARGEST_COUNT = 2**53
_SUM_LABELS = ("", "total", "grand total", "合计", "总计", "汇总")
"""What a spreadsheet's row of sums is called. It would pass for the costliest operator."""


def read_breakdown(path: Path, problems: list[Message]) -> pd.DataFrame:
    """rank, role, step, and the columns of `Run.breakdown` that the file has."""
    with open_sheet(path, ("Rank", "StepId", "Step(Us)", "Basis"), problems, least=2) as sheet:
        durations = {name: duration_column(sheet, name.title()) for name in (*PARTS, "overlapped", "waiting")}
        durations["duration"] = duration_column(sheet, "Step")
        sheet.require("Rank", "StepId", durations["duration"][0])
        rows = step_rows(sheet, {"role": "Role", "basis": "Basis"}, {}, durations)
        rows = rows.assign(basis=_bases(rows))
        parts = rows[list(PARTS)].sum(axis=1, min_count=1)
        mismatch = (parts - rows["duration"]).abs() > _ROUNDING_NS + _ROUNDING_SHARE * parts
        is_negative = (rows[list(durations)] < 0).any(axis=1)
        usable = parts.notna() & ~mismatch & ~is_negative
        sheet.skipped.update(rows.index[~usable].tolist())
    return rows[usable].astype({"basis": np.int8})


def _bases(rows: pd.DataFrame) -> Ints:
    """Where the cell is absent or was edited, the parts that are filled in tell the basis."""
    named = rows["basis"].astype(str).str.strip().str.upper().map({basis.name: int(basis) for basis in Basis})
    measured = [rows["compute"].notna().to_numpy(), rows["communication"].notna().to_numpy()]
    implied = np.select(measured, [Basis.KERNELS, Basis.COLLECTIVES], Basis.MARKERS)
    return np.where(named.notna(), named, implied).astype(np.int64)


def read_operators(path: Path, problems: list[Message]) -> pd.DataFrame:
    """As `operator_times` returns them."""
    texts = {
        "operator": "Operator",
        "marker": "Marker",
        "role": "Role",
        "framework_operator": "FrameworkOperator",
    }
    with open_sheet(path, ("Operator", "Marker", "Total(Us)"), problems, least=2) as sheet:
        stems = {"total": "Total", "mean": "Mean", "slowest": "SlowestMean"}
        numbers = {key: duration_column(sheet, stem) for key, stem in stems.items()}
        numbers |= {"calls": ("Calls", 1), "share": ("Share(%)", 0.01), "slowest_rank": ("SlowestRank", 1)}
        numbers["mean_calls"] = ("MeanCalls", 1)
        sheet.require("Operator", "Calls", numbers["total"][0])
        rows = sheet.read(texts=list(texts.values()), numbers=[name for name, _ in numbers.values()])
        rows = sheet.without_cut_end(rows)
        table = pd.DataFrame({key: rows.floats(name) * unit for key, (name, unit) in numbers.items()})
        for key, name in texts.items():
            table[key] = np.array([unguarded(cell) for cell in rows.texts(name)], object)
        table["slowest_rank"] = table["slowest_rank"].fillna(-1)
        mean_call = table["total"] / table["calls"]
        table["mean_calls"] = table["mean_calls"].fillna(table["mean"] / mean_call)
        usable = table["total"].between(0, _LARGEST_COUNT) & table["calls"].between(0, _LARGEST_COUNT)
        usable &= table["slowest_rank"].between(-1, _LARGEST_COUNT)
        is_sum = table["operator"].astype(str).str.strip().str.lower().isin(_SUM_LABELS) & (
            table["marker"] == ""
        )
        usable &= ~is_sum
        sheet.skipped.update(rows.lines[~usable.to_numpy(bool)].tolist())
    # Pasting files together repeats rows.
    table = table[usable].drop_duplicates().astype({"calls": np.int64, "slowest_rank": np.int64})
    return table.sort_values("total", ascending=False, kind="stable", ignore_index=True)
