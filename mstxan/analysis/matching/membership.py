"""The groups that calls run in: who belongs to each, and who of those was captured."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mstxan.analysis.matching.arrays import ROWS_PER_BATCH, numbered
from mstxan.analysis.matching.even_cuts import whole_groups
from mstxan.model.breakdown import COLUMNS
from mstxan.model.calls import NO_GROUP, StatedGroup, compact_ranks
from mstxan.model.run import Run
from mstxan.model.table import MISSING, Ints

WHOLE_JOB = "default_group"
"""torch_npu's label for the group of all ranks."""
PIPELINE = "pp"
_LABELS = {
    "default_pg": WHOLE_JOB,
    "tensor_model_parallel_group": "tp",
    "pipeline_model_parallel_group": "pp",
    "data_parallel_group": "dp",
    "data_parallel_group_gloo": "dp",
    "data_parallel_group_with_cp": "dp_cp",
    "context_parallel_group": "cp",
    "expert_model_parallel_group": "ep",
    "undefined": "",
}


@dataclass(eq=False)
class JobRanks:
    """Ranks that can communicate: those of one role and replica. Its ranks are the members' `own_rank`."""

    role: str
    replica: int
    size: int = 0
    is_size_stated: bool = False
    """Otherwise the size only follows from the highest rank that was captured."""
    first_rank: int = 0
    """What the run calls this job's rank 0."""
    members: dict[int, int] = field(default_factory=dict)
    """By rank."""

    @property
    def is_whole(self) -> bool:
        return len(self.members) == self.size


@dataclass(eq=False)
class CallGroup:
    job: JobRanks
    name: str
    label: str
    ranks: Sequence[int]
    """In the group's own order; empty if unknown."""
    size: int
    """0 if unknown."""
    is_stated: bool = True
    """False for a group that the captures do not list, so that only the calls' timing can vouch for it."""
    callers: list[int] = field(default_factory=list)
    """The members whose calls name it."""

    @cached_property
    def members(self) -> list[int]:
        """The captured ones, in the group's order where that is known."""
        if not self.ranks:
            return self.callers
        return [self.job.members[rank] for rank in self.ranks if rank in self.job.members]


