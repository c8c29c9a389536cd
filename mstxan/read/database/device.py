"""What ran on the device according to a database: kernels, copies and collectives, and who launched them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mstxan.model.events import Events, Kernels, Kind, Launches, Tasks, Transfers
from mstxan.model.intervals import extents_of_groups, lookup, pick, thread_keys
from mstxan.model.messages import element_size
from mstxan.model.table import MISSING, Ints, Mask, Table, encodable
from mstxan.read.ascend import hccl
from mstxan.read.ascend.launch_origins import REPLAY_TASK, CannCalls, Framework, Origins, Replays, in_graph
from mstxan.read.database.pytorch_api import LaunchLinks
from mstxan.read.database.scan import RowFilter
from mstxan.read.database.sqlite_file import Database
from mstxan.read.database.string_ids import StringIds
from mstxan.read.host_side import SHORTEST_HOST_CALL_NS, named
from mstxan.read.kernel_names import ASCEND_COPIES, ascend_operator, is_ascend_communication
from mstxan.text import Message

_NODE_LAUNCH_TYPE = 10_000
_ACL_CALL_TYPE = 20_000
_UNKNOWN_TEXTS = ("", "N/A")
_DATA_TYPES = (
    *("INT8", "INT16", "INT32", "FP16", "FP32", "INT64", "UINT64", "UINT8", "UINT16", "UINT32", "FP64"),
    *("BFP16", "INT128", "", "FP8", "FP8", "FP8", "FP8"),
)
"""By the number in `COMMUNICATION_OP.dataType`."""
_ON_CHIP_LINK = 0
_FIRST_UNKNOWN_ENUM = 65_534


@dataclass
class _TaskRows(Table):
    """TASK: all that ran on a device, of which most is no kernel."""

    start: Ints
    end: Ints
    device: Ints
    connection: Ints
    global_id: Ints
    type: Ints
    stream: Ints
    model: Ints


@dataclass
class _OpRows(Table):
    """COMMUNICATION_OP."""

    start: Ints
    end: Ints
    name: Ints
    connection: Ints
    group: Ints
    count: Ints
    device: Ints
    id: Ints
    data_type: Ints
    group_size: Ints


_TIMES = ["startNs", "endNs"]
_OP_COLUMNS = ["opName", "connectionId", "groupName", "count", "deviceId", "opId", "dataType", "rankSize"]
_TASK_COLUMNS = ["deviceId", "connectionId", "globalTaskId", "taskType", "streamId", "modelId"]


def _is_notable(start: Ints, end: Ints, call_type: Ints) -> Mask:
    """Most of AscendCL's calls launch nothing, and are over at once."""
    lasts = (start != MISSING) & (end - start >= SHORTEST_HOST_CALL_NS)
    is_notable: Mask = lasts | (call_type != _ACL_CALL_TYPE)
    return is_notable


_NOTABLE_CALLS = RowFilter((*_TIMES, "type"), _is_notable)


