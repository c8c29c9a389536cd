"""How long each call waited for a peer, and for whom."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mstxan.analysis.matching.arrays import ROWS_PER_BATCH, is_least, numbered
from mstxan.analysis.matching.lanes import POINT_TO_POINT, ROOTED, is_operation
from mstxan.analysis.matching.matcher import Matching
from mstxan.model.calls import Operation
from mstxan.model.intervals import changes
from mstxan.model.run import Run
from mstxan.model.table import MISSING, Floats, Ints, Mask

_NEGLIGIBLE_ABSENCE = 0.05
"""With at most this share of a group absent, the last to come is nearly always among those captured."""
_WAITED_FOR_THE_ABSENT = 2
"""Unless even the shortest of them took this many times as long as the group's quick like calls."""
_QUICK = 0.1
"""The quantile that counts as quick."""
_NEVER = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Waits:
    """A row for each call."""

    wait: Floats
    """From its start to the last arrival; NaN if that cannot be told."""
    transfer: Floats
    last_rank: NDArray[np.int32]
    is_complete: Mask
    is_free: Mask
    """A send, or the root of a broadcast, that ends whether or not the others have come."""


def measure_waits(run: Run, matching: Matching) -> Waits:
    size = len(matching.calls)
    waits = Waits(
        wait=np.full(size, np.nan),
        transfer=np.empty(size),
        last_rank=np.full(size, MISSING, np.int32),
        is_complete=np.zeros(size, bool),
        is_free=np.zeros(size, bool),
    )
    is_message = is_operation(matching.calls.operation, POINT_TO_POINT)
    _CollectiveMatches(run, matching, ~is_message).fill(waits)
    _fill_messages(run, matching, is_message, waits)
    return waits


