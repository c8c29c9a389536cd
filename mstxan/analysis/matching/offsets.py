"""How far one lane's clock is ahead of another's, from calls that end together.

Training repeats itself, so a wrong offset of one layer or one step fits fairly well too. Many offsets are
tried, and each is judged on calls both near to and far from the pair that suggested it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mstxan.analysis.matching.arrays import row_quantile
from mstxan.analysis.matching.lanes import CallArrays, LaneIndex, Lanes
from mstxan.analysis.matching.pairing import RESOLUTION_NS
from mstxan.model.intervals import changes
from mstxan.model.table import Floats, Ints, Mask

END_NOISE_NS = 20_000
"""Even on one clock, the members of a call end about this far apart."""
_MOST_DRIFT = 1e-4
"""Two quartz clocks that nothing corrects part by up to 100 ppm."""
_PROBES_PER_SIDE = 6
_SAMPLES = 32
_ANCHORS = ((0.5, 0), (0.3, 0), (0.7, 1))
"""Where in a lane to look for a pair, and how many calls into that step. Any one may have no counterpart."""
_STEPS_TRIED = np.array([0, -1, 1, -2, 2, -3, 3])
_PREFERENCE = np.log(2)
"""What step and sequence numbers suggest stands, unless another offset fits twice as well."""
_SAME_CLOCK_PREFERENCE = np.log(4)
_LEAST_OVERLAPPING = 0.75
_LEAST_SAMPLES_AS_PROOF = 4
_STAGGER_SCATTERS = 100
_SIGNIFICANCE = 3
"""A difference counts if it is this many times the scatter."""


@dataclass(frozen=True)
class Offsets:
    """For each link: at `moment` the first lane's clock is `offset` ahead, and it gains `drift` ns per ns."""

    moment: Ints
    offset: Ints
    drift: Floats
    scatter: Floats
    """How far from that line the calls' ends lie."""
    fitting: Floats
    """The share of the sampled calls that then have a counterpart."""
    is_proven: Mask
    """Whether ends agree far better than starts do, which calls of different groups would not."""


@dataclass(frozen=True)
class _NearbyCalls:
    """Calls of each link's first lane, against the calls that end nearest to them. A row for each link."""

    elapsed: Floats
    late_end: Floats
    late_start: Floats
    overlap: Floats
    counted: Mask


