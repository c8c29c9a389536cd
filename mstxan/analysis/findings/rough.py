"""With only totals, the markers that hold waiting must be guessed. Their names help, and so does the data."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations

import numpy as np

from mstxan.analysis import robust
from mstxan.analysis.findings import columns, hints
from mstxan.analysis.findings.thresholds import WIDE_SPREAD
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.buckets import WIDER_IF_OVERLAPPED
from mstxan.analysis.replay.from_totals import filled_to_step_time
from mstxan.model.table import Floats, Mask

_OFTEN = 0.1
"""Of the ranks' steps."""
_CANCELS = 0.5
"""The negative correlation with the other work from which a marker is one side of a wait."""
_FOLLOWS = 0.5
"""The correlation over ranks with a pass below which an uneven marker is no work of that pass."""
_TOGETHER = 0.95
"""The correlation over ranks from which two markers are passes over the same layers."""
_LARGE = 0.25
"""Of the longest marker."""
_WIDER = 3.0
"""Waiting swings with every rank's work, so for its size it varies this many times more than work does."""


def without_waiting(workload: Workload, is_work: Mask) -> Workload:
    """The workload with the waiting taken out of the markers that hide some. `is_work` is by column.

    Such a marker keeps what the last rank to arrive spends in it, at each rank's own pace.
    """
    pool = workload.sizeable_columns
    if len(pool) < 2 or workload.peers.sizes.max() < 2:
        return workload
    guessed: list[int] = []
    for find_waits in _GUESSES:
        left = [column for column in pool if column not in guessed]
        guessed += [column for column in find_waits(workload, left) if not is_work[column]]

    visible = workload.work - workload.time[guessed].sum(axis=0)
    overlapped = _beside_calls(workload, pool)
    target = workload.time.copy()
    for column in guessed:
        shares = robust.ratio(workload.time[column], visible)
        last_rank = robust.largest(shares) if column in overlapped else robust.smallest(shares)
        target[column] = np.nan_to_num(robust.median(last_rank)) * visible
    schedule = filled_to_step_time(workload.after(workload.scaled_to(target)).schedule)
    of_segment = np.where(
        np.isin(workload.columns.of_segment, guessed), columns.ESTIMATED, workload.columns.of_segment
    )
    return replace(workload, schedule=schedule, columns=replace(workload.columns, of_segment=of_segment))


def _deviation(workload: Workload, column: int) -> Floats:
    deviation: Floats = workload.time[column] - workload.peers.mean(workload.time[column])
    return deviation


def _beside_calls(workload: Workload, pool: list[int]) -> list[int]:
    """Markers from which nested collectives were subtracted although they ran beside the work."""
    markers, segments = workload.markers, workload.segments
    holds_calls = np.isin(segments.marker, markers.parent[markers.is_call & (markers.parent >= 0)])
    holders = np.unique(workload.columns.of_segment[holds_calls])
    spread = {
        column: np.nanmax(robust.mean(np.abs(_deviation(workload, column)), axis=1))
        / np.nanmean(workload.time[column])
        for column in pool
    }
    others = [spread[column] for column in pool if column not in holders]
    return [
        column
        for column in pool
        if column in holders and others and spread[column] > WIDER_IF_OVERLAPPED * others[0]
    ]


def _remainder(workload: Workload, pool: list[int]) -> list[int]:
    """Time in no marker is what the markers leave. Where they often leave none, they overlap and hide it."""
    is_filled = workload.time[columns.UNMARKED][workload.present] == 0
    return [column for column in pool if column == columns.UNMARKED and is_filled.mean() > _OFTEN]


def _against_the_passes(workload: Workload, pool: list[int]) -> list[int]:
    """Two markers that are long on the same ranks are passes. One that differs otherwise waits for them."""
    means = {column: robust.mean(workload.time[column], axis=1) for column in pool}
    ranges = {column: np.ptp(robust.log(means[column][means[column] > 0])) for column in pool}
    uneven = [column for column in pool if ranges[column] > WIDE_SPREAD]
    for first, second in combinations(uneven, 2):
        if robust.correlation(means[first], means[second]) > _TOGETHER:
            return [column for column in uneven if robust.correlation(means[column], means[first]) < _FOLLOWS]
    return []


def _cancelling(workload: Workload, pool: list[int]) -> list[int]:
    """Ranks finish a step together, so waiting falls where the other work rises."""
    left = {column: _deviation(workload, column) for column in pool}
    while len(left) > 1:
        total = sum(left.values()) + _deviation(workload, columns.INPUT)
        largest = max(np.nanstd(deviation) for deviation in left.values())
        cancelling = [
            column
            for column, deviation in left.items()
            if np.nanstd(deviation) > largest / _WIDER
            and robust.correlation(deviation, total - deviation) < -_CANCELS
        ]
        if not cancelling:
            break
        del left[max(cancelling, key=lambda column: _wait_score(workload, column))]
    return [column for column in pool if column not in left]


def _wait_score(workload: Workload, column: int) -> float:
    """Of two sides that cancel, the wait swings more from step to step, and is at its least on a culprit."""
    time, deviation = workload.time[column], _deviation(workload, column)
    swing = np.nanstd(time - robust.mean(time, axis=1)[:, None])
    skew = np.nanmean(deviation**3) / np.nanstd(deviation) ** 3
    return float(np.log(swing + 1) - np.clip(skew, -1, 1))


def _swinging(workload: Workload, pool: list[int]) -> list[int]:
    """Waits for other stages or for a small group, which cancel nothing among peers."""
    logs = {column: robust.log(workload.time[column]) for column in pool}
    swing = {
        column: robust.deviation(logs[column] - robust.median(logs[column], axis=1)[:, None])
        for column in pool
    }
    time = {column: np.nansum(workload.time[column]) for column in pool}
    # An optimizer is steady even when the data is uneven, so only large markers set the standard.
    large = [column for column in pool if time[column] >= _LARGE * max(time.values())]
    steadiest = min((swing[column] for column in large), default=0)
    return [column for column in pool if swing[column] > _WIDER * steadiest > 0]


def _between_stages(workload: Workload, pool: list[int]) -> list[int]:
    """More layers lengthen both passes. Where most work is even, what else differs is a wait for a stage."""
    by_stage = {column: workload.peers.by_group(workload.time[column], robust.mean) for column in pool}
    uneven = [column for column, time in by_stage.items() if time.max() > time.min() * (1 + WIDE_SPREAD)]
    even_work = sum(by_stage[column].min() for column in pool if column not in uneven)
    if even_work < sum(time.min() for time in by_stage.values()) / 2:
        return []
    # A marker that some stage lacks, such as the loss, is that stage's own work.
    everywhere = [column for column in uneven if by_stage[column].min() > 0]
    return [column for column in everywhere if not hints.PASS.search(workload.columns.names[column])]


_GUESSES = (_beside_calls, _remainder, _against_the_passes, _cancelling, _swinging, _between_stages)
"""Each sees the columns that the earlier ones left."""
