"""From a run's tables to its verdict.

For each role, `build_workload` makes a schedule, and each of `causes` proposes an edit to its durations that
would cure it. `pricing` replays the schedule with all cures, and with all but one. A finding's cost is the
difference, as a share of the step that has only that cause.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mstxan.analysis import robust
from mstxan.analysis.bottlenecks import find_bottlenecks, where_the_time_goes
from mstxan.analysis.findings.build_workload import (
    Overrides,
    measured_workload,
    rough_workload,
    why_not_replay,
)
from mstxan.analysis.findings.cause import Cause
from mstxan.analysis.findings.finding import as_finding, worst_steps
from mstxan.analysis.findings.limits import has_peers, is_timed, limits, may_wait_for_absent
from mstxan.analysis.findings.pricing import Priced, price
from mstxan.analysis.findings.thresholds import LEAST_COST
from mstxan.analysis.findings.verdict import verdict
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.marker_names import MarkerNames
from mstxan.analysis.replay import paths
from mstxan.analysis.replay.judged_steps import line_up_steps
from mstxan.analysis.replay.longest_path import CycleError
from mstxan.model.diagnosis import Bottleneck, Diagnosis, WhatIf
from mstxan.model.run import Run
from mstxan.model.table import Mask
from mstxan.text import Message, names_text

Change = tuple[str, re.Pattern[str], float]
"""A what-if as it was given, its markers, and its factor."""

_LARGEST_REPLAY_ERROR = 0.1
"""A replay that misses the measured step by more than this does not describe the job."""


@dataclass(frozen=True)
class _Cost:
    workload: Workload
    cause: Cause
    share: float
    """Of the job's step, with only this cause left."""


def diagnose(
    run: Run,
    *,
    work: re.Pattern[str] | None = None,
    wait: re.Pattern[str] | None = None,
    what_ifs: Sequence[Change] = (),
) -> Diagnosis:
    """Who is slow, why, and at what cost. `work` and `wait` override what is taken for waiting."""
    markers = MarkerNames(run.markers)
    overrides = Overrides(markers.matching(work), markers.matching(wait))
    changes = [(markers.matching(pattern), factor) for _, pattern, factor in what_ifs]
    examined = (_examine(run, role, markers, overrides, changes) for role in run.members["role"].unique())
    roles = [role for role in examined if role]
    workloads = [role.workload for role in roles]
    replayed = [role for role in roles if not role.workload.why_rough]
    rough = any(workload.why_rough and has_peers(workload) for workload in workloads)
    jobs = _jobs(run, roles)

    costs = _costs(jobs)
    findings = [as_finding(cost.workload, cost.cause, cost.share) for cost in costs]
    bubble_percent = _bubble_percent(roles)
    waiting = _waiting_names(markers, roles)
    bottlenecks = find_bottlenecks(run, bubble_percent, waiting)
    if findings:
        bottlenecks = [_referring_to_findings(bottleneck) for bottleneck in bottlenecks]

    options = [("--work", work), ("--wait", wait), *(("--what-if", pattern) for _, pattern, _ in what_ifs)]
    unjudged = [limit for workload in workloads for limit in limits(workload)]
    unjudged += _unmatched(markers, options)
    for (text, _, _), (chosen, _) in zip(what_ifs, changes, strict=True):
        if any(may_wait_for_absent(workload, chosen) for workload in workloads):
            unjudged.append(Message("findings.unjudged.what_if_absent", change=text))
    if not roles:
        unjudged.append(Message("findings.unjudged.no_spans"))
    critical_paths = [
        paths.critical_path(role.workload.schedule, role.workload.judged, role.replayed) for role in replayed
    ]
    return Diagnosis(
        verdict=verdict(run, workloads, findings, bottlenecks, where_the_time_goes(run, waiting), rough),
        findings=findings,
        slowdown=_slowdown(jobs),
        unjudged=unjudged,
        waiting=waiting,
        uncovered_percent=_uncovered_percent(run.steps),
        bottlenecks=bottlenecks,
        what_ifs=[
            _what_if(jobs if markers.matching(pattern).any() else [], number, text)
            for number, (text, pattern, _) in enumerate(what_ifs)
        ],
        bubble_percent=bubble_percent,
        replay_error_percent=max((100 * role.replayed.error for role in replayed), default=None),
        rough=rough,
        critical_path=pd.concat(critical_paths, ignore_index=True) if replayed else None,
        fixed_times=_fixed_times(costs[0]) if costs else None,
    )


