"""Ranks that gave no capture: named if the others wait for them, and not blamed otherwise."""

from dataclasses import replace

import pytest

from mstxan.simulate import Fault, Job, simulate
from tests.findings.lockstep import Meet, Work, analyzed, cells, found, kinds, training
from tests.findings.test_communication import JOB, edit_names, without_sizes

SLOW = cells(1, 1.3, [2])


def slow_rank(**others):
    return training(forward=100 * SLOW, backward=200 * SLOW, **others)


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


def test_buckets_queued_behind_an_absent_rank_make_no_slow_cards_elsewhere(judge_simulated):
    summary = judge_simulated(Job(ranks=8, steps=6, tp=2, buckets=4).with_fault("late_peer", 2, 0.4))
    assert found(summary) == [("late_peer", [2])]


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


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(("size", "expected"), [(0.2, [("late_peer", [5])]), (0.03, [])])
def test_behind_a_slower_pipeline_its_neighbours_messages_give_it_away(
    judge_simulated, batched, size, expected
):
    job = replace(JOB, microbatches=8, batched_sends=batched, noise=0.003)
    summary = judge_simulated(job.with_fault("slow_device", 4, 0.6).with_fault("late_peer", 5, size))
    assert found(summary) == [("slow_device", [4]), *expected]
    costs = [finding["cost_percent"] for finding in summary["findings"]]
    assert costs == pytest.approx(summary["truth"][: len(costs)], abs=2)


def test_in_a_noisy_job_the_many_steps_show_it(judge_simulated):
    job = Job(ranks=16, steps=12, tp=2, noise=0.06).with_fault("late_peer", 5, 0.14)
    assert found(judge_simulated(job)) == [("late_peer", [5])]


def test_a_wait_in_the_first_bucket_counts_although_only_the_last_is_awaited(judge_simulated):
    job = Job(ranks=4, steps=6, microbatches=2, buckets=4).with_fault("late_peer", 1, 0.25)
    assert found(judge_simulated(job, 200)) == [("late_peer", [1])]


@pytest.mark.parametrize(("longest", "expected"), [(350, []), (450, [("late_peer", [2])])])
def test_transfers_of_one_size_may_vary_a_little(judge, longest, expected):
    transfer = cells(300, longest, steps=[0, 1, 3, 4, 6, 7, 9])
    assert found(judge(training(meet=Meet(transfer=transfer, floats=10**6)), absent=[2])) == expected


def test_it_is_not_blamed_for_passing_on_a_stall(judge_simulated):
    faults = (Fault("stall", (1,), 0.3, step=2), Fault("late_peer", (5,), 0))
    assert found(judge_simulated(replace(JOB, faults=faults))) == [("stall", [1])]


def test_a_group_with_a_healthy_absent_rank_shows_that_another_is_slow(judge_simulated):
    summary = judge_simulated(JOB.with_fault("slow_collective", 1).with_fault("late_peer", 5, 0))
    assert found(summary) == [("slow_collective", [0, 1, 2, 3])]


def test_its_lead_over_healthy_cards_does_not_add_up_over_buckets(judge_simulated):
    job = Job(ranks=8, steps=6, tp=2, buckets=4, noise=0.002).with_fault("late_peer", 5, 0.035)
    assert found(judge_simulated(job, 200)) == []


@pytest.mark.parametrize(
    ("tp", "slow_card", "healthy"), [(4, 4, ()), (2, 0, (1,))], ids=["its partner", "another's partner"]
)
def test_a_slow_card_excuses_only_the_delay_that_it_passes_on(judge_simulated, tp, slow_card, healthy):
    faults = (
        Fault("late_peer", (5,), 0.5 if tp == 4 else 0.2),
        Fault("slow_device", (slow_card,), 0.1 if tp == 4 else 0.3),
        Fault("late_peer", healthy, 0),
    )
    summary = judge_simulated(replace(JOB, pp=1, tp=tp, faults=faults))
    assert sorted(found(summary)) == [("late_peer", [5]), ("slow_device", [slow_card])]


def test_calls_of_two_kinds_always_lie_on_a_line(judge):
    calls = [(10, 2), (10, 2), (140, 60), (140, 60)]
    phases = [phase for work, time in calls for phase in (Work("layer", work), Meet(transfer=time))]
    assert found(judge(phases, absent=[2])) == []


def test_a_stage_whose_messages_are_known_to_be_larger_blames_no_absent_rank(tmp_path):
    job = JOB.with_fault("slow_collective", 1, 0.3).with_fault("late_peer", 1, 0)
    for file in simulate(job).write(tmp_path)[:3]:
        edit_names(file, r'(count\\?": ?\\?"?\d+)', r"\g<1>0")
    assert found(analyzed(tmp_path)) == []


def test_groups_of_unknown_use_say_nothing_of_each_other(tmp_path):
    faults = (
        *(Fault("slow_collective", tuple(range(first, 8, 2)), 0.2) for first in (0, 1)),
        Fault("late_peer", (1,), 0),
    )
    job = replace(JOB, pp=1, tp=2, microbatches=4, group_info=False, faults=faults)
    assert found(without_sizes(replace(job, distributed_args=False), tmp_path)) == []
    assert analyzed(tmp_path, what_if="Hccl=0.5")["what_if"][0]["saving_percent"] == pytest.approx(10, abs=2)


