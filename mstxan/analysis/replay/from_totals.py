"""A schedule for input that has only totals: each step is every rank's work, and then one barrier."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from mstxan.analysis.replay.judged_steps import JudgedSteps
from mstxan.analysis.replay.schedule import Memberships, Schedule, Segments, barrier_sites
from mstxan.model.breakdown import NO_MARKER, State
from mstxan.model.intervals import run_starts
from mstxan.model.run import Run
from mstxan.model.table import Mask


def totals_schedule(run: Run, judged: JudgedSteps, waits: Mask, counts_as_work: Mask) -> Schedule:
    """The masks are by marker: those that only wait, and calls that are to count as work."""
    segments = _segments(run, judged, waits, counts_as_work)
    cell = segments.member.astype(np.int64) * judged.numbers.shape[1] + segments.step
    lasts = np.flatnonzero(np.diff(cell, append=-1))
    member, step = segments.member[lasts], segments.step[lasts]
    replica = judged.members["replica"].to_numpy(np.int64)[member]
    match = np.unique(replica * judged.numbers.shape[1] + step, return_inverse=True)[1]

    # Without step times, a step is as long as all of a rank's markers.
    duration = np.where(
        np.isnan(judged.duration[member, step]), segments.end[lasts], judged.duration[member, step]
    )
    step_time = pd.Series(duration).groupby(match).transform("median").to_numpy()
    segments.end[lasts] = step_time
    calls = barrier_sites(member, step, lasts + 1, segments.end[lasts])
    memberships = Memberships(match, np.arange(len(lasts)), np.ones(len(lasts), bool))
    schedule = Schedule(segments, calls, memberships, len(judged.members), np.arange(judged.numbers.shape[1]))
    return filled_to_step_time(schedule)


def _segments(run: Run, judged: JudgedSteps, waits: Mask, counts_as_work: Mask) -> Segments:
    """The gap before the first span, the input, each marker's own time, and the rest of the step."""
    rows, member, step = judged.locate(run.self_times)
    marker = run.self_times["marker"].to_numpy()[rows]
    compute, communication, fetching, idle, other = (
        run.self_times[part].to_numpy()[rows]
        for part in ("compute", "communication", "input", "idle", "other")
    )
    own = np.nansum([compute, idle, other, communication * counts_as_work[marker]], axis=0)
    blocked = np.nan_to_num(communication) * ~counts_as_work[marker] + own * waits[marker]
    lead = np.fmin(own, np.nan_to_num(judged.spread(run.steps, "lead"))[member, step].clip(min=0))
    lead *= marker == NO_MARKER
    times = {
        State.GAP: lead,
        State.INPUT: np.nan_to_num(fetching),
        State.WORK: (own - lead) * ~waits[marker],
        State.BLOCKED: blocked,
    }
    kept = [np.flatnonzero(time > 0) for time in times.values()]
    row = np.concatenate(kept)
    state = np.repeat(np.array(list(times)), [len(rows) for rows in kept])
    time = np.concatenate([time[rows] for time, rows in zip(times.values(), kept, strict=True)])
    cell = member[row].astype(np.int64) * judged.numbers.shape[1] + step[row]
    is_unmarked_work = (marker[row] == NO_MARKER) & (state == State.WORK)
    order = np.argsort(2 * cell + is_unmarked_work, kind="stable")
    row, state, time = row[order], state[order], time[order]

    end = np.cumsum(time)
    firsts = run_starts(cell[order])
    end -= np.repeat(end[firsts] - time[firsts], np.diff(firsts, append=len(row)))
    return Segments(
        member=member[row],
        step=step[row],
        marker=marker[row],
        span=np.where(marker[row] == NO_MARKER, NO_MARKER, row),
        state=state,
        start=(end - time).round().astype(np.int64),
        end=end.round().astype(np.int64),
        work=np.where(state == State.BLOCKED, 0, time),
        compute=np.where(state == State.WORK, compute[row], 0 * compute[row]),
    )


def filled_to_step_time(schedule: Schedule) -> Schedule:
    """What the busiest rank leaves of the step is the barrier's transfer."""
    work = pd.Series(np.bincount(schedule.cell, schedule.segments.work)[np.unique(schedule.cell)])
    busiest = work.groupby(schedule.memberships.match).transform("max").to_numpy()
    transfer = (schedule.calls.start - busiest).clip(min=0)
    return replace(schedule, calls=replace(schedule.calls, transfer=transfer, blocked=transfer))
