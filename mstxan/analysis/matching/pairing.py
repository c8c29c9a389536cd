"""Pairs the calls of two lanes, once both are on one clock.

Calls that end together show how one lane is shifted against the other, and order pairs the rest. A lost
record changes the shift, so it costs only its own call.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mstxan.analysis.matching.arrays import batches, count_by, is_least, mean_by
from mstxan.analysis.matching.lanes import (
    POINT_TO_POINT,
    ROOTED,
    CallArrays,
    LaneIndex,
    Lanes,
    Rows,
    is_operation,
)
from mstxan.model.calls import Operation
from mstxan.model.intervals import changes
from mstxan.model.table import MISSING, Floats, Ints, Mask

_SAME_SIZE = (Operation.ALL_REDUCE, Operation.BROADCAST, Operation.REDUCE, Operation.SEND, Operation.RECEIVE)
"""The other operations have variants in which each member moves another amount."""
RESOLUTION_NS = 1_000
"""Some traces count whole microseconds."""
_TOLERANCE = 8
"""Times the geometric mean of the gaps between ends: four standard deviations, were they normal."""
_CLOCK_ERROR_SHARE = 0.1
"""Of the time between a lane's calls. Two calls that miss each other by less can still be one."""
_MESSAGE_CLOCK_ERROR_NS = 1_000_000
"""An estimated offset can make a message seem to arrive this much before it was sent."""
_LEAST_PAIRED_SHARE = 0.5
"""Two lanes with fewer pairs while both were recorded are not the same calls."""
_ENDS_TOGETHER_SHARE = 0.75
"""With fewer pairs, messages are taken to be buffered, so that their ends say nothing."""
_ROUNDS = 4
"""Each round pairs the calls that all earlier reference lanes had lost."""


def match_channels(calls: CallArrays, lanes: Lanes, on_trial: bool = False) -> tuple[Rows, Rows]:
    """Pairs of rows: a call, and the call that leads its match. A leader is not listed as its own pair.

    Lanes `on_trial` also hold calls of other channels, so that few pairs among them are no bad sign.
    """
    followers, leaders = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
    is_paired = np.zeros(len(calls), bool)
    for round_number in range(_ROUNDS):
        own, reference = lanes.with_references()
        found = len(followers)
        for batch in batches(lanes.length[own] + lanes.length[reference]):
            comparison = LaneComparison(calls, lanes, own[batch], reference[batch])
            # What is left over has holes everywhere, so its order means nothing.
            partner = comparison.unmistakable() if round_number else comparison.partners(on_trial)
            rows, others = comparison.rows_of(partner)
            if len(rows):
                is_paired[rows] = is_paired[others] = True
                followers.append(rows)
                leaders.append(others)
        if len(followers) == found:
            break
        was_reference = np.isin(np.arange(len(lanes)), reference).repeat(lanes.length)
        lanes = lanes.keeping(~is_paired[lanes.rows] & ~was_reference)
    return np.concatenate(followers), np.concatenate(leaders)


@dataclass(frozen=True)
class PartnerFit:
    """How each call lies against the call of the other lane that is proposed for it."""

    gap: Ints
    """Between their ends."""
    overlap: Ints
    same_size: Mask


