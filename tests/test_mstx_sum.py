import runpy
import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from mstxan.simulate import Job, simulate
from mstxan.write.vendor import folder
from tests.support import ROOT, mstxan, read_csv
from tests.tx_files import line, tx_table, write_capture

PARITY = runpy.run_path(str(ROOT / "benchmarks" / "vendor_parity.py"))
CSVS = "cluster_analysis_output/MstxSum"
DATABASE = "cluster_analysis_output/cluster_analysis.db"
KEYS = ["Name", "Rank", "StepId"]


@pytest.fixture
def prof(tmp_path):
    simulate(Job(ranks=3, steps=2)).write(tmp_path / "prof")
    return tmp_path / "prof"


def query(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(sql).fetchall()


def spans_of(tmp_path, lines):
    write_capture(tmp_path, tx_table(lines))
    mstxan("mstx_sum", "-d", tmp_path, "--export_type", "text")
    return read_csv(tmp_path / CSVS / "mark_stats.csv").set_index("Name")


@pytest.mark.parametrize(("case", "export_type"), [("db", "db"), ("db", "text"), ("trace", "text")])
def test_it_reproduces_the_vendors_output(shared, tmp_path, case, export_type):
    marked = shared / "cases" / "marked"
    mstxan("mstx_sum", "-d", marked / case, "-o", tmp_path, "--export_type", export_type)
    assert PARITY["differences"](tmp_path, marked / "mstx_sum-26.2", ["optimizer"]) == []


def test_where_the_vendor_is_wrong_the_known_answers_hold(shared, tmp_path):
    marked = shared / "cases" / "marked"
    mstxan("mstx_sum", "-d", marked / "db", "-o", tmp_path, "--export_type", "text")
    spans = read_csv(tmp_path / CSVS / "mark_stats.csv")
    spans["Name"] = spans["Name"].str.replace(r"^forward::|_\d$", "", regex=True)
    expected = read_csv(marked / "expected.csv").query("Name != 'HcclAllreduce'").set_index(KEYS)
    totals = spans.groupby(KEYS).sum(min_count=1).loc[expected.index]
    for column in expected:
        ours = totals[column.replace("Us", "Ms")] * 1000
        pd.testing.assert_series_equal(ours, expected[column], check_names=False, rtol=0, atol=1e-6)
    assert (tmp_path / CSVS / "mark_stats.csv").read_bytes().startswith(b"Name,FrameworkDuration(Ms),")


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("mark_stats.csv", "16.232384", "16.232385"),
        ("mark_stats.csv", "48.187904", "48.188904"),
        ("mark_stats.csv", "backward_1,", "backward_2,"),
        ("all_cann_stats.csv", "4.629804,0,", "4.629804,1,"),
        ("all_device_stats.csv", "36.354048", "36.355048"),
    ],
)
def test_the_parity_check_notices_a_wrong_cell(shared, tmp_path, file, old, new):
    vendors = shared / "cases" / "marked" / "mstx_sum-26.2"
    changed = shutil.copytree(vendors, tmp_path / "changed", copy_function=shutil.copyfile)
    (changed / file).write_text((vendors / file).read_text().replace(old, new, 1))
    (difference,) = PARITY["differences"](changed, vendors)
    assert difference.startswith(file)


def test_names_nest_within_a_thread_and_domain_and_repeats_are_numbered(tmp_path):
    spans = spans_of(
        tmp_path,
        [
            line("step 0", 0, 100_000),
            line("a", 1_000, 51_000),
            line("a", 2_000, 22_000),
            line("b", 3_000, 4_000),
            line("b", 23_000, 25_000),
            line("b", 26_000, 29_000),
            line("elsewhere", 5_000, 9_000, thread=7),
            line("{'name': 'x'}", 30_000, 35_000, domain="other"),
            line("p_start", 36_000, 36_000, kind="marker"),
            line("b", 37_000, 43_000),
            line("p_stop", 44_000, 44_000, kind="marker"),
            line("=late", 200_000, 207_000),
        ],
    )
    assert (spans["CannDuration(Ms)"] * 1000).round().to_dict() == {
        **{"a": 50, "a::a": 20, "a::a::b": 1, "a::b_0": 2, "a::b_1": 3, "a::b_2": 6},
        **{"elsewhere": 4, "{'name': 'x'}": 5, "p": 8, "'=late": 7},
    }
    assert spans["StepId"]["'=late"] == -1
    assert spans["CannDurationRatio(%)"].is_monotonic_decreasing
    assert spans["CannDurationRatio(%)"].sum() == pytest.approx(100)


