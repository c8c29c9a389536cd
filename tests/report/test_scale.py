"""The size limit, and what survives it."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mstxan.errors import Problem
from mstxan.model.run import Setting
from mstxan.model.training import Prediction, Training
from mstxan.text import Message
from mstxan.write.page_shell import page_json
from mstxan.write.report import page as report
from mstxan.write.report.packed_columns import pack, packed_size
from mstxan.write.report.size_limits import peaks
from tests.browser import plotted, table_rows, visit
from tests.report.charts import heat, lines
from tests.report.runs import made_run, report_of

SEVEN = [f"marker{number}" for number in range(7)]
SMALL_LIMIT = 5_700_000


def test_ten_thousand_ranks_fit_whole_and_one_slow_rank_stays_visible(open_page, tmp_path):
    run = made_run(10_000, 10, SEVEN, slow=[6543])
    path = report_of(run, tmp_path)
    assert path.stat().st_size <= 20_000_000
    page = open_page(path, "view=marker&marker=marker6")
    assert "thinned" not in page.inner_text("main")
    expected = run.totals.query("marker == 6 and step == 9").set_index("member")["device"]
    outline = lines(plotted(page)[2])["Step 9"]
    assert {6543, expected.idxmin()} <= set(outline)
    assert outline.items() <= expected.to_dict().items()

    page.get_by_label("Ranks").select_option("8192")
    assert lines(plotted(page)[2])["Step 9"] == expected.loc[8192:].to_dict()
    page.locator("#table-rows").get_by_role("searchbox").fill("9999")
    assert len(table_rows(page, "rows")) == 10
    assert max(heat(plotted(visit(page, "heat"))[0])[9]) == expected[6543]


def test_thinned_ranks_keep_suspects_and_extremes(open_page, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_BYTES", SMALL_LIMIT)
    run = made_run(2000, 6, SEVEN, slow=[1234])
    run.totals.loc[run.totals.eval("member == 77 and marker == 6"), "device"] = 5e7
    path = report_of(run, tmp_path)
    assert path.stat().st_size <= SMALL_LIMIT
    page = open_page(path, "view=marker&marker=marker6")
    assert "was thinned" in page.inner_text("main")
    for step, rows in run.totals.query("marker == 6").groupby("step"):
        expected, drawn = rows.set_index("member")["device"], lines(plotted(page)[2])[f"Step {step}"]
        assert {1234, 77, expected.idxmin()} <= set(drawn)
        assert drawn.items() < expected.to_dict().items()
    assert {row[1] for row in table_rows(visit(page, "step"), "device")} == {"2,000"}


def test_thinned_steps_keep_a_markers_worst(open_page, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_BYTES", SMALL_LIMIT)
    run = made_run(2, 3000, SEVEN)
    run.totals.loc[run.totals.eval("step == 1717 and marker == 6"), "cann"] = 9e10
    path = report_of(run, tmp_path)
    assert path.stat().st_size <= SMALL_LIMIT
    page = open_page(path, "view=step&step=1717")
    assert "steps are left out" in page.inner_text("main")
    assert table_rows(page, "cann")[0][:3] == ["marker6", "2", "90.0 s"]


def test_no_amount_of_text_breaks_the_limit(open_page, tmp_path):
    long = "<" * 3000
    names = [f"{number}{long}" for number in range(2000)]
    steps = pd.DataFrame({"rank": 0, "step": range(200_000), "duration": 1e9, "learning_rate": 0.1})
    steps = steps.assign(loss=np.where(steps["step"] == 123_457, 9, 1), real_tokens=1, padded_tokens=2)
    evaluations = pd.DataFrame(columns=["step", "loss", "match_rate", "off_by_one", "dataset"])
    run = made_run(
        2,
        2,
        names,
        problems=[Problem(Message("write.failed", out=name, cause=name), name, 0) for name in names],
        notes=[Message("write.failed", out=name, cause="") for name in names],
        lone_marks=pd.DataFrame({"name": names, "count": 1, "ranks": 1}),
        settings=[Setting("metadata", name, {name: [0], long: [1]}) for name in names],
        training=Training(steps, evaluations, predictions=[Prediction(1, name, name) for name in names]),
    )
    path = report_of(run, tmp_path)
    assert path.stat().st_size <= 20_000_000
    page = open_page(path)
    assert "cheapest markers are left out" in page.inner_text("main")
    assert "more are not shown" in visit(page, "configuration").inner_text("main")
    assert max(plotted(visit(page, "training"))[0]["traces"][0]["y"]) == 9


@pytest.mark.parametrize("bits", [0, 1, 8, 33, 52])
def test_a_columns_size_is_known_before_it_is_packed(bits):
    values = np.random.default_rng(bits).integers(0, 2**bits, 1300).astype(float)
    values[:600] = np.nan
    assert packed_size(values) == len(pack(values)) <= 100 + 1024 * (bits + 1) / 8


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=300), st.integers(4, 40))
def test_an_outline_keeps_both_extremes(values, most):
    kept = np.array(values)[peaks(values, most)]
    assert len(kept) <= most
    assert (kept.min(), kept.max()) == (min(values), max(values))


@given(st.lists(st.text() | st.sampled_from(["</script>", "<!--"])))
def test_embedded_text_comes_back_whole_and_opens_no_tag(texts):
    assert "<" not in page_json(texts)
    assert json.loads(page_json(texts)) == texts
