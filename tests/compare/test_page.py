"""compare.html in Chromium, with the network off."""

import json

import numpy as np
import pytest

from mstxan import analyze, compare
from mstxan.simulate import Job, Names, simulate
from tests.browser import plotted, settled, table_rows, visit
from tests.compare.runs import JITTER, captures, kernel_details, log_tokens, saved

HOSTILE = "</script><b>前向|*x*"
BASE = Job(names=Names(backward=HOSTILE))
NEW = Job(names=Names(backward=HOSTILE), ranks=12, seed=1).with_fault("slow_device", 5)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    compare(captures(folder / "a", BASE), captures(folder / "b", NEW), fail_above=5).write(folder / "out")
    return folder / "out"


def test_the_opening_view_gives_the_verdict_in_both_languages(out, open_page):
    page = open_page(out / "compare.html")
    assert "Steps got slower" in page.inner_text(".verdict")
    assert "Simulated" in page.inner_text("main")
    assert [chart["name"] for chart in plotted(page)][:2] == [
        "Where the change comes from",
        "In which markers",
    ]
    assert HOSTILE in page.locator(".chart .ytick").all_text_contents()
    page.click("#switch-lang")
    assert "step 变慢了" in settled(page).inner_text(".verdict")
    assert "<b>" not in (out / "ticket.md").read_text(encoding="utf-8")


def test_a_marker_is_drawn_with_its_true_values(out, open_page):
    page = open_page(out / "compare.html", "view=markers")
    page.select_option("#pick-marker", HOSTILE)
    settled(page).select_option("#pick-layer", "device")
    boxes, lines = plotted(page)
    for job, box, line in zip((BASE, NEW), boxes["traces"], lines["traces"], strict=True):
        rows = simulate(job).expected().query("Name == @HOSTILE")
        assert box["y"] == pytest.approx((rows.groupby("StepId")["Device"].max() / 1e6).tolist())
        assert line["y"][: job.ranks] == pytest.approx((rows.groupby("Rank")["Device"].mean() / 1e6).tolist())
    assert lines["traces"][0]["y"][8:] == [None] * 4
    assert HOSTILE in page.inner_text("#table-markers")


def test_no_label_covers_a_figure_in_a_narrow_window(tmp_path, open_page):
    name = "a marker with a very long name indeed"
    base = saved(tmp_path / "a", 100_000 * JITTER, {name: 80_000 * JITTER})
    new = saved(tmp_path / "b", 29_900 * JITTER, {name: 9_900 * JITTER})
    page = open_page(compare(base, new).write(tmp_path / "out"), viewport={"width": 1024, "height": 768})
    chart = page.get_by_role("figure", name="In which markers")
    figure, label = chart.locator(".annotation-text").first, chart.locator(".ytick").first
    assert figure.text_content() == "-70.1 ms"
    box, frame = figure.bounding_box(), chart.bounding_box()
    assert label.bounding_box()["x"] + label.bounding_box()["width"] < box["x"]
    assert box["x"] + box["width"] <= frame["x"] + frame["width"]


def test_noise_is_not_charted_and_unrecorded_settings_are_not_called_equal(tmp_path, open_page):
    runs = saved(tmp_path / "a", 1000 * JITTER), saved(tmp_path / "b", 1001 * JITTER[::-1])
    page = open_page(compare(*runs).write(tmp_path / "out"))
    assert "good" in page.get_attribute(".verdict", "class")
    assert [chart["name"] for chart in plotted(page)] == ["Step time"]
    assert visit(page, "settings").inner_text("main").startswith("Neither run recorded its configuration")


def test_longer_steps_are_never_green_whatever_the_tokens_do(tmp_path, open_page):
    runs = saved(tmp_path / "a", 1000 * JITTER), saved(tmp_path / "b", 1160 * JITTER)
    log_tokens(runs[0], 1000 * JITTER, [1000] * 10)
    log_tokens(runs[1], 1160 * JITTER, [1160] * 10)
    page = open_page(compare(*runs).write(tmp_path / "out"))
    assert "warning" in page.get_attribute(".verdict", "class")


def test_operators_are_drawn_by_calls_and_by_call_time(tmp_path, open_page):
    base = kernel_details(tmp_path / "a/kernel_details.csv", [("MatMul", 400), (HOSTILE, 100)])
    new = kernel_details(tmp_path / "b/kernel_details.csv", [("MatMul", 600), *[(HOSTILE, 100)] * 2])
    page = open_page(compare(base, new).write(tmp_path / "out"), "view=operators")
    assert [trace["x"] for trace in plotted(page)[0]["traces"]] == [[200, 0], [0, 100]]
    rows = table_rows(page, "operators")
    assert [(row[0], row[-2], row[-1]) for row in rows] == [
        ("MatMul", "untested", "slower calls"),
        (HOSTILE, "untested", "more calls"),
    ]


def test_findings_and_settings(out, open_page):
    page = open_page(out / "compare.html", "view=findings&theme=dark")
    assert page.get_attribute(".finding", "data-kind") == "slow_device"
    page.click("#tab-settings")
    assert "rank 0-11" in settled(page).inner_text("#table-settings")


def test_every_view_copes_with_little_data(tmp_path, open_page):
    base, new = saved(tmp_path / "a", [1000], {"old": [5.0]}), saved(tmp_path / "b", [1000], {"new": [5.0]})
    (base / "steps.csv").unlink()
    compare(base, new, fail_above=5).write(tmp_path / "out", lang="zh")
    page = open_page(tmp_path / "out" / "compare.html")
    for view in ("markers", "operators", "findings", "settings", "summary"):
        page.click(f"#tab-{view}")
        text = settled(page).inner_text("main")
        assert text
        assert not any(word in text for word in ("NaN", "null", "undefined"))


def test_many_ranks_are_thinned_to_their_slowest(tmp_path, open_page):
    steps = 1000 * JITTER[:3]
    runs = [saved(tmp_path / side, steps, ranks=2100) for side in "ab"]
    with (runs[1] / "mark_stats.csv").open("a") as file:
        file.writelines(f"forward,990,990,990,2100,{step},1,\n" for step in (1, 2, 3))
    compare(*runs).write(tmp_path / "out")
    page = open_page(tmp_path / "out" / "compare.html", "view=markers")
    line = plotted(page)[1]["traces"][1]["y"]
    assert (len(line), np.max(line)) == (1051, 990)
    assert "slowest of 2 neighbouring ranks" in page.inner_text("main")


def test_off_ascend_the_middle_layer_is_not_called_cann(tmp_path, open_page):
    base, new = (analyze(captures(tmp_path / name, job)) for name, job in (("a", BASE), ("b", NEW)))
    base.write(tmp_path / "saved")
    summary = tmp_path / "saved" / "summary.json"
    summary.write_text(json.dumps(json.loads(summary.read_bytes()) | {"platform": "gpu"}))
    for other, label in ((tmp_path / "saved", "Runtime"), (new, "CANN / Runtime")):
        page = open_page(compare(tmp_path / "saved", other).write(tmp_path / "out"), "view=markers")
        assert set(page.locator("#pick-layer option").all_text_contents()) - {"Framework", "Device"} == {
            label
        }
