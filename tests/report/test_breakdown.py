"""The views that draw the breakdown, against the CSVs written beside them."""

import pytest

import mstxan
from mstxan.simulate import Job, simulate
from tests.browser import plotted, settled, table_rows, visit
from tests.report.charts import axis_names, lines, nanoseconds
from tests.support import read_csv


@pytest.fixture(scope="module")
def ddp(shared, tmp_path_factory):
    """Two ranks of eight, which both wait for rank 6."""
    out = tmp_path_factory.mktemp("ddp")
    mstxan.analyze(shared / "samples" / "ddp-db", jobs=1).write(out)
    return out


def exact_column(page, table, column):
    """Each row's first cell, and the µs in the tooltip of another."""
    script = f"rows => rows.map(({{cells}}) => [cells[0].textContent, parseFloat(cells[{column}].title)])"
    return settled(page).eval_on_selector_all(f"#table-{table} tbody tr", script)


def stacked(chart):
    """Each series' µs, by the name beside its bars."""
    names = axis_names(chart["layout"]["yaxis"]) if "ticktext" in chart["layout"]["yaxis"] else [""]
    return {
        (name, trace["name"]): (time or 0) / 1000
        for trace in chart["traces"]
        for name, time in zip(names, nanoseconds(trace["x"], chart["layout"]["xaxis"]), strict=True)
    }


def test_every_view_cuts_the_same_step_into_the_same_parts(open_page, ddp):
    mean = read_csv(ddp / "breakdown.csv").mean(numeric_only=True)
    expected = {name: mean[f"{name}(Us)"] for name in ("Compute", "Input", "Idle", "Waiting")}
    expected["Transfer"] = mean["Communication(Us)"] - mean["Waiting(Us)"]
    page = open_page(ddp / "report.html")
    [bar] = plotted(page, ".verdict .chart")
    assert {part: time for (_, part), time in stacked(bar).items()} == pytest.approx(expected, abs=0.01)
    assert page.locator(".verdict.good").count() == 0
    assert "of 8 in the job" in page.inner_text(".tiles")
    assert {row[0]: row[-1] for row in table_rows(page, "costs")}["HcclAllreduce"] == "6 (came last)"
    [idle, *_] = plotted(page, "#idle .chart")
    assert sum(stacked(idle).values()) == pytest.approx(expected["Idle"], abs=0.01)
    assert table_rows(page, "idle")[0][:2] == ["aclopCompileAndExecute", "compiling"]
    assert table_rows(page, "devices")[1][:3] == ["1", "1.16 GiB", "1.42 GiB"]
    costs = dict(exact_column(page, "costs", 1))

    assert dict(exact_column(visit(page, "tree"), "tree", 2)) == pytest.approx(costs, abs=0.01)
    assert sum(time for _, time in exact_column(page, "tree", 3)) == pytest.approx(mean["Step(Us)"], abs=0.01)

    by_rank = lines(plotted(visit(page, "balance"))[0])
    assert {part: sum(times.values()) / 2000 for part, times in by_rank.items()} == pytest.approx(expected)


def test_a_marker_leads_to_its_operators_and_an_operator_to_its_ranks(open_page, ddp):
    name = "DistributedDataParallel.forward"
    expected = read_csv(ddp / "operators.csv").query("Marker == @name").set_index("Operator")["Total(Us)"] / 2
    page = open_page(ddp / "report.html", "view=tree")
    page.get_by_role("row", name=name).get_by_role("link", name="Operators").click()
    listed = dict(exact_column(page, "operators", 2))
    assert listed == pytest.approx(expected.nlargest(len(listed)).to_dict(), abs=0.002)

    page.locator("#table-operators").get_by_role("link", name="MatMulV2", exact=True).click()
    [by_rank] = lines(plotted(page)[1]).values()
    assert list(by_rank) == [0, 1]
    assert sum(by_rank.values()) / 2000 == pytest.approx(expected["MatMulV2"], abs=0.002)
    assert [row[0] for row in table_rows(page, "launches")] == [name]


def test_the_communication_view_is_collectives_csv(open_page, ddp):
    expected = read_csv(ddp / "collectives.csv")
    page = open_page(ddp / "report.html", "view=communication")
    groups, late, bandwidth = plotted(page)
    drawn = {part: time for (_, part), time in stacked(groups).items()}
    assert drawn == pytest.approx({part: expected[f"{part}(Us)"].sum() / 2 for part in drawn}, abs=0.01)
    assert list(drawn) == ["Transfer", "Waiting"]
    assert axis_names(late["layout"]["yaxis"]) == ["rank 6 (not captured)"]
    [points] = bandwidth["traces"]
    assert points["x"] == expected["Size(Bytes)"].tolist()
    assert points["y"] == pytest.approx(expected["BusBandwidth(GB/s)"].tolist(), abs=0.001)


def test_a_sorted_searched_or_filtered_tree_keeps_its_shape_and_its_sum(open_page, prof, tmp_path):
    simulate(Job(ranks=4, steps=4, layers=2)).write(prof)
    analysis = mstxan.analyze(prof, exclude="Hccl", jobs=1)
    page = open_page(analysis.write(tmp_path / "out"), "view=tree")
    tree = page.locator("#table-tree")
    for _ in ("descending", "ascending"):
        tree.get_by_role("button", name="Self").click()
        names, times = zip(*exact_column(page, "tree", 3), strict=True)
        assert names[names.index("layer") - 1] == "forward"
    assert "Markers that are not listed" in names
    assert not any("Hccl" in name for name in names)
    assert sum(times) == pytest.approx(analysis.breakdown["Step(Us)"].mean(), abs=0.05)
    tree.get_by_role("searchbox").fill("layer")
    assert [row[0] for row in table_rows(page, "tree")] == ["forward", "layer"]
