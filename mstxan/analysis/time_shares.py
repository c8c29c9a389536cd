"""Where the mean step's time goes: by part, by idle cause, by operator and along the critical path.

Times are ns per rank and judged step, NaN if unmeasured. Shares run from 0 to 1.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from mstxan.analysis.matching.arrays import sums_by_key
from mstxan.analysis.memo import once_per_run
from mstxan.analysis.step_times import in_judged_steps, is_partly_known, judged_steps, timed_steps
from mstxan.model.breakdown import NO_MARKER, PARTS, Basis, with_plain_texts
from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import Run
from mstxan.model.table import Floats, Mask

_KEY = ["member", "step"]
_MEASURES = (*PARTS, "overlapped", "waiting")
_OPERATOR_SUMS = ["calls", "time", "judged", "judged_calls"]
_OPERATOR_COLUMNS = {
    **dict.fromkeys(("role", "marker", "operator", "framework_operator"), object),
    **dict.fromkeys(("calls", "slowest_rank"), np.int64),
    **dict.fromkeys(("total", "slowest", "mean", "mean_calls", "share"), float),
}


def basis_of(run: Run) -> Basis:
    """That of most steps."""
    counts = np.bincount(run.breakdown["basis"].to_numpy(np.int64))
    return Basis(int(counts.argmax())) if len(counts) else Basis.MARKERS


def mean_parts(steps: pd.DataFrame) -> pd.Series:
    """The mean of some rows of the breakdown: each part, `overlapped`, `waiting`, and `duration`.

    `duration` is the sum of the parts. It is the step time, unless that is unknown. Summary tables that do
    not give it may leave out most of the step, so there it is NaN, and with it every share.
    """
    means = {name: _sum(steps[name].to_numpy(float)) / max(len(steps), 1) for name in _MEASURES}
    whole = _sum(np.array([means[part] for part in PARTS]))
    return pd.Series(means | {"duration": np.nan if is_partly_known(steps).any() else whole})


def _sum(times: Floats) -> float:
    """NaN only if nothing was measured."""
    return np.nan if np.isnan(times).all() else float(np.nansum(times))


@once_per_run
def mean_step(run: Run) -> pd.DataFrame:
    """`mean_parts` of each role, which is the index; with `steps`, the number of its judged rows."""
    rows = {
        role: {**mean_parts(steps), "steps": len(steps)}
        for role, steps in judged_steps(run).groupby("role", sort=False)
    }
    return pd.DataFrame.from_dict(rows, "index").reindex(columns=[*_MEASURES, "duration", "steps"])


def breakdown_percent(run: Run) -> dict[str, float | None]:
    """Each of PARTS, and `overlapped` and `waiting`, as a percentage of all judged steps' time."""
    means = mean_parts(judged_steps(run))
    whole = means["duration"] if means["duration"] > 0 else np.nan
    percents = {name: float(100 * means[name] / whole) for name in _MEASURES}
    return {name: None if np.isnan(percent) else percent for name, percent in percents.items()}


def waiting_markers(run: Run, names: Collection[str]) -> Mask:
    """By marker, with NO_MARKER last: whether it is one of `Diagnosis.waiting`."""
    return np.append(run.markers["name"].isin(list(names)).to_numpy(bool), False)


def work_and_wait(run: Run, waiting: Collection[str] = ()) -> pd.DataFrame:
    """`timed_steps` with each step cut in two, and with `uncovered`, its time in no marker.

    `wait` is communication, and `marked_wait`: the `other` time of the markers named in `waiting`.
    `work` is the rest, the rank's own time: input and idle time too, as they hold its peers up alike.
    """
    return _work_and_wait(run, tuple(waiting))


@once_per_run
def _work_and_wait(run: Run, waiting: tuple[str, ...]) -> pd.DataFrame:
    steps, rows = timed_steps(run), run.self_times
    marker = rows["marker"].to_numpy()

    def by_step(chosen: Mask, parts: Sequence[str]) -> Floats:
        time = np.nansum([rows[part].to_numpy(float)[chosen] for part in parts], axis=0)
        row_keys = [rows[key].to_numpy()[chosen] for key in _KEY]
        return sums_by_key([steps[key].to_numpy() for key in _KEY], row_keys, time)[0]

    marked_wait = by_step(waiting_markers(run, waiting)[marker], ["other"])
    wait = np.nan_to_num(steps["communication"].to_numpy(float)) + marked_wait
    return steps.assign(
        marked_wait=marked_wait,
        wait=wait,
        work=np.nansum([steps[part].to_numpy(float) for part in PARTS], axis=0) - wait,
        uncovered=np.where(steps["duration"].notna(), by_step(marker == NO_MARKER, PARTS), np.nan),
    )


@once_per_run
def idle_times(run: Run) -> pd.DataFrame:
    """A row per HostActivity and call, costliest first: activity, call, time, host_time, share (of the step).

    `time` is idle time, and adds up to the mean step's. `host_time` is all that the host spent in the call.
    """
    if "idle" in run.saved:
        return run.saved["idle"]
    steps = judged_steps(run)
    rows = run.idle_calls[in_judged_steps(run, run.idle_calls)]
    by_call = rows.groupby(["activity", "call"], observed=True)
    sums = by_call[["time", "host_time"]].sum(min_count=1) / max(len(steps), 1)
    table = with_plain_texts(sums[sums["time"] > 0].reset_index())
    table["share"] = table["time"] / mean_parts(steps)["duration"]
    return table.sort_values("time", ascending=False, kind="stable", ignore_index=True)


