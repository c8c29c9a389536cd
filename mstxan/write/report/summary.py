"""The report's words and headline figures: the verdict, problems and configuration, each of bounded size."""

from __future__ import annotations

from collections import defaultdict
from itertools import islice

import numpy as np

from mstxan.analysis.step_times import step_time
from mstxan.errors import Problem
from mstxan.model.diagnosis import Diagnosis, Finding, Series
from mstxan.model.run import LAYERS, NO_STEP, Run
from mstxan.model.settings import Setting
from mstxan.text import Message, numbers_text
from mstxan.write.report.focus import finding_focus
from mstxan.write.report.limits import brief, brief_message, listing, peaks
from mstxan.write.report.steps import member_steps

_MOST_SERIES, _MOST_POINTS = 12, 2400
_MOST_EXAMPLES = 50
_MOST_VALUES = 8


def summary(run: Run, diagnosis: Diagnosis) -> dict[str, object]:
    lone_marks = run.lone_marks.sort_values("count", ascending=False, kind="stable")
    lone_rows = list(zip(*(lone_marks[name].tolist() for name in ("name", "count", "ranks")), strict=True))
    times = member_steps(run, diagnosis)
    settings = sorted(run.settings, key=lambda setting: not setting.differs)
    return {
        "verdict": brief_message(diagnosis.verdict),
        "findings": listing(
            diagnosis.findings,
            lambda finding: _finding(finding) | {"focus": finding_focus(finding, run, times)},
            most=50,
            budget=800_000,
        ),
        "unjudged": _messages(diagnosis.unjudged),
        "notes": _messages(run.notes),
        "platform": run.platform,
        "layers": [layer for layer in LAYERS if run.totals[layer].notna().any()],
        "figures": _figures(run, diagnosis),
        "problems": listing(_alike(run.problems), _problem_group, most=100, budget=600_000),
        "lone_marks": listing(lone_rows, lambda row: [brief(row[0]), *row[1:]], most=1000, budget=100_000),
        "settings": listing(settings, _setting, most=5000, budget=800_000),
    }


def _messages(messages: list[Message]) -> dict[str, object]:
    return listing(messages, brief_message, most=100, budget=50_000)


def _figures(run: Run, diagnosis: Diagnosis) -> dict[str, object]:
    steps = np.setdiff1d(run.steps["step"].unique(), [NO_STEP])
    return {
        "ranks": run.members["rank"].nunique(),
        "roles": run.members["role"].nunique(),
        "hosts": len(set(run.members["host"].unique()) - {""}),
        "stages": run.members["stage"].nunique(),
        "layout": run.layout,
        "steps": len(steps),
        "step_numbers": numbers_text(steps.tolist(), most=3),
        "cut_steps": numbers_text(run.steps["step"][run.steps["cut"].to_numpy(bool)].unique().tolist()),
        "step_time": step_time(run),
        "slowdown": diagnosis.slowdown,
        "uncovered_percent": diagnosis.uncovered_percent,
        "problems": len(run.problems),
    }


def _finding(finding: Finding) -> dict[str, object]:
    chart = finding.chart
    shown = sorted(chart.series, key=lambda series: not series.suspect)[:_MOST_SERIES]
    # Short series are kept whole, and the long ones share what is left.
    long = sum(len(series.x) > _MOST_POINTS // _MOST_SERIES for series in shown)
    most = _MOST_POINTS // max(1, long)
    return {
        **vars(finding),
        **{name: brief_message(getattr(finding, name)) for name in ("title", "evidence", "advice")},
        "marker": finding.marker and brief(finding.marker),
        "ranks": numbers_text(finding.ranks).replace(",", ", "),
        "hosts": [brief(host) for host in finding.hosts[:_MOST_VALUES]],
        "devices": sorted(set(finding.devices)),
        "chart": {**vars(chart), "series": [_series(series, most) for series in reversed(shown)]},
        "thinned": len(shown) < len(chart.series) or any(len(series.x) > most for series in shown),
    }


def _series(series: Series, most: int) -> dict[str, object]:
    kept = peaks(series.y, most)
    labels = [series.x[position] for position in kept.tolist()]
    return {
        "label": brief_message(series.label),
        "x": [brief(label, 100) if isinstance(label, str) else label for label in labels],
        "y": np.rint(np.asarray(series.y, float)[kept]),
        "suspect": series.suspect,
    }


def _alike(problems: list[Problem]) -> list[list[Problem]]:
    groups = defaultdict(list)
    for problem in problems:
        groups[problem.message.key].append(problem)
    return list(groups.values())


def _problem_group(problems: list[Problem]) -> dict[str, object]:
    def describe(problem: Problem) -> dict[str, object]:
        reason, remedy = brief_message(problem.message), brief_message(problem.message.remedy)
        return {"path": brief(problem.path), "rank": problem.rank, "reason": reason, "remedy": remedy}

    ranks = numbers_text(problem.rank for problem in problems if problem.rank is not None)
    return {"ranks": ranks, **listing(problems, describe, _MOST_EXAMPLES, budget=60_000)}


def _setting(setting: Setting) -> dict[str, object]:
    values = islice(setting.values.items(), _MOST_VALUES)
    return {
        "section": setting.section,
        "key": brief(setting.key),
        "values": [
            [brief(value), "" if setting.is_job_wide else numbers_text(ranks)] for value, ranks in values
        ],
        "unknown": numbers_text(setting.unknown),
        "omitted": max(0, len(setting.values) - _MOST_VALUES),
    }
