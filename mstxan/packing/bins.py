"""Two ways of filling packs. No length may exceed the pack length."""

from __future__ import annotations

import math
from heapq import heappop, heappush

import numpy as np

from mstxan.model.intervals import count_within
from mstxan.model.table import Ints

_Run = tuple[int, int, int]
"""Neighbouring packs with equal room: that room, the first pack, and how many there are."""


def next_fit(lengths: Ints, pack_length: int) -> Ints:
    """The first sample of each pack, when a sample that does not fit opens a new one."""
    ends = np.cumsum(lengths)
    # For each sample, the first that would not fit into a pack which it opened. `data` gives Python ints.
    first_not_fitting = np.searchsorted(ends, ends - lengths + pack_length, side="right").data
    starts = []
    sample = 0
    while sample < len(lengths):
        starts.append(sample)
        sample = first_not_fitting[sample]
    return np.array(starts, np.int64)


class BestFit:
    """Best-fit decreasing over a histogram: `counts[i]` samples of length `sizes[i]`, sizes ascending.

    Neighbouring packs with the same contents are filled together, as a run, so the time depends on the
    number of distinct lengths and not on the number of samples.
    """

    def __init__(self, sizes: Ints, counts: Ints, pack_length: int) -> None:
        self.packs = 0
        self._pack_length = pack_length
        self._shortest = int(sizes[0])
        # Flat triples: a run's first pack, its number of packs, and the samples put into each.
        self._moves: list[int] = []
        # A run that becomes usable is tighter than all that already are, so a stack has the best fit on top.
        self._usable: list[_Run] = []
        # Runs with too little room for the current size. Their room is negated, so the roomiest comes first.
        self._too_tight: list[_Run] = []
        for size, count in zip(sizes[::-1].tolist(), counts[::-1].tolist(), strict=True):
            self._place(size, count)

    def _place(self, size: int, unplaced: int) -> None:
        while self._too_tight and -self._too_tight[0][0] >= size:
            negated_room, first, packs = heappop(self._too_tight)
            self._usable.append((-negated_room, first, packs))

        while unplaced:
            room, first, packs = self._usable.pop() if self._usable else self._open_packs(size, unplaced)
            # A pack stays the best fit until no more samples of this size go in.
            per_pack = min(room // size, unplaced)
            filled = min(packs, unplaced // per_pack)
            self._moves += first, filled, per_pack
            unplaced -= filled * per_pack

            if filled < packs:
                self._usable.append((room, first + filled, packs - filled))
            room_left = room - per_pack * size
            if room_left >= size:
                self._usable.append((room_left, first, filled))
            elif room_left >= self._shortest:
                heappush(self._too_tight, (-room_left, first, filled))

    def _open_packs(self, size: int, count: int) -> _Run:
        """Enough empty packs for `count` samples of this size."""
        first = self.packs
        needed = math.ceil(count / (self._pack_length // size))
        self.packs += needed
        return self._pack_length, first, needed

    def placements(self) -> Ints:
        """The pack of each sample, longest sample first."""
        first, packs, per_pack = np.array(self._moves, np.int64).reshape(-1, 3).T
        pack_numbers = np.repeat(first, packs) + count_within(packs)
        return np.repeat(pack_numbers, np.repeat(per_pack, packs))
