"""Small operations on arrays whose rows come in sets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mstxan.model.intervals import changes
from mstxan.model.table import Floats, Ints, Mask

ROWS_PER_BATCH = 200_000
"""Keeps a batch's temporary arrays small, while numpy's cost per call stays negligible."""


def expanded(lengths: Ints) -> tuple[Ints, Ints]:
    """For sets of these lengths laid end to end: each row's set, and its place within the set."""
    owner = np.repeat(np.arange(len(lengths)), lengths)
    firsts = np.cumsum(lengths) - lengths
    return owner, np.arange(len(owner)) - firsts[owner]


def batches(sizes: Ints) -> Iterator[slice]:
    """Runs of consecutive sets that hold about ROWS_PER_BATCH rows."""
    batch = (np.cumsum(sizes) - sizes) // ROWS_PER_BATCH
    firsts = np.flatnonzero(changes(batch)).tolist()
    return map(slice, firsts, [*firsts[1:], len(sizes)])


def numbered(*keys: NDArray[Any]) -> Ints:
    """A number from 0 for each distinct combination of the keys."""
    code = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        own, distinct = pd.factorize(key)
        code = pd.factorize(code * len(distinct) + own)[0]
    return code


def sums_by_key(wanted: Sequence[Ints], keys: Sequence[Ints], *values: Floats) -> list[Floats]:
    """For each row of the `wanted` keys, the sums of `values` over the rows that have its keys."""
    code = numbered(*map(np.append, wanted, keys))
    wanted_code, row_code = np.split(code, [len(wanted[0])])
    return [np.bincount(row_code, column, len(code))[wanted_code].astype(float) for column in values]


def stable_order(codes: NDArray[Any]) -> Ints:
    """Sorts non-negative codes in linear time, which numpy does only for keys of 16 bits."""
    order = np.argsort(codes.astype(np.uint16), kind="stable")
    for shift in range(16, int(codes.max(initial=0)).bit_length(), 16):
        order = order[np.argsort((codes[order] >> shift).astype(np.uint16), kind="stable")]
    return order


def ordinals(codes: Ints) -> Ints:
    """For each row, how many earlier rows have its code."""
    ordinal = np.empty(len(codes), np.int64)
    ordinal[stable_order(codes)] = expanded(np.bincount(codes))[1]
    return ordinal


def count_by(owner: NDArray[Any], chosen: Mask, size: int) -> Ints:
    return np.bincount(owner[chosen], minlength=size)


def mean_by(owner: NDArray[Any], values: NDArray[Any], size: int) -> Floats:
    """0 for a set without rows."""
    count = np.bincount(owner, minlength=size)
    mean: Floats = np.bincount(owner, values, size) / count.clip(min=1)
    return mean


def is_least(owner: Ints, values: NDArray[Any], size: int) -> Mask:
    """Marks one row in each set: the first that has the set's least value."""
    least = np.full(size, values.max(initial=0), values.dtype)
    np.minimum.at(least, owner, values)
    tied = np.flatnonzero(values == least[owner])
    first = np.full(size, len(owner))
    np.minimum.at(first, owner[tied], tied)
    chosen = np.zeros(len(owner), bool)
    chosen[first[first < len(owner)]] = True
    return chosen


def row_quantile(values: NDArray[Any], counted: Mask, share: float = 0.5) -> Floats:
    """Each row's quantile over its counted cells, or NaN if it has none."""
    ordered = np.sort(np.where(counted, values, np.nan), axis=1)
    place = (counted.sum(axis=1) - 1).clip(min=0) * share
    rows = np.arange(len(values))
    below, above = ordered[rows, np.floor(place).astype(int)], ordered[rows, np.ceil(place).astype(int)]
    middle: Floats = (below + above) / 2
    return middle


class Components:
    """Which of some numbered things are joined, directly or through others."""

    def __init__(self, size: int) -> None:
        self._parent = list(range(size))

    def root(self, item: int) -> int:
        parent = self._parent
        while parent[item] != item:
            parent[item] = parent[parent[item]]
            item = parent[item]
        return item

    def join(self, one: int, other: int) -> bool:
        """Whether they were apart until now. The lower root stays a root."""
        lower, higher = sorted((self.root(one), self.root(other)))
        self._parent[higher] = lower
        return lower != higher

    def roots(self) -> Ints:
        return np.array([self.root(item) for item in range(len(self._parent))], np.int64)

    def copy(self) -> Components:
        twin = Components(0)
        twin._parent = self._parent.copy()
        return twin
