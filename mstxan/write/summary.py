"""summary.json: the verdict and the problems, for programs."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from mstxan import __version__
from mstxan.analysis.step_times import step_time
from mstxan.model.diagnosis import Diagnosis, Finding
from mstxan.model.run import NO_STEP, Run
from mstxan.text import numbers_text

FORMAT = 1


def summary(run: Run, diagnosis: Diagnosis, lang: str) -> dict[str, Any]:
    steps = np.union1d(run.totals["step"].unique(), run.steps["step"].unique()).astype(np.int64)
    median = step_time(run)
    return {
        "format": FORMAT,
        "version": __version__,
        "simulated": run.simulated,
        "platform": run.platform,
        "ranks": sorted(set(run.members["rank"].tolist())),
        "hosts": list(dict.fromkeys(filter(None, run.members["host"].tolist()))),
        "roles": list(dict.fromkeys(filter(None, run.members["role"].tolist()))),
        "steps": steps[steps != NO_STEP].tolist(),
        "captures_as_steps": run.captures_as_steps,
        "cut_steps": sorted(set(run.steps["step"][run.steps["cut"].astype(bool)].tolist())),
        "step_time_us": None if median is None else _rounded(median / 1000, 3),
        "layout": run.layout,
        "verdict": diagnosis.verdict.render(lang),
        "slowdown": _rounded(diagnosis.slowdown, 4),
        "uncovered_percent": _rounded(diagnosis.uncovered_percent, 2),
        "findings": [_finding(finding, lang) for finding in diagnosis.findings],
        "unjudged": [message.render(lang) for message in diagnosis.unjudged],
        "waiting": diagnosis.waiting,
        "problems": [problem.as_dict(lang) for problem in run.problems],
        "notes": [note.render(lang) for note in run.notes],
        "lone_marks": run.lone_marks.to_dict("records"),
        "settings": [
            {
                "section": setting.section,
                "key": setting.key,
                "values": {value: numbers_text(ranks, most=None) for value, ranks in setting.values.items()},
            }
            for setting in run.settings
        ],
    }


def write_summary(path: Path, run: Run, diagnosis: Diagnosis, lang: str, files: list[str]) -> None:
    text = json.dumps(
        summary(run, diagnosis, lang) | {"files": files}, ensure_ascii=False, indent=1, allow_nan=False
    )
    path.write_text(text + "\n", encoding="utf-8", errors="replace")


def _finding(finding: Finding, lang: str) -> dict[str, Any]:
    return {
        "kind": finding.kind,
        "ranks": finding.ranks,
        "role": finding.role,
        "hosts": finding.hosts,
        "devices": finding.devices,
        "marker": finding.marker,
        "layer": finding.layer,
        "cost_percent": _rounded(finding.cost_percent, 2),
        "steps_affected": finding.steps_affected,
        "steps_judged": finding.steps_judged,
        "text": finding.text.render(lang),
        "evidence": finding.evidence.render(lang),
        "advice": finding.advice.render(lang),
    }


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None or not np.isfinite(value) else round(float(value), digits)
