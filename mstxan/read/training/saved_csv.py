"""The `training.csv` of an output folder."""

from __future__ import annotations

import math
from pathlib import Path

from mstxan.model.training import CSV_COLUMNS, WHOLE_JOB
from mstxan.read.sheets.reader import open_sheet
from mstxan.read.training.history import History, LoggedStep, step_or_rank
from mstxan.text import Message

_COLUMNS_THAT_MAKE_A_HEADER = 3
"""Rank and step are not enough, as the other saved tables have them too."""


def read_training_csv(path: Path, problems: list[Message]) -> History:
    names = list(CSV_COLUMNS.values())
    history = History()
    with open_sheet(path, names, problems, least=_COLUMNS_THAT_MAKE_A_HEADER) as sheet:
        sheet.require(CSV_COLUMNS["rank"], CSV_COLUMNS["step"])
        rows = sheet.read(numbers=names)
        columns = [rows.floats(name).tolist() for name in names]
        for line, *values in zip(rows.lines.tolist(), *columns, strict=True):
            row = dict(zip(CSV_COLUMNS, values, strict=True))
            rank = WHOLE_JOB if row["rank"] == WHOLE_JOB else step_or_rank(row["rank"])
            step = step_or_rank(row["step"])
            if rank is None or step is None:
                sheet.skipped.add(line)
            else:
                history.steps[step, rank] = _logged_step(row)
    return history


def _logged_step(row: dict[str, float]) -> LoggedStep:
    return LoggedStep(
        duration=row["duration"] * 1e3,  # The file has microseconds.
        loss=None if math.isnan(row["loss"]) else row["loss"],
        learning_rate=row["learning_rate"],
        real_tokens=row["real_tokens"],
        padded_tokens=row["padded_tokens"],
        profiled=row["profiled"] == 1,
    )
