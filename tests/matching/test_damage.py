"""Whatever is lost or skewed, the calls that remain match as they did before, or not at all."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mstxan.analysis.matching import match_run
from mstxan.simulate import Job, simulate
from tests.matching import jobs

JOBS = {
    "buckets": Job(ranks=6, steps=6, buckets=4, noise=0.002, clock_offset=0),
    "stages": Job(ranks=8, steps=5, tp=2, pp=2, microbatches=4, clock_offset=0),
    "batches": Job(ranks=8, steps=5, pp=4, microbatches=6, batched_sends=True, noise=0.002, clock_offset=0),
    "experts": Job(ranks=8, steps=4, tp=2, experts=True, microbatches=3, noise=0.05, clock_offset=0),
}
SEEDS = st.integers(0, 2**32)
FEW = settings(max_examples=3)


@pytest.fixture(scope="module", params=JOBS)
def whole(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    simulate(JOBS[request.param]).write(folder)
    run = jobs.loaded(folder)
    return run, match_run(run)


def on_skewed_hosts(run, random, drift=0.0):
    """Two ranks to a host, and each host's clock off by seconds."""
    host = np.arange(len(run.members)) // 2
    offset = random.integers(-5 * 10**9, 5 * 10**9, len(host))[host]
    run = jobs.skewed(run, offset, random.uniform(-drift, drift, len(host))[host])
    return jobs.with_hosts(run, [f"host{number}" for number in host]), offset


def assert_as_before(run, matched, least_share):
    wrong, share = jobs.judged(match_run(run), matched)
    assert wrong == []
    assert share >= least_share


def test_every_call_is_matched_with_calls_that_end_with_it(whole):
    _, run = whole
    assert run.matches["call"].nunique() == len(run.calls)
    assert run.matches["complete"].all()
    ends = run.calls["end"].to_numpy()[run.matches["call"]]
    is_collective = run.calls["operation"].to_numpy()[run.matches["call"]] < jobs.Operation.SEND
    assert (run.matches.assign(end=ends)[is_collective].groupby("match")["end"].nunique() == 1).all()
    assert (run.breakdown["waiting"] <= run.breakdown["communication"]).all()
    assert run.self_times["waiting"].sum() == pytest.approx(run.breakdown["waiting"].sum(), rel=1e-3)


@FEW
@given(seed=SEEDS, names=st.sampled_from(["own", "shared", "none"]))
def test_clocks_that_are_off_change_nothing(whole, seed, names):
    run, matched = whole
    run, offset = on_skewed_hosts(run, np.random.default_rng(seed))
    if names != "own":
        run = jobs.with_hosts(run, "localhost" if names == "shared" else "")
    found = match_run(run)
    assert set(jobs.match_sets(found)) == set(jobs.match_sets(matched))
    assert found.members["clock_offset"].to_numpy() == pytest.approx(offset - offset[0], abs=1000)
    assert found.calls["wait"].to_numpy() == pytest.approx(matched.calls["wait"].to_numpy(), abs=1000)


@FEW
@given(seed=SEEDS)
def test_a_lost_record_costs_only_its_own_call(whole, seed):
    run, matched = whole
    random = np.random.default_rng(seed)
    run, _ = on_skewed_hosts(run, random)
    assert_as_before(jobs.keeping(run, random.random(len(run.calls)) > 0.02), matched, 0.95)


@FEW
@given(seed=SEEDS)
def test_ranks_may_begin_late_and_number_their_steps_apart(whole, seed):
    run, matched = whole
    random = np.random.default_rng(seed)
    run, _ = on_skewed_hosts(run, random)
    member = run.calls["member"].to_numpy()
    missed, renumbered = random.integers(0, 3, (2, len(run.members)))
    run = jobs.with_calls(run, step=10 * (run.calls["step"] + renumbered[member]))
    assert_as_before(
        jobs.keeping(run, run.calls.groupby("member").cumcount() >= missed[member]), matched, 0.95
    )


@FEW
@given(seed=SEEDS)
def test_absent_ranks_leave_the_others_matched_and_are_named(whole, seed):
    run, matched = whole
    random = np.random.default_rng(seed)
    absent, *present = random.permutation(len(run.members)).tolist()
    run = jobs.only_ranks(on_skewed_hosts(run, random)[0], present)
    assert_as_before(run, matched, 0.95)
    assert set(match_run(run).call_groups["absent"]) - {()} == {(absent,)}


def test_drift_is_followed_over_a_long_capture(tmp_path):
    """By the end, the clocks have drifted apart by more than half the time between two calls."""
    simulate(Job(ranks=4, steps=300, buckets=8, work=50e6, clock_offset=0)).write(tmp_path)
    run = jobs.loaded(tmp_path)
    drifting = jobs.skewed(run, [0, 0, 10**9, 10**9], [0, 0, 1.5e-4, 1.5e-4])
    assert 1.5e-4 * np.ptp(run.calls["end"].to_numpy()) > run.calls["end"].diff().median() / 2
    assert_as_before(jobs.with_hosts(drifting, ["a", "a", "b", "b"]), match_run(run), 1)


@pytest.mark.parametrize("whole", ["experts"], indirect=True)
def test_calls_that_name_no_group_find_theirs(whole):
    run, matched = whole
    assert_as_before(jobs.without_group_names(run), matched, 1)


def test_a_gloo_call_whose_only_peer_is_absent_joins_no_other_group(shared):
    run = jobs.loaded(shared / "cases/cpu-jobs/pipeline-bubble")
    partial = jobs.only_ranks(run, [0, 1, 2, 3, 5, 6, 7])
    assert_as_before(partial, match_run(run), 1)
    assert not match_run(partial).members["clock_offset"].any()


@pytest.mark.parametrize("case", ["cpu-jobs/pipeline-bubble", "cpu-jobs/fsdp-uneven", "slow-stage-messages"])
def test_real_jobs_match_alike_on_skewed_hosts(shared, case):
    run = jobs.loaded(shared / "cases" / case)
    matched = match_run(run)
    assert matched.calls["wait"].notna().all()
    skewed, _ = on_skewed_hosts(run, np.random.default_rng(0))
    assert_as_before(skewed, matched, 1)
    assert_as_before(jobs.keeping(skewed, np.arange(len(run.calls)) != 37), matched, 0.95)
