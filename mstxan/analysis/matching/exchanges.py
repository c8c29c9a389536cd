"""Batched sends and receives that name no peer, as Megatron's pipeline makes them on an accelerator.

The peer is a neighbour in the group, and both ends of such an exchange finish together.
"""

from __future__ import annotations

import numpy as np

from mstxan.analysis.matching.arrays import batches, count_by, is_least, mean_by
from mstxan.analysis.matching.lanes import CallArrays, LaneIndex, Lanes, Rows
from mstxan.analysis.matching.membership import Membership
from mstxan.analysis.matching.pairing import LaneComparison
from mstxan.model.calls import Operation
from mstxan.model.table import MISSING, Ints, Mask

_LEAST_UNPAIRED_SHARE = 0.2
"""Lost records leave fewer calls unpaired than this. Batches with two peers leave more."""


class Exchanges:
    """Lanes of such calls, whose channel is their group, and the links between neighbours."""

    def __init__(self, calls: CallArrays, rows: Rows, group: Ints, membership: Membership) -> None:
        self.lanes = Lanes.of(calls, rows, group)
        places = zip(self.lanes.channel.tolist(), self.lanes.member.tolist(), strict=True)
        lane_of = {place: lane for lane, place in enumerate(places)}
        self._previous = np.full(len(self.lanes), MISSING)
        """With `_next`, the neighbours' lanes. The ends of a group of three or more are neighbours too."""
        self._next = np.full(len(self.lanes), MISSING)
        self._position = np.zeros(len(self.lanes), np.int64)
        self._wraps = np.zeros(len(self.lanes), bool)
        for index in np.unique(self.lanes.channel).tolist():
            described = membership.groups[index]
            ring = [
                lane_of.get((index, described.job.members.get(r, MISSING)), MISSING) for r in described.ranks
            ]
            for position, lane in enumerate(ring):
                if lane != MISSING and len(ring) > 1:
                    self._position[lane], self._wraps[lane] = position, position == len(ring) - 1
                    self._previous[lane] = ring[position - 1]
                    self._next[lane] = ring[(position + 1) % len(ring)]

    def neighbours(self) -> tuple[Ints, Ints]:
        """Each lane but a group's last, and the next one."""
        own = np.flatnonzero((self._next != MISSING) & ~self._wraps)
        return own, self._next[own]

    def pairs(self, calls: CallArrays) -> tuple[Rows, Rows]:
        """The clocks must be aligned. A call with two peers can be in two pairs."""
        is_paired = np.zeros(len(calls), bool)
        found = [(np.empty(0, np.int32), np.empty(0, np.int32))]
        own, other = self.neighbours()
        # Exchanges along a pipeline often end at nearly the same time. The first stage has one neighbour,
        # so pairing from there onwards leaves each stage only the calls that are for the next.
        for position in np.unique(self._position[own]).tolist():
            here = self._position[own] == position
            for batch in batches(self.lanes.length[own[here]] + self.lanes.length[other[here]]):
                rows, others = self._ending_together(calls, own[here][batch], other[here][batch], is_paired)
                is_paired[rows] = is_paired[others] = True
                found.append((rows, others))
        found.append(self._with_two_peers(calls, is_paired))
        one, other = (np.concatenate(side) for side in zip(*found, strict=True))
        codes = np.unique(np.minimum(one, other).astype(np.int64) * len(calls) + np.maximum(one, other))
        return (codes // len(calls)).astype(np.int32), (codes % len(calls)).astype(np.int32)

    def _ending_together(
        self, calls: CallArrays, own: Ints, other: Ints, is_paired: Mask
    ) -> tuple[Rows, Rows]:
        both = self.lanes.take(np.concatenate([own, other]))
        is_free = ~is_paired[both.rows]
        length = count_by(both.lane_of_places(), is_free, len(both))
        free = Lanes(both.rows[is_free], length, both.channel, both.member)
        links = np.flatnonzero(length[: len(own)] * length[len(own) :])
        if not len(links):
            return both.rows[:0], both.rows[:0]
        comparison = LaneComparison(calls, free, links, links + len(own))
        rows, others = comparison.rows_of(comparison.ending_together())
        one_way = calls.operation[rows] != Operation.SEND_RECEIVE
        fits = ~one_way | (calls.operation[rows] != calls.operation[others])
        return rows[fits], others[fits]

    def _with_two_peers(self, calls: CallArrays, is_paired: Mask) -> tuple[Rows, Rows]:
        """An interleaved schedule sends to one neighbour while it receives from the other.

        Such a batch ends with the later of the two, so it is paired with the neighbour that came last.
        """
        lanes = self.lanes
        lane = lanes.lane_of_places()
        surrounded = (self._previous != MISSING) & (self._next != MISSING)
        judged = surrounded[lane] & (calls.operation[lanes.rows] == Operation.SEND_RECEIVE)
        group = lanes.channel[lane]
        unpaired_share = mean_by(group[judged], ~is_paired[lanes.rows[judged]], int(group.max(initial=0)) + 1)
        wanted = judged & (unpaired_share > _LEAST_UNPAIRED_SHARE)[group]
        rows, lane = lanes.rows[wanted], lane[wanted]
        if not len(rows):
            return rows, rows
        starts = LaneIndex(lanes, calls.start[lanes.rows])
        sides = np.concatenate([self._previous[lane], self._next[lane]])
        rows = np.concatenate([rows, rows])
        place = starts.nearest(sides, calls.end[rows])
        place = np.maximum(place - (calls.start[lanes.rows[place]] >= calls.end[rows]), lanes.first[sides])
        others = lanes.rows[place]
        meets = calls.overlap(rows, others) > 0
        rows, others = rows[meets], others[meets]
        came_last = is_least(rows.astype(np.int64), calls.end[rows] - calls.start[others], len(calls))
        return rows[came_last], others[came_last]
