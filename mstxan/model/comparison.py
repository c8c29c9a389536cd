"""What changed between two runs. Durations are ns and changes are percent; NaN is unknown."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mstxan.errors import Problem
from mstxan.model.diagnosis import Diagnosis, Finding
from mstxan.model.run import Run
from mstxan.text import Message

if TYPE_CHECKING:
    import pandas as pd

SIDES = ("base", "new")
ACCOUNT_PARTS = ("compute", "communication", "waiting", "input", "idle", "other")
"""The breakdown's parts, but that `waiting` is taken out of `communication`, so that all six add up."""
UNTESTED = "untested"
NOT_COMPARABLE = "not comparable"
CHANGED = ("slower", "faster", "added", "removed")
"""The verdicts that state a change."""


@dataclass(frozen=True)
class Change:
    """How a mean over steps changed, with its 95% confidence interval."""

    base: float
    new: float
    base_steps: int
    new_steps: int
    low: float = math.nan
    high: float = math.nan
    verdict: str = "inconclusive"
    """`slower`, `faster`, `same`, `inconclusive`, or UNTESTED if there are too few steps."""

    @property
    def percent(self) -> float:
        if self.base == self.new:
            return 0.0
        return 100 * (self.new / self.base - 1) if self.base else math.nan

    @property
    def speedup(self) -> float:
        """For a duration: how many times as fast the new run is."""
        return self.base / self.new if self.new else math.nan


@dataclass(frozen=True)
class Gate:
    threshold: float
    outcome: str
    """`pass`, `fail` or `unknown`."""
    reason: Message


@dataclass(frozen=True)
class Side:
    """One run, reduced to the steps that are compared."""

    path: str
    run: Run
    diagnosis: Diagnosis
    steps: pd.DataFrame
    """A row per role and step: role, step, duration (how long the role as a whole took)."""
    marks: pd.DataFrame
    """`run.totals` in those steps, summed by name: name, step, member and the layers."""
    slowest: pd.DataFrame
    """By name and step: each layer's time on the slowest rank."""
    notes: list[Message]


@dataclass(frozen=True)
class JobChange:
    """The step of a set of roles that take turns. Most runs are one such set."""

    roles: list[str]
    step_time: Change
    steps: dict[str, pd.DataFrame]
    """For each side, the times behind `step_time`: a row per step and a column per role."""
    gate: Gate | None

    def sample(self, side: str) -> pd.Series:
        return self.steps[side].sum(axis=1)


@dataclass(frozen=True)
class Account:
    """Where each run's step goes, by the same method on both. Tables have the largest change first."""

    method: str
    """`critical_path` or `busiest_rank`."""
    parts: pd.DataFrame
    """part (one of ACCOUNT_PARTS), base, new, change."""
    markers: pd.DataFrame
    """name ("" for no marker), layer, kind, part (the one that changed most in it), base, new, change.

    `kind` is `waiting` for communication and markers that wait, `rest` for no marker, and else `work`.
    """
    adds_up: bool
    """Whether each table adds up to the step time, which it cannot if that is unknown."""
    notes: list[Message]


@dataclass(frozen=True)
class FindingChange:
    status: str
    """`came`, `went`, `stayed` or NOT_COMPARABLE."""
    finding: Finding
    """As in the new run, if that has it."""
    reason: Message | None = None
    """Why it is not comparable."""


@dataclass(frozen=True)
class SettingChange:
    section: str
    key: str
    base: str | None
    """None where a run lacks the key."""
    new: str | None


@dataclass(frozen=True)
class Difference:
    base: Side
    new: Side
    min_effect: float
    headline: Message
    jobs: list[JobChange]
    """The worst first, which is the one that the headline, the gate and the account are about."""
    tokens: Change | None
    """Real tokens per second, where `faster` means more."""
    markers: pd.DataFrame
    """A row per name and layer, largest change first.

    name, layer, waiting, the fields of Change, percent, base_median, new_median (the median rank's time), and
    reason (why it is untested or not comparable; else None). A verdict may also be `added` or `removed`.
    """
    operators: pd.DataFrame
    """See `compare_operators`."""
    account: Account
    has_change: bool
    """Whether the account shows more than noise."""
    findings: list[FindingChange]
    settings: list[SettingChange]
    uncompared_settings: list[Message]
    """Which settings could not be compared, and why."""
    advice: list[Message]
    """Why something is inconclusive, and what to do about it."""
    notes: list[Message]
    problems: list[Problem]

    @property
    def step_time(self) -> Change:
        return self.jobs[0].step_time

    @property
    def gate(self) -> Gate | None:
        return self.jobs[0].gate

    @property
    def sides(self) -> dict[str, Side]:
        return {"base": self.base, "new": self.new}

    @property
    def simulated(self) -> bool:
        return self.base.run.simulated or self.new.run.simulated


def other_side(side: str) -> str:
    return "new" if side == "base" else "base"


def side_name(side: str) -> Message:
    """For use inside a sentence: "the base run"."""
    return Message(f"compare.the_{side}")


def percent_text(change: float) -> str:
    """With its sign, and never as a negative zero; empty when unknown."""
    return "" if math.isnan(change) else f"{round(change, 1) + 0.0:+.1f}%"
