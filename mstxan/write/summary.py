"""summary.json: the verdict and the problems, for programs."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from mstxan import __version__
from mstxan.analysis.device_health import device_health
from mstxan.analysis.phase_times import phase_times
from mstxan.analysis.step_times import judged_steps, step_time, timed_steps
from mstxan.analysis.time_shares import (
    basis_of,
    breakdown_percent,
    critical_path_shares,
    idle_times,
    launch_wait,
    mean_step,
)
from mstxan.model.breakdown import PARTS, HostActivity
from mstxan.model.diagnosis import Bottleneck, Diagnosis, Finding, WhatIf
from mstxan.model.run import NO_STEP, Run
from mstxan.text import Message, numbers_text

FORMAT = 1
_MOST_IDLE_CALLS = 20


def summary(run: Run, diagnosis: Diagnosis, lang: str) -> dict[str, Any]:
    steps = np.union1d(run.totals["step"].unique(), run.steps["step"].unique()).astype(np.int64)
    timed = timed_steps(run)
    return {
        "format": FORMAT,
        "version": __version__,
        "simulated": run.simulated,
        "platform": run.platform,
        "ranks": sorted(set(run.members["rank"].tolist())),
        "hosts": list(dict.fromkeys(filter(None, run.members["host"].tolist()))),
        "roles": list(dict.fromkeys(filter(None, run.members["role"].tolist()))),
        "steps": steps[steps != NO_STEP].tolist(),
        "concurrent_roles": run.concurrent_roles,
        "captures_as_steps": run.captures_as_steps,
        "cut_steps": sorted(set(run.steps["step"][run.steps["cut"].astype(bool)].tolist())),
        "warm_up_steps": sorted(set(timed["step"][timed["warm_up"]].tolist())),
        "step_time_us": _microseconds(step_time(run)),
        **_where_time_goes(run),
        "phases": _phases(run),
        "layout": run.layout,
        "verdict": diagnosis.verdict.render(lang),
        "slowdown": _rounded(diagnosis.slowdown, 4),
        "uncovered_percent": _rounded(diagnosis.uncovered_percent, 2),
        "findings": [_finding(finding, lang) for finding in diagnosis.findings],
        "bottlenecks": [_bottleneck(bottleneck, lang) for bottleneck in diagnosis.bottlenecks],
        "what_if": [_what_if(what_if) for what_if in diagnosis.what_ifs],
        "critical_path": [
            {"marker": name or None, "percent": _rounded(100 * share, 2)}
            for name, share in critical_path_shares(run, diagnosis).itertuples(index=False)
        ],
        "replay_error_percent": _rounded(diagnosis.replay_error_percent, 2),
        "rough": bool(diagnosis.rough),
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


def _where_time_goes(run: Run) -> dict[str, Any]:
    percents = {name: _rounded(percent, 2) for name, percent in breakdown_percent(run).items()}
    return {
        "mean_step_us": _microseconds(judged_steps(run)["duration"].mean()),
        "basis": basis_of(run).name.lower(),
        "breakdown_percent": {part: percents[part] for part in PARTS},
        "overlapped_percent": percents["overlapped"],
        "waiting_percent": percents["waiting"],
        "launch_wait_us": _microseconds(launch_wait(run)),
        "idle": _idle(run),
        "devices": [
            {
                "rank": device["rank"],
                "role": device["role"],
                "peak_allocated_bytes": _whole(device["peak_allocated"]),
                "peak_reserved_bytes": _whole(device["peak_reserved"]),
                **{key: _whole(device[key]) for key in ("highest_mhz", "mean_mhz", "lowest_mhz")},
                "clock_dropped": device["dropped"],
            }
            for device in device_health(run).to_dict("records")
        ],
    }


def _phases(run: Run) -> list[dict[str, Any]]:
    if not run.phases:
        return []
    means = mean_step(run)
    shares = means[list(PARTS)].div(means["duration"], axis=0)
    return [
        {
            "role": row["role"],
            "phase": row["phase"],
            "steps": row["steps"],
            **{f"{name}_us": _microseconds(row[name]) for name in ("median", "p99", "mean")},
            "breakdown_percent": {part: _rounded(100 * shares[part][row["role"]], 2) for part in PARTS},
        }
        for row in phase_times(run).to_dict("records")
    ]


def _idle(run: Run) -> list[dict[str, Any]]:
    """The costliest calls; the rest of each activity is one row without a call."""
    idle = idle_times(run)
    if idle.empty:
        return []
    is_named = (idle["call"] != "").cumsum() <= _MOST_IDLE_CALLS
    idle = idle.assign(call=idle["call"].where(is_named, ""), host_time=idle["host_time"].where(is_named))
    sums = idle.groupby(["activity", "call"], sort=False, as_index=False).sum(min_count=1)
    return [
        {
            "activity": HostActivity(row["activity"]).name.lower(),
            "call": row["call"],
            "time_us": _microseconds(row["time"]),
            "percent": _rounded(100 * row["share"], 3),
            "host_time_us": _microseconds(row["host_time"]),
        }
        for row in sums.sort_values("time", ascending=False, kind="stable").to_dict("records")
    ]


def _bottleneck(bottleneck: Bottleneck, lang: str) -> dict[str, Any]:
    parts = {"title": bottleneck.title, "evidence": bottleneck.evidence, "advice": bottleneck.advice}
    return {
        "kind": bottleneck.kind,
        "role": bottleneck.role,
        "percent": _rounded(bottleneck.percent, 2),
        "text": Message("bottlenecks.text", **parts).render(lang),
        "evidence": bottleneck.evidence.render(lang),
        "advice": bottleneck.advice.render(lang),
    }


def _what_if(what_if: WhatIf) -> dict[str, Any]:
    return {
        "change": what_if.change,
        "step_time_us": _microseconds(what_if.step_time),
        "saving_percent": _rounded(what_if.saving_percent, 2),
    }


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
        "steps": [int(step) for step in finding.steps],
        "text": finding.text.render(lang),
        "evidence": finding.evidence.render(lang),
        "advice": finding.advice.render(lang),
    }


def _microseconds(nanoseconds: float | None) -> float | None:
    return None if nanoseconds is None else _rounded(nanoseconds / 1000, 3)


def _whole(value: float) -> int | None:
    return round(value) if np.isfinite(value) else None


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None or not np.isfinite(value) else round(float(value), digits)
