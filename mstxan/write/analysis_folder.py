"""The output folder of `mstxan analyze`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mstxan.errors import MstxanError
from mstxan.model import saved_diagnosis
from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import Run
from mstxan.text import Message
from mstxan.write import tables
from mstxan.write.breakdown_tables import breakdown_table, operator_table
from mstxan.write.collectives_csv import collectives_sheet
from mstxan.write.csv_file import writing_csvs
from mstxan.write.diagnosis_json import write_diagnosis
from mstxan.write.report.page import write_report
from mstxan.write.staging import staged
from mstxan.write.summary import write_summary
from mstxan.write.ticket import write_ticket
from mstxan.write.training_csv import write_training_csv


@dataclass(frozen=True)
class Extras:
    paths: list[Path]
    command: str
    """The command line that reproduces the analysis."""
    spans: bool
    timeline: bool


def write_analysis(out: Path, run: Run, diagnosis: Diagnosis, extras: Extras, lang: str) -> Path:
    refuse_inputs(out, run.inputs)
    with staged(out, inputs=[*run.inputs, *extras.paths]) as folder:
        with writing_csvs((folder / name, table) for name, table in _csv_tables(run)):
            _write_other_files(folder, run, diagnosis, extras, lang)
        files = sorted(file.name for file in folder.iterdir())
        write_summary(folder / "summary.json", run, diagnosis, lang, files)
    return out / "report.html"


def _csv_tables(run: Run) -> Iterator[tuple[str, pd.DataFrame]]:
    yield "mark_stats.csv", tables.mark_table(run)
    yield "steps.csv", tables.step_table(run)
    yield "breakdown.csv", breakdown_table(run)
    yield "operators.csv", operator_table(run)
    for layer, name in tables.STATISTICS_FILES.items():
        yield name, tables.statistics_table(run, layer)
    yield "collectives.csv", collectives_sheet(run)


def _write_other_files(folder: Path, run: Run, diagnosis: Diagnosis, extras: Extras, lang: str) -> None:
    if run.training:
        write_training_csv(folder / "training.csv", run.training)
    if extras.spans and run.spans is not None:
        tables.write_parquet(tables.span_table(run, run.spans), folder / "spans.parquet")
    if extras.timeline:
        from mstxan.write.timeline import write_timeline

        write_timeline(folder / "timeline.json", run)
    write_diagnosis(folder / saved_diagnosis.FILE_NAME, run, diagnosis)
    write_ticket(folder / "ticket.md", run, diagnosis, extras.command, lang)
    write_report(folder / "report.html", run, diagnosis, lang)


def refuse_inputs(out: Path, inputs: list[Path]) -> None:
    """Nothing is written into a capture, nor over the CSV that was read."""
    target = out.resolve()
    reached = {target / "mark_stats.csv", target, *target.parents}
    # Only those that could be it are resolved, as 10,000 captures would take a while.
    names = {path.name for path in reached} | {path.name for path in out.absolute().parents}
    for path in inputs:
        if path.name in names and path.resolve() in reached:
            raise MstxanError(Message("write.into_input", out=out, path=path))
