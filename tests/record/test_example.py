"""The example's real two-process run, from training to the report."""

import json
import runpy
import subprocess
import sys

import pytest

from tests.browser import plotted
from tests.support import ROOT, mstxan, read_csv, read_summary, require_module

EXAMPLE = ROOT / "examples" / "trainer_slow_rank.py"
STEPS = 20


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    require_module("transformers")
    folder = tmp_path_factory.mktemp("example")
    # The delay is long, so that the load on the test machine cannot rival it.
    command = [sys.executable, EXAMPLE, "run", f"--steps={STEPS}", "--delay=0.25"]
    job = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    assert job.returncode == 0, job.stderr
    assert "mstxan:" not in job.stderr
    mstxan("analyze", folder / "run", "-o", folder / "out", "--strict")
    return folder


def test_the_slow_rank_is_found_and_the_report_has_the_curves(run, open_page):
    summary = read_summary(run / "out")
    finding = summary["findings"][0]
    assert (finding["kind"], finding["ranks"]) == ("slow_rank", [1])
    assert "forward" in finding["marker"]

    marks = read_csv(run / "out" / "mark_stats.csv")
    for name, calls in {"dataloader": 2, "forward": 2, "backward": 2, "optimizer": 1}.items():
        assert marks.loc[marks["Name"] == name, "Calls"].tolist() == [calls] * 18
    logged = read_csv(run / "out" / "training.csv")
    assert logged.groupby("Rank").size().tolist() == [STEPS, STEPS]
    assert sorted(set(logged.loc[logged["Profiled"] == 1, "StepId"])) == summary["steps"]

    # The ranks' shares add up to the data set, although its last batch was filled up with repeats.
    lines = [line for log in (run / "run").glob("monitor_log_*") for line in log.read_text().splitlines()]
    valid = sum(row.get("valid_tokens", 0) for row in map(json.loads, lines) if row["step"] == STEPS)
    assert valid == sum(
        len(text["input_ids"]) - 1 for text in runpy.run_path(str(EXAMPLE))["counting_texts"](37, seed=2)
    )

    page = open_page(run / "out" / "report.html")
    assert finding["marker"] in page.inner_text("main")
    assert "rank 1" in page.inner_text("main").lower()
    page.evaluate("location.hash = 'view=training'")
    charts = {chart["name"] for chart in plotted(page) if chart["traces"]}
    assert charts == {
        "Loss",
        "Learning rate",
        "Step time",
        "Tokens per second",
        "Padding share",
        "Match rate",
    }
