"""The peers of gloo's sends and receives, which name none and need not end together.

A pipeline's schedule fixes which of a stage's messages go forward and which back. Each usual schedule is
tried. The right one receives nothing before it was sent, and best explains when the receives ended.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mstxan.analysis.matching.arrays import count_by
from mstxan.analysis.matching.lanes import CallArrays, Lanes, Rows
from mstxan.analysis.matching.membership import PIPELINE, CallGroup, JobRanks, Membership
from mstxan.analysis.matching.pairing import LaneComparison
from mstxan.analysis.matching.schedules import PipelineSchedule, schedules_for
from mstxan.model.calls import Operation
from mstxan.model.intervals import changes
from mstxan.model.table import MISSING, Ints

_LEAST_ROUTED = 0.5
"""The share of a stage's messages that a schedule must cover. A step that lost a record is not covered."""
_LEAST_PAIRED = 0.4
"""Of those, the share on each link that must pair up. A wrong schedule fails in nearly every step."""
_NO_ROWS = np.empty(0, np.int32)


@dataclass(frozen=True)
class MessageFit:
    paired: int
    delay: float
    """The mean time that a receive lasted once both ends were there."""
    offset: Ints
    """For each stage, how far its clock is ahead of the first one's."""
    uncertainty: float


@dataclass(frozen=True)
class Routing:
    """A peer for some of one pipeline's sends and receives."""

    group: int
    schedule: PipelineSchedule
    rows: Rows
    peer: Ints
    """A position within the group."""
    fit: MessageFit


@dataclass(frozen=True)
class _StageMessages:
    position: int
    sends: Rows
    receives: Rows


def route(calls: CallArrays, rows: Rows, membership: Membership) -> list[Routing]:
    """For each pipeline in which these sends and receives fit a schedule."""
    router = _Router(calls, rows, membership)
    known: set[int] = set()
    unplaced: dict[JobRanks, list[int]] = defaultdict(list)
    for member in np.unique(calls.member[rows]).tolist():
        pipeline = membership.pipeline_of(member)
        if pipeline is None:
            unplaced[membership.job_of[member]].append(member)
        else:
            known.add(pipeline)
    routings = router.all_of(sorted(known))
    for job, members in unplaced.items():
        listed = {index for member in members for index in membership.candidates(member)}
        # Without a list of groups, the pipelines may be any even cut of the job.
        cuts = _cuts(membership, job) if len(listed) == 1 else set()
        taken = set(job.members.values()) - set(members)
        for routing in sorted(router.all_of(sorted(listed | cuts)), key=lambda found: found.fit.delay):
            group = membership.groups[routing.group]
            if taken.isdisjoint(group.members):
                taken.update(group.members)
                routings.append(routing)
    return routings


def _cuts(membership: Membership, job: JobRanks) -> set[int]:
    cuts = []
    for depth in range(2, job.size):
        count, rest = divmod(job.size, depth)
        if not rest:
            cuts += [range(first, job.size, count) for first in range(count)]
            cuts += [range(first, first + depth) for first in range(0, job.size, depth)]
    return {membership.assumed(job, ranks, "") for ranks in cuts}


class _Router:
    def __init__(self, calls: CallArrays, rows: Rows, membership: Membership) -> None:
        self._calls, self._membership = calls, membership
        lanes = Lanes.of(calls, rows, calls.operation[rows])
        places = zip(lanes.member.tolist(), lanes.channel.tolist(), lanes.first, lanes.last, strict=True)
        self._rows = {(member, kind): lanes.rows[first : last + 1] for member, kind, first, last in places}

    def all_of(self, groups: Iterable[int]) -> list[Routing]:
        routings: list[Routing] = []
        for index in groups:
            group = self._membership.groups[index]
            stages = self._stages(group)
            if len(stages) < 2 or not all(len(stage.sends) + len(stage.receives) for stage in stages):
                continue
            # A job's pipelines run the same schedule.
            earlier = [found.schedule for found in routings[-1:] if found.schedule.depth == group.size]
            best = self._best(index, stages, earlier if group.label == PIPELINE else [])
            best = best or self._best(index, stages, self._schedules(stages[0], group.size))
            if best:
                routings.append(best)
        return routings

    def _stages(self, group: CallGroup) -> list[_StageMessages]:
        stages = []
        for position, rank in enumerate(group.ranks):
            if (member := group.job.members.get(rank)) is not None:
                sends = self._rows.get((member, Operation.SEND), _NO_ROWS)
                receives = self._rows.get((member, Operation.RECEIVE), _NO_ROWS)
                # Receives may be posted ahead, but each ends when its pass needs it.
                receives = receives[np.argsort(self._calls.end[receives], kind="stable")]
                stages.append(_StageMessages(position, sends, receives))
        return stages

    def _schedules(self, stage: _StageMessages, depth: int) -> Iterable[PipelineSchedule]:
        _, lengths = _step_runs(self._calls, max(stage.sends, stage.receives, key=len))
        counts, frequency = np.unique(lengths, return_counts=True)
        return schedules_for(depth, stage.position, int(counts[frequency == frequency.max()].max()))

    def _best(
        self, group: int, stages: Sequence[_StageMessages], schedules: Iterable[PipelineSchedule]
    ) -> Routing | None:
        tried = (self._routed(group, stages, schedule) for schedule in schedules)
        return min(filter(None, tried), key=lambda found: (-found.fit.paired, found.fit.delay), default=None)

    def _routed(
        self, group: int, stages: Sequence[_StageMessages], schedule: PipelineSchedule
    ) -> Routing | None:
        rows, peers, places = [], [], []
        for stage in stages:
            for own, pattern in zip(
                (stage.sends, stage.receives), schedule.peers(stage.position), strict=True
            ):
                peer = _repeated(self._calls, own, pattern)
                routed = peer >= 0
                if routed.sum() < _LEAST_ROUTED * len(own) or (len(pattern) and not len(own)):
                    return None
                rows.append(own[routed])
                peers.append(peer[routed])
                places.append(np.full(routed.sum(), stage.position))
        routed_rows, peer = np.concatenate(rows), np.concatenate(peers)
        messages = _Messages(self._calls.take(routed_rows), np.concatenate(places), peer, schedule.depth)
        fit = messages.best_fit()
        return Routing(group, schedule, routed_rows, peer, fit) if fit else None


