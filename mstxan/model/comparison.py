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
MIN_EFFECT = 3.0
"""The smallest change that counts, unless the user sets another."""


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
    """`slower`, `faster`, `same` or `inconclusive`; for a marker also `added` or `removed`."""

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
    """A row per role and step: role, step, duration (the slowest rank's)."""
    totals: pd.DataFrame
    """The rows of `run.totals` in those steps."""
    marks: pd.DataFrame
    """The same, summed by name: name, step, member and the layers."""
    slowest: pd.DataFrame
    """By name and step: each layer's time on the slowest rank."""
    notes: list[Message]


@dataclass(frozen=True)
class FindingChange:
    status: str
    """`came`, `went` or `stayed`."""
    finding: Finding
    """As in the new run, unless it went."""


@dataclass(frozen=True)
class Difference:
    base: Side
    new: Side
    min_effect: float
    headline: Message
    step_time: Change
    step_samples: dict[str, pd.Series]
    """For each side, the step times behind `step_time`, by step."""
    tokens: Change | None
    """Real tokens per second, where `faster` means more."""
    gate: Gate | None
    markers: pd.DataFrame
    """A row per name and layer, largest change first.

    name, layer, waiting, the fields of Change, percent, base_median, new_median (the median rank's time).
    """
    account: pd.DataFrame
    """Parts of a step that add up to it, largest change first: name, layer, kind, base, new, change.

    `kind` is `work` or `waiting` for a marker's own time, and `rest`, with no name, for what is left.
    """
    findings: list[FindingChange]
    settings: pd.DataFrame
    """The keys that differ: section, key, base, new (None where a run lacks the key)."""
    advice: list[Message]
    """Why something is inconclusive, and what to do about it."""
    notes: list[Message]
    problems: list[Problem]

    @property
    def sides(self) -> dict[str, Side]:
        return {"base": self.base, "new": self.new}

    @property
    def simulated(self) -> bool:
        return self.base.run.simulated or self.new.run.simulated


def percent_text(change: float) -> str:
    """With its sign, and never as a negative zero; empty when unknown."""
    return "" if math.isnan(change) else f"{round(change, 1) + 0.0:+.1f}%"
