"""gc_pause and stall: a rank stops for a while, and the others wait."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mstxan.analysis import robust
from mstxan.analysis.findings import charts, columns
from mstxan.analysis.findings.cause import Cause, steps_in
from mstxan.analysis.findings.spikes import LEAST_COMMON_SPIKE, find_spikes
from mstxan.analysis.findings.thresholds import FEWEST_STEPS, HEALTHY_SPREAD
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.schedule import Edit
from mstxan.model.table import Floats, Mask

_LESSER_STALL = 0.25
"""A spike under this share of another has some other cause, and would only distract from that stall."""


def recorded_collections(workload: Workload) -> Iterator[Cause]:
    """Collecting on all ranks at the same step costs no waiting, so only the excess over the least counts."""
    time = workload.time[columns.GARBAGE_COLLECTION]
    excess = np.nan_to_num(time - robust.smallest(time))
    hit = excess > HEALTHY_SPREAD * workload.own_time
    if hit.any():
        cure = workload.shortened_by(excess, columns.GARBAGE_COLLECTION)
        chart = charts.slowest_by_step(workload, time, "gc")
        yield Cause("gc_pause", hit, cure, chart, excess[hit].mean(), 0, ("recorded",))


def lone_spikes(workload: Workload) -> Iterator[Cause]:
    """Spikes that wander from rank to rank are taken for garbage collection; any others are stalls."""
    if workload.follows_batches:
        return
    spikes = find_spikes(workload)
    if steps_in(spikes[columns.INPUT] > 0) >= FEWEST_STEPS:
        # That is late input, which has a cause of its own.
        spikes[columns.INPUT] = 0
    length = spikes.sum(axis=0)
    is_common = (length > 0).sum(axis=0) > workload.present.sum(axis=0) / 2
    spikes[:, :, is_common & (robust.median(length) < LEAST_COMMON_SPIKE * workload.typical_work)] = 0

    hit = spikes.sum(axis=0) > 0
    # Input explains its own time, and so does a marker that few steps have.
    may_hide_a_pause = workload.is_routine.copy()
    may_hide_a_pause[columns.INPUT] = False
    may_hide_a_pause[columns.UNMARKED] = True
    wandering = ((spikes > 0) & may_hide_a_pause[:, :, None]).any(axis=0) & ~is_common
    wandering &= _LESSER_STALL * length < robust.median(length[wandering])
    if _looks_like_collection(workload, wandering):
        cure = workload.shortened_by(spikes * wandering)
        chart = charts.slowest_by_step(workload, workload.work, "work")
        yield Cause("gc_pause", wandering, cure, chart, length[wandering].mean(), 0)
        hit &= ~wandering
    hit &= length > _LESSER_STALL * length.max()
    if hit.any():
        yield stall(workload, hit, workload.shortened_by(spikes * hit), length)


def _looks_like_collection(workload: Workload, hit: Mask) -> bool:
    has_records = bool(np.nansum(workload.time[columns.GARBAGE_COLLECTION]))
    on_changing_ranks = hit.sum(axis=1).max() < steps_in(hit)
    return not has_records and on_changing_ranks and steps_in(hit) >= FEWEST_STEPS


def stall(workload: Workload, hit: Mask, cure: Edit, length: Floats) -> Cause:
    """`length` is the delay by member and step."""
    chart = charts.slowest_by_step(workload, workload.work + workload.time[columns.INPUT], "own")
    cause = Cause("stall", hit, cure, chart, length[hit].max(), workload.typical_work)

    # What the host was in, if one call left the device idle for most of the delay.
    rows, member, step = workload.judged.locate(workload.run.idle_calls)
    calls = workload.run.idle_calls.iloc[rows[hit[member, step]]]
    time = calls.groupby("call", observed=True)["time"].sum()
    if not time.max() >= length[hit].sum() / 2:
        return cause
    call = time.idxmax()
    return replace(cause, forms=("call" if call else "python",), values={"call": call})
