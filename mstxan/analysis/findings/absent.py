"""What a call with an absent member would have taken, had that member come on time."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mstxan.analysis.findings import robust
from mstxan.analysis.findings.outliers import HEALTHY_QUANTILE
from mstxan.analysis.findings.thresholds import BEYOND_UNKNOWN_SIZES, LEAST_COST, PLAIN_EXCESS
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.measured import STAMP_TOLERANCE
from mstxan.analysis.replay.schedule import CallSites, Edit
from mstxan.model.calls import Operation
from mstxan.model.intervals import run_starts
from mstxan.model.run import Run
from mstxan.model.table import MISSING, Floats, Ints, Mask

_QUICK = 0.1
"""A low quantile, which unlike the least is not one lucky call."""
_AT_AN_END = 0.15
"""A call whose work lies within this share of the range from the least or the most is of the same kind."""
_PROPORTIONAL = 0.9
"""The correlation from which calls are taken to last in proportion to the work before them."""


def absent_ranks(run: Run) -> list[int]:
    """The ranks that gave no data, or that `--ranks` left out of a group."""
    return sorted(
        {rank for ranks in (*run.missing_ranks.values(), *run.call_groups["absent"]) for rank in ranks}
    )


def absent_counts(run: Run) -> Ints:
    """By group: how many members are absent. A 0 is appended, which an unknown group's -1 indexes."""
    return np.array([*map(len, run.call_groups["absent"]), 0])


def waits_for_absent(workload: Workload) -> Floats:
    """By call: how much of its transfer in the schedule is really a wait for an absent member."""
    calls = workload.schedule.calls
    has_absent = _has_absent(workload)
    if not has_absent.any():
        return np.zeros(len(calls.row))
    wait = np.nan_to_num(calls.transfer - _true_transfers(workload, has_absent)).clip(min=0)
    return np.where(has_absent, wait, 0)


def _has_absent(workload: Workload) -> Mask:
    """By call: its group has an absent member."""
    return absent_counts(workload.run)[workload.schedule.calls.group] > 0


def exposed_part(calls: CallSites, wait: Floats) -> Floats:
    """By call: how much of `wait` can have held its rank up, in that call or in those queued behind it."""
    ahead = calls.queued_behind
    is_queued = (ahead >= 0) & (calls.start - calls.end[ahead] < STAMP_TOLERANCE)
    first = np.where(is_queued, ahead, np.arange(len(ahead)))
    while (first != first[first]).any():
        first = first[first]
    return np.minimum(wait, np.bincount(first, calls.blocked, len(first))[first])


def passed_on(measured: Workload, cured: Workload, wait: Floats) -> Floats:
    """By call: the part of `wait` in which the absent member was itself held up by what has been cured."""
    calls, groups = measured.schedule.calls, measured.run.call_groups
    has_absent = _has_absent(measured)
    if not has_absent.any():
        return np.zeros(len(wait))
    delays = _cured_delays(measured, cured)
    own_delay = np.array(
        [max((delays.get(rank, 0) for rank in ranks), default=0) for ranks in groups["ranks"]]
    )

    waited = np.bincount(calls.group[has_absent], exposed_part(calls, wait)[has_absent], len(groups))
    waited_per_step = robust.ratio(waited, groups["captured"].to_numpy() * measured.steps)
    share = np.nan_to_num(robust.ratio(_delay_from_elsewhere(groups, own_delay), waited_per_step)).clip(max=1)
    # A delay travels along its pipeline, through the absent stages too.
    is_pipeline = np.isin(calls.group, calls.group[calls.operation >= Operation.SEND])
    is_delayed_pipeline = is_pipeline & (own_delay[calls.group] > 0)
    return wait * has_absent * np.where(is_delayed_pipeline, 1, share[calls.group])


def _cured_delays(measured: Workload, cured: Workload) -> dict[int, float]:
    """By rank that lost time: how much more the cures save it in a step than they save its peers."""
    transfer = measured.add_up_calls(measured.schedule.calls.transfer - cured.schedule.calls.transfer)
    saved = robust.mean(measured.own_time - cured.own_time + transfer, axis=1)
    delay = saved - measured.peers.quantile(saved, HEALTHY_QUANTILE).clip(min=0)
    matters = delay > LEAST_COST * measured.typical_work
    return dict(zip(measured.ranks[matters].tolist(), delay[matters].tolist(), strict=True))


def _delay_from_elsewhere(groups: pd.DataFrame, own_delay: Floats) -> Floats:
    """By group: the longest `own_delay` of the groups that it meets only through an absent member."""
    members = [set(ranks) for ranks in groups["ranks"]]
    absent = {row: set(ranks) for row, ranks in enumerate(groups["absent"]) if ranks}
    # A group of all replicas holds them all up alike, so it makes no member late for another call.
    of_replicas = set(groups["ranks"][groups["label"] == "dp"])
    sources = [row for row in absent if own_delay[row] > 0 and groups["ranks"].iloc[row] not in of_replicas]
    longest = np.zeros(len(groups))
    for source in sources:
        for row in absent:
            shared = members[row] & members[source]
            if shared and shared <= absent[row]:
                longest[row] = max(longest[row], own_delay[source])
    return longest


