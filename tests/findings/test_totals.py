"""The rough rule, for input whose calls cannot be replayed."""

from dataclasses import replace

import numpy as np
import pytest

import mstxan
from mstxan.simulate import Job, Names, simulate
from tests.findings.lockstep import RANKS, STEPS, Meet, Work, analyzed, cells, found, kinds, training

SLOW = cells(1, 1.3, [2])
JOB = Job(ranks=8, ranks_per_host=2, steps=6, microbatches=2)
MEANINGLESS = Names("dataloader", *(f"part_{letter}" for letter in "abcdefghijk"))


def saved(job, folder):
    simulation = simulate(job)
    simulation.write(folder / "captures")
    analysis = mstxan.analyze(folder / "captures", jobs=1)
    (folder / "saved").mkdir()
    analysis.mark_stats.to_csv(folder / "saved/mark_stats.csv", index=False)
    analysis.steps.to_csv(folder / "saved/steps.csv", index=False)
    return analyzed(folder / "saved"), simulation.cost_percent(job.faults[0])


@pytest.mark.parametrize("name", ["grad_sync", "m", ""], ids=["named", "meaningless", "unmarked"])
def test_a_slow_rank_whatever_hides_the_waiting(judge, name):
    def job(pace):
        return training(forward=100 * pace, backward=200 * pace, meet=Meet("", inside=name))

    summary, healthy = judge(job(SLOW)), judge(job(1))
    assert (found(summary), found(healthy), summary["rough"]) == ([("slow_rank", [2])], [], True)
    assert summary["findings"][0]["cost_percent"] == pytest.approx(
        100 * (1 - healthy["step"] / summary["step"]), abs=2
    )
    assert "rough estimate" in summary["verdict"]
    assert summary["waiting"] == [name] * bool(name)


def mixed_backward(forward, backward, name="forward"):
    """As under DDP, one marker holds the backward pass and the wait after it."""
    own = np.broadcast_to(forward + backward, (RANKS, STEPS))
    return [Work(name, forward), Work("backward", own.max(axis=0) - forward + 2)]


@pytest.mark.parametrize("name", ["forward", "first"])
def test_a_marker_that_holds_both_work_and_waiting(judge, name):
    summary = judge(mixed_backward(100 * SLOW, 200 * SLOW, name), noise=0.002)
    assert found(summary) == [("slow_rank", [2])]
    assert summary["findings"][0]["cost_percent"] == pytest.approx(100 * 0.3 / 1.3, abs=2)
    assert summary["waiting"] == []


def test_uneven_data_under_such_a_marker(judge):
    data = np.random.default_rng(0).uniform(0.6, 1.4, (RANKS, STEPS))
    summary = judge([*mixed_backward(100 * data, 200 * data), Work("optimizer", 20)])
    assert kinds(summary) == ["data_imbalance"]
    truth = 100 * 300 * (data.max(axis=0) - data.mean(axis=0)).mean() / summary["step"]
    assert summary["findings"][0]["cost_percent"] == pytest.approx(truth, abs=3)


def test_uneven_passes_beside_a_steady_optimizer_are_no_waits(judge):
    data = np.random.default_rng(0).uniform(0.6, 1.4, (RANKS, STEPS))
    summary = judge(training(forward=100 * data, backward=200 * data, meet=Meet("", inside="grad_sync")))
    assert kinds(summary) == ["data_imbalance"]


def test_late_input_whose_wait_hides_in_another_marker(judge):
    phases = [*training(fetch=cells(3, 100, [4]))[:3], Meet("", inside="update")]
    assert found(judge(phases)) == [("dataloader_stall", [4])]


@pytest.mark.parametrize(
    ("kind", "ranks", "layout"),
    [
        ("slow_device", [5], {"buckets": 4}),
        ("slow_host", [4, 5], {}),
        ("stage_imbalance", [4, 5, 6, 7], {"pp": 2}),
    ],
)
def test_saved_csvs(tmp_path, kind, ranks, layout):
    summary, truth = saved(replace(JOB, **layout).with_fault(kind, 5, 0.4), tmp_path)
    assert found(summary) == [(kind, ranks)]
    assert summary["findings"][0]["cost_percent"] == pytest.approx(truth, abs=7)
    assert 1.05 < summary["slowdown"] < 1.5
    assert "The input has only totals" in summary["unjudged"][0]


