"""`mstxan trend` on simulated captures and on earlier results."""

import json
import shutil
from dataclasses import replace

import pytest

from mstxan import MstxanError, analyze, trend
from mstxan.simulate import Job, simulate
from tests.browser import plotted, settled, table_rows
from tests.compare.runs import JITTER, saved
from tests.support import ROOT, mstxan, read_csv

JOB = Job(ranks=4, steps=5, ranks_per_host=2)
HOSTILE = "<b>夜间&7"


@pytest.fixture(scope="module")
def nightly(tmp_path_factory):
    """Eight nights. From the sixth on, a new CANN runs and one card is slow. The third is unreadable."""
    folder = tmp_path_factory.mktemp("nightly")
    runs = [folder / (HOSTILE if night == 7 else f"night{night}") for night in range(8)]
    for night, run in enumerate(runs):
        job = replace(JOB, seed=night)
        simulate(job.with_fault("slow_device", 3, 0.2) if night >= 5 else job).write(run, fillers=1)
        for info in run.rglob("profiler_info_*.json"):
            versions = {"cann_version": "9.1" if night >= 5 else "9.0", "torch_npu_version": f"2.7.{night}"}
            info.write_text(json.dumps(json.loads(info.read_text()) | versions))
    shutil.rmtree(runs[2])
    runs[2].mkdir()
    analyze(runs[0], jobs=1).write(folder / "saved0")
    return [folder / "saved0", *runs[1:]]


@pytest.fixture(scope="module")
def written(nightly, tmp_path_factory):
    out = tmp_path_factory.mktemp("trend")
    return out, mstxan("trend", *nightly, "-o", out, "-j", 1)


def folders(parent, times, name="{}", **options):
    runs = [parent / name.format(number) for number in range(len(times))]
    for run, time in zip(runs, times, strict=True):
        run.parent.mkdir(exist_ok=True)
        saved(run, time * JITTER[:4], **options)
    return runs


def test_a_change_comes_with_its_marker_finding_and_setting(written):
    out, result = written
    summary = json.loads((out / "trend.json").read_bytes())
    (change,) = summary["changes"]
    truth = 100 / (
        1 - simulate(slow := JOB.with_fault("slow_device", 3, 0.2)).cost_percent(slow.faults[0]) / 100
    )
    assert (change["run"], change["change_percent"]) == ("night5", pytest.approx(truth - 100, abs=1))
    assert (change["part"], change["marker"]) == ("compute", "backward")
    assert [(f["status"], f["kind"], f["ranks"]) for f in change["findings"]] == [
        ("came", "slow_device", [3])
    ]
    # The version that changes every night explains nothing.
    assert [(setting["base"], setting["new"]) for setting in change["settings"]] == [("9.0", "9.1")]
    (card,) = summary["suspects"]
    assert (card["host"], card["device"], card["used_in"]) == ("node1", 1, 7)
    assert card["runs"] == ["night5", "night6", HOSTILE]
    assert "From night5 on" in result.stdout
    assert "Simulated" in result.stdout


def test_an_unreadable_run_keeps_its_blank_row(written):
    out, result = written
    table = read_csv(out / "trend.csv")
    assert table["Event"].fillna("").tolist() == ["", "", "unreadable", "", "", "step", "", ""]
    assert table["StepTime(Us)"].isna().tolist() == [night == 2 for night in range(8)]
    parts = table[[f"{part}(Us)" for part in ("Compute", "Communication", "Waiting", "Input", "Idle")]]
    assert parts.sum(axis=1)[5] == pytest.approx(table["StepTime(Us)"][5], rel=0.01)
    assert "night2: This run was left out" in result.stderr


def test_the_page_in_both_languages(written, open_page):
    page = open_page(written[0] / "trend.html")
    assert "warning" in page.get_attribute(".verdict", "class")
    times, parts, markers = plotted(page)
    expected = (read_csv(written[0] / "trend.csv")["StepTime(Us)"] / 1e3).dropna().tolist()
    assert [time for time in times["traces"][0]["y"] if time] == pytest.approx(expected)
    assert (parts["traces"][0]["name"], markers["traces"][0]["name"]) == ("Compute", "backward")
    assert table_rows(page, "runs")[7][1] == HOSTILE
    page.click("#switch-lang")
    assert "自 night5 起" in settled(page).inner_text(".verdict")
    assert not any(word in page.inner_text("main") for word in ("NaN", "null", "undefined"))


def test_folders_that_share_a_name_are_told_apart(tmp_path):
    runs = folders(tmp_path, [1000] * 3 + [1200] * 3, "day{}/report")
    result = trend(runs, runs[-1])
    assert [(change["run"], change["change_percent"]) for change in result.changes] == [("day3/report", 20)]
    assert result.runs["Run"].tolist()[-2:] == ["day5/report", "day5/report (2)"]


def test_runs_of_another_size(tmp_path):
    result = trend(folders(tmp_path, [1000] * 3, "a{}"), folders(tmp_path, [1100] * 3, "b{}", ranks=4))
    (change,) = result.changes
    assert [(setting["base"], setting["new"]) for setting in change["settings"]] == [("rank 0-1", "rank 0-3")]
    assert not change["all_settings_compared"]
    assert any("different numbers of ranks" in note for note in result.summary["notes"])


def test_no_change_is_claimed_only_on_enough_runs(tmp_path):
    runs = folders(tmp_path, [1000, 1004, 997, 1500, 1002, 999])
    assert trend(runs[2:4]).headline.startswith("Too few runs (2)")
    result = trend(runs)
    assert (result.changes, [outlier["run"] for outlier in result.summary["outliers"]]) == ([], ["3"])
    assert "no lasting change" in result.headline


def test_without_step_times_the_markers_time_is_followed(tmp_path):
    runs = folders(tmp_path, [1000] * 3 + [1200] * 3)
    (runs[0] / "steps.csv").unlink()
    assert any("no step times" in note for note in trend(runs).summary["notes"])
    for run in runs[1:]:
        (run / "steps.csv").unlink()
    result = trend(runs)
    assert (result.summary["measure"], result.changes[0]["run"]) == ("marked_time", "3")
    assert result.runs["StepTime(Us)"].isna().all()


def test_a_released_folder_and_the_vendors_are_read_and_results_can_be_written_again(shared, tmp_path):
    runs = [ROOT / "tests/releases/format-1/output", shared / "cases/marked/mstx_sum-26.2"]
    for given in (runs, [*runs, shared / "cases/marked/db"]):
        mstxan("trend", *given, "-o", tmp_path, "-j", 1, "--lang", "zh")
    assert read_csv(tmp_path / "trend.csv")["Ranks"].tolist() == [4, 3, 3]


def test_wrong_usage_and_strict(tmp_path):
    runs = folders(tmp_path, [1000, 1000])
    with pytest.raises(MstxanError, match="at least two runs"):
        trend(runs[0])
    assert "absent" in mstxan("trend", tmp_path / "absent", tmp_path / "gone", status=2).stderr
    mstxan("trend", *runs, tmp_path / "gone", "-o", tmp_path / "out", "--strict", status=1)
    assert (tmp_path / "out/trend.json").is_file()