class OffsetSearch:
    def __init__(self, calls: CallArrays, lanes: Lanes, own: Ints, other: Ints) -> None:
        self._calls = calls
        self._rows = lanes.rows
        self._first, self._last = lanes.first[own], lanes.last[own]
        distinct, self._other = np.unique(other, return_inverse=True)
        self._others = lanes.take(distinct)
        self._other_ends = calls.end[self._others.rows]
        self._index = LaneIndex(self._others, self._other_ends)
        self._spacing = self._others.spacing(calls)[self._other]
        self._links = np.arange(len(own))

    def offsets(self, same_host: Mask, has_host: Mask, reach: int) -> Offsets:
        """`reach` is how many calls on either side of each guess are tried too.

        `same_host` also holds for two members that both lack a host's name.
        """
        anchor, offset, cost = self._best_guess(reach)
        moment = self._end(anchor)
        found = self._followed(anchor, offset)

        zero = np.zeros(len(anchor), np.int64)
        unshifted = self._sampled(self._first, self._last, moment, zero, zero.astype(float))
        overlapping = _share(unshifted.overlap >= -END_NOISE_NS, unshifted.counted)
        one_clock = same_host & (overlapping >= _LEAST_OVERLAPPING)
        if not self._calls.on_cpu:
            # Hosts can share a name. On a CPU, though, a call's members end too far apart to tell.
            one_clock &= self._cost(anchor, zero[:, None])[:, 0] <= cost + _SAME_CLOCK_PREFERENCE
        # Sibling groups on one host make like calls a little apart, which must not pass for another clock.
        first_step, last_step = (self._calls.step[self._rows[edge]] for edge in (self._first, self._last))
        step_length = (self._end(self._last) - self._end(self._first)) / (last_step - first_step).clip(min=1)
        stagger = np.where(has_host, step_length, _STAGGER_SCATTERS * found.scatter)
        is_staggered = np.abs(found.offset) < stagger
        return Offsets(
            moment=moment,
            offset=np.where(one_clock, 0, found.offset),
            drift=np.where(one_clock, 0.0, found.drift),
            scatter=np.where(one_clock, 0.0, found.scatter),
            fitting=np.where(one_clock, overlapping, found.fitting),
            is_proven=one_clock | (found.is_proven & ~(same_host & is_staggered)),
        )

    def _end(self, places: Ints) -> Ints:
        return self._calls.end[self._rows[places]]

    def _best_guess(self, reach: int) -> tuple[Ints, Ints, Floats]:
        best_anchor, best_offset = self._first.copy(), np.zeros(len(self._first), np.int64)
        best_cost = np.full(len(self._first), np.inf)
        lowest, highest = self._others.first[self._other, None], self._others.last[self._other, None]
        for share, skipped in _ANCHORS:
            anchor = self._start_of_step(self._first + ((self._last - self._first) * share).astype(np.int64))
            suggested, others = self._guesses(anchor)
            anchor, suggested, others = (
                np.minimum(anchor + skipped, self._last),
                suggested + skipped,
                others + skipped,
            )
            around = np.column_stack([suggested, others])[:, :, None] + np.arange(-reach, reach + 1)
            guesses = _without_repeats(around.reshape(len(anchor), -1).clip(lowest, highest))
            offsets = self._end(anchor)[:, None] - self._other_ends[guesses]
            cost = self._cost(anchor, offsets) - _PREFERENCE * (guesses == suggested[:, None])
            choice = cost.argmin(axis=1)
            better = cost[self._links, choice] < best_cost
            best_anchor[better] = anchor[better]
            best_offset[better] = offsets[self._links, choice][better]
            best_cost[better] = cost[self._links, choice][better]
        return best_anchor, best_offset, best_cost + _PREFERENCE

    def _start_of_step(self, places: Ints) -> Ints:
        """The first call of each place's step. Counting from there, earlier lost records do not matter."""
        step = self._calls.step[self._rows[places]]
        low, high = self._first.copy(), places.copy()
        while (low < high).any():
            middle = (low + high) // 2
            is_inside = self._calls.step[self._rows[middle]] == step
            low, high = np.where(is_inside, low, middle + 1), np.where(is_inside, middle, high)
        # A capture may have begun in the middle of its first step, and may have no steps at all.
        return np.where(high > self._first, high, places)

    def _guesses(self, anchor: Ints) -> tuple[Ints, Ints]:
        """Places in the other lane that may hold the anchor's call: the likeliest, and a row of others."""
        calls, others, lane = self._calls, self._others, self._other
        row = self._rows[anchor]
        from_start = (others.first[lane] + anchor - self._first).clip(max=others.last[lane])
        from_end = others.last[lane] - (self._last - anchor)
        same_time = self._index.nearest(lane, calls.end[row])

        other_steps = calls.step[others.rows]
        opens_step = changes(others.lane_of_places(), other_steps)
        step_firsts = np.flatnonzero(opens_step)
        step_of_place = np.cumsum(opens_step) - 1
        nearby_steps = (step_of_place[from_start][:, None] + _STEPS_TRIED).clip(0, len(step_firsts) - 1)

        suggested = from_start
        same_step = step_firsts[step_of_place[LaneIndex(others, other_steps).nearest(lane, calls.step[row])]]
        opens_own = (anchor > self._first) & (calls.step[self._rows[anchor - 1]] != calls.step[row])
        suggested = np.where(opens_own & (other_steps[same_step] == calls.step[row]), same_step, suggested)
        if (calls.sequence[row] >= 0).any():
            sequences = calls.sequence[others.rows]
            same_number = LaneIndex(others, sequences).nearest(lane, calls.sequence[row])
            is_same = (calls.sequence[row] >= 0) & (sequences[same_number] == calls.sequence[row])
            suggested = np.where(is_same, same_number, suggested)
        return suggested, np.column_stack([from_start, from_end, same_time, step_firsts[nearby_steps]])

    def _cost(self, anchor: Ints, offsets: Ints) -> Floats:
        """For each offset, the mean logarithm of how far the probed calls end from any in the other lane."""
        rungs = np.arange(1, _PROBES_PER_SIDE + 1)
        sides = []
        for direction, room in ((-1, anchor - self._first), (1, self._last - anchor)):
            distance = np.maximum(rungs, np.round(room[:, None] ** (rungs / _PROBES_PER_SIDE)))
            sides.append(anchor[:, None] + direction * distance.astype(np.int64))
        probes = np.hstack(sides)
        exists = (probes >= self._first[:, None]) & (probes <= self._last[:, None])
        ends = self._end(probes.clip(self._first[:, None], self._last[:, None]))
        allowance = END_NOISE_NS + _MOST_DRIFT * np.abs(ends - self._end(anchor)[:, None])

        expected = ends[:, :, None] - offsets[:, None, :]
        nearest = self._index.nearest(self._other[:, None, None], expected)
        miss = np.minimum(np.abs(self._other_ends[nearest] - expected), self._spacing[:, None, None])
        # Half the score forgives drift, and half rewards a fit that is too exact to be chance.
        score = np.log((miss + allowance[:, :, None]) * (miss + RESOLUTION_NS)) / 2
        total = (score * exists[:, :, None]).sum(axis=1)
        cost: Floats = total / exists.sum(axis=1).clip(min=1)[:, None]
        return cost

    def _followed(self, anchor: Ints, offset: Ints) -> Offsets:
        """Fit a line over ever more of the lane, so that drift never carries a call to its neighbour."""
        moment, drift = self._end(anchor), np.zeros(len(anchor))
        reach = _SAMPLES // 2
        while True:
            low, high = np.maximum(anchor - reach, self._first), np.minimum(anchor + reach, self._last)
            samples = self._sampled(low, high, moment, offset, drift)
            shift, gain, scatter = _line_through(samples)
            offset, drift = offset + shift.astype(np.int64), drift + gain
            if reach >= (self._last - self._first).max():
                break
            reach *= 4

        samples = self._sampled(self._first, self._last, moment, offset, drift)
        gap, spacing = np.abs(samples.late_end), self._spacing[:, None]
        fits = (gap <= spacing / 4) & ((samples.overlap >= 0) | (gap <= spacing / 20))
        start_scatter = _deviation(samples.late_start, samples.counted)
        is_proven = _SIGNIFICANCE * row_quantile(gap, samples.counted) < start_scatter
        is_proven &= samples.counted.sum(axis=1) >= _LEAST_SAMPLES_AS_PROOF
        return Offsets(moment, offset, drift, scatter, _share(fits, samples.counted), is_proven)

    def _sampled(self, low: Ints, high: Ints, moment: Ints, offset: Ints, drift: Floats) -> _NearbyCalls:
        calls = self._calls
        places = low[:, None] + np.round((high - low)[:, None] * np.linspace(0, 1, _SAMPLES)).astype(np.int64)
        rows = self._rows[places]
        elapsed = calls.end[rows] - moment[:, None]
        ahead = offset[:, None] + (drift[:, None] * elapsed).astype(np.int64)
        start, end = calls.start[rows] - ahead, calls.end[rows] - ahead
        others = self._others.rows[self._index.nearest(self._other[:, None], end)]

        lane = self._other[:, None]
        began = calls.start[self._others.rows[self._others.first[lane]]]
        stopped = self._other_ends[self._others.last[lane]]
        is_new = np.diff(places, axis=1, prepend=-1) > 0
        return _NearbyCalls(
            elapsed=elapsed.astype(float),
            late_end=(end - calls.end[others]).astype(float),
            late_start=(start - calls.start[others]).astype(float),
            overlap=(np.minimum(end, calls.end[others]) - np.maximum(start, calls.start[others])).astype(
                float
            ),
            counted=is_new & (end >= began) & (start <= stopped),
        )