class Membership:
    """All groups of a run. Other modules refer to one by its index in `groups`."""

    def __init__(self, run: Run) -> None:
        self.groups: list[CallGroup] = []
        self.own_rank: list[int] = run.members["own_rank"].tolist()
        self.job_of = _jobs(run)
        self.listed: list[dict[int, int]] = [{} for _ in self.job_of]
        """For each member, by key, the groups that it is known to be in."""
        self._by_identity: dict[tuple[JobRanks, int, Sequence[int]], int] = {}
        self._add_stated(run)
        self.of_call = self._groups_of_calls(run)
        """MISSING where a call names no group, until matching finds it."""
        for group in self.groups:
            self._complete(group)
        for job in dict.fromkeys(self.job_of):
            self._add_absent_ranks(job)
        self._add_from_layout(run)

    def assumed(self, job: JobRanks, ranks: Sequence[int], label: str) -> int:
        """A group that no capture lists."""
        group = CallGroup(job, "", label, ranks, len(ranks), is_stated=False)
        return self._index((job, NO_GROUP, ranks), group)

    def candidates(self, member: int) -> list[int]:
        """The groups that a call of this member may be in if it names none, one for each set of ranks."""
        by_ranks: dict[Sequence[int], int] = {}
        for index in sorted(self.listed[member].values()):
            group = self.groups[index]
            if len(group.ranks) > 1 and (group.ranks not in by_ranks or self._is_plainer(by_ranks, group)):
                by_ranks[group.ranks] = index
        job = self.job_of[member]
        everyone = range(job.size)
        if everyone not in by_ranks and (job.size > 1 or not by_ranks):
            by_ranks[everyone] = self.assumed(job, everyone, WHOLE_JOB)
        return list(by_ranks.values())

    def pipeline_of(self, member: int) -> int | None:
        """The member's group that is labelled as its pipeline, or the only one that it can send in."""
        for index in self.listed[member].values():
            if self.groups[index].label == PIPELINE and self.groups[index].ranks:
                return index
        return self.candidates(member)[0] if self.job_of[member].size == 2 else None

    def _is_plainer(self, by_ranks: dict[Sequence[int], int], group: CallGroup) -> bool:
        """Of two groups with the same ranks, `dp` says more than the whole job's label or none."""
        vague = ("", WHOLE_JOB)
        return self.groups[by_ranks[group.ranks]].label in vague and group.label not in vague

    def _index(self, identity: tuple[JobRanks, int, Sequence[int]], group: CallGroup) -> int:
        index = self._by_identity.setdefault(identity, len(self.groups))
        if index == len(self.groups):
            self.groups.append(group)
        return index

    def _add_stated(self, run: Run) -> None:
        names = zip(run.members["role"].tolist(), run.members["rank"].tolist(), strict=True)
        unlisted: list[tuple[int, StatedGroup]] = []
        for member, name in enumerate(names):
            for stated in run.stated_groups.get(name, ()):
                if self.own_rank[member] in stated.ranks:
                    self._state(member, stated)
                else:
                    unlisted.append((member, stated._replace(ranks=())))
        # One capture's list of ranks serves the others in it, whose own may have been lost.
        for (job, key, ranks), index in self._by_identity.items():
            job.size = max(job.size, ranks[0] + 1, ranks[-1] + 1)
            job.is_size_stated = True
            for member in self.groups[index].members:
                self.listed[member].setdefault(key, index)
        for member, stated in unlisted:
            if stated.key not in self.listed[member]:
                self._state(member, stated)

    def _state(self, member: int, stated: StatedGroup) -> int:
        job = self.job_of[member]
        # Sibling groups can share a name, so their ranks are part of what identifies them.
        identity = (job, stated.key, stated.ranks)
        if identity not in self._by_identity:
            self._index(identity, CallGroup(job, stated.name, _label(stated.label), stated.ranks, 0))
        index = self.listed[member][stated.key] = self._by_identity[identity]
        self.groups[index].size = max(self.groups[index].size, stated.size)
        return index

    def _groups_of_calls(self, run: Run) -> NDArray[np.int32]:
        group = np.empty(len(run.calls), np.int32)
        members, keys = run.calls["member"].to_numpy(), run.calls["group"].to_numpy()
        known: dict[tuple[int, int], int] = {}
        for first in range(0, len(group), ROWS_PER_BATCH):
            batch = slice(first, first + ROWS_PER_BATCH)
            code = numbered(members[batch], keys[batch])
            example = np.empty(code.max() + 1, np.int64)
            example[code] = np.arange(first, first + len(code))
            pairs = list(zip(members[example].tolist(), keys[example].tolist(), strict=True))
            known |= {pair: self._named(*pair) for pair in pairs if pair not in known}
            group[batch] = np.array([known[pair] for pair in pairs])[code]
        return group

    def _named(self, member: int, key: int) -> int:
        if key == NO_GROUP:
            return MISSING
        index = self.listed[member].get(key)
        if index is None:
            index = self._state(member, StatedGroup(key, ""))
        self.groups[index].callers.append(member)
        return index

    def _complete(self, group: CallGroup) -> None:
        """Work out the ranks of a group that has no list of them, where that can be done."""
        if group.ranks or not group.callers:
            return
        job = group.job
        group.callers.sort(key=self.own_rank.__getitem__)
        calling = tuple(self.own_rank[member] for member in group.callers)
        if group.size >= job.size:
            job.size, job.is_size_stated = group.size, True
            group.ranks = range(group.size)
        elif len(calling) >= group.size > 0 or (job.is_whole and job.size > 1 and not group.size):
            group.ranks = compact_ranks(calling)
        group.size = len(group.ranks) or group.size

    def _add_absent_ranks(self, job: JobRanks) -> None:
        """The ranks of the groups that are left, in a job of which most was captured."""
        if job.is_whole or len(job.members) <= job.size / 2:
            return
        groups = [group for group in self.groups if group.job is job and group.callers and not group.ranks]
        seen = [(tuple(self.own_rank[member] for member in group.callers), group.size) for group in groups]
        for group, ranks in zip(groups, whole_groups(seen, job.members, job.size), strict=True):
            group.ranks = compact_ranks(ranks) if ranks else ()
            group.size = len(ranks) or group.size

    def _add_from_layout(self, run: Run) -> None:
        """The groups that follow from the parallel sizes. They label listed ones, or stand in for them."""
        sets: dict[tuple[JobRanks, str, int], list[int]] = defaultdict(list)
        for member, label, peers in run.groups[["member", "label", "peers"]].itertuples(index=False):
            sets[self.job_of[member], label, peers].append(member)
        for (job, label, peers), members in sets.items():
            ranks = sorted(self.own_rank[member] for member in members)
            listed = [self.groups[index] for index in self.listed[members[0]].values()]
            same = [g for g in listed if len(g.members) == len(members) and set(g.members) == set(members)]
            for group in same:
                group.label = group.label or label
            if not same and len(ranks) > 1 and (job.is_whole or len(ranks) == run.layout.get(label)):
                index = self.assumed(job, compact_ranks(ranks), label)
                for member in members:
                    self.listed[member][peers] = index

    @cached_property
    def first_rank(self) -> Ints:
        """By member, what turns a rank of its job into a rank of the run."""
        return np.array([job.first_rank for job in self.job_of], np.int64)

    def ranks_at(self, group: Ints, position: Ints) -> Ints:
        """The job's rank at each position within a group, or MISSING."""
        code = numbered(group, position)
        example = np.empty(code.max(initial=-1) + 1, np.int64)
        example[code] = np.arange(len(code))
        ranks = []
        for index, place in zip(group[example].tolist(), position[example].tolist(), strict=True):
            listed = self.groups[index].ranks if index >= 0 else ()
            ranks.append(listed[place] if 0 <= place < len(listed) else MISSING)
        return np.array(ranks, np.int64)[code]

    def sizes(self) -> Ints:
        """By group, and 0 for MISSING."""
        return np.array([*(group.size for group in self.groups), 0], np.int64)

    def table(self, of_call: NDArray[np.int32]) -> tuple[pd.DataFrame, NDArray[np.int32]]:
        """`Run.call_groups`, which has only the groups in use, and each call's row in it."""
        is_used = np.zeros(len(self.groups) + 1, bool)
        is_used[of_call] = True
        row_of_group = np.append(np.cumsum(is_used[:-1]) - 1, MISSING).astype(np.int32)
        rows = []
        for group in itertools.compress(self.groups, is_used):
            job = group.job
            ranks = _shifted(group.ranks, job.first_rank)
            absent = tuple(rank + job.first_rank for rank in group.ranks if rank not in job.members)
            captured = len(group.members)
            rows.append((job.role, job.replica, group.name, group.label, group.size, captured, ranks, absent))
        return pd.DataFrame(rows, columns=list(COLUMNS["call_groups"])), row_of_group[of_call]


