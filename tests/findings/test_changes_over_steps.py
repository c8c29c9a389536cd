"""Stalls, pauses, late input and jobs that slow down."""

import numpy as np
import pytest

import mstxan
from mstxan.simulate import Fault, Job, Names, simulate
from tests.findings.lockstep import (
    RANKS,
    STEPS,
    Meet,
    Work,
    cells,
    found,
    kinds,
    training,
)

IN_TURN = np.eye(RANKS)[:, np.arange(STEPS) % RANKS]
"""One rank in each step."""


def test_a_stall_counts_once_although_the_others_wait_in_the_next_step(judge):
    stalled = judge([*training(), Work("checkpoint", cells(0, 1000, [2], [4]))])
    (finding,) = stalled["findings"]
    assert (finding["kind"], finding["ranks"], finding["steps"]) == ("stall", [2], [4])
    assert finding["marker"] == "checkpoint"
    assert finding["cost_percent"] == pytest.approx(100 * 100 / stalled["step"], abs=0.3)


def test_one_slow_read_is_a_stall_and_several_are_late_input(judge):
    assert found(judge(training(fetch=cells(3, 400, [1], [5])))) == [("stall", [1])]
    (finding,) = judge(training(fetch=cells(3, 200, [1, 2], [1, 4, 8])))["findings"]
    assert (finding["kind"], finding["ranks"], sorted(finding["steps"])) == (
        "dataloader_stall",
        [1, 2],
        [1, 4, 8],
    )


def test_one_step_in_which_all_of_a_ranks_work_is_long_is_a_stall(judge):
    pace = cells(1, 2.5, [3], [6])
    assert found(judge(training(forward=100 * pace, backward=200 * pace, optimizer=20 * pace))) == [
        ("stall", [3])
    ]


@pytest.mark.parametrize(("length", "expected"), [(600, ["stall"]), (100, [])])
def test_a_pause_of_all_ranks_counts_only_if_it_is_long(judge, length, expected):
    assert kinds(judge([*training(), Work("save", cells(1, length, steps=[5]))])) == expected


@pytest.mark.parametrize("name", ["dataloader", "准备", ""], ids=["named", "opens the step", "unmarked"])
def test_input_that_is_always_late_on_one_rank(judge, name):
    phases = [Work(name, cells(3, 14, [4])), *training()[1:]]
    assert found(judge(phases)) == [("dataloader_stall", [4])]


def test_input_that_is_slow_everywhere_is_a_bottleneck_and_no_finding(judge):
    summary = judge(training(fetch=200 * np.linspace(1, 1.1, RANKS)[:, None]))
    assert (found(summary), [each["kind"] for each in summary["bottlenecks"]]) == ([], ["input"])
    assert summary["verdict"].startswith("Waiting for input")


def test_spikes_on_changing_ranks_are_pauses(judge):
    summary = judge(training(forward=100 + 90 * IN_TURN))
    assert found(summary) == [("gc_pause", list(range(RANKS)))]
    assert summary["findings"][0]["cost_percent"] == pytest.approx(100 * 90 / summary["step"], abs=1)


def test_spikes_on_one_rank_are_stalls(judge):
    assert found(judge(training(forward=cells(100, 300, [2], [1, 4, 7])))) == [("stall", [2])]


def test_a_long_tail_of_noise_is_no_pause(judge):
    tail = np.zeros(RANKS * STEPS)
    tail[:24] = 60 * 0.8 ** np.arange(24)
    tail = np.random.default_rng(0).permutation(tail).reshape(RANKS, STEPS)
    assert found(judge(training(forward=100 + tail))) == []


def test_short_hiccups_are_no_pause(judge):
    assert found(judge(training(forward=100 + 12 * IN_TURN), noise=0.001)) == []


def test_recorded_collections_need_no_guess(judge_simulated):
    summary = judge_simulated(Job(ranks=4, steps=6).with_fault("gc_pause"))
    (finding,) = summary["findings"]
    assert finding["kind"] == "gc_pause"
    assert finding["evidence"].startswith("Recorded collections")
    assert finding["cost_percent"] == pytest.approx(summary["truth"][0], abs=1)


@pytest.mark.parametrize(
    ("pace", "how"),
    [
        (cells(1, 1.4, steps=slice(6, None)), "are slower"),
        (cells(1, 1.1, steps=slice(6, None)), "are slower"),
        (1 + 0.1 * (np.arange(STEPS) - 5).clip(0), "gradually"),
    ],
)
def test_all_ranks_slow_down(judge, pace, how):
    summary, healthy = judge(training(backward=200 * pace)), judge(training())
    (finding,) = summary["findings"]
    assert (finding["kind"], finding["marker"], min(finding["steps"])) == ("step_change", "backward", 6)
    assert how in finding["text"]
    assert finding["cost_percent"] == pytest.approx(100 * (1 - healthy["step"] / summary["step"]), abs=0.7)
    assert summary["slowdown"] < 1.1


def test_the_network_slows_down(judge):
    (finding,) = judge(training(meet=Meet(transfer=cells(5, 90, steps=slice(5, None)))))["findings"]
    assert (finding["kind"], finding["marker"]) == ("step_change", "gloo:all_reduce")


