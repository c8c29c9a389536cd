"""Real processes and real captures, with their planted or published answers."""

import pytest

from tests.findings.lockstep import analyzed, found

ALL = [0, 1, 2, 3]
PLANTED = {
    "ddp-healthy": ([], None),
    "ddp-marked-healthy": ([], None),
    "ddp-stall": ([("stall", [0], 23)], None),
    "ddp-slow-input": ([], ("input", 39)),
    "ddp-marked-uneven": ([("data_imbalance", ALL, 14)], None),
    "ddp-marked-slow-backward": ([("slow_rank", [2], 20)], None),
    "ddp-marked-slows-down": ([("step_change", ALL, 20)], None),
    "fsdp-uneven": ([("data_imbalance", ALL, 9)], None),
    "fsdp-slow-rank": ([("slow_rank", [2], 14)], None),
    "fsdp-two-faults": ([("dataloader_stall", [1], 15), ("slow_rank", [2], 15)], None),
    "pipeline-bubble": ([], ("bubble", 36)),
}
POINTS = 5
"""These jobs shared their cores with other load, so their true costs are known only so well."""


@pytest.mark.parametrize("job", PLANTED)
def test_each_cpu_job_gets_its_planted_answer(shared, job):
    causes, bottleneck = PLANTED[job]
    summary = analyzed(shared / "cases/cpu-jobs" / job)
    findings = sorted((each["kind"], each["ranks"], each["cost_percent"]) for each in summary["findings"])
    assert findings == [(kind, ranks, pytest.approx(cost, abs=POINTS)) for kind, ranks, cost in causes]
    if bottleneck:
        top = summary["bottlenecks"][0]
        assert (top["kind"], top["percent"]) == (bottleneck[0], pytest.approx(bottleneck[1], abs=POINTS))


def test_the_megatron_job_with_its_messages(shared):
    summary = analyzed(shared / "cases/slow-stage-messages")
    (finding,) = summary["findings"]
    assert (finding["kind"], finding["ranks"], summary["rough"]) == ("stage_imbalance", [6, 7], False)
    assert summary["slowdown"] == pytest.approx(1.179, rel=0.03)
    assert 12 <= finding["cost_percent"] <= 16


def test_the_megatron_job_with_only_named_markers(shared):
    summary = analyzed(shared / "cases/slow-stage")
    (finding,) = summary["findings"]
    assert (finding["kind"], finding["ranks"], summary["rough"]) == ("stage_imbalance", [6, 7], True)
    assert finding["cost_percent"] <= 100 * (1 - 1 / summary["slowdown"])
    assert summary["verdict"].startswith("Pipeline stage 3")


def test_two_of_eight_ranks_name_the_peer_that_they_wait_for(shared):
    summary = analyzed(shared / "samples/ddp-db")
    assert [(each["kind"], each["ranks"]) for each in summary["findings"]] == [("late_peer", [6])]
    assert summary["verdict"].startswith("The job waits for rank 6")


def test_one_host_bound_step_of_eight_ranks_blames_no_card(shared):
    assert analyzed(shared / "samples/gpu/dlrm-8-ranks")["findings"] == []


def test_a_heavy_stage_of_which_one_rank_was_captured(shared):
    summary = analyzed(shared / "cases/slow-stage-messages", ranks="0-6")
    (finding,) = [each for each in summary["findings"] if each["kind"] == "stage_imbalance"]
    assert (finding["ranks"], finding["cost_percent"]) == ([6], pytest.approx(14, abs=3))


def test_one_long_call_of_a_lone_rank_blames_no_absent_one(shared):
    summary = analyzed(shared / "samples/gpu/side-streams")
    assert found(summary) == []
    assert "no data from ranks 1-15" in summary["verdict"]


def test_a_change_by_nothing_saves_nothing_in_a_real_host_bound_job(shared):
    (what_if,) = analyzed(shared / "samples/gpu/dlrm-8-ranks", what_if=".=1")["what_if"]
    assert what_if["saving_percent"] == 0
