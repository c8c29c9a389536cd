"""Faults that show only across steps or ranks: cut steps, step numbers that disagree, one-off names."""

from __future__ import annotations

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mstxan.analysis.bottlenecks import profiler_burden
from mstxan.analysis.device_health import clock_drop_message
from mstxan.errors import Problem
from mstxan.model.run import Run
from mstxan.text import Message, numbers_text

_MANY_NAMES = 100
_DIGITS = re.compile(r"\d+")


def with_warnings(run: Run, listed: Run) -> Run:
    """The run with the problems and notes of what is left after filtering. `listed` has the name filters."""
    problems = [*_cut_steps(run), *_check_step_numbers(run), *_check_one_off_names(listed)]
    notes = [note for note in (profiler_burden(run), clock_drop_message(run)) if note]
    return replace(run, problems=[*run.problems, *problems], notes=[*run.notes, *notes])


def _cut_steps(run: Run) -> Iterator[Problem]:
    cut = run.steps[run.steps["cut"]]
    ranks = run.members["rank"].to_numpy()[cut["member"].to_numpy(np.int64)].tolist()
    for rank, step in zip(ranks, cut["step"].tolist(), strict=True):
        yield Problem(Message("soundness.cut_step", step=step), rank=rank)


def _check_step_numbers(run: Run) -> Iterator[Problem]:
    member, step = run.steps["member"].to_numpy(), run.steps["step"].to_numpy()
    order = np.lexsort((step, member))
    members, firsts = np.unique(member[order], return_index=True)
    numbers = [tuple(part.tolist()) for part in np.split(step[order], firsts[1:])]
    roles, ranks = (run.members[column].to_numpy()[members].tolist() for column in ("role", "rank"))
    usual: dict[str, tuple[int, ...]] = {}
    for (role, steps), _ in Counter(zip(roles, numbers, strict=False)).most_common():
        usual.setdefault(role, steps)
    for role, rank, steps in zip(roles, ranks, numbers, strict=False):
        if steps != usual[role]:
            message = Message(
                "soundness.steps_disagree", steps=numbers_text(steps), usual=numbers_text(usual[role])
            )
            yield Problem(message, rank=rank)


def _check_one_off_names(run: Run) -> Iterator[Problem]:
    """Warn of many names that differ only in a number, and mostly occur in one step or on one rank."""
    if len(run.markers) < _MANY_NAMES:
        return
    rows = np.bincount(run.totals["marker"], minlength=len(run.markers)).tolist()
    families: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for name, role, count in zip(run.markers["name"], run.markers["role"], rows, strict=True):
        own = name.removeprefix(f"{role}/")
        families[tuple(_DIGITS.split(own))][own] += count
    ranks, steps = run.members["rank"].nunique(), run.totals["step"].nunique()
    for pieces, names in families.items():
        if len(names) < _MANY_NAMES or not names.total():
            continue
        typical = np.median(list(names.values()))
        if len(names) >= 10 * _MANY_NAMES or (typical <= max(ranks, steps) and typical < ranks * steps):
            pattern = r"\d+".join(map(re.escape, pieces))
            rule = shlex.quote(f"^{pattern}$={'N'.join(pieces).replace('=', ':')}")
            message = Message(
                "soundness.one_off_names", count=len(names), example=next(iter(names)), rule=rule
            )
            yield Problem(message)
