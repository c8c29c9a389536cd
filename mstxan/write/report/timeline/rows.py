"""The timeline's rows. A sheet is one role's step, and has a row for each kept rank that ran it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mstxan.analysis.matching.arrays import numbered
from mstxan.model.intervals import changes, count_within
from mstxan.model.run import Run
from mstxan.model.table import MISSING, Floats, Ints, Mask
from mstxan.write.report.timeline.kept import Kept


class TimelineRows:
    """Arrays by row, in order of sheet and member. Moments are on the member's own clock."""

    def __init__(self, run: Run, roles: Sequence[Kept], steps: pd.DataFrame) -> None:
        """`steps` is as `work_and_wait` gives it."""
        tables, self.sheet_count = [], 0
        for kept in roles:
            own = steps[steps["member"].isin(kept.members) & steps["step"].isin(kept.steps)]
            tables.append(own.assign(sheet=self.sheet_count + kept.steps.searchsorted(own["step"])))
            self.sheet_count += len(kept.steps)
        table = pd.concat(tables).sort_values(["sheet", "member"])

        self.sheet: Ints = table["sheet"].to_numpy(np.int64)
        self.member: Ints = table["member"].to_numpy(np.int64)
        self.is_judged = table["judged"].to_numpy(bool)
        self.work = table["work"].to_numpy(float)
        self.opens: Ints = table["start"].to_numpy(np.int64)
        self.replica: Ints = run.members["replica"].to_numpy(np.int64)[self.member]
        self._clock_offset = run.members["clock_offset"].to_numpy(np.int64)[self.member]
        self.is_apart = self._sheets_apart(table["duration"].to_numpy(np.int64))
        """By sheet: its ranks ran the step so far apart that each row starts at its own opening."""
        keys = zip(self.member.tolist(), table["step"].tolist(), strict=True)
        self._row_of = {key: row for row, key in enumerate(keys)}

    def origins(self, opens: Ints) -> Ints:
        """When the first rank opens each row's step. Replicas share no call, so each has its own origin."""
        aligned = pd.Series(opens - self._clock_offset)
        first: Ints = aligned.groupby([self.sheet, self.replica]).transform("min").to_numpy(np.int64)
        return np.where(self.is_apart[self.sheet], opens, first + self._clock_offset)

    def since_previous(self, origins: Ints) -> Floats:
        """How long after that of the same member's previous row each origin lies; NaN for its first."""
        order = np.argsort(self.member, kind="stable")
        follows = np.diff(self.member[order]) == 0
        elapsed = np.full(len(order), np.nan)
        elapsed[order[1:][follows]] = np.diff(origins[order])[follows]
        return elapsed

    def of_members(self, table: pd.DataFrame) -> pd.DataFrame:
        """The kept members' part of a table that is in order of member. The rest is never read."""
        column = table["member"].to_numpy()
        members = np.unique(self.member).astype(column.dtype)
        firsts, ends = column.searchsorted(members), column.searchsorted(members, "right")
        if (ends - firsts).sum() == len(table):
            return table
        return table.iloc[np.concatenate(list(map(np.arange, firsts, ends)))]

    def select(self, table: pd.DataFrame) -> pd.DataFrame:
        """What lies in kept rows, of a table with `member` and `step`; with its `row`, and in that order."""
        keys = [table[key].to_numpy() for key in ("member", "step")]
        # Rows mostly come in runs of one member and step, so each run is looked up once.
        firsts = np.flatnonzero(changes(*keys))
        run_keys = zip(*(key[firsts].tolist() for key in keys), strict=True)
        row = np.array([self._row_of.get(key, MISSING) for key in run_keys], np.int64)
        kept = np.argsort(row, kind="stable")[np.count_nonzero(row == MISSING) :]
        lengths = np.diff(firsts, append=len(table))[kept]
        order = firsts[kept].repeat(lengths) + count_within(lengths)
        columns = {name: table[name].to_numpy()[order] for name in table}
        return pd.DataFrame(columns | {"row": row[kept].repeat(lengths)}, copy=False)

    def _sheets_apart(self, duration: Ints) -> Mask:
        """Where one rank opens the step more than a whole step after another has closed it."""
        opens = self.opens - self._clock_offset
        job = numbered(self.sheet, self.replica)
        last_opening, first_close, longest = np.zeros((3, len(job)), np.int64)
        last_opening[job], first_close[job] = opens, opens + duration
        np.maximum.at(last_opening, job, opens)
        np.minimum.at(first_close, job, opens + duration)
        np.maximum.at(longest, job, duration)
        is_apart = (last_opening - first_close > longest)[job]
        return np.bincount(self.sheet[is_apart], minlength=self.sheet_count) > 0
