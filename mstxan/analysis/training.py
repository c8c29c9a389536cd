"""The whole job's figures, from a training log that has a row per rank and step."""

from __future__ import annotations

import math
from dataclasses import dataclass

import pandas as pd

from mstxan.model.training import WHOLE_JOB, Training

_NANOSECONDS_PER_SECOND = 1e9
_LOSS_END_SHARE = 0.1
"""Single steps are noisy, so the first and last loss are each the mean of this share of the steps."""


@dataclass(frozen=True)
class TrainingFigures:
    """Over all logged steps. What the log does not hold is NaN."""

    steps: int
    step_time: float
    """The median, in ns."""
    real_tokens: float
    token_ranks: int
    """How many ranks' tokens are counted; 0 if the log does not tell ranks apart."""
    token_rate: float
    padding: float
    first_loss: float
    last_loss: float


def job_steps(training: Training) -> pd.DataFrame:
    """A row per logged step, which is the index: loss, learning_rate, step_time, token_rate, padding.

    Ranks step together, so a step lasts as long as on its slowest rank. Where ranks logged a figure
    themselves, theirs is used before that of a log of the whole job.
    """
    of_job = training.steps["rank"] == WHOLE_JOB
    table = _over_ranks(training.steps[~of_job]).combine_first(_over_ranks(training.steps[of_job]))
    # One rank's NaN spoils the job's loss, whatever the others logged.
    table["loss"] = table["loss"].mask(table.index.isin(training.diverged_steps))
    return table


def training_figures(training: Training) -> TrainingFigures:
    steps = job_steps(training)
    losses = steps["loss"].dropna()
    end_steps = math.ceil(len(losses) * _LOSS_END_SHARE)
    rows = _token_rows(training.steps)
    padded = rows[rows["padded_tokens"] > 0]
    # Ranks' clocks cut the steps at different moments, so the steps' longest times would add up to too much.
    timed = _with_all_ranks(rows[rows["duration"] > 0])
    elapsed = timed.groupby("rank")["duration"].sum().max()
    return TrainingFigures(
        steps=len(steps),
        step_time=steps["step_time"].median() if steps["step_time"].notna().any() else math.nan,
        real_tokens=rows["real_tokens"].sum(min_count=1),
        token_ranks=rows["rank"][rows["rank"] != WHOLE_JOB].nunique(),
        token_rate=_ratio(timed["real_tokens"].sum(), elapsed) * _NANOSECONDS_PER_SECOND,
        padding=1 - _ratio(padded["real_tokens"].sum(), padded["padded_tokens"].sum()),
        first_loss=losses.head(end_steps).mean(),
        last_loss=losses.tail(end_steps).mean(),
    )


def _over_ranks(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.astype(dict.fromkeys(rows.columns.difference(["rank", "step"]), float))
    by_step = rows.groupby("step")
    step_time = by_step["duration"].max()
    counted = rows[rows["real_tokens"].notna()]
    # A rank whose log lacks a step is taken at the others' mean, lest the job seem to slow down there.
    tokens = counted.groupby("step")["real_tokens"].mean() * counted["rank"].nunique()
    padded = counted[counted["padded_tokens"] > 0].groupby("step")[["real_tokens", "padded_tokens"]].sum()
    columns = {
        "loss": by_step["loss"].mean(),
        "learning_rate": by_step["learning_rate"].mean(),
        "step_time": step_time,
        "token_rate": tokens / step_time.where(step_time > 0) * _NANOSECONDS_PER_SECOND,
        "padding": 1 - padded["real_tokens"] / padded["padded_tokens"],
    }
    return pd.DataFrame(columns)


def _token_rows(steps: pd.DataFrame) -> pd.DataFrame:
    """The rows that count tokens. A log of the whole job would count the ranks' own a second time."""
    rows = steps[steps["real_tokens"].notna()]
    own = rows[rows["rank"] != WHOLE_JOB]
    return own if len(own) else rows


def _with_all_ranks(rows: pd.DataFrame) -> pd.DataFrame:
    """The steps that the most ranks logged."""
    ranks_in_step = rows.groupby("step")["rank"].transform("size")
    whole: pd.DataFrame = rows[ranks_in_step == ranks_in_step.max()]
    return whole


def _ratio(amount: float, whole: float) -> float:
    return amount / whole if whole > 0 else math.nan
