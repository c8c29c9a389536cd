"""The `training.csv` of an output folder."""

from __future__ import annotations

import math
from pathlib import Path

from mstxan.model.training import CSV_COLUMNS, WHOLE_JOB
from mstxan.read.sheet import open_sheet
from mstxan.read.training.history import History, Step, whole_number
from mstxan.text import Message


def read_training_csv(path: Path, problems: list[Message]) -> History:
    names = list(CSV_COLUMNS.values())
    history = History()
    with open_sheet(path, names, problems, least=3) as sheet:
        sheet.require(CSV_COLUMNS["rank"], CSV_COLUMNS["step"])
        rows = sheet.read(numbers=names)
        columns = [rows.floats(name).tolist() for name in names]
        for line, *cells in zip(rows.lines.tolist(), *columns, strict=True):
            rank, step, microseconds, loss, learning_rate, real, padded, profiled = cells
            rank, step = WHOLE_JOB if rank == WHOLE_JOB else whole_number(rank), whole_number(step)
            if rank is None or step is None:
                sheet.skipped.add(line)
            else:
                loss = None if math.isnan(loss) else loss
                history.steps[step, rank] = Step(
                    microseconds * 1e3, loss, learning_rate, real, padded, profiled == 1
                )
    return history
