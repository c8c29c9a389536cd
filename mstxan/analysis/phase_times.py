"""A serving engine's steps, phase by phase."""

from __future__ import annotations

from dataclasses import replace

import pandas as pd

from mstxan.analysis.memo import once_per_run
from mstxan.analysis.step_times import timed_steps
from mstxan.model.run import Run

_TAIL = 0.99
_BY_MEMBER = ("breakdown", "self_times", "segments", "calls", "operators", "idle_calls", "steps", "totals")


@once_per_run
def phase_times(run: Run) -> pd.DataFrame:
    """A row per role that serves: role, phase, steps, and the median, p99 and mean over ranks and steps."""
    rows = []
    steps = timed_steps(run)
    for role, own in steps[steps["role"].isin(list(run.phases))].groupby("role", sort=False):
        durations = own["duration"]
        times = (durations.median(), durations.quantile(_TAIL), durations.mean())
        rows.append((role, run.phases[str(role)], own["step"].nunique(), *times))
    table = pd.DataFrame(rows, columns=["role", "phase", "steps", "median", "p99", "mean"])
    return table.assign(name=table["role"].where(table["role"] != "", table["phase"]))


@once_per_run
def runs_by_phase(run: Run) -> dict[str, Run]:
    """By role, the run with only its rows. Empty unless the run is a server's and has several roles."""
    roles = run.members["role"]
    if roles.nunique() < 2 or not roles.isin(list(run.phases)).all():
        return {}
    runs = {}
    for role in roles.unique():
        members = run.members.index[roles == role]
        tables = {name: getattr(run, name) for name in _BY_MEMBER}
        tables = {name: table[table["member"].isin(members)] for name, table in tables.items()}
        # The saved sum of idle time is over all phases.
        saved = {name: table for name, table in run.saved.items() if name == "operators"}
        saved = {name: table[table["role"] == role] for name, table in saved.items()}
        runs[role] = replace(run, phases={}, saved=saved, matches=run.matches.iloc[:0], **tables)
    return runs
