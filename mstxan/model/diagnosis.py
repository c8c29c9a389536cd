"""The verdict on a run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mstxan.text import Message

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Series:
    label: Message
    x: Sequence[int | str]
    y: list[float]
    """Durations in ns."""
    suspect: bool = False


@dataclass(frozen=True)
class Chart:
    """The one picture that proves a finding."""

    style: str
    """`bars`, `lines` or `points`."""
    x_title: Message
    y_title: Message
    series: list[Series]


@dataclass(frozen=True)
class Finding:
    kind: str
    ranks: list[int]
    role: str
    hosts: list[str]
    devices: list[int]
    marker: str | None
    layer: str
    cost_percent: float | None
    steps_affected: int
    steps_judged: int
    title: Message
    """Who is slow, in a line."""
    evidence: Message
    advice: Message
    chart: Chart
    steps: list[int] = field(default_factory=list)
    """The steps that it hit, the worst first."""

    @property
    def text(self) -> Message:
        """The whole finding as one paragraph."""
        parts = {"title": self.title, "evidence": self.evidence, "advice": self.advice}
        if self.cost_percent is None:
            return Message("findings.text.uncosted", **parts)
        return Message("findings.text", cost=self.cost_percent, **parts)


@dataclass(frozen=True)
class Bottleneck:
    """A part of the step that is large on all ranks taken together."""

    kind: str
    percent: float
    title: Message
    evidence: Message
    advice: Message
    role: str = ""
    """Only for one phase of a server, whose step `percent` is then a share of."""


@dataclass(frozen=True)
class WhatIf:
    change: str
    """`REGEX=FACTOR`, as it was given."""
    step_time: float | None
    saving_percent: float | None


@dataclass(frozen=True)
class Diagnosis:
    verdict: Message
    findings: list[Finding]
    """Costliest first."""
    slowdown: float | None
    unjudged: list[Message]
    """What could not be judged, and why."""
    waiting: list[str]
    """The names that were taken for waiting."""
    uncovered_percent: float | None = None
    """The share of all step time that no marker covers."""
    bottlenecks: list[Bottleneck] = field(default_factory=list)
    """Largest first."""
    what_ifs: list[WhatIf] = field(default_factory=list)
    bubble_percent: float | None = None
    """The share of all step time in waiting that an even pipeline would still have."""
    replay_error_percent: float | None = None
    rough: bool = False
    """The findings rest on totals, as there were no calls to replay."""
    critical_path: pd.DataFrame | None = None
    """The stretches that hold the job up: member, step, marker, start, end (on that member's clock), state.

    A BLOCKED stretch is a call's transfer. None if the findings are rough.
    """
    fixed_times: pd.DataFrame | None = None
    """The replay with the top finding fixed: member, measured, replayed; by member and time.

    Any other moment of that member maps by interpolating between the rows on either side.
    """
