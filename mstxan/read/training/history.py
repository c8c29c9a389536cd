"""What every kind of training log is read into, before sources are merged."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from mstxan.model.training import Prediction, Training

NAN = math.nan


class Step(NamedTuple):
    duration: float = NAN
    loss: float | None = None
    """None if not logged, since NaN is a loss that jobs do log."""
    learning_rate: float = NAN
    real_tokens: float = NAN
    padded_tokens: float = NAN
    profiled: bool = False


class Evaluation(NamedTuple):
    loss: float
    matched: float
    valid: float
    off_by_one: bool = False


@dataclass
class History:
    steps: dict[tuple[int, int], Step] = field(default_factory=dict)
    """By step and rank."""
    evaluations: dict[tuple[int, int, str], Evaluation] = field(default_factory=dict)
    """By step, rank and dataset."""
    predictions: dict[tuple[int, int, str], list[Prediction]] = field(default_factory=dict)
    arguments: dict[str, object] = field(default_factory=dict)
    rank_arguments: dict[int, dict[str, object]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.steps or self.evaluations)

    @property
    def last_step(self) -> int:
        return max(max(self.steps, default=(0,))[0], max(self.evaluations, default=(0,))[0])

    def rewind(self, step: int) -> None:
        """Forget what came after `step`: a run that starts again from there replaces it."""
        self.steps = {key: row for key, row in self.steps.items() if key[0] <= step}
        self.evaluations = {key: row for key, row in self.evaluations.items() if key[0] <= step}
        self.predictions = {key: row for key, row in self.predictions.items() if key[0] <= step}

    def update(self, better: History) -> None:
        self.steps.update(better.steps)
        self.evaluations.update(better.evaluations)
        self.predictions.update(better.predictions)
        self.arguments = better.arguments or self.arguments
        self.rank_arguments.update(better.rank_arguments)

    def as_training(self) -> Training:
        import numpy as np
        import pandas as pd

        keys = sorted(self.steps)
        rows = [self.steps[key] for key in keys]
        steps = pd.DataFrame(rows, columns=list(Step._fields)).drop(columns="profiled").astype(float)
        steps = steps.where(np.isfinite(steps))
        steps.insert(0, "step", np.array([step for step, _ in keys], np.int64))
        steps.insert(0, "rank", np.array([rank for _, rank in keys], np.int64))
        types = {"step": "int64", "loss": "f8", "match_rate": "f8", "off_by_one": "bool", "dataset": "object"}
        return Training(
            steps=steps.sort_values(["rank", "step"], ignore_index=True),
            evaluations=pd.DataFrame(self._whole_evaluations(), columns=list(types)).astype(types),
            profiled_steps=sorted({step for (step, _), row in self.steps.items() if row.profiled}),
            arguments=self.arguments,
            rank_arguments=self.rank_arguments,
            predictions=[sample for key in sorted(self.predictions) for sample in self.predictions[key]],
            diverged_steps=sorted(
                {step for (step, _), row in self.steps.items() if not math.isfinite(row.loss or 0)}
            ),
        )

    def _whole_evaluations(self) -> list[tuple[int, float, float, bool, str]]:
        """Each rank counts the matches in its share of the data; all of them log the same loss."""
        shares = defaultdict(list)
        for (step, _, dataset), share in sorted(self.evaluations.items()):
            shares[step, dataset].append(share)
        rows = []
        for (step, dataset), parts in shares.items():
            counted = [part for part in parts if part.valid > 0 and part.matched >= 0]
            rate = sum(p.matched for p in counted) / sum(p.valid for p in counted) if counted else NAN
            loss = next((part.loss for part in parts if math.isfinite(part.loss)), NAN)
            rows.append((step, loss, rate, any(part.off_by_one for part in parts), dataset))
        return rows


def number(value: object) -> float:
    """A logged value, which may be text such as "nan"; NaN for anything else."""
    try:
        return float(value) if isinstance(value, int | float | str) else NAN
    except (ValueError, OverflowError):
        return NAN


def logged_loss(value: object) -> float | None:
    loss = number(value)
    return None if math.isnan(loss) and str(value).strip().lower() != "nan" else loss


def whole_number(value: object) -> int | None:
    """A step or a rank; None if the value cannot be one."""
    amount = number(value)
    return int(amount) if 0 <= amount < 2**53 and amount.is_integer() else None
