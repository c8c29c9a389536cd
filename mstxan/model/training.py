"""What a training log adds to a run."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

LOG_FORMAT = 1
"""Stamped on every line that the monitor writes. Keys may be added to a format, but never change meaning."""
WHOLE_JOB = -1
"""The rank of rows from a log that does not tell ranks apart."""
CSV_COLUMNS = {
    "rank": "Rank",
    "step": "StepId",
    "duration": "Duration(Us)",
    "loss": "Loss",
    "learning_rate": "LearningRate",
    "real_tokens": "RealTokens",
    "padded_tokens": "PaddedTokens",
    "profiled": "Profiled",
}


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
    """A row per evaluation: step, loss, match_rate (0 to 1), off_by_one.

    And dataset: the Trainer's metric prefix (`eval`, `eval_<name>`, `test`), as a step may have several.
    """
    profiled_steps: list[int] = field(default_factory=list)
    arguments: dict[str, object] = field(default_factory=dict)
    rank_arguments: dict[int, dict[str, object]] = field(default_factory=dict)
    """The arguments of each rank that kept a log of its own."""
    predictions: list[Prediction] = field(default_factory=list)
    """Empty unless the user asked for prediction text."""
    diverged_steps: list[int] = field(default_factory=list)
    """Steps that logged a loss of NaN or infinity, which `steps` cannot tell from none."""
