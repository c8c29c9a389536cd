"""A slow host catches up whenever its device waits, so another cause can hide it."""

from dataclasses import replace

import pytest

from mstxan.simulate import Fault, Job
from tests.findings.lockstep import found

JOB = Job(ranks=8, ranks_per_host=2, steps=6, tp=2, microbatches=4, noise=0.005)


def costs(summary):
    return {finding["kind"]: finding["cost_percent"] for finding in summary["findings"]}


def test_it_is_priced_by_its_launching_although_pauses_let_it_catch_up(judge_simulated):
    summary = judge_simulated(JOB.with_fault("slow_host", 4, 0.25).with_fault("gc_pause", size=0.25))
    assert ("slow_host", [4, 5]) in found(summary)
    assert costs(summary)["slow_host"] == pytest.approx(summary["truth"][0], abs=1.5)


@pytest.mark.parametrize("kernels", [0, 200])
def test_its_rank_that_waits_for_a_slow_group_is_named_too(judge_simulated, kernels):
    job = (
        replace(JOB, microbatches=16).with_fault("slow_host", 4, 0.45).with_fault("slow_collective", 1, 0.35)
    )
    summary = judge_simulated(job, kernels)
    assert sorted(found(summary)) == [("slow_collective", [1, 3, 5, 7]), ("slow_host", [4, 5])]
    expected = dict(zip(("slow_host", "slow_collective"), summary["truth"], strict=True))
    assert costs(summary) == pytest.approx(expected, abs=2)


def test_it_does_not_hide_a_hot_expert(judge_simulated):
    faults = (Fault("slow_host", (6, 7), 0.35), Fault("load_imbalance", (), 0.12))
    summary = judge_simulated(replace(JOB, microbatches=8, experts=True, faults=faults))
    expected = dict(zip(("slow_host", "load_imbalance"), summary["truth"], strict=True))
    assert costs(summary) == pytest.approx(expected, abs=2)
    assert ("slow_host", [6, 7]) in found(summary)


def test_one_that_is_a_whole_stage_does_not_hide_a_heavy_stage(judge_simulated):
    job = replace(JOB, tp=1, pp=4, microbatches=8)
    summary = judge_simulated(job.with_fault("slow_host", 4, 0.6).with_fault("stage_imbalance", 6, 0.15))
    assert found(summary) == [("slow_host", [4, 5]), ("stage_imbalance", [6, 7])]


def test_a_long_pause_in_every_step_is_no_slow_host(judge_simulated):
    faults = (Fault("gc_pause", (0,), 0.8), Fault("slow_host", (4, 5), 0.3))
    assert found(judge_simulated(replace(JOB, faults=faults))) == [("gc_pause", [0]), ("slow_host", [4, 5])]


def test_one_that_barely_falls_behind_is_found(judge_simulated):
    assert found(judge_simulated(JOB.with_fault("slow_host", 4, 0.05))) == [("slow_host", [4, 5])]


def test_it_does_not_hide_a_slightly_slow_card(judge_simulated):
    job = replace(JOB, noise=0.002).with_fault("slow_host", 4, 0.4).with_fault("slow_device", 1, 0.065)
    assert found(judge_simulated(job)) == [("slow_host", [4, 5]), ("slow_device", [1])]


def test_one_that_fills_a_stage_is_found_beside_a_heavier_stage(judge_simulated):
    job = replace(JOB, tp=1, pp=4, microbatches=8)
    summary = judge_simulated(job.with_fault("slow_host", 4, 0.12).with_fault("stage_imbalance", 6, 0.5))
    assert found(summary) == [("stage_imbalance", [6, 7]), ("slow_host", [4, 5])]


def test_one_that_fills_a_stage_does_not_hide_the_other_stages_hot_experts(judge_simulated):
    faults = (Fault("slow_host", (0, 1, 2, 3), 0.32), Fault("load_imbalance", (), 0.16))
    job = replace(JOB, ranks=12, ranks_per_host=4, tp=1, pp=3, experts=True, faults=faults)
    summary = judge_simulated(job)
    assert costs(summary)["load_imbalance"] == pytest.approx(summary["truth"][1], abs=2)
    assert costs(summary)["slow_host"] == pytest.approx(summary["truth"][0], abs=2)


@pytest.mark.parametrize(("change", "factor"), [("Hccl", 0.5), ("backward", 1.5)])
def test_one_that_launches_under_a_slow_link_bounds_the_what_ifs(judge_simulated, change, factor):
    faults = (Fault("slow_collective", (0, 1, 2, 3), 0.45), Fault("slow_host", (2, 3), 0.5))
    summary = judge_simulated(replace(JOB, tp=4, microbatches=8, faults=faults), what_if=f"{change}={factor}")
    assert sorted(found(summary)) == [("slow_collective", [0, 1, 2, 3]), ("slow_host", [2, 3])]
    assert costs(summary)["slow_host"] == pytest.approx(summary["truth"][1], abs=1.5)
    rerun = summary["simulation"].what_if(change, factor).step_times.mean() / 1000
    assert summary["what_if"][0]["step_time_us"] == pytest.approx(rerun, rel=0.02)


