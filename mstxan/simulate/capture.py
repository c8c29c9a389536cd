"""The rows that the profiler would have recorded on one rank, whatever format they are then written in."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mstxan.model.table import MISSING, Ints, Strings, Table
from mstxan.simulate.clocks import DEQUEUE_NS, OP_NS, Call, Form
from mstxan.simulate.job import Job
from mstxan.simulate.training import History

FIRST_MARKER_ID = 4_000_000_001
FIRST_QUEUE_ID = 5 << 28
COMPUTE_STREAM = 2
_HCCL_STREAM = 32
_ROWS_PER_CHUNK = 50_000
_EPOCH_NS = 1_778_000_000_000_000_000
_MARK, _RANGE = 0, 2
EVENT_TYPES = {_MARK: "marker", 1: "push/pop", _RANGE: "start/end", 3: "marker_ex"}
_HCCL_OPS = {"HcclAllreduce": "c10d::allreduce_", "HcclSend": "c10d::send", "HcclRecv": "c10d::recv_"}
_ELEMENTS = {"dp": 268_435_456, "tp": 16_777_216, "pp": 4_194_304}
_FILLERS = {"aten::matmul": "aclnnMatmul", "aten::add": "aclnnAdd", "aten::mul": "aclnnMul"}


@dataclass
class Markers(Table):
    """MSTX events in the order of their ids. Device times are MISSING on host-only ones."""

    event_type: Ints
    message: Ints
    domain: Ints
    thread: Ints
    start: Ints
    end: Ints
    device_start: Ints
    device_end: Ints
    stream: Ints


@dataclass
class Queued(Table):
    """Framework ops with their two queue rows. Only ordinary operators have a `kernel` and its times."""

    name: Ints
    enqueue_name: Ints
    dequeue_name: Ints
    start: Ints
    end: Ints
    dequeue_start: Ints
    dequeue_end: Ints
    kernel: Ints
    device_start: Ints
    device_end: Ints

    def enqueue_times(self) -> tuple[Ints, Ints]:
        return _middle(self.start, self.end)

    def launch_times(self) -> tuple[Ints, Ints]:
        return _middle(self.dequeue_start, self.dequeue_end)


@dataclass(frozen=True)
class Capture:
    job: Job
    rank: int
    strings: Strings
    markers: Markers
    queued: Queued
    steps: list[tuple[int, int, int]]
    """Number, start and end."""
    collections: list[tuple[int, int]]

    @property
    def pid(self) -> int:
        """Also the id of the main thread."""
        return _pid(self.rank)

    @property
    def queue_thread(self) -> int:
        return self.pid + 1

    @property
    def device(self) -> int:
        return self.rank % self.job.ranks_per_host

    @property
    def host(self) -> str:
        return self.job.host_name(self.rank)

    @property
    def host_uid(self) -> str:
        return str(900_000 + self.rank // self.job.ranks_per_host)


def group_id(job: Job, label: str, rank: int) -> str:
    return f"group_name_{3 * job.group(label, rank)[0] + list(_ELEMENTS).index(label)}"


class Captures:
    def __init__(self, job: Job, stages: list[History], fillers: int, plain_enqueue: bool) -> None:
        self._job, self._stages, self._fillers, self._plain_enqueue = job, stages, fillers, plain_enqueue
        reach = job.clock_offset
        self._offsets = np.random.default_rng([job.seed, 3]).integers(-reach, reach + 1, job.ranks)
        self._kinds = [_distinct(stage.calls) for stage in stages]

    def of(self, rank: int) -> Capture:
        job = self._job
        number, place = divmod(rank, job.stage_size)
        stage, (kinds, kind) = self._stages[number], self._kinds[number]
        origin = _EPOCH_NS + int(self._offsets[rank // job.ranks_per_host])
        spans = np.where(stage.spans[place] == MISSING, MISSING, stage.spans[place] + origin)
        strings = Strings()
        markers, queued = [], [self._operators(stage.busy[place] + origin, strings)]
        for index, call in enumerate(kinds):
            times = spans[:, :, kind == index]
            markers += self._markers(call, times, rank, strings)
            queued += self._marker_ops(call, times, strings)
        events = Markers.concat(markers)
        starts, ends = (stage.steps[place] + origin).tolist()
        return Capture(
            job,
            rank,
            strings,
            events.take(np.argsort(events.start, kind="stable")),
            Queued.concat(queued),
            list(zip(range(job.first_step, job.first_step + job.steps), starts, ends, strict=True)),
            list(zip(*(stage.collections[place] + origin).tolist(), strict=True)) if job.gc_records else [],
        )

    def _markers(self, call: Call, times: Ints, rank: int, strings: Strings) -> list[Markers]:
        collective = call.form == Form.COLLECTIVE
        if call.form in (Form.PAIR, Form.HOST_PAIR):
            events = [(_MARK, f"{call.name}_start", 0, 0), (_MARK, f"{call.name}_stop", 1, 1)]
        else:
            events = [(_RANGE, self._message(call, rank) if collective else call.name, 0, 1)]
        return [
            Markers.of(
                event_type=event_type,
                message=strings.code(message),
                domain=strings.code("communication" if collective else "default"),
                thread=_pid(rank) + (call.form not in (Form.HOST_RANGE, Form.HOST_PAIR)),
                start=times[first, 1],
                end=times[last, 1],
                device_start=times[first, 2],
                device_end=times[last, 2],
                stream=_HCCL_STREAM if collective else COMPUTE_STREAM,
            )
            for event_type, message, first, last in events
        ]

    def _message(self, call: Call, rank: int) -> str:
        fields = {
            "streamId": _HCCL_STREAM,
            "count": 1 if (call.group, call.peer) == ("pp", MISSING) else _ELEMENTS[call.group],
            "dataType": "bfp16",
            "groupName": group_id(self._job, call.group, rank),
            "opName": call.name,
        }
        if call.peer != MISSING:
            fields["srcRank" if call.name == "HcclRecv" else "destRank"] = call.peer
        return json.dumps({key: str(value) for key, value in fields.items()}, separators=(",", ": "))

    def _marker_ops(self, call: Call, times: Ints, strings: Strings) -> list[Queued]:
        ops = {
            Form.RANGE: [("mstx_range_start_op", 0, 0), ("mstx_range_end_op", 1, 1)],
            Form.PAIR: [("mstx_mark_op", 0, 0), ("mstx_mark_op", 1, 1)],
            Form.COLLECTIVE: [(call.name, 0, 1)],
        }
        return [
            Queued.of(
                **self._names(_HCCL_OPS.get(task, task), task, strings),
                start=times[first, 0],
                end=times[first, 0] + OP_NS,
                dequeue_start=times[first, 1] - DEQUEUE_NS // 2,
                dequeue_end=times[last, 1] + DEQUEUE_NS // 2,
            )
            for task, first, last in ops.get(call.form, [])
        ]

    def _operators(self, busy: Ints, strings: Strings) -> Queued:
        """Ordinary operators, spread evenly over the host's busy time so that they displace no marker."""
        if not self._fillers:
            return Queued.of()
        lengths = busy[1] - busy[0]
        before = np.concatenate([[0], np.rint(lengths[0].cumsum() / lengths[0].sum() * self._fillers)])
        counts = np.diff(before).astype(np.int64)
        run = np.repeat(np.arange(len(counts)), counts)
        place = np.arange(self._fillers) - before[run]

        def at(layer: int, share: float) -> Ints:
            offset = lengths[layer, run] * (place + share) / counts[run]
            times: Ints = busy[0, layer, run] + offset.astype(np.int64)
            return times

        names = [
            self._names(op, task, strings) | {"kernel": strings.code(task)} for op, task in _FILLERS.items()
        ]
        return Queued.of(
            **{column: np.resize([row[column] for row in names], self._fillers) for column in names[0]},
            start=at(0, 0.05),
            end=at(0, 0.25),
            dequeue_start=at(1, 0.25),
            dequeue_end=at(1, 0.4),
            device_start=at(2, 0.4),
            device_end=at(2, 0.99),
        )

    def _names(self, op: str, task: str, strings: Strings) -> dict[str, int]:
        return {
            "name": strings.code(op),
            "enqueue_name": strings.code("Enqueue" if self._plain_enqueue else f"Enqueue@{task}"),
            "dequeue_name": strings.code(f"Dequeue@{task}"),
        }


def _distinct(calls: list[Call]) -> tuple[list[Call], Ints]:
    """The calls that differ in more than their step, and which of them each call is."""
    kinds: dict[Call, int] = {}
    kind = [kinds.setdefault(Call(c.name, 0, c.form, c.group, c.peer), len(kinds)) for c in calls]
    return list(kinds), np.array(kind, np.int64)


def _pid(rank: int) -> int:
    return 4000 + 2 * rank


def _middle(start: Ints, end: Ints) -> tuple[Ints, Ints]:
    quarter = (end - start) // 4
    return start + quarter, end - quarter


def rows_of(*columns: Ints) -> Iterator[tuple[int, ...]]:
    """Rows of Python integers, for the text formats."""
    for start in range(0, len(columns[0]), _ROWS_PER_CHUNK):
        yield from zip(*(column[start : start + _ROWS_PER_CHUNK].tolist() for column in columns), strict=True)


def microseconds(nanoseconds: int) -> str:
    digits = str(nanoseconds)
    return f"{digits[:-3]}.{digits[-3:]}"
