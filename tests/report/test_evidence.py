"""Every link of a finding opens with its culprit in the first screen, and standing out in the data there."""

import re

import numpy as np
import pytest

from mstxan.model.fault_kinds import FAULT_KINDS
from mstxan.simulate.demo_captures import demo_job
from tests.browser import plotted, settled
from tests.report.charts import axis_names, lines
from tests.report.runs import made_run, report_of
from tests.support import mstxan, read_summary

SCREEN = {"width": 1280, "height": 800}
COMMUNICATION = ("Transfer", "Waiting")
SLOW_TRANSFERS = ("slow_collective", "slow_link")


def in_first_screen(locator):
    box = locator.bounding_box()
    return box["y"] >= 0 and box["y"] + box["height"] <= SCREEN["height"]


def pointed_places(chart):
    """The ranks under a pointer."""
    bands = [shape for shape in chart["layout"]["shapes"] if shape["name"] == "Named in a finding"]
    assert len(chart["layout"]["annotations"]) == len(bands)
    return {rank for band in bands for rank in range(int(np.ceil(band["x0"])), int(band["x1"]) + 1)}


def check_marker(chart, fault):
    unfaded = lines({**chart, "traces": [trace for trace in chart["traces"] if trace["opacity"] == 1]})
    _, rank = max((time or 0, rank) for line in unfaded.values() for rank, time in line.items())
    assert rank in pointed_places(chart)
    assert rank in fault.ranks or not fault.ranks


def check_timeline(page, fault):
    labels = page.locator(".timeline-rank.suspect").all()
    assert all(map(in_first_screen, labels))
    named = {int(rank) for label in labels for rank in re.findall(r"\d+", label.inner_text())}
    assert named
    assert str(min(fault.ranks, default="")) in labels[0].inner_text()
    assert named <= set(fault.ranks) or not fault.ranks


def check_balance(chart, fault):
    parts = lines(chart)
    if fault.kind == "step_change":
        [onset] = chart["layout"]["annotations"]
        before = [time for step, time in parts["Median"].items() if step < onset["x"]]
        assert max(before) < parts["Median"][onset["x"]]
        return
    telling = ["Transfer"] if fault.kind in SLOW_TRANSFERS else set(parts) - set(COMMUNICATION)
    times = {rank: sum(parts[part][rank] or 0 for part in telling) for rank in parts["Waiting"]}
    rank = max(times, key=times.get)
    assert rank in pointed_places(chart)
    assert rank in fault.ranks or not fault.ranks
    assert times[rank] > 1.05 * min(times.values())


def check_heat(chart, fault):
    cells, layout = np.array(chart["traces"][0]["z"], float), chart["layout"]
    for frame in layout["shapes"]:
        framed = cells[round(frame["y0"] + 0.5) : round(frame["y1"] + 0.5)]
        assert np.nanmax(framed) > 1.05 * np.nanmin(cells)
        cells = framed
    if fault.kind == "step_change":
        assert layout["shapes"]
        return
    hottest = np.nanmean(cells, axis=0).argmax()
    reach = max(1, len(fault.ranks)) / 2
    assert any(abs(pointer["x"] - hottest) <= reach for pointer in layout["annotations"])
    assert hottest in fault.ranks or not fault.ranks or fault.kind == "stage_imbalance"


def check_communication(charts, fault):
    groups, late, _ = charts
    chart = groups if fault.kind in SLOW_TRANSFERS else late
    [frame] = chart["layout"]["shapes"]
    row = round(frame["y0"])
    assert row == np.argmax(chart["traces"][0]["x"])
    assert str(min(fault.ranks)) in axis_names(chart["layout"]["yaxis"])[row]


@pytest.mark.parametrize("kind", FAULT_KINDS)
def test_a_demos_fault_is_its_only_finding_and_each_link_shows_the_culprit(open_page, tmp_path, kind):
    mstxan("demo", "-o", tmp_path, "--fault", kind)
    planted = "slow_collective" if kind == "slow_link" else kind
    assert [finding["kind"] for finding in read_summary(tmp_path)["findings"]] == [planted]

    page = open_page(tmp_path / "report.html", viewport=SCREEN)
    [fault] = demo_job(kind, ranks=32, seed=0).faults
    links = page.locator(".finding").first.locator(".links a").evaluate_all("links => links.map(a => a.hash)")
    assert len(links) >= 1
    for link in links:
        page.evaluate("link => location.hash = link", link)
        view = settled(page).get_attribute("[aria-current]", "id").removeprefix("tab-")
        assert page.locator(".unmet").count() == 0, link
        assert in_first_screen(page.locator(".following")), link
        if view == "timeline":
            check_timeline(page, fault)
            continue
        assert in_first_screen(page.locator(".chart .nsewdrag").first), link
        if view == "communication":
            check_communication(plotted(page), fault)
        else:
            check = {"marker": check_marker, "heat": check_heat, "balance": check_balance}[view]
            check(plotted(page)[0], fault)


def test_no_earlier_range_hides_the_culprit_among_thousands(open_page, tmp_path):
    report = report_of(made_run(4096, 6, slow=[3000]), tmp_path)
    page = open_page(report, "ranks=0&part=0&marker=backward&layer=cann", viewport=SCREEN)
    for name in ("This marker on every rank", "Heat map", "Work and waiting"):
        page.locator(".finding").get_by_role("link", name=name).click()
        pointer = settled(page).locator(".chart").first.locator(".annotation-text")
        assert "rank 3000" in pointer.text_content()
        assert in_first_screen(pointer)
        page.go_back()
