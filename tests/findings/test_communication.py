"""Slow links, absent ranks, and waiting that no call records."""

import re
import sqlite3
from dataclasses import replace

import pytest

from mstxan.simulate import Fault, Job, simulate
from tests.findings.lockstep import Meet, Work, analyzed, cells, found, kinds, training

JOB = Job(ranks=8, ranks_per_host=8, steps=6, pp=2, microbatches=2)
SLOW = cells(1, 1.3, [2])


def slow_rank(**others):
    return training(forward=100 * SLOW, backward=200 * SLOW, **others)


@pytest.mark.parametrize(("kind", "ranks"), [("slow_collective", [0, 1, 2, 3]), ("slow_link", [1, 5])])
def test_slow_transfer(judge_simulated, kind, ranks):
    summary = judge_simulated(JOB.with_fault(kind, 1))
    assert found(summary) == [("slow_collective", ranks)]
    assert summary["findings"][0]["cost_percent"] == pytest.approx(summary["truth"][0], abs=1)


def test_a_slow_group_and_a_slow_link_are_two_findings(judge_simulated):
    summary = judge_simulated(JOB.with_fault("slow_collective", 1).with_fault("slow_link", 2, 0.15))
    assert found(summary) == [("slow_collective", [0, 1, 2, 3]), ("slow_collective", [2, 6])]


def test_the_only_group_that_crosses_hosts_may_be_slower(judge_simulated):
    assert found(judge_simulated(replace(JOB, ranks_per_host=6).with_fault("slow_collective", 5, 0.9))) == []


def test_a_damaged_slow_rank_is_named_and_the_verdict_says_that_it_is_missing(tmp_path):
    job = JOB.with_fault("slow_device", 5)
    simulation = simulate(job)
    simulation.write(tmp_path)[5].write_bytes(b"damaged")
    summary = analyzed(tmp_path)
    assert found(summary) == [("late_peer", [5])]
    assert summary["findings"][0]["cost_percent"] == pytest.approx(
        simulation.cost_percent(job.faults[0]), abs=2
    )
    assert "rank 5, of which there is no capture" in summary["verdict"]
    assert summary["slowdown"] > 1.1


def test_a_healthy_absent_rank_is_not_blamed(judge_simulated):
    summary = judge_simulated(
        replace(JOB, pp=1, tp=2, noise=0.002, faults=(Fault("late_peer", (5,), 0.035),))
    )
    assert found(summary) == []
    assert "No straggler found among the ranks that were read" in summary["verdict"]


def test_a_groups_quickest_calls_bound_its_transfer(judge_simulated):
    job = Job(ranks=4, steps=6, buckets=4).with_fault("late_peer", 1)
    summary = judge_simulated(job)
    assert found(summary) == [("late_peer", [1])]
    assert "the cost may be higher" in summary["findings"][0]["evidence"]


def three_calls(pace, transfers):
    works = [Work(f"layer{number}", time * pace) for number, time in enumerate((30, 100, 170))]
    return [
        phase
        for work, transfer in zip(works, transfers, strict=True)
        for phase in (work, Meet(transfer=transfer))
    ]


def test_a_wait_that_grows_with_the_work_before_it_is_for_an_absent_peer(judge):
    assert found(judge(three_calls(SLOW, (2, 2, 2)), absent=[2])) == [("late_peer", [2])]
    assert found(judge(three_calls(1, (30, 30, 30)), absent=[2])) == []
    gradients_and_loss = [Work("backward", 300), Meet(transfer=90), Work("optimizer", 20), Meet(transfer=1)]
    assert found(judge(gradients_and_loss, absent=[2])) == []


def test_one_call_a_step_cannot_tell_an_absent_peer_from_transfer(judge):
    summary = judge(slow_rank(), absent=[2])
    assert found(summary) == []
    assert "no data from rank 2" in summary["verdict"]


@pytest.mark.parametrize("place", ["before a marker", "at the step's end", "inside a marker"])
def test_a_barrier_that_left_no_record_is_free_to_shrink(judge, place):
    def job(pace):
        passes = [Meet("all_gather"), Work("forward", 100 * pace), Work("backward", 200 * pace)]
        barrier = Meet("", 1, inside="clip" if place == "inside a marker" else "")
        return (
            [*passes, barrier] if place == "at the step's end" else [*passes, barrier, Work("optimizer", 20)]
        )

    slow, healthy = judge(job(cells(1, 2, [2]))), judge(job(1))
    assert (found(slow), slow["rough"]) == ([("slow_rank", [2])], False)
    assert slow["findings"][0]["cost_percent"] == pytest.approx(
        100 * (1 - healthy["step"] / slow["step"]), abs=1
    )
    assert slow["slowdown"] > 1.6


@pytest.mark.parametrize("tp", [1, 2])
def test_buckets_that_overlap_backward_neither_hide_a_slow_card_nor_make_one(judge_simulated, tp):
    job = Job(ranks=8, steps=6, tp=tp, buckets=8, spread=0.04)
    assert found(judge_simulated(job)) == []
    summary = judge_simulated(job.with_fault("slow_device", 3))
    assert found(summary) == [("slow_device", [3])]
    assert summary["findings"][0]["cost_percent"] == pytest.approx(summary["truth"][0], abs=2)


def test_a_link_that_costs_nothing_is_not_named_beside_one_that_does(judge_simulated):
    summary = judge_simulated(JOB.with_fault("slow_link", 1).with_fault("slow_link", 2, 0.004))
    assert found(summary) == [("slow_collective", [1, 5])]


def without_sizes(job, folder):
    for file in simulate(job).write(folder):
        with sqlite3.connect(file) as database:
            database.create_function("unsized", 1, lambda text: re.sub(r'count(?=\\?")', "other", text))
            database.execute("UPDATE STRING_IDS SET value = unsized(value)")
        database.close()
    return analyzed(folder)