@pytest.mark.parametrize(
    "pace",
    [np.linspace(1, 1.05, STEPS), np.array([1, 1.3, 0.8, 1.1, 0.9, 1.2, 1.3, 0.9, 1.2, 1.3])],
    ids=["a slight drift", "batches that vary alike on all ranks"],
)
def test_what_is_no_change(judge, pace):
    assert found(judge(training(forward=100 * pace, backward=200 * pace))) == []


def test_some_ranks_slowing_down_is_no_change_of_the_job(judge):
    pace = cells(1, 1.6, [0, 1, 2], slice(6, None))
    assert found(judge(training(forward=100 * pace, backward=200 * pace), noise=0.03)) == [
        ("slow_rank", [0, 1, 2])
    ]


def test_warm_up_is_left_out(judge):
    summary = judge(training(forward=cells(100, steps=[0], value=np.linspace(900, 2000, RANKS)[:, None])))
    assert found(summary) == []
    assert "warm-up" in summary["unjudged"][0]


def test_pauses_show_through_uneven_data(judge):
    data = np.random.default_rng(0).uniform(0.6, 1.4, (RANKS, STEPS))
    summary = judge(training(forward=100 * data + 110 * IN_TURN, backward=200 * data))
    assert sorted(kinds(summary)) == ["data_imbalance", "gc_pause"]


@pytest.mark.parametrize(("recorded", "kind"), [(True, "stall"), (False, "gc_pause")])
def test_spikes_that_the_collectors_records_lack_are_stalls(judge_simulated, recorded, kind):
    faults = tuple(Fault("stall", (rank,), 0.05, step=1 + 2 * rank) for rank in range(3))
    job = Job(ranks=4, steps=8, gc_records=recorded, faults=faults, names=Names(checkpoint=""))
    (finding,) = judge_simulated(job)["findings"]
    assert (finding["kind"], finding["layer"]) == (kind, "device" if recorded else "framework")


def test_a_checkpoint_among_unrecorded_pauses_is_a_stall(judge):
    forward = cells(100)
    forward[np.arange(STEPS) % RANKS, np.arange(STEPS)] += 80
    summary = judge([*training(forward=forward), Work("checkpoint", cells(0, 150, [2], [4])), Meet()])
    assert kinds(summary) == ["gc_pause", "stall"]
    assert summary["findings"][1]["ranks"] == [2]


def test_slow_input_may_differ_a_little_between_ranks(judge):
    assert found(judge(training(fetch=cells(200, 225, [4])))) == []


def test_of_ranks_that_all_read_slowly_in_some_steps_only_the_slowest_is_named(judge):
    fetch = cells(3, 100, steps=[2, 5, 8]) + cells(0, 200, [4], [2, 5, 8])
    assert found(judge(training(fetch=fetch))) == [("dataloader_stall", [4])]


@pytest.mark.parametrize("slow_read", [3, 200], ids=["alone", "with a slow read"])
def test_two_spikes_are_too_few_for_pauses(judge, slow_read):
    forward = cells(100, 300, [1], [2]) + cells(0, 200, [3], [7])
    assert kinds(judge(training(fetch=cells(3, slow_read, [5], [4]), forward=forward))) == ["stall"]


def test_a_checkpoint_of_all_ranks_is_not_one_of_the_pauses(judge):
    pauses = 90 * IN_TURN * cells(1, 0, steps=[5])
    summary = judge([*training(forward=100 + pauses), Work("save", cells(1, 600, steps=[5]))])
    assert sorted(kinds(summary)) == ["gc_pause", "stall"]


def test_a_checkpoint_in_the_last_step_is_no_change_of_the_job(judge):
    assert kinds(judge([*training(), Work("save", cells(1, 600, steps=[-1]))])) == ["stall"]


@pytest.mark.parametrize(
    ("work", "transfer"),
    [
        (cells(100, 600, steps=[5]), 2),
        (cells(100, 200, steps=slice(5, None)), 2),
        (100, cells(2, 600, steps=[5])),
    ],
    ids=["one long sequence", "more requests", "one large transfer"],
)
def test_a_servers_steps_follow_their_batches(judge, work, transfer):
    summary = judge([Work("step[DECODE bs=8]", work), Work("sample", 100), Meet(transfer=transfer)])
    assert ([row["phase"] for row in summary["phases"]], found(summary)) == (["decode"], [])


def test_a_named_task_that_opens_the_step_is_no_input(judge):
    assert found(judge([Work("logging", cells(10, 24, [4])), *training()[1:]])) == [("slow_rank", [4])]


def test_two_steps_do_not_say_which_transfer_is_the_usual_one(judge):
    shape = (RANKS, 2)
    assert (
        found(judge(training(meet=Meet(transfer=cells(2, 900, steps=[1], shape=shape))), shape=shape)) == []
    )


def test_a_network_that_stalls_in_many_calls_of_one_step(judge):
    layer = [Work("forward", 50), Meet(transfer=cells(2, 80, steps=[4]))]
    (finding,) = judge(6 * layer)["findings"]
    assert (finding["kind"], finding["steps"]) == ("stall", [4])


