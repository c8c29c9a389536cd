"""report.html."""

from __future__ import annotations

from pathlib import Path

from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import Run
from mstxan.write.page import write_page


def write_report(path: Path, run: Run, diagnosis: Diagnosis, lang: str) -> None:
    data = {"verdict": diagnosis.verdict, "findings": diagnosis.findings}
    write_page(path, "report", data, lang, simulated=run.simulated)
