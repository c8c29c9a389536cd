"""Cost against real tokens per batch, as the batch size or the pack length grows."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mstxan.model.table import Ints
from mstxan.packing.bins import BestFit, next_fit
from mstxan.packing.groups import batches, longest_first

_TIMES_THE_CHOSEN_SETTING = 4
"""How far the curves go."""
_FEWEST_POINTS = 6


class CurvePoint(NamedTuple):
    strategy: str
    setting: int  # the batch size, or the pack length
    tokens_per_batch: float
    cost: float


def cost_curves(lengths: Ints, batch_size: int, pack_length: int) -> list[CurvePoint]:
    """Every strategy's curve, through the chosen setting and well beyond it, all on the same tokens."""
    real_tokens = int(lengths.sum())
    chosen_tokens = max(pack_length, batch_size * real_tokens // len(lengths))
    most_tokens = min(_TIMES_THE_CHOSEN_SETTING * chosen_tokens, real_tokens)
    return _batch_curves(lengths, batch_size, most_tokens) + _pack_curves(lengths, pack_length, most_tokens)


def _batch_curves(lengths: Ints, batch_size: int, most_tokens: int) -> list[CurvePoint]:
    samples, real_tokens = len(lengths), int(lengths.sum())
    largest_batch = math.ceil(most_tokens * samples / real_tokens)
    in_order = np.arange(samples)
    falling = lengths[longest_first(lengths)]
    worst_cost = int(lengths.max()) * samples / real_tokens

    worst, padding, by_length = [], [], []
    for size in _settings_to_try(1, largest_batch, batch_size):
        tokens = real_tokens / math.ceil(samples / size)
        worst.append(CurvePoint("worst", size, tokens, worst_cost))
        padding.append(CurvePoint("padding", size, tokens, batches(lengths, in_order, size).cost))
        by_length.append(CurvePoint("sorted", size, tokens, batches(falling, in_order, size).cost))
    return worst + padding + by_length


def _pack_curves(lengths: Ints, pack_length: int, most_tokens: int) -> list[CurvePoint]:
    real_tokens = int(lengths.sum())
    sizes, counts = np.unique(lengths, return_counts=True)

    def point(strategy: str, limit: int, packs: int) -> CurvePoint:
        return CurvePoint(strategy, limit, real_tokens / packs, packs * limit / real_tokens)

    limits = _settings_to_try(int(lengths.max()), most_tokens, pack_length)
    in_order = [point("next_fit", limit, len(next_fit(lengths, limit))) for limit in limits]
    best = [point("best_fit", limit, BestFit(sizes, counts, limit).packs) for limit in limits]
    return in_order + best


def _settings_to_try(least: int, most: int, chosen: int) -> list[int]:
    """`least`, `chosen`, and the powers of two up to `most`, with half steps where those are few."""
    powers = [2**exponent for exponent in range(most.bit_length()) if 2**exponent > least]
    settings = {least, chosen, *powers}
    if len(powers) < _FEWEST_POINTS:
        half_steps = [power * 3 // 4 for power in powers]
        settings.update(step for step in half_steps if step > least)
    return sorted(settings)
