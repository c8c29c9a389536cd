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
    """By member."""
    host: Floats
    """By segment: how long the host needs to launch it."""
    device: Floats
    """By segment: how long the device would need behind a healthy host."""

    def idling_after(self, edits: Sequence[Edit], peers_are_late: bool) -> Edit:
        """The further edit that corrects the idling. Without `peers_are_late`, calls stop waiting."""
        segments, calls = self.schedule.segments, self.schedule.calls
        changed = reduce(edited, edits, self.schedule)
        pace = robust.share(changed.segments.work, segments.work)
        transfer_pace = robust.share(changed.calls.transfer, calls.transfer)
        longer = calls.exposed_transfer * (transfer_pace - 1)
        if not peers_are_late:
            longer -= calls.blocked - calls.exposed_transfer
        blocked = segments.end - segments.start - segments.work
        now_blocked = blocked + np.bincount(calls.awaited_at.clip(min=1) - 1, longer, len(blocked))

        lag = self.host - self.device
        restarts = self._restarts(lag - blocked)
        more = _idling(lag * pace - now_blocked, restarts) - _idling(lag - blocked, restarts) * pace
        more *= self.is_slow[segments.member]
        return Edit(work=(1 + robust.share(more, changed.segments.work)).clip(min=0))

    def _restarts(self, lag: Floats) -> Mask:
        """By segment: the host has no lead there.

        That is so as a step opens. Some jobs also wait for the device after each receive, which is assumed if
        it explains the measured idling better.
        """
        segments, calls = self.schedule.segments, self.schedule.calls
        at_steps = np.diff(self.schedule.cell, prepend=-1) != 0
        after_receive = np.isin(np.arange(len(lag)), calls.awaited_at[calls.operation > Operation.SEND])

        def error(restarts: Mask) -> float:
            unexplained = segments.work - self.device - _idling(lag, restarts)
            return abs(float(unexplained[self.is_slow[segments.member]].sum()))

        better: Mask = min(at_steps, at_steps | after_receive, key=error)
        return better


def _idling(lag: Floats, restarts: Mask) -> Floats:
    """By segment, from how much longer each takes the host than the device."""
    stretch = np.cumsum(restarts)
    so_far = pd.Series(lag).groupby(stretch).cumsum().clip(lower=0).groupby(stretch).cummax()
    return np.asarray(so_far - so_far.groupby(stretch).shift(fill_value=0), np.float64)
