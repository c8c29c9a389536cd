"""What-ifs, the critical path, and the replay against reruns of the simulator."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mstxan
from mstxan.analysis.findings import diagnosis
from mstxan.analysis.replay import engine, measured
from mstxan.analysis.replay.longest_path import CycleError, Dependencies
from mstxan.simulate import Job, simulate
from tests.findings.lockstep import Meet, Work, analyzed, cells, found, training, write_job

CHANGES = {"^backward$": 0.5, "^forward$": 1.5, "Hccl": 3.0}


@pytest.mark.parametrize("kernels", [0, 300])
def test_what_ifs_match_a_rerun(judge_simulated, kernels):
    job = Job(ranks=8, steps=4, tp=2, pp=2, microbatches=4, layers=2, batched_sends=True)
    what_if = [f"{pattern}={factor}" for pattern, factor in CHANGES.items()]
    summary = judge_simulated(job.with_fault("slow_device", 5), kernels, what_if=what_if)
    reruns = [summary["simulation"].what_if(*change).step_times.mean() / 1000 for change in CHANGES.items()]
    assert [each["change"] for each in summary["what_if"]] == what_if
    assert [each["step_time_us"] for each in summary["what_if"]] == pytest.approx(reruns, rel=0.01)
    assert summary["replay_error_percent"] < 0.1


def test_work_off_the_critical_path_saves_nothing(judge):
    phases = [Work("logging", cells(0, 20, [0])), *training(backward=cells(200, 300, [2]))]
    summary = judge(phases, {"what_if": ["logging=0", "backward=0.5", "nothing=2"]})
    assert [each["saving_percent"] for each in summary["what_if"]] == [
        pytest.approx(0, abs=0.2),
        pytest.approx(100 * 150 / summary["step"], abs=0.5),
        None,
    ]
    assert any("--what-if nothing matches no marker" in text for text in summary["unjudged"])
    shares = {each["marker"]: each["percent"] for each in summary["critical_path"]}
    assert shares["backward"] == pytest.approx(100 * 300 / summary["step"], abs=1)
    assert "logging" not in shares


def test_a_long_run_gives_the_same_costs_in_many_windows_and_batches(tmp_path, monkeypatch):
    write_job(tmp_path, [*training(forward=cells(100, 160, [1])), Work("save", cells(0, 900, [3], [3]))])
    whole = analyzed(tmp_path)["findings"]
    monkeypatch.setattr(measured, "_CALLS_PER_WINDOW", 2)
    monkeypatch.setattr(engine, "_CALLS_PER_BATCH", 20)
    pieces = analyzed(tmp_path)["findings"]
    assert [each["kind"] for each in pieces] == ["stall", "slow_rank"]
    assert [each["cost_percent"] for each in pieces] == pytest.approx(
        [each["cost_percent"] for each in whole], abs=1.5
    )


def test_the_fixed_replay_is_as_long_as_a_healthy_run(tmp_path):
    job = Job(ranks=4, ranks_per_host=2, steps=5)
    simulate(job.with_fault("slow_device", 1)).write(tmp_path)
    times = mstxan.analyze(tmp_path, jobs=1)._diagnosis.fixed_times.groupby("member")["replayed"]
    assert times.is_monotonic_increasing.all()
    healthy = simulate(job).step_times.sum(axis=1)
    assert (times.max() - times.min()).tolist() == pytest.approx(healthy.tolist(), rel=0.02)


def test_the_verdict_ignores_what_is_listed(judge):
    phases = training(backward=cells(200, 300, [2]))
    whole, filtered = judge(phases), judge(phases, {"exclude": ["gloo", "backward"]})
    assert (filtered["verdict"], filtered["slowdown"]) == (whole["verdict"], whole["slowdown"])


@given(
    st.integers(1, 12),
    st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11), st.integers(0, 9)), min_size=1),
)
def test_the_longest_path_is_that_of_plain_relaxation(events, edges):
    edges = [(low % events, high % events + events, time) for low, high, time in edges]
    edges += [(high, high + 1, time) for _, high, time in edges if high + 1 < 2 * events]
    sources, targets, durations = np.array(edges).T
    expected = np.zeros(2 * events)
    for source, target, time in sorted(edges):
        expected[target] = max(expected[target], expected[source] + time)
    graph = Dependencies(2 * events, sources, targets)
    times = graph.earliest_times(np.zeros(2 * events), durations[:, None].astype(float))[:, 0]
    assert times.tolist() == expected.tolist()
    critical = graph.critical_edges(times, durations.astype(float), np.array([times.argmax()]))
    assert durations[critical].sum() == times.max()


def test_events_that_wait_for_each_other_are_refused():
    with pytest.raises(CycleError):
        Dependencies(3, np.array([0, 1, 2]), np.array([1, 2, 1]))


@settings(max_examples=20)
@given(st.integers(0, 2**32))
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_job_gets_a_well_formed_verdict(tmp_path_factory, seed):
    random = np.random.default_rng(seed)
    shape = (int(random.choice([1, 2, 3, 5])), int(random.choice([1, 2, 3, 7])))

    def times():
        time = random.choice([0.001, 1, 100]) * random.lognormal(0, random.choice([0, 0.02, 1]), shape)
        return time * np.where(
            random.random((shape[0], random.choice([1, shape[1]]))) < 0.2, random.choice([0, 9]), 1
        )

    names = ["dataloader", "forward", "backward", "experts", "recv", "甲", ""]
    operations = ["all_reduce", "all_to_all", ""]
    phases = [Work("forward", 1)] + [
        Work(random.choice(names), times())
        if random.random() < 0.7
        else Meet(random.choice(operations), times())
        for _ in range(random.integers(1, 7))
    ]
    folder = tmp_path_factory.mktemp("job")
    write_job(folder, phases, shape, absent=[1] if random.random() < 0.3 else [])
    summary = analyzed(folder, what_if="forward=0.5")
    assert summary["slowdown"] is None or 1 <= summary["slowdown"] < 100
    for finding in summary["findings"]:
        assert 1 <= finding["cost_percent"] < 100
        assert 0 < finding["steps_affected"] == len(finding["steps"]) <= finding["steps_judged"]
        assert not re.search(r"\b(nan|inf)\b", finding["text"])
    assert all(ranks == sorted(set(ranks)) != [] for _, ranks in found(summary))


def test_a_replay_that_misses_the_step_gives_way_to_the_rough_rule(judge, monkeypatch):
    monkeypatch.setattr(diagnosis, "_LARGEST_REPLAY_ERROR", -1)
    summary = judge(training(forward=cells(100, 160, [1])))
    assert (found(summary), summary["rough"]) == ([("slow_rank", [1])], True)
    assert "does not reproduce the measured steps" in summary["unjudged"][0]
