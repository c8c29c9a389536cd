"""gloo's sends, which cannot end before the receiver is ready.

A send's slice stays open until its thread waits for it, and that wait leaves no record of its own. Where the
receiver is late, the wait shows only as a long gap before the send's end.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from mstxan.analysis.replay.schedule import Schedule
from mstxan.model.breakdown import State
from mstxan.model.calls import Operation
from mstxan.model.intervals import thread_keys
from mstxan.model.table import Floats, Ints

_WAKE_UP = 0.1
"""A send that ends within this share of the gap after its receiver is ready was waiting for that."""
_UNDELAYED = 0.25
"""The gap may hold unmarked work too. That is taken from this quantile of the like gaps."""


def with_waiting_sends(schedule: Schedule, stage: Ints) -> Schedule:
    """Each send waits for its receiver, and is awaited where it ends. `stage` is by member."""
    calls, segments, memberships = schedule.calls, schedule.segments, schedule.memberships
    receiver_ready = np.zeros(memberships.match.max(initial=0) + 1, np.int64)
    np.maximum.at(receiver_ready, memberships.match, calls.start[memberships.call])
    # Nothing shows when an absent receiver was ready, so a send to it may have waited until its own end.
    ready = calls.end.copy()
    ready[memberships.call] = receiver_ready[memberships.match]
    is_send = (calls.operation == Operation.SEND) & (ready <= calls.end)
    is_send[memberships.call[memberships.waits]] = False
    send, ready = np.flatnonzero(is_send), ready[is_send]
    if not len(send):
        return schedule

    members = np.append(segments.member, calls.member[send]).astype(np.int64)
    (keys,) = thread_keys(members, np.append(segments.start, np.maximum(ready, calls.issued[send] + 1)))
    held_in = np.searchsorted(keys[: len(segments.start)], keys[len(segments.start) :]) - 1
    gap = np.where(segments.state[held_in] == State.GAP, segments.work[held_in], 0)
    was_held = (gap > 0) & (np.maximum(calls.end[send], segments.end[held_in]) - ready < _WAKE_UP * gap)

    work = segments.work.copy()
    work[held_in[was_held]] = np.minimum(gap, _usual_gap(schedule, send, stage, gap))[was_held]
    awaited_at, awaited = calls.awaited_at.copy(), calls.awaited.copy()
    awaited_at[send[was_held]] = held_in[was_held] + 1
    awaited[send[was_held]] = segments.end[held_in[was_held]]
    waits = memberships.waits | np.isin(memberships.call, send[was_held])
    return replace(
        schedule,
        segments=replace(segments, work=work),
        calls=replace(calls, awaited_at=awaited_at, awaited=awaited),
        memberships=replace(memberships, waits=waits),
    )


def _usual_gap(schedule: Schedule, send: Ints, stage: Ints, gap: Floats) -> Floats:
    """Over the sends at the same place in the step, on all ranks of the stage."""
    calls = schedule.calls
    sends = pd.DataFrame({"member": calls.member[send], "step": calls.step[send], "gap": gap})
    place = sends.groupby(["member", "step"]).cumcount()
    usual = sends["gap"].groupby([stage[sends["member"]], place]).transform("quantile", _UNDELAYED)
    return usual.to_numpy(np.float64)
