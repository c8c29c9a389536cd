"""The one definition each of step time, a cut step and warm-up.

A step's time is its `duration` in `Run.breakdown`: from its opening to its close.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from mstxan.analysis.matching.arrays import sums_by_key
from mstxan.analysis.memo import once_per_run
from mstxan.model.breakdown import PARTS, Basis
from mstxan.model.intervals import changes
from mstxan.model.run import NO_STEP, Run
from mstxan.model.table import Floats, Ints, Mask

_KEY = ["member", "step"]

# A last step is compared with the shortest, and the emptiest, of the same rank's other steps.
_SOMEWHAT_SHORTER = 0.9
_FAR_SHORTER = 0.5
_FAR_FEWER_CALLS = 0.75

_MOST_WARM_UP = 1 / 3
"""A longer slow start is a change in the job, and deserves a finding."""
_WARM_UP_EXCESS = 0.1
_WARM_UP_EXCESS_OVER_TWO = 0.25
"""Two later steps say little of how much steps vary, so the margin is wider."""
_WARM_UP_DEVIATIONS = 5
_DEVIATION_PER_MAD = 1.4826


def with_step_flags(run: Run) -> Run:
    """The run with `cut` and `warm_up` set in its steps. Call it before any filter."""
    steps = run.steps.assign(cut=False, warm_up=False)
    if run.captures_as_steps or steps.empty:
        return replace(run, steps=steps)
    timed = run.breakdown if len(run.breakdown) else steps
    times = timed.set_index(_KEY).reindex(columns=["duration", "basis", *PARTS])
    ordered = steps[_KEY].join(times, on=_KEY).sort_values(_KEY)
    serves = run.members["role"].isin(list(run.phases)).to_numpy(bool)
    ordered = ordered[~serves[ordered["member"].to_numpy(np.int64)]]
    if ordered.empty:
        return replace(run, steps=steps)
    cut = _cut_short(run, ordered)
    steps.loc[ordered.index[cut], "cut"] = True
    whole = ordered[~cut]
    steps.loc[whole.index[_warming_up(run, whole)], "warm_up"] = True
    return replace(run, steps=steps)


def warm_up_count(times: Floats) -> int:
    """How many first steps stand far above all later ones, as compiling and filling caches make them."""
    if np.isnan(times).any():
        return 0
    quickest_so_far = np.minimum.accumulate(times)
    slowest_from = np.maximum.accumulate(times[::-1])[::-1]
    counts = np.arange(int(len(times) * _MOST_WARM_UP), 0, -1)
    # Even the least margin is cleared by very few counts, so the median is seldom needed.
    clears = quickest_so_far[counts - 1] > slowest_from[counts] + _WARM_UP_EXCESS * times.min(initial=np.inf)
    for count in counts[clears].tolist():
        quickest, later = quickest_so_far[count - 1], times[count:]
        typical = np.median(later)
        deviation = _DEVIATION_PER_MAD * np.median(np.abs(later - typical))
        excess = _WARM_UP_EXCESS if len(later) > 2 else _WARM_UP_EXCESS_OVER_TWO
        if quickest > later.max() + max(excess * typical, _WARM_UP_DEVIATIONS * deviation):
            return int(count)
    return 0


@once_per_run
def timed_steps(run: Run) -> pd.DataFrame:
    """`Run.breakdown`, row for row, with `role`, `cut`, `warm_up` and `judged`.

    Every mean and share is over the judged steps: those that are neither cut nor warm-up. A rank that has no
    such step is judged by its whole steps, or failing that by all.
    """
    flags = run.steps.reindex(columns=[*_KEY, "cut", "warm_up"], fill_value=False).set_index(_KEY)
    table = run.breakdown.join(flags, on=_KEY)
    member = table["member"].to_numpy(np.int64)
    cut, warm_up = table["cut"].eq(True).to_numpy(bool), table["warm_up"].eq(True).to_numpy(bool)
    judged = ~cut & ~warm_up & ~is_partly_known(table)
    for fallback in (~cut, np.ones(len(table), bool)):
        has_none = np.bincount(member[judged], minlength=len(run.members)) == 0
        judged = judged | (fallback & has_none[member])
    role = run.members["role"].to_numpy(object)[member]
    return table.assign(role=role, cut=cut, warm_up=warm_up, judged=judged)


def is_partly_known(steps: pd.DataFrame) -> Mask:
    """Which rows of the breakdown come from summary tables that give only some of the step."""
    is_summary = steps["basis"].to_numpy() == Basis.SUMMARY
    partly: Mask = is_summary & np.isnan(steps["duration"].to_numpy(float))
    return partly


@once_per_run
def judged_steps(run: Run) -> pd.DataFrame:
    steps = timed_steps(run)
    return steps[steps["judged"]]


def in_judged_steps(run: Run, table: pd.DataFrame) -> Mask:
    """Which rows of any table with `member` and `step` lie in a judged step."""
    steps = timed_steps(run)
    is_left_out = ~steps["judged"].to_numpy()
    step = table["step"].to_numpy()
    judged: Mask = step != NO_STEP
    # Few steps are left out, so only the rows that share their numbers need a closer look.
    suspects = np.flatnonzero(np.isin(step, steps["step"].to_numpy()[is_left_out]))
    if len(suspects):
        keys = pd.MultiIndex.from_arrays([table["member"].to_numpy()[suspects], step[suspects]])
        judged[suspects] &= ~keys.isin(pd.MultiIndex.from_frame(steps.loc[is_left_out, _KEY]))
    return judged


def step_time(run: Run) -> float | None:
    """The median over ranks and whole steps; None if no step was timed."""
    durations = whole_steps(timed_steps(run))["duration"].dropna()
    return float(durations.median()) if len(durations) else None


def whole_steps(table: pd.DataFrame) -> pd.DataFrame:
    """Without the steps that were cut short, unless there are no others."""
    cut = table["cut"].to_numpy(bool)
    return table if cut.all() else table[~cut]


def _cut_short(run: Run, steps: pd.DataFrame) -> Mask:
    """Each rank's last step, if it stopped early. `steps` are in order of member and step."""
    member = steps["member"].to_numpy()
    last = np.flatnonzero(np.diff(member, append=-1))
    first = np.append(0, last[:-1] + 1)
    other_steps = last - first

    # Summary tables have no markers, so their kernels are counted.
    counted = run.totals if len(run.totals) else run.operators
    calls = _calls_in(counted, member, steps["step"].to_numpy())
    # Without Framework times, a step's first or last spans can fall outside all steps.
    last_calls = calls[last] + _calls_in(counted, member[last], np.full(len(last), NO_STEP))
    fewest_calls = _least_of_others(calls, first, last)
    call_ratio = np.where(fewest_calls > 0, last_calls / fewest_calls.clip(min=1), 1)

    # In summary tables a step ends with the gap before the next one, which the last step lacks.
    gaps = steps["idle"].where(steps["basis"] == Basis.SUMMARY).fillna(0)
    duration = (steps["duration"] - gaps).to_numpy()
    time_ratio = duration[last] / _least_of_others(duration, first, last).clip(min=1)

    # With one other step to go by, that one may be a slow warm-up, so being short is not enough.
    is_cut = (call_ratio < 1) & (time_ratio < _SOMEWHAT_SHORTER)
    is_cut |= call_ratio < _FAR_FEWER_CALLS
    is_cut |= (time_ratio < _FAR_SHORTER) & (other_steps > 1)
    cut = np.zeros(len(steps), bool)
    cut[last] = is_cut & (other_steps > 0)
    return cut


