"""How often `mstxan compare --fail-above 5` is wrong, over seeded pairs of simulated runs of 10 steps.

Every pair's step times go through the gate's rule. The first pairs of each row also go through databases and
`mstxan.compare`, which must decide the same. Exits 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

import mstxan
from mstxan.analysis.comparison.inference import Contrast, decide_gate
from mstxan.analysis.comparison.side import job_step_times
from mstxan.analysis.step_times import warm_up_count
from mstxan.simulate import Job, simulate

LIMIT = 5
MOST_FALSE_FAILURES = 0.01
FEWEST_CAUGHT = 0.95
JOBS = {
    "8 ranks, 1% noise": Job(noise=0.01),
    "8 ranks, 3% noise": Job(noise=0.03),
    "8 ranks, 2% noise, cards 4% apart": Job(noise=0.02, spread=0.04),
    "64 ranks, 2% noise": Job(ranks=64, noise=0.02),
    "8 ranks, 3% noise common to all ranks": Job(shared_noise=0.03),
}


def step_sample(run):
    by_rank = run.step_times.astype(float)
    judged = by_rank[:, warm_up_count(by_rank.min(axis=0)) :]
    return job_step_times(judged, follows=np.ones(judged.shape[1], bool))


def by_rule(base, new):
    return decide_gate(Contrast(step_sample(base), step_sample(new)), LIMIT, None).outcome


def by_files(base, new):
    with tempfile.TemporaryDirectory() as scratch:
        folders = Path(scratch, "base"), Path(scratch, "new")
        for run, folder in zip((base, new), folders, strict=True):
            run.write(folder)
        return mstxan.compare(*folders, fail_above=LIMIT, jobs=1).gate


def measure(job, pairs, checked):
    outcomes = {"equal": Counter(), "slow": Counter()}
    for pair in range(pairs):
        base, other = simulate(replace(job, seed=2 * pair)), replace(job, seed=2 * pair + 1)
        slow = other.with_fault("slow_device", rank=pair % job.ranks, size=0.15)
        for case, new in (("equal", simulate(other)), ("slow", simulate(slow))):
            outcome = by_rule(base, new)
            outcomes[case][outcome] += 1
            if pair < checked and by_files(base, new) != outcome:
                sys.exit(f"compare disagrees with the rule on {new.job}")
    return outcomes["equal"], outcomes["slow"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=400)
    parser.add_argument("--checked", type=int, default=5, help="pairs a row that also go through files")
    options = parser.parse_args()
    print("| Simulated job | Equal: exit 0 | 3 | 1 | One card 15% slower: exit 1 | 3 | 0 |")
    print("|---" + "|---:" * 6 + "|")
    met = True
    for name, job in JOBS.items():
        equal, slow = measure(job, options.pairs, options.checked)
        counts = [equal[key] for key in ("pass", "unknown", "fail")]
        counts += [slow[key] for key in ("fail", "unknown", "pass")]
        print(f"| {name} | {' | '.join(f'{count / options.pairs:.1%}' for count in counts)} |", flush=True)
        met &= equal["fail"] <= MOST_FALSE_FAILURES * options.pairs
        met &= slow["fail"] >= FEWEST_CAUGHT * options.pairs
    sys.exit(0 if met else "A target was missed.")


if __name__ == "__main__":
    main()