def test_without_replicas_its_stall_shows_in_its_neighbours_messages(judge_simulated):
    faults = (Fault("stall", (0,), 0.3, step=2), Fault("late_peer", (0,), 0))
    assert found(judge_simulated(replace(JOB, ranks=4, pp=4, faults=faults))) == [("late_peer", [0])]


def test_a_partners_slow_link_does_not_excuse_what_that_partner_waits_for(judge_simulated):
    job = replace(JOB, pp=1, tp=4).with_fault("slow_collective", 2, 0.25).with_fault("late_peer", 5, 0.2)
    assert sorted(found(judge_simulated(job))) == [("late_peer", [5]), ("slow_collective", [2, 6])]


@pytest.mark.parametrize("pp", [1, 2])
@pytest.mark.parametrize(("change", "factor"), [("backward", 0.5), ("Hccl", 2)])
def test_what_ifs_take_the_wait_for_it_as_its_work(judge_simulated, pp, change, factor):
    job = replace(JOB, tp=2, pp=pp).with_fault("late_peer", 5, 0.5)
    summary = judge_simulated(job, what_if=f"{change}={factor}")
    rerun = summary["simulation"].what_if(change, factor).step_times.mean() / 1000
    assert summary["what_if"][0]["step_time_us"] == pytest.approx(rerun, rel=0.02)


@pytest.mark.parametrize("other_floats", [10**6, 4 * 10**6], ids=["a smaller call", "a larger call"])
@pytest.mark.parametrize(("pace", "expected"), [(SLOW, [("late_peer", [2])]), (1, [])])
def test_another_calls_bandwidth_bounds_its_transfer(judge, other_floats, pace, expected):
    gradients = Meet(transfer=20, floats=2 * 10**6)
    phases = [
        Work("backward", 300 * pace),
        gradients,
        Work("optimizer", 20),
        Meet(transfer=8, floats=other_floats),
    ]
    assert found(judge(phases, absent=[2])) == expected


def test_its_partners_show_it_although_the_data_is_very_uneven(judge_simulated):
    job = Job(ranks=8, steps=6, tp=2, noise=0.005).with_fault("data_imbalance", size=0.6)
    findings = judge_simulated(job.with_fault("late_peer", 5, 0.15))["findings"]
    (finding,) = [each for each in findings if each["kind"] == "late_peer"]
    assert finding["ranks"] == [5]
    assert "keep rank 4 waiting" in finding["evidence"]


def test_calls_after_about_the_same_work_show_no_proportion(judge):
    calls = [(95, 20), (100, 25), (105, 30)]
    phases = [phase for work, time in calls for phase in (Work("layer", work), Meet(transfer=time))]
    assert found(judge(phases, absent=[2])) == []


def test_a_job_that_slows_down_is_seen_without_it(judge):
    assert kinds(judge(training(backward=cells(200, 280, steps=slice(6, None))), absent=[2])) == [
        "step_change"
    ]


def test_without_replicas_the_bubble_around_it_stays_part_of_the_step(judge_simulated):
    job = replace(JOB, ranks=4, pp=4, microbatches=4).with_fault("late_peer", 2, 0)
    summary = judge_simulated(job.with_fault("step_change", size=0.5))
    (finding,) = summary["findings"]
    assert finding["cost_percent"] < summary["truth"][1] + 1
    assert summary["slowdown"] < 1 / (1 - finding["cost_percent"] / 100) + 0.01


@pytest.mark.parametrize(
    ("absent", "change"), [([2], "all_reduce=0.5"), ([2], "forward=0.5"), ([], "all_reduce=0.5")]
)
def test_a_what_if_says_when_its_transfers_may_be_waits_for_an_absent_rank(judge, absent, change):
    summary = judge(training(meet=Meet(transfer=100)), {"what_if": [change]}, absent=absent)
    is_flagged = any(f"--what-if {change} may be far out" in text for text in summary["unjudged"])
    assert is_flagged == (bool(absent) and change == "all_reduce=0.5")


@pytest.mark.parametrize(("absent", "title"), [([2], "waits for rank 2"), ([2, 4], "waits for one of ranks")])
def test_an_estimated_wait_says_so_and_names_the_rank_or_the_candidates(judge, absent, title):
    pace = cells(1, 1.5, [2])
    phases = [phase for work in (30, 60, 120) for phase in (Work("layer", work * pace), Meet())]
    (finding,) = judge(phases, absent=absent)["findings"]
    assert title in finding["text"]
    assert "so it is estimated" in finding["evidence"]