def launch_wait(run: Run) -> float | None:
    """The median time from a kernel's launch to its start. It is short when the device waits for the host."""
    waits = judged_steps(run)["launch_wait"].dropna()
    return float(waits.median()) if len(waits) else None


@once_per_run
def operator_times(run: Run, by_marker: bool = True) -> pd.DataFrame:
    """A row per role, marker name ("" for none, or unless `by_marker`) and operator, costliest first.

    calls and total are over the whole capture, steps or not; mean, mean_calls and share, of the mean step.
    slowest_rank has the highest mean, which is `slowest`. framework_operator launched most of its time.
    """
    if "operators" in run.saved:
        return run.saved["operators"] if by_marker else _without_markers(run.saved["operators"])
    if run.operators.empty:
        return pd.DataFrame({name: np.empty(0, dtype) for name, dtype in _OPERATOR_COLUMNS.items()})
    sums = _operator_sums(run) if by_marker else _operator_sums(run).assign(marker="")
    keys = ["role", "marker", "operator"]
    table = sums.groupby(keys)[_OPERATOR_SUMS].sum()

    by_launcher = sums.groupby([*keys, "framework_operator"], as_index=False)[["time"]].sum()
    table["framework_operator"] = _highest(by_launcher, keys, "time")["framework_operator"]

    by_member = sums.groupby([*keys, "member"], as_index=False)[["judged"]].sum()
    members = by_member["member"].to_numpy(np.int64)
    step_counts = np.bincount(judged_steps(run)["member"].to_numpy(np.int64), minlength=len(run.members))
    by_member["slowest"] = by_member["judged"] / step_counts[members].clip(min=1)
    by_member["slowest_rank"] = run.members["rank"].to_numpy()[members]
    table = table.join(_highest(by_member, keys, "slowest")[["slowest", "slowest_rank"]]).reset_index()

    # A rank whose kernels were not recorded must not dilute the mean.
    steps = judged_steps(run)
    recorded_steps = steps.loc[steps["member"].isin(members), "role"].value_counts()
    step_count = recorded_steps.reindex(table["role"]).to_numpy(float)
    table["mean"] = table.pop("judged") / step_count
    table["mean_calls"] = table.pop("judged_calls") / step_count
    table["share"] = table["mean"] / mean_step(run)["duration"].reindex(table["role"]).to_numpy(float)
    table = table.rename(columns={"time": "total"})
    return table.sort_values("total", ascending=False, kind="stable", ignore_index=True)


@once_per_run
def _operator_sums(run: Run) -> pd.DataFrame:
    """`Run.operators` over all steps, with `role` and the marker's name. `judged` is part of `time`."""
    rows = run.operators
    is_judged = in_judged_steps(run, rows)
    rows = rows.assign(judged=rows["time"].where(is_judged, 0), judged_calls=rows["calls"] * is_judged)
    keys = ["member", "marker", "operator", "framework_operator"]
    sums = with_plain_texts(rows.groupby(keys, observed=True)[_OPERATOR_SUMS].sum().reset_index())
    names = np.append(run.markers["name"].to_numpy(object), "")
    return sums.assign(
        role=run.members["role"].to_numpy(object)[sums["member"].to_numpy(np.int64)],
        marker=names[sums["marker"].to_numpy(np.int64)],
    )


def critical_path_shares(run: Run, diagnosis: Diagnosis) -> pd.DataFrame:
    """A row per name on the critical path, largest first: name ("" for no marker) and share."""
    path = diagnosis.critical_path
    if path is None or path.empty:
        return pd.DataFrame({"name": np.empty(0, object), "share": np.empty(0)})
    names = np.append(run.markers["name"].to_numpy(object), "")
    name_of_marker, names = pd.factorize(names, sort=True)
    lengths = path["end"].to_numpy() - path["start"].to_numpy()
    times = np.bincount(name_of_marker[path["marker"].to_numpy(np.int64)], lengths, len(names))
    longest = np.argsort(-times, kind="stable")[: np.count_nonzero(times)]
    return pd.DataFrame({"name": names[longest], "share": times[longest] / times.sum()})


def _highest(table: pd.DataFrame, keys: list[str], column: str) -> pd.DataFrame:
    """For each key, the first row with the highest value."""
    return table.sort_values(column, ascending=False, kind="stable").drop_duplicates(keys).set_index(keys)


def _without_markers(operators: pd.DataFrame) -> pd.DataFrame:
    """Saved rows, added up by operator. They no longer tell which rank is slowest over several markers."""
    grouped = operators.groupby(["role", "operator"], sort=False)
    table = grouped[["calls", "total", "mean", "mean_calls", "share"]].sum(min_count=1)
    single = grouped.size() == 1
    table["framework_operator"] = grouped["framework_operator"].first()
    table["slowest"] = grouped["slowest"].first().where(single)
    table["slowest_rank"] = grouped["slowest_rank"].first().where(single, -1)
    table = table.reset_index().assign(marker="")
    return table.sort_values("total", ascending=False, kind="stable", ignore_index=True)