class _CollectiveMatches:
    """Arrays have a row for each match, counting a call without a counterpart as a match of one."""

    def __init__(self, run: Run, matching: Matching, is_collective: Mask) -> None:
        self._run, self._matching, self._calls = run, matching, matching.calls
        self._is_collective = is_collective
        self._rank = run.members["rank"].to_numpy()
        is_leader = is_collective & (matching.leader == np.arange(len(is_collective), dtype=np.int32))
        self.leader = np.flatnonzero(is_leader)
        self._match_of_leader = np.cumsum(is_leader, dtype=np.int32) - 1
        self.group = matching.group[self.leader]
        self.size = matching.membership.sizes()[self.group]
        self._is_rooted = is_operation(self._calls.operation[self.leader], ROOTED)

        count = len(self.leader)
        self.present = np.zeros(count, np.int64)
        self.shortest = np.full(count, np.iinfo(np.int64).max)
        self.transit = np.full(count, np.nan)
        self._on_one_clock = np.ones(count, bool)
        clock, transit = matching.clocks.clock, run.calls["transit"].to_numpy()
        for rows, match in self._batches():
            np.add.at(self.present, match, 1)
            np.minimum.at(self.shortest, match, self._duration(rows))
            has_pieces = transit[rows] >= 0
            np.fmax.at(self.transit, match[has_pieces], transit[rows[has_pieces]].astype(float))
            elsewhere = clock[self._calls.member[rows]] != clock[self._calls.member[matching.leader[rows]]]
            self._on_one_clock[match[elsewhere]] = False
        self.is_complete = (self.present == self.size) & ~self._waits_for_unknown_ranks()

        self.last_arrival = np.full(count, _NEVER)
        self.last_row = np.zeros(count, np.int64)
        for rows, match in self._batches():
            arrival = self._arrival(rows, match)
            np.maximum.at(self.last_arrival, match, arrival)
            is_last = arrival == self.last_arrival[match]
            self.last_row[match[is_last]] = rows[is_last]

    def _waits_for_unknown_ranks(self) -> Mask:
        """Where nothing states a job's size: whether the group's calls show that it has more ranks.

        They do if, even on the member that came last, small calls take far longer than larger ones.
        """
        calls, groups = self._calls, self._matching.membership.groups
        is_open = np.array([*(not group.job.is_size_stated for group in groups), False])[self.group]
        if not is_open.any():
            return np.zeros(len(is_open), bool)
        keys = {
            "group": self.group,
            "operation": calls.operation[self.leader],
            "bytes": calls.bytes[self.leader],
        }
        matches = pd.DataFrame({**keys, "time": self.shortest})[is_open & (calls.bytes[self.leader] >= 0)]
        kinds = matches.groupby(list(keys))["time"].agg(["median", "sum"]).sort_index(ascending=False)
        quickest_as_large = kinds["median"].groupby(["group", "operation"]).cummin()
        is_slow = kinds["median"] > _WAITED_FOR_THE_ABSENT * quickest_as_large
        slow_share = (
            kinds["sum"].where(is_slow, 0).groupby("group").sum() / kinds["sum"].groupby("group").sum()
        )
        return np.isin(self.group, slow_share.index[slow_share > 0.5])

    def _batches(self) -> Iterator[tuple[Ints, Ints]]:
        for first in range(0, len(self._calls), ROWS_PER_BATCH):
            rows = first + np.flatnonzero(self._is_collective[first : first + ROWS_PER_BATCH])
            yield rows, self._match_of_leader[self._matching.leader[rows]].astype(np.int64)

    def _duration(self, rows: Ints) -> Ints:
        return self._calls.end[rows] - self._calls.start[rows]

    def _arrival(self, rows: Ints, match: Ints) -> Ints:
        """Read from the clock if there is only one. Otherwise the members are taken to end together."""
        by_clock = self._on_one_clock[match] | self._is_rooted[match]
        return np.where(by_clock, self._calls.start[rows], -self._duration(rows))

    def fill(self, waits: Waits) -> None:
        extra_wait, last_rank = self._beyond_the_captured()
        for rows, match in self._batches():
            duration = self._duration(rows)
            wait = self.last_arrival[match] - self._arrival(rows, match)
            is_free = self._is_rooted[match] & (wait >= duration) & (wait > 0)
            # It did not wait for the last member, but may have waited for the root.
            wait = np.where(is_free, duration - self.shortest[match], wait)
            wait = np.minimum(wait + extra_wait[match], duration)
            waits.wait[rows], waits.transfer[rows] = wait, duration - wait
            waits.last_rank[rows] = last_rank[match]
            waits.is_complete[rows], waits.is_free[rows] = self.is_complete[match], is_free

    def _beyond_the_captured(self) -> tuple[Floats, Ints]:
        """How long even the last captured member waited, and the rank that came last of all."""
        extra_wait = np.where(self.is_complete, 0.0, np.nan)
        last_rank = np.where(self.size > 1, self._rank[self._calls.member[self.last_row]], MISSING)
        partial = np.flatnonzero(~self.is_complete)
        if not len(partial):
            return extra_wait, last_rank
        shortest = self.shortest[partial]
        transfer = np.minimum(self._transfer_from_elsewhere(partial), shortest)
        extra_wait[partial] = shortest - transfer

        # The pieces of the member that came last name the peer that even it had to wait for.
        row = self.last_row[partial]
        late_peer = self._run.calls["late_peer"].to_numpy()[row].astype(np.int64)
        membership = self._matching.membership
        late_rank = membership.ranks_at(self.group[partial].astype(np.int64), late_peer)
        late_rank = np.where(
            late_rank >= 0, late_rank + membership.first_rank[self._calls.member[row]], MISSING
        )
        late_rank = np.where(late_rank == MISSING, self._only_absent_rank(partial), late_rank)
        waited = extra_wait[partial] > transfer
        came_last = (extra_wait[partial] <= transfer) & (self.present[partial] > 1)
        came_last &= self._is_nearly_complete(partial) | (self._duration(self.leader[partial]) > 2 * shortest)
        last_rank[partial] = np.where(waited, late_rank, np.where(came_last, last_rank[partial], MISSING))
        return extra_wait, last_rank

    def _only_absent_rank(self, matches: Ints) -> Ints:
        """Where a match lacks just one member, and that has no capture, no other can have been waited for."""
        groups = self._matching.membership.groups
        lacks_one = self.size[matches] - self.present[matches] == 1
        # An unknown group is -1, which is the spare place at the end.
        only_absent = np.full(len(groups) + 1, MISSING)
        for number in set(self.group[matches[lacks_one]].tolist()) - {MISSING}:
            group = groups[number]
            absent = [rank for rank in group.ranks if rank not in group.job.members]
            if len(absent) == 1:
                only_absent[number] = group.job.first_rank + absent[0]
        return np.where(lacks_one, only_absent[self.group[matches]], MISSING)

    def _is_nearly_complete(self, matches: Ints) -> Mask:
        absent = self.size[matches] - self.present[matches]
        return (absent > 0) & (absent <= _NEGLIGIBLE_ABSENCE * self.size[matches])

    def _transfer_from_elsewhere(self, partial: Ints) -> Floats:
        """From the best evidence that each incomplete match has, or NaN."""
        calls, groups = self._calls, self._matching.membership.groups
        size_known = calls.bytes[self.leader] >= 0
        # Without a size, only the place in the code says that two calls are alike.
        marker = np.where(size_known, MISSING, calls.marker[self.leader])
        kind = numbered(calls.operation[self.leader], calls.bytes[self.leader], marker)
        sorts = pd.factorize(pd.Series([(g.job.role, g.label, g.size) for g in groups] + [()], dtype=object))[
            0
        ]
        in_group = numbered(kind, self.group)
        in_like_groups = numbered(kind, np.where(size_known, sorts[self.group], MISSING - 1 - self.group))

        shortest = pd.Series(self.shortest.astype(float))
        measured = shortest.where(self.is_complete)
        in_own_group = measured.groupby(in_group).transform("median")
        like_calls = in_own_group.fillna(measured.groupby(in_like_groups).transform("median")).to_numpy()[
            partial
        ]
        own = self.shortest[partial]
        trusted = self._is_nearly_complete(partial)
        if trusted.any():
            quick = shortest.groupby(in_group).quantile(_QUICK).to_numpy()[in_group[partial]]
            trusted &= own <= _WAITED_FOR_THE_ABSENT * np.fmin(quick, like_calls)
        transfer = np.where(np.isnan(self.transit[partial]), like_calls, self.transit[partial])
        return np.where(trusted & ~(own > _WAITED_FOR_THE_ABSENT * transfer), own, transfer)


