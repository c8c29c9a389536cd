"""What replay shows along the timeline: the critical path, and the steps with a finding fixed."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mstxan.analysis.replay.engine import Replayed, batch_holding, replayed_moments
from mstxan.analysis.replay.judged_steps import JudgedSteps
from mstxan.analysis.replay.schedule import Edit, Schedule
from mstxan.model.breakdown import State
from mstxan.model.intervals import changes
from mstxan.model.table import Ints


def critical_path(schedule: Schedule, judged: JudgedSteps, replayed: Replayed) -> pd.DataFrame:
    """Rows of `Diagnosis.critical_path`."""
    segments, calls = schedule.segments, schedule.calls
    working = replayed.critical_segments
    transferring = replayed.critical_calls
    member = np.append(segments.member[working], calls.member[transferring])
    step = np.append(segments.step[working], calls.step[transferring])
    start = np.append(
        segments.start[working], calls.end[transferring] - calls.transfer[transferring].astype(np.int64)
    )
    length = np.append(segments.work[working], calls.transfer[transferring]).astype(np.int64)
    start = _on_own_clock(judged, member, start)
    path = pd.DataFrame(
        {
            "member": judged.members.index.to_numpy()[member],
            "step": judged.numbers[member, step],
            "marker": np.append(segments.marker[working], calls.marker[transferring]),
            "start": start,
            "end": start + length,
            "state": np.append(segments.state[working], np.full(len(transferring), State.BLOCKED, np.int8)),
        }
    )
    return path[length > 0].sort_values(["member", "start"], ignore_index=True)


def fixed_times(schedule: Schedule, judged: JudgedSteps, cure: Edit, step: int) -> pd.DataFrame:
    """Rows of `Diagnosis.fixed_times`. Of a very large run, only the steps that are replayed with `step`."""
    segments = schedule.segments
    rows, starts, ends = replayed_moments(schedule, [cure], batch_holding(schedule, step))
    member = np.repeat(segments.member[rows], 2)
    measured = np.column_stack([segments.start[rows], segments.end[rows]]).ravel()
    replayed = np.column_stack([starts, ends]).ravel()
    is_new = changes(member, measured, replayed)
    member = member[is_new]
    return pd.DataFrame(
        {
            "member": judged.members.index.to_numpy()[member],
            "measured": _on_own_clock(judged, member, measured[is_new]),
            "replayed": _on_own_clock(judged, member, replayed[is_new]),
        }
    )


def _on_own_clock(judged: JudgedSteps, member: Ints, moment: Ints) -> Ints:
    return moment + judged.members["clock_offset"].to_numpy(np.int64)[member]
