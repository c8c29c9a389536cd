"""What ran on the device according to an Ascend timeline, and who launched it."""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np

from mstxan.model.events import Events, Kernels, Kind, Launches, Tasks, Transfers
from mstxan.model.intervals import innermost, is_among, lookup, pick
from mstxan.model.table import MISSING, Ints, Mask
from mstxan.read.ascend import hccl
from mstxan.read.ascend.launch_origins import REPLAY_TASK, CannCalls, Framework, Origins, Replays
from mstxan.read.host_side import converted, named, renamed
from mstxan.read.kernel_names import ASCEND_COPIES, ascend_operator, is_ascend_communication
from mstxan.read.timeline.ascend_events import LAUNCH, AscendSorter, runs_on_a_core
from mstxan.read.timeline.event_columns import Slices, match_rows
from mstxan.text import Message

# A CANN-side pid is (process << 10) | (track << 5) | device.
_HOST = 31
_GROUP_INDEX = re.compile(r"\d{1,4}")
"""Older traces number each rank's groups from 0, which says nothing across ranks."""
_NO_KERNEL = re.compile(r"[A-Z0-9]+(_[A-Z0-9]+)+|SDMA|N/A|Notify.(Wait|Record)|Write.Value")
"""A task that is no kernel is named after its type, such as `EVENT_WAIT`."""


def process_of(pids: Ints) -> Ints:
    return pids >> 10


def device_of(pids: Ints) -> Ints:
    return np.where(pids & _HOST == _HOST, MISSING, pids & _HOST)


def as_tasks(events: Ints, slices: Slices) -> Tasks:
    return Tasks.of(event=events, start=slices.start, end=slices.end, device=device_of(slices.pid))


class _Flows:
    """Arrows of one kind, each from a host thread to a device slice."""

    def __init__(self, starts: Slices, ends: Slices) -> None:
        self.starts = starts
        self.ends = ends
        self.start_of_end = match_rows([ends.value], [starts.value], reuse=True)

    def sources(self, work: Slices) -> tuple[Ints, Ints]:
        """The thread and moment from which an arrow leads to each slice."""
        start = pick(self.start_of_end, match_rows(work.place, self.ends.place, reuse=True))
        return pick(self.starts.tid, start), pick(self.starts.start, start)


