"""Step time, work and waiting, as the report draws them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mstxan.analysis.step_times import whole_steps
from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import Run
from mstxan.write.report.limits import peaks

MEASURES = ("duration", "work", "wait")
_MOST_TREND_POINTS = 10_000


def member_steps(run: Run, diagnosis: Diagnosis) -> pd.DataFrame:
    """A row per member and step: member, step, cut, duration, work, wait, uncovered."""
    table = {name: run.steps[name].to_numpy() for name in ("member", "step", "cut", "duration")}
    own, judged = (
        pd.Index(rows["step"].to_numpy(np.int64) * len(run.members) + rows["member"].to_numpy(np.int64))
        for rows in (run.steps, diagnosis.activity)
    )
    # A step that was not judged gets row -1, which is the blank appended here.
    rows = judged.get_indexer(own)
    for name in ("work", "wait", "uncovered"):
        table[name] = np.append(diagnosis.activity[name].to_numpy(float), np.nan)[rows]
    return pd.DataFrame(table)


def member_means(run: Run, table: pd.DataFrame) -> pd.DataFrame:
    """A row per member: the means over its whole steps of duration, work, wait and uncovered."""
    means = whole_steps(table).groupby("member")[[*MEASURES, "uncovered"]].mean()
    return means.reindex(range(len(run.members)))


def step_trend(run: Run, roles: list[str]) -> tuple[dict[str, NDArray[Any]], bool]:
    """Each role's least, median and greatest time in each step; and whether steps were left out."""
    steps = run.steps[run.steps["duration"].notna()]
    role = pd.Index(roles, dtype=object).get_indexer(pd.Index(run.members["role"]))[
        steps["member"].to_numpy(int)
    ]
    groups = steps.groupby([role, steps["step"].to_numpy()])
    longest = groups["duration"].max()
    columns = {
        "role": longest.index.get_level_values(0),
        "step": longest.index.get_level_values(1),
        "min": groups["duration"].min(),
        "median": groups["duration"].median(),
        "max": longest,
        "cut": groups["cut"].any(),
    }
    kept = peaks(longest, _MOST_TREND_POINTS)
    return {name: np.asarray(values, float)[kept] for name, values in columns.items()}, len(kept) < len(
        longest
    )
