"""A trend for programs: trend.csv and trend.json."""

from __future__ import annotations

import math
from dataclasses import asdict
from typing import Any

import pandas as pd

from mstxan.model.comparison import ACCOUNT_PARTS
from mstxan.model.trend import JobHistory, Suspect, TrendEvent, TrendHistory
from mstxan.write.compare.tables import finding_facts
from mstxan.write.json_file import json_number
from mstxan.write.trend import wording

_FORMAT = 1
_NS_PER_US = 1e3
_MARKER_COLUMNS = 8
"""Always this many, so that every trend.csv has the same header."""


def run_table(history: TrendHistory) -> pd.DataFrame:
    """A row per run, or per run and job where roles ran side by side. An unreadable run's is blank."""
    rows = []
    for place, run in enumerate(history.runs):
        labels = {"Run": run.name, "Path": run.path}
        jobs = _jobs_of(history, place)
        findings = " ".join(dict.fromkeys(finding.kind for finding in run.findings))
        rows += [{**labels, **_job_cells(job, place), "Findings": findings} for job in jobs]
        if not jobs:
            rows.append({**labels, "Event": "unreadable"})

    times = ["StepTime(Us)", "Level(Us)", "Change(%)"]
    parts = [f"{part.title()}(Us)" for part in ACCOUNT_PARTS]
    markers = [f"Marker{number}{unit}" for number in range(1, _MARKER_COLUMNS + 1) for unit in ("", "(Us)")]
    columns = ["Run", "Roles", "Ranks", "Steps", *times, "Event", *parts, "Findings", *markers, "Path"]
    return pd.DataFrame(rows).reindex(columns=columns).astype({"Ranks": "Int64", "Steps": "Int64"})


def summary(history: TrendHistory, lang: str) -> dict[str, Any]:
    events = sorted(
        ((job, event) for job in history.jobs for event in job.events), key=lambda pair: pair[1].run
    )
    described = [_event(history, job, event, lang) for job, event in events]
    lead = wording.lead_job(history)
    return {
        "format": _FORMAT,
        "headline": wording.headline(history).render(lang),
        "simulated": history.simulated,
        "min_effect_percent": history.min_effect,
        "measure": lead.measure,
        "scatter_percent": json_number(lead.scatter_percent),
        "changes": [event for event in described if event["kind"] != "outlier"],
        "outliers": [event for event in described if event["kind"] == "outlier"],
        "suspects": [_suspect(history, suspect, lang) for suspect in history.suspects],
        "runs": [entry for place in range(len(history.runs)) for entry in _run(history, place, lang)],
        "notes": [note.render(lang) for note in history.notes],
        "problems": [problem.as_dict(lang) for problem in history.problems],
    }


def _jobs_of(history: TrendHistory, place: int) -> list[JobHistory]:
    return [job for job in history.jobs if place in job.figures.index]


def _figures(job: JobHistory, place: int) -> dict[Any, float]:
    return dict(job.figures.astype(float).loc[[place]].iloc[0].items())


def _marker_times(job: JobHistory, place: int) -> dict[str, float]:
    return {name: float(job.markers[name][place]) for name in job.markers.columns}


def _job_cells(job: JobHistory, place: int) -> dict[str, object]:
    figures = _figures(job, place)
    event = next((event for event in job.events if event.run == place), None)
    cells = {
        "Roles": job.roles,
        "Ranks": figures["ranks"],
        "Steps": figures["steps"],
        "StepTime(Us)": figures["time"] / _NS_PER_US if job.measure == "step_time" else math.nan,
        "Level(Us)": figures["level"] / _NS_PER_US,
        "Change(%)": event.percent if event else math.nan,
        "Event": event.kind if event else "",
        **{f"{part.title()}(Us)": figures[part] / _NS_PER_US for part in ACCOUNT_PARTS},
    }
    for number, (name, time) in enumerate(_marker_times(job, place).items(), 1):
        cells |= {f"Marker{number}": name, f"Marker{number}(Us)": time / _NS_PER_US}
    return cells


def _run(history: TrendHistory, place: int, lang: str) -> list[dict[str, object]]:
    run = history.runs[place]
    labels = {"run": run.name, "index": place, "path": run.path, "readable": run.readable}
    entries = []
    for job in _jobs_of(history, place):
        figures = _figures(job, place)
        entry = {
            **labels,
            "roles": job.roles or None,
            "ranks": int(figures["ranks"]),
            "steps": int(figures["steps"]),
            "step_time_us": None,
            f"{job.measure}_us": _microseconds(figures["time"]),
            "breakdown_us": {part: _microseconds(figures[part]) for part in ACCOUNT_PARTS},
            "markers": [
                {"name": name or None, "time_us": _microseconds(time)}
                for name, time in _marker_times(job, place).items()
            ],
            "findings": [finding_facts(finding, lang) for finding in run.findings],
        }
        entries.append(entry)
    return entries or [{**labels, "step_time_us": None}]


def _event(history: TrendHistory, job: JobHistory, event: TrendEvent, lang: str) -> dict[str, object]:
    return {
        "run": history.runs[event.run].name,
        "change_percent": json_number(event.percent),
        "kind": event.kind,
        "index": event.run,
        "path": history.runs[event.run].path,
        "last_run": history.runs[event.last_run].name,
        "roles": job.roles or None,
        "before_us": _microseconds(event.before),
        "after_us": _microseconds(event.after),
        "confirmed": event.confirmed,
        "part": event.part,
        "marker": next(iter(event.markers), "") or None,
        "markers": [
            {"name": name or None, "change_us": _microseconds(change)}
            for name, change in event.markers.items()
        ],
        "findings": [
            {"status": change.status, **finding_facts(change.finding, lang)} for change in event.findings
        ],
        "settings": [asdict(change) for change in event.settings],
        "all_settings_compared": event.all_settings_compared,
        "text": wording.event_title(history, job, event).render(lang),
    }


def _suspect(history: TrendHistory, suspect: Suspect, lang: str) -> dict[str, object]:
    return {
        "host": suspect.host or None,
        "device": suspect.device,
        "rank": suspect.rank,
        "runs": [history.runs[run].name for run in suspect.named_in],
        "used_in": suspect.used_in,
        "kinds": suspect.kinds,
        "text": wording.suspect_line(history, suspect).render(lang),
    }


def _microseconds(nanoseconds: float) -> float | None:
    return json_number(nanoseconds / _NS_PER_US)
