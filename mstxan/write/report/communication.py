"""`collectives.csv` for the Communication view: by group, by message size, and by who came last."""

from __future__ import annotations

import pandas as pd

from mstxan.analysis.collectives import call_times, collective_table
from mstxan.analysis.time_shares import mean_step
from mstxan.model.diagnosis import Diagnosis, Finding
from mstxan.model.run import Run
from mstxan.model.table import MISSING
from mstxan.write.report.size_limits import Section, brief, listing, records

_GROUP = ["role", "label", "group", "ranks"]
_EVERY_KIND = "*"
"""As in `templates/report/communication.js`."""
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
    late_ranks = _late_ranks(run, diagnosis)
    suspects = [_suspect_group(finding, groups, late_ranks) for finding in diagnosis.findings]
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
            "late_ranks": records(late_ranks),
        }
    )


def _groups(table: pd.DataFrame) -> pd.DataFrame:
    """A row per group, with the mean time of its captured members. `unsplit` is neither of the other two."""
    by_group = table.groupby("number")
    times = by_group[["total", "transfer", "waiting"]].sum()
    times = times.div(by_group["captured"].first().astype(float).fillna(1).clip(lower=1), axis=0)
    times["unsplit"] = (times["total"] - times["transfer"] - times["waiting"]).clip(lower=0)
    groups = by_group[_GROUP].first().join(times.round()).reset_index()
    by_kind = groups.groupby(["role", "label"])["transfer"]
    excess = groups["transfer"] - by_kind.transform("median")
    return groups.assign(excess=excess, of_kind=by_kind.transform("size"))


def _notable(groups: pd.DataFrame, suspects: list[int | None]) -> pd.DataFrame:
    """Of each kind, the groups that take longest and those that transfer longest."""
    by_kind = groups.groupby(["role", "label"])[["total", "transfer"]]
    place = by_kind.rank(method="first", ascending=False).min(axis=1).mask(groups["number"].isin(suspects), 0)
    return groups.loc[place[place <= _MOST_GROUPS_OF_A_KIND].nsmallest(_MOST_GROUPS).index]


def _suspect_group(finding: Finding, groups: pd.DataFrame, late_ranks: pd.DataFrame) -> int | None:
    """Of the groups that hold a finding's ranks, the one in which it shows most."""
    own = groups[groups["role"] == finding.role]
    if finding.kind == "slow_collective":
        own = own.sort_values("excess", ascending=False, kind="stable")
    elif finding.kind == "late_peer":
        # In other groups, the ranks that it held up come last in its place.
        waited_for = late_ranks[(late_ranks["role"] == finding.role) & late_ranks["rank"].isin(finding.ranks)]
        longest_in = waited_for["label"][waited_for["label"] != _EVERY_KIND].head(1)
        own = own[own["label"].isin(longest_in)].sort_values("waiting", ascending=False, kind="stable")
    else:
        return None
    named = set(finding.ranks)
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
    """The waiting for a rank per rank and judged step, in each kind of group and in all; the longest first.

    role, label, rank, waiting, and whether the rank was captured.
    """
    calls = call_times(run).rename(columns={"last_rank": "rank"})
    late = calls[(calls["rank"] != MISSING) & (calls["waiting"] > 0)]
    twice = pd.concat([late, late.assign(label=_EVERY_KIND)])
    table = twice.groupby(["role", "label", "rank"], as_index=False)[["waiting"]].sum()
    table["waiting"] /= mean_step(run)["steps"].reindex(table["role"]).to_numpy(float)
    table = table.sort_values("waiting", ascending=False, kind="stable")

    blamed = [rank for finding in diagnosis.findings for rank in finding.ranks[:_MOST_LATE_RANKS]]
    is_among_longest = table.groupby(["role", "label"]).cumcount() < _MOST_LATE_RANKS
    table = table[is_among_longest | table["rank"].isin(blamed)].head(_MOST_ROWS)
    captured = set(zip(run.members["role"], run.members["rank"], strict=True))
    return table.assign(captured=[key in captured for key in zip(table["role"], table["rank"], strict=True)])


def _with_brief_names(row: dict[str, object]) -> dict[str, object]:
    return row | {name: brief(str(row[name]), _LONGEST_NAME) for name in ("label", "group", "ranks")}
