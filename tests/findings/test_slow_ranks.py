"""Ranks that work longer than their peers, and those that only seem to."""

import json
from dataclasses import replace

import numpy as np
import pytest

from mstxan.simulate import Fault, Job, simulate
from tests.findings.lockstep import RANKS, STEPS, Meet, Work, analyzed, cells, found, training

SMALL = Job(ranks=8, ranks_per_host=2, steps=6)


def at_pace(pace, **others):
    return training(forward=100 * pace, backward=200 * pace, optimizer=20 * pace, **others)


def by_rank(*paces):
    return np.array(paces)[:, None] * np.ones(STEPS)


def test_a_card_8_percent_slow_in_a_quiet_job_is_found_and_priced(judge):
    summary, healthy = judge(at_pace(cells(1, 1.08, [2]))), judge(at_pace(1))
    assert (found(summary), found(healthy)) == ([("slow_rank", [2])], [])
    (finding,) = summary["findings"]
    assert finding["cost_percent"] == pytest.approx(100 * (1 - healthy["step"] / summary["step"]), abs=0.5)
    assert sorted(finding["steps"]) == list(range(STEPS))
    assert "63% of the excess is in “backward”" in finding["evidence"]
    assert healthy["verdict"].startswith("No straggler found. ")


@pytest.mark.parametrize(
    ("paces", "noise"),
    [((1, 1, 1, 1, 1, 1.038), 0.001), ((0.88, 0.93, 0.98, 1.02, 1.06, 1.11), 0.001), ((1,) * RANKS, 0.15)],
    ids=["within the healthy spread", "within the peers' own spread", "within noise"],
)
def test_healthy_differences_are_no_finding(judge, paces, noise):
    assert found(judge(at_pace(by_rank(*paces)), noise=noise, seed=3)) == []


@pytest.mark.parametrize("paces", [(1, 1, 0.7, 1, 1, 1), (1, 0.7, 1)])
def test_a_rank_with_less_work_blames_nobody(judge, paces):
    assert found(judge(at_pace(by_rank(*paces)), shape=(len(paces), STEPS))) == []


def test_half_of_the_ranks_may_be_slow(judge):
    assert found(judge(at_pace(cells(1, 1.07, [0, 1, 2])))) == [("slow_rank", [0, 1, 2])]


def test_a_small_marker_that_is_plainly_slow_on_one_rank(judge):
    (finding,) = judge(training(optimizer=cells(20, 30, [4])))["findings"]
    assert (finding["kind"], finding["ranks"], finding["marker"]) == ("slow_rank", [4], "optimizer")


def test_a_cause_under_one_percent_is_dropped(judge):
    assert found(judge([*training(), Work("logging", cells(10, 13, [0]))], noise=0.001)) == []


def test_a_card_that_throttles_in_some_steps(judge):
    (finding,) = judge(at_pace(cells(1, 1.4, [1], [6, 7, 8, 9])))["findings"]
    assert (finding["kind"], finding["ranks"], sorted(finding["steps"])) == ("slow_rank", [1], [6, 7, 8, 9])


def test_the_optimizer_gives_away_a_slow_card_under_uneven_data(judge):
    pace, data = cells(1, 1.15, [3]), np.random.default_rng(1).uniform(0.55, 1.45, (RANKS, STEPS))
    summary = judge(training(forward=100 * pace * data, backward=200 * pace * data, optimizer=20 * pace))
    assert sorted(kind for kind, _ in found(summary)) == ["data_imbalance", "slow_rank"]
    assert ("slow_rank", [3]) in found(summary)


def test_a_slow_rank_that_also_fetches_slowly_is_one_finding(judge):
    pace = cells(1, 1.4, [2])
    assert found(judge(at_pace(pace, fetch=40 * pace))) == [("slow_rank", [2])]


def test_one_step_needs_four_peers(judge):
    for ranks, expected in ((6, [("slow_rank", [1])]), (3, [])):
        summary = judge(at_pace(cells(1, 1.5, [1], shape=(ranks, 1))), shape=(ranks, 1), noise=0)
        assert found(summary) == expected
        assert "Capture 5 steps or more" in summary["unjudged"][0]


def test_two_causes_are_each_priced_as_if_alone(judge):
    pace, fetch = cells(1, 1.2, [1]), cells(3, 150, [4])
    healthy = judge(at_pace(1))["step"]
    alone = [100 * (1 - healthy / judge(job)["step"]) for job in (at_pace(1, fetch=fetch), at_pace(pace))]
    both = judge(at_pace(pace, fetch=fetch))
    assert found(both) == [("dataloader_stall", [4]), ("slow_rank", [1])]
    assert [finding["cost_percent"] for finding in both["findings"]] == pytest.approx(alone, abs=0.5)


@pytest.mark.parametrize("kernels", [0, 200])
@pytest.mark.parametrize(("kind", "ranks"), [("slow_device", [5]), ("slow_host", [4, 5])])
def test_host_and_device_are_told_apart(judge_simulated, kind, ranks, kernels):
    summary = judge_simulated(SMALL.with_fault(kind, 5), kernels)
    assert found(summary) == [(kind, ranks)]
    assert summary["findings"][0]["cost_percent"] == pytest.approx(summary["truth"][0], abs=1)


