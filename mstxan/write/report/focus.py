"""Where a finding is best seen: the ranks and the step that its links point at."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mstxan.model.diagnosis import Diagnosis, Finding
from mstxan.model.run import Run
from mstxan.write.report.rank_steps import member_steps

_PASSING_KINDS = ("gc_pause", "stall", "data_imbalance", "load_imbalance")
"""These may strike other ranks in other steps, so that means over the steps hide them."""
_NEAR_WORST = 0.8
"""Ranks whose excess is this share of the worst were hit together, as the members of a tensor group are."""
_MOST_RUNS = 200


@dataclass(frozen=True)
class Focus:
    ranks: list[list[int]]
    """The first and last of each run of ranks. Of a passing cause, those that it hit in `step`."""
    step: int | None
    """The worst step."""
    passing: bool
    """The cause shows in some steps alone."""


def finding_focus(finding: Finding, run: Run, diagnosis: Diagnosis) -> Focus:
    step = finding.steps[0] if finding.steps else None
    if finding.kind == "step_change":
        return Focus([], min(finding.steps, default=None), passing=False)
    in_few_steps = 2 * finding.steps_affected < finding.steps_judged
    lasting = Focus(_runs(finding.ranks), step, passing=False)
    if finding.kind in ("slow_collective", "late_peer"):
        return Focus(lasting.ranks, step, passing=in_few_steps and step is not None)
    moves = finding.kind in _PASSING_KINDS and len(finding.ranks) != 1
    if not moves and not in_few_steps:
        return lasting

    excess = _excess_time(finding, run, member_steps(run, diagnosis))
    if step is None and len(excess):
        step = int(excess["step"].to_numpy()[excess["excess"].argmax()])
    in_step = excess[excess["step"] == step]
    if in_step.empty:
        return lasting
    hit = in_step["excess"] >= _NEAR_WORST * in_step["excess"].max()
    return Focus(_runs(in_step["rank"][hit].tolist()) or lasting.ranks, step, passing=True)


def _excess_time(finding: Finding, run: Run, steps: pd.DataFrame) -> pd.DataFrame:
    """For the finding's ranks: rank, step, and the own time in excess of that rank's median."""
    members = run.members
    named = members["role"] == finding.role
    if finding.ranks:
        named &= members["rank"].isin(finding.ranks)
    member = steps["member"].to_numpy()
    rows = steps[named.to_numpy()[member] & steps["judged"] & steps["own"].notna()]
    usual = rows.groupby("member")["own"].transform("median")
    rank = members["rank"].to_numpy()[rows["member"].to_numpy()]
    return pd.DataFrame({"rank": rank, "step": rows["step"], "excess": rows["own"] - usual})


def _runs(ranks: list[int]) -> list[list[int]]:
    if not ranks:
        return []
    ordered = np.unique(ranks)
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1)
    return [[int(run[0]), int(run[-1])] for run in runs[:_MOST_RUNS]]
