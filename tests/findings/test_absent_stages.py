"""An absent rank whose delay is covered by another in its pipeline shows in the first micro-batch."""

import re
from dataclasses import replace

import pytest

from mstxan.simulate import Job
from tests.findings.lockstep import found, kinds

JOB = Job(ranks=8, steps=6, pp=4, microbatches=8, noise=0.003)
"""Ranks 1, 3, 5 and 7 are one pipeline."""


def costs(summary):
    return [finding["cost_percent"] for finding in summary["findings"]]


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("absent", [1, 3, 7], ids=["first", "middle", "last"])
def test_it_is_found_and_priced_behind_a_slower_card(judge_simulated, batched, absent):
    job = replace(JOB, batched_sends=batched).with_fault("slow_device", 5, 0.6)
    summary = judge_simulated(job.with_fault("late_peer", absent, 0.25))
    assert found(summary) == [("slow_device", [5]), ("late_peer", [absent])]
    percent = re.search(r"first micro-batch takes .*?\(\+(\d+)%\)", summary["findings"][1]["evidence"])[1]
    # The first stage's step also opens late, after its own slow optimizer.
    assert int(percent) == (pytest.approx(57, abs=6) if absent == 1 else pytest.approx(25, abs=4))
    assert costs(summary) == pytest.approx(summary["truth"], abs=3)


def test_a_first_stage_that_fetches_slowly_is_not_taken_to_be_slow_throughout(judge_simulated):
    job = JOB.with_fault("slow_device", 5, 1.5).with_fault("dataloader_stall", 1, 0.2)
    summary = judge_simulated(job.with_fault("late_peer", 1, 0))
    assert found(summary) == [("slow_device", [5]), ("late_peer", [1])]
    assert costs(summary)[1] < costs(summary)[0] / 2


def test_a_slightly_slow_card_is_not_charged_for_the_late_rank_of_its_pipeline(judge_simulated):
    summary = judge_simulated(JOB.with_fault("late_peer", 3, 0.6).with_fault("slow_device", 7, 0.15))
    assert found(summary) == [("late_peer", [3]), ("slow_device", [7])]
    assert costs(summary) == pytest.approx(summary["truth"], abs=3)


def test_a_pipeline_that_lacks_two_ranks_is_late_as_a_whole(judge_simulated):
    job = JOB.with_fault("late_peer", 3, 0.4).with_fault("late_peer", 5, 0)
    ((kind, ranks),) = found(judge_simulated(job))
    assert kind == "late_peer"
    assert 3 in ranks


def test_a_healthy_first_stage_is_not_blamed_when_another_pipeline_opens_late(judge_simulated):
    job = JOB.with_fault("slow_device", 2, 0.4).with_fault("late_peer", 1, 0)
    assert found(judge_simulated(job)) == [("slow_device", [2])]


def test_a_whole_stage_that_is_absent_has_no_peer_to_be_held_against(judge_simulated):
    assert found(judge_simulated(JOB, ranks="0-5")) == []


def test_it_is_found_in_a_light_stage_although_a_heavy_one_covers_the_waits_for_it(judge_simulated):
    job = replace(JOB, pp=2, microbatches=4).with_fault("stage_imbalance", 0, 0.5)
    summary = judge_simulated(job.with_fault("late_peer", 6, 0.18))
    assert found(summary) == [("late_peer", [6]), ("stage_imbalance", [0, 1, 2, 3])]
    assert costs(summary) == pytest.approx(summary["truth"][::-1], abs=2)


def test_uneven_data_is_not_charged_for_the_late_rank_of_a_pipeline(judge_simulated):
    job = replace(JOB, pp=2, steps=10, seed=1).with_fault("late_peer", 1, 0.6)
    summary = judge_simulated(job.with_fault("data_imbalance", size=0.2))
    assert kinds(summary) == ["late_peer", "data_imbalance"]
    assert costs(summary)[1] == pytest.approx(summary["truth"][1], abs=3)


@pytest.mark.parametrize(("ranks", "slow", "pace"), [(8, 5, 0), (8, 5, 0.25), (4, 1, 0)])
def test_the_slowdown_is_about_what_a_capture_of_every_rank_gives(judge_simulated, ranks, slow, pace):
    job = replace(JOB, ranks=ranks).with_fault("slow_device", slow, 0.6)
    whole = judge_simulated(job.with_fault("slow_rank", 3, pace))
    partial = judge_simulated(job.with_fault("late_peer", 3, pace))
    assert partial["slowdown"] == pytest.approx(whole["slowdown"], rel=0.06)


def test_a_pipeline_that_lacks_two_healthy_ranks_blames_neither(judge_simulated):
    job = JOB.with_fault("late_peer", 1, 0).with_fault("late_peer", 5, 0)
    assert found(judge_simulated(job.with_fault("slow_device", 2, 0.4))) == [("slow_device", [2])]


def test_a_pipeline_that_ends_late_now_and_then_is_not_waiting_for_it(judge_simulated):
    job = replace(JOB, steps=10).with_fault("data_imbalance", size=0.5)
    assert kinds(judge_simulated(job.with_fault("late_peer", 1, 0))) == ["data_imbalance"]


def test_a_lone_cause_is_charged_for_the_waits_that_it_passes_on(judge_simulated):
    job = replace(JOB, steps=10, pp=2).with_fault("data_imbalance", size=0.5)
    summary = judge_simulated(job.with_fault("late_peer", 1, 0))
    assert costs(summary) == pytest.approx(summary["truth"][:1], abs=1.5)


def test_a_change_of_the_whole_job_does_not_excuse_it(judge_simulated):
    job = replace(JOB, pp=2, steps=10).with_fault("step_change", size=0.3)
    summary = judge_simulated(job.with_fault("late_peer", 3, 0.3))
    assert kinds(summary) == ["late_peer", "step_change"]
    assert "With every captured member there" in summary["findings"][0]["evidence"]
