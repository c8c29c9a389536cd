"""What charts make of cut steps, missing ranks, blank layers and crowded axes."""

import itertools

import numpy as np
import pytest

from tests.browser import plotted, settled, visit
from tests.report.charts import axis_names, heat
from tests.report.runs import made_run, report_of


def overlapping_labels(page):
    """Neighbouring labels of the first chart's x axis that touch."""
    boxes = (
        settled(page)
        .locator(".chart")
        .first.locator(".xtick text")
        .evaluate_all(
            "labels => labels.map(label => [label.textContent, label.getBoundingClientRect().toJSON()])"
        )
    )
    assert len(boxes) > 2
    return [
        (a, b) for (a, left), (b, right) in itertools.pairwise(boxes) if left["right"] + 4 > right["left"]
    ]


def test_cut_steps_are_flagged_and_missing_end_ranks_leave_gaps(open_page, tmp_path):
    run = made_run(ranks=[2, 3, 4], steps=[-1, 1, 2, 3], missing_ranks={"": [0, 1, 5]})
    run.steps["cut"] = run.steps["step"] == 3
    run.totals.loc[run.totals["step"] == 3, "device"] /= 50
    run.totals.loc[run.totals["step"] == -1, "device"] *= 50
    page = open_page(report_of(run, tmp_path), "view=marker&marker=forward&layer=device")
    assert "the capture stopped during step 3" in page.inner_text("main")
    layout = plotted(page)[0]["layout"]
    assert [shape["name"] for shape in layout["shapes"]] == ["No data: rank 0–1", "No data: rank 5"]
    assert layout["xaxis"]["range"][0] < 0 < 5 < layout["xaxis"]["range"][1]

    [chart] = plotted(visit(page, "heat"))
    assert axis_names(chart["layout"]["xaxis"]) == ["0–1", "2", "3", "4", "5"]
    assert axis_names(chart["layout"]["yaxis"]) == ["outside steps", "1", "2", "3 (cut short)"]
    assert [value is None for value in heat(chart)[1]] == [True, False, False, False, True]
    assert 90 < chart["traces"][0]["zmin"] < chart["traces"][0]["zmax"] < 130


@pytest.mark.parametrize(
    ("platform", "blank_everywhere", "blank_in_forward", "reason"),
    [
        ("gpu", ["cann", "device"], [], "ProfilerActivity.CUDA"),
        ("gpu", [], ["device"], "no kernel or copy was recorded"),
        ("ascend", [], ["cann", "device"], "No launch was recorded inside this marker"),
    ],
)
def test_a_blank_layer_gets_a_true_reason(
    open_page, tmp_path, platform, blank_everywhere, blank_in_forward, reason
):
    run = made_run(platform=platform)
    run.totals[blank_everywhere] = np.nan
    run.totals.loc[run.totals["marker"] == 0, blank_in_forward] = np.nan
    page = open_page(report_of(run, tmp_path), "view=marker&marker=forward&layer=device")
    assert reason in page.locator(".card .notice").first.inner_text()
    assert "without a stream" not in page.inner_text("main")


def test_labels_never_run_together(open_page, tmp_path):
    run = made_run(ranks=4096, steps=2)
    run.totals["framework"] = np.where(run.totals["marker"] == 0, 4e6, 2e5)
    run.totals["cann"] = 9e5 + run.totals["member"] * 50
    page = open_page(report_of(run, tmp_path), "view=heat", viewport={"width": 1280, "height": 800})
    assert overlapping_labels(page) == []
    page.evaluate("location.hash = 'view=step&axis=log'")
    assert overlapping_labels(page) == []
    wide, narrow, _ = (chart["layout"]["xaxis"]["ticktext"] for chart in plotted(page))
    assert {"500 µs", "1 ms", "2 ms"} <= set(wide)
    assert {"900 µs", "1 ms", "1.1 ms"} <= set(narrow)
