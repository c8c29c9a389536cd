"""The rows that the profiler would have recorded on one rank, whatever format they are then written in."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mstxan.model.table import MISSING, Ints, Strings, Table
from mstxan.simulate.group_names import SPELLINGS, element_count, exported_name, group_name, hccl_stream
from mstxan.simulate.job import Job
from mstxan.simulate.kernels import OPERATOR_TYPES, KernelPlan, plan_kernels
from mstxan.simulate.stage import RECEIVE, StageHistory
from mstxan.simulate.stage_clocks import (
    DEQUEUE_NS,
    DEVICE,
    END,
    HOST,
    OP_NS,
    QUEUE,
    START,
    TASK_GAP_NS,
    Form,
    SimulatedCall,
)

FIRST_MARKER_ID = 4_000_000_001
FIRST_QUEUE_ID = 5 << 28
"""With `FIRST_MARKER_ID`, where real exports start these connection ids."""
COMPUTE_STREAM = 2
TASK_IDS = 65_536
"""A stream's task numbers wrap around here."""
MARK, RANGE = 0, 2
EVENT_TYPES = {MARK: "marker", 1: "push/pop", RANGE: "start/end", 3: "marker_ex"}
_ROWS_PER_CHUNK = 50_000
_EPOCH_NS = 1_778_000_000_000_000_000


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

    def rows(self) -> Iterator[tuple[int, ...]]:
        """Each row's values, in the order of the fields above."""
        return rows_of(*vars(self).values())


@dataclass
class Queued(Table):
    """Framework ops with their two queue rows, and in a full profile what they ran on the device."""

    name: Ints
    enqueue_name: Ints
    dequeue_name: Ints
    start: Ints
    end: Ints
    dequeue_start: Ints
    dequeue_end: Ints
    kernel: Ints
    """With `core`, only for ordinary operators."""
    core: Ints
    group: Ints
    """With `elements`, only for collectives."""
    elements: Ints
    op_type: Ints
    """With the device's times, for both."""
    device_start: Ints
    device_end: Ints

    def enqueue_times(self) -> tuple[Ints, Ints]:
        return _middle(self.start, self.end)

    def launch_times(self) -> tuple[Ints, Ints]:
        return _middle(self.dequeue_start, self.dequeue_end)