def _fill_messages(run: Run, matching: Matching, is_message: Mask, waits: Waits) -> None:
    calls, rank = matching.calls, run.members["rank"].to_numpy()
    messages = np.flatnonzero(is_message)
    if not len(messages):
        return
    one, other = matching.pairs
    rows, peers = np.concatenate([one, other]), np.concatenate([other, one])
    late = calls.start[peers] - calls.start[rows]
    duration = calls.end[rows] - calls.start[rows]
    is_free = (calls.operation[rows] == Operation.SEND) & (late > duration)
    if calls.on_cpu:
        # gloo leaves a send open until someone asks for it, so only a rank that stood still has waited.
        stood_still = run.calls["blocked"].to_numpy()[rows] >= duration - late
        is_free |= (calls.operation[rows] == Operation.SEND) & ~((late > 0) & stood_still)
    wait = np.where(is_free, 0, late.clip(0, duration))
    came_last = np.where(late > 0, calls.member[peers], calls.member[rows])

    # The rows of one batch share its interval, and so the longest of their waits.
    batch = np.full(len(calls), MISSING, np.int32)
    keys = (calls.member[messages], calls.start[messages], calls.end[messages])
    batch[messages] = np.cumsum(changes(*keys)) - 1
    longest = is_least(batch[rows].astype(np.int64), -wait, len(messages))
    batch_wait, batch_last = np.full(len(messages), np.nan), np.full(len(messages), MISSING)
    batch_wait[batch[rows[longest]]] = wait[longest]
    batch_last[batch[rows[longest]]] = rank[came_last[longest]]
    waits.wait[rows], waits.last_rank[rows] = batch_wait[batch[rows]], batch_last[batch[rows]]
    waits.transfer[messages] = calls.end[messages] - calls.start[messages] - waits.wait[messages]
    waits.is_complete[rows], waits.is_free[rows] = True, is_free

    free, receives = rows[is_free], peers[is_free]
    if calls.on_cpu:
        waits.transfer[free] = np.minimum(waits.transfer[free], waits.transfer[receives])
    _fill_unpaired(run, matching, messages, waits)


def _fill_unpaired(run: Run, matching: Matching, messages: Ints, waits: Waits) -> None:
    """From a message's pieces, or else from like messages that were paired."""
    calls, membership = matching.calls, matching.membership
    is_paired = waits.is_complete[messages]
    if is_paired.all():
        return
    roles = pd.factorize(run.members["role"])[0]
    kind = numbered(roles[calls.member[messages]], calls.operation[messages], calls.bytes[messages])
    like = pd.Series(waits.transfer[messages]).groupby(kind).transform("median").to_numpy()[~is_paired]
    rows = messages[~is_paired]
    transit = run.calls["transit"].to_numpy()[rows]
    duration = calls.end[rows] - calls.start[rows]
    transfer = np.minimum(np.where(np.isnan(transit), like, transit), duration)
    wait = duration - transfer
    if calls.on_cpu:
        waits.is_free[rows] = calls.operation[rows] == Operation.SEND
        wait = np.where(waits.is_free[rows] & ~np.isnan(wait), 0, wait)
    waits.wait[rows], waits.transfer[rows] = wait, transfer

    late_peer = run.calls["late_peer"].to_numpy()[rows].astype(np.int64)
    late = membership.ranks_at(matching.group[rows].astype(np.int64), late_peer)
    late = np.where(matching.peer[rows] != MISSING, matching.peer[rows], late)
    is_known = (late != MISSING) & (wait > transfer)
    waits.last_rank[rows] = np.where(is_known, late + membership.first_rank[calls.member[rows]], MISSING)