def _examine(
    run: Run,
    role: str,
    markers: MarkerNames,
    overrides: Overrides,
    changes: list[tuple[Mask, float]],
) -> Priced | None:
    """By replaying the role's calls if that reproduces its steps, else roughly. None if nothing was timed."""
    judged = line_up_steps(run, role)
    if judged is None:
        return None
    why_rough = why_not_replay(run, judged, markers, overrides)
    if why_rough is None:
        with suppress(CycleError):
            priced = price(measured_workload(run, judged, markers, overrides), changes)
            if priced.replayed.error <= _LARGEST_REPLAY_ERROR:
                return priced
    workload = rough_workload(run, judged, markers, overrides, why_rough or "replay")
    return price(workload, changes) if workload else None


def _jobs(run: Run, roles: list[Priced]) -> list[list[Priced]]:
    """The sets of roles that take turns, so that a step of the job is one step of each."""
    sets = run.concurrent_roles or [[role.workload.judged.role for role in roles]]
    jobs = [[role for role in roles if role.workload.judged.role in names] for names in sets]
    return [job for job in jobs if _step_time(job) > 0]


def _costs(jobs: list[list[Priced]]) -> list[_Cost]:
    """Of the causes that are worth a finding, the costliest first."""
    costs = []
    for job in jobs:
        cured_step_time = sum(role.cured_step_time for role in job)
        for role in job:
            costs += [
                _Cost(role.workload, cause, time / (time + cured_step_time)) for cause, time in role.costs
            ]
    return sorted((cost for cost in costs if cost.share >= LEAST_COST), key=lambda cost: -cost.share)


def _fixed_times(cost: _Cost) -> pd.DataFrame | None:
    if cost.workload.why_rough:
        return None
    worst_step = worst_steps(cost.workload, cost.cause)[0]
    return paths.fixed_times(cost.workload.schedule, cost.workload.judged, cost.cause.cure, worst_step)


def _referring_to_findings(bottleneck: Bottleneck) -> Bottleneck:
    """The findings say better than a general advice why ranks wait."""
    is_waiting = bottleneck.kind == "waiting"
    return replace(bottleneck, advice=Message("findings.waiting_advice")) if is_waiting else bottleneck


def _step_time(job: list[Priced]) -> float:
    return sum(role.step_time for role in job)


def _slowdown(jobs: list[list[Priced]]) -> float | None:
    """The step over that of an even job; of jobs that ran side by side, the worst."""
    slowdowns = [
        _step_time(job) / max(_step_time(job) - sum(role.unevenness for role in job), 1)
        for job in jobs
        if any(has_peers(role.workload) for role in job) and all(is_timed(role.workload) for role in job)
    ]
    return max(slowdowns, default=None)


def _what_if(jobs: list[list[Priced]], number: int, text: str) -> WhatIf:
    """Of jobs that ran side by side, for the one that it changes most."""
    if not jobs:
        return WhatIf(text, None, None)
    shares = [sum(role.what_if_savings[number] for role in job) / _step_time(job) for job in jobs]
    share, job = max(zip(shares, jobs, strict=True), key=lambda entry: abs(entry[0]))
    steps = [role.workload.judged for role in job]
    measured = sum(float(robust.mean(judged.duration * judged.relative_weights)) for judged in steps)
    return WhatIf(text, None if np.isnan(measured) else measured * (1 - share), 100 * share)


def _bubble_percent(roles: list[Priced]) -> float | None:
    bubbles = [role.bubble for role in roles if role.bubble is not None]
    return 100 * sum(bubbles) / _step_time(roles) if bubbles else None


def _waiting_names(markers: MarkerNames, roles: list[Priced]) -> list[str]:
    """The markers whose own time was mostly taken for waiting."""
    names = []
    for role in roles:
        segments = role.workload.segments
        waits = role.workload.by_marker(segments.end - segments.start - 2 * segments.work) > 0
        names += [markers.names[marker] for marker in np.flatnonzero(waits[:-1])]
    return list(dict.fromkeys(names))


def _unmatched(markers: MarkerNames, options: list[tuple[str, re.Pattern[str] | None]]) -> Iterator[Message]:
    for option, pattern in options:
        if pattern and not markers.matching(pattern).any():
            names = names_text(filter(None, markers.names), 8)
            yield Message("findings.unjudged.unmatched", option=option, pattern=pattern.pattern, names=names)


def _uncovered_percent(steps: pd.DataFrame) -> float | None:
    uncovered, duration = (steps[name].to_numpy(np.float64) for name in ("uncovered", "duration"))
    known = ~np.isnan(uncovered + duration)
    share = float(robust.ratio(uncovered[known].sum(), duration[known].sum()))
    return None if np.isnan(share) else round(100 * share, 1)