class LaneComparison:
    """Some lanes, each beside one other lane. Such a pair of lanes is a *link*.

    Arrays have a row for each call of the first lanes. A *partner* is a place in `others`, or MISSING.
    """

    def __init__(self, calls: CallArrays, lanes: Lanes, own: Ints, other: Ints) -> None:
        self._calls = calls
        self.own, self.others = lanes.take(own), lanes.take(other)
        self.link = self.own.lane_of_places()
        self._operation = calls.operation[self.own.rows[self.own.first]]
        ends = LaneIndex(self.others, calls.end[self.others.rows])
        self.nearest = ends.nearest(self.link, calls.end[self.own.rows])
        self.fit = self._fit(self.nearest)
        self.is_closest = is_least(self.nearest, self.fit.gap, len(self.others.rows))
        """Whether no other call of its lane ends nearer to its `nearest`."""

    def rows_of(self, partner: Ints) -> tuple[Rows, Rows]:
        paired = partner >= 0
        return self.own.rows[paired], self.others.rows[partner[paired]]

    def unmistakable(self) -> Ints:
        """Partners that ran together for longer than their ends are apart, as only one call can."""
        certain = self.is_closest & self.fit.same_size & (self.fit.gap <= self.fit.overlap)
        return np.where(certain, self.nearest, MISSING)

    def ending_together(self) -> Ints:
        """Partners whose ends are as close as is usual on their link."""
        return np.where(self.is_closest & self._is_usual(self.fit), self.nearest, MISSING)

    def partners(self, on_trial: bool) -> Ints:
        partner = self._by_ends_and_order()
        paired = self._count(partner >= 0)
        possible = np.minimum(self._count(self._while_other_recorded()), self.others.length).clip(min=1)
        if not on_trial:
            partner[(paired < _LEAST_PAIRED_SHARE * possible)[self.link]] = MISSING

        may_be_buffered = is_operation(self._operation, ROOTED + POINT_TO_POINT)
        if not may_be_buffered.any():
            return partner
        in_order = self.by_order_in_steps()
        if self._calls.on_cpu:
            return np.where(may_be_buffered[self.link], in_order, partner)
        # Where the two methods differ, the ends decide only on a link whose calls mostly end together.
        block = _step_blocks(self._calls, self.own)[0]
        differs = count_by(block, (partner >= 0) & (partner != in_order), len(block)) > 0
        # A receiver that is always late ends nearer to the next send, but cannot have that message yet.
        is_impossible = (partner >= 0) & ~self._is_possible(partner, causal=True)
        differs &= count_by(block, is_impossible, len(block)) == 0
        ends_decide = differs[block] & (paired >= _ENDS_TOGETHER_SHARE * possible)[self.link]
        by_order = may_be_buffered[self.link] & (in_order >= 0) & ~ends_decide
        partner = np.where(by_order, in_order, partner)
        return self._one_to_one(partner, doubt=~by_order)

    def _one_to_one(self, partner: Ints, doubt: NDArray[Any]) -> Ints:
        """Of the calls that claim one partner, the least doubtful keeps it."""
        keeps = is_least(partner + 1, doubt.astype(np.int64), len(self.others.rows) + 1)
        return np.where(keeps, partner, MISSING)

    def _count(self, chosen: Mask) -> Ints:
        return count_by(self.link, chosen, len(self.own))

    def _fit(self, partner: Ints) -> PartnerFit:
        calls, rows, others = self._calls, self.own.rows, self.others.rows[partner]
        size, other_size = calls.bytes[rows], calls.bytes[others]
        may_differ = (size < 0) | (other_size < 0) | ~is_operation(calls.operation[rows], _SAME_SIZE)
        gap = np.abs(calls.end[rows] - calls.end[others])
        return PartnerFit(gap, calls.overlap(rows, others), may_differ | (size == other_size))

    @cached_property
    def _tolerance(self) -> Floats:
        """For each call, how far from its partner's end it may end."""
        counted = self.is_closest & (self.fit.overlap > -self._clock_error)
        logarithms = np.log(self.fit.gap[counted] + RESOLUTION_NS)
        usual_gap = np.exp(mean_by(self.link[counted], logarithms, len(self.own)))
        tolerance: Floats = _TOLERANCE * usual_gap.clip(min=RESOLUTION_NS)
        return tolerance[self.link]

    @cached_property
    def _clock_error(self) -> Floats:
        spacing = np.minimum(self.own.spacing(self._calls), self.others.spacing(self._calls))
        return np.where(np.isfinite(spacing), _CLOCK_ERROR_SHARE * spacing, RESOLUTION_NS)[self.link]

    def _may_be_one(self, fit: PartnerFit) -> Mask:
        return fit.same_size & (fit.overlap >= -np.minimum(self._tolerance, self._clock_error))

    def _is_usual(self, fit: PartnerFit) -> Mask:
        return self._may_be_one(fit) & (fit.gap <= self._tolerance)

    def _while_other_recorded(self) -> Mask:
        calls, others = self._calls, self.others
        began, stopped = calls.start[others.rows[others.first]], calls.end[others.rows[others.last]]
        rows = self.own.rows
        return (calls.end[rows] >= began[self.link]) & (calls.start[rows] <= stopped[self.link])

    def _by_ends_and_order(self) -> Ints:
        is_firm = self.is_closest & self._is_usual(self.fit) | (self.unmistakable() >= 0)
        position, other_position = self._positions()
        shift = other_position[self.nearest] - position
        is_anchor = self._confirmed(is_firm, shift)
        if is_anchor.all():
            return self.nearest.copy()

        before, after = self._shifts_around(is_anchor, shift)
        wanted = position + before
        ordered = LaneIndex(self.others, other_position).nearest(self.link, wanted)
        fit = self._fit(ordered)
        # Where nothing was lost the order alone is right, however a busy host scattered the ends.
        unshifted = self._count(is_anchor & (shift != 0)) == 0
        intact = (unshifted & (self.own.length == self.others.length))[self.link]
        agrees = np.where(intact, self._may_be_one(fit), self._is_usual(fit))
        agrees |= fit.same_size & (fit.overlap > np.minimum(fit.gap, self._tolerance))
        in_order = (before == after) & (other_position[ordered] == wanted) & agrees

        partner = np.where(is_firm, self.nearest, MISSING)
        partner = np.where(in_order & ~is_anchor, ordered, partner)
        doubt = np.where(is_anchor, 0, np.where(in_order, 1, 2))
        return self._one_to_one(partner, doubt)

    def _positions(self) -> tuple[Ints, Ints]:
        """The calls' sequence numbers where both lanes have them throughout, or else their order."""
        sides = (self.own, self.others)
        has_numbers = np.ones(len(self.own), bool)
        for lanes in sides:
            sequence, lane = self._calls.sequence[lanes.rows], lanes.lane_of_places()
            falls = (np.diff(sequence, prepend=0) <= 0) & ~changes(lane)
            has_numbers &= count_by(lane, (sequence < 0) | falls, len(lanes)) == 0
        # In a group of three, a sender and its receiver count different calls.
        has_numbers &= ~is_operation(self._operation, POINT_TO_POINT)
        positions = []
        for lanes in sides:
            lane = lanes.lane_of_places()
            order = np.arange(len(lane)) - lanes.first[lane]
            positions.append(np.where(has_numbers[lane], self._calls.sequence[lanes.rows], order))
        return positions[0], positions[1]

    def _confirmed(self, is_firm: Mask, shift: Ints) -> Mask:
        """The firm pairs whose shift a neighbour shares, unlike calls that overtook each other."""
        firm = np.flatnonzero(is_firm)
        repeats = ~changes(self.link[firm], shift[firm])
        confirmed = np.zeros(len(is_firm), bool)
        confirmed[firm] = repeats | np.roll(repeats, -1)
        return confirmed

    def _shifts_around(self, is_anchor: Mask, shift: Ints) -> tuple[Ints, Ints]:
        """The shift of the previous anchor and of the next. At a lane's edges, one stands for both."""
        place = np.arange(len(shift))
        previous = np.maximum.accumulate(np.where(is_anchor, place, MISSING))
        following = np.minimum.accumulate(np.where(is_anchor, place, len(place))[::-1])[::-1]
        has_previous = previous >= self.own.first[self.link]
        has_following = following <= self.own.last[self.link]
        padded = np.append(shift, 0)
        before = np.where(has_previous, padded[previous], np.where(has_following, padded[following], 0))
        return before, np.where(has_following, padded[following], before)

    def by_order_in_steps(self, causal: bool = True) -> Ints:
        """For calls that need not end together: in order, in the steps where both have equally many."""
        calls = self._calls
        block, first, length = _step_blocks(calls, self.own)
        other_block, other_first, other_length = _step_blocks(calls, self.others)
        # The clocks say which steps belong together, since their numbers may not.
        middle = first + length // 2
        other_middle = other_first + other_length // 2
        link = self.link[first]
        blocks_in_lane = np.bincount(self.others.lane_of_places()[other_first], minlength=len(self.own))
        middles = Lanes(self.others.rows[other_middle], blocks_in_lane, self.own.channel, self.own.member)
        moment, other_moment = (_moment(calls, rows) for rows in (self.own.rows[middle], middles.rows))
        counterpart = LaneIndex(middles, other_moment).nearest(link, moment)
        distance = np.abs(moment - other_moment[counterpart])
        usable = is_least(counterpart, distance, len(other_first)) & (length == other_length[counterpart])

        # Equal counts prove nothing in a step in which both lanes lost a record.
        both_lost = usable & _is_short(link, length)
        usable &= ~both_lost

        place = np.arange(len(block))
        by_step = np.where(usable[block], other_first[counterpart][block] + place - first[block], MISSING)
        usable &= count_by(block, ~self._is_possible(by_step, causal), len(first)) == 0
        by_step = np.where(usable[block], by_step, MISSING)

        # Calls that straddle steps upset those counts, though nothing was lost.
        same_length = (self.own.length == self.others.length)[self.link]
        whole = np.where(same_length, (self.others.first - self.own.first)[self.link] + place, MISSING)
        upset = ~self._is_possible(whole, causal) | ((by_step >= 0) & (by_step != whole))
        reach = np.abs(counterpart[block] - other_block[whole])
        intact = self._count(upset | (reach > 1) | both_lost[block]) == 0
        return np.where(intact[self.link], whole, by_step)

    def _is_possible(self, partner: Ints, causal: bool) -> Mask:
        """The sizes agree, and if `causal`, no message is received before it was sent."""
        calls, rows, others = self._calls, self.own.rows, self.others.rows[partner]
        is_send = calls.operation[rows] == Operation.SEND
        send, receive = np.where(is_send, rows, others), np.where(is_send, others, rows)
        too_early = calls.end[receive] + _MESSAGE_CLOCK_ERROR_NS < calls.start[send]
        too_early &= calls.operation[send] == Operation.SEND
        too_early &= causal
        return (partner >= 0) & self._fit(partner).same_size & ~too_early


def _is_short(lane: Ints, length: Ints) -> Mask:
    """The steps that have somewhat fewer calls than most of their lane's steps all have."""
    usual = pd.Series(length).groupby(lane).transform("median").to_numpy()
    is_regular = mean_by(lane, length == usual, int(lane.max()) + 1)[lane] > 0.5
    is_short: Mask = is_regular & (length < usual) & (2 * length >= usual)
    return is_short


def _moment(calls: CallArrays, rows: Rows) -> Ints:
    """When the data moved, as nearly as one end can tell."""
    return np.where(calls.operation[rows] == Operation.SEND, calls.start[rows], calls.end[rows])


def _step_blocks(calls: CallArrays, lanes: Lanes) -> tuple[Ints, Ints, Ints]:
    """The runs of a lane's calls in one step: each place's run, and each run's first place and length."""
    starts_block = changes(lanes.lane_of_places(), calls.step[lanes.rows])
    first = np.flatnonzero(starts_block)
    return np.cumsum(starts_block) - 1, first, np.diff(first, append=len(lanes.rows))
