"""`collectives.csv` for the Communication view: by group, by message size, and by who came last."""

from __future__ import annotations

import pandas as pd

from mstxan.analysis.collectives import call_times, collective_table
from mstxan.analysis.time_shares import mean_step
from mstxan.model.diagnosis import Diagnosis, Finding
from mstxan.model.run import Run
from mstxan.model.table import MISSING
from mstxan.write.report.limits import Section, brief, listing, records

_GROUP = ["role", "label", "group", "ranks"]
_MOST_GROUPS_OF_A_KIND = 32
_MOST_GROUPS = 1000
_MOST_ROWS = 2000
_MOST_LATE_RANKS = 16
_LONGEST_NAME = 200
_SHOWN_COLUMNS = [
    *_GROUP,
    "operation",
    "size",
    "calls",
    "total",
    "transfer",
    "waiting",
    "exposed",
    "bus_bandwidth",
    "last_rank",
    "last_percent",
]


def communication_section(run: Run, diagnosis: Diagnosis) -> Section | None:
    table = collective_table(run)
    if table.empty:
        return None
    table = table.assign(number=table.groupby(_GROUP, sort=False).ngroup())
    groups = _groups(table)
    suspects = [_slow_group(finding, groups) for finding in diagnosis.findings]
    suspects_first = table.assign(innocent=~table["number"].isin(suspects))
    rows = suspects_first.sort_values(["innocent", "total"], ascending=[True, False], kind="stable")
    shown = records(rows.head(_MOST_ROWS)[["number", *_SHOWN_COLUMNS]])
    listed = listing(shown, _with_brief_names, _MOST_ROWS, budget=500_000)
    return Section(
        {
            "groups": [_with_brief_names(group) for group in records(_notable(groups, suspects))],
            "suspect_groups": suspects,
            "rows": listed["rows"],
            "row_count": len(table),
            "late_ranks": records(_late_ranks(run, diagnosis)),
        }
    )


def _groups(table: pd.DataFrame) -> pd.DataFrame:
    """A row per group, with the mean time of its captured members. `unsplit` is neither of the other two."""
    by_group = table.groupby("number")
    times = by_group[["total", "transfer", "waiting"]].sum()
    times = times.div(by_group["captured"].first().astype(float).fillna(1).clip(lower=1), axis=0)
    times["unsplit"] = (times["total"] - times["transfer"] - times["waiting"]).clip(lower=0)
    groups = by_group[_GROUP].first().join(times.round()).reset_index()
    kind = groups.groupby(["role", "label"])["transfer"]
    return groups.assign(excess=groups["transfer"] - kind.transform("median"), of_kind=kind.transform("size"))


def _notable(groups: pd.DataFrame, suspects: list[int | None]) -> pd.DataFrame:
    """Of each kind, the groups that take longest and those that transfer longest."""
    by_kind = groups.groupby(["role", "label"])[["total", "transfer"]]
    place = by_kind.rank(method="first", ascending=False).min(axis=1).mask(groups["number"].isin(suspects), 0)
    return groups.loc[place[place <= _MOST_GROUPS_OF_A_KIND].nsmallest(_MOST_GROUPS).index]


def _slow_group(finding: Finding, groups: pd.DataFrame) -> int | None:
    """Of the groups that hold the finding's ranks, the one whose transfer most exceeds its siblings'."""
    if finding.kind != "slow_collective":
        return None
    named = set(finding.ranks)
    own = groups[groups["role"] == finding.role].sort_values("excess", ascending=False, kind="stable")
    for number, ranks in zip(own["number"], own["ranks"], strict=True):
        if _holds_any(ranks, named):
            return int(number)
    return None


def _holds_any(ranks_text: str, ranks: set[int]) -> bool:
    """`ranks_text` is like `0-7,12,…`."""
    for listed in ranks_text.split(","):
        first, _, last = listed.partition("-")
        last = last or first
        if first.isdecimal() and last.isdecimal() and any(int(first) <= rank <= int(last) for rank in ranks):
            return True
    return False


def _late_ranks(run: Run, diagnosis: Diagnosis) -> pd.DataFrame:
    """role, rank, captured, and the waiting for it per rank and judged step; the longest first."""
    calls = call_times(run)
    late = calls[(calls["last_rank"] != MISSING) & (calls["waiting"] > 0)]
    waited = late.groupby(["role", "last_rank"], as_index=False)[["waiting"]].sum()
    table = waited.rename(columns={"last_rank": "rank"})
    table["waiting"] /= mean_step(run)["steps"].reindex(table["role"]).to_numpy(float)
    table = table.sort_values("waiting", ascending=False, kind="stable")
    blamed = [rank for finding in diagnosis.findings for rank in finding.ranks[:_MOST_LATE_RANKS]]
    table = table[(table.groupby("role").cumcount() < _MOST_LATE_RANKS) | table["rank"].isin(blamed)]
    captured = set(zip(run.members["role"], run.members["rank"], strict=True))
    return table.assign(captured=[key in captured for key in zip(table["role"], table["rank"], strict=True)])


def _with_brief_names(row: dict[str, object]) -> dict[str, object]:
    return row | {name: brief(str(row[name]), _LONGEST_NAME) for name in ("label", "group", "ranks")}
