"""What else differs between two runs: their findings and their configuration."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from mstxan.model.comparison import FindingChange, Side
from mstxan.model.diagnosis import Finding
from mstxan.model.run import Run
from mstxan.model.settings import UNSET, Setting, numbered_mask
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
    for old, now in _setting_pairs(base.run, new.run):
        if _has_changed(old, now):
            before, after = _masks_matched(old, now)
            rows.append((old.section, old.key, _values_text(before, after), _values_text(after, before)))
    return pd.DataFrame(rows, columns=["section", "key", "base", "new"], dtype=object)


def incomparable_settings(base: Run, new: Run) -> list[str]:
    """The keys of which nobody can say whether they changed."""
    return [old.key for old, now in _setting_pairs(base, new) if _has_changed(old, now) is None]


def _setting_pairs(base: Run, new: Run) -> Iterator[tuple[Setting, Setting]]:
    # An output folder's CSVs hold no configuration, which does not mean that every key changed.
    if not base.settings or not new.settings:
        return
    before = {(setting.section, setting.key): setting for setting in base.settings}
    after = {(setting.section, setting.key): setting for setting in new.settings}
    for section, key in {**before, **after}:
        absent = Setting(section, key, {})
        yield before.get((section, key), absent), after.get((section, key), absent)


def _has_changed(old: Setting, now: Setting) -> bool | None:
    """None if a mask hides the answer."""
    was_set, is_set = (any(value != UNSET for value in setting.values) for setting in (old, now))
    if not (was_set and is_set):
        return was_set != is_set
    before = {old.identity(value) for value in old.values}
    after = {now.identity(value) for value in now.values}
    return None if None in before | after else before != after


def _masks_matched(*settings: Setting) -> list[dict[str, list[int]]]:
    """Each run's values, with masks numbered so that the same number hides the same value in both."""
    digests = dict.fromkeys(digest for setting in settings for digest in setting.digests.values())
    masks = {digest: numbered_mask(number) for number, digest in enumerate(digests, 1)}
    matched = []
    for setting in settings:
        renamed = {mask: masks[digest] for mask, digest in setting.digests.items()}
        matched.append({renamed.get(value, value): ranks for value, ranks in setting.values.items()})
    return matched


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
