"""Cost against real tokens per batch, as the batch size or the pack length grows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mstxan.model.table import Ints
from mstxan.packing.bins import BestFit, next_fit
from mstxan.packing.groups import batches, longest_first

_REACH = 4


class Point(NamedTuple):
    strategy: str
    setting: int  # the batch size, or the pack length
    tokens_per_batch: float
    cost: float


def cost_curves(lengths: Ints, batch_size: int, pack_length: int) -> list[Point]:
    """Every strategy's curve, through the chosen setting and well beyond it, all on the same tokens."""
    count, real, longest = len(lengths), int(lengths.sum()), int(lengths.max())
    widest = min(_REACH * max(pack_length, batch_size * real // count), real)
    points: list[Point] = []

    file_order, falling = np.arange(count), lengths[longest_first(lengths)]
    for size in _ladder(1, -(-widest * count // real), batch_size):
        tokens = real / -(-count // size)
        points += [
            Point("worst", size, tokens, longest * count / real),
            Point("padding", size, tokens, batches(lengths, file_order, size).cost),
            Point("sorted", size, tokens, batches(falling, file_order, size).cost),
        ]

    sizes, counts = np.unique(lengths, return_counts=True)
    for room in _ladder(longest, widest, pack_length):
        packs = {"next_fit": len(next_fit(lengths, room)), "best_fit": BestFit(sizes, counts, room).packs}
        points += [Point(name, room, real / used, used * room / real) for name, used in packs.items()]

    strategies = list(dict.fromkeys(point.strategy for point in points))
    return sorted(points, key=lambda point: strategies.index(point.strategy))


def _ladder(least: int, most: int, chosen: int) -> list[int]:
    """`least`, `chosen`, and the powers of two up to `most`, with half steps where those are few."""
    rungs = [1 << power for power in range(most.bit_length()) if 1 << power > least]
    if len(rungs) < 6:
        rungs += [rung * 3 // 4 for rung in rungs if rung * 3 // 4 > least]
    return sorted({least, chosen, *rungs})
