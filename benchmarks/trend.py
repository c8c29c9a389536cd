"""How often `mstxan trend` finds a change in twenty equal runs, and places a 10% step on its run.

A trial draws its runs from reruns of one simulated job, and scales them. Two series also go
through databases and `mstxan.trend`, which must find the same. Exits 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import mstxan
from mstxan.analysis.comparison.side import job_step_times
from mstxan.analysis.trend.moves import fit_times
from mstxan.model.min_effect import MIN_EFFECT
from mstxan.simulate import Job, simulate

RUNS = 20
RERUNS = 200
STEP = 0.10
TARGET = 0.95
JOB = Job(ranks=2, steps=5)
SCATTERS = (0.0, 0.01, 0.015, 0.02, 0.03, 0.05)
"""Between runs, on top of the noise between steps."""
MOST_SCATTER_FOR_PLACING = 0.015
"""Beyond it, a run next to a 10% step begins to fall nearer the other level than its own."""


def step_time(job):
    by_rank = simulate(job).step_times.astype(float)
    return job_step_times(by_rank, follows=np.ones(job.steps, bool)).mean()


def sizes(random, scatter, step_at=RUNS):
    """What each run's time is multiplied by."""
    factors = np.exp(random.normal(0, scatter, RUNS))
    factors[step_at:] *= 1 + STEP
    return factors


def changes(times):
    """Each lasting change's kind and run."""
    moves = fit_times(np.array(times), MIN_EFFECT).moves
    return [(move.kind, move.first) for move in moves if move.kind != "outlier"]


def measure(scatter, trials, reruns):
    """The shares of equal series without a change, and of stepped ones with just that step."""
    random = np.random.default_rng(0)
    quiet = placed = 0
    for trial in range(trials):
        step_at = 1 + trial % (RUNS - 1)
        equal = random.choice(reruns, RUNS) * sizes(random, scatter)
        stepped = random.choice(reruns, RUNS) * sizes(random, scatter, step_at)
        quiet += not changes(equal)
        placed += changes(stepped) == [("step", step_at)]
    return quiet / trials, placed / trials


def rerun_times(count):
    return [step_time(replace(JOB, seed=seed)) for seed in range(count)]


def agrees_on_files(step_at):
    factors = sizes(np.random.default_rng(step_at), 0.01, step_at)
    jobs = [replace(JOB, work=JOB.work * factor, seed=run) for run, factor in enumerate(factors)]
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(run)) for run in range(RUNS)]
        for job, folder in zip(jobs, folders, strict=True):
            simulate(job).write(folder)
        found = mstxan.trend(folders, jobs=1).changes
    return [(change["kind"], int(change["run"])) for change in found] == changes(list(map(step_time, jobs)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=380)
    options = parser.parse_args()
    print("| Scatter between runs | Equal runs: no change | A 10% step: placed on its run |")
    print("|---:|---:|---:|")
    reruns = rerun_times(RERUNS)
    met = True
    for scatter in SCATTERS:
        quiet, placed = measure(scatter, options.trials, reruns)
        print(f"| {scatter:.1%} | {quiet:.1%} | {placed:.1%} |", flush=True)
        met &= quiet >= TARGET and (placed >= TARGET or scatter > MOST_SCATTER_FOR_PLACING)
    if not (agrees_on_files(step_at=12) and agrees_on_files(step_at=RUNS)):
        sys.exit("trend disagrees with the rule.")
    sys.exit(0 if met else "A target was missed.")


if __name__ == "__main__":
    main()
