"""The rows of a `mark_stats.csv` and a `steps.csv`, with durations in ns and text as categories."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from mstxan.model.formula_guard import unguarded
from mstxan.model.run import LAYERS
from mstxan.model.table import Strings
from mstxan.read.sheets.reader import Sheet, open_sheet
from mstxan.text import Message, numbers_text

MARK_COLUMNS = ("Name", "Rank", "StepId")
_NANOSECONDS = {"Us": 1e3, "Ms": 1e6, "Ns": 1.0}
_LARGEST_WHOLE = 2**53


def read_marks(path: Path, problems: list[Message]) -> tuple[pd.DataFrame, bool]:
    """The rows, and whether mstxan wrote them."""
    with open_sheet(path, MARK_COLUMNS, problems, least=2) as sheet:
        durations = {layer: duration_column(sheet, f"{layer.title()}Duration") for layer in LAYERS}
        present = [name for name, _ in durations.values() if sheet.has(name)]
        sheet.require(*MARK_COLUMNS, *(present or [durations["cann"][0]]))
        texts = {name.lower(): name for name in ("Name", "Parent", "Domain", "Role", "Host")}
        marks = step_rows(sheet, texts, {"calls": ("Calls", 1)}, durations)
    marks = _without_negatives(marks, list(durations), path, problems)
    is_ours = sheet.has("Calls") or sheet.has("Parent")
    # Neither tool writes the same row twice, but pasting files together does.
    if (twice := marks.duplicated()).any():
        lines = numbers_text(marks.index[twice])
        problems.append(Message("sheet.rows_twice", file=path.name, count=int(twice.sum()), lines=lines))
    return marks[~twice].reset_index(drop=True), is_ours


def read_steps(path: Path, problems: list[Message]) -> pd.DataFrame:
    with open_sheet(path, ("Rank", "StepId", "Duration(Us)"), problems, least=2) as sheet:
        duration = duration_column(sheet, "Duration")
        sheet.require("Rank", "StepId", duration[0])
        wholes = {"stage": ("Stage", -1), "device": ("DeviceId", -1)}
        steps = step_rows(sheet, {"role": "Role", "host": "Host"}, wholes, {"duration": duration})
    return _without_negatives(steps, ["duration"], path, problems)


def _without_negatives(
    table: pd.DataFrame, durations: list[str], path: Path, problems: list[Message]
) -> pd.DataFrame:
    negative = table[durations] < 0
    lines = table.index[negative.any(axis=1)]
    if lines.empty:
        return table
    problems.append(Message("times.negative", file=path.name, lines=numbers_text(lines)))
    return table.assign(**{name: table[name].mask(negative[name]) for name in durations})


def duration_column(sheet: Sheet, stem: str) -> tuple[str, float]:
    """The column's full name, and the ns in its unit."""
    unit = next((unit for unit in _NANOSECONDS if sheet.has(f"{stem}({unit})")), "Us")
    return f"{stem}({unit})", _NANOSECONDS[unit]


def _code(strings: Strings, cell: str) -> int:
    return strings.code(unguarded(cell))


def step_rows(
    sheet: Sheet,
    texts: Mapping[str, str],
    wholes: Mapping[str, tuple[str, int]],
    durations: Mapping[str, tuple[str, float]],
) -> pd.DataFrame:
    """Rank, step and these columns, indexed by line. Each whole number comes with what a blank means."""
    strings = {key: Strings() for key in texts}
    numbers = ["Rank", "StepId", *(name for name, _ in (*wholes.values(), *durations.values()))]
    counts = ["rank", "step", *wholes]
    parts = [pd.DataFrame(columns=[*texts, *counts, *durations], dtype=float)]
    for batch in sheet.batches(texts=list(texts.values()), numbers=numbers):
        rows = sheet.without_cut_end(batch)
        part = pd.DataFrame({"rank": rows.floats("Rank"), "step": rows.floats("StepId")}, index=rows.lines)
        for key, name in texts.items():
            part[key] = rows.coded(name, partial(_code, strings[key]))
        for key, (name, blank) in wholes.items():
            part[key] = np.nan_to_num(rows.floats(name), nan=blank)
        for key, (name, nanoseconds) in durations.items():
            part[key] = np.rint(rows.floats(name) * nanoseconds)
        usable = ((part[counts] % 1 == 0) & (part[counts].abs() < _LARGEST_WHOLE)).all(axis=1)
        usable &= (part["rank"] >= 0) & ~(part[list(durations)].abs() >= _LARGEST_WHOLE).any(axis=1)
        if "name" in texts:
            usable &= part["name"] != strings["name"].code("")
        sheet.skipped.update(part.index[~usable].tolist())
        parts.append(part[usable])
    table = pd.concat(parts[1:] or parts).astype(dict.fromkeys([*counts, *texts], np.int64))
    for key, coded in strings.items():
        table[key] = pd.Categorical.from_codes(table[key].to_numpy(), pd.Index(coded.texts, dtype=object))
    return table
