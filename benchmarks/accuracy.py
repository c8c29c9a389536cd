"""How often the verdict is right on simulated jobs, read from files. Exits with 1 if a target is missed.

python -m benchmarks.accuracy [--jobs N] [--seed N] [--input NAME] [--fault REGEX] [--keep DIR]

`trials.py` draws the jobs, and says which faults count as detectable. The simulator shares assumptions with
the analysis, so `benchmarks.real_jobs` is the stronger evidence. Inputs with only totals have no target.
"""

import argparse
import re
import sys
import tempfile
from collections import defaultdict
from itertools import islice
from pathlib import Path
from statistics import median

import mstxan
from benchmarks.trials import CALLS, INPUTS, draw_kinds, draw_trial
from benchmarks.verdicts import Totals, mark, meets
from mstxan.simulate import FAULT_KINDS

LEAST_RIGHT_PERCENT = 97
MOST_FALSE_ALARM_PERCENT = 1
MOST_MEDIAN_ERROR = 1
MOST_WHAT_IF_ERROR_PERCENT = 2
_FAR_OFF = 5
"""A cost that is this many points out is listed with the misses."""
_HEALTHY = "healthy"
_HIDDEN = "hidden late_peer"


def main():
    options = _options()
    met = True
    for form in options.input or INPUTS:
        print(f"\n{form}: {INPUTS[form]}")
        jobs = options.jobs if form == CALLS or options.input else options.jobs // 4
        marks_by_kind, marks, what_if_errors = _run_trials(form, jobs, options)
        for kind, some in sorted(marks_by_kind.items()):
            print(f"  {kind:17} {Totals(some)}")
        if _HIDDEN in marks_by_kind:
            shown = [each for kind, some in marks_by_kind.items() if kind != _HIDDEN for each in some]
            print(f"  {'all but hidden':17} {Totals(shown)}")
        totals = Totals(marks)
        print(f"  {'all':17} {totals}")
        if form == CALLS:
            met &= _meets_targets(totals, what_if_errors)
    return 0 if met else 1


def _options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jobs", type=int, default=400, help="a quarter as many for each input of totals")
    parser.add_argument("--seed", type=int, default=0, help="of the first job")
    parser.add_argument("--input", choices=INPUTS, action="append", help="only this one, with all --jobs")
    parser.add_argument("--fault", default="", help=f"only jobs with a matching fault, or {_HEALTHY}")
    parser.add_argument("--no-what-ifs", action="store_true", help="spare their reruns")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="leave the captures here, and print each job"
    )
    options = parser.parse_args()
    if not any(re.search(options.fault, kind) for kind in (*FAULT_KINDS, _HEALTHY)):
        parser.error(f"--fault matches none of {', '.join(FAULT_KINDS)} and {_HEALTHY}")
    return options


def _seeds(form, jobs, options):
    # An input of totals is never given some faults, so the search for them must end.
    for seed in range(options.seed, options.seed + 1000 * jobs):
        kinds = draw_kinds(form, seed) or [_HEALTHY]
        if any(re.search(options.fault, kind) for kind in kinds):
            yield seed, kinds


def _run_trials(form, jobs, options):
    marks_by_kind = defaultdict(list)
    marks = []
    what_if_errors = []
    for seed, kinds in islice(_seeds(form, jobs, options), jobs):
        trial = draw_trial(form, seed)
        what_ifs = [] if options.no_what_ifs else trial.what_ifs
        with tempfile.TemporaryDirectory() as scratch:
            folder = (options.keep or Path(scratch)) / f"{form}-{seed}"
            summary = _analyze(trial, form, what_ifs, folder)
        marked = mark(trial.causes, summary["findings"])
        errors = _what_if_errors(trial.simulation, what_ifs, summary)
        marks.append(marked)
        marks_by_kind[_row(trial, kinds)].append(marked)
        what_if_errors += errors.values()
        if options.keep:
            print(trial.simulation.job)
        if miss := _miss(marked, errors):
            print(f"  --input {form} --seed {seed} --jobs 1: {miss} ({_shape(trial)})", flush=True)
    return marks_by_kind, marks, what_if_errors


def _row(trial, kinds):
    if trial.hides_absent_rank:
        return _HIDDEN
    return "two faults" if len(kinds) > 1 else kinds[0]


def _analyze(trial, form, what_ifs, folder):
    source = folder / "captures"
    trial.simulation.write(source, trial.format, fillers=trial.kernels, ranks=trial.ranks)
    if form == "saved":
        analysis = mstxan.analyze(source, jobs=1)
        source = folder / "saved"
        source.mkdir(exist_ok=True)
        analysis.mark_stats.to_csv(source / "mark_stats.csv", index=False)
        analysis.steps.to_csv(source / "steps.csv", index=False)
    changes = {"what_if": [f"{pattern}={factor}" for pattern, factor in what_ifs]} if what_ifs else {}
    return mstxan.analyze(source, jobs=1, **changes).summary


def _what_if_errors(simulation, what_ifs, summary):
    """By change: how far the predicted step time is from a rerun's, in percent."""
    errors = {}
    predictions = iter(summary.get("what_if", []))
    for pattern, factor in what_ifs:
        rerun_us = simulation.what_if(pattern, factor).step_times.mean() / 1000
        predicted_us = next(predictions, {}).get("step_time_us")
        # No prediction is as wrong as can be.
        errors[f"{pattern}={factor}"] = 100 * ((predicted_us or 0) / rerun_us - 1)
    return errors


def _miss(marked, what_if_errors):
    parts = []
    if not marked.right:
        parts.append(f"WRONG {marked}")
    elif any(abs(error) > _FAR_OFF for error in marked.cost_errors):
        parts.append(f"COST {marked}")
    for change, error in what_if_errors.items():
        if abs(error) > MOST_WHAT_IF_ERROR_PERCENT:
            parts.append(f"WHAT-IF {change} is {error:+.1f}% out")
    return "; ".join(parts)


def _shape(trial):
    job = trial.simulation.job
    traits = {
        "kernels": trial.kernels,
        "buckets": job.buckets,
        "batched sends": job.batched_sends and job.pp > 1,
        "experts": job.experts,
        "a healthy rank absent": len(trial.ranks) < job.ranks,
        trial.hides_absent_rank: trial.hides_absent_rank,
    }
    parts = [
        f"dp{job.dp} tp{job.tp} pp{job.pp}",
        f"{job.microbatches} micro-batches",
        f"noise {job.noise:.1%}",
    ]
    parts += [f"{fault.kind} of {fault.size:.0%}" for fault in job.faults]
    return ", ".join(parts + [name for name, present in traits.items() if present])


def _meets_targets(totals, what_if_errors):
    sizes = [abs(error) for error in what_if_errors]
    if sizes:
        print(f"  {len(sizes)} what-ifs, a median of {median(sizes):.2f}% from their reruns")
    results = [
        meets("faulty jobs right, %", totals.right_percent, least=LEAST_RIGHT_PERCENT),
        meets("healthy jobs with a finding, %", totals.false_alarm_percent, most=MOST_FALSE_ALARM_PERCENT),
        meets("median cost error, points", totals.median_error, most=MOST_MEDIAN_ERROR),
        meets("worst what-if error, %", max(sizes, default=None), most=MOST_WHAT_IF_ERROR_PERCENT),
    ]
    return all(results)


if __name__ == "__main__":
    sys.exit(main())
