"""slow_device, slow_host and slow_rank: the same ranks work longer than their peers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mstxan.analysis import robust
from mstxan.analysis.findings import charts, columns
from mstxan.analysis.findings.cause import Cause, members_of, steps_in, whole_hosts
from mstxan.analysis.findings.causes.late_input import usual_input
from mstxan.analysis.findings.causes.pauses import stall
from mstxan.analysis.findings.causes.uneven_data import occasional_long_batches, uneven_passes
from mstxan.analysis.findings.host_or_device import find_sides, host_slowdown, layer_total
from mstxan.analysis.findings.outliers import HEALTHY_QUANTILE, Fit, fit_peers, steadily_slow
from mstxan.analysis.findings.spikes import LEAST_SPIKE, stands_apart
from mstxan.analysis.findings.thresholds import (
    FEWEST_STEPS,
    HEALTHY_SPREAD,
    LEAST_COST,
    PLAIN_EXCESS,
    WIDE_SPREAD,
    critical_score,
)
from mstxan.analysis.findings.workload import Workload
from mstxan.model.table import Floats, Mask

_INPUT_MARGIN = 1.5
"""Input that is slower by at most this much more than the rank's other host work has the same cause."""
_QUICK_STEPS = 0.25
"""A rank that is still slow at this quantile of its steps is slow throughout."""
_HABITUAL_SHARE = 2 / 3
"""Of the slow steps. Long batches also hit some ranks several times by chance, but fewer than this."""
_MOST_EXAMINED = 8
"""The heaviest markers, as each takes a fit of its own."""


def slow_ranks(workload: Workload) -> Iterator[Cause]:
    """Members that are slow throughout, in all of their work or in one marker."""
    is_intermittent = _is_intermittent(workload)
    least = WIDE_SPREAD if _is_host_bound(workload) else HEALTHY_SPREAD
    slow = _with_rest_of_host(workload, steadily_slow(workload.fit, workload.peers, least) & ~is_intermittent)
    # The offset keeps a marker that the peers lack comparable.
    fits = {
        column: fit_peers(workload.time[column] + LEAST_COST * workload.typical_work, workload.peers)
        for column in workload.sizeable_columns[:_MOST_EXAMINED]
    }
    level = _level_in_steady_marker(workload, fits)
    if _in_every_stage(workload, slow):
        slow &= level != 0
    slow |= workload.has_slow_host
    target = _at_peers_pace(workload, workload.throughout(slow))
    at_steady_pace = workload.time[columns.WORK] * np.exp(-level)[:, None]
    target[columns.WORK, level > 0] = at_steady_pace[:, level > 0]

    # Where a member's work as a whole is short, a long marker only holds time that belongs to another.
    may_be_slow = ~slow & ~is_intermittent & (workload.fit.level > -HEALTHY_SPREAD)
    for column, fit in fits.items():
        in_marker = steadily_slow(fit, workload.peers, least=PLAIN_EXCESS) & may_be_slow
        if in_marker.any():
            usual = _usual(workload, workload.throughout(in_marker), workload.time[column])
            target[column, in_marker] = usual[in_marker]

    culprits = members_of(target[columns.WORK].sum(axis=0) < workload.work)
    yield from _by_side(workload, workload.throughout(culprits), target)


def _in_every_stage(workload: Workload, suspects: Mask) -> bool:
    """Then a whole pipeline may just have got the longest batches."""
    stage_counts = np.bincount(workload.peers.label, suspects)
    return len(stage_counts) > 1 and bool(stage_counts.all())


def _is_host_bound(workload: Workload) -> bool:
    """Whether hosts set the pace, apart from those that are known to be slow."""
    factor = workload.schedule.launch_factor
    return factor is not None and bool((factor[~workload.has_slow_host] > 1).any())


def _is_intermittent(workload: Workload) -> Mask:
    """By member: it is slow only in some steps, and so is left to `slow_steps`, which says in which."""
    has_quick_steps = robust.quantile(workload.fit.rise, _QUICK_STEPS, axis=1) < workload.fit.level / 2
    return members_of(_slow_steps(workload)) & has_quick_steps


def slow_steps(workload: Workload) -> Iterator[Cause]:
    """Steps in which all of a member's work is long: a card that throttles, long batches, or a stall."""
    hit = _slow_steps(workload)
    if not hit.any():
        return
    habitual = hit & (hit.sum(axis=1) >= FEWEST_STEPS)[:, None]
    factor = np.where(hit, np.exp(-_rise(workload)), 1)
    if habitual.sum() > _HABITUAL_SHARE * hit.sum():
        yield from _by_side(workload, habitual, _at_peers_pace(workload, habitual))
    elif (
        steps_in(hit) >= FEWEST_STEPS
        or _in_every_stage(workload, members_of(hit))
        or any(uneven_passes(workload.after(workload.scaled_by(factor))))
    ):
        yield occasional_long_batches(workload, factor)
    else:
        yield stall(workload, hit, workload.scaled_by(factor), workload.work * (1 - factor))


def _rise(workload: Workload) -> Floats:
    """Over the step's quick peers, so that half of the peers may be slow in it."""
    rise = workload.fit.rise
    return rise - np.where(
        workload.peers.sizes[:, None] > 1, workload.peers.quantile(rise, HEALTHY_QUANTILE), 0
    )