class _Messages:
    """One pipeline's sends and receives, each with its stage and a proposed peer."""

    def __init__(self, calls: CallArrays, stage: Ints, peer: Ints, depth: int) -> None:
        self._calls, self._stage, self._depth = calls, stage, depth
        is_send = calls.operation == Operation.SEND
        link = np.where(is_send, stage * depth + peer, peer * depth + stage)
        self._lanes = Lanes.of(calls, calls.issued, link)
        self._own, self._other = self._lanes.with_references()

    def best_fit(self) -> MessageFit | None:
        """On the clocks as they are, unless more messages pair up with other offsets."""
        as_recorded = self._fit(np.zeros(self._depth, np.int64), 0.0)
        if as_recorded and as_recorded.paired == self._lanes.length[self._own].sum():
            return as_recorded
        step = self._calls.step
        # The ranks may number their steps differently.
        first_step = pd.Series(step).groupby(self._stage).transform("min").to_numpy()
        numberings = [step] if (first_step == first_step[0]).all() else [step, step - first_step]
        fits = [as_recorded, *(self._fit(*self._offsets(steps)) for steps in numberings)]
        return max(filter(None, fits), key=lambda fit: fit.paired, default=None)

    def _fit(self, offset: Ints, uncertainty: float) -> MessageFit | None:
        calls = self._shifted(offset)
        sends, receives = self._pairs(calls, causal=True)
        if not len(sends):
            return None
        both_there = np.maximum(calls.start[sends], calls.start[receives])
        delay = float(np.abs(calls.end[receives] - both_there).mean())
        return MessageFit(len(sends), delay, offset, uncertainty)

    def _offsets(self, steps: Ints) -> tuple[Ints, float]:
        """With these, the quickest message takes as long either way. That time is also their uncertainty."""
        calls, stage = self._calls, self._stage
        # Stages run the same step at about the same time, which is enough to pair their messages.
        middles = pd.Series(calls.start - calls.start.min()).groupby([steps, stage]).mean().unstack()
        rough = middles.sub(middles.iloc[:, 0], axis=0).median().reindex(range(self._depth)).fillna(0)
        sends, receives = self._pairs(self._shifted(rough.to_numpy().astype(np.int64)), causal=False)
        travel = pd.Series(calls.end[receives] - calls.start[sends])
        quickest = travel.groupby([stage[sends], stage[receives]]).min().to_dict()
        ahead, uncertainty = np.zeros(self._depth, np.int64), 0.0
        for later in range(1, self._depth):
            onward, back = quickest.get((later - 1, later), 0), quickest.get((later, later - 1))
            if back is None:
                ahead[later] = min(onward, 0)
            elif min(onward, back) < 0:
                ahead[later] = (onward - back) // 2
                uncertainty = max(uncertainty, (onward + back) / 2)
        return np.cumsum(ahead), uncertainty

    def _shifted(self, offset: Ints) -> CallArrays:
        ahead = offset[self._stage]
        return replace(self._calls, start=self._calls.start - ahead, end=self._calls.end - ahead)

    def _pairs(self, calls: CallArrays, causal: bool) -> tuple[Rows, Rows]:
        """The sends and their receives; none unless most pair up on every link."""
        if not len(self._own):
            return _NO_ROWS, _NO_ROWS
        comparison = LaneComparison(calls, self._lanes, self._own, self._other)
        partner = comparison.by_order_in_steps(causal)
        paired = count_by(comparison.link, partner >= 0, len(self._own))
        if (paired < _LEAST_PAIRED * self._lanes.length[self._own]).any():
            return _NO_ROWS, _NO_ROWS
        rows, others = comparison.rows_of(partner)
        is_send = calls.operation[rows] == Operation.SEND
        return np.where(is_send, rows, others), np.where(is_send, others, rows)


def _step_runs(calls: CallArrays, rows: Rows) -> tuple[Ints, Ints]:
    """The first index and the length of each step's rows."""
    first = np.flatnonzero(changes(calls.step[rows]))
    return first, np.diff(first, append=len(rows))


def _repeated(calls: CallArrays, rows: Rows, pattern: Ints) -> Ints:
    """The pattern laid over each step's rows. MISSING in a step whose rows it does not fill exactly."""
    if not len(pattern):
        return np.full(len(rows), MISSING)
    if (pattern == pattern[0]).all():
        return np.full(len(rows), pattern[0])
    first, length = _step_runs(calls, rows)
    index = np.arange(len(rows)) - np.repeat(first, length)
    is_filled = np.repeat(length % len(pattern) == 0, length)
    return np.where(is_filled, pattern[index % len(pattern)], MISSING)
