"""report.html: the verdict on a run and the views that explore it."""

from __future__ import annotations

from pathlib import Path

from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import Run
from mstxan.write.page import plotly_script, write_page
from mstxan.write.report.limits import json_size
from mstxan.write.report.summary import summary
from mstxan.write.report.tables import report_tables
from mstxan.write.report.training import training_section
from mstxan.write.report.tree import marker_trees

MOST_BYTES = 20_000_000
_SHELL_BYTES = 200_000


def write_report(path: Path, run: Run, diagnosis: Diagnosis, lang: str) -> None:
    data = summary(run, diagnosis)
    data["trees"] = marker_trees(run)
    data["training"] = run.training and training_section(run.training, run.steps)
    room = MOST_BYTES - _SHELL_BYTES - plotly_script().stat().st_size - json_size(data)
    tables = report_tables(run, diagnosis, room)
    write_page(path, "report", data | tables.index, lang, simulated=run.simulated, blocks=tables.blocks)
