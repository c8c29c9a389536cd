"""From a run's tables to its verdict."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from mstxan.analysis.findings import hints, robust
from mstxan.analysis.findings.causes import CAUSES
from mstxan.analysis.findings.cost import Costs
from mstxan.analysis.findings.grid import build_grid
from mstxan.analysis.findings.peers import find_peers
from mstxan.analysis.findings.waiting import separate
from mstxan.analysis.findings.workload import Suspicion, Workload
from mstxan.model.diagnosis import Diagnosis, Finding
from mstxan.model.run import Run
from mstxan.text import Message, names_text, numbers_text


def diagnose(
    run: Run,
    *,
    work: re.Pattern[str] | None = None,
    wait: re.Pattern[str] | None = None,
    what_ifs: object = (),
) -> Diagnosis:
    """Who is slow, why, and at what cost. `work` and `wait` override how marker names are classed."""
    loads = []
    for role in run.members["role"].unique():
        if grid := build_grid(run, role):
            peers = find_peers(run, grid)
            loads.append(_examine(Workload(run, grid, peers, separate(grid, peers, work, wait))))
    costs = [Costs(load) for load in loads]
    # Roles take turns on the same ranks, so a step of the job is one step of each.
    step_time = sum(load.step_time for load in loads)
    findings = [
        _finding(load, found, min(cost.of(found) / step_time, 0.99))
        for load, cost in zip(loads, costs, strict=True)
        for found in load.found
        if cost.matters(found)
    ]
    findings.sort(key=lambda finding: -(finding.cost_percent or 0))

    slowdown = None
    if any(map(_comparable, loads)) and all(load.timed for load in loads):
        slowdown = round(
            step_time / max(step_time - sum(cost.unevenness for cost in costs), 0.01 * step_time), 3
        )
    unjudged = [load.in_role(text) for load in loads for text in (*_limits(load), *load.remarks)]
    unjudged += _unmatched(run, {"--work": work, "--wait": wait})
    if not loads:
        unjudged.append(Message("findings.unjudged.no_spans"))
    waiting = [
        name
        for load in loads
        for name, waits in zip(load.grid.columns.names, load.parts.waits, strict=True)
        if name and waits
    ]
    return Diagnosis(
        verdict=_verdict(findings, loads),
        findings=findings,
        slowdown=slowdown,
        unjudged=unjudged,
        activity=_activity(run, loads, costs),
        waiting=list(dict.fromkeys(waiting)),
        uncovered_percent=_uncovered_percent(run.steps),
    )


def _comparable(load: Workload) -> bool:
    return bool(load.grid.valid.sum(0).max() > 1 and load.step_time > 0)


def _examine(load: Workload) -> Workload:
    if _comparable(load):
        for cause in CAUSES:
            for found in cause(load):
                load.found.append(found)
    return load


def _finding(load: Workload, found: Suspicion, share: float) -> Finding:
    members = load.grid.members[found.hit.any(1)]
    return Finding(
        kind=found.kind,
        ranks=sorted(members["rank"].tolist()),
        role=load.grid.role,
        hosts=[host for host in dict.fromkeys(members["host"].tolist()) if host],
        devices=sorted({device for device in members["device"].tolist() if device >= 0}),
        marker=None if found.column is None else load.grid.columns.names[found.column] or None,
        layer=found.layer,
        cost_percent=round(100 * share, 1),
        steps_affected=int(found.hit.any(0).sum()),
        steps_judged=load.steps,
        title=found.title,
        evidence=found.evidence,
        advice=found.advice,
        chart=found.chart,
    )


def _verdict(findings: list[Finding], loads: list[Workload]) -> Message:
    if findings:
        name = {1: "one", 2: "two"}.get(len(findings), "several")
        top = findings[0]
        return Message(
            f"findings.verdict.{name}", title=top.title, cost=top.cost_percent, more=len(findings) - 1
        )
    judged = [load for load in loads if _comparable(load)]
    if not judged:
        return Message("findings.verdict.unjudged")
    if all(load.steps < 3 for load in judged):
        return Message("findings.verdict.tentative")
    return Message("findings.verdict.healthy")


def _limits(load: Workload) -> Iterator[Message]:
    def limit(name: str, **values: object) -> Message:
        return Message(f"findings.unjudged.{name}", **values)

    grid, peers = load.grid, load.peers
    judged = robust.in_any_step(grid.valid)
    if len(judged) == 1:
        yield limit("one_rank")
        return
    if not judged.all():
        yield limit("ranks", ranks=load.which_ranks(~judged))
    if not _comparable(load):
        return
    if load.steps < 3:
        yield limit(
            "two_steps" if load.steps == 2 else "one_step" if peers.sizes.max() >= 4 else "one_step_few"
        )
    if grid.warm_up:
        yield limit("warm_up", steps=numbers_text(grid.step[:, : grid.warm_up].max(0).tolist()))
    if grid.renumbered:
        yield limit("renumbered")
    if not load.work > 0.02 * load.step_time:
        yield limit("no_work")
    if not load.timed:
        yield limit("untimed")
    if (peers.sizes == 1).any():
        yield limit("no_peers", ranks=load.which_ranks(peers.sizes == 1))
    if peers.inferred:
        yield limit("inferred", count=len(peers.groups))
    elif peers.stages == [-1] and hints.matching(hints.POINT_TO_POINT, grid.columns.leaves).any():
        yield limit("no_layout")


def _unmatched(run: Run, patterns: dict[str, re.Pattern[str] | None]) -> Iterator[Message]:
    for option, pattern in patterns.items():
        names = run.markers["name"].tolist() if pattern else []
        if pattern and not hints.matching(pattern, names).any():
            yield Message(
                "findings.unjudged.unmatched",
                option=option,
                pattern=pattern.pattern,
                names=names_text(names, 8),
            )


def _activity(run: Run, loads: list[Workload], costs: list[Costs]) -> pd.DataFrame:
    """A row for every step of every member, with or without spans."""
    unknown = np.full(len(run.steps), np.nan)
    member, step = (run.steps[name].to_numpy(np.int64) for name in ("member", "step"))
    tables = [_work_and_wait(load, cost) for load, cost in zip(loads, costs, strict=True)]
    tables.append([member, step, unknown, unknown, run.steps["uncovered"].to_numpy(np.float64)])
    columns = [np.concatenate(parts) for parts in zip(*tables, strict=True)]
    order = np.lexsort((columns[1], columns[0]))
    repeats = (np.diff(columns[0][order], prepend=-1) == 0) & (np.diff(columns[1][order], prepend=0) == 0)
    names = ("member", "step", "work", "wait", "uncovered")
    return pd.DataFrame({name: values[order[~repeats]] for name, values in zip(names, columns, strict=True)})


def _work_and_wait(load: Workload, costs: Costs) -> list[robust.Numbers]:
    grid, parts = load.grid, load.parts
    spans = np.arange(len(grid.time)) < len(grid.time) - 1
    blank = np.where(grid.blank, np.nan, 0)
    work = grid.time[(parts.compute | parts.inputs) & spans].sum(0, np.float64) + costs.hidden
    wait = (grid.time[parts.waits & spans].sum(0, np.float64) - costs.hidden).clip(0)
    # Waits can overlap each other and the work.
    wait = np.fmin(wait, (grid.duration - np.nan_to_num(grid.uncovered) - work).clip(0))
    member = np.broadcast_to(grid.members.index.to_numpy()[:, None], work.shape)
    return [
        values[grid.present] for values in (member, grid.step, work + blank, wait + blank, grid.uncovered)
    ]


def _uncovered_percent(steps: pd.DataFrame) -> float | None:
    uncovered, duration = (steps[name].to_numpy(np.float64) for name in ("uncovered", "duration"))
    known = ~np.isnan(uncovered + duration)
    share = float(robust.ratio(uncovered[known].sum(), duration[known].sum()))
    return None if np.isnan(share) else round(100 * share, 1)