def test_a_hiccup_is_not_named_beside_a_far_longer_stall(judge):
    forward = cells(100, 2000, [1], [2]) + cells(0, 30, [3], [7])
    assert found(judge(training(forward=forward))) == [("stall", [1])]


def test_a_pause_is_seen_in_a_step_whose_input_is_late_too(judge):
    summary = judge(training(fetch=cells(3, 300, [1], [1, 4, 7]), forward=100 + 90 * IN_TURN))
    assert sorted(kinds(summary)) == ["dataloader_stall", "gc_pause"]


@pytest.mark.parametrize(
    ("kernels", "marker", "ending"),
    [(0, "", "in no marker."), (100, "", "the host ran Python."), (100, "save", "the host was in save.")],
)
def test_kernels_show_what_the_host_did_in_a_stall(judge_simulated, kernels, marker, ending):
    job = Job(ranks=4, steps=6, names=Names(checkpoint=marker)).with_fault("stall", 1)
    (finding,) = judge_simulated(job, kernels)["findings"]
    assert finding["evidence"].endswith(ending)


def test_a_long_stall_among_pauses_is_a_cause_of_its_own(judge):
    stall = cells(0, 900, [1], [4])
    summary = judge(training(forward=100 + 100 * IN_TURN + stall))
    assert sorted(kinds(summary)) == ["gc_pause", "stall"]
    assert ("stall", [1]) in found(summary)


@pytest.mark.parametrize("recorded", [True, False])
def test_pauses_say_and_chart_whether_a_record_confirms_them(tmp_path, recorded):
    job = Job(gc_records=recorded).with_fault("gc_pause")
    simulate(job).write(tmp_path)
    analysis = mstxan.analyze(tmp_path, jobs=1)
    assert analysis.summary["findings"][0]["evidence"].startswith("Recorded collections") == recorded
    typical, _ = analysis._diagnosis.findings[0].chart.series
    assert (max(typical.y) < job.work / 2) == recorded


def test_a_stage_that_always_fetches_is_not_held_against_those_that_do_not(judge_simulated):
    job = Job(ranks=8, pp=4, steps=6, microbatches=4, faults=(Fault("dataloader_stall", (0, 1), 0.3),))
    assert "dataloader_stall" not in kinds(judge_simulated(job))


def test_with_one_rank_a_stage_input_is_held_against_the_other_stages(judge_simulated):
    job = Job(ranks=4, pp=4, steps=6, microbatches=4).with_fault("dataloader_stall", 0)
    assert found(judge_simulated(job)) == [("dataloader_stall", [0])]


def test_late_input_on_half_of_the_ranks_is_priced_against_the_other_half(judge):
    summary = judge(training(fetch=cells(3, 103, [0, 1, 2])))
    assert [each["cost_percent"] for each in summary["findings"]] == [
        pytest.approx(1e4 / summary["step"], abs=1)
    ]


def test_a_stall_hides_no_step_change(judge):
    pace = cells(1, 1.15, steps=slice(5, None))
    summary = judge(training(forward=100 * pace + cells(0, 2000, [1], [2]), backward=200 * pace))
    assert sorted(kinds(summary)) == ["stall", "step_change"]


def test_named_input_need_not_open_the_step(judge):
    phases = [Work("forward", 100), Work("dataloader", cells(3, 100, [2])), Work("backward", 200), Meet()]
    assert found(judge(phases)) == [("dataloader_stall", [2])]


def test_the_gap_before_a_short_opening_marker_is_input_too(judge):
    phases = [Work("", cells(3, 100, [2])), Work("to_card", 2), *training()[1:]]
    assert found(judge(phases)) == [("dataloader_stall", [2])]


def test_a_slow_read_of_all_ranks_is_charged_only_its_excess(judge):
    summary = judge(training(fetch=cells(150, 600, steps=[4])))
    (finding,) = summary["findings"]
    assert finding["cost_percent"] == pytest.approx(100 * 45 / summary["step"], abs=0.5)


def test_repeated_pauses_of_most_ranks_are_stalls(judge):
    forward = (
        cells(100, 500, [0, 1, 2, 3], [1]) * cells(1, 5, [2, 3, 4, 5], [4]) * cells(1, 5, [0, 1, 4, 5], [7])
    )
    assert kinds(judge(training(forward=forward))) == ["stall"]


def test_short_recorded_collections_are_not_named_beside_long_ones(judge_simulated):
    faults = (Fault("gc_pause", (1,), 0.3), Fault("gc_pause", (2,), 0.02))
    assert found(judge_simulated(Job(ranks=4, steps=6, faults=faults))) == [("gc_pause", [1])]


def test_a_step_change_shows_in_the_total_of_uneven_batches(judge):
    data = np.random.default_rng(0).lognormal(0, 0.1, (RANKS, STEPS))
    pace = data / data.mean(axis=0) * cells(1, 1.07, steps=slice(5, None))
    assert "step_change" in kinds(judge(training(forward=100 * pace, backward=200 * pace)))