def _jobs(run: Run) -> list[JobRanks]:
    """Each member's job."""
    jobs: dict[tuple[str, int], JobRanks] = {}
    job_of = []
    places = run.members[["role", "replica", "rank", "own_rank"]].itertuples(index=False)
    for member, (role, replica, rank, own_rank) in enumerate(places):
        if (role, replica) not in jobs:
            jobs[role, replica] = JobRanks(role, replica, first_rank=rank - own_rank)
        job = jobs[role, replica]
        job.members[own_rank] = member
        job.size = max(job.size, own_rank + 1)
        job_of.append(job)
    roles = {role for role, _ in jobs}
    for job in jobs.values():
        if len(roles) == 1:
            job.size = max(job.size, run.layout.get("world", 0))
        job.is_size_stated = "world" in run.layout
        if len(jobs) == 1:
            job.size = max(job.size, run.highest_rank + 1)
        if len(jobs) == len(roles):
            job.size = max(job.size, max(run.missing_ranks.get(job.role, ()), default=0) + 1)
    return job_of


def _label(stated: str) -> str:
    """In the words of `parallel_group_info`, also for a device mesh's `mesh_pp` and for Megatron's names."""
    return _LABELS.get(stated.lower(), re.sub("^mesh_", "", stated))


def _shifted(ranks: Sequence[int], shift: int) -> Sequence[int]:
    if isinstance(ranks, range):
        return range(ranks.start + shift, ranks.stop + shift, ranks.step)
    return tuple(rank + shift for rank in ranks)
