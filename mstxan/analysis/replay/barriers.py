"""Barriers that left no record.

Ranks that enter a stretch at different times and leave it together were waiting for each other in it. Kept as
work, that time would hold the job at its measured length whatever is fixed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mstxan.analysis.replay.measured import STAMP_TOLERANCE
from mstxan.analysis.replay.schedule import Schedule, barrier_sites, with_calls
from mstxan.model.breakdown import NO_MARKER, State
from mstxan.model.intervals import run_starts
from mstxan.model.table import MISSING, Floats, Ints, Mask

_TOGETHER = 0.2
"""Ranks leave together if they then lie this much closer than when they entered."""
_LEAST_WAIT = 0.005
"""Of a step. Less is not worth a barrier, and could be an error of the clocks."""
_MOST_MARKERS = 16
"""Only so many of the longest gaps and markers are examined."""


@dataclass(frozen=True)
class _Exit:
    """One point that each member passes once a step, and the stretch that leads up to it."""

    position: Ints
    moment: Ints
    cell: Ints
    stretch: Floats
    """The work of the segment before `position`; 0 if that cannot be waiting."""

    def take(self, rows: Mask) -> _Exit:
        return _Exit(self.position[rows], self.moment[rows], self.cell[rows], self.stretch[rows])


def with_barriers(schedule: Schedule, partitions: Sequence[Ints], is_work: Mask) -> Schedule:
    """The schedule with its unrecorded barriers.

    `partitions` are the ways to group members that may share one, widest first. `is_work` marks the markers
    that are known to hold none.
    """
    step_time = (schedule.segments.end - schedule.segments.start).sum() / (schedule.members * schedule.steps)
    examined = np.zeros(len(schedule.segments.work) + 1, bool)
    for exit_point in _exits(schedule, is_work, _LEAST_WAIT * step_time):
        if examined[exit_point.position[exit_point.stretch > 0]].any():
            continue
        for group in partitions:
            member, step = np.divmod(exit_point.cell, schedule.steps)
            match = np.unique(group[member] * schedule.steps + step, return_inverse=True)[1]
            if _leave_together(exit_point, match, _LEAST_WAIT * step_time):
                schedule = _with_barrier(schedule, exit_point, match)
                examined[exit_point.position[exit_point.stretch > 0]] = True
                break
    return schedule


def _exits(schedule: Schedule, is_work: Mask, shortest: float) -> Iterator[_Exit]:
    """The step's close and markers' first starts, after a gap; then markers' last ends."""
    segments, cell = schedule.segments, schedule.cell
    gap = np.where(segments.state == State.GAP, segments.work, 0)
    lasts = np.append(run_starts(cell)[1:], len(cell)) - 1
    yield _Exit(lasts + 1, segments.end[lasts], cell[lasts], gap[lasts])

    gap[lasts] = 0
    long_gaps = np.flatnonzero(gap > shortest)
    for marker in _heaviest(segments.marker[long_gaps + 1], gap[long_gaps]):
        rows = np.flatnonzero(segments.marker == marker)
        rows = rows[run_starts(cell[rows])]
        yield _Exit(rows, segments.start[rows], cell[rows], gap[rows - 1])

    computes = segments.compute > segments.work / 2
    may_wait = (segments.state == State.WORK) & ~is_work[segments.marker] & ~computes
    long_work = np.flatnonzero(may_wait & (segments.work > shortest))
    for marker in _heaviest(segments.marker[long_work], segments.work[long_work]):
        rows = np.flatnonzero(may_wait & (segments.marker == marker))
        rows = rows[np.diff(cell[rows], append=MISSING) != 0]
        yield _Exit(rows + 1, segments.end[rows], cell[rows], segments.work[rows])


def _heaviest(marker: Ints, time: Floats) -> list[int]:
    totals = np.bincount(marker[marker != NO_MARKER], time[marker != NO_MARKER])
    heaviest = np.argsort(-totals, kind="stable")[:_MOST_MARKERS]
    markers: list[int] = heaviest[totals[heaviest] > 0].tolist()
    return markers


def _leave_together(exit_point: _Exit, match: Ints, least_wait: float) -> bool:
    left = (exit_point.moment - exit_point.moment.min()).astype(float)
    entry_range = _ranges(left - exit_point.stretch, match).mean()
    return bool(entry_range > least_wait and _ranges(left, match).mean() < _TOGETHER * entry_range)


def _least(values: Floats, match: Ints) -> Floats:
    least = np.full(match.max() + 1, np.inf)
    np.minimum.at(least, match, values)
    return least


def _ranges(values: Floats, match: Ints) -> Floats:
    return -_least(-values, match) - _least(values, match)


def _with_barrier(schedule: Schedule, exit_point: _Exit, match: Ints) -> Schedule:
    """What the last rank spent in the stretch stays work, on every rank. The rest becomes waiting."""
    # Nobody leaves a barrier before all have entered. Where one did, these are different points of the step.
    left = (exit_point.moment - exit_point.moment.min()).astype(float)
    last_entry = -_least(exit_point.stretch - left, match)
    is_barrier = (_least(left, match) > last_entry - STAMP_TOLERANCE)[match]
    exit_point, match = exit_point.take(is_barrier), match[is_barrier]
    if not len(match):
        return schedule

    has_stretch = exit_point.stretch > 0
    work = schedule.segments.work.copy()
    work[exit_point.position[has_stretch] - 1] = _least(exit_point.stretch, match)[match[has_stretch]]
    schedule = replace(schedule, segments=replace(schedule.segments, work=work))

    member, step = np.divmod(exit_point.cell, schedule.steps)
    # After a stretch, it comes before a call that is issued there; else after one that is awaited there.
    moment = exit_point.moment + np.where(has_stretch, -2, 1)
    sites = barrier_sites(member, step, exit_point.position, moment)
    return with_calls(schedule, sites, match)
