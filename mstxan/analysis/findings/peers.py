"""Which members do the same work, and so may be compared."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mstxan.analysis import robust
from mstxan.analysis.findings.thresholds import LEAST_COST
from mstxan.analysis.replay.judged_steps import JudgedSteps
from mstxan.model.calls import Operation
from mstxan.model.run import Run
from mstxan.model.table import MISSING, Floats, Ints

_MOST_INFERRED = 64
"""No pipeline has more stages; more kinds of rank than this come from something else."""
_MOST_COUNTS = 5_000_000
"""Markers times members. Beyond it, names differ from rank to rank and tell nothing of stages."""


@dataclass(frozen=True)
class Peers:
    label: Ints
    """By member: its place in `groups`."""
    inferred: bool = False
    """The stages were not stated, but guessed from the markers."""

    @classmethod
    def of(cls, keys: Ints, inferred: bool = False) -> Peers:
        return cls(np.unique(keys, return_inverse=True)[1], inferred)

    @cached_property
    def groups(self) -> list[Ints]:
        return np.split(np.argsort(self.label, kind="stable"), np.cumsum(np.bincount(self.label))[:-1])

    @cached_property
    def sizes(self) -> Ints:
        """By member."""
        return np.bincount(self.label)[self.label]

    def by_group(self, values: Floats, statistic: Callable[[Floats], Floats]) -> Floats:
        """The statistic of each group's rows."""
        return np.stack([statistic(values[group]) for group in self.groups])

    def quantile(self, values: Floats, share: float) -> Floats:
        """For each member, that quantile of its group along the first axis. The others are alike."""
        return self.by_group(values, lambda rows: robust.quantile(rows, share))[self.label]

    def median(self, values: Floats) -> Floats:
        return self.by_group(values, robust.median)[self.label]

    def mean(self, values: Floats) -> Floats:
        return self.by_group(values, lambda rows: robust.mean(rows, axis=0))[self.label]

    def smallest(self, values: Floats) -> Floats:
        return -self.largest(-values)

    def largest(self, values: Floats) -> Floats:
        return self.by_group(values, robust.largest)[self.label]


def find_peers(run: Run, judged: JudgedSteps) -> Peers:
    """A member's peers share its pipeline stage."""
    stage = judged.members["stage"].to_numpy(np.int64)
    if (stage >= 0).any():
        return Peers.of(stage)
    operations = run.calls["operation"].to_numpy()
    if len(operations) and not (operations >= Operation.SEND).any():
        # Calls were recorded, and no stage would do without sending or receiving.
        return Peers.of(stage)
    stage = _stages_by_markers(run, judged)
    return Peers.of(stage, inferred=bool(stage.any()))


def partitions(run: Run, judged: JudgedSteps, peers: Peers) -> list[Ints]:
    """The ways to group members that may wait for each other, widest first."""
    replica = judged.members["replica"].to_numpy(np.int64)
    found = [replica, replica * len(peers.groups) + peers.label]
    for _, groups in run.groups.groupby("label", sort=False):
        group = np.arange(len(run.members)) + len(groups)
        group[groups["member"].to_numpy(np.int64)] = pd.factorize(groups["peers"])[0]
        found.append(group[judged.members.index])
    distinct = {tuple(pd.factorize(group)[0].tolist()) for group in found}
    shared = [np.array(group) for group in distinct if max(group) + 1 < len(group)]
    return sorted(shared, key=lambda group: (group.max(), group.tolist()))


def _stages_by_markers(run: Run, judged: JudgedSteps) -> Ints:
    """Members that make the same calls are taken for one stage. All are 0 if that shows no pipeline."""
    stage = np.zeros(len(judged.members), np.int64)
    has_steps = np.flatnonzero(judged.present.any(axis=1))
    signature = _calls_per_step(run, judged)[:, has_steps]
    signature = signature[signature.min(axis=1) < signature.max(axis=1)]
    if not len(signature):
        return stage
    kind = np.unique(signature.T, axis=0, return_inverse=True)[1].ravel()
    runs = np.diff(np.flatnonzero(np.diff(kind, prepend=MISSING, append=MISSING)))
    # Stages are equal runs of ranks. The middle ones look alike, so the first shows the size of them all.
    size = runs[0]
    is_pipeline = runs[-1] == size and not (runs % size).any()
    # With few ranks to a stage, ends that look alike are more likely ranks with a task of their own.
    is_pipeline = is_pipeline and (len(runs) == kind.max() + 1 or (len(runs) == 3 and size > 1))
    # One rank with a marker more or fewer, such as rank 0 logging, is no stage.
    is_one_odd_rank = len(runs) == 2 and size == 1
    if is_pipeline and not is_one_odd_rank and len(kind) // size <= _MOST_INFERRED:
        stage[has_steps] = np.arange(len(kind)) // size
    return stage


def _calls_per_step(run: Run, judged: JudgedSteps) -> Floats:
    """By marker that takes time, and member. Where the count varies, only whether most steps have it."""
    members = len(judged.members)
    if members * len(run.markers) > _MOST_COUNTS:
        return np.zeros((0, members))
    rows, member, _ = judged.locate(run.totals)
    name, names = pd.factorize(run.markers["name"])
    key = name[run.totals["marker"].to_numpy()[rows]] * members + member

    def per_step(values: Floats) -> Floats:
        sums = np.bincount(key, np.nan_to_num(values[rows]), len(names) * members).reshape(-1, members)
        mean: Floats = sums / np.maximum(judged.present.sum(axis=1), 1)
        return mean

    time = per_step(np.fmax(run.totals["device"].to_numpy(float), run.totals["framework"].to_numpy(float)))
    takes_time = time.max(axis=1) > LEAST_COST * time.max(initial=0)
    calls = per_step(run.totals["calls"].to_numpy(float))[takes_time]
    is_steady = (calls % 1 == 0).all(axis=1, keepdims=True) & (judged.present.shape[1] > 1)
    signature: Floats = np.where(is_steady, calls, calls > 0.5)
    return signature
