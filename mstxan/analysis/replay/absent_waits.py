"""How much of a call's time is a wait for a member that gave no capture.

Matching measures that from the call's pieces, or from like calls of complete groups. Replay needs a figure
for the other calls too, so here it is estimated.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from mstxan.analysis import robust
from mstxan.analysis.collectives import bus_factor
from mstxan.analysis.replay.measured import STAMP_TOLERANCE
from mstxan.analysis.replay.schedule import CallSites, Edit, Schedule
from mstxan.model.intervals import run_starts
from mstxan.model.run import Run
from mstxan.model.table import MISSING, Floats, Ints, Mask

UNLIKE_CALLS = 4.0
"""One transfer may take this many times another's if their sizes are unknown, or their operations differ."""
_JITTER = 1.25
"""The same for calls of one size and operation."""
_QUICK = 0.1
"""A low quantile, which unlike the least is not one lucky call."""
_AT_AN_END = 0.15
"""Of the longest work. A call whose work lies this close to the least or the most is of the same kind."""
_PROPORTIONAL = 0.9
"""The correlation from which calls are taken to last in proportion to the work before them."""


def absent_counts(run: Run) -> Ints:
    """By group: how many members are absent. A 0 is appended, which an unknown group's -1 indexes."""
    return np.array([*map(len, run.call_groups["absent"]), 0])


def lacks_a_member(run: Run, calls: CallSites) -> Mask:
    """By call: its group has an absent member."""
    return absent_counts(run)[calls.group] > 0


def absent_waits(run: Run, schedule: Schedule) -> Floats:
    """By call: how much of its transfer in the schedule is really such a wait."""
    calls = schedule.calls
    has_absent = lacks_a_member(run, calls)
    if not has_absent.any():
        return np.zeros(len(calls.row))
    transfer = calls.recorded(run, "transfer", np.nan)
    transfer[np.isnan(transfer) & calls.is_message] = 0
    if np.isnan(transfer[has_absent]).any():
        size = calls.recorded(run, "bytes", MISSING)
        transfer = robust.first_known(transfer, _from_complete_groups(run, calls, size, has_absent))
        transfer = robust.first_known(
            transfer,
            _from_work_before(schedule, np.isnan(transfer)),
            np.fmin(_from_quickest_calls(calls, size), _from_bandwidth(run, calls, size)),
        )
    return np.where(has_absent, np.nan_to_num(calls.transfer - transfer).clip(min=0), 0)


def exposed_part(calls: CallSites, wait: Floats) -> Floats:
    """By call: how much of `wait` can have held its rank up, in that call or in those queued behind it."""
    ahead = calls.queued_behind
    is_queued = (ahead >= 0) & (calls.start - calls.end[ahead] < STAMP_TOLERANCE)
    first = np.where(is_queued, ahead, np.arange(len(ahead)))
    while (first != first[first]).any():
        first = first[first]
    return np.minimum(wait, np.bincount(first, calls.blocked, len(first))[first])


def held_elsewhere(run: Run, schedule: Schedule, wait: Floats) -> Floats:
    """By call: the part of `wait` that even a healthy absent member would cause.

    Its other groups show when its last call released it. From then, it needs as long as this rank did.
    """
    calls = schedule.calls
    all_there = calls.end - calls.transfer
    release = _last_releases(run, schedule, wait, arrival=all_there + wait)
    healthy_arrival = calls.end[release] + work_since_meeting(schedule)
    lateness = np.where(release >= 0, healthy_arrival - all_there, 0)
    # Where it kept that last call waiting by itself, the late release is its own doing too.
    own_wait = wait - lateness.clip(0, wait)
    held: Floats = (lateness - own_wait[release]).clip(0, wait)
    return held


def _last_releases(run: Run, schedule: Schedule, wait: Floats, arrival: Floats) -> Ints:
    """By collective that waits: the last call before `arrival` in its absent members' other groups, or -1."""
    calls = schedule.calls
    # A message without a partner was exchanged with the absent rank.
    is_lone = np.bincount(schedule.memberships.call, minlength=len(wait)) == 0
    releases = is_lone | ~calls.is_message
    by_end = np.flatnonzero(releases)[np.argsort(calls.end[releases])]
    places = pd.Series(by_end).groupby(calls.group[by_end]).indices

    waiting = np.flatnonzero((wait > 0) & ~calls.is_message & lacks_a_member(run, calls))
    absent = run.call_groups["absent"].explode()
    tensor_parallel = run.call_groups.index[run.call_groups["label"] == "tp"]
    release = np.full(len(wait), MISSING)
    for group, rows in pd.Series(waiting).groupby(calls.group[waiting]):
        others = set(absent.index[absent.isin(absent[absent.index == group])]) - {group}
        if found := [places[other] for other in others & places.keys()]:
            earlier = by_end[np.sort(np.concatenate(found))]
            if group in tensor_parallel:
                # Its partners have the same messages, so those cannot make it later than they are.
                earlier = earlier[~calls.is_message[earlier]]
            count = np.searchsorted(calls.end[earlier], arrival[rows] + STAMP_TOLERANCE)
            release[rows] = np.append(MISSING, earlier)[count]
    return release


