"""A training log as the curves that the report draws."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mstxan.analysis.training import job_steps, training_figures
from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import Run
from mstxan.model.training import Prediction, Training
from mstxan.text import numbers_text
from mstxan.write.report.size_limits import Section, brief, listing, peaks

_MOST_POINTS = 2000
_MOST_DATASETS = 8
_MOST_SHADES = 100


def training_section(run: Run, diagnosis: Diagnosis) -> Section | None:
    return Section(_described(run.training, run.steps)) if run.training else None


def _described(training: Training, captured: pd.DataFrame) -> dict[str, object]:
    """`captured` is the run's steps, whose numbers stand in if the log does not say what was profiled."""
    steps = job_steps(training)
    curves = {name: _curve(steps[name], _MOST_POINTS) for name in steps.columns}
    curves["loss"] = _curve(steps["loss"], _MOST_POINTS, gaps=training.diverged_steps)
    logged = captured["duration"].notna() & (captured["step"] <= training.steps["step"].max())
    profiled = training.profiled_steps or captured["step"][logged].unique().tolist()
    evaluations = training.evaluations
    datasets = list(evaluations.groupby("dataset"))
    return {
        "figures": training_figures(training),
        "curves": curves,
        "evaluations": [_evaluation(str(name), rows) for name, rows in datasets[:_MOST_DATASETS]],
        "omitted_datasets": max(0, len(datasets) - _MOST_DATASETS),
        "profiled": _stretches(profiled),
        "profiled_assumed": bool(profiled) and not training.profiled_steps,
        "off_by_one": numbers_text(evaluations["step"][evaluations["off_by_one"].eq(True)].tolist()),
        "diverged": numbers_text(training.diverged_steps),
        "predictions": listing(training.predictions[::-1], _prediction, most=1000, budget=400_000),
    }


def _evaluation(dataset: str, rows: pd.DataFrame) -> dict[str, object]:
    by_step = rows.set_index("step")
    most = _MOST_POINTS // _MOST_DATASETS
    return {
        "dataset": brief(dataset),
        "loss": _curve(by_step["loss"], most),
        "match_rate": _curve(by_step["match_rate"], most),
    }


def _prediction(sample: Prediction) -> list[object]:
    return [sample.step, brief(sample.predicted), brief(sample.expected)]


def _curve(values: pd.Series, most: int, gaps: Sequence[int] = ()) -> dict[str, object]:
    """The line joins steps that were not logged, but breaks at the steps in `gaps`."""
    logged = values.astype(float).dropna().sort_index()
    kept = logged.iloc[peaks(logged, most)]
    thinned = len(kept) < len(logged)
    # One break between two neighbouring points is enough.
    gap_steps = np.array(gaps, np.int64)
    _, firsts = np.unique(np.searchsorted(kept.index, gap_steps), return_index=True)
    line = kept.reindex(np.union1d(kept.index, gap_steps[firsts])) if len(gaps) else kept
    return {"x": line.index.to_numpy(np.int64), "y": line.to_numpy(), "thinned": thinned}


def _stretches(steps: list[int]) -> list[list[int]]:
    """The first and last step of each run of steps. Too many runs are joined across their shortest gaps."""
    if not steps:
        return []
    ordered = np.unique(steps)
    gaps = np.diff(ordered)
    widest = np.argsort(-gaps, kind="stable")[: _MOST_SHADES - 1]
    breaks = np.sort(widest[gaps[widest] > 1]) + 1
    return [[int(part[0]), int(part[-1])] for part in np.split(ordered, breaks)]
