"""Two ways of filling packs. No length may exceed the pack length."""

from __future__ import annotations

from heapq import heappop, heappush

import numpy as np

from mstxan.model.table import Ints
from mstxan.packing.positions import count_within


def next_fit(lengths: Ints, pack_length: int) -> Ints:
    """The first sample of each pack, when a sample that does not fit opens a new one."""
    ends = np.cumsum(lengths)
    following = np.searchsorted(ends, ends - lengths + pack_length, side="right").data
    starts, sample, count = [], 0, len(lengths)
    while sample < count:
        starts.append(sample)
        sample = following[sample]
    return np.array(starts, np.int64)


class BestFit:
    """Best-fit decreasing over a histogram: `counts[i]` samples of length `sizes[i]`, sizes ascending.

    Neighbouring packs with the same contents are filled together, as a run, so the time depends on the
    number of distinct lengths and not on the number of samples.
    """

    def __init__(self, sizes: Ints, counts: Ints, pack_length: int) -> None:
        self.packs = 0
        self._moves: list[int] = []  # triples: first pack, packs, samples put in each
        # Runs as (room, first pack, packs). One that becomes usable is tighter than all that already are,
        # so a stack keeps the best fit on top.
        usable: list[tuple[int, int, int]] = []
        too_tight: list[tuple[int, int, int]] = []  # a heap, with the room negated
        shortest = int(sizes[0])
        for size, left in zip(sizes[::-1].tolist(), counts[::-1].tolist(), strict=True):
            while too_tight and -too_tight[0][0] >= size:
                room, first, packs = heappop(too_tight)
                usable.append((-room, first, packs))
            while left:
                if usable:
                    room, first, packs = usable.pop()
                else:
                    room, first, packs = pack_length, self.packs, -(-left // (pack_length // size))
                    self.packs += packs
                # A pack stays the best fit until no more samples of this size go in.
                each = min(room // size, left)
                filled = min(packs, left // each)
                self._moves += first, filled, each
                left -= filled * each
                if filled < packs:
                    usable.append((room, first + filled, packs - filled))
                room -= each * size
                if room >= size:
                    usable.append((room, first, filled))
                elif room >= shortest:
                    heappush(too_tight, (-room, first, filled))

    def placements(self) -> Ints:
        """The pack of each sample, longest sample first."""
        first, packs, each = np.array(self._moves, np.int64).reshape(-1, 3).T
        return np.repeat(np.repeat(first, packs) + count_within(packs), np.repeat(each, packs))