class Device:
    """Holds the tables that all device work refers to. Without `kernels`, it reads no pieces."""

    def __init__(
        self, database: Database, names: StringIds, framework: Framework, links: LaunchLinks, kernels: bool
    ) -> None:
        self._database = database
        self._names = names
        self._framework = framework
        self._links = links
        self._with_kernels = kernels
        tasks = _TaskRows(*database.optional("TASK", _TIMES, _TASK_COLUMNS))
        self._tasks = replace(tasks, type=names.codes(tasks.type))
        ops = _OpRows(*database.optional("COMMUNICATION_OP", _TIMES, _OP_COLUMNS))
        self._ops = replace(ops, name=names.codes(ops.name).clip(min=0), group=names.codes(ops.group))

        start, end, connection, thread, name, call_type = database.optional(
            "CANN_API", [*_TIMES, "connectionId"], ["globalTid", "name", "type"], _NOTABLE_CALLS
        )
        self.calls = CannCalls(names.codes(name), thread, start, end, connection)
        self._is_launch = call_type == _NODE_LAUNCH_TYPE

        replays = self._tasks.take(np.flatnonzero(named(names.strings, self._tasks.type, REPLAY_TASK.__eq__)))
        self._replays = Replays(names.strings, self.calls, replays.start, replays.connection)

    def stamps(self, marker_ids: Ints) -> Tasks:
        """The tasks that have these markers' connection ids."""
        tasks = self._tasks
        event = lookup(marker_ids, tasks.connection)
        return Tasks(event, tasks.start, tasks.end, tasks.device).take(event != MISSING)

    def launches(self) -> Launches:
        links, tasks, calls = self._links, self._tasks, self.calls.take(self._is_launch)
        # Links may share an id. The first of them stands for all.
        ids = np.concatenate([links.connection, calls.connection, tasks.connection])
        own, of_call, of_task = np.split(lookup(links.connection, ids), np.cumsum([len(links), len(calls)]))
        cann_start, cann_end = extents_of_groups(of_call, calls.start, calls.end, own)
        device_start, device_end = extents_of_groups(of_task, tasks.start, tasks.end, own)
        lost = ((cann_start >= 0) & (device_start < 0)).astype(np.int64)
        return Launches(links.thread, links.called, cann_start, cann_end, device_start, device_end, lost)

    def collectives(self, first_event: int) -> hccl.Collectives:
        """`first_event` is the row of the recording's events that the first collective will take."""
        strings, ops = self._names.strings, self._ops
        call = lookup(self.calls.connection, ops.connection)
        events = Events.of(
            kind=Kind.COLLECTIVE,
            name=ops.name,
            domain=ops.group,
            thread=pick(self.calls.thread, call),
            start=pick(self.calls.start, call),
            end=pick(self.calls.end, call),
            value=ops.count,
        )
        # Older exports name no device, and none names a graph, but the op's tasks do.
        task = lookup(self._tasks.connection, ops.connection)
        device = np.where(ops.device != MISSING, ops.device, pick(self._tasks.device, task))
        origins = self._origins(ops.connection, ops.start, pick(self._tasks.model, task), ops.connection)

        known_sizes = np.array([*map(element_size, _DATA_TYPES), MISSING])
        element_sizes = known_sizes[ops.data_type.clip(MISSING, len(_DATA_TYPES))]
        event = first_event + np.arange(len(events))
        transfers = Transfers.of(
            **vars(self._framework.with_callers(origins)),
            event=event,
            operation=ops.name,
            group=ops.group,
            sequence=hccl.sequence_numbers(strings, ops.name),
            elements=ops.count,
            bytes=hccl.payload_bytes(ops.count, element_sizes),
            device=device,
            start=ops.start,
            end=ops.end,
        )
        pieces = self._pieces() if self._with_kernels and len(ops) else hccl.CollectivePieces.of()
        groups = hccl.groups_of(strings, transfers, ops.group_size, pieces)
        transfers = hccl.with_pieces(strings, transfers, pieces)
        transfers = transfers.take(self._timed("COMMUNICATION_OP", ops.start, ops.end))
        return hccl.Collectives(events, Tasks(event, ops.start, ops.end, device), transfers, groups)

    def kernels(self) -> Kernels:
        """The tasks that COMPUTE_TASK_INFO describes, and the copies.

        A task's own type is no guide: the envelope around a kernel or a whole collective has the same.
        """
        tasks, names = self._tasks, self._names
        ids, name, op_type = self._database.optional(
            "COMPUTE_TASK_INFO", ["globalTaskId"], ["name", "opType"], keys=tasks.global_id
        )
        operator = names.converted(op_type, self._known_code)
        unknown = np.flatnonzero(operator == MISSING)
        operator[unknown] = names.converted(name[unknown], self._operator_code)
        computes = names.converted(name, is_ascend_communication) != 1

        info = lookup(ids[computes], tasks.global_id)
        is_copy = named(names.strings, tasks.type, ASCEND_COPIES.__contains__) & (info == MISSING)
        # On a 910A the pieces of a collective are copies too.
        is_copy[is_copy] = lookup(self._ops.connection, tasks.connection[is_copy]) == MISSING
        rows = np.flatnonzero((info != MISSING) | is_copy)
        rows = rows[self._timed("TASK", tasks.start[rows], tasks.end[rows])]
        tasks, operator = tasks.take(rows), pick(operator[computes], info[rows])
        operator = np.where(operator != MISSING, operator, tasks.type.clip(min=0))
        return self._framework.kernels(
            self._origins(tasks.connection, tasks.start, tasks.model, tasks.global_id),
            operator=operator,
            is_copy=is_copy[rows].astype(np.int64),
            device=tasks.device,
            stream=tasks.stream,
            start=tasks.start,
            end=tasks.end,
        )

    def _known_code(self, text: str) -> int:
        return MISSING if text in _UNKNOWN_TEXTS else self._names.strings.code(encodable(text))

    def _operator_code(self, kernel: str) -> int:
        return self._known_code(ascend_operator(kernel))

    def _origins(self, connection: Ints, start: Ints, model: Ints, task: Ints) -> Origins:
        link, call = lookup(self._links.connection, connection), lookup(self.calls.connection, connection)
        origins = Origins(
            thread=pick(self._links.thread, link),
            called=pick(self._links.called, link),
            launch_thread=pick(self.calls.thread, call),
            launched=pick(self.calls.start, call),
        )
        return self._replays.corrected(origins, start, model, task)

    def _pieces(self) -> hccl.CollectivePieces:
        op_id, task_id, task_type, plane, own_rank, peer, size, link = self._database.optional(
            "COMMUNICATION_TASK_INFO",
            ["opId", "globalTaskId"],
            ["taskType", "planeId", "srcRank", "dstRank", "size", "linkType"],
            keys=self._ops.id,
        )
        transfer = lookup(self._ops.id, op_id)
        task = _run_before(self._tasks, task_id, pick(self._ops.end, transfer))
        return hccl.CollectivePieces(
            transfer=transfer,
            plane=plane,
            kind=self._names.converted(task_type, hccl.piece_kind),
            own_rank=own_rank,
            peer=peer,
            size=size,
            leaves_chip=((link > _ON_CHIP_LINK) & (link < _FIRST_UNKNOWN_ENUM)).astype(np.int64),
            start=pick(self._tasks.start, task),
            end=pick(self._tasks.end, task),
        )

    def _timed(self, table: str, start: Ints, end: Ints) -> Ints:
        """The rows that have both times. Any others make a problem."""
        rows = np.flatnonzero((start != MISSING) & (end != MISSING))
        if len(rows) < len(start):
            self._database.problems.append(
                Message("device_rows.untimed_rows", table=table, count=len(start) - len(rows))
            )
        return rows


def _run_before(tasks: _TaskRows, ids: Ints, moments: Ints) -> Ints:
    """The row of each id's task. A replayed graph reuses ids: then the last run that began by the moment."""
    rows = lookup(tasks.global_id, ids)
    replayed = np.flatnonzero(in_graph(tasks.model))
    wanted = np.flatnonzero(np.isin(rows, replayed))
    if len(wanted):
        (keys,) = thread_keys(
            np.concatenate([tasks.global_id[replayed], ids[wanted]]),
            np.concatenate([tasks.start[replayed], moments[wanted]]),
        )
        order = np.argsort(keys[: len(replayed)])
        run = pick(replayed[order], np.searchsorted(keys[order], keys[len(replayed) :], "right") - 1)
        rows[wanted] = np.where(pick(tasks.global_id, run) == ids[wanted], run, MISSING)
    return rows
