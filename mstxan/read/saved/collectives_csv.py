"""The `collectives.csv` of an output folder. Its calls are gone, so the table is carried over as it is."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

from mstxan.errors import MstxanError, Problem
from mstxan.model.collective_columns import FILE_NAME, HEADINGS, TEXTS, TIMES, WHOLE_NUMBERS, typed
from mstxan.model.formula_guard import unguarded
from mstxan.read.sheets.reader import open_sheet
from mstxan.text import Message

_REQUIRED = (HEADINGS["operation"], HEADINGS["calls"], HEADINGS["total"])


def saved_collectives(mark_stats: Path, problems: list[Problem]) -> dict[str, pd.DataFrame]:
    """Its entry in `Run.saved`, if the file is there and has rows."""
    for path in (mark_stats.with_name(FILE_NAME), mark_stats.with_name(FILE_NAME + ".gz")):
        if path.is_file():
            damage: list[Message] = []
            try:
                table = _read(path, damage)
                return {"collectives": table} if len(table) else {}
            except MstxanError as error:
                damage.append(error.message)
            finally:
                problems.extend(Problem(message, str(path)) for message in damage)
    return {}


def _read(path: Path, damage: list[Message]) -> pd.DataFrame:
    numbers = {key: heading for key, heading in HEADINGS.items() if key not in TEXTS}
    parts = []
    with open_sheet(path, _REQUIRED, damage, least=2) as sheet:
        sheet.require(*_REQUIRED)
        for batch in sheet.batches(texts=list(TEXTS.values()), numbers=list(numbers.values())):
            rows = sheet.without_cut_end(batch)
            part = pd.DataFrame({key: rows.floats(name) for key, name in numbers.items()}, index=rows.lines)
            for key, name in TEXTS.items():
                part[key] = [unguarded(text) for text in rows.texts(name)]
            wholes = part[list(WHOLE_NUMBERS)].fillna(0)
            usable = ((wholes % 1 == 0) & (wholes < 2**63)).all(axis=1) & (part["calls"] > 0)
            usable &= ~(part[list(numbers)] < 0).any(axis=1) & (part["operation"] != "")
            usable &= part["total"].notna()
            sheet.skipped.update(part.index[~usable].tolist())
            parts.append(part[usable].assign(**{key: np.rint(part[key][usable] * 1000) for key in TIMES}))
    return typed(pd.concat(parts, ignore_index=True) if parts else pd.DataFrame())
