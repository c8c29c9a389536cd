"""A run reduced to its judged steps, and how long the job as a whole took over each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mstxan.analysis.replay.judged_steps import JudgedSteps, line_up_steps
from mstxan.analysis.step_times import timed_steps
from mstxan.model.comparison import Side
from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import LAYERS, NO_STEP, Run
from mstxan.model.table import Floats, Ints, Mask
from mstxan.text import Message, numbers_text


def reduce_run(path: str, run: Run, diagnosis: Diagnosis) -> Side:
    # The replay of a long run sees only a sample of its steps, but all of them are compared.
    unsampled = run if run.sampled_steps is None else replace(run, sampled_steps=None)
    roles = list(filter(None, (line_up_steps(unsampled, role) for role in run.members["role"].unique())))
    steps = _role_steps(run, roles)
    step_of_total = np.full(len(run.totals), NO_STEP)
    member, step = (run.totals[column].to_numpy(np.int64) for column in ("member", "step"))
    for judged in roles:
        # A rank that steps.csv leaves out still has its markers' times.
        untimed = judged.members.index[~judged.members.index.isin(run.breakdown["member"])]
        of_untimed = np.isin(member, untimed) & np.isin(step, judged.labels)
        step_of_total[of_untimed] = step[of_untimed]
        rows, _, position = judged.locate(run.totals)
        step_of_total[rows] = judged.labels[position]
    marks = _marks_by_name(run, step_of_total)
    slowest = marks.groupby(["name", "step"], observed=True)[list(LAYERS)].max()
    return Side(path, run, diagnosis, steps, marks, slowest, list(_left_out(run, roles)))


def job_step_times(durations: Floats, follows: Mask) -> Floats:
    """From each rank's step times (a row a rank): how much later than before the last rank finishes.

    A stall thus counts once, though its culprit has it in one step and the others wait for it in the next.
    `follows` says which steps began as the one before them ended; at any other, all ranks start level.
    """
    typical = pd.DataFrame(durations).median().to_numpy(float)
    is_timed = ~np.isnan(typical)
    filled = np.nan_to_num(np.where(np.isnan(durations), typical, durations))

    step = np.arange(len(typical))
    stretch_start = np.maximum.accumulate(np.where(follows, 0, step))
    closes = filled.cumsum(axis=1)
    opens = closes - filled
    origin = opens[:, stretch_start]
    elapsed = (closes - origin).max(axis=0) - (opens - origin).max(axis=0)
    return np.where(is_timed, elapsed, np.nan)


def turn_times(side: Side, roles: Sequence[str]) -> pd.DataFrame:
    """A column for each of some roles that take turns, and a row for each step that all of them have."""
    timed = side.steps.dropna(subset=["duration"])
    by_role = {role: timed[timed["role"] == role].groupby("step")["duration"].mean() for role in roles}
    table = pd.DataFrame(by_role, dtype=float).dropna()
    if table.empty and len(roles) > 1:
        # The roles number their steps differently, so their turns are paired in order.
        in_order = {role: times.reset_index(drop=True) for role, times in by_role.items()}
        table = pd.DataFrame(in_order, dtype=float).dropna()
    return table


def _role_steps(run: Run, roles: list[JudgedSteps]) -> pd.DataFrame:
    tables = []
    for judged in roles:
        numbers = judged.labels
        follows = np.append(False, np.diff(numbers) == 1) & (not run.captures_as_steps)
        durations = job_step_times(judged.duration, follows)
        tables.append(pd.DataFrame({"role": judged.role, "step": numbers, "duration": durations}))
    if not tables:
        return pd.DataFrame({"role": np.empty(0, object), "step": np.empty(0, int), "duration": np.empty(0)})
    return pd.concat(tables, ignore_index=True)


def _marks_by_name(run: Run, step_of_total: Ints) -> pd.DataFrame:
    totals = run.totals.assign(step=step_of_total)[step_of_total != NO_STEP]
    codes, names = pd.factorize(run.markers["name"])
    name = pd.Series(codes[totals["marker"].to_numpy(int)], totals.index, name="name")
    keys = [name, totals["step"], totals["member"]]
    layers = totals[list(LAYERS)]
    # A sum that lacks one of its parts would make the rank look fast.
    is_incomplete = layers.isna().groupby(keys).any()
    marks: pd.DataFrame = layers.groupby(keys).sum().mask(is_incomplete).reset_index()
    return marks.assign(name=pd.Categorical.from_codes(marks["name"].to_numpy(), pd.Index(names)))


def _left_out(run: Run, roles: list[JudgedSteps]) -> Iterator[Message]:
    timed = timed_steps(run)
    cut: set[int] = set()
    for judged in roles:
        flagged = timed["step"][timed["cut"] & (timed["role"] == judged.role)]
        cut.update(np.setdiff1d(flagged, judged.labels).tolist())
    if cut:
        yield Message("compare.cut_steps", steps=numbers_text(cut))
    if warm_up := [step for judged in roles for step in judged.warm_up]:
        yield Message("compare.warm_up", steps=numbers_text(warm_up))
