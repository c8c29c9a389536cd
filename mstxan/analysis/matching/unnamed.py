"""The group of a collective that names none, as gloo's and old NCCL traces' do not."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mstxan.analysis.matching.arrays import expanded, numbered, ordinals
from mstxan.analysis.matching.lanes import ROOTED, CallArrays, Lanes, Rows, is_operation
from mstxan.analysis.matching.membership import PIPELINE, Membership
from mstxan.analysis.matching.pairing import RESOLUTION_NS, match_channels
from mstxan.model.table import MISSING, Ints, Mask

_LEAST_FITTING = 0.7
"""The share of like calls that must fit a group. The rest may have lost a record."""
_FITTING_MARGIN = 0.15
"""A group that fits this much less often than another is out."""
_AS_TIGHT, _SYNCHRONISES = 4, 3
"""A call of a large group fits each part of it too, while sibling groups only happen to call at one time.

So the large group counts if its ends are at most this many times as far apart as the part's, or somewhat
more if they are this many times closer than its starts.
"""
_MEMBERS_PRESENT = 0.75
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
        tried = self._evidence(calls).assign(pool=_like_calls(calls, rows, group), group=group)
        won = self._chosen(tried)
        # A call cannot be in a group in which the other members place none of theirs.
        agreeing = pd.Series(won).groupby(tried["match"].to_numpy()).transform("mean").to_numpy()
        outvoted = won & (agreeing < _MEMBERS_PRESENT)
        if outvoted.any():
            won = self._chosen(tried.assign(fitting=tried["fitting"].mask(outvoted, 0.0)))
        return rows[won], group[won]

    def _chosen(self, tried: pd.DataFrame) -> Mask:
        options = tried.drop(columns="match").groupby(["pool", "group"], as_index=False).mean()
        chosen = self._best_fitting(options).combine_first(self._only_unjudged(options))
        won: Mask = chosen.reindex(tried["pool"]).to_numpy() == tried["group"].to_numpy()
        return won

    def _evidence(self, calls: CallArrays) -> pd.DataFrame:
        """Whether all members were in each call at one moment, and the log of how far apart they started
        and ended. NaN where a call says nothing about it."""
        placed = calls.take(self._rows)
        lanes = Lanes.of(placed, placed.issued, self._channel)
        followers, leaders = match_channels(placed, lanes, on_trial=True)
        leader = np.arange(len(placed))
        leader[followers] = leaders
        matches = pd.DataFrame({"start": placed.start, "end": placed.end}).groupby(leader)
        first, last = matches.transform("min"), matches.transform("max")
        together = (last["start"] <= first["end"]) | is_operation(placed.operation, ROOTED)

        captured = np.array([len(each.members) for each in self._membership.groups])[self._group]
        present = np.bincount(leader)[leader]
        fits = together & (present >= _MEMBERS_PRESENT * captured) & (captured > 1)
        # The more members, the further apart the first and the last lie by chance alone.
        spread = ((last - first) + RESOLUTION_NS).div(np.log2(present.clip(min=2)), axis=0)
        evidence: pd.DataFrame = spread[fits].apply(np.log).reindex(fits.index)
        return evidence.assign(match=leader, fitting=fits.astype(float).where(captured > 1))

    def _best_fitting(self, options: pd.DataFrame) -> pd.Series:
        """By pool, the group whose members end closest together, or a larger one that it is a part of."""
        best_fitting = options.groupby("pool")["fitting"].transform("max")
        viable = options[options["fitting"] >= (best_fitting - _FITTING_MARGIN).clip(lower=_LEAST_FITTING)]
        viable = viable.sort_values("end", kind="stable")
        tightest = viable.groupby("pool")[["group", "end"]].transform("first")
        as_tight = viable["end"] <= tightest["end"] + np.log(_AS_TIGHT)
        synchronises = viable["end"] <= viable["start"] - np.log(_SYNCHRONISES)
        synchronises &= viable["end"] <= tightest["end"] + np.log(_AS_TIGHT**2)
        pairs = list(zip(viable["group"].tolist(), tightest["group"].tolist(), strict=True))
        contains = {pair: self._contains(*pair) for pair in set(pairs)}
        possible = viable[(as_tight | synchronises) & np.array([contains[pair] for pair in pairs], bool)]
        possible = possible.assign(size=self._membership.sizes()[possible["group"].to_numpy()])
        largest_first: pd.DataFrame = possible.sort_values("size", ascending=False, kind="stable")
        return largest_first.groupby("pool")["group"].first()

    def _contains(self, whole: int, part: int) -> bool:
        groups = self._membership.groups
        return whole == part or all(rank in groups[whole].ranks for rank in groups[part].ranks)

    def _only_unjudged(self, options: pd.DataFrame) -> pd.Series:
        """By pool: what fits no group may be in the only one that has nobody to compare it with."""
        is_pipeline = np.array([each.label == PIPELINE for each in self._membership.groups])
        unjudged = options[options["fitting"].isna() & ~is_pipeline[options["group"].to_numpy()]]
        return unjudged.drop_duplicates("pool", keep=False).set_index("pool")["group"]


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
