"""Averages that skip NaN, and give NaN without a warning when nothing is left."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mstxan.model.table import Floats, Mask

Numbers = NDArray[Any]

_MAD_TO_DEVIATION = 1.4826
_NINTH_DECILE = 1.2816
"""Of the standard normal distribution."""


def ratio(top: Numbers | float, bottom: Numbers | float) -> Floats:
    """NaN where `bottom` is not positive."""
    quotient: Floats = np.divide(top, np.where(np.greater(bottom, 0), bottom, np.nan))
    return quotient


def mean(values: Numbers, axis: int | None = None) -> Floats:
    known = ~np.isnan(values)
    return ratio(np.where(known, values, 0).sum(axis), known.sum(axis))


def quantile(values: Numbers, share: float, axis: int = 0) -> Floats:
    """The nearest value at or below the quantile, so that of two clusters it always falls in one."""
    if not values.shape[axis]:
        return np.full(np.delete(values.shape, axis), np.nan)
    ordered = np.sort(values, axis)
    last = np.maximum((~np.isnan(ordered)).sum(axis, keepdims=True) - 1, 0)
    return np.take_along_axis(ordered, (last * share).astype(np.int64), axis).squeeze(axis).astype(np.float64)


def median(values: Numbers, axis: int = 0) -> Floats:
    return (quantile(values, 0.5, axis) - quantile(-values, 0.5, axis)) / 2


def midmean(values: Numbers) -> Floats:
    """Each row's mean without its highest and lowest quarter."""
    ordered = np.sort(values, 1)
    count = (~np.isnan(ordered)).sum(1, keepdims=True)
    place, trimmed = np.arange(values.shape[1]), (count + 1) // 4
    return mean(np.where((place >= trimmed) & (place < count - trimmed), ordered, np.nan), 1)


def deviation(values: Numbers) -> float:
    """A standard deviation that a few spikes do not move, but a long upper tail does."""
    known = values[~np.isnan(values)]
    if not len(known):
        return 0.0
    middle, high = np.quantile(known, [0.5, 0.9])
    spread = _MAD_TO_DEVIATION * np.median(np.abs(known - middle))
    return float(max(spread, min((high - middle) / _NINTH_DECILE, 2 * spread)))


def correlation(first: Numbers, second: Numbers) -> float:
    """Of values that are already centred; 0 when either is constant."""
    known = ~np.isnan(first + second)
    x, y = first[known].astype(np.float64), second[known].astype(np.float64)
    return float(np.nan_to_num(ratio((x * y).sum(), np.sqrt((x * x).sum() * (y * y).sum()))))


def in_any_step(cells: Mask) -> Mask:
    """By member, of an array by member and step."""
    return np.asarray(cells.any(1))
