"""What else differs between two runs: their findings and their configuration."""

from __future__ import annotations

import pandas as pd

from mstxan.model.comparison import FindingChange, Side
from mstxan.model.diagnosis import Finding
from mstxan.model.run import Run
from mstxan.text import names_text, numbers_text

_MOVING_KINDS = ("data_imbalance", "gc_pause")
"""These strike other ranks in every step."""
_SLOW_RANK_KINDS = ("slow_rank", "slow_device", "slow_host")
_MOST_VALUES = 4


def compare_findings(base: list[Finding], new: list[Finding]) -> list[FindingChange]:
    came = [FindingChange("stayed" if any(_alike(f, old) for old in base) else "came", f) for f in new]
    went = [FindingChange("went", old) for old in base if not any(_alike(f, old) for f in new)]
    return sorted(came + went, key=lambda change: ("came", "went", "stayed").index(change.status))


def compare_settings(base: Side, new: Side) -> pd.DataFrame:
    rows = _cluster_changes(base.run, new.run)
    # An output folder's CSVs hold no configuration, which does not mean that every key changed.
    if base.run.settings and new.run.settings:
        before, after = ({(s.section, s.key): s.values for s in side.run.settings} for side in (base, new))
        for key in {**before, **after}:
            old, now = before.get(key, {}), after.get(key, {})
            if old.keys() != now.keys():
                rows.append((*key, _values_text(old, now), _values_text(now, old)))
    return pd.DataFrame(rows, columns=["section", "key", "base", "new"], dtype=object)


def _alike(one: Finding, other: Finding) -> bool:
    kinds = {one.kind, other.kind}
    # `slow_rank` is either of the other two, seen without the layers that tell them apart.
    same_cause = len(kinds) == 1 or ("slow_rank" in kinds and kinds.issubset(_SLOW_RANK_KINDS))
    same_place = one.kind in _MOVING_KINDS or not set(one.ranks).isdisjoint(other.ranks)
    return same_cause and same_place and one.role == other.role


def _cluster_changes(base: Run, new: Run) -> list[tuple[str, str, str | None, str | None]]:
    rows: list[tuple[str, str, str | None, str | None]] = []
    old_ranks, new_ranks = (set(run.members["rank"].tolist()) for run in (base, new))
    if old_ranks != new_ranks:
        rows.append(("cluster", "ranks", numbers_text(old_ranks), numbers_text(new_ranks)))
    old, now = (set(run.members["host"]) - {""} for run in (base, new))
    if old and now and old != now:
        rows.append(("cluster", "hosts", _hosts_text(old, now), _hosts_text(now, old)))
    return rows


def _hosts_text(hosts: set[str], others: set[str]) -> str:
    """Those that the other run lacks come first, so that a replaced node shows among hundreds."""
    return names_text(sorted(hosts, key=lambda host: (host in others, host)), most=8)


def _values_text(values: dict[str, list[int]], others: dict[str, list[int]]) -> str | None:
    if len(values) < 2:
        return next(iter(values), None)
    shown = sorted(values, key=lambda value: value in others)[:_MOST_VALUES]
    texts = [f"{value} (rank {numbers_text(values[value], 4)})" for value in shown]
    return "; ".join(texts + ["…"] * (len(values) > len(shown)))
