"""Runs to compare: simulated captures, and output folders with chosen numbers."""

import json

import numpy as np
import pandas as pd
import pytest

from mstxan.simulate import simulate
from tests.support import read_csv

JITTER = 1 + 0.004 * np.array([0, 1, -1, 2, -2, 0, 1, -1, 2, -2])


def captures(folder, job, format="db"):
    simulate(job).write(folder, format)
    return folder


def saved(folder, step_us, markers=None, *, ranks=2, first_step=1, parents=None):
    """An output folder. `markers` maps a name to its time in each step, NaN where it is absent."""
    folder.mkdir()
    markers = {"forward": np.asarray(step_us) * 0.9} if markers is None else markers
    rows = [
        (name, time, time, time, rank, first_step + step, 1, (parents or {}).get(name, ""))
        for name, times in markers.items()
        for step, time in enumerate(times)
        for rank in range(ranks)
        if not np.isnan(time)
    ]
    layers = [f"{layer}Duration(Us)" for layer in ("Framework", "Cann", "Device")]
    columns = ["Name", *layers, "Rank", "StepId", "Calls", "Parent"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "mark_stats.csv", index=False, float_format="%.3f")
    steps = [(rank, first_step + step, time) for step, time in enumerate(step_us) for rank in range(ranks)]
    table = pd.DataFrame(steps, columns=["Rank", "StepId", "Duration(Us)"])
    table.to_csv(folder / "steps.csv", index=False, float_format="%.3f")
    return folder


def kernel_details(path, kernels, steps=1):
    """A kernel_details.csv in which each step runs `kernels`, a list of (op type, µs), one after another."""
    rows, start = [], 1_700_000_000_000_000.0
    for step in range(steps):
        for op_type, time in kernels:
            time *= JITTER[step]
            rows.append((step + 1, f"aclnn{op_type}_{op_type}", op_type, "AI_CORE", start, time, 0))
            start += round(time) + 2
    columns = [
        "Step Id",
        "Name",
        "Type",
        "Accelerator Core",
        "Start Time(us)",
        "Duration(us)",
        "Wait Time(us)",
    ]
    path.parent.mkdir(exist_ok=True)
    pd.DataFrame(rows, columns=columns).to_csv(path, index=False, float_format="%.3f")
    return path


def log_tokens(folder, step_us, tokens, *, ranks=2):
    rows = [
        (rank, step + 1, time, count)
        for step, (time, count) in enumerate(zip(step_us, tokens, strict=True))
        for rank in range(ranks)
    ]
    table = pd.DataFrame(rows, columns=["Rank", "StepId", "Duration(Us)", "RealTokens"])
    table.to_csv(folder / "training.csv", index=False, float_format="%.1f")


def verdicts(comparison, layer="Device"):
    rows = comparison.markers
    return dict(rows.loc[rows["Layer"] == layer, ["Name", "Verdict"]].to_numpy())


def assert_adds_up(comparison):
    """Both tables of the account add up to each run's step, and no time is negative."""
    step_time = comparison.summary["step_time_us"]
    for table in (comparison.breakdown, comparison.account):
        for side in ("Base", "New"):
            assert table[f"{side}(Us)"].min() >= 0
            assert table[f"{side}(Us)"].sum() == pytest.approx(step_time[side.lower()], abs=0.05)


def results(out):
    return read_csv(out / "compare.csv"), json.loads((out / "compare.json").read_bytes())