def without_waits(calls: CallSites, wait: Floats) -> Edit:
    """The edit that takes `wait` out of the calls' transfer."""
    return Edit(transfer=1 - robust.share(wait, calls.transfer))


def _from_complete_groups(run: Run, calls: CallSites, size: Ints, has_absent: Mask) -> Floats:
    """Like groups' time for the same operation, where no difference in size could explain so much more."""
    labels = run.call_groups["label"]
    label = np.append(np.where(labels == "", MISSING, pd.factorize(labels)[0]), MISSING)[calls.group]
    complete = pd.Series(np.where(has_absent | (label == MISSING), np.nan, calls.transfer))
    usual = complete.groupby([label, calls.operation]).transform("median").to_numpy()
    return np.where((size < 0) & (calls.transfer > UNLIKE_CALLS * usual), usual, np.nan)


def _from_work_before(schedule: Schedule, is_unknown: Mask) -> Floats:
    """A transfer does not depend on the work before it, but the wait for a slower peer grows with it."""
    calls = schedule.calls
    rows = np.flatnonzero(is_unknown)
    table = pd.DataFrame(
        {
            "member": calls.member[rows],
            "step": calls.step[rows],
            "group": calls.group[rows],
            "operation": calls.operation[rows],
            "work": work_since_meeting(schedule)[rows],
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


def work_since_meeting(schedule: Schedule) -> Floats:
    """By call: its rank's work since it last waited for others."""
    calls = schedule.calls
    done = np.append(0, np.cumsum(schedule.segments.work))
    meetings = np.union1d(calls.awaited_at[calls.blocked > 0], run_starts(schedule.segments.member))
    last_meeting = meetings[np.searchsorted(meetings, calls.issued_at, "right") - 1]
    work: Floats = done[calls.issued_at] - done[last_meeting]
    return work


def _time_without_work(work: Floats, time: Floats) -> float | None:
    """What a call with no work before it would take, if most of the calls' time grows with that work."""
    # Two kinds of call always lie on a line, so there must be a third between them.
    has_middle = (np.minimum(work - work.min(), work.max() - work) > _AT_AN_END * work.max()).any()
    if not has_middle or robust.correlation(work, time) <= _PROPORTIONAL:
        return None
    # One long call after the longest work, such as a large message, would give a high correlation by itself.
    others = np.argsort(work)[:-1]
    if robust.correlation(work[others], time[others]) <= _PROPORTIONAL:
        return None
    slope, without_work = np.polyfit(work, time, 1)
    return max(float(without_work), 0) if without_work < slope * work.mean() else None


def _from_quickest_calls(calls: CallSites, size: Ints) -> Floats:
    """A group's calls of one size have one transfer, which is at most what the quick ones take."""
    times = pd.DataFrame({"own": calls.transfer, "usual": calls.usual_transfer})
    like = times.groupby([calls.group, calls.operation, size])
    quick = like["own"].transform("quantile", _QUICK)
    # Transfers jitter, so a call that is not plainly longer is held only against the quickest place's median.
    transfer = quick.where(times["own"] > _JITTER * quick, like["usual"].transform("min"))
    return np.where(size > 0, transfer, np.nan)


def _from_bandwidth(run: Run, calls: CallSites, size: Ints) -> Floats:
    """A call need take no longer than its group's larger calls, nor longer for each byte than the smaller."""
    members = np.append(run.call_groups["size"].to_numpy(float), np.nan)[calls.group]
    carried = size * bus_factor(pd.Series(calls.operation), pd.Series(members), run.platform)
    keys = {"group": calls.group, "carried": np.where(carried > 0, carried, np.nan)}
    table = pd.DataFrame({**keys, "time": calls.usual_transfer})
    quickest = table.groupby(list(keys))["time"].min()
    byte_count = quickest.index.get_level_values("carried").to_numpy()
    of_larger = quickest.iloc[::-1].groupby("group").cummin().sort_index()
    of_smaller = (quickest / byte_count).groupby("group").cummin() * byte_count
    enough = of_larger.clip(upper=of_smaller).reindex(pd.MultiIndex.from_frame(table[list(keys)])).to_numpy()
    return np.where(calls.transfer > UNLIKE_CALLS * enough, enough, np.nan)
