"""Analyses recorded cases, and holds the verdicts against their `truth.json`."""

import json
import re

import mstxan
from benchmarks.verdicts import Cause, Totals, mark, meets

LEAST_RIGHT_PERCENT = 95
MOST_MEDIAN_ERROR = 2
MOST_ERROR = 8


def score(folder, pattern):
    """Print a line for each case and the totals, and return the exit status."""
    homes = [path.parent for path in sorted(folder.rglob("truth.json"))]
    homes = [home for home in homes if re.search(pattern, home.name)]
    if not homes:
        raise SystemExit(f"{folder} has no recorded case that matches. Run `record` first.")
    marks = []
    missed_bottlenecks = 0
    for home in homes:
        truth = json.loads((home / "truth.json").read_text())
        summary = mstxan.analyze(home / "captures", jobs=1).summary
        marks.append(mark([Cause(**cause) for cause in truth["causes"]], summary["findings"]))
        line = f"{home.relative_to(folder)}: {marks[-1]}"
        bottlenecks = [bottleneck["kind"] for bottleneck in summary.get("bottlenecks", [])]
        lacks_bottleneck = truth["bottleneck"] not in (None, *bottlenecks)
        if lacks_bottleneck:
            missed_bottlenecks += 1
            line += f"; no {truth['bottleneck']} bottleneck"
        print(f"{_label(marks[-1], lacks_bottleneck):5} {line}", flush=True)

    totals = Totals(marks)
    print(f"\n{totals}")
    results = [
        meets("faulty jobs right, %", totals.right_percent, least=LEAST_RIGHT_PERCENT),
        meets("healthy jobs with a finding", totals.false_alarms, most=0),
        meets("bottlenecks missed", missed_bottlenecks, most=0),
        meets("median cost error, points", totals.median_error, most=MOST_MEDIAN_ERROR),
        meets("worst cost error, points", totals.worst_error, most=MOST_ERROR),
    ]
    return 0 if all(results) else 1


def _label(marked, lacks_bottleneck):
    if lacks_bottleneck or not marked.right:
        return "WRONG"
    return "COST" if any(abs(error) > MOST_ERROR for error in marked.cost_errors) else "ok"
