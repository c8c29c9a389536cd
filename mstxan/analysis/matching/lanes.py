"""Calls arranged for matching.

A *channel* holds calls that can only match each other: one operation of one group, or the messages from one
rank to another. A *lane* is one member's calls in a channel, in the order in which it issued them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mstxan.analysis.matching.arrays import expanded, is_least, stable_order
from mstxan.model.calls import Operation
from mstxan.model.intervals import changes
from mstxan.model.run import Run
from mstxan.model.table import Ints, Mask

POINT_TO_POINT = (Operation.SEND, Operation.RECEIVE, Operation.SEND_RECEIVE)
ROOTED = (Operation.BROADCAST, Operation.REDUCE, Operation.GATHER, Operation.SCATTER)
"""Some members of these can finish before others have begun."""
_COLUMNS = ("member", "step", "marker", "start", "end", "operation", "sequence", "bytes", "worker")

Rows = NDArray[np.int32]
"""Rows of `Run.calls`."""


def is_operation(operation: NDArray[Any], wanted: Sequence[Operation]) -> Mask:
    is_wanted = np.zeros(len(Operation), bool)
    is_wanted[list(wanted)] = True
    found: Mask = is_wanted[operation]
    return found


@dataclass(frozen=True)
class CallArrays:
    """The columns of `Run.calls` that matching reads."""

    member: NDArray[np.int32]
    step: Ints
    marker: NDArray[np.int32]
    start: Ints
    end: Ints
    operation: NDArray[np.int8]
    sequence: NDArray[np.int32]
    bytes: Ints
    worker: NDArray[np.int32]
    issued: Rows
    """All rows by member, and then in the order of issue."""
    on_cpu: bool

    @classmethod
    def of(cls, run: Run) -> CallArrays:
        columns = {name: run.calls[name].to_numpy() for name in _COLUMNS}
        on_cpu = run.platform == "cpu"
        # gloo's threads may pick up two calls in either order.
        moment = run.calls["ready" if on_cpu else "start"].to_numpy()
        if on_cpu:
            # A gloo send is under way before its slice opens, and may even have arrived by then.
            columns["start"] = np.where(columns["operation"] == Operation.SEND, moment, columns["start"])
        return cls(**columns, issued=_in_order(columns["member"], moment), on_cpu=on_cpu)

    def __len__(self) -> int:
        return len(self.member)

    def take(self, rows: Rows) -> CallArrays:
        """For rows in the order of issue, which may repeat."""
        columns = {name: getattr(self, name)[rows] for name in _COLUMNS}
        return CallArrays(**columns, issued=np.arange(len(rows), dtype=np.int32), on_cpu=self.on_cpu)

    def rows_where(self, chosen: Mask) -> Rows:
        return self.issued[chosen[self.issued]]

    def overlap(self, rows: NDArray[Any], others: NDArray[Any]) -> Ints:
        """How long two calls ran together; negative for the time between them."""
        first_end = np.minimum(self.end[rows], self.end[others])
        overlap: Ints = first_end - np.maximum(self.start[rows], self.start[others])
        return overlap


def _in_order(member: NDArray[np.int32], moment: Ints) -> Rows:
    same_member = member[1:] == member[:-1]
    if (member[1:] < member[:-1]).any() or (same_member & (moment[1:] < moment[:-1])).any():
        return np.lexsort((moment, member)).astype(np.int32)
    return np.arange(len(member), dtype=np.int32)


@dataclass(frozen=True)
class Lanes:
    rows: Rows
    """Lane after lane. An index into this is called a *place*."""
    length: Ints
    channel: Ints
    member: Ints

    @classmethod
    def of(cls, calls: CallArrays, rows: Rows, channel: NDArray[Any]) -> Lanes:
        """From rows in the order of `calls.issued`, and the channel of each."""
        order = stable_order(channel)
        rows, channel = rows[order], channel[order]
        member = calls.member[rows]
        first = np.flatnonzero(changes(channel, member))
        length = np.diff(first, append=len(rows))
        return cls(rows, length, channel[first].astype(np.int64), member[first].astype(np.int64))

    def __len__(self) -> int:
        return len(self.length)

    @cached_property
    def first(self) -> Ints:
        return np.cumsum(self.length) - self.length

    @cached_property
    def last(self) -> Ints:
        return self.first + self.length - 1

    def take(self, lanes: Ints) -> Lanes:
        owner, index = expanded(self.length[lanes])
        rows = self.rows[self.first[lanes][owner] + index]
        return Lanes(rows, self.length[lanes], self.channel[lanes], self.member[lanes])

    def keeping(self, is_kept: Mask) -> Lanes:
        """With only those places, and without the lanes that this empties."""
        places = np.flatnonzero(is_kept)
        lanes, length = np.unique(np.searchsorted(self.first, places, "right") - 1, return_counts=True)
        return Lanes(self.rows[places], length, self.channel[lanes], self.member[lanes])

    def lane_of_places(self) -> Ints:
        return np.repeat(np.arange(len(self)), self.length)

    def with_references(self) -> tuple[Ints, Ints]:
        """Every lane but each channel's longest, and for each that longest lane: its reference."""
        channel = np.cumsum(changes(self.channel)) - 1
        is_reference = is_least(channel, -self.length, len(self))
        followers = np.flatnonzero(~is_reference)
        return followers, np.flatnonzero(is_reference)[channel[followers]]

    def spacing(self, calls: CallArrays) -> NDArray[np.float64]:
        """The mean time from one of a lane's calls to the next; infinite for a single call."""
        extent = calls.end[self.rows[self.last]] - calls.end[self.rows[self.first]]
        return np.where(self.length > 1, np.abs(extent) / (self.length - 1).clip(min=1), np.inf)


class LaneIndex:
    """Finds the call in a lane whose value, such as its end, is nearest to a given one."""

    def __init__(self, lanes: Lanes, values: NDArray[Any]) -> None:
        """`values` has one for each place."""
        self._lanes = lanes
        values = values.astype(np.int64, copy=False)
        self._least, self._most = int(values.min()), int(values.max())
        # A key holds the lane above the value, which loses its lowest bits if both would not fit.
        self._value_bits = 62 - len(lanes).bit_length()
        self._dropped_bits = max(0, (self._most - self._least).bit_length() - self._value_bits)
        keys = self._key(lanes.lane_of_places(), values)
        self._order = np.argsort(keys, kind="stable")
        self._keys, self._values = keys[self._order], values[self._order]

    def _key(self, lane: Ints, values: Ints) -> Ints:
        within = (values.clip(self._least, self._most) - self._least) >> self._dropped_bits
        key: Ints = (lane << self._value_bits) | within
        return key

    def nearest(self, lane: Ints, values: NDArray[Any]) -> Ints:
        """A place for each value. The arguments may have any shapes that broadcast."""
        values = values.astype(np.int64, copy=False)
        following = np.searchsorted(self._keys, self._key(lane, values))
        after = np.minimum(following, self._lanes.last[lane])
        before = np.maximum(following - 1, self._lanes.first[lane])
        before_is_nearer = values - self._values[before] < self._values[after] - values
        places: Ints = self._order[np.where(before_is_nearer, before, after)]
        return places
