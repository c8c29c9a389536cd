"""Taking impossible timestamps out of a recording, whatever format it came from.

A record that was never filled in holds 0 or the largest integer, which would give a span of decades.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from mstxan.model.events import Events, Kernels, Kind, Launches, Recording, Tasks, Transfers
from mstxan.model.intervals import pick
from mstxan.model.table import MISSING, Ints, Mask
from mstxan.text import Message

MOST_DAYS_APART = 30
"""No capture runs this long on either side of its middle."""
_DAY = 86_400 * 10**9
_SAMPLES_PER_COLUMN = 1_000
_LARGEST = np.iinfo(np.int64).max

DeviceWork = TypeVar("DeviceWork", Kernels, Transfers)


def without_impossible_times(recording: Recording) -> Recording:
    """The recording with such times unmeasured, and a problem that counts them."""
    timed = (recording.events, recording.tasks, recording.kernels, recording.transfers)
    middle = _median([column for table in timed for column in (table.start, table.end)])
    if middle is None:
        return recording

    check = _Check(middle)
    events, new_rows = check.events(recording.events)
    tasks = check.tasks(recording.tasks)
    launches = check.launches(recording.launches)
    kernels = check.device_work(recording.kernels)
    transfers = check.device_work(recording.transfers)
    if not check.faults:
        return recording

    tasks = replace(tasks, event=pick(new_rows, tasks.event))
    return replace(
        recording,
        events=events,
        tasks=tasks.take(tasks.event != MISSING),
        launches=launches,
        kernels=kernels,
        transfers=replace(transfers, event=pick(new_rows, transfers.event)),
        problems=[*recording.problems, Message("times.impossible", count=check.faults, days=MOST_DAYS_APART)],
    )


class _Check:
    """Each method returns its table with impossible times taken out, and counts the rows that had one."""

    def __init__(self, middle: int) -> None:
        self._middle = middle
        self.faults = 0

    def events(self, events: Events) -> tuple[Events, Ints]:
        """Also returns each old row's new number."""
        bad_start, bad_end = self._impossible(events.start, events.end)
        bad = bad_start | bad_end
        if not self._count(bad):
            return events, np.arange(len(events))

        # A span with one good end stays, without a duration, so that its total is blank, not too small.
        good_end = np.where(bad_start, events.end, events.start)
        is_span = np.isin(events.kind, (Kind.RANGE, Kind.ANNOTATION))
        keeps_place = is_span & (bad_start != bad_end) & (good_end != MISSING)
        start = np.where(keeps_place, good_end, np.where(bad, MISSING, events.start))
        events = replace(events, start=start, end=np.where(bad, MISSING, events.end))

        kept = ~bad | keeps_place | (events.kind == Kind.COLLECTIVE)
        return events.take(kept), np.where(kept, np.cumsum(kept) - 1, MISSING)

    def tasks(self, tasks: Tasks) -> Tasks:
        bad = self._bad_intervals(tasks.start, tasks.end)
        if not self._count(bad):
            return tasks
        # The other replays of the same event go too, as their sum would be too small.
        return tasks.take(~np.isin(tasks.event, tasks.event[bad]))

    def launches(self, launches: Launches) -> Launches:
        if not len(launches):
            return launches
        (bad_call,) = self._impossible(launches.at)
        bad_cann = self._bad_intervals(launches.cann_start, launches.cann_end)
        bad_device = self._bad_intervals(launches.device_start, launches.device_end)
        if not self._count(bad_call | bad_cann | bad_device):
            return launches
        repaired = replace(
            launches,
            cann_start=np.where(bad_cann, MISSING, launches.cann_start),
            cann_end=np.where(bad_cann, MISSING, launches.cann_end),
            device_start=np.where(bad_device, MISSING, launches.device_start),
            device_end=np.where(bad_device, MISSING, launches.device_end),
            lost=np.where(bad_device, 1, launches.lost),
        )
        return repaired.take(~bad_call)

    def device_work(self, work: DeviceWork) -> DeviceWork:
        if not len(work):
            return work
        bad_run = self._bad_intervals(work.start, work.end)
        bad_call, bad_launch = self._impossible(work.called, work.launched)
        if not self._count(bad_run | bad_call | bad_launch):
            return work
        called = np.where(bad_call, MISSING, work.called)
        launched = np.where(bad_launch, MISSING, work.launched)
        return replace(work, called=called, launched=launched).take(~bad_run)

    def _bad_intervals(self, start: Ints, end: Ints) -> Mask:
        bad_start, bad_end = self._impossible(start, end)
        backwards: Mask = (end != MISSING) & (end < start)
        return bad_start | bad_end | backwards

    def _impossible(self, *columns: Ints) -> list[Mask]:
        masks = [_is_far(column, self._middle) for column in columns]
        if not any(mask.any() for mask in masks):
            return masks
        # A device whose clock was never aligned with the host's still gives true durations.
        has_own_clock = not any(
            ((column > 0) & ~far).any() for column, far in zip(columns, masks, strict=True)
        )
        if has_own_clock and (own_middle := _median(columns)) is not None:
            return [_is_far(column, own_middle) for column in columns]
        return masks

    def _count(self, rows: Mask) -> int:
        count = int(np.count_nonzero(rows))
        self.faults += count
        return count


def _is_far(times: Ints, middle: int) -> Mask:
    # Only a clock that starts with the capture can truly read 0.
    earliest = max(middle - MOST_DAYS_APART * _DAY, 1 if middle > _DAY else 0)
    latest = min(middle + MOST_DAYS_APART * _DAY, _LARGEST - 1)
    far: Mask = ((times < earliest) & (times != MISSING)) | (times > latest)
    return far


def _median(columns: Sequence[Ints]) -> int | None:
    """Of a sample of the times that are filled in."""
    sample = np.concatenate([column[:: 1 + len(column) // _SAMPLES_PER_COLUMN] for column in columns])
    sample = np.sort(sample[(sample > 0) & (sample < _LARGEST)])
    return int(sample[len(sample) // 2]) if len(sample) else None
