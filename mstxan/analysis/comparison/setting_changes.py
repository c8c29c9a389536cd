"""How two runs' configurations differ, and which of their settings cannot be compared."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from mstxan.model.comparison import SIDES, SettingChange, side_name
from mstxan.model.run import Run
from mstxan.model.settings import UNSET, Setting, numbered_mask
from mstxan.text import Message, names_text, numbers_text

_MOST_VALUES = 4
_MOST_HOSTS = 8
_MOST_KEYS = 8
_USERS_SECTION = "metadata"
"""The user chooses its keys, so a run that has none of them did not set them. Others go unrecorded."""


@dataclass(frozen=True)
class Configuration:
    """What is kept of a run for comparing its settings."""

    settings: list[Setting]
    ranks: frozenset[int]
    hosts: frozenset[str]
    roles: frozenset[str]

    @classmethod
    def of(cls, run: Run) -> Configuration:
        ranks, hosts, roles = (frozenset(run.members[name].tolist()) for name in ("rank", "host", "role"))
        return cls(run.settings, ranks, hosts - {""}, roles - {""})


def changed_settings(base: Configuration, new: Configuration) -> list[SettingChange]:
    changes = list(_cluster_changes(base, new))
    for old, now in _setting_pairs(base, new):
        if _has_changed(old, now):
            before, after = _masks_matched(old, now)
            texts = _values_text(before, after), _values_text(after, before)
            changes.append(SettingChange(old.section, old.key, *texts))
    return changes


def uncompared_settings(base: Configuration, new: Configuration) -> Iterator[Message]:
    """Nothing, only if every setting of either run was compared."""
    if not base.settings and not new.settings:
        yield Message("compare.settings.none")
        return
    for label, side, other in zip(SIDES, (base, new), (new, base), strict=True):
        if not side.settings:
            yield Message("compare.settings.one_side", side=side_name(label))
        elif keys := [setting.key for setting in other.settings if not _would_record(side, setting)]:
            yield Message(
                "compare.settings.unrecorded", side=side_name(label), keys=names_text(keys, _MOST_KEYS)
            )
    if masked := [old.key for old, now in _setting_pairs(base, new) if _has_changed(old, now) is None]:
        yield Message("settings.not_comparable", keys=names_text(masked))


def _would_record(side: Configuration, setting: Setting) -> bool:
    """Whether the run's files would hold this key if it had been set."""
    if setting.section == _USERS_SECTION:
        return bool(side.settings)
    return any(own.section == setting.section for own in side.settings)


def _setting_pairs(base: Configuration, new: Configuration) -> Iterator[tuple[Setting, Setting]]:
    before = {(setting.section, setting.key): setting for setting in base.settings}
    after = {(setting.section, setting.key): setting for setting in new.settings}
    for section, key in {**before, **after}:
        absent = Setting(section, key, {})
        if _would_record(base, absent) and _would_record(new, absent):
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


def _cluster_changes(base: Configuration, new: Configuration) -> Iterator[SettingChange]:
    if base.ranks != new.ranks:
        # With the word in front, as a bare `3` would read as a count.
        texts = (f"rank {numbers_text(side.ranks)}" for side in (base, new))
        yield SettingChange("cluster", "ranks", *texts)
    for key, old, now in (("hosts", base.hosts, new.hosts), ("roles", base.roles, new.roles)):
        if old and now and old != now:
            yield SettingChange("cluster", key, _own_first(old, now), _own_first(now, old))


def _own_first(names: frozenset[str], others: frozenset[str]) -> str:
    """Those that the other run lacks come first, so that a replaced node shows among hundreds."""
    return names_text(sorted(names, key=lambda name: (name in others, name)), _MOST_HOSTS)


def _values_text(values: dict[str, list[int]], others: dict[str, list[int]]) -> str | None:
    if len(values) < 2:
        return next(iter(values), None)
    shown = sorted(values, key=lambda value: value in others)[:_MOST_VALUES]
    texts = [f"{value or '—'} (rank {numbers_text(values[value], 4)})" for value in shown]
    if len(values) > len(shown):
        texts.append("…")
    return "; ".join(texts)