def without_waits(workload: Workload, wait: Floats) -> Edit:
    """The edit in which the absent members come on time."""
    return Edit(transfer=np.nan_to_num(1 - robust.ratio(wait, workload.schedule.calls.transfer), nan=1))


def _true_transfers(workload: Workload, has_absent: Mask) -> Floats:
    """By call, NaN where nothing tells: what matching measured, else what the other calls suggest."""
    calls = workload.schedule.calls
    transfer = workload.measured_transfer
    is_collective = calls.operation < Operation.SEND
    transfer[np.isnan(transfer) & ~is_collective] = 0
    if not np.isnan(transfer[has_absent]).any():
        return transfer
    transfer = _filled(transfer, _from_complete_groups(workload, has_absent))
    transfer = _filled(transfer, _from_work_before(workload, has_absent & np.isnan(transfer)))
    return _filled(transfer, _from_quickest_calls(workload))


def _filled(known: Floats, estimate: Floats) -> Floats:
    return np.where(np.isnan(known), estimate, known)


def _from_complete_groups(workload: Workload, has_absent: Mask) -> Floats:
    """Like groups' time for the same operation, where no difference in size could explain so much more."""
    calls = workload.schedule.calls
    labels = workload.run.call_groups["label"]
    label = np.append(np.where(labels == "", MISSING, pd.factorize(labels)[0]), MISSING)[calls.group]
    complete = pd.Series(np.where(has_absent | (label == MISSING), np.nan, calls.transfer))
    usual = complete.groupby([label, calls.operation]).transform("median").to_numpy()
    has_no_size = workload.call_bytes < 0
    return np.where(has_no_size & (calls.transfer > BEYOND_UNKNOWN_SIZES * usual), usual, np.nan)


def _from_work_before(workload: Workload, is_unknown: Mask) -> Floats:
    """A transfer does not depend on the work before it, but the wait for a slower peer grows with it."""
    calls = workload.schedule.calls
    rows = np.flatnonzero(is_unknown)
    table = pd.DataFrame(
        {
            "member": calls.member[rows],
            "step": calls.step[rows],
            "group": calls.group[rows],
            "operation": calls.operation[rows],
            "work": _work_since_meeting(workload)[rows],
            "time": calls.transfer[rows],
        },
        index=rows,
    )
    table["place"] = table.groupby(["member", "step", "group", "operation"]).cumcount()
    transfer = np.full(len(calls.row), np.nan)
    for _, in_group in table.groupby("group"):
        usual = in_group.groupby(["operation", "place"])[["work", "time"]].median()
        # Operations may differ in their transfer, so one by itself can be proportional when all are not.
        for like in (usual, *(of_operation for _, of_operation in usual.groupby("operation"))):
            without_work = _time_without_work(like["work"].to_numpy(), like["time"].to_numpy())
            if without_work is not None:
                transfer[in_group.index] = without_work
    return transfer


def _time_without_work(work: Floats, time: Floats) -> float | None:
    """What a call with no work before it would take, if most of the calls' time grows with that work."""
    # Two kinds of call always lie on a line, so there must be a third between them.
    place = robust.ratio(work - work.min(), np.ptp(work))
    has_middle = ((place > _AT_AN_END) & (place < 1 - _AT_AN_END)).any()
    if not has_middle or robust.correlation(work, time) <= _PROPORTIONAL:
        return None
    # One long call after the longest work, such as a large message, would give a high correlation by itself.
    others = np.argsort(work)[:-1]
    if robust.correlation(work[others], time[others]) <= _PROPORTIONAL:
        return None
    slope, without_work = np.polyfit(work, time, 1)
    return max(float(without_work), 0) if without_work < slope * work.mean() else None


def _from_quickest_calls(workload: Workload) -> Floats:
    """A group's calls of one size have one transfer, which is at most what the quick ones take."""
    calls = workload.schedule.calls
    size = workload.call_bytes
    times = pd.DataFrame({"own": calls.transfer, "usual": calls.usual_transfer})
    like = times.groupby([calls.group, calls.operation, size])
    quick = like["own"].transform("quantile", _QUICK)
    # Transfers jitter, so a call that is not plainly longer is held only against the quickest place's median.
    transfer = quick.where(times["own"] > np.exp(PLAIN_EXCESS) * quick, like["usual"].transform("min"))
    return np.where(size > 0, transfer, np.nan)


def _work_since_meeting(workload: Workload) -> Floats:
    """By call: its rank's work since it last waited for others."""
    schedule = workload.schedule
    calls = schedule.calls
    done = np.append(0, np.cumsum(schedule.segments.work))
    meetings = np.union1d(calls.awaited_at[calls.blocked > 0], run_starts(schedule.segments.member))
    last_meeting = meetings[np.searchsorted(meetings, calls.issued_at, "right") - 1]
    work: Floats = done[calls.issued_at] - done[last_meeting]
    return work
