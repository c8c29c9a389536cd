"""Faults that show only across steps or ranks: cut steps, step numbers that disagree, one-off names."""

from __future__ import annotations

import re
import shlex
from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from mstxan.errors import Problem
from mstxan.model.run import NO_STEP, Run
from mstxan.model.table import Floats
from mstxan.text import Message, numbers_text

_MANY_NAMES = 100
_DIGITS = re.compile(r"\d+")


def flag_cut_steps(run: Run) -> None:
    """Mark each rank's last step if it stopped early. Run this before any filter."""
    steps = run.steps.sort_values(["member", "step"])
    if run.captures_as_steps or not len(steps):
        return
    sums = run.totals.groupby(["member", "step"], sort=False)["calls"].sum()
    calls = sums.reindex(pd.MultiIndex.from_frame(steps[["member", "step"]]), fill_value=0).to_numpy()
    member, duration = steps["member"].to_numpy(), steps["duration"].to_numpy()
    last = np.flatnonzero(np.diff(member, append=-1))
    first = np.append(0, last[:-1] + 1)
    # Without Framework times, a step's first or last spans can fall outside all steps.
    outside = pd.MultiIndex.from_arrays([member[last], np.full(len(last), NO_STEP)])
    last_calls = calls[last] + sums.reindex(outside, fill_value=0).to_numpy()

    def least_before(values: Floats) -> Floats:
        earlier = values.astype(float)
        earlier[last] = np.inf
        return np.minimum.reduceat(earlier, first)

    others = last - first
    length, work = (
        duration[last] / least_before(duration).clip(min=1),
        last_calls / least_before(calls).clip(min=1),
    )
    # With one other step to go by, that one may be a slow warm-up, so both signs are needed.
    cut = (others > 0) & (work < 1) & (length < 0.9) & (least_before(calls) > 0)
    cut |= (others > 1) & (length < 0.5) | (others > 0) & (work < 0.75) & (least_before(calls) > 0)
    run.steps.loc[steps.index[last[cut]], "cut"] = True


def report(run: Run) -> None:
    """Add the problems of what is left after filtering."""
    cut = run.steps[run.steps["cut"]]
    ranks = run.members["rank"].to_numpy()[cut["member"].to_numpy(np.int64)].tolist()
    for rank, step in zip(ranks, cut["step"].tolist(), strict=True):
        run.problems.append(Problem(Message("soundness.cut_step", step=step), rank=rank))
    _check_step_numbers(run)
    _check_one_off_names(run)


def _check_step_numbers(run: Run) -> None:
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
            run.problems.append(Problem(message, rank=rank))


def _check_one_off_names(run: Run) -> None:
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
            run.problems.append(Problem(message))
