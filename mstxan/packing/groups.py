"""Samples put into batches or packs, and what computing them takes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mstxan.model.intervals import count_within
from mstxan.model.table import Floats, Ints
from mstxan.packing.bins import BestFit, next_fit


@dataclass(frozen=True)
class Groups:
    """Batches or packs in training order. Group g holds the samples `order[starts[g] : starts[g + 1]]`."""

    order: Ints
    lengths: Ints  # in that order
    starts: Ints
    computed: Ints  # tokens per group, padding included
    packed: bool

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts, append=len(self.order))

    @property
    def real(self) -> Ints:
        return np.add.reduceat(self.lengths, self.starts)

    @property
    def cost(self) -> float:
        return int(self.computed.sum()) / int(self.lengths.sum())

    @property
    def mean_sample_cost(self) -> float:
        """The mean over samples of padded length over own length. A pack's padding is shared by length."""
        if self.packed:
            return float(np.average(self.computed / self.real, weights=self.sizes))
        padded_lengths = np.repeat(self.computed // self.sizes, self.sizes)
        return float(np.mean(padded_lengths / self.lengths))

    def work(self, hidden_size: int) -> Floats:
        """Each group's arithmetic, in tokens through the linear layers.

        Per layer, a sequence of s tokens takes 24 s h² operations there and 4 s² h in attention.
        """
        if self.packed:
            squares = np.add.reduceat(np.square(self.lengths, dtype=np.float64), self.starts)
        else:
            squares = np.square(self.computed, dtype=np.float64) / self.sizes
        return np.asarray(self.computed + squares / (6 * hidden_size))

    def reordered(self, groups: Ints) -> Groups:
        sizes = self.sizes[groups]
        taken = np.repeat(self.starts[groups], sizes) + count_within(sizes)
        starts = np.cumsum(sizes) - sizes
        return Groups(self.order[taken], self.lengths[taken], starts, self.computed[groups], self.packed)


def longest_first(lengths: Ints) -> Ints:
    """Sample numbers by falling length; equal lengths stay in file order."""
    keys = lengths.max() - lengths
    # numpy sorts narrow integers by radix, in linear time.
    narrowest_type = np.min_scalar_type(int(keys.max()))
    return np.argsort(keys.astype(narrowest_type), kind="stable")


def batches(lengths: Ints, order: Ints, batch_size: int, pad_to: int | None = None) -> Groups:
    """Batches of the samples in `order`, each padded to its longest unless `pad_to` is given."""
    lengths = lengths[order]
    starts = np.arange(0, len(lengths), batch_size)
    widths = pad_to or np.maximum.reduceat(lengths, starts)
    sizes = np.diff(starts, append=len(lengths))
    return Groups(order, lengths, starts, computed=widths * sizes, packed=False)


def next_fit_packs(lengths: Ints, pack_length: int) -> Groups:
    starts = next_fit(lengths, pack_length)
    in_file_order = np.arange(len(lengths))
    return Groups(in_file_order, lengths, starts, computed=np.full(len(starts), pack_length), packed=True)


def best_fit_packs(lengths: Ints, pack_length: int) -> Groups:
    """Best-fit decreasing. The packs are shuffled, as nobody trains from the longest sample down."""
    distinct_lengths, counts = np.unique(lengths, return_counts=True)
    fit = BestFit(distinct_lengths, counts, pack_length)
    packs = shuffled(fit.packs)[fit.placements()]
    order = longest_first(lengths)[np.argsort(packs, kind="stable")]
    sizes = np.bincount(packs)
    starts = np.cumsum(sizes) - sizes
    return Groups(order, lengths[order], starts, np.full(fit.packs, pack_length), packed=True)


def shuffled(count: int) -> Ints:
    # RandomState's stream is frozen, so every version of numpy gives the same plan.
    return np.random.RandomState(0).permutation(count)
