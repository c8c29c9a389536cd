"""An earlier analysis: a `mark_stats.csv`, ours or the vendor's, and the files that we write beside it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pandas as pd

from mstxan.errors import MstxanError, Problem
from mstxan.model.breakdown import Basis, completed, empty_table
from mstxan.model.run import LAYERS, NO_STEP, Run
from mstxan.model.table import Ints
from mstxan.read.saved.breakdown_csv import read_breakdown, read_operators
from mstxan.read.saved.collectives_csv import saved_collectives
from mstxan.read.saved.diagnosis_json import with_saved_diagnosis
from mstxan.read.saved.mark_stats_csv import MARK_COLUMNS, read_marks, read_steps
from mstxan.read.saved.parent_cells import marker_tree
from mstxan.read.saved.summary_json import Summary, read_summary
from mstxan.read.saved.vendor import from_vendor
from mstxan.read.sheets.header import find_header
from mstxan.read.text_file import decode_head
from mstxan.read.training.logs import read_training
from mstxan.text import Message

_MEMBER = ["role", "rank"]
_Reader = Callable[[Path, list[Message]], pd.DataFrame]


def recognises(head: bytes) -> bool:
    return find_header(decode_head(head).splitlines(), MARK_COLUMNS, least=len(MARK_COLUMNS)) is not None


def read_saved(mark_stats: Path) -> Run:
    """Problems carry the paths of their files as given."""
    damage: list[Message] = []
    marks, is_ours = read_marks(mark_stats, damage)
    problems = [Problem(message, str(mark_stats)) for message in damage]
    summary, training, steps = Summary(), None, None
    breakdown = operators = None
    if marks.empty and not (is_ours and _is_of_summary_tables(mark_stats)):
        raise MstxanError(Message("sheet.no_rows", file=mark_stats.name), problems)
    if is_ours:
        summary = read_summary(mark_stats.with_name("summary.json"), problems)
        notes = [Message("sheet.saved_problems", count=len(summary.problems))] if summary.problems else []
        breakdown = _read_beside(mark_stats, "breakdown.csv", read_breakdown, problems)
        operators = _read_beside(mark_stats, "operators.csv", read_operators, problems)
        if breakdown is not None and len(breakdown) and len(marks):
            notes.append(Message("breakdown.saved_markers_estimated"))
        if (log := mark_stats.with_name("training.csv")).is_file():
            training, more = read_training([log])
            problems += more
    else:
        marks, steps, notes = from_vendor(marks)
    if steps is None:
        steps = _read_beside(mark_stats, "steps.csv", read_steps, problems)
    if steps is None:
        notes.append(Message("sheet.no_step_times"))
        steps = marks.loc[marks["step"] != NO_STEP, [*_MEMBER, "step", "host"]].drop_duplicates()
        steps = steps.assign(duration=np.nan, stage=-1, device=-1)

    members = _members(marks, steps)
    markers, marker = marker_tree(marks)
    sums = {"operators": operators, "idle": summary.idle_table(), "devices": summary.device_table()}
    saved = {name: table for name, table in sums.items() if table is not None and len(table)}
    if is_ours:
        saved |= saved_collectives(mark_stats, problems)
    phases = {row.role: row.phase for row in summary.phases}
    run = Run(
        members=members,
        markers=markers,
        totals=_totals(marks.assign(member=_member_of(marks, members), marker=marker)),
        steps=_steps(steps.assign(member=_member_of(steps, members))),
        groups=pd.DataFrame({"member": 0, "label": "", "peers": 0}, index=pd.RangeIndex(0)),
        lone_marks=pd.DataFrame(map(astuple, summary.lone_marks), columns=["name", "count", "ranks"]),
        breakdown=_breakdown(breakdown, members, summary),
        saved=saved,
        settings=[setting.restored() for setting in summary.settings],
        layout=summary.layout,
        phases=phases,
        concurrent_roles=summary.concurrent_roles or _apart(members["role"].unique().tolist(), phases),
        platform=summary.platform,
        simulated=summary.simulated,
        captures_as_steps=summary.captures_as_steps,
        problems=problems,
        notes=notes,
        training=training,
    )
    return with_saved_diagnosis(run, mark_stats) if is_ours else run


def _apart(roles: list[str], phases: dict[str, str]) -> list[list[str]]:
    """`Run.concurrent_roles` for a server, each of whose phases is priced by its own step."""
    sets = [[role] for role in roles if role in phases] + [[role for role in roles if role not in phases]]
    sets = [roles for roles in sets if roles]
    return sets if len(sets) > 1 else []


def _is_of_summary_tables(mark_stats: Path) -> bool:
    """Their analysis lists no markers, but has steps and a breakdown."""
    breakdown = _read_beside(mark_stats, "breakdown.csv", read_breakdown, [])
    steps = _read_beside(mark_stats, "steps.csv", read_steps, [])
    if breakdown is None or steps is None or steps.empty:
        return False
    return bool(len(breakdown) and (breakdown["basis"] == Basis.SUMMARY).all())


def _read_beside(mark_stats: Path, name: str, read: _Reader, problems: list[Problem]) -> pd.DataFrame | None:
    """Another CSV of the same folder, unless it is absent or unreadable."""
    damage: list[Message] = []
    for path in (mark_stats.with_name(name), mark_stats.with_name(f"{name}.gz")):
        if path.is_file():
            try:
                return read(path, damage)
            except MstxanError as error:
                damage.append(error.message)
                return None
            finally:
                problems.extend(Problem(message, str(path)) for message in damage)
    return None


def _breakdown(rows: pd.DataFrame | None, members: pd.DataFrame, summary: Summary) -> pd.DataFrame:
    """The saved rows of these members. The caller estimates any that are missing."""
    if rows is None:
        return empty_table("breakdown")
    launch_wait = np.nan if summary.launch_wait_us is None else summary.launch_wait_us * 1000
    rows = rows.assign(member=_member_of(rows, members), launch_wait=launch_wait)
    return completed("breakdown", rows[rows["member"] >= 0].drop_duplicates(["member", "step"]))


def _members(marks: pd.DataFrame, steps: pd.DataFrame) -> pd.DataFrame:
    columns = [*_MEMBER, "host", "device", "stage"]
    both = (steps.drop_duplicates(_MEMBER), marks.drop_duplicates(_MEMBER).assign(device=-1, stage=-1))
    members = pd.concat([table[columns].astype({"role": object, "host": object}) for table in both])
    members = members.drop_duplicates(_MEMBER).sort_values(_MEMBER, ignore_index=True)
    return members.assign(replica=0, own_rank=members["rank"], clock_offset=0)


def _member_of(table: pd.DataFrame, members: pd.DataFrame) -> Ints:
    return pd.MultiIndex.from_frame(members[_MEMBER]).get_indexer(pd.MultiIndex.from_frame(table[_MEMBER]))


def _totals(marks: pd.DataFrame) -> pd.DataFrame:
    """Rows that name the same marker are added up, and a sum with an unmeasured part is unmeasured."""
    keys = ["member", "step", "marker"]
    rows = marks.groupby(keys, sort=False)
    layers = list(LAYERS)
    totals = rows[layers].sum().where(rows[layers].count().eq(rows.size(), axis=0))
    totals = totals.assign(calls=rows["calls"].sum(), lag=np.nan, group=-1, elements=0).reset_index()
    # A row's time cannot be split among its several chains, so the cell is kept for writing it back.
    return totals.assign(parent_cell=marks.drop_duplicates(keys)["parent"].array)


def _steps(steps: pd.DataFrame) -> pd.DataFrame:
    steps = steps.drop_duplicates(["member", "step"]).sort_values(["member", "step"], ignore_index=True)
    return steps[["member", "step", "duration"]].assign(cut=False, lead=np.nan, uncovered=np.nan, gc=np.nan)