def test_a_replayed_range_is_one_row_and_an_unmeasured_layer_is_blank(tmp_path):
    replays = [line("graph", 1_000, 2_000, (start, start + 100)) for start in (3_000, 4_000)]
    spans = spans_of(tmp_path, [*replays, line("load", 5_000, 6_000)])
    assert spans["DeviceDuration(Ms)"].dropna().to_dict() == {"graph": 0.0002}
    load = read_csv(tmp_path / CSVS / "all_device_stats.csv").set_index("Name").loc["load"]
    assert load.dropna().to_dict() == {"Count": 0, "StepId": 0}


def test_the_vendors_command_line_works_as_it_is(prof, tmp_path):
    flags = "cluster -m mstx_sum --force --parallel_mode concurrent --rank_list 0,2 --step_id 12"
    result = mstxan("mstx_sum", *flags.split(), "--profiling_path", prof, "--output_path", tmp_path)
    rows = query(tmp_path / DATABASE, "SELECT DISTINCT Rank, StepId FROM MSTXMarkStats ORDER BY Rank")
    assert rows == [(0, 12), (2, 12)]
    assert "simulated" in result.stdout.lower()


def test_notebook_adds_the_report_and_a_second_run_ignores_the_first(prof):
    mstxan("mstx_sum", "-d", prof)
    mstxan("mstx_sum", "-d", prof, "--export_type", "notebook")
    first = {file.name: file.read_bytes() for file in (prof / CSVS).iterdir()}
    assert first.pop("report.html").lower().startswith(b"<!doctype html>")
    mstxan("mstx_sum", "-d", prof, "--export_type", "text", "--strict")
    assert {file.name: file.read_bytes() for file in (prof / CSVS).iterdir()} == first
    assert "no captures" in mstxan("mstx_sum", "-d", prof / CSVS, status=2).stderr


def test_other_tables_stay_and_a_failure_changes_nothing(prof, monkeypatch):
    mstxan("mstx_sum", "-d", prof)
    query(prof / DATABASE, "CREATE TABLE Kept AS SELECT 7")
    mstxan("mstx_sum", "-d", prof, "--rank_list", "1")
    assert query(prof / DATABASE, "SELECT DISTINCT Rank, Kept.* FROM MSTXMarkStats, Kept") == [(1, 7)]

    query(prof / DATABASE, "DROP TABLE MSTXAllDeviceStats")
    query(prof / DATABASE, "CREATE VIEW MSTXAllDeviceStats AS SELECT 1")
    assert "left as it was" in mstxan("mstx_sum", "-d", prof, status=2).stderr
    assert query(prof / DATABASE, "SELECT DISTINCT Rank FROM MSTXMarkStats") == [(1,)]

    monkeypatch.setattr(folder, "_LOCK_WAIT_SECONDS", 0)
    with closing(sqlite3.connect(prof / DATABASE)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert "locked" in mstxan("mstx_sum", "-d", prof, status=2).stderr


def test_a_broken_rank_costs_only_itself(prof):
    next(prof.rglob("*_1.db")).write_bytes(b"")
    assert "rank 1" in mstxan("mstx_sum", "-d", prof).stderr
    assert query(prof / DATABASE, "SELECT DISTINCT Rank FROM MSTXMarkStats ORDER BY Rank") == [(0,), (2,)]


@pytest.mark.parametrize(
    ("flag", "value"), [("--step_id", "3"), ("--rank_list", "9"), ("--rank_list", "0,x")]
)
def test_a_selection_of_nothing_names_its_flag(prof, flag, value):
    assert flag in mstxan("mstx_sum", "-d", prof, flag, value, status=2).stderr
    assert not (prof / "cluster_analysis_output").exists()
