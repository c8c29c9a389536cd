"""Which steps of a role are judged, and which of the members' steps are the same step."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mstxan.analysis.step_times import timed_steps
from mstxan.model.intervals import changes, lookup
from mstxan.model.run import NO_STEP, Run
from mstxan.model.table import MISSING, Floats, Ints, Mask

_LEAST_COVERAGE = 0.25
"""A step that fewer than this share of the members have is too thin to compare."""
_FEWEST_COMPLETE = 5
"""As many steps as every cause can be judged on."""


@dataclass(frozen=True)
class JudgedSteps:
    """Arrays are by member and step, both counted from 0."""

    role: str
    members: pd.DataFrame
    """The role's rows of `Run.members`."""
    numbers: Ints
    """Each member's own number for the step, or NO_STEP if it lacks the step."""
    opens: Ints
    duration: Floats
    by_order: bool
    """The members' step numbers disagree, so their steps were lined up by order."""
    warm_up: list[int]
    """The numbers of the steps that were left out as warm-up."""
    lacking: list[int]
    """The ranks that have only some of the steps."""
    weights: Floats
    """By step: how many steps it stands for, which is 1 unless the run was sampled."""

    @property
    def present(self) -> Mask:
        present: Mask = self.numbers != NO_STEP
        return present

    @property
    def relative_weights(self) -> Floats:
        """`weights`, scaled to a mean of 1."""
        relative: Floats = self.weights / self.weights.mean()
        return relative

    @property
    def labels(self) -> Ints:
        """By step: the number that most members have for it."""
        ordered = np.sort(self.numbers, axis=0)
        middle = len(ordered) - 1 - self.present.sum(axis=0) // 2
        labels: Ints = ordered[middle, np.arange(ordered.shape[1])]
        return labels

    def locate(self, table: pd.DataFrame) -> tuple[Ints, NDArray[Any], NDArray[Any]]:
        """The rows of a table that lie in judged steps, with the member and the step of each."""
        member = table["member"].to_numpy()
        number = table["step"].to_numpy()
        # Rows mostly come in runs of one member and step, so each run is looked up once.
        firsts = np.flatnonzero(changes(member, number))

        own_member, own_step = np.nonzero(self.present)
        run_member = self.members.index.to_numpy()[own_member]
        numbers, code = np.unique(np.append(self.numbers[self.present], number[firsts]), return_inverse=True)
        keys = np.append(run_member, member[firsts]) * len(numbers) + code
        cell = lookup(keys[: len(own_member)], keys[len(own_member) :])
        lengths = np.diff(firsts, append=len(table))
        is_judged = cell >= 0
        rows = np.flatnonzero(is_judged.repeat(lengths))
        cell, lengths = cell[is_judged], lengths[is_judged]
        member, step = (own[cell].astype(np.int32).repeat(lengths) for own in (own_member, own_step))
        return rows, member, step

    def spread(self, table: pd.DataFrame, column: str) -> Floats:
        """A column of a table that has a row per member and step; NaN where it has none."""
        rows, member, step = self.locate(table)
        values = np.full(self.numbers.shape, np.nan)
        values[member, step] = table[column].to_numpy(np.float64, na_value=np.nan)[rows]
        return values


def line_up_steps(run: Run, role: str) -> JudgedSteps | None:
    """The role's whole steps after its warm-up. None if it has no step."""
    members = run.members[run.members["role"] == role]
    steps = timed_steps(run)
    steps = steps[steps["role"] == role]
    if not len(steps):
        return None
    steps = steps.sort_values(["member", "step"])
    member = members.index.get_indexer(pd.Index(steps["member"]))
    number = steps["step"].to_numpy(np.int64)
    step, by_order = _positions(member, number)

    def by_cell(column: str, absent: float) -> NDArray[Any]:
        values = np.full((len(members), step.max() + 1), absent)
        values[member, step] = steps[column].to_numpy()
        return values

    numbers = by_cell("step", NO_STEP)
    coverage = (numbers != NO_STEP).sum(axis=0)
    kept = coverage >= _LEAST_COVERAGE * coverage.max()
    has_step = numbers[:, kept] != NO_STEP
    lacking = members["rank"][has_step.any(axis=1) & ~has_step.all(axis=1)].tolist()
    # A member's absence would look like a change in the others' waiting, so such steps go if most remain.
    is_complete = coverage == coverage.max()
    if is_complete.sum() >= max(kept.sum() / 2, _FEWEST_COMPLETE):
        kept = is_complete
    is_warm_up = by_cell("warm_up", False).any(axis=0)
    # A step that is cut short on one rank holds up the others, so it is left out for all.
    is_whole = kept & ~is_warm_up & ~by_cell("cut", False).any(axis=0)
    kept = is_whole if is_whole.any() else kept
    judged = JudgedSteps(
        role=role,
        members=members,
        numbers=numbers[:, kept],
        opens=by_cell("start", MISSING)[:, kept],
        duration=by_cell("duration", np.nan)[:, kept],
        by_order=by_order,
        warm_up=numbers[:, is_warm_up & ~kept].max(axis=0).tolist(),
        lacking=lacking,
        weights=np.ones(kept.sum()),
    )
    return judged if run.sampled_steps is None else _only_sampled(judged, run.sampled_steps)


def _only_sampled(judged: JudgedSteps, sampled_steps: pd.DataFrame) -> JudgedSteps:
    weights = np.nan_to_num(judged.spread(sampled_steps, "weight")).max(axis=0)
    kept = weights > 0
    return replace(
        judged,
        numbers=judged.numbers[:, kept],
        opens=judged.opens[:, kept],
        duration=judged.duration[:, kept],
        weights=weights[kept],
    )


def _positions(member: Ints, number: Ints) -> tuple[Ints, bool]:
    """By number, unless under half of some member's steps are among the usual ones; then by order."""
    step = np.unique(number, return_inverse=True)[1]
    counts = np.bincount(member)
    best_covered = np.bincount(member, np.bincount(step)[step]).argmax()
    is_usual = np.isin(step, step[member == best_covered])
    if (np.bincount(member, is_usual) >= np.minimum(counts, counts[best_covered]) / 2).all():
        return step, False
    firsts = np.cumsum(counts) - counts
    return np.arange(len(member)) - firsts[member], True
