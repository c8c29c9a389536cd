"""SQLite exports of torch_npu, MindSpore, bare msprof and msmonitor, which share their tables."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mstxan.errors import MstxanError
from mstxan.model.events import THREAD_BITS, Events, Kind, Recording, Tasks
from mstxan.model.messages import profiler_step
from mstxan.model.table import Ints, Strings
from mstxan.read.database.device import Device
from mstxan.read.database.mstx_events import marker_stamps, read_markers
from mstxan.read.database.pytorch_api import marker_calls, read_framework
from mstxan.read.database.scan import RowFilter
from mstxan.read.database.spooled import SpooledDatabase
from mstxan.read.database.sqlite_file import ENCODINGS, MAGIC, Database, among, open_database
from mstxan.read.database.string_ids import StringIds
from mstxan.read.host_side import converted
from mstxan.read.spool import LongExport, open_spool
from mstxan.text import Message

_PROFILE_TABLES = (
    *("MSTX_EVENTS", "PYTORCH_API", "COMMUNICATION_OP", "COMPUTE_TASK_INFO"),
    *("CANN_API", "STEP_TIME", "STRING_IDS"),
)
_LONGEST_TABLES = ("PYTORCH_API", "TASK", "MSTX_EVENTS")
_MEMORY_COLUMNS = (("totalAllocated", "totalReserved"), ("total_allocated", "total_reserved"))


def recognises(head: bytes) -> bool:
    names = (table.encode(encoding) for encoding in ENCODINGS.values() for table in _PROFILE_TABLES)
    return head.startswith(MAGIC) and any(name in head for name in names)


def read(files: Sequence[Path], operators: bool, kernels: bool = True) -> Recording:
    with open_database(files[0]) as database:
        recording = _recording(database, StringIds(database, Strings()), operators, kernels)
        if operators:
            recording.peak_allocated, recording.peak_reserved = _peak_memory(database)
        return recording


@contextmanager
def open_long(files: Sequence[Path], kernels: bool, processes: int) -> Iterator[LongExport | None]:
    """None if it has no kernels to take up memory, or no steps to be cut at."""
    with open_database(files[0]) as whole, open_spool() as spool:
        if not _has_device_work(whole) or not whole.has("STEP_TIME"):
            yield None
            return
        database, names = SpooledDatabase(whole, spool), StringIds(whole, Strings())
        peak_memory = _peak_memory(whole)

        def between(start: int, end: int) -> Recording:
            database.stretch, database.problems = (start, end), []
            recording = _recording(database, names, True, kernels)
            recording.peak_allocated, recording.peak_reserved = peak_memory
            return recording

        rows = sum(map(whole.last_row, _LONGEST_TABLES))
        yield LongExport(_steps(whole, names, []), rows, between, whole.problems, spares_parsing=False)


def _recording(database: Database, names: StringIds, operators: bool, kernels: bool) -> Recording:
    if not database.has("STRING_IDS"):
        unfinished = any(map(database.has, _PROFILE_TABLES))
        raise MstxanError(Message("read.no_strings" if unfinished else "read.no_tables"))
    recording = Recording(strings=names.strings, has_operators=operators, problems=database.problems)
    recording.has_device_work = _has_device_work(database)
    markers, ids = read_markers(database, names)
    if operators:
        events = [markers, *_read_work(database, names, recording, ids, kernels)]
    else:
        recording.tasks = marker_stamps(database, ids)
        events = [markers, marker_calls(database, names)]
    events += [_steps(database, names, events[1:]), _collections(database)]
    recording.events = Events.concat(events)
    _describe(database, recording)
    if operators:
        recording.frequencies = _frequencies(database, recording.device)
    return recording


def _has_device_work(database: Database) -> bool:
    return database.has("COMPUTE_TASK_INFO") or database.has("COMMUNICATION_OP")


def _read_work(
    database: Database, names: StringIds, recording: Recording, marker_ids: Ints, kernels: bool
) -> list[Events]:
    """Fills in what the host launched and the device ran. Returns the events that follow the markers."""
    framework, links = read_framework(database, names)
    device = Device(database, names, framework, links, kernels)
    recording.launches = device.launches()
    collectives = device.collectives(first_event=len(marker_ids))
    recording.tasks = Tasks.concat([device.stamps(marker_ids), collectives.tasks])
    recording.transfers, recording.groups = collectives.transfers, collectives.groups
    host_calls = Events.of()
    if kernels:
        recording.kernels = device.kernels()
        host_calls = device.calls.host_calls()
    del device  # Its tables are large, and the next line copies others.
    return [collectives.events, *framework.events(recording.kernels.any_compute), host_calls]


def _peak_memory(database: Database) -> list[int | None]:
    """The most that torch's allocator had allocated, and reserved."""
    for columns in _MEMORY_COLUMNS:
        if not database.absent("MEMORY_RECORD", ["component", *columns]):
            return database.maxima("MEMORY_RECORD", columns, _of_torch_allocator(database))
    return [None, None]


