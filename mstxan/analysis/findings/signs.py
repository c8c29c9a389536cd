"""How a role's columns move against each other between ranks, and which of them look like waiting."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mstxan.analysis.findings import robust
from mstxan.analysis.findings.grid import Cube, Grid
from mstxan.analysis.findings.peers import Peers
from mstxan.model.table import Floats, Ints, Mask


@dataclass(frozen=True)
class Differences:
    """Each column's time less its mean among some ranks in the same step, by column, member and step."""

    gaps: Cube
    covariance: Floats
    freedom: int

    @classmethod
    def within(cls, values: Cube, valid: Mask, groups: Ints) -> Differences:
        order = np.argsort(groups, kind="stable")
        _, label, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        starts = np.cumsum(sizes) - sizes
        count = np.add.reduceat(valid[order].astype(np.float32), starts)
        gaps = values * valid
        gaps -= (np.add.reduceat(gaps[:, order], starts, 1) / np.maximum(count, 1))[:, label]
        gaps *= valid
        flat = gaps.reshape(len(gaps), -1)
        covariance = (flat @ flat.T).astype(np.float64) / max(valid.sum(), 1)
        return cls(gaps, covariance, int(np.maximum(count - 1, 0).sum()))

    def step_to_step(self, valid: Mask) -> Differences:
        """Without what lasts, which is one observation a member however many steps show it."""
        steps = valid.sum(1)
        lasting = self.gaps.sum(2) / np.sqrt(np.maximum(steps, 1))
        covariance = self.covariance - lasting @ lasting.T / max(steps.sum(), 1)
        covariance[np.diag_indices(len(covariance))] = np.diag(covariance).clip(0)
        return Differences(self.gaps, covariance, int(self.freedom * (1 - 1 / max(steps.max(), 1))))

    @property
    def variance(self) -> Floats:
        return np.diag(self.covariance)

    def significant(self, least: float) -> float:
        """A correlation of at least `least` that chance would hardly give."""
        return float(np.clip(2.5 / np.sqrt(max(self.freedom, 1)), least, 0.85))

    def against(self, pool: Mask) -> Floats:
        """Each column's correlation with the sum of the other columns in `pool`."""
        own = self.variance * pool
        shared = self.covariance[:, pool].sum(1) - own
        rest = self.covariance[np.ix_(pool, pool)].sum() - 2 * shared * pool - own
        return np.nan_to_num(robust.ratio(shared, np.sqrt((self.variance * rest).clip(0))))


