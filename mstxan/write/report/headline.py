"""The report's words and headline figures: the verdict, problems and configuration, each of bounded size."""

from __future__ import annotations

from collections import defaultdict
from itertools import islice

import numpy as np

from mstxan.analysis.phase_times import phase_times
from mstxan.analysis.step_times import step_time, timed_steps
from mstxan.errors import Problem
from mstxan.model.diagnosis import Diagnosis, WhatIf
from mstxan.model.run import LAYERS, NO_STEP, Run
from mstxan.model.settings import Setting
from mstxan.text import Message, numbers_text
from mstxan.write.report.causes import listed_causes
from mstxan.write.report.size_limits import brief, brief_message, listing, records
from mstxan.write.tone import ranks_without_data, verdict_tone

_MOST_EXAMPLES = 50
_MOST_PHASES = 12
_MOST_VALUES = 8


def headline(run: Run, diagnosis: Diagnosis) -> dict[str, object]:
    lone_marks = run.lone_marks.sort_values("count", ascending=False, kind="stable")
    lone_marks = lone_marks.assign(name=lone_marks["name"].map(brief))
    settings = sorted(run.settings, key=lambda setting: (not setting.differs, setting.is_unset))
    return {
        "verdict": brief_message(diagnosis.verdict),
        "tone": verdict_tone(run, diagnosis),
        "rough": diagnosis.rough,
        **listed_causes(run, diagnosis),
        "what_ifs": listing(diagnosis.what_ifs, _what_if, most=100, budget=50_000),
        "unjudged": _messages(diagnosis.unjudged),
        "notes": _messages(run.notes),
        "platform": run.platform,
        "layers": [layer for layer in LAYERS if run.totals[layer].notna().any()],
        "split": run.breakdown["waiting"].notna().any(),
        "figures": _figures(run, diagnosis),
        "problems": listing(_alike(run.problems), _problem_group, most=100, budget=600_000),
        "lone_marks": listing(records(lone_marks), dict, most=1000, budget=100_000),
        "settings": listing(settings, _setting, most=5000, budget=800_000),
    }


def _messages(messages: list[Message]) -> dict[str, object]:
    return listing(messages, brief_message, most=100, budget=50_000)


def _what_if(what_if: WhatIf) -> dict[str, object]:
    return {**vars(what_if), "change": brief(what_if.change)}


def _figures(run: Run, diagnosis: Diagnosis) -> dict[str, object]:
    numbers = np.setdiff1d(run.steps["step"].unique(), [NO_STEP])
    steps = timed_steps(run)
    return {
        "ranks": run.members["rank"].nunique(),
        "job_ranks": len(set(run.members["rank"]).union(*ranks_without_data(run).values())),
        "roles": run.members["role"].nunique(),
        "hosts": len(set(run.members["host"].unique()) - {""}),
        "stages": run.members["stage"].nunique(),
        "layout": run.layout,
        "steps": len(numbers),
        "step_numbers": numbers_text(numbers.tolist(), most=3),
        "cut_steps": numbers_text(steps["step"][steps["cut"]].unique().tolist()),
        "warm_up_steps": numbers_text(steps["step"][steps["warm_up"]].unique().tolist()),
        "step_time": step_time(run),
        "phases": [
            {**row, "name": brief(str(row["name"]))}
            for row in records(phase_times(run).head(_MOST_PHASES).drop(columns="role"))
        ],
        "slowdown": diagnosis.slowdown,
        "replay_error_percent": diagnosis.replay_error_percent,
        "problems": len(run.problems),
    }


def _alike(problems: list[Problem]) -> list[list[Problem]]:
    groups = defaultdict(list)
    for problem in problems:
        groups[problem.message.key].append(problem)
    return list(groups.values())


def _problem_group(problems: list[Problem]) -> dict[str, object]:
    ranks = numbers_text(problem.rank for problem in problems if problem.rank is not None)
    return {"ranks": ranks, **listing(problems, _problem, _MOST_EXAMPLES, budget=60_000)}


def _problem(problem: Problem) -> dict[str, object]:
    return {
        "path": brief(problem.path),
        "rank": problem.rank,
        "reason": brief_message(problem.message),
        "remedy": brief_message(problem.message.remedy),
    }


def _setting(setting: Setting) -> dict[str, object]:
    values = [
        [brief(value), "" if setting.is_job_wide else numbers_text(ranks)]
        for value, ranks in islice(setting.values.items(), _MOST_VALUES)
    ]
    return {
        "section": setting.section,
        "key": brief(setting.key),
        "values": values,
        "unknown": numbers_text(setting.unknown),
        "omitted": len(setting.values) - len(values),
    }
