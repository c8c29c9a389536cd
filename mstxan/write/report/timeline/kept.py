"""Which steps and ranks the timeline keeps, when it cannot keep all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from mstxan.model.run import Run
from mstxan.model.table import MISSING, Ints
from mstxan.write.report.focus import Focus

MOST_RANKS = 512
KEY_RANKS = 32
"""As many rows as fit on one screen with their labels."""
_LEAST_RANKS = 64
"""Rather than fewer ranks than these, the timeline keeps fewer steps and merges short bars."""
_LEAST_ROWS = 4 * _LEAST_RANKS
"""The same for ranks times steps, which counts where many findings each need a step."""
_DESIRED_STEPS = 8
_MOST_STEPS = 200
_FEW = 8
"""How many of a crowd of suspects, or of a large group, stand for it."""


class Lead(NamedTuple):
    """A finding, as far as the timeline follows it."""

    number: int
    """From 1, as in the report's links."""
    focus: Focus
    steps: list[int]


@dataclass(frozen=True)
class Kept:
    """Of one role."""

    role: str
    steps: Ints
    """Ascending."""
    all_steps: Ints
    typical_step: int
    slowest_step: int
    members: Ints
    """Ascending."""
    all_members: Ints
    """Those that have a timeline, kept or not."""
    key_members: dict[int, Ints]
    """Those to show first: by the finding's number, and under 0 for the role as a whole."""


def keep(
    run: Run, role: str, times: pd.DataFrame, leads: Sequence[Lead], path: pd.DataFrame | None, rows: float
) -> Kept:
    """`times` is the role's part of `work_and_wait`. `rows` is how many of its rows there is room for."""
    by_step = times.groupby("step").agg(duration=("duration", "max"), judged=("judged", "any"))
    judged = by_step["duration"][by_step["judged"]] if by_step["judged"].any() else by_step["duration"]
    slowest_first = judged.sort_values(ascending=False, kind="stable").index.to_numpy(np.int64)
    typical, slowest = int(slowest_first[len(slowest_first) // 2]), int(slowest_first[0])
    all_steps = by_step.index.to_numpy(np.int64)

    worst_of_findings = [lead.focus.step for lead in leads if lead.focus.step in by_step.index]
    needed = pd.unique(np.array([typical, *worst_of_findings, slowest], np.int64))
    also_hit = [step for lead in leads[:1] for step in lead.steps[: _FEW // 2] if step in by_step.index]
    # Ranks open a step at different times, and the steps on either side show what they did meanwhile.
    neighbours = all_steps[(all_steps.searchsorted(needed)[:, None] + [1, -1]).clip(0, len(all_steps) - 1)]
    # The first step is there to show the warm-up.
    by_interest = [needed, also_hit, neighbours.ravel(), all_steps[:1], slowest_first, all_steps]
    wanted = pd.unique(np.concatenate([np.asarray(steps, np.int64) for steps in by_interest]))

    members = np.unique(times["member"].to_numpy(np.int64))
    desired_steps = min(len(all_steps), max(len(needed), _DESIRED_STEPS))
    least_ranks = max(min(_LEAST_RANKS, _LEAST_ROWS // len(needed)), 2 * len(leads))
    rank_count = min(len(members), MOST_RANKS, max(least_ranks, int(rows / desired_steps)))
    step_count = max(len(needed), min(_MOST_STEPS, int(rows / rank_count)))

    groups = _SharedGroups(run, members)
    orders = {}
    for lead in leads:
        holding_up = _on_critical_path(path, members, lead.focus.step)
        orders[lead.number] = groups.around(groups.suspects(lead.focus), holding_up)[:rank_count]
    usual = groups.around(np.empty(0, np.int64), _on_critical_path(path, members, typical))[:rank_count]
    in_turn = pd.unique(np.column_stack([*orders.values(), usual]).ravel())[:rank_count]
    orders[0] = next(iter(orders.values()), usual)
    return Kept(
        role=role,
        steps=np.sort(wanted[:step_count]),
        all_steps=all_steps,
        typical_step=typical,
        slowest_step=slowest,
        members=np.sort(in_turn),
        all_members=members,
        key_members={number: order[np.isin(order, in_turn)][:KEY_RANKS] for number, order in orders.items()},
    )


def _on_critical_path(path: pd.DataFrame | None, members: Ints, step: int | None) -> Ints:
    """Those of `members` that it runs through in this step, the longest first."""
    if path is None:
        return np.empty(0, np.int64)
    own = path[path["step"] == step]
    own = own[own["member"].isin(members)]
    lengths = (own["end"] - own["start"]).groupby(own["member"]).sum()
    return lengths.sort_values(ascending=False, kind="stable").index.to_numpy(np.int64)


class _SharedGroups:
    """Who among one role's members shares a pipeline, another group or a host."""

    def __init__(self, run: Run, members: Ints) -> None:
        self._members = members
        own = run.members.iloc[members]
        self._rank = own["rank"].to_numpy()
        self._first_of_stages = own.drop_duplicates("stage").index.to_numpy(np.int64)
        self._groups: dict[str, Ints] = {}
        for label, rows in run.groups.groupby("label"):
            group = np.full(len(run.members), MISSING)
            group[rows["member"].to_numpy(np.int64)] = pd.factorize(rows["peers"])[0]
            self._groups[str(label)] = group
        self._groups["host"] = pd.factorize(run.members["host"])[0]

    def suspects(self, focus: Focus) -> Ints:
        is_suspect = np.zeros(len(self._members), bool)
        for first, last in focus.ranks:
            is_suspect |= (self._rank >= first) & (self._rank <= last)
        return self._members[is_suspect]

    def around(self, suspects: Ints, holding_up: Ints) -> Ints:
        """All members: first a few suspects, with the pipeline and the groups that they are best seen in."""
        centre = int(np.concatenate([suspects, holding_up, self._members])[0])
        pipeline = self._sharing("pp", centre)
        if not len(pipeline):
            pipeline = self._first_of_stages
        groups = [self._sharing(label, centre) for label in self._groups]
        bystanders = np.setdiff1d(self._members, suspects)
        order = [
            suspects[:_FEW],
            pipeline[: 2 * _FEW],
            holding_up[: _FEW // 2],
            *(group[: _FEW // 2] for group in groups),
            bystanders[: _FEW // 2],
            suspects[: 2 * _FEW],
            *(self._sharing("pp", suspect) for suspect in suspects[:_FEW].tolist()),
            *(group[:_FEW] for group in groups),
            holding_up[:KEY_RANKS],
            suspects[:KEY_RANKS],
            *sorted(groups, key=len),
            suspects,
            self._members,
        ]
        return pd.unique(np.concatenate(order))

    def _sharing(self, label: str, member: int) -> Ints:
        """The members of its group, the nearest ranks first."""
        group = self._groups.get(label)
        if group is None or group[member] == MISSING:
            return np.empty(0, np.int64)
        peers = self._members[group[self._members] == group[member]]
        nearest_first: Ints = peers[np.argsort(np.abs(peers - member), kind="stable")]
        return nearest_first
