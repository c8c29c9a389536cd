"""Narrowing a run to the ranks, steps, names and domains that were asked for."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mstxan.errors import MstxanError
from mstxan.model.run import Run
from mstxan.model.selection import Numbers
from mstxan.model.table import Mask
from mstxan.text import Message, names_text, numbers_text

_MOST_LISTED = 40


@dataclass(frozen=True)
class Filters:
    ranks: Numbers | None = None
    steps: Numbers | None = None
    include: Sequence[re.Pattern[str]] = ()
    exclude: Sequence[re.Pattern[str]] = ()
    domains: Sequence[str] = ()


def narrow(run: Run, filters: Filters) -> Run:
    """A filter that leaves nothing is an error, and a part of one that matches nothing gets a note."""
    run = replace(run, notes=list(run.notes))
    if filters.ranks:
        _keep_members(
            run, _chosen(run, filters.ranks, run.members["rank"], "options.no_ranks")(run.members["rank"])
        )
    if filters.steps:
        holds = _chosen(run, filters.steps, run.totals["step"], "options.no_steps")
        _keep_rows(run, lambda table: holds(table["step"]), ("totals", "steps", "spans"))
    if filters.include or filters.exclude or filters.domains:
        wanted = _wanted_markers(run, filters)
        _keep_rows(run, lambda table: wanted[table["marker"].to_numpy()], ("totals", "spans"))
    return run


def _named(run: Run, pattern: re.Pattern[str]) -> Mask:
    """With roles, `^forward$` means each role's forward."""
    pairs = zip(run.markers["name"], run.markers["role"], strict=True)
    return np.array(
        [bool(pattern.search(n) or pattern.search(n.removeprefix(f"{role}/"))) for n, role in pairs]
    )


def _chosen(run: Run, numbers: Numbers, column: pd.Series, key: str) -> Callable[[pd.Series], Mask]:
    present = np.unique(column)
    empty = Numbers(tuple(part for part in numbers.runs if not Numbers((part,)).holds(present).any()))
    if empty.runs:
        message = Message(key, given=empty, present=numbers_text(present.tolist(), _MOST_LISTED))
        if empty == numbers:
            raise MstxanError(message)
        run.notes.append(Message("options.unmatched", given=empty, option="--" + key.rpartition("_")[2]))
    return lambda values: numbers.holds(values.to_numpy())


def _wanted_markers(run: Run, filters: Filters) -> Mask:
    wanted = np.bincount(run.totals["marker"], minlength=len(run.markers)) > 0
    names, domains = run.markers["name"].tolist(), run.markers["domain"].tolist()
    for option, labels, matches in (
        ("--domain", domains, {domain: np.array(domains, object) == domain for domain in filters.domains}),
        ("--include", names, {pattern.pattern: _named(run, pattern) for pattern in filters.include}),
        ("--exclude", names, {pattern.pattern: _named(run, pattern) for pattern in filters.exclude}),
    ):
        if not matches:
            continue
        present = names_text(sorted(np.array(labels, object)[wanted]), _MOST_LISTED)
        key = "options.no_domains" if option == "--domain" else "options.no_names"
        idle = [text for text, match in matches.items() if not (match & wanted).any()]
        hit = np.any(list(matches.values()), axis=0)
        wanted = wanted & (~hit if option == "--exclude" else hit)
        if not wanted.any():
            key = "options.all_excluded" if option == "--exclude" else key
            raise MstxanError(Message(key, option=option, given=", ".join(matches), present=present))
        run.notes += [Message(key, option=option, given=text, present=present) for text in idle]
    return wanted


def _keep_members(run: Run, kept: Mask) -> None:
    if kept.all():
        return
    tables = ("totals", "steps", "groups", "spans")
    _keep_rows(run, lambda table: kept[table["member"].to_numpy(np.int64)], tables)
    run.members = run.members[kept].reset_index(drop=True)
    for table in (getattr(run, name) for name in tables):
        if table is not None:
            table["member"] = (np.cumsum(kept) - 1)[table["member"].to_numpy(np.int64)]


def _keep_rows(run: Run, keeps: Callable[[pd.DataFrame], Mask], tables: Sequence[str]) -> None:
    for name in tables:
        if (table := getattr(run, name)) is not None:
            setattr(run, name, table[keeps(table)].reset_index(drop=True))
