"""A column's work piece by piece: each span of its marker, split where a collective is issued.

Totals hide what differs between micro-batches or layers. An expert that is hot on another rank in each layer
leaves every rank's total the same.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mstxan.analysis import robust
from mstxan.analysis.findings import columns
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.schedule import Edit
from mstxan.model.intervals import changes, run_starts
from mstxan.model.table import Floats, Ints

_FRAGMENT = (0.05, 0.2)
"""A piece under about this share of its column's typical one comes and goes, so it joins the one before."""
_MOST_CELLS = 2_000_000


@dataclass(frozen=True)
class Pieces:
    column: int
    time: Floats
    """By member, step and the piece's place in the step; NaN where there is none."""
    rows: Ints
    """The column's segments."""
    place: Ints
    """For each of them, its place in a flattened `time`."""

    @property
    def count(self) -> int:
        return int(self.time.shape[2])

    def merged(self, count: int) -> Floats:
        """`time`, with neighbouring pieces added up so that `count` are left."""
        firsts = np.arange(count) * self.count // count
        sums: Floats = np.add.reduceat(np.nan_to_num(self.time), firsts, axis=2)
        return sums


def split_column(workload: Workload, column: int) -> Pieces:
    schedule = workload.schedule
    rows = np.flatnonzero(workload.columns.of_segment == column)
    cell = schedule.cell[rows]
    work = workload.segment_work[rows]

    issued = np.sort(schedule.calls.issued_at, kind="stable").searchsorted(rows, "right")
    is_new = changes(cell, workload.segments.span[rows], issued)
    piece = np.cumsum(is_new) - 1
    length = np.bincount(piece, work).astype(float)
    counts_as_new = is_new & (length > _longest_fragment(length))[piece]

    firsts = run_starts(cell)
    sizes = np.diff(firsts, append=len(rows))
    seen = np.cumsum(counts_as_new)
    order = (seen - np.repeat(seen[firsts] - counts_as_new[firsts], sizes) - 1).clip(min=0)
    own_count = np.maximum.reduceat(order, firsts) + 1
    count = min(int(np.bincount(own_count).argmax()), max(_MOST_CELLS // workload.present.size, 1))
    # A step with more or fewer pieces than most is stretched onto their places.
    place = cell * count + order * count // np.repeat(own_count, sizes)
    time = np.bincount(place, work, workload.present.size * count).reshape(*workload.present.shape, count)
    return Pieces(column, np.where(time > 0, time, np.nan), rows, place)


def _longest_fragment(length: Floats) -> float:
    """The limit lies in the widest gap between lengths, so that noise seldom takes a piece across it."""
    typical_length = (length**2).sum() / max(length.sum(), 1)
    bounds = typical_length * np.array(_FRAGMENT)
    lengths = np.unique(np.append(length.clip(*bounds), bounds))
    return float(lengths[robust.share(np.roll(lengths, -1), lengths).argmax()])


def reshaped(workload: Workload, targets: list[tuple[Pieces, Floats]]) -> Edit:
    """The edit that gives each column's pieces these times. Estimated work changes as the measured does."""
    factor = np.ones(len(workload.schedule.cell), np.float32)
    for pieces, target in targets:
        factor[pieces.rows] = robust.factor(target, pieces.time).ravel()[pieces.place]
    is_estimated = workload.columns.of_segment == columns.ESTIMATED
    if is_estimated.any():
        change = robust.factor(workload.after(Edit(work=factor)).work, workload.work)
        factor[is_estimated] = change.ravel()[workload.schedule.cell[is_estimated]]
    return Edit(work=factor)
