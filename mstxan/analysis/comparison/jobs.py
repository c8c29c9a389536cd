"""Step time, for each set of roles that take turns. Sets that ran side by side each have their own step."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mstxan.analysis.comparison.inference import FEWEST_STEPS, Contrast, decide_gate, judge
from mstxan.analysis.comparison.side import turn_times
from mstxan.model.comparison import SIDES, UNTESTED, JobChange, Side, side_name
from mstxan.model.run import Run
from mstxan.text import Message, names_text

_WORST_OUTCOME_FIRST = ("fail", "unknown", "pass")
_WORST_VERDICT_FIRST = ("slower", "inconclusive", UNTESTED, "faster", "same")


def compare_jobs(base: Side, new: Side, min_effect: float, fail_above: float | None) -> list[JobChange]:
    """The worst first."""
    pairs = _paired_roles(base.run, new.run)
    steps = [{"base": turn_times(base, old), "new": turn_times(new, now)} for old, now in pairs]
    contrasts = [Contrast(*(times[side].sum(axis=1).to_numpy(float) for side in SIDES)) for times in steps]
    changes = judge(contrasts, min_effect)

    jobs = []
    for (_, roles), times, contrast, change in zip(pairs, steps, contrasts, changes, strict=True):
        blocked_by = obstacle(base, new, contrast.counts)
        gate = None if fail_above is None else decide_gate(contrast, fail_above, blocked_by)
        jobs.append(JobChange(roles, change, times, gate))
    return sorted(jobs, key=_severity)


def role_sets(roles: Sequence[str], runs: Sequence[Run]) -> list[list[str]]:
    """These roles in sets, so that two share a set only if they took turns in every run."""
    sets: dict[tuple[bool, ...], list[str]] = {}
    for role in roles:
        membership = tuple(role in names for run in runs for names in run.concurrent_roles)
        sets.setdefault(membership, []).append(role)
    return list(sets.values())


def obstacle(base: Side, new: Side, step_counts: tuple[int, int]) -> Message | None:
    """Why the step times cannot settle anything, if they cannot."""
    for label, side in zip(SIDES, (base, new), strict=True):
        if side.steps["duration"].isna().all():
            return Message("compare.no_step_time", side=side_name(label))
    if too_few := few_steps(*step_counts):
        return too_few
    old, now = _roles(base.run), _roles(new.run)
    if set(old) != set(now) and len(old + now) > 2:
        return Message("compare.roles_differ", roles=names_text(sorted((set(old) ^ set(now)) - {""})))
    return None


def few_steps(base: int, new: int) -> Message | None:
    if min(base, new) >= FEWEST_STEPS:
        return None
    return Message("compare.few_steps", base=base, new=new, fewest=FEWEST_STEPS)


def _roles(run: Run) -> list[str]:
    return list(run.members["role"].unique())


def _paired_roles(base: Run, new: Run) -> list[tuple[list[str], list[str]]]:
    """Each job's roles in the two runs: those that both have, or else the first set of each."""
    old, now = _roles(base), _roles(new)
    if shared := [role for role in old if role in now]:
        return [(roles, roles) for roles in role_sets(shared, [base, new])]
    return [(role_sets(old, [base])[0], role_sets(now, [new])[0])]


def _severity(job: JobChange) -> tuple[int, int, float]:
    outcome = _WORST_OUTCOME_FIRST.index(job.gate.outcome) if job.gate else 0
    size = 0 if math.isnan(job.step_time.percent) else abs(job.step_time.percent)
    return outcome, _WORST_VERDICT_FIRST.index(job.step_time.verdict), -size
