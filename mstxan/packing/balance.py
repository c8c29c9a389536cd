"""Data-parallel steps: each rank takes the next batch or pack, and all wait for the slowest."""

from __future__ import annotations

import numpy as np

from mstxan.model.table import Floats, Ints
from mstxan.packing.groups import shuffled


def slowdown(work: Floats, ranks: int) -> float:
    """Time taken over the time with evenly shared work. Ranks that the last step leaves idle wait too."""
    step_starts = np.arange(0, len(work), ranks)
    time_taken = np.maximum.reduceat(work, step_starts).sum()
    even_share = work.sum() / ranks
    return float(time_taken / even_share)


def balanced_order(work: Floats, ranks: int) -> Ints:
    """The order with the least slowdown: packs of like work share a step, and the steps are shuffled.

    The lightest packs make up a last step that is not full.
    """
    heaviest_first = np.argsort(-work, kind="stable")
    full_steps = len(work) // ranks
    in_full_steps, in_last_step = np.split(heaviest_first, [full_steps * ranks])
    steps = in_full_steps.reshape(full_steps, ranks)[shuffled(full_steps)]
    return np.concatenate((steps.ravel(), in_last_step))
