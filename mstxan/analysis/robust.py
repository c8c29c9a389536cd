"""Statistics that skip NaN, and give NaN without a warning when nothing is left."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mstxan.model.table import Floats

Numbers = NDArray[Any]

MAD_TO_DEVIATION = 1.4826
_MOST_SPIKES = 1 / 3
"""The share of the values that may be spikes."""
SPIKE = 3.5
"""Noise hardly ever lies more deviations from its median than this."""


def ratio(top: Numbers | float, bottom: Numbers | float) -> Floats:
    """NaN where `bottom` is not positive."""
    quotient: Floats = np.divide(top, np.where(np.greater(bottom, 0), bottom, np.nan))
    return quotient


def share(part: Numbers, whole: Numbers) -> Floats:
    """`ratio`, but 0 where that is unknown."""
    return np.nan_to_num(ratio(part, whole))


def factor(wanted: Numbers | float, value: Numbers) -> Floats:
    """What to multiply `value` by; 1 where that is unknown."""
    return np.nan_to_num(ratio(wanted, value), nan=1)


def log(values: Numbers) -> Floats:
    """NaN where the value is not positive."""
    logarithm: Floats = np.log(np.where(values > 0, values, np.nan))
    return logarithm


def first_known(best: Floats, *others: Floats) -> Floats:
    for other in others:
        best = np.where(np.isnan(best), other, best)
    return best


def mean(values: Numbers, axis: int | tuple[int, ...] | None = None) -> Floats:
    known = ~np.isnan(values)
    return ratio(np.where(known, values, 0).sum(axis), known.sum(axis))


def largest(values: Numbers, axis: int = 0) -> Floats:
    highest: Floats = np.fmax.reduce(values, axis, initial=np.nan)
    return highest


def smallest(values: Numbers, axis: int = 0) -> Floats:
    return -largest(-values, axis)


def quantile(values: Numbers, fraction: float, axis: int = 0) -> Floats:
    """The nearest value at or below the quantile, so that of two clusters it always falls in one."""
    ordered, count = _ordered(values, axis)
    return _at(ordered, ((count - 1) * fraction).astype(np.int64), axis)


def median(values: Numbers, axis: int = 0) -> Floats:
    ordered, count = _ordered(values, axis)
    return (_at(ordered, (count - 1) // 2, axis) + _at(ordered, count // 2, axis)) / 2


def _ordered(values: Numbers, axis: int) -> tuple[Floats, Numbers]:
    """Sorted with NaN last, and how many are known (at least 1)."""
    if not values.shape[axis]:
        values = np.expand_dims(largest(values, axis), axis)
    ordered = np.sort(values, axis).astype(float, copy=False)
    return ordered, np.maximum((~np.isnan(ordered)).sum(axis, keepdims=True), 1)


def _at(ordered: Floats, place: Numbers, axis: int) -> Floats:
    return np.take_along_axis(ordered, place, axis).squeeze(axis)


def midmean(values: Numbers) -> Floats:
    """Each row's mean without its highest and lowest quarter."""
    ordered, count = _ordered(values, axis=1)
    place = np.arange(ordered.shape[1])
    trimmed = (count + 1) // 4
    return mean(np.where((place >= trimmed) & (place < count - trimmed), ordered, np.nan), axis=1)


def deviation(values: Numbers) -> float:
    """The standard deviation of the bulk: spikes, even in a third of the values, are left out."""
    known = values[~np.isnan(values)]
    distance = np.abs(known - np.median(known)) if len(known) else known
    if np.count_nonzero(distance) <= _MOST_SPIKES * len(distance):
        return 0.0
    # A value that is itself the median of its rank or step says nothing of the scatter.
    rough = MAD_TO_DEVIATION * np.median(distance[distance > 0])
    return float(np.sqrt(np.mean(distance[distance <= SPIKE * rough] ** 2)))


def correlation(first: Numbers, second: Numbers) -> float:
    """Pearson's, over the pairs that are known; 0 when either side is constant."""
    known = ~np.isnan(first + second)
    x, y = (values[known] - mean(values[known]) for values in (first, second))
    return float(np.nan_to_num(ratio((x * y).sum(), np.sqrt((x * x).sum() * (y * y).sum()))))


def rank_correlation(first: Numbers, second: Numbers) -> float:
    """Spearman's, which a few spikes do not move."""
    known = ~np.isnan(first + second)
    return correlation(*(pd.Series(values[known]).rank().to_numpy() for values in (first, second)))
