"""The group of a collective that names none, as gloo's and old NCCL traces' do not."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mstxan.analysis.matching.arrays import expanded, is_least, mean_by, numbered, ordinals
from mstxan.analysis.matching.lanes import ROOTED, CallArrays, Lanes, Rows, is_among
from mstxan.analysis.matching.membership import Membership
from mstxan.analysis.matching.pairing import match_channels
from mstxan.model.table import MISSING, Floats, Ints

_LEAST_FITTING = 0.7
"""The share of like calls that must fit a group. The rest may have lost a record."""
_FITTING_MARGIN = 0.15
"""A call of a large group fits each part of it too, so the larger wins unless it fits this much less."""
_MEMBERS_PRESENT = 0.9
"""In a large group, some member has lost nearly any call."""


class Trial:
    """Each unnamed collective, placed in every group that its member is in."""

    def __init__(self, calls: CallArrays, rows: Rows, membership: Membership) -> None:
        self._membership = membership
        callers, caller = np.unique(calls.member[rows], return_inverse=True)
        candidates = [membership.candidates(member) for member in callers.tolist()]
        counts = np.array([len(groups) for groups in candidates], np.int64)
        flat = np.array([group for groups in candidates for group in groups], np.int64)
        first = (np.cumsum(counts) - counts)[caller]

        is_plain = np.array([len(groups) == 1 and self._is_beyond_doubt(groups[0]) for groups in candidates])
        plain = is_plain.astype(bool)[caller]
        self.certain_rows, self.certain_groups = rows[plain], flat[first[plain]]
        """The calls of members that are in only one group."""
        owner, index = expanded(counts[caller][~plain])
        self._rows = rows[~plain][owner]
        self._group = flat[first[~plain][owner] + index]
        self._channel = numbered(self._group, calls.operation[self._rows])
        self.lanes = Lanes.of(calls, self._rows, self._channel)

    def _is_beyond_doubt(self, index: int) -> bool:
        """Also if there is nobody to compare with, or nobody else to call."""
        group = self._membership.groups[index]
        return group.is_stated or len(group.members) < 2 or group.size == 2

    def groups(self, calls: CallArrays) -> tuple[Rows, Ints]:
        """The rows that fit a group, and that group. The clocks must be aligned."""
        rows, group = self._rows, self._group
        if not len(rows):
            return rows, group
        fits, spread = self._fits(calls)
        pool = _like_calls(calls, rows, group)
        choice = numbered(pool, group)
        size = int(choice.max()) + 1
        example = np.empty(size, np.int64)
        example[choice] = np.arange(len(choice))
        judged = ~np.isnan(fits)
        fitting = mean_by(choice[judged], fits[judged], size)
        fitted = fits == 1
        usual_spread = mean_by(choice[fitted], np.log1p(spread[fitted]), size)

        best_fitting = pd.Series(fitting).groupby(pool[example]).transform("max").to_numpy()
        viable = np.flatnonzero((fitting >= _LEAST_FITTING) & (fitting >= best_fitting - _FITTING_MARGIN))
        group_size = self._membership.sizes()[group[example]]
        viable = viable[np.lexsort((usual_spread[viable], -group_size[viable]))]
        winners = viable[is_least(pool[example][viable], np.arange(len(viable)), int(pool.max()) + 1)]
        won = np.isin(choice, winners)
        return rows[won], group[won]

    def _fits(self, calls: CallArrays) -> tuple[Floats, Floats]:
        """Whether all members of the group were in each call at one moment, and how far apart they ended.

        NaN where a call says nothing about it.
        """
        rows, group = self._rows, self._group
        placed = calls.take(rows)
        lanes = Lanes.of(placed, placed.issued, self._channel)
        followers, leaders = match_channels(placed, lanes)
        leader = np.arange(len(rows))
        leader[followers] = leaders
        matches = pd.DataFrame({"start": placed.start, "end": placed.end}).groupby(leader)
        first_end, last_end = (matches["end"].transform(how).to_numpy() for how in ("min", "max"))
        together = matches["start"].transform("max").to_numpy() <= first_end
        together |= is_among(placed.operation, ROOTED)

        captured = np.array([len(each.members) for each in self._membership.groups])[group]
        present = np.bincount(leader)[leader]
        fits = together & (present >= _MEMBERS_PRESENT * captured)
        return np.where(captured > 1, fits, np.nan), (last_end - first_end).astype(float)


def _like_calls(calls: CallArrays, rows: Rows, group: Ints) -> Ints:
    """A number that is equal for a member's calls that must be in the same group.

    gloo gives each group threads of its own. Elsewhere a call is in the same group in every step.
    """
    member, worker = calls.member[rows], calls.worker[rows]
    kind = numbered(member, calls.operation[rows], calls.marker[rows], calls.bytes[rows])
    in_step = ordinals(numbered(kind, calls.step[rows], group))
    has_worker = worker != MISSING
    return numbered(
        member, worker, np.where(has_worker, MISSING, kind), np.where(has_worker, MISSING, in_step)
    )
