"""The output folder of `mstxan trend`."""

from __future__ import annotations

from pathlib import Path

from mstxan.model.trend import TrendHistory
from mstxan.write.analysis_folder import refuse_inputs
from mstxan.write.csv_file import write_csv
from mstxan.write.json_file import write_index
from mstxan.write.staging import staged
from mstxan.write.trend.page import write_trend_page
from mstxan.write.trend.tables import run_table, summary


def write_trend(out: Path, history: TrendHistory, inputs: list[Path], lang: str) -> Path:
    refuse_inputs(out, inputs)
    with staged(out, inputs=inputs) as folder:
        write_csv(run_table(history), folder / "trend.csv")
        write_trend_page(folder / "trend.html", history, lang)
        write_index(folder / "trend.json", summary(history, lang))
    return out / "trend.html"
