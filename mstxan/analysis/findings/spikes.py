"""Delays that strike one marker of one member in one step."""

from __future__ import annotations

import numpy as np

from mstxan.analysis import robust
from mstxan.analysis.findings import columns
from mstxan.analysis.findings.thresholds import FEWEST_STEPS, HEALTHY_SPREAD, critical_score
from mstxan.analysis.findings.workload import Workload
from mstxan.model.table import Floats, Mask

LEAST_SPIKE = 1.5 * HEALTHY_SPREAD
"""Of a step's work. Any host's scheduler causes shorter ones."""
LEAST_COMMON_SPIKE = 0.5
"""The same, if most ranks share it: they all feel shorter hiccups of the machine, storage or network."""
_APART = 2.0
"""Real noise has a long tail. Spikes count only if the least of them is so many times the rest's largest."""
_STEADYING = 0.25
"""Of a step's work. Added to both sides of a pace, so that a sliver of other work cannot sway it."""


def find_spikes(workload: Workload) -> Floats:
    """By column, member and step: the length of the spike, or 0."""
    spikes = np.zeros_like(workload.time)
    if workload.steps < FEWEST_STEPS:
        return spikes
    ranges = robust.largest(workload.time, axis=2) - robust.smallest(workload.time, axis=2)
    may_spike = robust.largest(ranges, axis=1) > LEAST_SPIKE * workload.typical_work
    may_spike[[columns.BLOCKED, columns.ESTIMATED, columns.GARBAGE_COLLECTION]] = False
    if not may_spike.any():
        return spikes

    time = workload.time[may_spike]
    other = workload.work - time * (np.flatnonzero(may_spike) != columns.INPUT)[:, None, None]
    usual, usual_other = (robust.quantile(values, 0.5, axis=2)[:, :, None] for values in (time, other))
    # More data slows all work, so a marker is held against the pace of the member's other work in that step.
    steadying = _STEADYING * workload.typical_work
    excess = time - usual * (other + steadying) / (usual_other + steadying)
    is_shared = (other - usual_other) * usual > (time - usual) * usual_other / 2

    noise = np.array([robust.deviation(values) for values in excess])
    critical = critical_score(excess.size, freedom=excess[0].size - len(excess[0]))
    # A spike as long as a whole step's work needs no test, which a few steps could not pass anyway.
    least = np.clip(critical * noise, LEAST_SPIKE * workload.typical_work, workload.typical_work)
    score = np.nan_to_num(excess) / least[:, None, None] * ~is_shared
    worst = score.max(axis=0)
    spikes[may_spike] = np.where(score >= worst[stands_apart(worst)].min(initial=np.inf), excess, 0)
    return spikes


def stands_apart(score: Floats) -> Mask:
    """The scores above 1 that a clear gap parts from all others, which must be the majority."""
    ordered = np.sort(score, axis=None)[::-1][: score.size // 2 + 1]
    above_gap = np.flatnonzero((ordered[:-1] > 1) & (ordered[:-1] > _APART * ordered[1:]))
    if not len(above_gap):
        return np.zeros(score.shape, bool)
    apart: Mask = score >= ordered[above_gap[-1]]
    return apart
