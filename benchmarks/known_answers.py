"""Checks of an output folder against answers that are known beforehand."""

import gzip
import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
from repeat_real import KINETO_SAMPLE, OUTPUT

import mstxan

NS_PER_US = 1000
LARGEST_COST_ERROR = 2
"""In points of a percent."""


def query(file, sql):
    with closing(sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)) as database:
        return pd.read_sql(sql, database)


def assert_same_times(microseconds, nanoseconds):
    np.testing.assert_array_equal(np.rint(np.asarray(microseconds) * NS_PER_US), np.rint(nanoseconds))


def check_markers(out, expected):
    """Every cell of mark_stats.csv, against the simulator's own timestamps."""
    got = pd.read_csv(out / "mark_stats.csv", low_memory=False)
    for key in ("Name", "Rank", "StepId", "Calls"):
        assert (got[key].to_numpy() == expected[key].to_numpy()).all(), key
    for layer in ("Framework", "Cann", "Device"):
        assert_same_times(got[f"{layer}Duration(Us)"], expected[layer])


def check_diagnosis(out, simulation, calls):
    """All `calls` were matched, and replay gives the one planted fault the cost that a rerun shows."""
    collectives = pd.read_csv(out / "collectives.csv")
    assert collectives["Calls"].sum() == calls
    assert collectives["Waiting(Us)"].notna().all()
    summary = json.loads((out / "summary.json").read_text("utf-8"))
    (fault,) = simulation.job.faults
    (finding,) = summary["findings"]
    assert (finding["kind"], tuple(finding["ranks"])) == (fault.finding_kind, fault.ranks)
    assert abs(finding["cost_percent"] - simulation.cost_percent(fault)) <= LARGEST_COST_ERROR
    if finding["steps_judged"] < simulation.job.steps:
        assert any("sample" in reason for reason in summary["unjudged"])


def check_ascend_steps(out, captures, ranks, steps):
    """Each step's parts against torch_npu's own step table, and each operator against a plain query."""
    got = pd.read_csv(out / "breakdown.csv")
    assert len(got) == ranks * steps
    kernel_times = []
    for rank in range(ranks):
        folder = captures / f"rank{rank}_ascend_pt" / OUTPUT
        own, stated = got[got["Rank"] == rank], query(folder / "analysis.db", "SELECT * FROM StepTraceTime")
        columns = {"Compute": "computing", "Communication": "communication_not_overlapped"}
        for ours, theirs in (columns | {"Overlapped": "overlapped"}).items():
            assert_same_times(own[f"{ours}(Us)"], stated[theirs] * NS_PER_US)
        kernel_times.append(
            query(
                folder / f"ascend_pytorch_profiler_{rank}.db",
                "SELECT value AS operator, sum(endNs - startNs) AS time FROM TASK"
                " JOIN COMPUTE_TASK_INFO USING (globalTaskId) JOIN STRING_IDS ON id = opType GROUP BY value",
            )
        )
    expected = pd.concat(kernel_times).groupby("operator")["time"].sum()
    operators = pd.read_csv(out / "operators.csv").groupby("Operator")["Total(Us)"].sum()
    assert list(operators.index) == list(expected.index)
    assert_same_times(operators, expected)


def check_repeats(out, sample, repeats):
    """Each rank's steps all equal the sample's one step, as mstxan itself reads that."""
    got, once = pd.read_csv(out / "breakdown.csv"), mstxan.analyze(sample).breakdown
    for part in ("Compute", "Communication", "Overlapped"):
        assert_same_times(got[f"{part}(Us)"], once[f"{part}(Us)"].repeat(repeats) * NS_PER_US)


def check_kineto_steps(out, samples, repeats):
    """The kernels' count, their sum and the time that they cover, against the sample's own events."""
    events = json.loads(gzip.decompress((samples / KINETO_SAMPLE).read_bytes()))["traceEvents"]
    kernels = [
        (round(event["ts"] * NS_PER_US), round(event["dur"] * NS_PER_US))
        for event in events
        if event.get("cat") == "kernel" and not event["name"].startswith("nccl")
    ]
    covered = latest_end = 0
    for start, duration in sorted(kernels):
        covered += max(start + duration - max(start, latest_end), 0)
        latest_end = max(latest_end, start + duration)

    operators = pd.read_csv(out / "operators.csv")
    assert operators["Calls"].sum() == repeats * len(kernels)
    assert_same_times(operators["Total(Us)"].sum(), repeats * sum(duration for _, duration in kernels))
    assert_same_times(pd.read_csv(out / "breakdown.csv")["Compute(Us)"].sum(), repeats * covered)
