"""A training log as the curves that the report draws."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mstxan.model.training import WHOLE_JOB, Training
from mstxan.text import numbers_text
from mstxan.write.report.limits import brief, listing, peaks

_MOST_POINTS, _MOST_DATASETS, _MOST_SHADES = 2000, 8, 100


def training_section(training: Training, captured: pd.DataFrame) -> dict[str, object]:
    """`captured` is the run's steps, whose numbers stand in if the log does not say what was profiled."""
    last_logged = training.steps["step"].max()
    assumed = captured["step"][captured["duration"].notna() & (captured["step"] <= last_logged)]
    profiled = training.profiled_steps or assumed.unique().tolist()
    evaluations = training.evaluations
    datasets = [(brief(str(name)), rows.set_index("step")) for name, rows in evaluations.groupby("dataset")]
    return {
        "curves": {name: _curve(values) for name, values in _per_step(training.steps).items()},
        "evaluations": [
            {"dataset": name, **{key: _curve(rows[key], _MOST_POINTS // 8) for key in ("loss", "match_rate")}}
            for name, rows in datasets[:_MOST_DATASETS]
        ],
        "omitted_datasets": max(0, len(datasets) - _MOST_DATASETS),
        "profiled": _stretches(profiled),
        "profiled_assumed": bool(profiled) and not training.profiled_steps,
        "off_by_one": numbers_text(evaluations["step"][evaluations["off_by_one"].eq(True)].tolist()),
        "diverged": numbers_text(training.diverged_steps),
        "predictions": listing(
            training.predictions[::-1],
            lambda sample: [sample.step, brief(sample.predicted), brief(sample.expected)],
            most=1000,
            budget=400_000,
        ),
    }


def _per_step(steps: pd.DataFrame) -> dict[str, pd.Series]:
    """The whole job's figures. Where ranks logged a figure themselves, theirs are used."""
    real, padded, duration = (
        steps[name].astype(float) for name in ("real_tokens", "padded_tokens", "duration")
    )
    counted = real.notna() & (padded > 0)
    table = steps[["step", "loss", "learning_rate", "duration"]].assign(
        rate=real / duration.where(duration > 0) * 1e9, real=real.where(counted), padded=padded.where(counted)
    )
    of_job = steps["rank"] == WHOLE_JOB
    by_rank, whole = (table[rows].astype(float).groupby("step").mean() for rows in (~of_job, of_job))
    # A rank whose log lacks a step is taken at the others' mean, lest the job seem to slow down there.
    by_rank["rate"] *= steps["rank"][~of_job].nunique()
    means = by_rank.combine_first(whole)
    return {
        "loss": means["loss"],
        "learning_rate": means["learning_rate"],
        "step_time": means["duration"],
        "token_rate": means["rate"],
        "padding": 1 - means["real"] / means["padded"],
    }


def _curve(values: pd.Series, most: int = _MOST_POINTS) -> dict[str, object]:
    logged = values.astype(float).dropna().sort_index()
    kept = logged.iloc[peaks(logged, most)]
    return {"x": kept.index.to_numpy(np.int64), "y": kept.to_numpy(), "thinned": len(kept) < len(logged)}


def _stretches(steps: list[int]) -> list[list[int]]:
    """The first and last step of each run of steps. Too many runs are joined across their shortest gaps."""
    if not steps:
        return []
    ordered = np.unique(steps)
    gaps = np.diff(ordered)
    widest = np.argsort(-gaps, kind="stable")[: _MOST_SHADES - 1]
    return [
        [int(part[0]), int(part[-1])] for part in np.split(ordered, np.sort(widest[gaps[widest] > 1]) + 1)
    ]
