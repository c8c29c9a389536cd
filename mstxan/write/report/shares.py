"""Where the mean step's time goes, for the Overview: by part, by marker, and while the device is idle."""

from __future__ import annotations

import pandas as pd

from mstxan.analysis.collectives import call_times
from mstxan.analysis.marker_times import marker_times, name_times
from mstxan.analysis.step_times import judged_steps
from mstxan.analysis.time_shares import critical_path_shares, idle_times, launch_wait, mean_step
from mstxan.model.breakdown import Basis, HostActivity
from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import Run
from mstxan.model.table import MISSING
from mstxan.write.report.rank_steps import drawn_parts
from mstxan.write.report.size_limits import Section, brief, listing, records

_MOST_ROLES = 8
_MOST_MARKERS = 5000
_MOST_IDLE_CALLS = 200


def shares_section(run: Run, diagnosis: Diagnosis) -> Section:
    markers = records(_marker_costs(run, diagnosis))
    return Section(
        {
            "steps": listing(_role_steps(run), dict, _MOST_ROLES, budget=50_000),
            "markers": listing(markers, _with_brief_name, _MOST_MARKERS, budget=600_000),
            "idle": _idle(run),
        }
    )


def _role_steps(run: Run) -> list[dict[str, object]]:
    """Each role's mean step: role, parts, overlapped, and the bases that it rests on."""
    means = mean_step(run)
    means = means[means["duration"] > 0]
    parts = drawn_parts(means)
    bases = judged_steps(run).groupby("role")["basis"].unique()
    return [
        {
            "role": role,
            "parts": parts.loc[role].dropna().to_dict(),
            "overlapped": means.loc[role, "overlapped"],
            "bases": [Basis(basis).name.lower() for basis in sorted(bases[role])],
        }
        for role in means.index
    ]


def _marker_costs(run: Run, diagnosis: Diagnosis) -> pd.DataFrame:
    """A row per name, costliest first. Each role's time in no marker has the name ""."""
    in_no_marker = marker_times(run, diagnosis.waiting).iloc[len(run.markers) :]
    names = name_times(run, diagnosis.waiting)
    table = pd.concat([names, in_no_marker.loc[in_no_marker["total"] > 0, names.columns]], ignore_index=True)
    table = table.sort_values("total", ascending=False, kind="stable")

    on_path = critical_path_shares(run, diagnosis).set_index("name")["share"]
    critical = table["name"].map(on_path).astype(float)
    if len(on_path):
        # Several roles' time in no marker has only one share between them.
        critical = critical.fillna(0).mask(table["name"].duplicated(keep=False))
    only_waits = table["slowest_rank"] == MISSING
    described = table[["name", "role", "total", "share"]].assign(
        critical=critical,
        slowest_rank=table["slowest_rank"].mask(only_waits),
        last_rank=table["name"].map(_last_ranks(run)).where(only_waits),
    )
    return described.join(drawn_parts(table).dropna(axis="columns", how="all").round())


def _last_ranks(run: Run) -> pd.Series:
    """By the name of a collective, the rank for which the others waited longest."""
    calls = call_times(run)
    late = calls[(calls["last_rank"] != MISSING) & (calls["marker"] >= 0) & (calls["waiting"] > 0)]
    by_name = late.groupby(["name", "last_rank"], as_index=False)[["waiting"]].sum()
    longest = by_name.sort_values("waiting", ascending=False, kind="stable").drop_duplicates("name")
    return longest.set_index("name")["last_rank"]


def _with_brief_name(row: dict[str, object]) -> dict[str, object]:
    return row | {"name": brief(str(row["name"])) or None}


def _idle(run: Run) -> dict[str, object] | None:
    idle = idle_times(run)
    if idle.empty:
        return None
    idle = idle.assign(activity=[HostActivity(code).name.lower() for code in idle["activity"]])
    activities = idle.groupby("activity", as_index=False)[["time", "share"]].sum()
    calls = idle[idle["call"] != ""]
    calls = calls.assign(call=calls["call"].map(brief))
    return {
        "activities": records(activities.sort_values("time", ascending=False, kind="stable")),
        "calls": listing(records(calls), dict, _MOST_IDLE_CALLS, budget=60_000),
        "launch_wait": launch_wait(run),
    }
