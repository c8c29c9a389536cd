"""One key of a run's configuration: its values on each rank, and how they are masked and shown."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import count

from mstxan.model.secrets import MASK, is_harmless, is_harmless_key

UNSET = ""
"""The value on ranks that do not set the key. It is also what torch_npu records for an unset variable."""
_MASKED = re.compile(rf"{MASK}( \(\d+\))?")
_PROFILER_SECTIONS = ("versions", "profiler")


@dataclass(frozen=True)
class Setting:
    section: str
    """`versions`, `profiler`, `parallel`, `environment`, `training` or `metadata`."""
    key: str
    values: dict[str, list[int]]
    """Each value and the ranks that have it, commonest first."""
    unknown: list[int] = field(default_factory=list)
    """The ranks whose captures do not tell."""
    digests: dict[str, str] = field(default_factory=dict, repr=False)
    """A hash of what each mask hides, for comparing runs. Never write it out: it would confirm a guess."""

    @property
    def differs(self) -> bool:
        return len(self.values) > 1

    @property
    def is_job_wide(self) -> bool:
        """Whether every rank is known to have the same value. If not, show each value with its ranks."""
        return not self.differs and not self.unknown

    @property
    def is_unset(self) -> bool:
        return list(self.values) == [UNSET]

    def identity(self, value: str) -> str | None:
        """Equal for equal values of any two runs. None if the value was masked or cut before it was read."""
        if value in self.digests:
            return self.digests[value]
        if MASK in value or MASK in self.key or value.endswith("…"):
            return None
        return hashlib.sha256(value.encode(errors="backslashreplace")).hexdigest()


def numbered_mask(number: int) -> str:
    return f"{MASK} ({number})"


def masked(settings: Iterable[Setting]) -> list[Setting]:
    """The settings with every key and value masked that is not known to be harmless."""
    hidden_keys = count(1)
    shown = []
    for setting in map(_with_masked_values, settings):
        if not is_harmless_key(setting.key):
            setting = replace(setting, key=numbered_mask(next(hidden_keys)), digests={})
        shown.append(setting)
    return shown


def _with_masked_values(setting: Setting) -> Setting:
    """Where ranks differ, the masks are numbered. That shows who differs, and nothing of the values."""
    from_profiler = setting.section in _PROFILER_SECTIONS
    hidden = [
        value for value in setting.values if not is_harmless(setting.key, value, from_profiler=from_profiler)
    ]
    if all(_MASKED.fullmatch(value) for value in hidden):
        return setting
    masks = {value: numbered_mask(number) for number, value in enumerate(hidden, 1)}
    if len(hidden) == 1:
        masks = {hidden[0]: MASK}
    values = {masks.get(value, value): ranks for value, ranks in setting.values.items()}
    digests = {mask: digest for value, mask in masks.items() if (digest := setting.identity(value))}
    return replace(setting, values=values, digests=digests)