@pytest.mark.parametrize(("kind", "ranks"), [("stage_imbalance", [6, 7]), ("slow_device", [7])])
def test_a_pipeline_with_meaningless_names(judge_simulated, kind, ranks):
    job = replace(JOB, pp=4, microbatches=4, collectives="named", names=MEANINGLESS)
    assert found(judge_simulated(job.with_fault(kind, 7))) == [(kind, ranks)]


def test_stages_are_inferred_from_their_markers(judge_simulated):
    job = replace(JOB, pp=4, microbatches=4, collectives="named", group_info=False, distributed_args=False)
    summary = judge_simulated(job.with_fault("stage_imbalance", 7))
    assert found(summary) == [("stage_imbalance", [6, 7])]
    assert "The pipeline stage of ranks 6-7" in summary["verdict"]
    assert any("put into 4 groups" in text for text in summary["unjudged"])


def test_work_and_wait_override(judge):
    phases = training(forward=100 * SLOW, backward=200 * SLOW)
    waiting = judge(phases, {"wait": "^back"})
    assert (waiting["rough"], waiting["findings"][0]["marker"]) == (True, "forward")
    assert "backward" in waiting["waiting"]
    assert "gloo:all_reduce" not in judge(phases, {"work": "gloo"})["waiting"]
    assert "--wait nothing matches no marker" in judge(phases, {"wait": "nothing"})["unjudged"][0]


def test_a_wait_for_another_stage_is_not_slow_work(tmp_path):
    job = replace(JOB, tp=2, pp=2, buckets=4, batched_sends=True)
    summary, _ = saved(job.with_fault("dataloader_stall", 5, 0.3), tmp_path)
    assert found(summary) == [("dataloader_stall", [5])]


def test_saved_csvs_name_all_of_a_slow_host_once(tmp_path):
    job = replace(JOB, steps=12, tp=2, microbatches=8, buckets=4, ranks_per_host=4, ranks=16)
    job = replace(job, work=200e6, noise=0.008)
    summary, truth = saved(job.with_fault("slow_host", 8, 0.33), tmp_path)
    assert found(summary) == [("slow_host", [8, 9, 10, 11])]
    assert summary["findings"][0]["cost_percent"] == pytest.approx(truth, abs=3)


def test_saved_csvs_do_not_blame_the_rank_that_waits_for_a_slow_card(tmp_path):
    job = replace(JOB, tp=2, pp=2, microbatches=4, buckets=4, experts=True, layers=0)
    summary, _ = saved(job.with_fault("slow_device", 0, 0.67), tmp_path)
    assert found(summary) == [("slow_device", [0])]
    assert summary["findings"][0]["marker"] == "backward"


def test_stages_that_meet_in_the_optimizer_are_not_uneven(judge_simulated):
    job = replace(JOB, pp=4, microbatches=4, host_only=True, collectives="hidden", noise=0.002)
    assert found(judge_simulated(job)) == []


@pytest.mark.parametrize("options", [{"work": "forward"}, {"wait": "gloo"}])
def test_overrides_that_agree_with_the_calls_keep_the_replay(judge, options):
    summary = judge(training(backward=200 * SLOW), options)
    assert (found(summary), summary["rough"]) == ([("slow_rank", [2])], False)


@pytest.mark.parametrize(
    ("options", "is_waiting"),
    [
        ({"wait": "outer"}, True),
        ({"wait": "outer", "work": "inner"}, False),
        ({"wait": "inner", "work": "inner"}, True),
    ],
)
def test_wait_covers_children_that_work_does_not_claim(judge, options, is_waiting):
    summary = judge([*training(), Work("inner", 50, inside="outer")], options)
    assert ("inner" in summary["waiting"]) == is_waiting


