"""The simulated job behaves as a real one must, and its captures hold what the model says."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import mstxan
from mstxan.simulate import FAULT_KINDS, FORMATS, Fault, Job, Names, simulate

PIPELINE = Job(ranks=8, steps=3, tp=2, pp=2, microbatches=3, layers=2, ranks_per_host=2)
jobs = st.builds(
    lambda tp, pp, dp, **rest: Job(ranks=tp * pp * dp, tp=tp, pp=pp, steps=3, **rest),
    tp=st.integers(1, 2),
    pp=st.integers(1, 4),
    dp=st.integers(1, 3),
    microbatches=st.integers(1, 5),
    layers=st.integers(0, 2),
    host_only=st.booleans(),
    collectives=st.sampled_from(["visible", "named", "hidden"]),
    buckets=st.sampled_from([0, 3]),
    batched_sends=st.booleans(),
    experts=st.booleans(),
    seed=st.integers(0, 99),
)


def by_rank(simulation, name, layer):
    rows = simulation.expected()
    return rows[rows["Name"] == name].groupby("Rank")[layer].mean()


@given(jobs, st.sampled_from(FAULT_KINDS))
def test_time_runs_forward_and_all_ranks_keep_pace(job, kind):
    assume(kind != "slow_link" or job.pp > 1)
    simulation = simulate(job.with_fault(kind, job.ranks - 1))
    for stage in simulation.stages:
        streamed = stage.spans[..., stage.spans[0, 0, 2] >= 0]
        assert (stage.spans[:, 1, :2] > stage.spans[:, 0, :2]).all()
        assert (streamed[:, 1, 2] > streamed[:, 0, 2]).all()
        assert (np.diff(streamed[:, 0], axis=1) > 0).all()
    totals = simulation.step_times.sum(axis=1)
    assert totals.max() < 1.15 * totals.min()


def test_a_collective_ends_together_after_its_last_arrival():
    (stage,) = simulate(Job().with_fault("slow_device", 3)).stages
    starts, ends = stage.spans[:, :, 2, [call.group == "dp" for call in stage.calls]].swapaxes(0, 1)
    assert (ends == ends[0]).all()
    assert (starts.argmax(axis=0) == 3).all()


def test_a_fault_leaves_the_noise_alone():
    healthy, faulty = simulate(Job(noise=0.03)), simulate(Job(noise=0.03).with_fault("slow_device", 3, 0.2))
    ratio = by_rank(faulty, "backward", "Device") / by_rank(healthy, "backward", "Device")
    assert ratio.tolist() == pytest.approx([1, 1, 1, 1.2, 1, 1, 1, 1], rel=1e-4)


@pytest.mark.parametrize("kind", FAULT_KINDS)
def test_every_fault_costs_time(kind):
    job = PIPELINE.with_fault(kind, 5)
    assert 3 < simulate(job).cost_percent(job.faults[0]) < 25


@pytest.mark.parametrize(
    "fault",
    [
        Fault("stage_imbalance", (4, 5, 6, 7)),
        Fault("data_imbalance"),
        Fault("data_imbalance", per_microbatch=True),
        Fault("load_imbalance", (1,)),
        Fault("load_imbalance"),
    ],
)
def test_an_imbalance_keeps_the_total_work(fault):
    job = replace(PIPELINE, experts=True, noise=0)
    healthy, faulty = simulate(job), simulate(replace(job, faults=(fault,)))
    totals = [sum(stage.work.sum() for stage in each.stages) for each in (healthy, faulty)]
    assert totals[1] == pytest.approx(totals[0], rel=1e-6)
    assert faulty.step_times.mean() > 1.02 * healthy.step_times.mean()


def test_a_fault_is_priced_without_the_other():
    one = Job().with_fault("slow_device", 2)
    two = one.with_fault("dataloader_stall", 5, 0.5)
    assert simulate(two).cost_percent(one.faults[0]) == simulate(one).cost_percent(one.faults[0]) > 15


def test_a_stall_and_a_step_change_strike_their_steps():
    def slow_steps(fault):
        times = simulate(Job(faults=(fault,))).step_times[fault.ranks[0] if fault.ranks else 0]
        return np.flatnonzero(times > 1.1 * times.min()).tolist()

    assert slow_steps(Fault("stall", (3,), step=2)) == [2]
    assert slow_steps(Fault("step_change", step=7)) == [7, 8, 9]
    assert slow_steps(Fault("step_change", size=0.2, step=6, gradual=True))[-2:] == [8, 9]


def test_a_late_peer_leaves_no_capture(tmp_path):
    simulate(Job(ranks=4, steps=2).with_fault("late_peer", 2)).write(tmp_path)
    assert mstxan.analyze(tmp_path, jobs=1).summary["ranks"] == [0, 1, 3]


def test_a_what_if_multiplies_work_or_transfer():
    job = Job(noise=0, layers=2)
    base = simulate(job)

    def saving(pattern):
        return (base.step_times.mean() - base.what_if(pattern, 0.5).step_times.mean()) / job.work

    assert saving("forward|layer") == pytest.approx(0.31 / 2, abs=1e-3)
    assert saving("layer") == pytest.approx(0.9 * 0.31 / 2, abs=1e-3)
    assert saving("HcclAllreduce") == pytest.approx(0.04 / 2, abs=1e-3)
    assert saving("no such marker") == 0


def test_buckets_hide_all_but_the_last_transfer():
    job = Job(noise=0)
    saved = simulate(job).step_times.mean() - simulate(replace(job, buckets=4)).step_times.mean()
    assert saved / job.work == pytest.approx(0.04 * 3 / 4, abs=1e-3)


@pytest.mark.parametrize("microbatches", [1, 2, 6])
def test_batched_sends_name_no_peer_and_end_on_two_stages_together(microbatches):
    stages = simulate(Job(ranks=4, pp=4, steps=1, microbatches=microbatches, batched_sends=True)).stages
    ends = []
    for stage in stages:
        assert {call.peer for call in stage.calls} == {-1}
        ends += stage.spans[0, 1, 2, [call.name == "HcclBatchSendRecv" for call in stage.calls]].tolist()
    assert set(np.unique(ends, return_counts=True)[1]) == {2}


def test_only_a_slow_host_stops_running_ahead():
    simulation = simulate(Job(ranks_per_host=2).with_fault("slow_host", 2).with_fault("slow_device", 6))
    share = by_rank(simulation, "backward", "Framework") / by_rank(simulation, "backward", "Device")
    assert share[share > 0.95].index.tolist() == [2, 3]
    assert share.drop([2, 3]).max() < 0.4


@pytest.mark.parametrize(("microbatches", "layers", "spans"), [(1, 1, 7), (3, 1, 13), (3, 67, 211)])
def test_spans_a_step(microbatches, layers, spans):
    rows = simulate(Job(ranks=2, steps=2, microbatches=microbatches, layers=layers)).expected()
    assert set(rows.groupby(["Rank", "StepId"])["Calls"].sum()) == {spans}


@pytest.mark.parametrize("bad", [{"tp": 3}, {"steps": 0}, {"faults": (Fault("slow_device", (8,)),)}])
def test_impossible_jobs_are_refused(bad):
    with pytest.raises(ValueError, match="rank"):
        Job(**bad)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("job", "options"),
    [
        (PIPELINE, {"fillers": 500}),
        (replace(PIPELINE, buckets=3, batched_sends=True, experts=True).with_fault("stall"), {"fillers": 1}),
        (replace(PIPELINE, group_info=False), {"plain_enqueue": True}),
        (
            Job(ranks=2, host_only=True, collectives="hidden", names=Names(forward='前向,"x"', layer="层{}")),
            {},
        ),
    ],
)
def test_analysis_recovers_the_model_to_the_nanosecond(tmp_path, format, job, options):
    simulation = simulate(job)
    simulation.write(tmp_path, format, **options)
    found = mstxan.analyze(tmp_path, jobs=1).mark_stats.sort_values(["Name", "Rank", "StepId"])
    expected = simulation.expected(format)
    for column in ("Name", "Rank", "StepId", "Calls"):
        assert found[column].tolist() == expected[column].tolist()
    for layer in ("Framework", "Cann", "Device"):
        np.testing.assert_array_equal((found[f"{layer}Duration(Us)"] * 1000).round(), expected[layer])


def test_ordinary_operators_are_queued_without_displacing_markers(tmp_path):
    simulation = simulate(PIPELINE)
    (database,) = simulation.write(tmp_path / "db", fillers=3000, ranks=[5])
    with closing(sqlite3.connect(database)) as connection:
        rows = pd.read_sql("SELECT * FROM PYTORCH_API JOIN STRING_IDS ON id = name", connection)
        assert connection.execute(
            "SELECT count(*) FROM CANN_API JOIN TASK USING (connectionId)"
        ).fetchone() == (3000,)
    assert isinstance(rows["startNs"][0], str)
    dequeues = rows.loc[rows["value"].str.startswith("Dequeue@"), ["startNs", "endNs"]].astype("int64")
    assert (np.diff(dequeues.sort_values("startNs").to_numpy().ravel()) >= 0).all()

    (trace,) = simulation.write(tmp_path / "trace", "trace", fillers=3000, ranks=[5])
    assert sum(event.get("cat") == "dequeue" for event in json.loads(trace.read_bytes())) == len(dequeues)


@pytest.mark.parametrize("fault", ["slow_device", "slow_host"])
def test_kernels_fill_the_devices_busy_time_and_follow_their_launches(tmp_path, fault):
    simulation = simulate(PIPELINE.with_fault(fault, 0))
    (database,) = simulation.write(tmp_path, fillers=400, ranks=[0])
    query = """
        SELECT TASK.startNs, TASK.endNs, CANN_API.startNs AS launched, value AS op_type
        FROM TASK JOIN COMPUTE_TASK_INFO USING (globalTaskId) JOIN CANN_API USING (connectionId)
        JOIN STRING_IDS ON id = opType ORDER BY 1
    """
    with closing(sqlite3.connect(database)) as connection:
        kernels = pd.read_sql(query, connection)
        (collectives,) = connection.execute("SELECT count(*) FROM COMMUNICATION_OP").fetchone()
    stage = simulation.stages[0]
    assert (kernels["endNs"] - kernels["startNs"]).sum() == pytest.approx(stage.work[0].sum(), rel=0.001)
    assert (np.diff(kernels[["startNs", "endNs"]].to_numpy().ravel()) >= 0).all()
    assert (kernels["launched"] < kernels["startNs"]).all()
    assert {"MatMulV2", "FlashAttentionScore", "ApplyAdamW"} < set(kernels["op_type"])
    assert collectives == sum(bool(call.group) for call in stage.calls)
