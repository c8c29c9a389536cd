"""Analyses recorded cases, and holds the verdicts against their `truth.json`."""

import json
import random
import re
import tempfile
from pathlib import Path

import mstxan
from benchmarks.verdicts import Cause, Totals, mark, meets

LEAST_RIGHT_PERCENT = 95
MOST_MEDIAN_ERROR = 2
MOST_ERROR = 8
WHOLE = "whole"
INPUTS = {
    WHOLE: "the captures as they were recorded",
    "partial": "the same without one rank on which nothing was planted",
    "saved": "only totals: a saved mark_stats.csv and steps.csv",
}
_SEEN_IN_TOTALS = {"slow_rank", "dataloader_stall", "stage_imbalance", "data_imbalance"}
_MAY_STRIKE_ABSENT = {"late_peer", "gc_pause"}


def score(folder, pattern, form=WHOLE):
    """Print a line for each case and the totals, and return the exit status."""
    homes = [path.parent for path in sorted(folder.rglob("truth.json"))]
    homes = [home for home in homes if re.search(pattern, home.name)]
    if not homes:
        raise SystemExit(f"{folder} has no recorded case that matches. Run `record` first.")
    marks = []
    missed_bottlenecks = 0
    for home in homes:
        truth = json.loads((home / "truth.json").read_text())
        causes = [Cause(**cause) for cause in truth["causes"]]
        summary = _summary(home / "captures", causes, form)
        if summary is None:
            continue
        marks.append(mark(causes, summary["findings"]))
        line = f"{home.relative_to(folder)}: {marks[-1]}"
        bottlenecks = [bottleneck["kind"] for bottleneck in summary.get("bottlenecks", [])]
        lacks_bottleneck = form == WHOLE and truth["bottleneck"] not in (None, *bottlenecks)
        if lacks_bottleneck:
            missed_bottlenecks += 1
            line += f"; no {truth['bottleneck']} bottleneck"
        print(f"{_label(marks[-1], lacks_bottleneck):5} {line}", flush=True)

    totals = Totals(marks)
    print(f"\n{totals}")
    if form != WHOLE:
        return 0
    results = [
        meets("faulty jobs right, %", totals.right_percent, least=LEAST_RIGHT_PERCENT),
        meets("healthy jobs with a finding", totals.false_alarms, most=0),
        meets("bottlenecks missed", missed_bottlenecks, most=0),
        meets("median cost error, points", totals.median_error, most=MOST_MEDIAN_ERROR),
        meets("worst cost error, points", totals.worst_error, most=MOST_ERROR),
    ]
    return 0 if all(results) else 1


def _summary(captures, causes, form):
    """None if this form of input cannot show the case's causes."""
    kinds = {cause.kind for cause in causes}
    whole = mstxan.analyze(captures, jobs=1)
    if form == "partial":
        struck = {rank for cause in causes for rank in cause.ranks or ()}
        healthy = sorted(set(whole.summary["ranks"]) - struck)
        if not healthy or kinds & _MAY_STRIKE_ABSENT:
            return None
        absent = random.Random(captures.parent.name).choice(healthy)
        ranks = [rank for rank in whole.summary["ranks"] if rank != absent]
        return mstxan.analyze(captures, jobs=1, ranks=ranks).summary
    if form == "saved":
        if len(causes) > 1 or not kinds <= _SEEN_IN_TOTALS:
            return None
        with tempfile.TemporaryDirectory() as folder:
            whole.mark_stats.to_csv(Path(folder, "mark_stats.csv"), index=False)
            whole.steps.to_csv(Path(folder, "steps.csv"), index=False)
            return mstxan.analyze(folder, jobs=1).summary
    return whole.summary


def _label(marked, lacks_bottleneck):
    if lacks_bottleneck or not marked.right:
        return "WRONG"
    return "COST" if any(abs(error) > MOST_ERROR for error in marked.cost_errors) else "ok"
