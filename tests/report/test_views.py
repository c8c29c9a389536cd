"""The report of a simulated job, from databases to pixels, against the CSVs written beside it."""

import numpy as np
import pytest

from mstxan.simulate import Job, Names, simulate
from tests.browser import plotted, settled, table_rows, visit
from tests.report.charts import axis_names, heat, lines, nanoseconds
from tests.support import mstxan, read_csv, read_summary

HOSTILE = "</script><b>前向"
LAYERS = {
    "Framework": ("all_fwk_stats.csv", "FrameworkDuration(Us)"),
    "CANN": ("all_cann_stats.csv", "CannDuration(Us)"),
    "Device": ("all_device_stats.csv", "DeviceDuration(Us)"),
}
SLOW, MISSING = 5, 2


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    job = Job(ranks=8, steps=6, ranks_per_host=4, layers=2, names=Names(forward=HOSTILE))
    ranks = [rank for rank in range(8) if rank != MISSING]
    simulate(job.with_fault("slow_device", rank=SLOW)).write(folder / "captures", ranks=ranks)
    mstxan("analyze", folder / "captures", "-o", folder / "out", "--jobs", 1)
    return folder / "out"


@pytest.fixture
def page(open_page, out):
    return open_page(out / "report.html")


def exact(microseconds):
    return np.rint(microseconds * 1000)


def test_it_opens_on_the_verdict_and_a_chart_that_proves_it(page, out):
    [finding] = read_summary(out)["findings"]
    assert f"rank {SLOW}" in page.inner_text(".verdict")
    assert f"{finding['cost_percent']:.1f}%" in page.inner_text(".finding .badge")
    assert "Simulated data" in page.inner_text("main")
    assert read_summary(out)["problems"][0]["reason"] in page.inner_text("#problems")
    _, proof, costs = plotted(page)
    assert [SLOW] in [trace["x"] for trace in proof["traces"]]
    assert HOSTILE in axis_names(costs["layout"]["yaxis"])
    assert page.locator(".finding .chart").bounding_box()["y"] < page.viewport_size["height"] - 250

    page.get_by_role("link", name="This marker on every rank").click()
    assert settled(page).get_by_label("Marker", exact=True).input_value() == finding["marker"]


def test_each_steps_boxes_are_its_rows_of_the_statistics_files(page, out):
    visit(page, "step")
    columns = {"lowerfence": "Min", "q1": "Q1", "median": "Median", "q3": "Q3", "upperfence": "Max"}
    for step in (16, 12):
        page.get_by_label("Step", exact=True).select_option(str(step))
        for chart, (file, _) in zip(plotted(page), LAYERS.values(), strict=True):
            expected = read_csv(out / file).query(f"StepId == {step}").set_index("Name")
            names = axis_names(chart["layout"]["yaxis"])
            assert sorted(names) == sorted(expected.index)
            for field, column in columns.items():
                drawn = nanoseconds(chart["traces"][0][field], chart["layout"]["xaxis"])
                assert drawn == exact(expected.loc[names, f"{column}(Us)"]).tolist()


def test_a_markers_lines_are_its_rows_and_a_missing_rank_is_a_gap(page, out):
    visit(page, "marker")
    for name in (HOSTILE, "optimizer"):
        page.get_by_label("Marker", exact=True).select_option(name)
        rows = read_csv(out / "mark_stats.csv").query("Name == @name")
        for chart, (_, column) in zip(plotted(page), LAYERS.values(), strict=True):
            assert lines(chart) == {
                f"Step {step}": {MISSING: None, **dict(zip(own["Rank"], exact(own[column]), strict=True))}
                for step, own in rows.groupby("StepId")
            }
    page.get_by_label("Marker", exact=True).select_option("dataloader")
    assert len(plotted(page)) == 2
    assert "No Device time was measured" in page.inner_text("main")


def test_the_heat_map_shows_ranks_or_the_means_of_hosts(open_page, out):
    page = open_page(out / "report.html", "view=heat&marker=backward&layer=cann")
    rows = read_csv(out / "mark_stats.csv").query("Name == 'backward'")
    by_rank = rows.pivot_table("CannDuration(Us)", "StepId", "Rank").reindex(columns=range(8))
    np.testing.assert_array_equal(np.array(heat(plotted(page)[0]), float), exact(by_rank))

    page.get_by_label("Group by").select_option("host")
    [chart] = plotted(page)
    assert axis_names(chart["layout"]["xaxis"]) == ["node0", "node1"]
    np.testing.assert_allclose(
        heat(chart), rows.pivot_table("CannDuration(Us)", "StepId", "Host") * 1000, atol=1
    )

    page.get_by_label("Group by").select_option("rank")
    page.get_by_label("Colour by").select_option("relative")
    excess = (by_rank.div(by_rank.median(axis=1), axis=0) - 1) * 100
    np.testing.assert_allclose(np.array(plotted(page)[0]["traces"][0]["z"], float), excess, atol=1e-6)


def test_the_straggler_works_longest_and_step_times_are_those_of_the_breakdown(page, out):
    balance, trend = (lines(chart) for chart in plotted(visit(page, "balance")))
    assert max(balance["Other (own work)"], key=balance["Other (own work)"].get) == SLOW
    # With a rank missing from the group, waiting cannot be told from transfer.
    assert min(balance["Communication"], key=balance["Communication"].get) == SLOW
    steps = read_csv(out / "breakdown.csv").groupby("StepId")["Step(Us)"]
    assert trend["Slowest rank"] == exact(steps.max()).to_dict()
    assert trend["Median"] == exact(steps.median()).to_dict()


def test_searching_and_sorting_a_table_rearranges_its_boxes(page, out):
    device = visit(page, "step").locator("#table-device")
    device.get_by_role("button", name="Std").click()
    expected = (
        read_csv(out / "all_device_stats.csv").query("StepId == 11").sort_values("Std(Us)", ascending=False)
    )
    assert [row[0] for row in table_rows(page, "device")] == expected["Name"].tolist()
    device.get_by_role("searchbox").fill("前")
    assert [row[0] for row in table_rows(page, "device")] == [HOSTILE]
    assert axis_names(plotted(page)[2]["layout"]["yaxis"]) == [HOSTILE]


def test_the_keyboard_alone_makes_a_selection_that_the_address_restores(page, open_page, out):
    page.focus("#tab-heat")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    settled(page).focus("#switch-lang")
    for key in ("Enter", "Tab", "Enter", "Tab", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    assert settled(page).evaluate("document.activeElement.id") == "pick-marker"
    assert page.locator("html").get_attribute("data-theme") == "dark"
    assert page.inner_text("[aria-current]") == "按打点"
    assert plotted(open_page(out / "report.html", page.url.partition("#")[2])) == plotted(page)

    chosen = page.input_value("#pick-marker")
    page.go_back()
    assert settled(page).input_value("#pick-marker") != chosen


def test_every_view_fits_a_laptop_in_chinese_and_follows_a_dark_system(open_page, out):
    page = open_page(out / "report.html", "lang=zh&view=nonsense&step=x&marker=gone", color_scheme="dark")
    assert page.locator("html").get_attribute("data-theme") == "dark"
    views = page.eval_on_selector_all("nav a", "tabs => tabs.map(tab => tab.id.slice(4))")
    assert len(views) >= 8
    for view in views:
        text = visit(page, view).inner_text("main")
        assert "模拟数据" in text
        assert not any(leak in text for leak in ("undefined", "NaN", "[object"))
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
