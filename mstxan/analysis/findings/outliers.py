"""Members whose time stands out from their peers'. All differences are natural logarithms of ratios."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mstxan.analysis.findings import robust
from mstxan.analysis.findings.peers import Peers
from mstxan.model.table import Floats, Ints, Mask

HEALTHY_SPREAD = 0.04
_LEAST_EFFECT = 0.08
_LEAST_EFFECT_IN_FEW_STEPS = {1: 0.2, 2: 0.12, 3: 0.095}
_LEAST_SPIKE = 0.09
_HEALTHY_QUANTILE = 0.35
"""Below the median, so that the reference stays healthy when half of the ranks are slow."""


@dataclass(frozen=True)
class Fit:
    """values = usual × exp(level + residual)."""

    usual: Floats
    """By member and step: what a healthy peer took."""
    level: Floats
    """By member."""
    residual: Floats
    noise: float
    freedom: int
    """How many independent differences `noise` rests on."""

    @property
    def rise(self) -> Floats:
        return self.level[:, None] + self.residual

    @property
    def spike(self) -> float:
        """The residual that noise reaches in hardly any job of this size."""
        return max(_LEAST_SPIKE, (_extreme(self.residual.size) + 1.2) * self.noise)


def fit_peers(values: Floats, peers: Peers) -> Fit:
    logs = np.log(np.where(values > 0, values, np.nan))
    alone = (peers.sizes == 1)[:, None]

    def by_step(rows: Floats) -> Floats:
        return np.where(alone, robust.median(rows), peers.median(rows))

    level = robust.midmean(logs - by_step(logs - robust.median(logs, 1)[:, None]))
    step = by_step(logs - level[:, None])
    level = robust.midmean(logs - step)
    residual = logs - step - level[:, None]

    known = ~np.isnan(residual)
    members, steps = int(known.any(1).sum()), int(known.any(0).sum())
    groups = max(len(np.unique(peers.label[known.any(1) & ~alone[:, 0]])), 1)
    freedom = max(int(known.sum()) - members - (steps - 1) * groups, 0)
    noise = robust.deviation(residual) * math.sqrt(known.sum() / freedom) if freedom else 0.0

    share = np.where(peers.sizes == 3, 0.5, _HEALTHY_QUANTILE)
    low = np.where(share == 0.5, peers.quantile(level, 0.5), peers.quantile(level, _HEALTHY_QUANTILE))
    reach = HEALTHY_SPREAD + 2 * noise / math.sqrt(max(steps, 1))
    healthy = peers.median(np.where(level <= low + reach, level, np.nan))
    return Fit(np.exp(step + healthy[:, None]), level - healthy, residual, noise, freedom)


def least_effect(fit: Fit, sizes: Ints, candidates: int, averaged: Ints | int = 1) -> Floats:
    """By member: the level that neither healthy cards nor noise explain, among `sizes` peers."""
    steps = np.maximum((~np.isnan(fit.residual)).sum(1), 1)
    others = np.maximum(sizes - 1, 1)
    # Wide scatter is uneven data, whose tail is longer than noise's and is poorly known from few steps.
    score = _extreme(candidates) + 0.5 + float(np.clip((fit.noise - 0.035) / 0.04, 0, 0.8))
    score *= 1 + score**2 / (3 * max(fit.freedom, 1))
    error = 1.1 * fit.noise * np.sqrt((1 + 1 / others) / (steps * averaged))
    least: Floats = np.maximum(_LEAST_EFFECT + 0.015 / others, HEALTHY_SPREAD + score * error)
    for count, effect in _LEAST_EFFECT_IN_FEW_STEPS.items():
        least = np.where(steps == count, np.maximum(least, effect), least)
    if not fit.freedom:
        # One step gives no measure of noise but the peers' own scatter.
        scatter = robust.deviation(np.minimum(fit.level, -fit.level) * np.resize([1, -1], len(fit.level)))
        least = np.where(sizes * averaged >= 4, np.maximum(least, min(score, 6) * scatter), np.inf)
    return least


def slow_cells(fit: Fit, peers: Peers, hosts: Ints) -> tuple[Mask, Floats]:
    """The cells of members that are slow always or again and again, and by how much."""
    least = least_effect(fit, peers.sizes, len(fit.level))
    known = ~np.isnan(fit.residual)
    always = (fit.level > least) & ((fit.rise > fit.level[:, None] / 3).sum(1) >= 0.75 * known.sum(1))
    if always.any():
        # A host's other ranks need less proof once a good part of it is slow.
        count = np.bincount(hosts, always)
        usual = robust.ratio(np.bincount(hosts, np.where(always, fit.level, 0)), count)[hosts]
        mostly = (count >= np.maximum(np.bincount(hosts) / 4, 2))[hosts]
        always |= mostly & (fit.level > np.maximum(usual / 2, 1.25 * HEALTHY_SPREAD))
    spikes = (fit.rise - np.minimum(fit.level, HEALTHY_SPREAD)[:, None] > fit.spike) & ~always[:, None]
    spikes &= _recurring(spikes, known)[:, None]
    steady = np.where(fit.residual > fit.spike, fit.rise, fit.level[:, None])
    return (always[:, None] & known) | spikes, np.where(spikes, fit.rise, steady)


def _recurring(spikes: Mask, known: Mask) -> Mask:
    """The members that have nearly all spikes, if chance would hardly deal them out so."""
    counts = spikes.sum(1)
    often: Mask = counts >= 3
    few, members, hits = int(often.sum()), int(known.any(1).sum()), int(counts[often].sum())
    if not few or 2 * few > members or hits < 0.8 * counts.sum():
        return np.zeros_like(often)
    steps = int(spikes[often].any(0).sum())
    if hits >= 0.7 * few * steps:
        return often & ((few / members) ** (steps - 1) < 0.13)
    ways = math.log(math.comb(members, few)) + math.log(math.comb(int(counts.sum()), hits))
    return often & (ways + hits * math.log(few / members) < math.log(0.01))


def _extreme(count: int) -> float:
    """About the largest of `count` standard normal values."""
    return math.sqrt(2 * math.log(max(count, 2)))