def test_host_only_markers_cannot_say_where(judge_simulated):
    assert found(judge_simulated(replace(SMALL, host_only=True).with_fault("slow_rank", 5))) == [
        ("slow_rank", [5])
    ]


def test_a_slow_host_that_is_a_whole_stage_is_no_heavy_stage(judge_simulated):
    job = replace(SMALL, pp=4, microbatches=4).with_fault("slow_host", 7)
    assert found(judge_simulated(job)) == [("slow_host", [6, 7])]


def test_a_setting_that_only_the_suspect_has_is_in_its_finding(tmp_path):
    files = simulate(replace(SMALL, ranks=4).with_fault("slow_device", 3)).write(tmp_path)
    metadata = files[3].parents[1] / "profiler_metadata.json"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"recompute": "full"}))
    assert "recompute is full" in analyzed(tmp_path)["findings"][0]["evidence"]


def test_advice_fits_the_platform(judge):
    summary = judge(at_pace(cells(1, 1.3, [2]), meet=Meet()))
    (finding,) = summary["findings"]
    assert summary["unjudged"] == []
    assert "npu-smi" not in finding["advice"]
    assert "cores" in finding["advice"]


def test_a_slow_optimizer_under_uneven_data_is_no_slow_card(judge):
    data = np.random.default_rng(1).uniform(0.7, 1.3, (RANKS, STEPS))
    summary = judge(training(forward=100 * data, backward=200 * data, optimizer=cells(20, 40, [3])))
    (finding,) = [each for each in summary["findings"] if each["kind"] == "slow_rank"]
    assert (finding["marker"], finding["cost_percent"]) == ("optimizer", pytest.approx(5, abs=2))


def test_the_last_rank_of_a_slow_host_needs_less_proof(judge):
    paces = by_rank(1.07, 1.07, 1.038, 1, 1, 1)
    assert found(judge(at_pace(paces), noise=0.001, per_host=3)) == [("slow_rank", [0, 1, 2])]


def test_a_plain_difference_in_each_of_three_noisy_steps(judge):
    pace = np.array([[1, 1, 1], [1.35, 1.6, 1.45]])
    assert found(judge(at_pace(pace), shape=(2, 3))) == [("slow_rank", [1])]


@pytest.mark.parametrize(
    ("per_host", "paces", "slow"),
    [
        (2, (1.07, 1.038, 1, 1, 1, 1), [0]),
        (6, (1.07, 1.07, 1.038, 1, 1, 1), [0, 1]),
        (3, (1.07, 1.07, 1.02, 1, 1, 1), [0, 1]),
    ],
    ids=["one card", "under half of the cards", "beside a healthy card"],
)
def test_a_few_slow_cards_do_not_speak_for_their_host(judge, per_host, paces, slow):
    assert found(judge(at_pace(by_rank(*paces)), noise=0.001, per_host=per_host)) == [("slow_rank", slow)]


def test_the_slowest_of_widely_spread_cards_does_not_throttle(judge):
    assert found(judge(at_pace(by_rank(0.96, 1, 1, 1.03, 1.03, 1.075)), noise=0.001)) == []


def test_input_that_is_far_slower_than_the_ranks_work_is_a_second_cause(judge):
    summary = judge(at_pace(cells(1, 1.2, [2]), fetch=cells(3, 150, [2])))
    assert found(summary) == [("dataloader_stall", [2]), ("slow_rank", [2])]


def test_a_slow_card_and_a_slow_host_are_two_findings(judge_simulated):
    summary = judge_simulated(SMALL.with_fault("slow_device", 1).with_fault("slow_host", 4))
    assert sorted(found(summary)) == [("slow_device", [1]), ("slow_host", [4, 5])]


def test_two_noisy_steps_of_two_ranks_prove_nothing(judge):
    assert found(judge(at_pace(np.array([[1, 1], [1.35, 1.6]])), shape=(2, 2))) == []


@pytest.mark.parametrize("first", [3, 4])
def test_a_card_that_throttles_in_most_steps_is_named_for_those(judge, first):
    (finding,) = judge(at_pace(cells(1, 1.6, [1], slice(first, None))))["findings"]
    assert sorted(finding["steps"]) == list(range(first, STEPS))


def test_a_card_whose_slowness_varies_without_a_break_is_slow_throughout(judge):
    pace = cells(1, [1.16, 1.01, 1.25, 1.08, 1.19, 1.04, 1.22, 1.12, 1.28, 1.06], [1])
    assert found(judge(at_pace(pace), noise=0.02)) == [("slow_rank", [1])]


def test_one_slow_step_of_two_makes_no_slow_card(judge):
    shape = (16, 2)
    assert found(judge(at_pace(cells(1, 1.2, [1], [1], shape=shape)), shape=shape, noise=0.02)) == []


def test_under_uneven_data_plainly_slow_passes_need_no_slow_optimizer(judge):
    pace = cells(1, 1.2, [3]) * np.random.default_rng(1).uniform(0.92, 1.08, (RANKS, STEPS))
    assert ("slow_rank", [3]) in found(judge(training(forward=100 * pace, backward=200 * pace)))


