"""The short form of the results, which the terminal and the ticket both show."""

from __future__ import annotations

import math

import pandas as pd

from mstxan.analysis.bottlenecks import listed
from mstxan.analysis.marker_times import marker_outline
from mstxan.analysis.phase_times import phase_times
from mstxan.analysis.time_shares import (
    basis_of,
    critical_path_shares,
    mean_step,
    operator_times,
    work_and_wait,
)
from mstxan.model.diagnosis import Diagnosis, WhatIf
from mstxan.model.run import Run
from mstxan.text import Message, Text, duration_text
from mstxan.write.text_table import TextTable

_PART_COLUMNS = ("compute", "communication", "waiting", "input", "idle", "other", "marked_wait", "overlapped")
_PARTS_OF_PARTS = ("waiting", "marked_wait")
_MOST_ROLES = 12
_MOST_ON_PATH = 4


def digest_tables(run: Run, diagnosis: Diagnosis, *, markers: int, operators: int) -> list[TextTable]:
    """The split of the step, and at most so many markers and operators. None is empty."""
    found = [
        _phases(run),
        _split(run, diagnosis),
        _markers(run, diagnosis, markers),
        _operators(run, operators),
    ]
    return [table for table in found if table.rows]


def replay_lines(run: Run, diagnosis: Diagnosis) -> list[Message]:
    """What the replay says besides the findings."""
    lines = [_what_if(what_if) for what_if in diagnosis.what_ifs]
    shares = critical_path_shares(run, diagnosis).head(_MOST_ON_PATH)
    on_path = [
        Message("digest.on_path", name=name or Message("breakdown.no_marker"), percent=100 * share)
        for name, share in zip(shares["name"], shares["share"], strict=True)
        if round(100 * share)
    ]
    if on_path and len(run.members) > 1:
        lines.append(Message("digest.critical_path", markers=listed(on_path)))
    if not diagnosis.findings and not diagnosis.what_ifs:
        return lines
    if diagnosis.rough:
        lines.append(Message("digest.rough"))
    elif diagnosis.replay_error_percent is not None:
        lines.append(Message("digest.replay_error", percent=abs(diagnosis.replay_error_percent)))
    return lines


def _what_if(what_if: WhatIf) -> Message:
    if what_if.step_time is None or what_if.saving_percent is None:
        return Message("digest.what_if.unknown", change=what_if.change)
    key = "digest.what_if.saves" if what_if.saving_percent >= 0 else "digest.what_if.costs"
    time = duration_text(what_if.step_time)
    return Message(key, change=what_if.change, time=time, percent=abs(what_if.saving_percent))


def _phases(run: Run) -> TextTable:
    rows: list[list[Text]] = [
        [row["name"], str(row["steps"]), duration_text(row["median"]), duration_text(row["p99"])]
        for row in phase_times(run).head(_MOST_ROLES).to_dict("records")
    ]
    header = [Message(f"serving.column.{key}") for key in ("phase", "steps", "median", "p99")]
    return TextTable(Message("serving.title"), header, rows, range(1, len(header)))


def _split(run: Run, diagnosis: Diagnosis) -> TextTable:
    halves = work_and_wait(run, diagnosis.waiting)
    marked_wait = halves[halves["judged"]].groupby("role")["marked_wait"].mean()
    steps = mean_step(run).assign(marked_wait=marked_wait[marked_wait > 0])
    steps = steps[steps["duration"] > 0].sort_values("duration", ascending=False).head(_MOST_ROLES)
    parts = [part for part in _PART_COLUMNS if steps[part].notna().any()]
    has_roles = any(steps.index)
    rows: list[list[Text]] = []
    for role, step in steps.iterrows():
        cells = [
            duration_text(step["duration"]),
            *(_with_share(step[part], step["duration"]) for part in parts),
        ]
        rows.append([str(role), *cells] if has_roles else [*cells])
    is_timed = run.breakdown["duration"].notna().any()
    header = _columns(*["role"] * has_roles, "step" if is_timed else "marked")
    header += [_part_name(part) for part in parts]
    title = Message("digest.split", basis=Message(f"breakdown.basis.{basis_of(run).name.lower()}"))
    return TextTable(title, header, rows, range(int(has_roles), len(header)))


def _part_name(part: str) -> Message:
    return Message(f"digest.column.{part}" if part in _PARTS_OF_PARTS else f"breakdown.part.{part}")


def _markers(run: Run, diagnosis: Diagnosis, most: int) -> TextTable:
    outline = marker_outline(run, most, diagnosis.waiting)
    rows: list[list[Text]] = [
        [
            _indented(row),
            duration_text(row["total"]),
            _percent(row["share"]),
            duration_text(row["self"]),
            _slowest(run, row),
        ]
        for _, row in outline.iterrows()
    ]
    header = _columns("marker", "mean", "share", "self", "slowest_worker")
    return _without_blank_end(Message("digest.markers"), header, rows)


def _indented(marker: pd.Series) -> Text:
    if not marker["name"]:
        role = f"{marker['role']}/" if marker["role"] else ""
        return Message("digest.unmarked", role=role, name=Message("breakdown.no_marker"))
    depth = int(marker["depth"])
    return ("│ " * (depth - 1) + "└ " if depth else "") + str(marker["name"])


def _operators(run: Run, most: int) -> TextTable:
    rows: list[list[Text]] = [
        [
            f"{row['role']}/{row['operator']}" if row["role"] else row["operator"],
            duration_text(row["mean"]),
            _percent(row["share"]),
            _slowest(run, row),
        ]
        for _, row in operator_times(run, False).nlargest(most, "mean").iterrows()
        if row["mean"] > 0
    ]
    header = _columns("operator", "mean", "share", "slowest")
    return _without_blank_end(Message("digest.operators"), header, rows)


def _slowest(run: Run, row: pd.Series) -> Text:
    if row["slowest_rank"] < 0 or len(run.members) < 2:
        return ""
    return Message("breakdown.time", name=int(row["slowest_rank"]), time=duration_text(row["slowest"]))


def _without_blank_end(title: Message, header: list[Message], rows: list[list[Text]]) -> TextTable:
    """A name and its numbers in each row. The last column is dropped if it is blank throughout."""
    if not any(row[-1] for row in rows):
        header = header[:-1]
        rows = [row[:-1] for row in rows]
    return TextTable(title, header, rows, range(1, len(header)))


def _columns(*keys: str) -> list[Message]:
    return [Message(f"digest.column.{key}") for key in keys]


def _with_share(time: float, step: float) -> str:
    if math.isnan(time):
        return ""
    return f"{duration_text(time)} ({time / step:.0%})" if time else "0"


def _percent(share: float) -> str:
    return "" if math.isnan(share) else f"{share:.1%}"
