"""Members whose time stands out from their peers'. All differences are natural logarithms of ratios."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mstxan.analysis import robust
from mstxan.analysis.findings.peers import Peers
from mstxan.analysis.findings.thresholds import (
    FEWEST_PEERS_FOR_ONE_STEP,
    FEWEST_STEPS,
    HEALTHY_SPREAD,
    PLAIN_EXCESS,
    critical_score,
)
from mstxan.model.table import Floats, Mask

HEALTHY_QUANTILE = 0.35
"""Below the median, so that the reference stays healthy when half of the peers are slow."""
_LEVEL_ERRORS = 2
"""A healthy level is measured within so many standard errors, 19 times in 20."""
_ONE_STEP_MARGIN = 2
"""One step cannot tell a level from noise, so it must differ by this many times as much."""
_MIDMEAN_ERROR = 1.1
"""The standard error of a midmean, over that of a mean."""


@dataclass(frozen=True)
class Fit:
    """values = usual × exp(level + residual)."""

    usual: Floats
    """By member and step: what a healthy peer took."""
    level: Floats
    """By member."""
    residual: Floats
    noise: float
    """The standard deviation of the residuals."""
    freedom: int
    """How many independent differences `noise` rests on."""

    @property
    def rise(self) -> Floats:
        return self.level[:, None] + self.residual

    @property
    def member_noise(self) -> Floats:
        """`noise`, or a member's own where that is far larger, as when most of its peers share their data."""
        own = robust.MAD_TO_DEVIATION * robust.median(np.abs(self.residual), axis=1)
        return np.where(own > robust.SPIKE * self.noise, own, self.noise)


def fit_peers(values: Floats, peers: Peers) -> Fit:
    """Splits values by member and step into the step's, the member's and the rest."""
    logs = robust.log(values)
    alone = peers.sizes == 1

    def step_effect(level: Floats) -> Floats:
        """A member without peers follows the steps of all others."""
        levelled = logs - level[:, None]
        effect = peers.median(levelled)
        return np.where(alone[:, None], robust.median(levelled), effect) if alone.any() else effect

    level = robust.midmean(logs - step_effect(robust.median(logs, axis=1)))
    step = step_effect(level)
    level = robust.midmean(logs - step)
    residual = logs - step - level[:, None]

    known = ~np.isnan(residual)
    groups = max(int((np.bincount(peers.label) > 1).sum()), 1)
    fitted = int(known.any(axis=1).sum()) + (int(known.any(axis=0).sum()) - 1) * groups
    freedom = max(int(known.sum()) - fitted, 0)
    noise = robust.deviation(residual) * math.sqrt(known.sum() / freedom) if freedom else 0.0

    healthy = _healthy_level(level, peers, error=noise / math.sqrt(logs.shape[1]))
    return Fit(np.exp(step + healthy[:, None]), level - healthy, residual, noise, freedom)


def _healthy_level(level: Floats, peers: Peers, error: float) -> Floats:
    """By member: the median level of those peers that are about as quick as the quick ones."""
    # Of three, the quickest may be the odd one out.
    quick = np.where(peers.sizes == 3, peers.median(level), peers.quantile(level, HEALTHY_QUANTILE))
    is_healthy = level <= quick + HEALTHY_SPREAD + _LEVEL_ERRORS * error
    return peers.median(np.where(is_healthy, level, np.nan))


def steadily_slow(fit: Fit, peers: Peers, least: float = HEALTHY_SPREAD) -> Mask:
    """By member: its level is beyond `least`, beyond noise, and beyond what its peers differ by."""
    members = int((~np.isnan(fit.level)).sum())
    if not fit.freedom:
        return _slow_in_one_step(fit, peers, least, members)
    steps = np.maximum((~np.isnan(fit.residual)).sum(axis=1), 1)
    others = np.maximum(peers.sizes - 1, 1)
    error = _MIDMEAN_ERROR * fit.member_noise * np.sqrt((1 + 1 / others) / steps)
    # The reference lies amid the healthy peers, so with many of them only half of their spread is above it.
    healthy_lead = least * (0.5 + 1 / np.maximum(peers.sizes, 2))
    threshold = np.maximum(least, healthy_lead + critical_score(members, fit.freedom) * error)
    # A few steps of a few ranks cannot reach the critical score, however plain the difference is in each.
    is_plain = (steps >= FEWEST_STEPS) & (robust.smallest(fit.rise, axis=1) > least + PLAIN_EXCESS)
    stands_out = (np.abs(fit.level) > threshold) | is_plain
    return _beyond_spread(fit.level, stands_out, critical_score(members))


def _slow_in_one_step(fit: Fit, peers: Peers, least: float, members: int) -> Mask:
    stands_out = (np.abs(fit.level) > _ONE_STEP_MARGIN * least) & (peers.sizes >= FEWEST_PEERS_FOR_ONE_STEP)
    freedom = members - int(stands_out.sum()) - len(peers.groups)
    return _beyond_spread(fit.level, stands_out, critical_score(members, freedom))


def _beyond_spread(level: Floats, stands_out: Mask, score: float) -> Mask:
    """Of those that stand out upwards, the ones that are not just the tail of the others' spread."""
    while stands_out.any():
        others = level[~stands_out]
        spread = np.sqrt(np.nan_to_num(robust.mean(others**2)))
        beyond = stands_out & (np.abs(level) > score * spread)
        if (beyond == stands_out).all():
            break
        stands_out = beyond
    slow: Mask = stands_out & (level > 0)
    return slow
