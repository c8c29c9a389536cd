"""How long a slow host leaves its device idle after an edit.

Replay knows only the devices' time, of which that idling is a part. But such a host goes on launching while
its device is in a call. So a longer call takes as much off the idling after it, and a shorter one adds to it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from mstxan.analysis import robust
from mstxan.analysis.replay.schedule import Edit, Schedule, edited
from mstxan.model.calls import Operation
from mstxan.model.table import Floats, Mask


@dataclass(frozen=True)
class SlowHosts:
    schedule: Schedule
    is_slow: Mask
    """By segment, as are the next two."""
    host: Floats
    """How long the host needs to launch it."""
    device: Floats
    """How long the device would need behind a healthy host."""

    def after(self, edits: Sequence[Edit], *, peers_are_late: bool) -> Edit:
        """The further edit that corrects the idling. Without `peers_are_late`, collectives stop waiting."""
        segments, calls = self.schedule.segments, self.schedule.calls
        changed = reduce(edited, edits, self.schedule)
        pace = np.nan_to_num(robust.ratio(changed.segments.work, segments.work))
        blocked = segments.end - segments.start - segments.work
        longer = calls.exposed_transfer * (
            np.nan_to_num(robust.ratio(changed.calls.transfer, calls.transfer)) - 1
        )
        if not peers_are_late:
            longer -= (calls.blocked - calls.exposed_transfer) * (calls.operation < Operation.SEND)
        now_blocked = blocked + np.bincount(calls.awaited_at.clip(min=1) - 1, longer, len(blocked))

        lag = self.host - self.device
        restarts = min(self._restarts(), key=lambda restarts: self._error(_idling(lag - blocked, restarts)))
        more_idling = _idling(lag * pace - now_blocked, restarts) - _idling(lag - blocked, restarts) * pace
        factor = 1 + np.nan_to_num(robust.ratio(more_idling * self.is_slow, changed.segments.work))
        return Edit(work=factor.clip(min=0))

    def _restarts(self) -> list[Mask]:
        """By segment: the host has no lead there. Some also wait for their device after each receive."""
        calls = self.schedule.calls
        at_steps = np.diff(self.schedule.cell, prepend=-1) != 0
        after_receive = np.isin(np.arange(len(at_steps)), calls.awaited_at[calls.operation > Operation.SEND])
        return [at_steps, at_steps | after_receive]

    def _error(self, idling: Floats) -> float:
        measured = self.schedule.segments.work - self.device
        return abs(float((idling - measured)[self.is_slow].sum()))


def _idling(lag: Floats, restarts: Mask) -> Floats:
    """By segment, from how much longer each takes the host than the device."""
    stretch = np.cumsum(restarts)
    so_far = pd.Series(lag).groupby(stretch).cumsum().clip(lower=0).groupby(stretch).cummax()
    idling: Floats = (so_far - so_far.groupby(stretch).shift(fill_value=0)).to_numpy(float)
    return idling