@pytest.mark.parametrize(
    ("kind", "size", "expected"),
    [
        ("slow_collective", 0.06, []),
        ("slow_collective", 0.3, [("slow_collective", [0, 1, 2, 3])]),
        ("late_peer", 0.6, [("late_peer", [1])]),
    ],
)
def test_without_sizes_only_a_large_difference_between_stages_counts(tmp_path, kind, size, expected):
    assert found(without_sizes(JOB.with_fault(kind, 1, size), tmp_path)) == expected


def test_buckets_queued_behind_an_absent_rank_make_no_slow_cards_elsewhere(judge_simulated):
    summary = judge_simulated(Job(ranks=8, steps=6, tp=2, buckets=4).with_fault("late_peer", 2, 0.4))
    assert found(summary) == [("late_peer", [2])]


def test_a_hot_expert_does_not_hide_that_its_groups_buckets_overlap(judge_simulated):
    job = Job(ranks=8, steps=6, tp=2, microbatches=2, buckets=4, noise=0.005)
    assert found(judge_simulated(job.with_fault("load_imbalance", 4, 0.6))) == [("load_imbalance", [4])]


def test_very_uneven_data_does_not_hide_that_buckets_overlap(judge_simulated):
    summary = judge_simulated(Job(ranks=8, steps=8, buckets=4).with_fault("data_imbalance", size=0.6))
    (finding,) = summary["findings"]
    assert finding["cost_percent"] == pytest.approx(summary["truth"][0], abs=2)


def test_a_late_receiver_gets_the_message_that_was_sent_for_it(judge_simulated):
    job = Job(ranks=8, steps=8, pp=2, microbatches=4, experts=True, noise=0.002, clock_offset=0)
    summary = judge_simulated(job.with_fault("dataloader_stall", 6, 0.14))
    assert summary["replay_error_percent"] < 0.1
    assert summary["findings"][0]["cost_percent"] == pytest.approx(summary["truth"][0], abs=0.5)


@pytest.mark.parametrize(("pace", "expected"), [(SLOW, [("late_peer", [2])]), (1, [])])
def test_calls_of_two_operations_show_together_that_the_wait_grows_with_the_work(judge, pace, expected):
    calls = [("all_gather", 5), ("all_gather", 60), ("all_reduce", 30), ("all_reduce", 110)]
    phases = [phase for operation, time in calls for phase in (Work("layer", time * pace), Meet(operation))]
    assert found(judge(phases, absent=[2])) == expected


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("ranks", [4, 8])
def test_uneven_data_blames_neither_an_absent_rank_nor_its_partner(judge_simulated, ranks, seed):
    faults = (Fault("data_imbalance", size=0.3), Fault("late_peer", (1,), 0))
    summary = judge_simulated(Job(ranks=ranks, steps=12, tp=2, faults=faults, seed=seed))
    assert kinds(summary) == ["data_imbalance"]


def test_with_sizes_a_small_difference_between_stages_counts(judge_simulated):
    summary = judge_simulated(JOB.with_fault("slow_collective", 1, 0.06))
    assert found(summary) == [("slow_collective", [0, 1, 2, 3])]


def test_calls_that_only_loosely_follow_the_work_blame_no_absent_peer(judge):
    assert found(judge(three_calls(1, (2, 90, 60)), absent=[2])) == []


@pytest.mark.parametrize(
    ("layout", "fault", "absent", "expected"),
    [
        ({"pp": 4}, ("slow_link", 5, 0.3), 1, ("slow_collective", [5, 7])),
        ({"pp": 4}, ("slow_device", 5, 0.5), 3, ("slow_device", [5])),
        ({"pp": 1, "tp": 2}, ("slow_device", 4), 5, ("slow_device", [4])),
    ],
    ids=["a link of its pipeline", "a card of its pipeline", "its tensor-parallel partner"],
)
def test_an_absent_rank_is_not_blamed_for_what_holds_it_up(judge_simulated, layout, fault, absent, expected):
    summary = judge_simulated(replace(JOB, **layout).with_fault(*fault).with_fault("late_peer", absent, 0))
    assert found(summary) == [expected]
    assert summary["findings"][0]["cost_percent"] == pytest.approx(summary["truth"][0], abs=2)


def test_a_stage_with_more_to_reduce_does_not_blame_its_healthy_absent_rank(tmp_path):
    job = JOB.with_fault("slow_collective", 1, 0.08).with_fault("late_peer", 1, 0)
    assert found(without_sizes(job, tmp_path)) == []


@pytest.mark.parametrize(
    ("slow", "healthy"), [((5,), (1,)), ((0, 1, 2, 3), ())], ids=["the one in all groups", "some in each"]
)
def test_of_several_absent_ranks_those_of_the_waiting_groups_are_named(judge_simulated, slow, healthy):
    faults = (Fault("late_peer", slow, 0.4), Fault("late_peer", healthy, 0))
    job = replace(JOB, pp=1, tp=2, buckets=4 * (not healthy), faults=faults)
    assert found(judge_simulated(job)) == [("late_peer", list(slow))]


def test_a_slow_data_parallel_peer_does_not_excuse_an_absent_rank(judge_simulated):
    job = replace(JOB, pp=1, tp=2).with_fault("slow_device", 1).with_fault("late_peer", 5, 0.2)
    assert found(judge_simulated(job)) == [("slow_device", [1]), ("late_peer", [5])]


def test_groups_of_one_stage_need_no_sizes(tmp_path):
    job = replace(JOB, pp=1, tp=2).with_fault("slow_collective", 1, 0.06)
    assert found(without_sizes(job, tmp_path)) == [("slow_collective", [1, 3, 5, 7])]