def test_where_all_hosts_are_slow_a_heavy_stage_is_still_a_heavy_stage(judge_simulated):
    faults = (Fault("slow_host", tuple(range(8)), 0.3), Fault("stage_imbalance", (6, 7), 0.4))
    job = replace(JOB, tp=1, pp=4, faults=faults)
    assert found(judge_simulated(job, 200)) == [("stage_imbalance", [6, 7])]


@pytest.mark.parametrize(
    "layout", [{"steps": 1, "tp": 1, "pp": 4}, {"steps": 2}], ids=["a stage", "among peers"]
)
def test_a_step_or_two_do_not_show_a_slightly_slow_one(judge_simulated, layout):
    size = 0.15 if "pp" in layout else 0.04
    assert found(judge_simulated(replace(JOB, **layout).with_fault("slow_host", 4, size))) == []


def test_it_is_no_slow_card_although_its_device_waits_long_for_one(judge_simulated):
    job = replace(JOB, experts=True).with_fault("slow_device", 0, 0.9).with_fault("slow_host", 4, 0.2)
    assert found(judge_simulated(job)) == [("slow_device", [0]), ("slow_host", [4, 5])]


def test_it_is_not_charged_for_its_uneven_data(judge_simulated):
    job = replace(JOB, ranks_per_host=4, ranks=16, steps=10, tp=1, microbatches=2)
    summary = judge_simulated(job.with_fault("slow_host", 4, 0.6).with_fault("data_imbalance", size=0.3))
    assert costs(summary)["slow_host"] == pytest.approx(summary["truth"][0], abs=3)


@pytest.mark.parametrize("slow_card", [0, 0.3])
def test_one_that_fills_a_stage_is_cured_to_the_other_stages_pace(judge_simulated, slow_card):
    job = replace(JOB, tp=1, pp=2, ranks_per_host=4, experts=True).with_fault("slow_host", 4, 0.5)
    summary = judge_simulated(job.with_fault("slow_device", 1, slow_card))
    assert found(summary)[0] == ("slow_host", [4, 5, 6, 7])
    measured = [costs(summary).get(kind, 0) for kind in ("slow_host", "slow_device")]
    assert measured == pytest.approx(summary["truth"], abs=1.5)


def test_a_stage_that_is_slow_on_several_machines_runs_other_code(judge_simulated):
    job = replace(JOB, tp=1, pp=2, faults=(Fault("slow_host", (4, 5, 6, 7), 0.4),))
    assert found(judge_simulated(job)) == [("stage_imbalance", [4, 5, 6, 7])]


@pytest.mark.parametrize("layout", [{}, {"tp": 1, "pp": 2, "batched_sends": True}], ids=["flat", "pipeline"])
@pytest.mark.parametrize("factor", [0.5, 1.5])
def test_it_goes_on_launching_under_its_calls_in_a_what_if(judge_simulated, layout, factor):
    job = replace(JOB, experts=True, **layout).with_fault("slow_host", 4, 0.3)
    summary = judge_simulated(job, what_if=f"Hccl={factor}")
    rerun = summary["simulation"].what_if("Hccl", factor).step_times.mean() / 1000
    assert summary["what_if"][0]["step_time_us"] == pytest.approx(rerun, rel=0.005)


def test_it_goes_on_launching_while_a_slow_card_keeps_it_waiting_in_a_what_if(judge_simulated):
    job = replace(JOB, tp=1, experts=True).with_fault("slow_host", 4, 0.3).with_fault("slow_device", 0, 0.35)
    summary = judge_simulated(job, what_if="Hccl=0.5")
    rerun = summary["simulation"].what_if("Hccl", 0.5).step_times.mean() / 1000
    assert list(costs(summary).values()) == pytest.approx(sorted(summary["truth"], reverse=True), abs=1.5)
    assert summary["what_if"][0]["step_time_us"] == pytest.approx(rerun, rel=0.005)


def test_a_slight_one_is_not_charged_for_its_peers_noise(judge_simulated):
    job = Job(ranks=16, ranks_per_host=4, steps=12, tp=4, microbatches=4, layers=0, noise=0.05, spread=0.04)
    summary = judge_simulated(job.with_fault("slow_host", 12, 0.15))
    assert list(costs(summary).values()) == pytest.approx(summary["truth"], abs=0.7)


def test_its_input_is_given_as_it_was_measured(judge_simulated):
    job = JOB.with_fault("dataloader_stall", 4, 0.3).with_fault("slow_host", 4, 0.3)
    findings = judge_simulated(job.with_fault("gc_pause", size=0.25))["findings"]
    assert "Getting input takes 92.0 ms" in findings[0]["evidence"]
