"""The timeline's part of the report: all in blocks, which cost nothing until the view is opened.

`templates/report/timeline_data.js` reads them. Times are in ticks from the step's opening, and each bar has
the `pause` since the bar before it and its `length`, which pack more tightly than moments.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mstxan.analysis.replay.sampling import in_sampled_steps
from mstxan.analysis.time_shares import waiting_markers, work_and_wait
from mstxan.model.breakdown import NO_MARKER, Basis
from mstxan.model.diagnosis import Diagnosis
from mstxan.model.intervals import changes, lookup
from mstxan.model.run import Run
from mstxan.model.table import Floats, Ints, Mask
from mstxan.text import numbers_text
from mstxan.write.page_shell import page_json
from mstxan.write.report.causes import MOST_FINDINGS
from mstxan.write.report.focus import finding_focus
from mstxan.write.report.packed_columns import pack, packed_size
from mstxan.write.report.size_limits import Section, brief
from mstxan.write.report.timeline.bars import BarKind, coarsened, hidden_bars, own_bars
from mstxan.write.report.timeline.kept import Kept, Lead, keep
from mstxan.write.report.timeline.marker_colours import Phases
from mstxan.write.report.timeline.path import path_visits
from mstxan.write.report.timeline.replayed import ReplayedTimes
from mstxan.write.report.timeline.rows import TimelineRows

MOST_BYTES = 5_000_000
_ROOM_FOR_BARS = 350_000
"""About as many as fit. Steps and ranks are chosen by this, and short bars merged if it proves too many."""
_MOST_MARKERS = 2000
_FINEST_GRAINS = 2**15
"""Bars that must be merged are first merged within this many parts of their step."""
_TICK_DIGITS = 7
"""A step is at most ten million ticks long, unless a tick would then exceed a microsecond."""
_LONGEST_TICK_DIGITS = 3

Columns = dict[str, ArrayLike]


def timeline_section(run: Run, diagnosis: Diagnosis) -> Section:
    if run.segments.empty:
        return Section({"absent": _why_absent(run)})
    times = _steps_with_segments(run, work_and_wait(run, diagnosis.waiting))
    roles = _choose(run, diagnosis, times)
    rows = TimelineRows(run, roles, times)
    origin = rows.origins(rows.opens)
    replayed = ReplayedTimes(rows, diagnosis.fixed_times)

    def placed(bars: pd.DataFrame) -> pd.DataFrame:
        own_origin = origin[bars["row"].to_numpy()]
        return replayed.placed(bars).assign(start=bars["start"] - own_origin, end=bars["end"] - own_origin)

    calls = rows.of_members(run.calls)
    segments = rows.select(rows.of_members(run.segments))
    own = placed(own_bars(segments, calls, waiting_markers(run, diagnosis.waiting)))
    hidden = placed(hidden_bars(rows.select(calls)))
    closes = own.groupby("row")[["end", "fixed_end"]].max().reindex(range(len(rows.sheet)), fill_value=0)
    extent = np.ones(rows.sheet_count, np.int64)
    np.maximum.at(extent, rows.sheet, closes["end"].to_numpy())
    tick = 10 ** (np.ceil(np.log10(extent)).astype(np.int64) - _TICK_DIGITS).clip(0, _LONGEST_TICK_DIGITS)

    named, phases = _markers(run, own, hidden)
    index = {
        "roles": [_role(run, kept, phases) for kept in roles],
        "markers": phases.describe(named),
        "ticks": tick,
        "replayed": replayed.has_sheet,
        "apart": rows.is_apart,
    }
    columns: Columns = {
        "rows.sheet": rows.sheet,
        "rows.work": rows.work,
        "rows.since_previous": rows.since_previous(origin),
        "rows.start": (rows.opens - origin) // tick[rows.sheet],
        "rows.end": closes["end"].to_numpy() // tick[rows.sheet],
        "rows.fixed_end": closes["fixed_end"].to_numpy() // tick[rows.sheet],
        "rows.rank": run.members["rank"].to_numpy()[rows.member],
        **_path_columns(path_visits(run, diagnosis.critical_path, rows), origin, tick[rows.sheet]),
    }
    room = MOST_BYTES * 3 // 4 - len(_json_bytes(index)) - sum(map(packed_size, columns.values()))
    tables, grain = {"own": own, "hidden": hidden}, np.zeros(rows.sheet_count, np.int64)
    grains = _FINEST_GRAINS
    while True:
        bar_columns = _all_bar_columns(tables, rows, tick, named)
        if grains < 1 or sum(map(packed_size, bar_columns.values())) <= room:
            break
        grain = extent // grains + 1
        tables = {name: coarsened(bars, grain[rows.sheet]) for name, bars in tables.items()}
        grains //= 2

    blocks = {f"timeline.{name}": pack(values) for name, values in (columns | bar_columns).items()}
    blocks["timeline.index"] = _json_bytes(index | {"grains": grain})
    return Section({"absent": None}, blocks)


def _why_absent(run: Run) -> str:
    return "summary" if (run.breakdown["basis"] == Basis.SUMMARY).any() else "totals"


def _steps_with_segments(run: Run, times: pd.DataFrame) -> pd.DataFrame:
    """Those rows of `work_and_wait`. Summary tables do not say when a step opens, but their kernels do."""
    times = times[in_sampled_steps(run, times)]
    if (times["start"] < 0).any():
        extents = run.segments.groupby(["member", "step"]).agg(first=("start", "min"), last=("end", "max"))
        times = times.join(extents, on=["member", "step"], how="inner")
        times = times.assign(start=times["first"], duration=times["last"] - times["first"])
    return times[times["duration"] > 0]


def _choose(run: Run, diagnosis: Diagnosis, times: pd.DataFrame) -> list[Kept]:
    """For each role that has segments. The roles share the room evenly."""
    everyone = np.arange(len(run.members) + 1, dtype=np.int32)
    segment_counts = np.diff(run.segments["member"].to_numpy().searchsorted(everyone))
    bar_counts = segment_counts + 2 * np.diff(run.calls["member"].to_numpy().searchsorted(everyone))
    roles = times["role"].unique().tolist()
    findings = list(enumerate(diagnosis.findings[:MOST_FINDINGS], 1))

    chosen = []
    for role in roles:
        own_times = times[times["role"] == role]
        leads = [
            Lead(number, finding_focus(finding, run, diagnosis), finding.steps)
            for number, finding in findings
            if finding.role == role
        ]
        bars_per_row = max(1, bar_counts[own_times["member"].unique()].sum() / len(own_times))
        room = _ROOM_FOR_BARS / len(roles) / bars_per_row
        chosen.append(keep(run, role, own_times, leads, diagnosis.critical_path, room))
    return chosen


def _markers(run: Run, own: pd.DataFrame, hidden: pd.DataFrame) -> tuple[Ints, Phases]:
    """The markers that the page names, which are the longest if there are too many."""

    def lengths(bars: pd.DataFrame, is_counted: Mask | bool = True) -> Floats:
        marker = bars["marker"].to_numpy()
        is_counted = is_counted & (marker != NO_MARKER)
        weights = bars["end"].to_numpy() - bars["start"].to_numpy() + 1
        return np.bincount(marker[is_counted], weights[is_counted], len(run.markers)).astype(float)

    drawn = lengths(own) + lengths(hidden)
    longest = np.argsort(-drawn, kind="stable")[: min(_MOST_MARKERS, np.count_nonzero(drawn))]
    return np.sort(longest), Phases(run.markers, lengths(own, own["kind"].to_numpy() == BarKind.WORK))


def _role(run: Run, kept: Kept, phases: Phases) -> dict[str, object]:
    members = run.members.iloc[kept.members]
    rank = run.members["rank"].to_numpy()
    untimed = np.setdiff1d(np.flatnonzero(run.members["role"] == kept.role), kept.all_members)
    return {
        "role": kept.role,
        "steps": kept.steps,
        "step_count": len(kept.all_steps),
        "step_runs": _runs(kept.all_steps),
        "typical_step": kept.typical_step,
        "slowest_step": kept.slowest_step,
        "ranks": members["rank"].to_numpy(),
        "hosts": [brief(host, 100) for host in members["host"]],
        "stages": members["stage"].to_numpy(),
        "replicas": members["replica"].to_numpy(),
        "rank_count": len(kept.all_members),
        "untimed_ranks": numbers_text(rank[untimed].tolist()),
        "key_ranks": {str(number): rank[key] for number, key in kept.key_members.items()},
        "phases": phases.legend(kept.role),
    }


def _runs(steps: Ints) -> Sequence[ArrayLike]:
    """The first and the last of each run of consecutive steps."""
    is_first = np.append(True, np.diff(steps) > 1)
    return [steps[is_first], steps[np.roll(is_first, -1)]]


def _path_columns(visits: pd.DataFrame, origin: Ints, tick: Ints) -> Columns:
    """`origin` and `tick` are by row."""
    row = visits["row"].to_numpy()
    moments = {side: (visits[side].to_numpy() - origin[row]) // tick[row] for side in ("start", "end")}
    return {
        "path.row": row,
        "path.start": moments["start"],
        "path.end": moments["end"],
        "path.joined": visits["joined"].to_numpy(float),
    }


def _all_bar_columns(tables: dict[str, pd.DataFrame], rows: TimelineRows, tick: Ints, named: Ints) -> Columns:
    return {
        f"{table}.{name}": values
        for table, bars in tables.items()
        for name, values in _bar_columns(bars, tick[rows.sheet], named).items()
    }


def _bar_columns(bars: pd.DataFrame, tick: Ints, named: Ints) -> Columns:
    """`tick` is by row. Bars that are shorter than one vanish."""
    row = bars["row"].to_numpy()
    own_tick = tick[row]
    ticks = {name: bars[name].to_numpy() // own_tick for name in ("start", "end", "fixed_start", "fixed_end")}
    lasts = (ticks["end"] > ticks["start"]) | (ticks["fixed_end"] > ticks["fixed_start"])
    row = row[lasts]
    kind, marker, busy, peer = (bars[name].to_numpy()[lasts] for name in ("kind", "marker", "busy", "peer"))
    place = lookup(named, np.arange(marker.max(initial=0) + 1))[marker]
    columns: Columns = {
        "first": row.searchsorted(np.arange(len(tick) + 1)),
        "kind": kind,
        # A blank is no marker, and the place after the last is any that is not named.
        "marker": np.where(marker == NO_MARKER, np.nan, np.where(place < 0, len(named), place)),
        "busy": 100 * busy,
        "peer": np.where(peer >= 0, peer, np.nan),
    }
    for prefix in ("", "fixed_"):
        start, end = ticks[f"{prefix}start"][lasts], ticks[f"{prefix}end"][lasts]
        columns[f"{prefix}pause"] = start - np.where(changes(row), 0, np.roll(end, 1))
        columns[f"{prefix}length"] = end - start
    return columns


def _json_bytes(index: object) -> bytes:
    return page_json(index).encode(errors="replace")
