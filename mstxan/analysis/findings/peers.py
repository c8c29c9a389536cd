"""Which members do the same work, and so may be compared."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mstxan.analysis.findings import robust
from mstxan.analysis.findings.grid import Grid
from mstxan.model.run import Run
from mstxan.model.table import Floats, Ints

_MOST_INFERRED = 64
_TELLING = 0.01
"""A marker tells stages apart if it takes this share of a member's time."""


@dataclass(frozen=True)
class Peers:
    label: Ints
    """By member: its place in `groups`."""
    groups: list[Ints]
    stages: list[int]
    """By group; -1 if not stated."""
    inferred: bool
    partitions: dict[str, Ints]
    """By label (`tp`, `dp`, …) and member: its communication group, or -1."""

    def neighbourhoods(self) -> Iterator[Ints]:
        """The ways to split members into smaller groups that wait for each other."""
        for label, groups in self.partitions.items():
            count = len(np.unique(groups))
            is_new = label == "pp" or count > len(self.groups)
            if label in ("tp", "dp", "dp_cp", "cp", "ep", "pp") and is_new and count < len(groups):
                yield groups

    @property
    def sizes(self) -> Ints:
        """By member."""
        return np.bincount(self.label)[self.label]

    def quantile(self, values: robust.Numbers, share: float) -> Floats:
        """For each member, that quantile of its group along the first axis."""
        return np.stack([robust.quantile(values[group], share) for group in self.groups])[self.label]

    def median(self, values: robust.Numbers) -> Floats:
        return (self.quantile(values, 0.5) - self.quantile(-values, 0.5)) / 2

    def mean(self, values: robust.Numbers) -> Floats:
        return np.stack([robust.mean(values[group], 0) for group in self.groups])[self.label]


def find_peers(run: Run, grid: Grid) -> Peers:
    stage = grid.members["stage"].to_numpy(np.int64)
    stated = bool((stage >= 0).any())
    keys = stage if stated else _by_markers(grid)
    _, first, label = np.unique(keys, return_index=True, return_inverse=True)
    groups = np.split(np.argsort(label, kind="stable"), np.cumsum(np.bincount(label))[:-1])
    return Peers(
        label,
        groups,
        stage[first].tolist(),
        not stated and len(groups) > 1,
        _partitions(run, grid, label, groups),
    )


def _partitions(run: Run, grid: Grid, stage: Ints, stages: list[Ints]) -> dict[str, Ints]:
    """As stated, else in Megatron's order."""
    partitions = {}
    tp = max(run.layout.get("tp", 1), 1)
    ranks = grid.members["rank"].to_numpy(np.int64)
    if run.layout and run.layout.get("cp", 1) == run.layout.get("ep", 1) == 1:
        partitions = {"tp": ranks // tp, "dp": stage * tp + ranks % tp}
    elif not run.layout and (grid.members["stage"] >= 0).all():
        # CSVs give only stages, and each data-parallel group lies within one.
        partitions = {"dp": stage}
    if len(stages) > 1 and len({len(group) for group in stages}) == 1:
        partitions["pp"] = np.argsort(np.concatenate(stages)) % len(stages[0])
    labels, members = run.groups["label"].to_numpy(object), run.groups["member"].to_numpy(np.int64)
    peers = pd.factorize(run.groups["peers"])[0]
    for label in pd.unique(labels):
        codes = np.full(len(run.members), -1)
        codes[members[labels == label]] = peers[labels == label]
        partitions[str(label)] = codes[grid.members.index]
    return partitions


def _by_markers(grid: Grid) -> Ints:
    """Without a stated layout, ranks that make the same calls in every step are taken for one stage."""
    alike = np.zeros(len(grid.members), np.int64)
    judged = grid.valid.any(1)
    if judged.sum() < 2:
        return alike
    valid = grid.valid[judged]
    calls = grid.calls[:, judged]
    most, least = np.where(valid, calls, 0).max(2), np.where(valid, calls, np.inf).min(2)
    time = (grid.time[:, judged] * valid).sum(2)
    telling = (time > _TELLING * time.sum(0)).any(1)
    steady = (most == least).all(1, keepdims=True) & (valid.sum(1).min() > 1)
    signature = np.where(steady, most, 2 * ((calls > 0) & valid).sum(2) > valid.sum(1))
    signature = signature[telling & (signature.min(1) < signature.max(1))]
    if not len(signature):
        return alike
    _, first, label = np.unique(signature.T, axis=0, return_index=True, return_inverse=True)
    kinds = first[label.ravel()]
    sizes = np.bincount(label.ravel())
    runs = np.diff(np.flatnonzero(np.diff(kinds, prepend=-1, append=-1)))
    # The first and last stages stand out from those between, and so show the size of them all.
    if len(runs) == 3 and runs[0] == runs[2] and not runs[1] % runs[0] and (runs[0] > 1 or len(sizes) == 3):
        kinds = np.arange(len(kinds)) // runs[0]
    # One rank with a marker more or fewer, such as rank 0 logging, is no stage.
    elif (len(sizes) == 2 and sizes.min() == 1) or (sizes % sizes.min()).any():
        return alike
    if len(np.unique(kinds)) <= _MOST_INFERRED:
        alike[judged] = kinds
    return alike
