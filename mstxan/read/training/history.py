"""What every kind of training log is read into, before sources are merged."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from mstxan.model.training import Prediction, Training

if TYPE_CHECKING:
    import pandas as pd

NAN = math.nan
_EVALUATION_TYPES = {
    "step": "int64",
    "loss": "float64",
    "match_rate": "float64",
    "off_by_one": "bool",
    "dataset": "object",
}
_Key = TypeVar("_Key", bound=tuple[Any, ...])
_Row = TypeVar("_Row")


class LoggedStep(NamedTuple):
    duration: float = NAN
    loss: float | None = None
    """None if not logged, since NaN is a loss that jobs do log."""
    learning_rate: float = NAN
    real_tokens: float = NAN
    padded_tokens: float = NAN
    profiled: bool = False

    @property
    def diverged(self) -> bool:
        return self.loss is not None and not math.isfinite(self.loss)


class LoggedEvaluation(NamedTuple):
    loss: float
    matched: float
    """How many of the `valid` tokens were predicted. A log that has only a rate gives that, out of 1."""
    valid: float
    off_by_one: bool = False


@dataclass
class History:
    steps: dict[tuple[int, int], LoggedStep] = field(default_factory=dict)
    """By step and rank."""
    evaluations: dict[tuple[int, int, str], LoggedEvaluation] = field(default_factory=dict)
    """By step, rank and dataset, as are `predictions`."""
    predictions: dict[tuple[int, int, str], list[Prediction]] = field(default_factory=dict)
    arguments: dict[str, object] = field(default_factory=dict)
    rank_arguments: dict[int, dict[str, object]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.steps or self.evaluations)

    @property
    def last_step(self) -> int:
        trained = [step for step, _ in self.steps]
        evaluated = [step for step, _, _ in self.evaluations]
        return max(trained + evaluated, default=0)

    def rewind(self, step: int) -> None:
        """Forget what came after `step`: a run that starts again from there replaces it."""
        self.steps = _up_to(step, self.steps)
        self.evaluations = _up_to(step, self.evaluations)
        self.predictions = _up_to(step, self.predictions)

    def update(self, better: History) -> None:
        self.steps.update(better.steps)
        self.evaluations.update(better.evaluations)
        self.predictions.update(better.predictions)
        self.arguments = better.arguments or self.arguments
        self.rank_arguments.update(better.rank_arguments)

    def as_training(self) -> Training:
        profiled = {step for (step, _), row in self.steps.items() if row.profiled}
        diverged = {step for (step, _), row in self.steps.items() if row.diverged}
        return Training(
            steps=self._step_table(),
            evaluations=self._evaluation_table(),
            profiled_steps=sorted(profiled),
            arguments=self.arguments,
            rank_arguments=self.rank_arguments,
            predictions=[sample for key in sorted(self.predictions) for sample in self.predictions[key]],
            diverged_steps=sorted(diverged),
        )

    def _step_table(self) -> pd.DataFrame:
        # Discovery imports this module before the workers start, and they should not wait for pandas.
        import numpy as np
        import pandas as pd

        logged = pd.DataFrame(list(self.steps.values()), columns=list(LoggedStep._fields))
        table = logged.drop(columns="profiled").astype(float)
        table = table.where(np.isfinite(table))
        table.insert(0, "step", np.array([step for step, _ in self.steps], np.int64))
        table.insert(0, "rank", np.array([rank for _, rank in self.steps], np.int64))
        return table.sort_values(["rank", "step"], ignore_index=True)

    def _evaluation_table(self) -> pd.DataFrame:
        """Each rank counts the matches in its share of the data; all of them log the same loss."""
        import pandas as pd

        by_step_and_dataset = defaultdict(list)
        for (step, _, dataset), share in sorted(self.evaluations.items()):
            by_step_and_dataset[step, dataset].append(share)
        rows = []
        for (step, dataset), shares in by_step_and_dataset.items():
            loss = next((share.loss for share in shares if math.isfinite(share.loss)), NAN)
            off_by_one = any(share.off_by_one for share in shares)
            rows.append((step, loss, _match_rate(shares), off_by_one, dataset))
        return pd.DataFrame(rows, columns=list(_EVALUATION_TYPES)).astype(_EVALUATION_TYPES)


def _up_to(step: int, rows: dict[_Key, _Row]) -> dict[_Key, _Row]:
    """The rows whose keys start with this step or an earlier one."""
    return {key: row for key, row in rows.items() if key[0] <= step}


def _match_rate(shares: list[LoggedEvaluation]) -> float:
    counted = [share for share in shares if share.valid > 0 and share.matched >= 0]
    if not counted:
        return NAN
    return sum(share.matched for share in counted) / sum(share.valid for share in counted)


def number(value: object) -> float:
    """A logged value, which may be text such as "nan"; NaN for anything else."""
    try:
        return float(value) if isinstance(value, int | float | str) else NAN
    except (ValueError, OverflowError):
        return NAN


def logged_loss(value: object) -> float | None:
    """The loss, which is NaN if the log says so, and None if it gives none."""
    loss = number(value)
    says_nan = str(value).strip().lower() == "nan"
    return None if math.isnan(loss) and not says_nan else loss


def step_or_rank(value: object) -> int | None:
    """None if the value cannot be one. Logs that passed through a spreadsheet may write 1000 as 1E+03."""
    amount = number(value)
    is_exact = amount.is_integer() and amount < 2**53  # A larger float has lost digits.
    return int(amount) if is_exact and amount >= 0 else None
