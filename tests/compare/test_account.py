"""The account says where a change comes from, and a change of files is no change."""

from dataclasses import replace

import pandas as pd
import pytest

from mstxan import analyze, compare
from mstxan.analysis.replay import sampling
from mstxan.model.fault_kinds import FAULT_KINDS
from mstxan.simulate import simulate
from mstxan.simulate.demo_captures import demo_job
from tests.compare.runs import JITTER, assert_adds_up, saved
from tests.support import mstxan

PLANTED = {
    "slow_device": ("compute", "backward"),
    "slow_host": ("idle", "backward"),
    "slow_rank": ("other", "backward"),
    "dataloader_stall": ("input", "dataloader"),
    "stage_imbalance": ("compute", "backward"),
    "data_imbalance": ("compute", "backward"),
    "gc_pause": ("idle", "forward"),
    "slow_collective": ("communication", "HcclAllreduce[dp]"),
    "slow_link": ("communication", "HcclRecv[pp]"),
    "load_imbalance": ("compute", "experts"),
    "stall": ("idle", "checkpoint"),
    "step_change": ("compute", "backward"),
    "late_peer": ("waiting", "Hccl"),
}


def write_demo(folder, fault):
    """The demo's job, in small, and with its tensor-parallel groups."""
    job = replace(demo_job(None, 8, seed=bool(fault)), tp=2, steps=5, microbatches=4, layers=1)
    if fault:
        culprit = 7 if fault == "stage_imbalance" else 3
        job = replace(job, host_only=fault == "slow_rank").with_fault(fault, culprit)
    simulate(job).write(folder, fillers=0 if job.host_only else 1)
    return folder


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return analyze(write_demo(tmp_path_factory.mktemp("healthy"), None), jobs=1)


@pytest.mark.parametrize("fault", FAULT_KINDS)
def test_the_top_part_is_the_planted_one(healthy, fault, tmp_path):
    result = compare(healthy, write_demo(tmp_path, fault), jobs=1)
    part, marker = PLANTED[fault]
    assert result.summary["account_method"] == "critical_path"
    assert result.breakdown["Part"][0] == part
    assert result.account["Name"][0].startswith(marker)
    assert_adds_up(result)


@pytest.mark.parametrize("fault", ["slow_collective", "slow_rank"])
def test_so_it_is_against_an_output_folder(healthy, fault, tmp_path):
    healthy.write(tmp_path / "saved")
    result = compare(tmp_path / "saved", write_demo(tmp_path / "new", fault), jobs=1)
    assert result.summary["account_method"] == "busiest_rank"
    assert (result.breakdown["Part"][0], result.account["Name"][0]) == PLANTED[fault]
    assert_adds_up(result)


def test_a_run_shows_no_change_against_its_own_csvs(tmp_path):
    captures = write_demo(tmp_path / "captures", "slow_link")
    run = analyze(captures, jobs=1)
    for name in ("today", "released"):
        run.write(tmp_path / name)
    for file in (tmp_path / "released").iterdir():
        if file.name not in ("mark_stats.csv", "steps.csv"):
            file.unlink()
    mstxan("mstx_sum", "-d", captures, "-o", tmp_path / "vendor", "--export_type", "text", "-j", 1)

    for name in ("today", "released", "vendor"):
        for result in (compare(run, tmp_path / name), compare(tmp_path / name, run)):
            verdicts = {*result.markers["Verdict"], *result.operators["Verdict"]}
            assert verdicts <= {"same", "inconclusive", "untested", "not comparable"}, name
            assert {finding["status"] for finding in result.summary["findings"]} <= {
                "stayed",
                "not comparable",
            }
            assert result.summary["findings"]
            assert result.settings.empty
            for table in (result.markers, result.operators):
                assert not (table["Change(%)"].abs() > 0.01).any(), name
            for table in (result.account, result.breakdown):
                assert table["Change(Us)"].abs().max() < (50 if name == "vendor" else 1), name


def test_nor_do_summary_tables_against_their_output_folder(shared, tmp_path):
    run = analyze(shared / "samples/qwen-summaries", jobs=1)
    run.write(tmp_path)
    assert compare(run, tmp_path).account["Change(Us)"].abs().max() < 1


def test_a_hidden_marker_counts_in_the_one_around_it(tmp_path):
    hidden = analyze(write_demo(tmp_path, None), exclude="^layer$", jobs=1)
    result = compare(hidden, hidden)
    times = result.account.set_index("Name")["Base(Us)"]
    assert "layer" not in times
    assert times["forward"] == pytest.approx(times["backward"] / 2, rel=0.05)
    assert_adds_up(result)


def test_a_stall_counts_once_though_the_peers_wait_in_the_next_step(tmp_path):
    base, new = (saved(tmp_path / side, 1000 * JITTER, ranks=4) for side in "ab")
    steps = pd.read_csv(new / "steps.csv")
    steps.loc[steps["StepId"] == steps["Rank"].clip(upper=1) + 5, "Duration(Us)"] += 3000
    steps.to_csv(new / "steps.csv", index=False)
    result = compare(base, new)
    assert result.summary["step_time_us"]["change_percent"] == pytest.approx(30)
    assert_adds_up(result)


def test_a_real_stall_counts_once(shared):
    result = compare(shared / "cases/cpu-jobs/ddp-healthy", shared / "cases/cpu-jobs/ddp-stall", jobs=1)
    assert result.summary["step_time_us"]["change_percent"] == pytest.approx(30, abs=1.5)
    assert result.account["Change(Us)"][0] == pytest.approx(400_000, rel=0.05)
    assert_adds_up(result)


def test_real_runs_with_several_streams_have_no_negative_time(shared):
    assert_adds_up(
        compare(shared / "samples/gpu/side-streams", shared / "samples/gpu/host-runs-ahead", jobs=1)
    )


def test_a_run_whose_replay_was_sampled_shows_no_change(healthy, monkeypatch, tmp_path):
    monkeypatch.setattr(sampling, "MOST_REPLAYED_CALLS", 10)
    result = compare(healthy, write_demo(tmp_path, None), jobs=1)
    step_time = result.summary["step_time_us"]
    assert (step_time["change_percent"], step_time["new_steps"]) == (0, 5)
    assert result.breakdown["Change(Us)"].abs().max() < 0.01 * step_time["base"]