def test_with_even_data_a_whole_pipeline_can_be_slow(judge_simulated):
    job = replace(SMALL, pp=2, microbatches=2).with_fault("slow_device", 1, 0.15)
    assert found(judge_simulated(job.with_fault("slow_device", 5, 0.15))) == [("slow_device", [1, 5])]


def test_under_uneven_data_one_rank_of_a_pipeline_can_have_slow_passes(judge_simulated):
    faults = (Fault("stage_imbalance", (5,), 0.2), Fault("data_imbalance", size=0.08))
    job = replace(SMALL, steps=12, pp=2, microbatches=4, noise=0.005, faults=faults)
    assert ("slow_device", [5]) in found(judge_simulated(job))


def test_a_rank_that_is_always_slow_and_at_times_slower_is_slow_in_every_step(judge):
    (finding,) = judge(at_pace(cells(1, 1.3, [2]) * cells(1, 1.4, [2], [1, 5])), noise=0.002)["findings"][:1]
    assert (finding["kind"], len(finding["steps"])) == ("slow_rank", STEPS)


@pytest.mark.parametrize(("ranks", "advice"), [((2, 3), "Every card of a host"), ((2,), "Check the card's")])
def test_the_advice_is_for_the_host_if_all_of_its_cards_are_slow(judge_simulated, ranks, advice):
    (finding,) = judge_simulated(replace(SMALL, faults=(Fault("slow_device", ranks, 0.3),)))["findings"]
    assert finding["advice"].startswith(advice)


def test_a_slow_ranks_fetching_is_not_held_against_a_late_loader(judge):
    pace = cells(1, 1.4, [2])
    summary = judge(at_pace(pace, fetch=60 * pace + cells(0, 200, [4])))
    assert sorted(found(summary)) == [("dataloader_stall", [4]), ("slow_rank", [2])]


def test_among_many_peers_a_slight_lead_shows_through_more_noise(judge):
    shape = (16, STEPS)
    assert found(judge(at_pace(cells(1, 1.065, [2], shape=shape)), shape=shape, noise=0.035)) == [
        ("slow_rank", [2])
    ]


def test_a_slight_difference_in_each_of_three_noisy_steps_proves_nothing(judge):
    assert found(judge(at_pace(np.array([[1, 1, 1], [1.06, 1.2, 1.1]])), shape=(2, 3))) == []


def test_a_card_without_peers_that_throttles_is_held_against_its_other_steps(judge):
    summary = judge(at_pace(cells(1, 1.2, [1]) * cells(1, 1.5, [1], [2, 6, 7])), {"pp": RANKS})
    assert sorted(found(summary)) == [("slow_rank", [1]), ("stage_imbalance", [1])]
    (finding,) = [each for each in summary["findings"] if each["kind"] == "slow_rank"]
    assert "(+50%), in 3 of 10 steps" in finding["evidence"]


def test_a_task_that_only_one_rank_has_is_found(judge):
    (finding,) = judge([*at_pace(1), Work("logging", cells(0, 12, [0]))], noise=0.001)["findings"]
    assert (finding["ranks"], finding["marker"]) == ([0], "logging")


def test_a_rank_with_less_work_can_stall(judge):
    assert found(judge(at_pace(cells(1, 0.7, [2]) * cells(1, 3, [2], [5])))) == [("stall", [2])]


def test_long_batches_that_hit_one_rank_three_times_by_chance_are_no_slow_card(judge):
    pace = 1 + 0.5 * np.eye(RANKS)[:, [0, 1, 0, 2, 3, 0, 4, 5, 1, 2]]
    assert [kind for kind, _ in found(judge(at_pace(pace)))] == ["data_imbalance"]


def test_a_slow_rank_keeps_its_own_long_batches_when_it_is_cured(judge):
    data = np.random.default_rng(1).uniform(0.7, 1.3, (3, 20))
    pace = cells(1, 1.5, [1], shape=data.shape)

    def job(pace):
        phases = training(forward=100 * pace * data, backward=200 * pace * data, optimizer=20 * pace)
        return judge(phases, shape=data.shape)

    costs = [{each["kind"]: each["cost_percent"] for each in job(pace)["findings"]} for pace in (pace, 1)]
    assert costs[0]["data_imbalance"] == pytest.approx(costs[1]["data_imbalance"], abs=1)


def test_unmarked_late_input_is_a_second_cause_too(judge):
    pace = cells(1, 1.2, [2])
    phases = [Work("", cells(3, 150, [2])), *at_pace(pace)[1:]]
    assert found(judge(phases)) == [("dataloader_stall", [2]), ("slow_rank", [2])]


@pytest.mark.parametrize(("count", "expected"), [(4, [("slow_rank", [2])]), (12, [])])
def test_a_few_numbered_markers_are_compared_one_by_one_and_many_as_one(judge, count, expected):
    phases = [Work(f"save{number}", 20) for number in range(count)]
    phases[0].time = cells(20, 27, [2])
    assert found(judge([Work("forward", 200), *phases, Meet()], noise=0.001)) == expected
