"""A step's time where there is no critical path: on the rank that had most to do in each step.

That rank is the one that the others wait for. Its load is its own work and transfers, without its waiting.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from mstxan.analysis.comparison.names import GROUP_LABEL
from mstxan.analysis.findings import hints
from mstxan.analysis.step_times import in_judged_steps
from mstxan.analysis.time_shares import waiting_markers
from mstxan.model.breakdown import NO_MARKER, PARTS
from mstxan.model.comparison import ACCOUNT_PARTS, Side
from mstxan.model.run import COMMUNICATION, Run
from mstxan.model.table import Floats, Ints

_STEP = ["member", "step"]
_LOAD = [part for part in ACCOUNT_PARTS if part != "waiting"]


def busiest_times(sides: Sequence[tuple[Side, str]], waiting: Collection[str]) -> list[pd.DataFrame]:
    """For each run and role, by marker: each of ACCOUNT_PARTS, per judged step.

    Pipeline stages run different markers, so all runs use the one stage that is busiest in any of them.
    Stages, groups and measured waiting are used only if every run has them.
    """
    runs = [(side.run, role) for side, role in sides]
    stages = {frozenset(run.members["stage"][run.members["role"] == role].tolist()) for run, role in runs}
    use_groups = all(len(run.groups) for run, _ in runs)
    use_waiting = all(run.breakdown["waiting"].notna().any() for run, _ in runs)

    candidates = []
    for side, role in sides:
        rows = _judged_rows(side.run, role, by_stage=len(stages) == 1)
        rows = _with_waiting_apart(side.run, rows, waiting, use_groups, use_waiting)
        step_times = side.steps[side.steps["role"] == role].groupby("step")["duration"].mean()
        candidates.append(_on_busiest_of_each_stage(rows, step_times))
    loads = pd.concat([times[_LOAD].sum(axis=1).groupby("stage").sum() for times in candidates])
    stage = loads.idxmax() if len(loads) else 0
    return [times[times.index.get_level_values("stage") == stage].droplevel("stage") for times in candidates]


def _judged_rows(run: Run, role: str, by_stage: bool) -> pd.DataFrame:
    rows = run.self_times
    in_role = (run.members["role"] == role).to_numpy(bool)[rows["member"].to_numpy(np.int64)]
    rows = rows[in_role & in_judged_steps(run, rows)]
    rows = rows.assign(marker=_one_marker_per_collective(run)[rows["marker"].to_numpy(np.int64)])
    sums = rows.groupby([*_STEP, "marker"], as_index=False)[list(PARTS)].sum()
    stage = run.members["stage"].to_numpy(np.int64)[sums["member"].to_numpy(np.int64)]
    return sums.assign(stage=stage if by_stage else 0)


def _one_marker_per_collective(run: Run) -> Ints:
    """By marker, with NO_MARKER last. Files differ in how many places of the tree they give a collective."""
    marker = pd.Series(np.arange(len(run.markers)))
    first_of_name = marker.groupby(run.markers["name"].to_numpy(object)).transform("min")
    is_collective = (run.markers["domain"] == COMMUNICATION).to_numpy(bool)
    return np.append(np.where(is_collective, first_of_name, marker), NO_MARKER).astype(np.int64)


def _with_waiting_apart(
    run: Run, rows: pd.DataFrame, waiting: Collection[str], use_groups: bool, use_waiting: bool
) -> pd.DataFrame:
    """The last rank to reach a collective does not wait, so the least time in its group is the transfer."""
    marker = rows["marker"].to_numpy(np.int64)
    names = [*run.markers["name"], ""]
    peers = _peers(run, rows, names) if use_groups else np.full(len(rows), -1)
    keys = [rows["step"], rows["marker"], rows["stage"], peers]
    # A receive waits on every rank of a stage alike, so the least of them says nothing.
    is_message = np.array([bool(hints.POINT_TO_POINT.search(name)) for name in names])[marker]

    def least(times: pd.Series) -> Floats:
        return np.where(is_message, 0, times.groupby(keys).transform("min").to_numpy(float))

    transfer = least(rows["communication"])
    if use_waiting:
        transfer = _fitted_to_measured_waiting(run, rows, transfer)
    times = {"communication": transfer, "waiting": rows["communication"].to_numpy(float) - transfer}

    only_waits = waiting_markers(run, waiting)[marker]
    for part in ("idle", "other"):
        own = np.where(only_waits, least(rows[part]), rows[part])
        times["waiting"] = times["waiting"] + rows[part].to_numpy(float) - own
        times[part] = own
    return rows.assign(**times)


def _peers(run: Run, rows: pd.DataFrame, names: list[str]) -> Ints:
    """By row, a code for the group that its marker's name gives, as in `HcclAllreduce[dp]`; else -1."""
    labels = np.array([found[1] if (found := GROUP_LABEL.search(name)) else "" for name in names], object)
    wanted = pd.MultiIndex.from_arrays([rows["member"], labels[rows["marker"].to_numpy(np.int64)]])
    groups = run.groups.groupby(["member", "label"], observed=True)["peers"].first()
    codes: Ints = pd.factorize(groups.reindex(wanted))[0]
    return codes


def _fitted_to_measured_waiting(run: Run, rows: pd.DataFrame, transfer: Floats) -> Floats:
    """The estimates, moved so that each step's add up to its communication less its measured waiting."""
    step = rows.groupby(_STEP).ngroup().to_numpy(np.int64)
    communication = rows["communication"].to_numpy(float)
    waiting = run.breakdown.set_index(_STEP)["waiting"].reindex(pd.MultiIndex.from_frame(rows[_STEP]))
    all_communication = np.bincount(step, communication)[step]
    estimated = np.bincount(step, transfer)[step]
    measured = (all_communication - waiting.to_numpy(float)).clip(min=0)

    shrunk = transfer * measured / estimated.clip(min=1)
    share_of_rest = (measured - estimated) / (all_communication - estimated).clip(min=1)
    grown = transfer + (communication - transfer) * share_of_rest
    fitted = np.where(measured < estimated, shrunk, grown)
    return np.where(np.isnan(measured), transfer, fitted.clip(0, communication))


def _on_busiest_of_each_stage(rows: pd.DataFrame, step_times: pd.Series) -> pd.DataFrame:
    """By stage and marker."""
    with_load = rows.assign(load=rows[_LOAD].sum(axis=1))
    loads = with_load.groupby(["stage", *_STEP], as_index=False)[["load", "waiting"]].sum()
    # Whole microseconds, so that a CSV's rounding picks no other rank than its capture would.
    loads = loads.sort_values("load", key=lambda load: load.round(-3), kind="stable")
    busiest = loads.drop_duplicates(["stage", "step"], keep="last")

    # Waiting beyond the job's step is for a stall that the step before has already counted.
    room = busiest["step"].map(step_times) - busiest["load"]
    kept_share = (room / busiest["waiting"].clip(lower=1)).clip(0, 1).fillna(1)
    chosen = rows.merge(busiest[_STEP].assign(kept_share=kept_share), on=_STEP)
    chosen = chosen.assign(waiting=chosen["waiting"] * chosen["kept_share"])
    sums = chosen.groupby(["stage", "marker"])[list(ACCOUNT_PARTS)].sum()
    step_counts = busiest.groupby("stage").size()
    return sums.div(step_counts.reindex(sums.index.get_level_values("stage")).to_numpy(float), axis=0)