@dataclass(frozen=True)
class SimulatedCapture:
    job: Job
    rank: int
    strings: Strings
    markers: Markers
    queued: Queued
    steps: list[tuple[int, int, int]]
    """Number, start and end."""
    collections: list[tuple[int, int]]

    def exported_collectives(self) -> tuple[Ints, list[str]]:
        """Their rows of `queued` in time order, and their names, which count through each group."""
        queued, texts = self.queued, self.strings.texts
        rows = np.flatnonzero(queued.group != MISSING)
        rows = rows[np.argsort(queued.start[rows])]
        earlier: Counter[int] = Counter()
        names = []
        for op_type, group in rows_of(queued.op_type[rows], queued.group[rows]):
            names.append(exported_name(texts[op_type], texts[group], earlier[group]))
            earlier[group] += 1
        return rows, names

    @property
    def pid(self) -> int:
        """Also the id of the main thread."""
        return _pid(self.job, self.rank)

    @property
    def queue_thread(self) -> int:
        return _queue_thread(self.job, self.rank)

    @property
    def device(self) -> int:
        return self.job.first_device + self.rank % self.job.ranks_per_host

    @property
    def host(self) -> str:
        return self.job.host_name(self.rank)

    @property
    def host_uid(self) -> str:
        return str(900_000 + self.rank // self.job.ranks_per_host)


class CaptureMaker:
    """Makes any rank's capture from what its stage did."""

    def __init__(self, job: Job, stages: list[StageHistory], fillers: int, plain_enqueue: bool) -> None:
        self._job = job
        self._stages = stages
        self._plain_enqueue = plain_enqueue
        random = np.random.default_rng([job.seed, 3])
        self._clock_offsets = random.integers(-job.clock_offset, job.clock_offset + 1, job.ranks)
        self._calls = [_like_calls(stage.calls) for stage in stages]
        self._kernel_plans = [plan_kernels(stage, fillers) for stage in stages] if fillers else []

    def of(self, rank: int) -> SimulatedCapture:
        job = self._job
        stage_number, rank_in_stage = divmod(rank, job.stage_size)
        stage = self._stages[stage_number]
        clock_offset = int(self._clock_offsets[rank // job.ranks_per_host])
        origin = _EPOCH_NS + job.start + clock_offset
        since_start = stage.spans[rank_in_stage]
        spans = np.where(since_start == MISSING, MISSING, since_start + origin)

        strings = Strings()
        markers: list[Markers] = []
        queued: list[Queued] = []
        if self._kernel_plans:
            plan = self._kernel_plans[stage_number]
            busy = stage.busy[rank_in_stage] + origin
            queued.append(self._operators(plan, busy, stage.work[rank_in_stage], strings))
        for call, indices in self._calls[stage_number].items():
            times = spans[:, :, indices]
            markers += self._markers(call, times, rank, strings)
            queued += self._marker_ops(call, times, rank, strings)
        events = Markers.concat(markers)

        step_numbers = range(job.first_step, job.first_step + job.steps)
        step_starts, step_ends = (stage.steps[rank_in_stage] + origin).tolist()
        collection_starts, collection_ends = (stage.collections[rank_in_stage] + origin).tolist()
        collections = list(zip(collection_starts, collection_ends, strict=True))
        return SimulatedCapture(
            job=job,
            rank=rank,
            strings=strings,
            markers=events.take(np.argsort(events.start, kind="stable")),
            queued=Queued.concat(queued),
            steps=list(zip(step_numbers, step_starts, step_ends, strict=True)),
            collections=collections if job.gc_records else [],
        )

    def _markers(self, call: SimulatedCall, times: Ints, rank: int, strings: Strings) -> list[Markers]:
        is_collective = call.form == Form.COLLECTIVE
        is_host_only = call.form in (Form.HOST_RANGE, Form.HOST_PAIR)
        if call.form in (Form.PAIR, Form.HOST_PAIR):
            events = [(MARK, f"{call.name}_start", START, START), (MARK, f"{call.name}_stop", END, END)]
        else:
            events = [(RANGE, self._message(call, rank) if is_collective else call.name, START, END)]
        return [
            Markers.of(
                event_type=event_type,
                message=strings.code(message),
                domain=strings.code("communication" if is_collective else "default"),
                thread=_pid(self._job, rank) if is_host_only else _queue_thread(self._job, rank),
                start=times[first, QUEUE],
                end=times[last, QUEUE],
                device_start=times[first, DEVICE],
                device_end=times[last, DEVICE],
                stream=hccl_stream(call.group) if is_collective else COMPUTE_STREAM,
            )
            for event_type, message, first, last in events
        ]

    def _message(self, call: SimulatedCall, rank: int) -> str:
        fields = {
            "streamId": hccl_stream(call.group),
            "count": element_count(self._job, call.name, call.group),
            "dataType": "bfp16",
            "groupName": group_name(self._job, call.group, rank),
            "opName": call.name,
        }
        if call.peer != MISSING:
            fields["srcRank" if call.name == RECEIVE else "destRank"] = call.peer
        return json.dumps({key: str(value) for key, value in fields.items()}, separators=(",", ": "))

    def _marker_ops(self, call: SimulatedCall, times: Ints, rank: int, strings: Strings) -> list[Queued]:
        def queued(op: str, task: str, first: int, last: int, **device_work: Ints | int) -> Queued:
            return Queued.of(
                **self._names(op, task, strings),
                start=times[first, HOST],
                end=times[first, HOST] + OP_NS,
                dequeue_start=times[first, QUEUE] - DEQUEUE_NS // 2,
                dequeue_end=times[last, QUEUE] + DEQUEUE_NS // 2,
                **device_work,
            )

        if call.form == Form.COLLECTIVE:
            exported = self._exported(call, times, rank, strings) if self._kernel_plans else {}
            return [queued(SPELLINGS[call.name].framework, call.name, START, END, **exported)]
        ops = {
            Form.RANGE: [("mstx_range_start_op", START), ("mstx_range_end_op", END)],
            Form.PAIR: [("mstx_mark_op", START), ("mstx_mark_op", END)],
        }
        return [queued(op, op, stamp, stamp) for op, stamp in ops.get(call.form, [])]

    def _exported(
        self, call: SimulatedCall, times: Ints, rank: int, strings: Strings
    ) -> dict[str, Ints | int]:
        return {
            "op_type": strings.code(SPELLINGS[call.name].exported),
            "group": strings.code(group_name(self._job, call.group, rank)),
            "elements": element_count(self._job, call.name, call.group),
            "device_start": times[START, DEVICE],
            "device_end": times[END, DEVICE],
        }

    def _operators(self, plan: KernelPlan, busy: Ints, work: Ints, strings: Strings) -> Queued:
        """Each operator has the same slot of its run on all three layers, and begins with that slot."""
        lengths = (busy[END] - busy[START])[:, plan.run]
        slot_start = busy[START][:, plan.run] + (lengths * plan.offset).astype(np.int64)
        half_slot = (lengths * plan.share / 2).astype(np.int64)
        kernel_time = (work[plan.run] * plan.share).astype(np.int64)
        # A large profile has kernels that are shorter than the usual gap between two.
        gap = np.minimum(TASK_GAP_NS, kernel_time // 100)
        codes_by_type = [
            {
                **self._names(each.framework_name, each.cann_call, strings),
                "kernel": strings.code(each.kernel_name),
                "op_type": strings.code(each.op_type),
                "core": strings.code(each.core),
            }
            for each in OPERATOR_TYPES
        ]
        codes = {}
        for column in codes_by_type[0]:
            of_each_type = np.array([row[column] for row in codes_by_type])
            codes[column] = of_each_type[plan.operator_type]
        return Queued.of(
            **codes,
            start=slot_start[HOST] + 1,
            end=slot_start[HOST] + 1 + np.minimum(OP_NS, half_slot[HOST]),
            dequeue_start=slot_start[QUEUE] + 1,
            dequeue_end=slot_start[QUEUE] + 1 + np.minimum(DEQUEUE_NS, half_slot[QUEUE]),
            device_start=slot_start[DEVICE] + gap,
            device_end=slot_start[DEVICE] + kernel_time,
        )

    def _names(self, op: str, task: str, strings: Strings) -> dict[str, int]:
        return {
            "name": strings.code(op),
            "enqueue_name": strings.code("Enqueue" if self._plain_enqueue else f"Enqueue@{task}"),
            "dequeue_name": strings.code(f"Dequeue@{task}"),
        }


def _like_calls(calls: list[SimulatedCall]) -> dict[SimulatedCall, Ints]:
    """The indices of the calls that differ in nothing but their step."""
    indices: dict[SimulatedCall, list[int]] = {}
    for index, call in enumerate(calls):
        indices.setdefault(replace(call, step=0), []).append(index)
    return {call: np.array(each, np.int64) for call, each in indices.items()}


def _queue_thread(job: Job, rank: int) -> int:
    return _pid(job, rank) + 1


def _pid(job: Job, rank: int) -> int:
    return job.first_pid + 2 * rank


def _middle(start: Ints, end: Ints) -> tuple[Ints, Ints]:
    """The middle half of each interval."""
    quarter = (end - start) // 4
    return start + quarter, end - quarter


def rows_of(*columns: Ints) -> Iterator[tuple[int, ...]]:
    """Rows of Python integers, for the text formats."""
    for start in range(0, len(columns[0]), _ROWS_PER_CHUNK):
        chunks = [column[start : start + _ROWS_PER_CHUNK].tolist() for column in columns]
        yield from zip(*chunks, strict=True)


def microseconds(nanoseconds: int) -> str:
    """Written from the digits, since a float cannot hold today's time to the nanosecond."""
    digits = str(nanoseconds)
    return f"{digits[:-3]}.{digits[-3:]}"