def _slow_steps(workload: Workload) -> Mask:
    """The cells far above both their member's quicker steps and their peers."""
    if workload.steps < FEWEST_STEPS:
        return np.zeros_like(workload.present)
    rise = _rise(workload)
    rise -= robust.quantile(rise, _QUICK_STEPS, axis=1)[:, None]
    # The fit's own noise is inflated by the very steps that are looked for.
    noise = robust.deviation(np.diff(rise, axis=1))
    least = max(critical_score(rise.size, workload.fit.freedom) * noise, LEAST_SPIKE)
    return stands_apart(np.nan_to_num(rise) / least)


def _level_in_steady_marker(workload: Workload, fits: dict[int, Fit]) -> Floats:
    """By member, 0 unless slow. Uneven data blurs a rank's pace, but not in the optimizer and the like.

    NaN if the data is even, or no marker is steady.
    """
    total = workload.fit
    # As measured, since an earlier cure may have evened a marker out.
    steady = [
        fit_peers(workload.measured.time[column], workload.peers)
        for column, fit in fits.items()
        if fit.noise < total.noise / 2
    ]
    steadiest = min(steady, key=lambda fit: fit.noise, default=total)
    if not 0 < steadiest.noise < total.noise / 2:
        return np.full(len(total.level), np.nan)
    # The stages of a pipeline share their data, so they are no further samples.
    score = critical_score(len(total.level), total.freedom // len(workload.peers.groups))
    agrees = np.abs(total.level - steadiest.level) < score * total.noise / math.sqrt(workload.steps)
    return np.where(steadily_slow(steadiest, workload.peers) & agrees, steadiest.level, 0)


def _with_rest_of_host(workload: Workload, slow: Mask) -> Mask:
    """Once half of a host is slow, its other ranks need only half as much to be counted in."""
    level, hosts = np.nan_to_num(workload.fit.level), workload.hosts
    count = np.bincount(hosts, slow)
    is_mostly_slow = (count >= np.bincount(hosts) / 2) & (count > 1)
    host_level = robust.ratio(np.bincount(hosts, level * slow), count)
    return slow | (is_mostly_slow[hosts] & (level > host_level[hosts] / 2))


def _at_peers_pace(workload: Workload, hit: Mask) -> Floats:
    """`workload.time`, with each column of the cells that were hit brought to the healthy peers' mean."""
    target = workload.time.copy()
    for column in range(columns.UNMARKED, len(target)) if hit.any() else ():
        target[column] = _usual(workload, hit, workload.time[column])
    return target


def _usual(workload: Workload, hit: Mask, time: Floats) -> Floats:
    """Each slow member keeps its own ups and downs."""
    of_peers = workload.peers.mean(np.where(members_of(hit)[:, None], np.nan, time))
    # Without a healthy peer, its own other steps tell, or else the other stages that have this work.
    healthy = robust.first_known(
        of_peers,
        robust.median(np.where(hit, np.nan, time), axis=1)[:, None],
        robust.quantile(np.where(of_peers > 0, of_peers, np.nan), HEALTHY_QUANTILE),
        time,
    )
    factor = robust.factor(np.nansum(healthy * hit, axis=1), np.nansum(time * hit, axis=1))
    # In totals, its ups and downs may only say how long its device waited.
    return np.where(hit, healthy if workload.why_rough else time * factor[:, None], time)


def _by_side(workload: Workload, hit: Mask, target: Floats) -> Iterator[Cause]:
    if not hit.any():
        return
    host, device = find_sides(workload, hit)
    for kind, members in (("slow_device", device), ("slow_host", host), ("slow_rank", ~host & ~device)):
        if hit[members].any():
            yield _cause(workload, kind, hit & members[:, None], target)


def _cause(workload: Workload, kind: str, hit: Mask, target: Floats) -> Cause:
    """`target` is like `workload.time`, and counts in the cells that were hit."""
    target = np.where(hit, target, workload.time)
    target[columns.INPUT] = _input_at_same_pace(workload, hit, target)
    usual = target[columns.WORK].sum(axis=0)[hit].mean()
    launch_factor = workload.schedule.launch_factor
    if launch_factor is not None:
        # What hid under waits must show again in a stage that has no healthy peer to set its pace.
        is_whole_stage = workload.peers.smallest(workload.has_slow_host.astype(float)) > 0
        hidden = np.where(is_whole_stage[:, None] & (kind == "slow_host"), launch_factor, 1)
        target[columns.WORK] *= hidden
        launch_factor = launch_factor / hidden
    cure = replace(workload.scaled_to(target), launch_factor=launch_factor)
    forms: tuple[str, ...] = ("host",) if whole_hosts(workload, members_of(hit)).any() else ()
    forms += ("one_clock",) if workload.device_work.any() else ()
    chart = charts.by_rank(workload, workload.work, hit, "work")
    return Cause(kind, hit, cure, chart, workload.work[hit].mean(), usual, forms)


def _input_at_same_pace(workload: Workload, hit: Mask, target: Floats) -> Floats:
    """A slow host also fetches slowly. That is no second cause."""
    time = workload.time[columns.INPUT]
    work_slowdown = robust.ratio(
        np.nansum(workload.work, axis=1), np.nansum(target[columns.WORK], axis=(0, 2))
    )
    slowdown = np.fmax(work_slowdown, host_slowdown(workload))[:, None]
    # A healthy host fetches while its device is still busy, so little of that shows as input.
    is_input = workload.columns.of_segment == columns.INPUT
    fetches = workload.by_marker(workload.segments.work * np.where(is_input, 1, -1)) > 0
    fetching = np.fmax(time, layer_total(workload, "host", fetches))
    is_in_step = fetching <= _usual(workload, hit, fetching) * slowdown * _INPUT_MARGIN
    return np.where(is_in_step, usual_input(workload, workload.peers, hit), time)
