"""How often the verdict is right, on seeded jobs from two models. Exits with 1 if a target is missed.

python -m benchmarks.accuracy [--jobs 800] [--first-seed 3000000] [--model NAME] [--misses]
"""

import argparse
import sys
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from benchmarks.lockstep import HOSTS, NAMES, WAITING, Lockstep, Trouble
from benchmarks.tables import run_of
from mstxan.analysis.findings.diagnosis import diagnose
from mstxan.model.run import Run
from mstxan.simulate import FAULT_KINDS, Job, Names, simulate

HELD_OUT = 3_000_000
"""Thresholds were chosen on seeds below this one."""
JOB_WIDE = ("data_imbalance", "gc_pause")


@dataclass(frozen=True)
class Trial:
    job: object
    run: Run
    kind: str = "healthy"
    ranks: tuple = ()
    cost: float = np.nan


def draw(seed):
    """Half of the jobs are healthy. Returns the generator, the job's shape, and its fault's kind and size."""
    random = np.random.default_rng(seed)
    kind = "healthy" if seed % 2 else FAULT_KINDS[seed // 2 % len(FAULT_KINDS)]
    while True:
        ranks = int(random.choice([8, 16, 32, 64, 128, 256, 1024]))
        tp, pp = int(random.choice([1, 1, 2, 4, 8])), int(random.choice([1, 1, 2, 4, 8]))
        # The fault must leave healthy ranks to compare with.
        unfit = {"stage_imbalance": pp == 1, "slow_collective": tp * pp == 1, "slow_host": ranks == 8}
        if ranks >= 2 * tp * pp and not unfit.get(kind):
            break
    shape = {
        "ranks": ranks,
        "tp": tp,
        "pp": pp,
        "steps": int(random.choice([5, 6, 8, 10, 20, 50])),
        "seed": seed,
    }
    shape |= {"noise": random.uniform(0.01, 0.03), "spread": 0.04, "gc_records": bool(random.random() < 0.5)}
    return random, shape, kind, 0.15 * 4 ** (random.random() ** 2)


def host_only_for(kind, random):
    """Markers without a stream can only show a slow host or device as `slow_rank`."""
    return kind == "slow_rank" or (kind not in ("slow_device", "slow_host") and random.random() < 0.2)


def simulated_trial(seed):
    random, shape, kind, size = draw(seed)
    names = Names() if random.random() < 0.5 else Names(*(f"阶段{letter}" for letter in "ABCDEFGHI"))
    forms = ["visible", "visible", "named"] + ["hidden"] * (kind != "slow_collective")
    job = Job(
        **shape,
        names=names,
        microbatches=min(shape["pp"], 4),
        host_only=host_only_for(kind, random),
        collectives=str(random.choice(forms)),
    )
    if kind == "healthy":
        return Trial(job, run_of(simulate(job)))
    job = job.with_fault(kind, int(random.integers(job.ranks)), size)
    simulation, fault = simulate(job), job.faults[0]
    ranks = fault.ranks
    if kind == "gc_pause":
        pauses = np.concatenate([np.diff(stage.collections, axis=1)[:, 0] for stage in simulation.stages])
        ranks = tuple(np.flatnonzero(pauses.max(1) > size * job.work))
    return Trial(job, run_of(simulation), kind, ranks, simulation.cost_percent(fault))


def lockstep_trial(seed):
    random, shape, kind, size = draw(seed)
    job = Lockstep(
        **shape,
        names=str(random.choice(list(NAMES), p=[0.5, 0.2, 0.2, 0.1])),
        waiting=str(random.choice(WAITING[:2] if kind == "slow_collective" else WAITING)),
        host="host_only" if host_only_for(kind, random) else str(random.choice(HOSTS[:2], p=[0.75, 0.25])),
        wrapped=bool(random.random() < 0.2),
        layers=int(random.choice([0, 3])),
    )
    job = replace(job, loader_marked=job.wrapped or bool(random.random() < 0.7))
    if kind == "healthy":
        return Trial(job, job.run())
    rank, every = int(random.integers(job.ranks)), np.arange(job.ranks)
    stage = every // (job.ranks // job.pp)
    scopes = {
        "slow_host": every // 8,
        "stage_imbalance": stage,
        "slow_collective": stage * job.tp + every % job.tp,
    }
    scope = scopes.get(kind, every)
    trouble = Trouble(kind, () if kind in JOB_WIDE else tuple(every[scope == scope[rank]].tolist()), size)
    job = job.but(trouble)
    ranks = job.paused_ranks() if kind == "gc_pause" else trouble.ranks
    return Trial(job, job.run(), kind, ranks, job.cost_percent(trouble))


MODELS = {"simulator": simulated_trial, "lockstep": lockstep_trial}


def score(trial):
    """Uneven data strikes every rank, so there only the kind is judged."""
    findings = diagnose(trial.run).findings
    top = findings[0] if findings else None
    right = not findings
    if trial.kind != "healthy":
        right = bool(top) and top.kind == trial.kind
        right = right and (trial.kind == "data_imbalance" or top.ranks == list(trial.ranks))
    return {
        "kind": trial.kind,
        "right": right,
        "extra": len(findings) > 1,
        "error": abs(top.cost_percent - trial.cost) if top and top.kind == trial.kind else np.nan,
        "found": [(finding.kind, finding.ranks[:9], finding.cost_percent) for finding in findings],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=800, help="for each model")
    parser.add_argument("--first-seed", type=int, default=HELD_OUT)
    parser.add_argument("--model", choices=MODELS, action="append")
    parser.add_argument("--misses", action="store_true", help="list the jobs that were misjudged")
    options = parser.parse_args()
    met = True
    for model in options.model or MODELS:
        rows = []
        for seed in range(options.first_seed, options.first_seed + options.jobs):
            trial = MODELS[model](seed)
            rows.append(score(trial))
            if options.misses and not rows[-1]["right"]:
                print(trial.job, rows[-1]["found"])
        scores = pd.DataFrame(rows)
        faulty = scores[scores["kind"] != "healthy"]
        right, error = faulty["right"].mean(), faulty["error"].median()
        alarms = 1 - scores.loc[scores["kind"] == "healthy", "right"].mean()
        columns = {
            "jobs": ("right", "size"),
            "right": ("right", "mean"),
            "extra": ("extra", "mean"),
            "cost_error": ("error", "median"),
        }
        print(f"\n{model}\n{scores.groupby('kind').agg(**columns).round(3)}")
        print(f"right {right:.1%} (target 95%), false alarms {alarms:.1%} (1%), cost error {error:.2f} (3)")
        met &= right >= 0.95 and alarms <= 0.01 and error <= 3
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
