"""Where the bars lie in the replay that has the top finding fixed."""

from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd

from mstxan.model.intervals import thread_keys
from mstxan.model.table import Ints, Mask
from mstxan.write.report.timeline.bars import BarKind
from mstxan.write.report.timeline.rows import TimelineRows


class ReplayedTimes:
    def __init__(self, rows: TimelineRows, fixed_times: pd.DataFrame | None) -> None:
        self._rows = rows
        if fixed_times is None:
            fixed_times = pd.DataFrame({"member": [], "measured": [], "replayed": []}, dtype=np.int64)
        own = rows.of_members(fixed_times)
        self._member, self._measured, self._replayed = (
            own[name].to_numpy(np.int64) for name in ("member", "measured", "replayed")
        )
        self.has_sheet = self._sheets_replayed()

    def placed(self, bars: pd.DataFrame) -> pd.DataFrame:
        """With `fixed_start` and `fixed_end`, from the step's opening; 0 where the step was not replayed."""
        rows = self._rows
        row = bars["row"].to_numpy()
        start, end = np.zeros((2, len(bars)), np.int64)
        has_row = self.has_sheet[rows.sheet]
        known = has_row[row]
        if not known.any():
            return bars.assign(fixed_start=start, fixed_end=end)

        opens = rows.opens.copy()
        opens[has_row] = self._moved(rows.member[has_row], opens[has_row], "right")
        origin, member = rows.origins(opens)[row[known]], rows.member[row[known]]
        start[known] = self._moved(member, bars["start"].to_numpy()[known], "right") - origin
        end[known] = self._moved(member, bars["end"].to_numpy()[known], "left") - origin

        # A replay changes how long a call waits. Its transfer stays as it was, if that still fits.
        waiting = np.flatnonzero(known & (bars["kind"].to_numpy() == BarKind.WAITING))
        transferring = waiting + 1
        transfer = (bars["end"] - bars["start"]).to_numpy()[transferring]
        end[waiting] = start[transferring] = np.maximum(start[waiting], end[transferring] - transfer)
        return bars.assign(fixed_start=start, fixed_end=np.maximum(start, end))

    def _sheets_replayed(self) -> Mask:
        rows = self._rows
        extents = pd.Series(self._measured).groupby(self._member).agg(["min", "max"])
        place = extents.index.get_indexer(pd.Index(rows.member))
        first, last = (np.append(extents[side].to_numpy(np.int64), 0)[place] for side in ("min", "max"))
        is_replayed = rows.is_judged & (rows.opens >= first) & (rows.opens < last)
        return ~np.isin(np.arange(rows.sheet_count), rows.sheet[~is_replayed])

    def _moved(self, member: Ints, moment: Ints, side: Literal["left", "right"]) -> Ints:
        """Where the replay jumps, "left" gives the moment before the jump and "right" the one after it."""
        count = len(self._member)
        (keys,) = thread_keys(
            np.concatenate([self._member, member]), np.concatenate([self._measured, moment])
        )
        first, last = self._member.searchsorted(member), self._member.searchsorted(member, "right") - 1
        following = keys[:count].searchsorted(keys[count:], side)
        before, after = (following - 1).clip(first, last), following.clip(first, last)
        measured_length = (self._measured[after] - self._measured[before]).clip(min=1)
        share = ((moment - self._measured[before]) / measured_length).clip(0, 1)
        advance = np.rint(share * (self._replayed[after] - self._replayed[before])).astype(np.int64)
        moved: Ints = self._replayed[before] + advance
        return moved
