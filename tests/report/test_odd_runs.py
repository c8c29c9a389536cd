"""Runs with awkward names, absent layers, roles, problems and training logs."""

import re
import struct

import numpy as np
import pandas as pd
import pytest

from mstxan.errors import Problem
from mstxan.model.run import Setting
from mstxan.model.training import Prediction, Training
from mstxan.text import TEMPLATES, Message, catalog
from tests.browser import plotted, table_rows, visit
from tests.report.charts import lines
from tests.report.runs import made_run, report_of
from tests.support import mstxan

NAMES = (
    "</script><b>前向",
    "<!--<script>",
    "<img src=x onerror=alert(1)>",
    "a&amp;b &lt; %{x} $&",
    "__proto__",
    "constructor",
    "10",
    "2",
    "2024-01-01",
    "a=b&view=tree#c+d",
)


def test_names_stay_text_in_tables_axes_pickers_and_pictures(open_page, tmp_path):
    page = open_page(report_of(made_run(8, 6, (*NAMES, "bell\x07", "长" * 300), slow=[3]), tmp_path))
    assert NAMES[0] in page.inner_text(".finding .facts")
    ticks = visit(page, "step").locator(".chart").first.locator(".ytick text").all_text_contents()
    assert ticks[: len(NAMES)] == list(NAMES)
    assert [row[0] for row in table_rows(page, "device")][: len(NAMES)] == list(NAMES)

    buttons = page.locator(".chart").first.locator(".modebar-btn")
    assert buttons.count() == 1
    with page.expect_download() as download:
        buttons.click()
    picture = download.value.path().read_bytes()
    assert picture.startswith(b"\x89PNG")
    assert struct.unpack(">I", picture[16:20])[0] > 2000

    for name in (NAMES[4], NAMES[-1]):
        visit(page, "step").locator("#table-device").get_by_role("link", name=name).click()
        assert plotted(page)[0]["name"] == f"{name} · Device"
    for view in ("heat", "tree"):
        assert plotted(visit(page, view))
        assert page.locator("main b, main script, main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_absent_layers_are_explained_and_cann_is_not_claimed_off_ascend(open_page, tmp_path):
    run = made_run(ranks=1, steps=1, platform="cpu")
    run.totals[["cann", "device"]] = np.nan
    run.steps["duration"] = np.nan
    page = open_page(report_of(run, tmp_path, "zh"))
    assert page.inner_text("[aria-current]") == "概览"
    page.click("#switch-lang")
    assert len(plotted(visit(page, "step"))) == 1
    assert page.locator(".card h2").all_text_contents() == ["Framework", "Runtime", "Device"]
    assert page.get_by_text("no sign of an accelerator").count() == 2
    assert "record no step times" in visit(page, "balance").inner_text("main")


def test_roles_sparse_ranks_cut_steps_and_spans_outside_steps(open_page, tmp_path):
    run = made_run(ranks=[0, 1, 8], steps=[-1, 4, 5], roles=("actor", "critic"))
    run.steps["cut"] = run.steps["step"] == 5
    run.totals.loc[run.totals.eval("member == 4 and step == 4"), "device"] = np.nan
    page = open_page(report_of(run, tmp_path), "view=marker&marker=critic/backward")
    drawn = lines(plotted(page)[2])
    own = run.totals.query("marker == 3 and step == 4").set_index("member")["device"]
    assert list(drawn) == ["outside steps", "Step 4", "Step 5 (cut short)"]
    assert drawn["Step 4"] == {0: own[3], 1: None, 2: None, 8: own[5]}

    assert visit(page, "step").input_value("#pick-step") == "4"
    page.select_option("#pick-step", "5")
    assert "capture stopped during this step" in page.inner_text("main")
    page.select_option("#pick-step", label="outside steps")
    assert len(table_rows(page, "device")) == 4
    visit(page, "balance").get_by_label("Role").select_option("critic")
    assert list(lines(plotted(page)[1])["Cut short"]) == [5]


def test_problems_notes_lone_marks_and_settings(open_page, tmp_path):
    failed = [Problem(Message("write.failed", out="<b>", cause=n), f"r{n}\udcff", n) for n in range(3000)]
    run = made_run(
        problems=failed,
        notes=[Message("page.no_script")],
        lone_marks=pd.DataFrame({"name": ["save_start"], "count": [12], "ranks": [4]}),
        settings=[
            Setting("versions", "cann", {"8.0": [0, 1, 2, 3]}),
            Setting("environment", "__proto__", {"<i>1": [0, 1, 3], "": [2]}),
            Setting("metadata", "recompute", {"full": [3]}, unknown=[0, 1, 2]),
        ],
    )
    page = open_page(report_of(run, tmp_path))
    text = page.inner_text("#problems")
    assert "3,000 problems of this kind, on rank 0-2999" in text
    assert text.count("Cannot write to <b>") == 1
    assert failed[0].message.remedy.render() in text
    assert run.notes[0].render() in page.inner_text("main")
    assert table_rows(page, "lone") == [["save_start", "12", "4"]]
    assert table_rows(visit(page, "configuration"), "settings") == [
        ["Environment", "__proto__differs", "<i>1 on rank 0-1,3(not set) on rank 2"],
        ["Versions", "cann", "8.0"],
        ["Metadata", "recompute", "full on rank 3Not recorded on rank 0-2"],
    ]


def test_training_curves_are_the_whole_jobs(open_page, tmp_path):
    steps = pd.DataFrame(
        [
            (rank, step, 5e8, step + rank, 1e-4, 100 + 200 * rank, 400)
            for rank in (0, 1)
            for step in (1, 2, 3, 4)
        ],
        columns=["rank", "step", "duration", "loss", "learning_rate", "real_tokens", "padded_tokens"],
    )
    evaluations = pd.DataFrame(
        {"step": [4], "loss": 2.0, "match_rate": 0.25, "off_by_one": True, "dataset": "eval"}
    )
    training = Training(
        steps, evaluations, [1, 2, 4], predictions=[Prediction(4, "<b>猫", "狗")], diverged_steps=[3]
    )
    page = open_page(report_of(made_run(training=training), tmp_path), "view=training")
    charts = {chart["name"]: chart for chart in plotted(page)}
    assert {name: [trace["y"] for trace in chart["traces"]] for name, chart in charts.items()} == {
        "Loss": [[1.5, 2.5, None, 4.5], [2]],
        "Learning rate": [[1e-4] * 4],
        "Step time": [[500] * 4],
        "Tokens per second": [pytest.approx([800] * 4)],
        "Padding share": [[0.5] * 4],
        "Match rate": [[0.25]],
    }
    assert [(shape["x0"], shape["x1"]) for shape in charts["Loss"]["layout"]["shapes"]] == [
        (0.5, 2.5),
        (3.5, 4.5),
    ]
    assert "NaN or infinite at step 3" in page.inner_text("main")
    assert "At step 4, predictions match the labels better" in page.inner_text("main")
    assert table_rows(page, "predictions") == [["4", "<b>猫", "狗"]]


def test_a_real_capture_with_a_real_log(open_page, shared, tmp_path):
    log = shared / "samples" / "trainer" / "trainer_log.jsonl"
    mstxan("analyze", shared / "samples" / "ddp-db", "--trainer-log", log, "-o", tmp_path, "--jobs", 1)
    page = open_page(tmp_path / "report.html", "view=marker&marker=DistributedDataParallel.forward")
    assert [list(lines(chart)["Step 50"].values()) for chart in plotted(page)] == [
        [19753920, 19785740],
        [15436890, 16435110],
        [15467169, 16456528],
    ]
    charts = plotted(visit(page, "training"))
    assert [chart["name"] for chart in charts] == ["Loss", "Learning rate", "Step time"]
    assert charts[0]["layout"]["shapes"][0]["x0"] == 49.5
    assert "Not in this log: Tokens per second" in page.inner_text("main")


@pytest.mark.parametrize("topic", ["page", "report"])
def test_every_sentence_that_a_script_names_exists(topic):
    scripts = [file for file in (TEMPLATES / topic).iterdir() if file.name.endswith(".js")]
    named = {
        name for file in scripts for name in re.findall(rf'"{topic}\.([\w.]+)"', file.read_text("utf-8"))
    }
    assert named
    assert named <= set(catalog(topic))