def _calls_in(table: pd.DataFrame, member: Ints, step: Ints) -> Floats:
    """The sum of a table's `calls` for each of these members and steps."""
    keys = [table[key].to_numpy() for key in _KEY]
    # Rows mostly come in runs of one member and step, so each run is looked up once.
    firsts = np.flatnonzero(changes(*keys))
    run_calls = np.add.reduceat(table["calls"].to_numpy(float), firsts)
    return sums_by_key([member, step], [key[firsts] for key in keys], run_calls)[0]


def _least_of_others(values: Floats, first: Ints, last: Ints) -> Floats:
    others = values.astype(float)
    others[last] = np.inf
    return np.minimum.reduceat(others, first)


def _warming_up(run: Run, steps: pd.DataFrame) -> Mask:
    """A role's first steps in which even its quickest rank was slow. One rank's stall is no warm-up."""
    role = pd.factorize(run.members["role"])[0][steps["member"].to_numpy(np.int64)]
    position = steps.groupby("member").cumcount().to_numpy()
    # The vendor's CSV has no step times, so its markers' time stands in.
    duration = steps["duration"].fillna(steps[list(PARTS)].sum(axis=1, min_count=1))
    own_time = duration - steps["communication"].fillna(0)
    quickest = own_time.groupby([role, position]).min()
    counts = np.zeros(role.max(initial=0) + 1, np.int64)
    for code in np.unique(role).tolist():
        counts[code] = warm_up_count(quickest.loc[code].to_numpy(float))
    warming: Mask = position < counts[role]
    return warming
