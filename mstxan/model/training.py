"""What a training log adds to a run."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Prediction:
    step: int
    predicted: str
    expected: str


@dataclass
class Training:
    steps: pd.DataFrame
    """A row per rank and logged step, NaN where not logged. Rank is -1 in a log of the whole job.

    rank, step, duration (ns per step), loss, learning_rate, real_tokens, padded_tokens (per step; padded
    counts every position computed, real ones included).
    """
    evaluations: pd.DataFrame
    """A row per evaluation: step, loss, match_rate (0 to 1), off_by_one."""
    profiled_steps: list[int] = field(default_factory=list)
    arguments: dict[str, object] = field(default_factory=dict)
    predictions: list[Prediction] = field(default_factory=list)
    """Empty unless the user asked for prediction text."""
