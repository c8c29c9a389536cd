"""What came with a move in step time: the part, the markers, the findings and the settings."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import pandas as pd

from mstxan.analysis.comparison.account import with_folded_parts
from mstxan.analysis.comparison.finding_changes import compare_findings
from mstxan.analysis.comparison.setting_changes import changed_settings, uncompared_settings
from mstxan.analysis.trend.moves import Move
from mstxan.analysis.trend.snapshot import JobSnapshot, Snapshot
from mstxan.model.trend import TrendEvent

_MOST_MARKERS = 3
_LEAST_SHARE = 0.15
"""Of the change in step time. A marker that moved less does not explain it."""
_FEWEST_CHANGES_OF_RESTLESS = 3


def accounts(jobs: Sequence[JobSnapshot]) -> list[pd.DataFrame]:
    """The runs' accounts, by the best method that all of them allow."""
    on_paths = [job.on_path for job in jobs if job.on_path is not None]
    tables = on_paths if len(on_paths) == len(jobs) else [job.on_busiest for job in jobs]
    if any(math.isnan(job.parts["compute"]) for job in jobs):
        return [with_folded_parts(table, ["compute", "idle"]) for table in tables]
    return tables


def ever_changing_keys(snapshots: Sequence[Snapshot]) -> set[tuple[str, str]]:
    """The settings, such as a job's id, that differ between most neighbouring runs and so explain nothing."""
    pairs = list(pairwise(snapshot.configuration for snapshot in snapshots))
    counts = Counter((change.section, change.key) for pair in pairs for change in changed_settings(*pair))
    least = max(len(pairs) // 2 + 1, _FEWEST_CHANGES_OF_RESTLESS)
    return {key for key, count in counts.items() if count >= least}


def explain(
    move: Move, runs: list[int], snapshots: Sequence[Snapshot], roles: str, ignored: set[tuple[str, str]]
) -> TrendEvent:
    """`runs` and `snapshots` are those of the series in which `move` was found."""
    old, now = snapshots[move.runs_before[-1]], snapshots[move.runs_after[0]]
    nearby = [snapshots[place] for place in move.runs_before + move.runs_after]
    tables = accounts([snapshot.jobs[roles] for snapshot in nearby])
    before, after = tables[: len(move.runs_before)], tables[len(move.runs_before) :]

    change = move.after - move.before
    parts = _moved_with(change, [table.sum() for table in before], [table.sum() for table in after])
    markers = _moved_with(change, *([table.sum(axis=1) for table in side] for side in (before, after)))
    if len({snapshot.has_vendor_names for snapshot in nearby}) > 1:
        # The vendor's layout names the same markers differently.
        markers = {}

    expected = "came" if change > 0 else "went"
    findings = compare_findings(old.verdict, now.verdict, lambda _, status: status == expected)
    own_roles = now.jobs[roles].roles
    findings = [each for each in findings if not roles or each.finding.role in own_roles]
    settings = changed_settings(old.configuration, now.configuration)
    return TrendEvent(
        kind=move.kind,
        run=runs[move.first],
        last_run=runs[move.last],
        before=move.before,
        after=move.after,
        confirmed=move.confirmed,
        part=next(iter(parts), None),
        markers=markers,
        findings=[finding for finding in findings if finding.status in ("came", "went")],
        settings=[setting for setting in settings if (setting.section, setting.key) not in ignored],
        all_settings_compared=not any(uncompared_settings(old.configuration, now.configuration)),
    )


def _moved_with(change: float, before: list[pd.Series], after: list[pd.Series]) -> dict[str, float]:
    """The entries whose median moved most in the direction of `change`."""
    old, now = (pd.DataFrame(side).fillna(0).median() for side in (before, after))
    moved = now.sub(old, fill_value=0)
    shares = (moved / change).astype(float).nlargest(_MOST_MARKERS)
    return {str(name): float(moved[name]) for name in shares.index[shares >= _LEAST_SHARE]}
