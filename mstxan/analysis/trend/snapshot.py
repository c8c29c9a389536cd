"""The little that a trend keeps of each run, so that many large runs fit in memory."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from mstxan.analysis.comparison.account import step_account
from mstxan.analysis.comparison.difference import Analysed
from mstxan.analysis.comparison.finding_changes import Verdict
from mstxan.analysis.comparison.footing import Estimator, has_only_totals
from mstxan.analysis.comparison.jobs import role_sets
from mstxan.analysis.comparison.names import has_vendor_names
from mstxan.analysis.comparison.on_busiest import busiest_times
from mstxan.analysis.comparison.on_path import path_times, role_path
from mstxan.analysis.comparison.setting_changes import Configuration
from mstxan.analysis.comparison.side import reduce_run, turn_times
from mstxan.analysis.time_shares import mean_step
from mstxan.errors import Problem
from mstxan.model.comparison import ACCOUNT_PARTS, Side


@dataclass(frozen=True)
class JobSnapshot:
    roles: list[str]
    ranks: int
    steps: int
    step_time: float
    parts: dict[str, float]
    """The mean rank's step, as each of ACCOUNT_PARTS; NaN for those that were not measured."""
    on_path: pd.DataFrame | None
    """The account by name along the critical path, if there is one."""
    on_busiest: pd.DataFrame
    """The account from totals alone, which every kind of input can give."""

    @property
    def marked_time(self) -> float:
        return float(self.on_busiest.to_numpy().sum()) or math.nan


@dataclass(frozen=True)
class Snapshot:
    path: str
    jobs: dict[str, JobSnapshot]
    """By `JobHistory.roles`."""
    verdict: Verdict
    configuration: Configuration
    members: pd.DataFrame
    """role, rank, host, device."""
    has_vendor_names: bool
    simulated: bool
    inputs: list[Path]
    problems: list[Problem]


def take_snapshot(analysed: Analysed, estimate: Estimator) -> Snapshot:
    run = analysed.run
    side = reduce_run(analysed.path, run, analysed.diagnosis)
    from_totals = side
    if len(run.totals) and not has_only_totals(run):
        from_totals = replace(side, run=replace(run, self_times=estimate(run).self_times))
    sets = role_sets(list(run.members["role"].unique()), [run])
    return Snapshot(
        path=analysed.path,
        jobs={", ".join(roles) if len(sets) > 1 else "": _job(side, from_totals, roles) for roles in sets},
        verdict=Verdict.of(side),
        configuration=Configuration.of(run),
        members=run.members[["role", "rank", "host", "device"]],
        has_vendor_names=has_vendor_names(run),
        simulated=run.simulated,
        inputs=run.inputs,
        problems=analysed.problems,
    )


def _job(side: Side, from_totals: Side, roles: list[str]) -> JobSnapshot:
    run = side.run
    turns = turn_times(side, roles)
    step_times = turns.mean().tolist()

    paths = {role: path for role in roles if (path := role_path(side, role)) is not None}
    on_path = None
    if len(paths) == len(roles) and not has_only_totals(run):
        on_path = step_account(run, [path_times(side, role, paths[role]) for role in roles], step_times)
    on_busiest = [busiest_times([(from_totals, role)], side.diagnosis.waiting)[0] for role in roles]

    parts = mean_step(run).reindex(roles).astype(float).sum(min_count=1)
    if not math.isnan(parts["waiting"]):
        parts["communication"] -= parts["waiting"]
    return JobSnapshot(
        roles=roles,
        ranks=run.members["rank"][run.members["role"].isin(roles)].nunique(),
        steps=len(turns) or side.steps["step"][side.steps["role"].isin(roles)].nunique(),
        step_time=sum(step_times),
        parts={part: float(parts[part]) for part in ACCOUNT_PARTS},
        on_path=on_path,
        on_busiest=step_account(run, on_busiest, step_times),
    )