class Signs:
    """By column. Sizes are shares of all marked time."""

    def __init__(self, grid: Grid, peers: Peers) -> None:
        self._grid, self._peers, self.valid = grid, peers, grid.valid
        values = grid.time[:, grid.valid]
        size = values.sum(1, np.float64) / max(grid.valid.sum(), 1)
        whole = max(size.sum(), 1.0)
        self.share: Floats = size / whole
        self.typical = np.nan_to_num(robust.quantile(values, 0.35, 1)) / whole
        self.among_peers = Differences.within(grid.time / np.float32(whole), grid.valid, peers.label)
        self.by_stage = _by_stage(grid, peers)
        self.swing = np.nan_to_num(robust.ratio(np.sqrt(self.among_peers.variance), self.share))
        self.idle_host = self._idle_host(size)
        self.follows_step = self._follows_step()

    @cached_property
    def bulk(self) -> Cube:
        """Differences from the peers' median without outliers, and 0 for the tiniest columns."""
        valid, chosen = self._grid.valid, self.share > 0.005
        gaps = np.where(valid, self.among_peers.gaps[chosen], np.nan)
        for group in self._peers.groups:
            gaps[:, group] -= robust.median(gaps[:, group], 1)[:, None]
        limit = 2 * robust.quantile(np.abs(gaps[:, valid]), 0.6, 1)[:, None, None]
        bulk = np.zeros_like(self.among_peers.gaps)
        bulk[chosen] = np.where(np.abs(gaps) < 3 * limit, gaps.clip(-limit, limit), 0)
        return bulk

    @cached_property
    def unevenness(self) -> Floats:
        """The logarithm of the highest stage's time over the lowest's, up to 2."""
        high = self.by_stage.max(1, initial=1)
        spread: Floats = np.log(high / np.maximum(self.by_stage.min(1, initial=np.inf), high / np.e**2))
        return spread.clip(0)

    @cached_property
    def skew(self) -> Floats:
        """Between -1 and 1. Culprits are few, so work has its outliers above and waiting has them below."""
        flat = self.among_peers.gaps.reshape(len(self.share), -1)
        third = np.einsum("kc,kc,kc->k", flat, flat, flat) / max(self._grid.valid.sum(), 1)
        return np.tanh(np.nan_to_num(robust.ratio(third, self.among_peers.variance**1.5)))

    def waitness(self) -> Floats:
        """Higher for the side of a cancelling pair that is the waiting."""
        spread, weight = np.sqrt(self.among_peers.variance), (self.share / 0.04).clip(0, 1)
        correlation = np.nan_to_num(robust.ratio(self.among_peers.covariance, np.outer(spread, spread)))
        # Waiting goes against every kind of work, while these go with each other.
        agreement = (correlation @ weight - weight) / np.maximum(weight.sum() - weight, 1)
        # Ranks wait for work that came before.
        later = np.append((self.share.cumsum() - self.share / 2)[:-1], 0).clip(0, 0.6)
        score: Floats = 2 * self.follows_step - self.skew - agreement + 1.2 * later + 1.5 * self.idle_host
        score += 0.5 * np.log(self.swing.clip(0.01, 1)) + 0.7 * self.unevenness
        return score

    def _idle_host(self, size: Floats) -> Mask:
        """Where the host launches next to nothing, or blocks, although elsewhere it runs ahead."""
        grid = self._grid
        launching = robust.ratio(
            robust.quantile(grid.host[:, grid.valid], 0.5, 1),
            robust.quantile(grid.time[:, grid.valid], 0.5, 1),
        )
        launching = np.where(
            np.isnan(launching), robust.ratio(robust.mean(grid.host[:, grid.valid], 1), size), launching
        )
        busy = grid.columns.streamed & (launching > 0.05) & (launching < 0.8)
        idle: Mask = grid.columns.streamed & ((launching < 0.02) | (launching > 0.95))
        return idle & bool(self.share[busy].sum() > 0.1)

    def _follows_step(self) -> Floats:
        """How much more than its share a column grows with the step: one late rank makes all others wait."""
        grid = self._grid
        steps = grid.valid.any(0)
        if steps.sum() < 4:
            return np.zeros(len(grid.time))
        by_step = np.einsum("kms,ms->ks", grid.time, grid.valid.astype(np.float32))[:, steps]
        by_step = by_step.astype(np.float64) / grid.valid.sum(0)[steps]
        whole = robust.median(np.where(grid.valid, grid.duration, np.nan))[steps]
        whole = by_step.sum(0) if np.isnan(whole).any() else whole
        change = whole - whole.mean()
        slope = robust.ratio(by_step @ change, change @ change + 1e-8 * whole @ whole)
        beyond: Floats = np.nan_to_num(slope - self.share).clip(-1, 1)
        return beyond * min(1, (int(steps.sum()) - 2) / 4)


def _by_stage(grid: Grid, peers: Peers) -> Floats:
    """By column and group of peers: a typical member's time. NaN-free; groups never judged take the mean."""
    by_member = robust.quantile(np.where(grid.valid, grid.time, np.nan), 0.5, 2)
    level = np.stack([robust.quantile(by_member[:, group], 0.5, 1) for group in peers.groups], 1)
    return np.nan_to_num(np.where(np.isnan(level), robust.mean(level, 1)[:, None], level))
