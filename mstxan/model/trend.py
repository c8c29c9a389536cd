"""A job over many runs. Durations are ns and changes are percent; NaN is unknown."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mstxan.errors import Problem
from mstxan.model.comparison import FindingChange, SettingChange
from mstxan.model.diagnosis import Finding
from mstxan.text import Message

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class RunEntry:
    """A run as it was given. Everything else refers to it by its place in `TrendHistory.runs`."""

    name: str
    """Its folder's name, with as much of the path as tells it from the others."""
    path: str
    readable: bool
    findings: list[Finding]


@dataclass(frozen=True)
class TrendEvent:
    """Something that happened to the step time."""

    kind: str
    """`step` (a new level from `run` on), `drift` (gradual, up to `last_run`) or `outlier` (`run` alone)."""
    run: int
    last_run: int
    before: float
    after: float
    confirmed: bool
    """False if a single run at either end of the series is all that shows it."""
    part: str | None
    """The one of ACCOUNT_PARTS that moved most with it."""
    markers: dict[str, float]
    """Those that moved most with it ("" for no marker), and by how much; the largest first."""
    findings: list[FindingChange]
    settings: list[SettingChange]
    all_settings_compared: bool

    @property
    def percent(self) -> float:
        return 100 * (self.after / self.before - 1)


@dataclass(frozen=True)
class JobHistory:
    """A set of roles that take turns, over the runs. Most jobs are one such set."""

    roles: str
    """Empty unless other roles ran beside them."""
    measure: str
    """`step_time`, or `marked_time` if no run has step times."""
    figures: pd.DataFrame
    """By run that has the job: ranks, steps, time, level (the fitted time), and each of ACCOUNT_PARTS."""
    markers: pd.DataFrame
    """By run, a column for each of the costliest markers: its own time on the rank that held the job up."""
    scatter_percent: float
    """The standard deviation between runs that did not change."""
    events: list[TrendEvent]

    @property
    def changes(self) -> list[TrendEvent]:
        return [event for event in self.events if event.kind != "outlier"]


@dataclass(frozen=True)
class Suspect:
    """A host, a card or, where the captures name no host, a rank that findings name in several runs."""

    host: str
    device: int | None
    rank: int | None
    named_in: list[int]
    used_in: int
    kinds: list[str]


@dataclass(frozen=True)
class TrendHistory:
    runs: list[RunEntry]
    jobs: list[JobHistory]
    suspects: list[Suspect]
    min_effect: float
    simulated: bool
    notes: list[Message]
    problems: list[Problem]
