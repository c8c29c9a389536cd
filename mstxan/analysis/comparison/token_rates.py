"""Real tokens per second, as a sample over the logged steps."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mstxan.analysis.comparison.inference import FEWEST_STEPS
from mstxan.analysis.step_times import warm_up_count
from mstxan.analysis.training import job_steps, training_figures
from mstxan.model.run import Run
from mstxan.model.table import Floats


def token_rates(run: Run) -> Floats:
    """A value per logged step, whose mean is all real tokens over all time and whose spread gives its error.

    The mean of the steps' own rates would overrate short steps.
    """
    if run.training is None:
        return np.empty(0)
    rows = run.training.steps
    profiled_time = run.steps.groupby("step")["duration"].max()
    rows = rows.assign(duration=rows["duration"].fillna(rows["step"].map(profiled_time)))
    training = replace(run.training, steps=rows)

    steps = job_steps(training).dropna(subset=["token_rate"])
    undisturbed = steps[~steps.index.isin(training.profiled_steps)]
    if len(undisturbed) > FEWEST_STEPS:
        steps = undisturbed
    steps = steps.iloc[warm_up_count(steps["step_time"].to_numpy(float)) :]
    if steps.empty:
        return np.empty(0)

    rate = training_figures(replace(training, steps=rows[rows["step"].isin(steps.index)])).token_rate
    weight = steps["step_time"] / steps["step_time"].mean()
    weighted_error = weight * (steps["token_rate"] - rate)
    return np.asarray(rate + weighted_error - weighted_error.mean(), float)
