"""Narrowing a run to the ranks, steps, names and domains that were asked for.

A filter that leaves nothing is an error, and a part of one that matches nothing gets a note.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mstxan.analysis.marker_names import MarkerNames
from mstxan.analysis.statistics import listed_markers
from mstxan.errors import MstxanError
from mstxan.model.run import Run
from mstxan.model.selection import Numbers
from mstxan.model.table import Ints, Mask
from mstxan.text import Message, names_text, numbers_text

_MOST_LISTED = 40
_LISTED_TABLES = ("totals", "spans")
_STEP_TABLES = (
    *_LISTED_TABLES,
    *("steps", "breakdown", "self_times", "segments", "calls", "operators", "kernels", "idle_calls"),
)


@dataclass(frozen=True)
class Filters:
    ranks: Numbers | None = None
    steps: Numbers | None = None
    include: Sequence[re.Pattern[str]] = ()
    exclude: Sequence[re.Pattern[str]] = ()
    domains: Sequence[str] = ()


def narrow(run: Run, filters: Filters) -> Run:
    return narrow_listing(narrow_ranks_and_steps(run, filters), filters)


def narrow_ranks_and_steps(run: Run, filters: Filters) -> Run:
    """Every table loses those rows. Calls must be matched afterwards, as their rows are renumbered."""
    all_steps = len(run.steps)
    if ranks := filters.ranks:
        rank_of = run.members["rank"].to_numpy()
        run = _checked(run, ranks, rank_of, "ranks")
        run = _with_members(run, ranks.holds(rank_of))
    if steps := filters.steps:
        run = _checked(run, steps, np.concatenate([run.totals["step"], run.steps["step"]]), "steps")
        run = _with_rows(run, _STEP_TABLES, lambda table: steps.holds(table["step"].to_numpy()))
    if run.saved and len(run.steps) < all_steps:
        run = replace(run, saved={}, notes=[*run.notes, Message("breakdown.saved_sums_dropped")])
    return run


def narrow_listing(run: Run, filters: Filters) -> Run:
    """Names and domains choose only what is listed. The breakdown keeps everything."""
    if not (filters.include or filters.exclude or filters.domains):
        return run
    wanted, notes = _wanted_markers(run, filters)
    run = replace(run, markers=run.markers.assign(shown=wanted), notes=[*run.notes, *notes])
    return _with_rows(run, _LISTED_TABLES, lambda table: wanted[table["marker"].to_numpy()])


def _checked(run: Run, asked: Numbers, numbers: Ints, option: str) -> Run:
    present = np.unique(numbers)
    absent = Numbers(tuple(part for part in asked.runs if not Numbers((part,)).holds(present).any()))
    if not absent.runs:
        return run
    if absent == asked:
        listed = numbers_text(present.tolist(), _MOST_LISTED)
        raise MstxanError(Message(f"options.no_{option}", given=absent, present=listed))
    return replace(run, notes=[*run.notes, Message("options.unmatched", given=absent, option=f"--{option}")])


def _matches(names: MarkerNames, patterns: Sequence[re.Pattern[str]]) -> dict[str, Mask]:
    """For each pattern's text, the markers that it matches."""
    return {pattern.pattern: names.matching(pattern)[:-1] for pattern in patterns}


def _wanted_markers(run: Run, filters: Filters) -> tuple[Mask, list[Message]]:
    has_totals = np.bincount(run.totals["marker"], minlength=len(run.markers)) > 0
    wanted = np.ones(len(run.markers), bool)
    names, domains = run.markers["name"].to_numpy(object), run.markers["domain"].to_numpy(object)
    listed, notes = listed_markers(run), []
    marker_names = MarkerNames(run.markers)
    for option, labels, matches in (
        ("--domain", domains, {domain: domains == domain for domain in filters.domains}),
        ("--include", names, _matches(marker_names, filters.include)),
        ("--exclude", names, _matches(marker_names, filters.exclude)),
    ):
        if not matches:
            continue
        present = names_text(sorted(labels[wanted & has_totals]), _MOST_LISTED)
        key = "options.no_domains" if option == "--domain" else "options.no_names"
        unmatched = [
            text for text, match in matches.items() if not (match & wanted & (has_totals | ~listed)).any()
        ]
        matched = np.any(list(matches.values()), axis=0)
        wanted = wanted & (~matched if option == "--exclude" else matched)
        if not (wanted & has_totals).any():
            key = "options.all_excluded" if option == "--exclude" else key
            raise MstxanError(Message(key, option=option, given=", ".join(matches), present=present))
        notes += [Message(key, option=option, given=text, present=present) for text in unmatched]
    return wanted, notes


def _with_members(run: Run, kept: Mask) -> Run:
    if kept.all():
        return run
    new_number = (np.cumsum(kept) - 1).astype(np.int32)
    tables: dict[str, Any] = {"members": run.members[kept].reset_index(drop=True)}
    for name in (*_STEP_TABLES, "groups"):
        if (table := getattr(run, name)) is not None:
            member = table["member"].to_numpy(np.int64)
            rows = kept[member]
            tables[name] = table[rows].assign(member=new_number[member[rows]]).reset_index(drop=True)
    return replace(run, **tables)


def _with_rows(run: Run, names: Sequence[str], keeps: Callable[[pd.DataFrame], Mask]) -> Run:
    tables: dict[str, Any] = {}
    for name in names:
        if (table := getattr(run, name)) is not None:
            tables[name] = table[keeps(table)].reset_index(drop=True)
    return replace(run, **tables)