def _of_torch_allocator(database: Database) -> RowFilter:
    """The other components are CANN's graph engine, and the sum of the two."""
    (ids,) = database.optional("STRING_IDS", ["id"], [], "value = 'PTA'")
    return among("component", ids)


def _frequencies(database: Database, own_device: int | None) -> list[tuple[int, int]]:
    moment, megahertz, device = database.optional("AICORE_FREQ", ["timestampNs", "freq"], ["deviceId"])
    usable = (moment > 0) & (megahertz > 0)
    if own_device in device.tolist():
        usable &= device == own_device
    return sorted(zip(moment[usable].tolist(), megahertz[usable].tolist(), strict=True))


def _steps(database: Database, names: StringIds, framework: Sequence[Events]) -> Events:
    """From STEP_TIME, else from the operators that it is made of."""
    number, start, end = database.integers("STEP_TIME", ["id", "startNs", "endNs"])
    if not len(number):
        steps = Events.concat([_step_operators(names, rows) for rows in framework])
        number, start, end = converted(names.strings, steps.name, profiler_step), steps.start, steps.end
    return Events.of(kind=Kind.STEP, name=0, start=start, end=end, value=number)


def _step_operators(names: StringIds, rows: Events) -> Events:
    return rows.take(np.flatnonzero(converted(names.strings, rows.name, profiler_step) >= 0))


def _collections(database: Database) -> Events:
    start, end, thread = database.integers("GC_RECORD", ["startNs", "endNs", "globalTid"])
    return Events.of(kind=Kind.GC, name=0, thread=thread, start=start, end=end)


def _describe(database: Database, recording: Recording) -> None:
    ranks, devices = database.integers("RANK_DEVICE_MAP", ["rankId", "deviceId"])
    recording.rank = next((rank for rank in ranks.tolist() if rank >= 0), None)
    recording.device = next((device for device in devices.tolist() if device >= 0), None)
    if len(threads := recording.events.thread[recording.events.thread >= 0]):
        recording.process = int(threads[0]) >> THREAD_BITS
    for host_id, host in database.texts("HOST_INFO", ["hostUid", "hostName"])[:1]:
        recording.host_id, recording.host = host_id, host
    for (chip,) in database.texts("NPU_INFO", ["name"])[:1]:
        recording.versions["NPU"] = chip
    for name, text in database.texts("META_DATA", ["name", "value"]):
        if name == "SCHEMA_VERSION":
            recording.versions["database schema"] = text
        elif not name.startswith("SCHEMA_VERSION"):
            value, earlier = _decoded(text), recording.metadata.get(name)
            if isinstance(value, dict) and isinstance(earlier, dict):
                value = earlier | value  # A name can repeat, each time with a part of its object.
            recording.metadata[name] = value


def _decoded(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