def test_a_call_is_waiting_whatever_its_name(judge):
    summary = judge(training(meet=Meet("gather", 50)), {"wait": "optimizer"})
    assert "gloo:gather" in summary["waiting"]


def test_a_single_rank_is_replayed_without_calls(judge):
    summary = judge(training(meet=Meet("")), shape=(1, STEPS))
    assert summary["replay_error_percent"] == pytest.approx(0, abs=0.1)


def test_a_pass_that_hardly_differs_is_no_side_of_a_wait(judge_simulated):
    job = replace(JOB, steps=20, tp=2, pp=2, microbatches=8, layers=2, noise=0.0046, spread=0.04)
    job = replace(job, names=MEANINGLESS, host_only=True, collectives="named", seed=467705048)
    assert found(judge_simulated(job)) == []


AS_TOTALS = {"wait": "dataloader"}
"""An override that contradicts the calls, so that the findings rest on totals."""


@pytest.mark.parametrize("optimizer", [20, 0])
def test_passes_that_stop_for_their_calls_keep_their_own_work(judge, optimizer):
    pace = cells(1, 1.4, steps=slice(6, None))
    passes = [
        phase for name in ("forward", "backward") for phase in (Work(name, 100 * pace), Meet(inside=name))
    ]
    summary = judge([Work("dataloader", 3), *passes, Work("optimizer", optimizer)], AS_TOTALS)
    assert (kinds(summary), summary["rough"]) == (["step_change"], True)


@pytest.mark.parametrize("name", ["", "forward"], ids=["unmarked", "around a layer"])
def test_work_that_holds_no_call_is_not_taken_to_run_beside_one(judge, name):
    phases = [
        Work("dataloader", 3),
        Work("backward", 200),
        Work(name, 100 * SLOW),
        Work("layer", 1, inside=name),
    ]
    assert found(judge([*phases, Meet()], AS_TOTALS)) == [("slow_rank", [2])]


def test_a_lone_rank_waits_in_no_marker_however_it_swings(judge):
    loss = np.array([[50, 55, 45, 52, 900, 48, 54, 46, 51, 49]])
    assert found(judge([*training()[:3], Work("loss", loss)], AS_TOTALS, shape=(1, STEPS))) == [
        ("stall", [0])
    ]


def test_totals_show_no_bubble(judge_simulated):
    summary = judge_simulated(replace(JOB, pp=4, microbatches=4, collectives="named"))
    assert "bubble" not in [each["kind"] for each in summary["bottlenecks"]]


def write_csvs(folder, step_time, host_share=(0.3,) * 4, **markers):
    """Times are in ms by rank. Names with `gloo` are collectives, and `a/b` is a marker b within a."""
    noise = np.random.default_rng(0)
    marks = ["Name,Parent,Domain,Calls,Rank,StepId,DeviceDuration(Us),FrameworkDuration(Us)"]
    steps = ["Rank,StepId,Duration(Us)"]
    for rank, step in np.ndindex(4, STEPS):
        steps.append(f"{rank},{step},{1000 * step_time}")
        for path, times in markers.items():
            parent, _, name = path.rpartition("/")
            domain = "communication" if "gloo" in name else "default"
            time = 1000 * np.broadcast_to(times, 4)[rank] * noise.lognormal(0, 0.003)
            marks.append(f"{name},{parent},{domain},1,{rank},{step},{time},{time * host_share[rank]}")
    (folder / "mark_stats.csv").write_text("\n".join(marks))
    if step_time:
        (folder / "steps.csv").write_text("\n".join(steps))


def test_calls_that_ran_beside_the_work_do_not_shrink_it(tmp_path):
    waits = [250, 250, 250, 10]
    write_csvs(tmp_path, 415, dataloader=[3, 3, 3, 103], forward=100, backward=200, gloo_all_reduce=waits)
    summary = analyzed(tmp_path)
    assert found(summary) == [("dataloader_stall", [3])]
    assert summary["findings"][0]["cost_percent"] == pytest.approx(100 * 100 / 415, abs=1)


