"""`mstxan compare` on simulated captures and on earlier results."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from mstxan import analyze, compare
from mstxan.simulate import Job, simulate
from tests.compare.runs import JITTER, captures, results, saved, verdicts
from tests.grouping.jobs import write
from tests.support import mstxan

HEALTHY = Job(ranks=8, seed=1)
SLOW = Job(ranks=8, seed=2, first_step=40).with_fault("slow_device", 5, 0.2)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return captures(tmp_path_factory.mktemp("base"), HEALTHY)


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    return captures(tmp_path_factory.mktemp("slow"), SLOW)


def test_a_slow_card_fails_the_gate_and_is_explained(base, slow, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = mstxan("compare", base, slow, "--fail-above", 5, status=1)
    table, summary = results(tmp_path / "mstxan-compare")
    backward = table.set_index(["Name", "Layer"]).loc["backward"]
    for side, job in (("Base", HEALTHY), ("New", SLOW)):
        by_step = simulate(job).expected().query("Name == 'backward'").groupby("StepId")["Device"]
        assert backward.loc["Device", f"{side}(Us)"] == pytest.approx(by_step.max().mean() / 1e3, abs=1e-3)
        assert backward.loc["Device", f"{side}MedianRank(Us)"] == pytest.approx(by_step.median().mean() / 1e3)
        step_time = simulate(job).step_times.mean(axis=1).max() / 1e3
        assert summary["step_time_us"][side.lower()] == pytest.approx(step_time, rel=2e-4)
    assert backward["Verdict"].to_dict() == {"Device": "slower", "Framework": "same", "CANN": "same"}
    assert table.query("Name == 'dataloader'")["Layer"].sort_values().tolist() == ["CANN", "Framework"]

    parts = {part["name"]: part["change_us"] for part in summary["account"]}
    total = summary["step_time_us"]["new"] - summary["step_time_us"]["base"]
    assert sum(parts.values()) == pytest.approx(total, abs=0.1)
    assert parts["backward"] / total == pytest.approx(0.62, abs=0.05)
    assert max(abs(parts["HcclAllreduce[dp]"]), abs(parts[None])) < 0.03 * total
    assert [(f["status"], f["kind"], f["ranks"]) for f in summary["findings"]] == [
        ("came", "slow_device", [5])
    ]
    assert (summary["format"], summary["simulated"], summary["gate"]["outcome"]) == (1, True, "fail")
    ticket = (tmp_path / "mstxan-compare" / "ticket.md").read_text(encoding="utf-8")
    for text in (result.stdout, ticket):
        assert "Steps got slower" in text
        assert "Gate failed" in text
        assert "Simulated" in text
    assert "--fail-above 5" in ticket


def test_exit_status_without_a_regression(base, slow, tmp_path):
    mstxan("compare", base, slow, "-o", tmp_path)
    mstxan("compare", slow, base, "-o", tmp_path, "--fail-above", 0)
    assert results(tmp_path)[1]["findings"][0]["status"] == "went"
    few = mstxan("compare", base, slow, "-o", tmp_path, "--fail-above", 5, "--new-steps", "40-41", status=3)
    assert "cannot tell" in few.stdout
    assert set(results(tmp_path)[0]["Verdict"]) == {"inconclusive"}


def test_equal_runs_on_different_numbers_of_ranks(base, tmp_path):
    result = compare(base, captures(tmp_path, Job(ranks=12, steps=7, seed=3)), fail_above=5)
    assert result.gate == "pass"
    assert verdicts(result)["backward"] == "same"
    assert "8 and 12 ranks" in result.summary["notes"][0]
    assert ("hosts", "node0", "node1, node0") in result.settings[["Key", "Base", "New"]].itertuples(
        index=False
    )


def test_equal_pipelines_have_nothing_to_account_for(tmp_path):
    job = Job(ranks=4, steps=5, pp=4, microbatches=4, spread=0.03)
    result = compare(*(captures(tmp_path / str(seed), replace(job, seed=seed)) for seed in (1, 2)))
    assert result.account["Change(Us)"].abs().max() < 0.02 * result.summary["step_time_us"]["base"]


def test_a_slow_link_is_put_down_to_waiting(base, tmp_path):
    top = compare(base, captures(tmp_path, HEALTHY.with_fault("slow_collective"))).account.iloc[0]
    assert (top["Name"], top["Kind"]) == ("HcclAllreduce[dp]", "waiting")


@pytest.mark.usefixtures("without_report")
def test_the_csvs_of_an_earlier_analysis_give_the_same_table(base, slow, tmp_path):
    for name, folder in (("a", base), ("b", slow)):
        mstxan("analyze", folder, "-o", tmp_path / name)
        assert "ticket.md" in mstxan("compare", base, slow, "-o", tmp_path / name, status=2).stderr
        for file in (tmp_path / name).iterdir():
            if file.suffix != ".csv":
                file.unlink()
    mstxan("compare", base, slow, "-o", tmp_path / "direct")
    mstxan("compare", tmp_path / "a", tmp_path / "b", "-o", tmp_path / "saved", "--fail-above", 5, status=1)
    assert (tmp_path / "saved/compare.csv").read_bytes() == (tmp_path / "direct/compare.csv").read_bytes()
    mixed = compare(tmp_path / "b", analyze(slow))
    assert mixed.settings.empty
    assert not mixed.summary["all_settings_compared"]
    assert [finding["status"] for finding in mixed.summary["findings"]] == ["stayed"]


def test_without_step_times_markers_are_compared_and_the_gate_cannot_tell(tmp_path):
    runs = saved(tmp_path / "a", 1000 * JITTER), saved(tmp_path / "b", 1500 * JITTER)
    (runs[0] / "steps.csv").unlink()
    result = mstxan("compare", *runs, "-o", tmp_path / "out", "--fail-above", 5, "--lang", "zh", status=3)
    table, summary = results(tmp_path / "out")
    assert "没有 step 耗时" in result.stdout
    assert set(table["Verdict"]) == {"slower"}
    assert summary["step_time_us"]["base"] is None


def test_a_layer_that_one_format_lacks_is_not_removed(base, tmp_path):
    result = compare(base, captures(tmp_path, HEALTHY, "csv"))
    assert verdicts(result, "Framework")["forward"] == "inconclusive"
    assert verdicts(result)["forward"] == "same"


def test_a_last_step_cut_short_and_spans_outside_steps_do_not_count(base, tmp_path):
    for database in simulate(HEALTHY).write(tmp_path):
        with closing(sqlite3.connect(database)) as connection, connection:
            connection.executescript("""
                DELETE FROM STEP_TIME WHERE id = 11;
                UPDATE STEP_TIME SET endNs = startNs + 3000000 WHERE id = 20;
                DELETE FROM MSTX_EVENTS WHERE endNs > (SELECT max(endNs) FROM STEP_TIME);
            """)
    result = compare(base, tmp_path, fail_above=5)
    assert result.summary["new"]["steps"] == list(range(12, 20))
    assert (result.gate, verdicts(result)["forward"]) == ("pass", "same")


def test_roles_take_turns(tmp_path):
    job = Job(ranks=2, steps=5, host_only=True)
    for side, work in (("a", 300e6), ("b", 450e6)):
        write(tmp_path / side / "actor", job, work=work)
        write(tmp_path / side / "ref", job, later=10)
    result = compare(tmp_path / "a", tmp_path / "b", fail_above=5)
    assert result.summary["step_time_us"]["change_percent"] == pytest.approx(25, abs=0.5)
    assert [verdicts(result, "CANN")[f"{role}/forward"] for role in ("actor", "ref")] == ["slower", "same"]
    write(tmp_path / "b" / "critic", job, later=20)
    assert compare(tmp_path / "a", tmp_path / "b", fail_above=5).gate == "unknown"


def test_roles_that_ran_side_by_side_are_not_added(tmp_path):
    job = Job(ranks=2, steps=5, host_only=True, clock_offset=0)
    for side, work in (("a", 300e6), ("b", 450e6)):
        write(tmp_path / side / "rollout", job, seed=1, first_device=4, first_pid=900)
        write(tmp_path / side / "trainer", job, work=work)
        analyze(tmp_path / side).write(tmp_path / f"saved-{side}")
    for base, new in (("a", "b"), ("saved-a", "saved-b")):
        result = compare(tmp_path / base, tmp_path / new, fail_above=30)
        changes = {job["roles"][0]: job["step_time_us"]["change_percent"] for job in result.summary["jobs"]}
        assert changes == pytest.approx({"trainer": 50, "rollout": 0}, abs=1)
        assert result.headline.startswith("trainer: Steps got slower")
        assert result.gate == "fail"


def test_a_finding_whose_rank_is_absent_is_not_gone(slow):
    result = compare(slow, analyze(slow, ranks="0-3"))
    (finding,) = (finding for finding in result.summary["findings"] if finding["kind"] == "slow_device")
    assert finding["status"] == "not comparable"
    assert "no data from rank 5" in finding["reason"]
    assert result.settings.query("Key == 'ranks'")[["Base", "New"]].to_numpy().tolist() == [
        ["rank 0-7", "rank 0-3"]
    ]


def test_settings_that_differ_and_a_damaged_rank(base, tmp_path):
    new = shutil.copytree(base, tmp_path / "new")
    for info in new.rglob("profiler_info_*.json"):
        info.write_text(json.dumps(json.loads(info.read_text()) | {"cann_version": "9.1"}))
    next(new.rglob("*_3.db")).write_bytes(b"SQLite format 3\0" + bytes(50))
    result = mstxan("compare", base, new, "-o", tmp_path / "out")
    summary = results(tmp_path / "out")[1]
    assert [(row["base"], row["new"]) for row in summary["settings"] if "cann" in row["key"]] == [
        ("simulated", "9.1")
    ]
    assert summary["problems"][0]["path"].startswith(str(new))
    assert "rank 3" in result.stderr


def test_an_unreadable_side_is_named(base, tmp_path):
    (tmp_path / "empty").mkdir()
    assert (
        "Error: New: " in mstxan("compare", base, tmp_path / "empty", "-o", tmp_path / "out", status=2).stderr
    )
    assert not (tmp_path / "out").exists()


def test_the_vendors_csv_is_matched_with_the_captures_that_it_came_from(shared):
    result = compare(shared / "cases/marked/mstx_sum-26.2", shared / "cases/marked/db", fail_above=5)
    # The vendor ignores the pair of marks.
    assert verdicts(result, "CANN")["optimizer"] == "not comparable"
    assert not {"added", "removed", "slower", "faster"} & set(result.markers["Verdict"])
    rows = result.markers.query("Layer == 'CANN' and Name != 'optimizer'")
    assert {"forward", "layer", "backward"} <= set(rows["Name"])
    assert rows["Base(Us)"].tolist() == pytest.approx(rows["New(Us)"].tolist(), abs=0.01)
    assert result.gate == "unknown"


def test_real_captures_of_one_step(shared, tmp_path):
    mstxan("compare", shared / "samples/ddp-db-2024", shared / "samples/ddp-db", "-o", tmp_path)
    table = results(tmp_path)[0].set_index(["Name", "Layer"])
    row = table.loc[("DistributedDataParallel.forward", "Device")]
    assert (row["Base(Us)"], row["New(Us)"], row["Verdict"]) == (3556.296, 16456.528, "inconclusive")
