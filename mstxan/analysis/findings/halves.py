"""A step's work cut in two, roughly forward and backward. More data stretches both; a pause only one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mstxan.analysis.findings import robust
from mstxan.analysis.findings.workload import Workload
from mstxan.model.table import Floats

_LEAST_SHARE = 0.2


@dataclass(frozen=True)
class Halves:
    """By member and step: each half's relative change from what that member and that step usually take."""

    early: Floats
    late: Floats
    early_share: Floats


def split_work(load: Workload) -> Halves | None:
    """None when one marker holds nearly all the work."""
    grid = load.grid
    columns = np.flatnonzero(load.parts.compute)
    if len(columns) < 2:
        return None
    size = np.nan_to_num(load.peers.mean(load.column_means(grid.valid)[:, columns]))
    reached = np.nan_to_num(robust.ratio(size.cumsum(1), size.sum(1, keepdims=True)))
    cut = np.abs(reached - 0.45).argmin(1)[:, None]
    share = np.take_along_axis(reached, cut, 1)
    if not _LEAST_SHARE < robust.median(share[:, 0]) < 1 - _LEAST_SHARE:
        return None
    early = np.einsum("kms,mk->ms", grid.time[columns], (np.arange(len(columns)) <= cut).astype(np.float32))
    late = load.total(load.parts.compute) - early

    unexplained = grid.valid.copy()
    for found in load.found:
        lasting = (found.hit == grid.valid).all(1, keepdims=True)
        unexplained &= ~found.hit | lasting | (found.kind == "data_imbalance")

    def change(values: Floats) -> Floats:
        values = np.where(unexplained, values, np.nan)
        values = robust.ratio(values, robust.quantile(values, 0.5, 1)[:, None])
        usual = np.where(
            load.peers.sizes[:, None] > 1, load.peers.quantile(values, 0.5), robust.median(values)
        )
        return robust.ratio(values, usual) - 1

    return Halves(change(early), change(late), share)
