"""A run with too many calls is replayed on a sample of its steps, and says so."""

import pandas as pd
import pytest

import mstxan
from mstxan.analysis.replay import sampling
from mstxan.simulate import Fault, Job, simulate

FAULTS = {
    "slow_device": Fault("slow_device", (5,)),
    "stall": Fault("stall", (2,), size=0.2, step=8),
}


@pytest.fixture(scope="module", params=FAULTS)
def job(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    simulate(Job(ranks=8, tp=2, microbatches=2, faults=(FAULTS[request.param],))).write(folder)
    return folder, mstxan.analyze(folder, what_if="backward=0.5", jobs=1)


def says_sampled(analysis, out):
    analysis.write(out)
    return "a sample of 3 of the 10 steps" in (out / "ticket.md").read_text("utf-8")


def test_a_sample_gives_the_same_cause_cost_and_tables(job, monkeypatch, tmp_path):
    folder, whole = job
    monkeypatch.setattr(sampling, "MOST_REPLAYED_CALLS", 10)
    sampled = mstxan.analyze(folder, what_if="backward=0.5", jobs=1)

    (expected,), (found,) = whole.findings, sampled.findings
    assert (found["kind"], found["ranks"]) == (expected["kind"], expected["ranks"])
    assert found["cost_percent"] == pytest.approx(expected["cost_percent"], abs=1)
    what_if, expected_what_if = (each._diagnosis.what_ifs[0] for each in (sampled, whole))
    assert what_if.step_time == pytest.approx(expected_what_if.step_time, rel=0.02)
    pd.testing.assert_frame_equal(sampled.collectives, whole.collectives)
    pd.testing.assert_frame_equal(sampled.breakdown, whole.breakdown)
    assert says_sampled(sampled, tmp_path / "sampled")
    assert not says_sampled(whole, tmp_path / "whole")


def test_steps_that_are_asked_for_are_all_replayed(job, monkeypatch):
    folder, _ = job
    monkeypatch.setattr(sampling, "MOST_REPLAYED_CALLS", 10)
    (finding,) = mstxan.analyze(folder, steps="11-20", jobs=1).findings
    assert finding["steps_judged"] == 10
