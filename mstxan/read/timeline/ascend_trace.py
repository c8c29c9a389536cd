"""Ascend timelines: `trace_view.json`, `msprof_*.json` and `msprof_tx_*.json`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from mstxan.errors import MstxanError
from mstxan.model.events import Events, Kind, Recording, Tasks
from mstxan.model.table import MISSING, Ints
from mstxan.read.ascend.launch_origins import Framework
from mstxan.read.formats import MergedTrace
from mstxan.read.host_side import with_annotations
from mstxan.read.spool import LongExport, open_spool
from mstxan.read.text_file import decode_head
from mstxan.read.timeline import ascend_search, kineto
from mstxan.read.timeline.ascend_device import DeviceSlices, device_of, process_of
from mstxan.read.timeline.ascend_events import AscendArgs, AscendSorter
from mstxan.read.timeline.ascend_markers import marker_tasks
from mstxan.read.timeline.ascend_tables import TablesBeside
from mstxan.read.timeline.event_columns import EventColumns, Slices, SpooledColumns
from mstxan.read.timeline.json_stream import EventStream, read_slices
from mstxan.read.timeline.parallel_parsing import read_with_helpers
from mstxan.text import Message

_SIGNS = re.compile(
    r'"ts"\s*:\s*"\d{16}|"(Ascend Hardware|Overlap Analysis|MsTx|Physic Stream Id|Fwd thread id)"'
    r'|"event_type"\s*:\s*"(marker|start\\?/end|push\\?/pop)|"cat"\s*:\s*"(cpu_op|enqueue|async_npu)"'
)


def recognises(head: bytes) -> bool:
    text = decode_head(head)
    return kineto.is_foreign_timeline(text) and bool(_SIGNS.search(text)) and not kineto.recognises(head)


def read(files: Sequence[Path], operators: bool, kernels: bool = True) -> Recording:
    sorter = AscendSorter(operators, kernels)

    def find_markers(data: bytearray) -> Ints:
        return ascend_search.marker_events(data, sample_tasks=not sorter.has_device_work)

    _, problems = read_slices(files, AscendArgs, sorter.take, None if operators else find_markers)
    _refuse_merged(files, sorter)
    return to_recording(files, sorter, problems, operators, kernels)


@contextmanager
def open_long(files: Sequence[Path], kernels: bool, processes: int) -> Iterator[LongExport]:
    with open_spool() as spool:
        spooled, tables = SpooledColumns(spool), TablesBeside(files[0])
        sorter = AscendSorter(True, kernels, spooled)
        _, problems = read_with_helpers(files, AscendArgs, sorter, processes)

        def between(start: int, end: int) -> Recording:
            sorter.columns = spooled.between(start, end)
            _refuse_merged(files, sorter)
            return to_recording(files, sorter, [], True, kernels, tables)

        problems.extend(spooled.problems())
        yield LongExport(spooled.steps(), spool.rows, between, problems, spares_parsing=True)


def _refuse_merged(files: Sequence[Path], sorter: AscendSorter) -> None:
    device_owners = set(process_of(np.array(sorter.device_pids, np.int64)).tolist())
    if len(device_owners) > 1 or sorter.columns.in_several_processes(("step",)):
        raise MergedTrace(files)


def to_recording(
    files: Sequence[Path],
    sorter: AscendSorter,
    problems: list[Message],
    operators: bool,
    kernels: bool,
    tables: TablesBeside | None = None,
) -> Recording:
    """One process's sorted events."""
    columns = sorter.columns
    recording = Recording(strings=columns.strings, has_operators=operators, problems=problems)
    recording.has_device_work = sorter.has_device_work

    markers, steps = columns.pop("marker"), columns.pop("step")
    recording.tasks = marker_tasks(
        markers, columns.pop("stamp"), columns.pop("MsTx s"), columns.pop("MsTx f"), problems
    )
    events = [markers.events(markers.value)]
    if operators:
        events += _read_work(tables or TablesBeside(files[0]), sorter, recording, len(markers), kernels)
    else:
        events += _marker_calls(files if len(markers) else (), columns)
    events += [steps.events(Kind.STEP, steps.value), columns.pop("gc").events(Kind.GC)]
    recording.events = Events.concat(events)
    problems.extend(columns.problems())

    devices = device_of(np.array(sorter.device_pids, np.int64))
    recording.device = _only(np.concatenate([devices, recording.tasks.device]))
    recording.process = _only(process_of(markers.pid) if len(markers) else steps.pid)
    return recording


def _read_work(
    tables: TablesBeside, sorter: AscendSorter, recording: Recording, first_event: int, kernels: bool
) -> list[Events]:
    """Fills in what the host launched and the device ran. Returns its events, the collectives first."""
    columns, problems = sorter.columns, recording.problems
    operators, enqueues, dequeues = (columns.pop(sort) for sort in ("operator", "enqueue", "dequeue"))
    framework = Framework(
        columns.strings,
        with_annotations(columns.strings, operators.events(Kind.OPERATOR, operators.value)),
        enqueues.events(Kind.ENQUEUE, enqueues.value),
        dequeues.events(Kind.DEQUEUE, dequeues.value),
    )
    device = DeviceSlices(sorter, framework)
    recording.launches = device.launches(problems)
    collectives = device.collectives(first_event)
    recording.tasks = Tasks.concat([recording.tasks, collectives.tasks])
    recording.transfers, recording.groups = collectives.transfers, collectives.groups
    host_calls = Events.of()
    if kernels:
        op_types = tables.op_types if sorter.has_device_work else {}
        recording.kernels = device.kernels(op_types)
        host_calls = device.calls.host_calls()

    recording.peak_allocated, recording.peak_reserved = tables.peak_memory
    problems.extend(tables.problems)
    readings = columns.pop("frequency")
    readings = readings.take(readings.value > 0)
    recording.frequencies = sorted(zip(readings.start.tolist(), readings.value.tolist(), strict=True))
    return [collectives.events, *framework.events(recording.kernels.any_compute), host_calls]


def _marker_calls(files: Sequence[Path], columns: EventColumns) -> list[Events]:
    """The framework's rows for markers. Any enqueues that are still lacking are sought in `files`."""
    enqueues, dequeues = columns.pop("enqueue"), columns.pop("dequeue")
    lacking = np.setdiff1d(dequeues.value, enqueues.value)
    enqueues = Slices.concat([enqueues, _plain_enqueues(files, lacking, columns)])
    return [
        columns.pop("operator").events(Kind.OPERATOR),
        enqueues.events(Kind.ENQUEUE, enqueues.value),
        dequeues.events(Kind.DEQUEUE, dequeues.value),
    ]


def _only(values: Ints) -> int | None:
    known = values[values != MISSING]
    return int(known[0]) if len(known) and (known == known[0]).all() else None


def _plain_enqueues(files: Sequence[Path], ids: Ints, columns: EventColumns) -> Slices:
    """Old releases name no op in an enqueue row. A second search finds them, as keeping all takes memory."""
    wanted = set(map(str, ids.tolist()))
    for path in files if wanted else ():
        stream = EventStream(path, AscendArgs)
        with suppress(MstxanError):  # The first search reported it.
            for events in stream.batches(lambda data: ascend_search.queue_rows(data, ids)):
                by_id = {str(e.args.correlation_id): e for e in events if e.name == "Enqueue" and e.args}
                found = [number for number in by_id if number in wanted]
                columns.add("enqueue", [by_id[number] for number in found], found)
                wanted.difference_update(found)
                if not wanted:
                    return columns.pop("enqueue")
    return columns.pop("enqueue")