def test_a_wait_that_like_groups_measure_is_no_estimate(judge_simulated):
    job = Job(ranks=8, pp=2, steps=6, microbatches=4).with_fault("late_peer", 1, 0.4)
    summary = judge_simulated(job, what_if="Allreduce=0.5")
    (finding,) = summary["findings"]
    assert finding["cost_percent"] == pytest.approx(summary["truth"][0], abs=2)
    assert summary["unjudged"] == []
    assert "With every captured member there" in finding["evidence"]
    assert "so it is estimated" not in finding["evidence"]


@pytest.mark.parametrize(
    ("layout", "fault", "absent"),
    [
        ({"pp": 1, "tp": 4, "experts": True}, Fault("load_imbalance", (5,), 0.25), 1),
        ({"ranks": 16, "tp": 2, "experts": True}, Fault("load_imbalance", (4,), 0.4), 2),
        ({"ranks": 16, "tp": 2}, Fault("stall", (12,), 0.2, step=2), 5),
        ({"tp": 2, "ranks_per_host": 2}, Fault("slow_host", (2, 3), 0.3), 1),
    ],
    ids=["its experts", "its experts and its pipeline", "a partner's pipeline", "its replicas"],
)
def test_nor_for_a_delay_that_reaches_it_through_another_group(judge_simulated, layout, fault, absent):
    job = replace(JOB, microbatches=4, noise=0.004, faults=(fault,), **layout)
    summary = judge_simulated(job.with_fault("late_peer", absent, 0))
    assert found(summary) == [(fault.kind, list(fault.ranks))]
    assert summary["findings"][0]["cost_percent"] == pytest.approx(summary["truth"][0], abs=2)


def test_its_lateness_in_one_group_does_not_excuse_it_in_the_next(judge_simulated):
    job = replace(JOB, ranks=16, pp=1, tp=2, microbatches=4, experts=True, noise=0.003)
    assert found(judge_simulated(job.with_fault("late_peer", 4, 0.08))) == [("late_peer", [4])]


def test_the_other_stages_messages_do_not_excuse_it(judge_simulated):
    job = replace(JOB, pp=4, tp=2, microbatches=8, noise=0.003)
    assert found(judge_simulated(job.with_fault("late_peer", 2, 0.1))) == [("late_peer", [2])]


def test_calls_that_hardly_grow_with_the_work_are_transfer(judge):
    assert found(judge(three_calls(1, (104, 114, 124)), absent=[2])) == []


def test_a_wait_that_grows_with_the_work_leaves_the_transfer_uncharged(judge):
    summary, healthy = judge(three_calls(SLOW, (9, 9, 9)), absent=[2]), judge(three_calls(1, (9, 9, 9)))
    truth = 100 * (1 - healthy["step"] / summary["step"])
    assert summary["findings"][0]["cost_percent"] == pytest.approx(truth, abs=1)


def test_only_the_steps_with_a_longer_call_are_charged_to_it(judge):
    steps = [0, 1, 3, 4, 6, 7, 9]
    summary = judge(training(meet=Meet(transfer=cells(300, 450, steps=steps), floats=10**6)), absent=[2])
    (finding,) = summary["findings"]
    assert sorted(finding["steps"]) == steps
    assert finding["cost_percent"] == pytest.approx(100 * 0.7 * 150 / summary["step"], abs=1)


def test_a_healthy_job_has_the_same_slowdown_without_one_rank(judge_simulated):
    job = replace(JOB, pp=1, tp=2, noise=0.06)
    whole, partial = judge_simulated(job), judge_simulated(job.with_fault("late_peer", 5, 0))
    assert whole["slowdown"] > 1.03
    assert partial["slowdown"] == pytest.approx(whole["slowdown"], abs=0.015)


def test_a_slow_link_beside_it_is_held_against_the_other_pipeline(judge_simulated):
    job = replace(JOB, ranks=6, pp=3).with_fault("slow_link", 3, 0.3).with_fault("late_peer", 1, 0)
    summary = judge_simulated(job)
    assert found(summary) == [("slow_collective", [3, 5])]
    assert summary["findings"][0]["cost_percent"] == pytest.approx(summary["truth"][0], abs=2)
    whole = judge_simulated(replace(job, faults=job.faults[:1]))
    assert summary["slowdown"] == pytest.approx(whole["slowdown"], abs=0.04)


def test_of_two_absent_ranks_the_one_that_both_its_groups_wait_for_is_named(judge_simulated):
    job = replace(JOB, pp=1, tp=2, experts=True).with_fault("late_peer", 5, 0.4)
    assert found(judge_simulated(job.with_fault("late_peer", 1, 0))) == [("late_peer", [5])]


def test_its_neighbour_is_named_among_those_that_wait_for_it(judge_simulated):
    summary = judge_simulated(replace(JOB, tp=2).with_fault("late_peer", 5, 0.5))
    assert "keep ranks 1,4" in summary["findings"][0]["evidence"]


def test_its_long_batch_does_not_add_up_to_a_stall_over_hidden_buckets(judge_simulated):
    job = Job(ranks=4, steps=10, buckets=4).with_fault("data_imbalance", size=0.5)
    assert kinds(judge_simulated(job.with_fault("late_peer", 1, 0), 200)) == ["data_imbalance"]
