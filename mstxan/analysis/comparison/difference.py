"""Comparing two runs, with the step as the sample."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from mstxan.analysis.comparison import sentences
from mstxan.analysis.comparison.account import account_for, collective_names
from mstxan.analysis.comparison.finding_changes import Verdict, compare_findings
from mstxan.analysis.comparison.footing import Estimator, on_equal_footing
from mstxan.analysis.comparison.inference import Contrast, judge
from mstxan.analysis.comparison.jobs import compare_jobs
from mstxan.analysis.comparison.marker_changes import compare_markers
from mstxan.analysis.comparison.names import common_names, incomparable_names, renamed
from mstxan.analysis.comparison.operator_changes import compare_operators, operator_notes
from mstxan.analysis.comparison.setting_changes import Configuration, changed_settings, uncompared_settings
from mstxan.analysis.comparison.side import reduce_run
from mstxan.analysis.comparison.token_rates import token_rates
from mstxan.errors import Problem
from mstxan.model.comparison import CHANGED, SIDES, UNTESTED, Account, Change, Difference, Side
from mstxan.model.diagnosis import Diagnosis, Finding
from mstxan.model.run import Run
from mstxan.text import Message

_NOTICEABLE_SHARE = 0.01
"""Of the step. Where the step did not change, a marker that moved less is not worth an account."""
_ROUNDING_SHARE = 0.001


@dataclass(frozen=True)
class Analysed:
    path: str
    run: Run
    diagnosis: Diagnosis

    @property
    def problems(self) -> list[Problem]:
        """With the run's path in front of their own. A run that is one file is its own problem's path."""
        own_name = Path(self.path).name
        return [
            replace(
                problem, path=self.path if problem.path == own_name else str(Path(self.path, problem.path))
            )
            for problem in self.run.problems
        ]


def compare_runs(
    base: Analysed, new: Analysed, min_effect: float, fail_above: float | None, estimate: Estimator
) -> Difference:
    sides, incomparable = _comparable_sides({"base": base, "new": new}, estimate)
    runs = {"base": base.run, "new": new.run}
    jobs = compare_jobs(sides["base"], sides["new"], min_effect, fail_above)
    step_time = jobs[0].step_time

    rates = {label: token_rates(run) for label, run in runs.items()}
    logged = [label for label in SIDES if len(rates[label])]
    tokens = None
    if len(logged) == len(SIDES):
        (tokens,) = judge([Contrast(rates["base"], rates["new"])], min_effect, more_is_faster=True)

    waiting = {name for side in sides.values() for name in side.diagnosis.waiting}
    markers = compare_markers(sides, waiting | collective_names(sides), incomparable, min_effect)
    account = account_for(sides, jobs[0], waiting, incomparable)
    verdicts = Verdict.of(sides["base"]), Verdict.of(sides["new"])
    configurations = Configuration.of(base.run), Configuration.of(new.run)
    uncompared = list(uncompared_settings(*configurations))
    return Difference(
        base=sides["base"],
        new=sides["new"],
        min_effect=min_effect,
        headline=sentences.headline(jobs, tokens, min_effect),
        jobs=jobs,
        tokens=tokens,
        markers=markers,
        operators=compare_operators(runs, min_effect),
        account=account,
        has_change=_has_change(step_time, markers, account),
        findings=compare_findings(*verdicts, partial(_is_borne_out, step_time, markers)),
        settings=changed_settings(*configurations),
        uncompared_settings=uncompared,
        advice=list(sentences.advice(sides, jobs[0], markers, min_effect)),
        notes=[*sentences.notes(sides, logged), *account.notes, *operator_notes(runs), *uncompared],
        problems=base.problems + new.problems,
    )


def _comparable_sides(
    analysed: Mapping[str, Analysed], estimate: Estimator
) -> tuple[dict[str, Side], dict[str, Message]]:
    """Both runs under the same names and on the same evidence, and the names that cannot be compared."""
    names = common_names({label: side.run for label, side in analysed.items()})
    runs, diagnoses = {}, {}
    for label, side in analysed.items():
        runs[label], diagnoses[label] = renamed(side.run, side.diagnosis, names[label])
    incomparable = incomparable_names(runs)
    runs = on_equal_footing(runs, incomparable, estimate)
    sides = {label: reduce_run(analysed[label].path, runs[label], diagnoses[label]) for label in SIDES}
    return sides, incomparable


def _has_change(step_time: Change, markers: pd.DataFrame, account: Account) -> bool:
    parts = account.markers
    whole = parts["base"].sum()
    if account.adds_up and step_time.verdict != "same":
        sizes = pd.concat([parts["change"], account.parts["change"]]).abs()
        return bool((sizes > _ROUNDING_SHARE * whole).any())
    # Without a step time to go by, an untested difference is all that there is to show.
    verdicts = CHANGED if account.adds_up else (*CHANGED, UNTESTED)
    has_changed = parts["name"].isin(markers["name"][markers["verdict"].isin(verdicts)])
    return bool((has_changed & (parts["change"].abs() > _NOTICEABLE_SHARE * whole)).any())


def _is_borne_out(step_time: Change, markers: pd.DataFrame, finding: Finding, status: str) -> bool:
    expected = {"slower", "added"} if status == "came" else {"faster", "removed"}
    verdicts = set(markers["verdict"][markers["name"] == finding.marker]) or {step_time.verdict}
    return not expected.isdisjoint(verdicts)