def _line_through(samples: _NearbyCalls) -> tuple[Floats, Floats, Floats]:
    """The offset and the drift that remain in the samples, and the scatter around that line."""
    late, elapsed = samples.late_end, samples.elapsed
    # A call whose counterpart is missing lies far off, and half of a batch's lane may be such calls.
    centre = np.nan_to_num(row_quantile(np.abs(late), samples.counted, 0.25))[:, None]
    kept = samples.counted & (np.abs(late) <= 8 * centre + END_NOISE_NS)
    is_early = elapsed <= row_quantile(elapsed, kept)[:, None]
    early, later = kept & is_early, kept & ~is_early
    rise = row_quantile(late, later) - row_quantile(late, early)
    run = row_quantile(elapsed, later) - row_quantile(elapsed, early)
    slope = np.nan_to_num(rise / np.maximum(run, 1)).clip(-2 * _MOST_DRIFT, 2 * _MOST_DRIFT)
    sloped_scatter = _deviation(late - slope[:, None] * elapsed, kept)
    drifts = np.abs(slope * run) > _SIGNIFICANCE * sloped_scatter
    drifts &= later.sum(axis=1) >= _LEAST_SAMPLES_AS_PROOF
    slope = np.where(drifts, slope, 0.0)
    level = late - slope[:, None] * elapsed
    return np.nan_to_num(row_quantile(level, kept)), slope, np.nan_to_num(_deviation(level, kept))


def _deviation(values: Floats, counted: Mask) -> Floats:
    """Each row's median distance from its median."""
    return row_quantile(np.abs(values - row_quantile(values, counted)[:, None]), counted)


def _share(chosen: Mask, counted: Mask) -> Floats:
    share: Floats = (chosen & counted).sum(axis=1) / counted.sum(axis=1).clip(min=1)
    return share


def _without_repeats(places: Ints) -> Ints:
    """Each row's distinct values first, cut to the width that the fullest row needs."""
    ordered = np.sort(places, axis=1)
    repeats = np.diff(ordered, axis=1, prepend=-1) == 0
    width = int((~repeats).sum(axis=1).max())
    return np.take_along_axis(ordered, np.argsort(repeats, axis=1, kind="stable")[:, :width], axis=1)
