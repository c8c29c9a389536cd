"""From each run's snapshot to the job's history."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mstxan.analysis.trend.explanation import accounts, ever_changing_keys, explain
from mstxan.analysis.trend.moves import fit_times
from mstxan.analysis.trend.snapshot import Snapshot
from mstxan.analysis.trend.suspects import repeat_suspects
from mstxan.errors import Problem
from mstxan.model.trend import JobHistory, RunEntry, TrendHistory
from mstxan.text import Message, names_text, numbers_text

_MOST_MARKERS = 8
_MOST_NAMES = 8


@dataclass(frozen=True)
class Unreadable:
    path: str
    problems: list[Problem]


def follow_runs(runs: Sequence[Snapshot | Unreadable], min_effect: float) -> TrendHistory:
    names = run_names([run.path for run in runs])
    snapshots = {place: run for place, run in enumerate(runs) if isinstance(run, Snapshot)}
    job_names = dict.fromkeys(roles for snapshot in snapshots.values() for roles in snapshot.jobs)
    jobs = [_follow_job(roles, snapshots, min_effect) for roles in job_names]
    entries = [
        RunEntry(name, run.path, True, run.verdict.findings)
        if isinstance(run, Snapshot)
        else RunEntry(name, run.path, False, [])
        for name, run in zip(names, runs, strict=True)
    ]
    return TrendHistory(
        runs=entries,
        jobs=jobs,
        suspects=repeat_suspects(snapshots),
        min_effect=min_effect,
        simulated=any(snapshot.simulated for snapshot in snapshots.values()),
        notes=list(dict.fromkeys(_notes(names, snapshots, jobs))),
        problems=[problem for run in runs for problem in run.problems],
    )


def run_names(paths: Sequence[str]) -> list[str]:
    """Each folder's name. Those that share one get enough of their parents to differ, or else a number."""
    parts = [Path(os.path.abspath(path)).parts for path in paths]  # noqa: PTH100 (keeps a link's own name)
    ending_counts = Counter(path[-depth:] for path in set(parts) for depth in range(1, len(path) + 1))
    repeats: Counter[tuple[str, ...]] = Counter()
    names = []
    for path in parts:
        endings = (path[-depth:] for depth in range(1, len(path) + 1))
        name = Path(*next((ending for ending in endings if ending_counts[ending] == 1), path)).as_posix()
        repeats[path] += 1
        names.append(name if repeats[path] == 1 else f"{name} ({repeats[path]})")
    return names


def _follow_job(roles: str, snapshots: Mapping[int, Snapshot], min_effect: float) -> JobHistory:
    jobs = {place: snapshot.jobs[roles] for place, snapshot in snapshots.items() if roles in snapshot.jobs}
    is_timed = any(job.step_time > 0 for job in jobs.values())
    rows = {
        place: {
            "ranks": job.ranks,
            "steps": job.steps,
            "time": job.step_time if is_timed else job.marked_time,
            **job.parts,
        }
        for place, job in jobs.items()
    }
    figures = pd.DataFrame.from_dict(rows, "index")

    times = figures["time"][figures["time"] > 0]
    fit = fit_times(times.to_numpy(float), min_effect)
    series = [snapshots[place] for place in times.index]
    ignored = ever_changing_keys(series)
    events = [explain(move, times.index.tolist(), series, roles, ignored) for move in fit.moves]

    own_times = [table.sum(axis=1) for table in accounts(list(jobs.values()))]
    markers = pd.DataFrame(own_times, index=figures.index, dtype=float)
    # A marker that explains a change is shown however small it is.
    explaining = [name for event in events for name in list(event.markers)[:1]]
    costliest = markers.sum().sort_values(ascending=False, kind="stable").index.tolist()
    chosen = list(dict.fromkeys(name for name in explaining + costliest if name in markers))[:_MOST_MARKERS]
    return JobHistory(
        roles=roles,
        measure="step_time" if is_timed else "marked_time",
        figures=figures.assign(level=pd.Series(fit.levels, times.index)),
        markers=markers[[name for name in costliest if name in chosen]],
        scatter_percent=fit.scatter_percent,
        events=events,
    )


def _notes(names: list[str], snapshots: Mapping[int, Snapshot], jobs: list[JobHistory]) -> Iterator[Message]:
    for job in jobs:
        figures = job.figures
        untimed = [names[place] for place in figures.index[~(figures["time"] > 0)]]
        if untimed:
            yield Message("trend.untimed", runs=names_text(untimed, _MOST_NAMES))
        if job.measure == "marked_time":
            yield Message("trend.marked_time")
        if figures["ranks"].nunique() > 1:
            yield Message("trend.sizes_differ", sizes=numbers_text(figures["ranks"].tolist()))
    from_totals = [
        names[place] for place, snapshot in snapshots.items() if not snapshot.verdict.from_captures
    ]
    if from_totals:
        yield Message("trend.from_totals", count=len(from_totals))
