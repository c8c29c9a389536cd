"""Data-parallel steps: each rank takes the next batch or pack, and all wait for the slowest."""

from __future__ import annotations

import numpy as np

from mstxan.model.table import Floats, Ints
from mstxan.packing.groups import shuffled


def slowdown(work: Floats, ranks: int) -> float:
    """Time taken over the time with evenly shared work. Ranks left without work at the end do not count."""
    starts = np.arange(0, len(work), ranks)
    slowest = np.repeat(np.maximum.reduceat(work, starts), np.diff(starts, append=len(work)))
    return float(slowest.sum() / work.sum())


def balanced_order(work: Floats, ranks: int) -> Ints:
    """The order with the least slowdown: packs of like work share a step. The steps are shuffled."""
    heaviest_first = np.argsort(-work, kind="stable")
    steps, spare = divmod(len(work), ranks)
    cut = _short_step_start(work[heaviest_first], ranks) if spare else 0
    short = slice(cut, cut + spare)
    full = np.delete(heaviest_first, short).reshape(steps, ranks)
    return np.concatenate((full[shuffled(steps)].ravel(), heaviest_first[short]))


def _short_step_start(falling: Floats, ranks: int) -> int:
    """Where in the sorted work the one short step is best taken from."""
    spare = len(falling) % ranks
    leading = falling[::ranks]
    before = np.cumsum(leading) - leading
    after = np.append(np.cumsum(falling[spare::ranks][::-1])[::-1], 0)
    return int(np.argmin(ranks * (before + after) + spare * leading)) * ranks
