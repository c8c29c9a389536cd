"""Ties the device slices of an Ascend timeline to the markers and launches that caused them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from mstxan.model.events import Events, Kind, Launches, Tasks
from mstxan.model.intervals import innermost, pick
from mstxan.model.table import MISSING, Ints, Strings
from mstxan.read.timeline.columns import Slices, match_rows
from mstxan.text import Message

# A CANN-side pid is (process << 10) | (track << 5) | device.
_HOST = 31


def process_of(pids: Ints) -> Ints:
    return pids >> 10


def device_of(pids: Ints) -> Ints:
    return np.where(pids & _HOST == _HOST, MISSING, pids & _HOST)


def tasks(events: Ints, slices: Slices) -> Tasks:
    return Tasks.of(event=events, start=slices.start, end=slices.end, device=device_of(slices.pid))


def marker_tasks(
    markers: Slices, stamps: Slices, starts: Slices, ends: Slices, problems: list[Message]
) -> Tasks:
    """`stamps` are the markers' device slices. A flow starts at a marker and ends at each of its stamps."""
    marker_of_start = match_rows(starts.place, markers.place)
    if lost := int((marker_of_start == MISSING).sum()):
        problems.append(Message("trace.markers_lost", count=lost))
    end_of_stamp = match_rows(stamps.place, ends.place)
    start_of_stamp = pick(match_rows([ends.value], [starts.value], reuse=True), end_of_stamp)
    owner = pick(marker_of_start, start_of_stamp)
    _untangle(owner, start_of_stamp, markers, stamps, starts)
    # A stamp whose flow has no start belongs to no marker, and may bear the name of the stamp before it.
    loose = (end_of_stamp == MISSING) | (len(starts) == 0)
    if loose.any():
        _match_by_name(owner, np.flatnonzero(loose), markers, stamps, problems)
    return tasks(owner[owner != MISSING], stamps.take(owner != MISSING))


def _untangle(owner: Ints, start_of_stamp: Ints, markers: Slices, stamps: Slices, starts: Slices) -> None:
    """Slices that begin together are paired with flows by file order. Where names disagree, names decide."""
    wrong = np.flatnonzero((start_of_stamp != MISSING) & (pick(markers.name, owner) != stamps.name))
    if not len(wrong):
        return
    origins = starts.take(start_of_stamp[wrong])
    tangled = stamps.take(wrong)
    same_origin = match_rows([*origins.place, tangled.name], [*markers.place, markers.name], reuse=True)
    owners = owner[wrong]
    same_place = match_rows([*tangled.place, tangled.name], [*tangled.place, pick(markers.name, owners)])
    better = np.where(same_origin != MISSING, same_origin, pick(owners, same_place))
    owner[wrong] = np.where(better != MISSING, better, np.where(np.isin(owners, better), MISSING, owners))


def _match_by_name(
    owner: Ints, loose: Ints, markers: Slices, stamps: Slices, problems: list[Message]
) -> None:
    """A stream keeps order, so a name's stamps pair off with its markers if they are on one and as many."""
    free = np.setdiff1d(np.arange(len(markers)), owner)
    loose = loose[np.isin(stamps.name[loose], markers.name)]
    if not len(loose):
        return
    size = int(markers.name.max()) + 1
    names = stamps.name[loose]
    streams = np.unique(np.stack([names, stamps.pid[loose], stamps.tid[loose]]), axis=1)[0]
    clear = np.bincount(names, minlength=size) == np.bincount(markers.name[free], minlength=size)
    sure = loose[(clear & (np.bincount(streams, minlength=size) == 1))[names]]
    sure = sure[np.lexsort([-stamps.end[sure], stamps.start[sure]])]
    free = free[np.lexsort([-markers.end[free], markers.start[free]])]
    owner[sure] = free[match_rows([stamps.name[sure]], [markers.name[free]])]
    problems.append(Message("trace.no_marker_flows", matched=len(sure), count=len(loose)))


def collective_events(
    collectives: Slices, calls: Slices, groups: Mapping[tuple[int, int], str], strings: Strings
) -> Events:
    """`collectives` come with their connection id as `value`, and their element count as `domain` text."""
    call = _call_of(collectives, calls)
    codes, rows = np.unique(collectives.domain, return_inverse=True)
    texts = [strings.texts[code] for code in codes.tolist()]
    counts = np.array(
        [int(text) if text.isdecimal() and len(text) < 19 else MISSING for text in texts], np.int64
    )
    domain = np.full(len(collectives), MISSING)
    for (pid, tid), group in groups.items():
        domain[(collectives.pid == pid) & (collectives.tid == tid)] = strings.code(group)
    return Events.of(
        kind=Kind.COLLECTIVE,
        name=collectives.name,
        domain=domain,
        thread=pick(calls.tid, call),
        start=pick(calls.start, call),
        end=pick(calls.end, call),
        value=counts[rows],
    )


def launches_by_flow(work: Slices, calls: Slices, starts: Slices, ends: Slices) -> Launches:
    """Each `async_npu` flow leads from the launching thread to a device slice."""
    start = match_rows([ends.value], [starts.value], reuse=True)
    done = match_rows(ends.place, work.place, reuse=True)
    whole = (start != MISSING) & (done != MISSING)
    arrived = _launches(starts.tid[start[whole]], starts.start[start[whole]], work.take(done[whole]), calls)
    lost = starts.take(~np.isin(starts.value, ends.value[whole]))
    return Launches.concat([arrived, Launches.of(thread=lost.tid, at=lost.start, lost=1)])


def launches_by_queue(
    work: Slices, calls: Slices, enqueues: Slices, dequeues: Slices, problems: list[Message]
) -> Launches:
    """Without flows: a device slice names its CANN call, which lies in a dequeue, which names its enqueue."""
    call = _call_of(work, calls)
    if len(work) and (call == MISSING).all():
        problems.append(Message("trace.no_launch_flows"))
    work, launched = work.take(call != MISSING), calls.take(call[call != MISSING])
    dequeue = innermost(dequeues.tid, dequeues.start, dequeues.end, launched.tid, launched.start)
    enqueue = pick(match_rows([dequeues.value], [enqueues.value], reuse=True), dequeue)
    thread = np.where(enqueue == MISSING, launched.tid, pick(enqueues.tid, enqueue))
    return _launches(
        thread, np.where(enqueue == MISSING, launched.start, pick(enqueues.start, enqueue)), work, calls
    )


def _call_of(work: Slices, calls: Slices) -> Ints:
    return np.where(work.value == MISSING, MISSING, match_rows([work.value], [calls.value], reuse=True))


def _launches(thread: Ints, at: Ints, work: Slices, calls: Slices) -> Launches:
    call = _call_of(work, calls)
    return Launches(
        thread, at, pick(calls.start, call), pick(calls.end, call), work.start, work.end, np.zeros_like(at)
    )
