"""Keeping only some steps' segments and calls, when a run has too many calls to replay in bounded memory.

Every step is still matched, and counts in every table. Only the replay and the timeline see the sample.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from mstxan.analysis.collectives import call_times, collective_table
from mstxan.analysis.replay.judged_steps import JudgedSteps, line_up_steps
from mstxan.model.run import Run
from mstxan.model.table import Floats, Mask

MOST_REPLAYED_CALLS = 1_600_000
"""Replaying this many takes about 1 GB."""
_FEWEST_SAMPLED_STEPS = 3
"""Fewer could not tell a lasting difference from a passing one."""


def with_sampled_segments(run: Run) -> Run:
    """The run with its `sampled_steps` and only their segments, if it needs sampling. Matching comes next."""
    if len(run.calls) <= MOST_REPLAYED_CALLS:
        return run
    share = MOST_REPLAYED_CALLS / len(run.calls)
    roles = filter(None, (line_up_steps(run, role) for role in run.members["role"].unique()))
    samples = [_sample(judged, share) for judged in roles]
    if not any((sample["weight"] > 1).any() for sample in samples):
        return run
    run = replace(run, sampled_steps=pd.concat(samples, ignore_index=True))
    return replace(run, segments=_rows(run.segments, in_sampled_steps(run, run.segments)))


def with_sampled_calls(run: Run) -> Run:
    """The matched run with only the sampled steps' calls. The sums over all calls are saved first."""
    if run.sampled_steps is None:
        return run
    saved = run.saved | {"collectives": collective_table(run), "call_times": call_times(run)}
    is_kept = in_sampled_steps(run, run.calls)

    match, call = run.matches["match"].to_numpy(), run.matches["call"].to_numpy()
    has_lost_call = np.zeros(match.max(initial=0) + 1, bool)
    has_lost_call[match[~is_kept[call]]] = True
    matches = _rows(run.matches, ~has_lost_call[match])
    new_row = np.cumsum(is_kept, dtype=np.int32) - 1
    matches = matches.assign(call=new_row[matches["call"].to_numpy()])
    return replace(run, calls=_rows(run.calls, is_kept), matches=matches, saved=saved)


def in_sampled_steps(run: Run, table: pd.DataFrame) -> Mask:
    """Which rows of a table with `member` and `step`, in order of member, lie in a sampled step."""
    is_sampled = np.ones(len(table), bool)
    if run.sampled_steps is None:
        return is_sampled
    steps_of = run.sampled_steps.groupby("member")["step"].unique()
    step = table["step"].to_numpy()
    member = table["member"].to_numpy()
    bounds = member.searchsorted(np.arange(len(run.members) + 1, dtype=member.dtype))
    for number in range(len(run.members)):
        own = slice(bounds[number], bounds[number + 1])
        is_sampled[own] = np.isin(step[own], steps_of.get(number, []))
    return is_sampled


def _sample(judged: JudgedSteps, share: float) -> pd.DataFrame:
    """One role's rows of `Run.sampled_steps`."""
    durations = _job_durations(judged)
    weights = _weights(durations, max(int(share * len(durations)), _FEWEST_SAMPLED_STEPS))
    member, step = np.nonzero(judged.present & (weights > 0))
    return pd.DataFrame(
        {
            "member": judged.members.index.to_numpy()[member],
            "step": judged.numbers[member, step],
            "weight": weights[step],
        }
    )


def _job_durations(judged: JudgedSteps) -> Floats:
    """By step, as replay times it: from the last member's opening to the last member's close.

    A stall then lengthens its own step, and not also the next, in which the others wait for it.
    """
    since_earliest = judged.opens - judged.opens[judged.present].min()
    opens = pd.DataFrame(np.where(judged.present, since_earliest, np.nan))
    # The clocks' offsets are not known yet, so members are taken to open most steps together.
    offset = opens.sub(opens.median()).median(axis="columns")
    opens = opens.sub(offset, axis="index")
    closes = opens + judged.duration
    return (closes.max() - opens.max()).fillna(0).to_numpy(float)


def _weights(durations: Floats, count: int) -> Floats:
    """By step: how many steps it stands for, which is 0 for all but `count` of them.

    Steps are sorted by duration and parted at the widest gaps, and the middle one stands for each part.
    A stall then stands for itself, so it is neither missed nor counted several times.
    """
    order = np.argsort(durations, kind="stable")
    widest_gaps = np.argsort(-np.diff(durations[order]), kind="stable")[: count - 1]
    weights = np.zeros(len(durations))
    for alike in np.split(order, np.sort(widest_gaps) + 1):
        weights[alike[len(alike) // 2]] = len(alike)
    return weights


def _rows(table: pd.DataFrame, is_kept: Mask) -> pd.DataFrame:
    """Unlike `table[is_kept]`, this builds no index, and leaves a constant column without memory."""
    count = np.count_nonzero(is_kept)
    columns = {name: table[name].to_numpy() for name in table}
    kept = {
        name: values[is_kept] if values.strides[0] else values[:count] for name, values in columns.items()
    }
    return pd.DataFrame(kept, copy=False)