class DeviceSlices:
    """The tasks and collectives that the sorter gathered, with the calls and flows that lead to them."""

    def __init__(self, sorter: AscendSorter, framework: Framework) -> None:
        columns = self._columns = sorter.columns
        strings = self._strings = columns.strings
        self._group_tracks = sorter.groups
        self._framework = framework
        self._tasks, self._collectives = columns.pop("task"), columns.pop("collective")
        self._from_framework = _Flows(columns.pop("async_npu s"), columns.pop("async_npu f"))
        self._from_cann = _Flows(columns.pop("HostToDevice s"), columns.pop("HostToDevice f"))

        calls = columns.pop("call")
        bare_names = renamed(strings, calls.name, lambda name: name.rpartition("@")[2])
        self.calls = CannCalls(bare_names, calls.tid, calls.start, calls.end, calls.value)
        self._launch_calls = self.calls.take(named(strings, calls.name, LAUNCH.__eq__))
        replays = self._tasks.take(named(strings, self._tasks.name, REPLAY_TASK.__eq__))
        self._replays = Replays(strings, self.calls, replays.start, replays.value)

    def launches(self, problems: list[Message]) -> Launches:
        work, flows = Slices.concat([self._tasks, self._collectives]), self._from_framework
        if not len(flows.starts) and len(self._framework.operators):
            return self._launches_by_queue(work, problems)
        done = match_rows(flows.ends.place, work.place, reuse=True)
        whole = (flows.start_of_end != MISSING) & (done != MISSING)
        start = flows.start_of_end[whole]
        arrived = self._launches(flows.starts.tid[start], flows.starts.start[start], work.take(done[whole]))
        lost = flows.starts.take(~is_among(flows.starts.value, flows.ends.value[whole]))
        return Launches.concat([arrived, Launches.of(thread=lost.tid, at=lost.start, lost=1)])

    def collectives(self, first_event: int) -> hccl.Collectives:
        """`first_event` is the row of the recording's events that the first collective will take."""
        slices, strings, columns = self._collectives, self._strings, self._columns
        count = columns.pop_extra("collective", "count")
        group = np.full(len(slices), MISSING)
        for (pid, tid), name in self._group_tracks.items():
            group[(slices.pid == pid) & (slices.tid == tid)] = strings.code(name)

        # Level0 leaves CANN's calls out. A flow still gives the moment of the launch, though not its end.
        origins = self._origins(slices)
        by_cann = origins.launched != MISSING
        events = Events.of(
            kind=Kind.COLLECTIVE,
            name=slices.name,
            domain=group,
            thread=np.where(by_cann, origins.launch_thread, origins.thread),
            start=np.where(by_cann, origins.launched, origins.called),
            end=pick(self.calls.end, lookup(self.calls.connection, slices.value)),
            value=count,
        )
        model = columns.pop_extra("collective", "model")
        origins = self._framework.with_callers(
            self._replays.corrected(origins, slices.start, model, slices.value)
        )
        event = first_event + np.arange(len(slices))
        transfers = Transfers.of(
            **vars(origins),
            event=event,
            operation=slices.name,
            group=np.where(named(strings, group, _GROUP_INDEX.fullmatch), MISSING, group),
            sequence=hccl.sequence_numbers(strings, slices.name),
            elements=count,
            bytes=hccl.payload_bytes(count, columns.pop_extra("collective", "element size")),
            device=device_of(slices.pid),
            start=slices.start,
            end=slices.end,
        )
        pieces = self._pieces()
        groups = hccl.groups_of(strings, transfers, columns.pop_extra("collective", "group size"), pieces)
        return hccl.Collectives(
            events, as_tasks(event, slices), hccl.with_pieces(strings, transfers, pieces), groups
        )

    def kernels(self, op_types: Mapping[str, str]) -> Kernels:
        """`op_types` gives the types of kernels by their names, which a timeline does not."""
        strings, tasks = self._strings, self._tasks
        origins = self._origins(tasks)
        is_copy = named(strings, tasks.name, ASCEND_COPIES.__contains__)
        # On a 910A the pieces of a collective are copies too.
        is_copy &= lookup(self._collectives.value, tasks.value) == MISSING
        rows = np.flatnonzero(self._are_kernels(origins, op_types) | is_copy)

        tasks = tasks.take(rows)
        model, task_id = (self._columns.pop_extra("task", name)[rows] for name in ("model", "id"))
        origins = self._replays.corrected(origins.take(rows), tasks.start, model, tasks.tid << 32 | task_id)
        return self._framework.kernels(
            origins,
            operator=renamed(strings, tasks.name, lambda name: op_types.get(name) or ascend_operator(name)),
            is_copy=is_copy[rows].astype(np.int64),
            device=device_of(tasks.pid),
            stream=tasks.tid,
            start=tasks.start,
            end=tasks.end,
        )

    def _are_kernels(self, origins: Origins, op_types: Mapping[str, str]) -> Mask:
        """A task that ran on a core is a kernel, and so is one of a newer type that an operator launched."""
        strings, tasks = self._strings, self._tasks
        computes: Mask = named(strings, tasks.domain, runs_on_a_core) | (origins.called != MISSING)
        computes &= ~named(strings, tasks.name, _NO_KERNEL.fullmatch) & (tasks.name != tasks.domain)
        computes |= named(strings, tasks.name, op_types.__contains__)
        return computes & ~named(strings, tasks.name, is_ascend_communication)

    def _origins(self, work: Slices) -> Origins:
        call = lookup(self.calls.connection, work.value)
        launch_thread, launched = pick(self.calls.thread, call), pick(self.calls.start, call)
        unknown = call == MISSING
        launch_thread[unknown], launched[unknown] = self._from_cann.sources(work.take(unknown))
        return Origins(*self._from_framework.sources(work), launch_thread, launched)

    def _pieces(self) -> hccl.CollectivePieces:
        """A group's planes are the tracks that follow its own."""
        pieces, collectives = self._columns.pop("piece"), self._collectives
        collective_track, piece_track = _track(collectives), _track(pieces)
        group_tracks = np.unique(collective_track)
        group_track = pick(group_tracks, np.searchsorted(group_tracks, piece_track) - 1)
        middle = (pieces.start + pieces.end) // 2
        return hccl.CollectivePieces(
            transfer=innermost(collective_track, collectives.start, collectives.end, group_track, middle),
            plane=pieces.tid,
            kind=converted(self._strings, pieces.name, hccl.piece_kind),
            own_rank=self._columns.pop_extra("piece", "own rank"),
            peer=pieces.value,
            size=self._columns.pop_extra("piece", "size"),
            leaves_chip=self._columns.pop_extra("piece", "leaves chip"),
            start=pieces.start,
            end=pieces.end,
        )

    def _launches_by_queue(self, work: Slices, problems: list[Message]) -> Launches:
        """Without flows: a slice names its CANN call, which lies in a dequeue, which names its enqueue."""
        calls = self._launch_calls
        call = lookup(calls.connection, work.value)
        if len(work) and (call == MISSING).all():
            problems.append(Message("trace.no_launch_flows"))
        work, calls = work.take(call != MISSING), calls.take(call[call != MISSING])
        thread, enqueued = self._framework.enqueued(calls.thread, calls.start)
        queued = enqueued != MISSING
        return self._launches(
            np.where(queued, thread, calls.thread), np.where(queued, enqueued, calls.start), work
        )

    def _launches(self, thread: Ints, at: Ints, work: Slices) -> Launches:
        calls = self._launch_calls
        call = lookup(calls.connection, work.value)
        cann_start, cann_end = pick(calls.start, call), pick(calls.end, call)
        return Launches(thread, at, cann_start, cann_end, work.start, work.end, np.zeros_like(at))


def _track(slices: Slices) -> Ints:
    """A number for each track of collectives, which keeps the order of one device's tracks."""
    return (slices.pid & _HOST) << 32 | slices.tid & 0xFFFFFFFF