def test_unmarked_work_that_overlapping_calls_hide_on_one_stage_makes_no_other_heavy(tmp_path):
    write_csvs(tmp_path, 400, backward=150, gloo_recv=[140, 140, 100, 100], gloo_send=[140, 140, 5, 5])
    assert found(analyzed(tmp_path, pp=2)) == []


def test_fsdps_reduction_is_waiting(tmp_path):
    pace = np.array([1, 1, 1.08, 1])
    waits = {f"FSDP::post_backward_reduce ({layer})": [8, 8, 0.1, 8] for layer in range(3)}
    write_csvs(tmp_path, 326, forward=100 * pace, backward=200 * pace, **waits)
    assert [ranks for _, ranks in found(analyzed(tmp_path))] == [[2]]


def test_a_pass_that_stops_for_its_calls_can_make_a_stage_heavy(tmp_path):
    passes = {"backward": [210, 210, 310, 310], "backward/gloo_all_reduce": 10}
    write_csvs(tmp_path, 365, **passes, optimizer=50, recv=[102, 102, 2, 2])
    assert found(analyzed(tmp_path, pp=2)) == [("stage_imbalance", [2, 3])]


def test_a_slow_marker_is_no_wait_for_passes_that_differ_as_healthy_cards_do(tmp_path):
    pace = np.array([1, 1.01, 1.02, 1.03])
    optimizer = np.array([40, 40, 80, 40])
    sync = 390 - 300 * pace - optimizer
    write_csvs(tmp_path, 390, forward=100 * pace, backward=200 * pace, optimizer=optimizer, sync=sync)
    assert [ranks for _, ranks in found(analyzed(tmp_path))] == [[2]]


def test_without_step_times_there_is_no_slowdown_and_no_predicted_step(tmp_path):
    write_csvs(tmp_path, 0, forward=100, backward=[200, 200, 300, 200])
    summary = analyzed(tmp_path, what_if="forward=0.5")
    assert (summary["slowdown"], summary["what_if"][0]["step_time_us"]) == (None, None)
    assert any(text.startswith("Step times are unknown") for text in summary["unjudged"])


def test_totals_give_no_critical_path_and_no_replayed_timeline(tmp_path):
    write_csvs(tmp_path, 402, forward=100, backward=[200, 200, 300, 200])
    diagnosis = mstxan.analyze(tmp_path, jobs=1)._diagnosis
    assert len(diagnosis.findings) == 1
    assert (diagnosis.critical_path, diagnosis.fixed_times, diagnosis.replay_error_percent) == (None,) * 3


@pytest.mark.parametrize(
    "last_stage", [{"forward": [100, 100, 140, 140]}, {"loss": [0, 0, 40, 40]}], ids=["pass", "own"]
)
def test_a_longer_pass_or_a_marker_of_its_own_is_a_stages_work(tmp_path, last_stage):
    write_csvs(tmp_path, 345, **{"forward": 100, "backward": 200, "recv": [42, 42, 2, 2]} | last_stage)
    assert found(analyzed(tmp_path, pp=2)) == [("stage_imbalance", [2, 3])]


def test_a_wait_that_is_long_on_all_ranks_is_no_stalled_transfer(judge):
    assert found(judge(training(meet=Meet("", cells(2, 900, steps=[4]), inside="grad_sync")))) == []


def test_a_slow_host_that_fills_a_stage_is_not_charged_for_that_stages_own_marker(tmp_path):
    markers = {"forward": [300, 300, 390, 390], "loss": [0, 0, 40, 40], "recv": [132, 132, 2, 2]}
    write_csvs(tmp_path, 432, host_share=[0.3, 0.3, 0.98, 0.98], **markers)
    finding = analyzed(tmp_path, pp=2)["findings"][0]
    assert (finding["kind"], finding["ranks"]) == ("slow_host", [2, 3])
    assert "(+26%)" in finding["evidence"]
