"""From a run's tables to its verdict."""

from __future__ import annotations

import re

from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import Run
from mstxan.text import Message


def diagnose(
    run: Run, *, work: re.Pattern[str] | None = None, wait: re.Pattern[str] | None = None
) -> Diagnosis:
    activity = run.steps[["member", "step", "uncovered"]].assign(work=float("nan"), wait=float("nan"))
    return Diagnosis(Message("findings.verdict.unjudged"), [], None, [], activity, [])
