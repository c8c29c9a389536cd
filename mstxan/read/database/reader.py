"""SQLite exports of torch_npu, MindSpore, bare msprof and msmonitor, which share their tables."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mstxan.errors import MstxanError
from mstxan.model.events import Events, Kind, Recording, Tasks
from mstxan.model.intervals import lookup, pick
from mstxan.model.table import MISSING, Ints
from mstxan.read.database.framework import framework_rows
from mstxan.read.database.names import Names
from mstxan.read.database.sqlite_file import MAGIC, Database, open_database
from mstxan.text import Message

_PROFILE_TABLES = ("MSTX_EVENTS", "PYTORCH_API", "COMMUNICATION_OP", "CANN_API", "STEP_TIME", "STRING_IDS")
_MARK_TYPES = (0, 3)
_PLACEHOLDER_IDS = (4_000_000_000, 4_294_967_295)
_NO_DOMAIN = 65_535


def recognises(head: bytes) -> bool:
    return head.startswith(MAGIC) and any(table.encode() in head for table in _PROFILE_TABLES)


def read(files: Sequence[Path], operators: bool, kernels: bool = True) -> Recording:
    with open_database(files[0]) as database:
        if not database.has("STRING_IDS"):
            unfinished = any(map(database.has, _PROFILE_TABLES))
            raise MstxanError(Message("read.no_strings" if unfinished else "read.no_tables"))
        recording = Recording(has_operators=operators)
        if database.interrupted:
            recording.problems.append(Message("read.database_busy"))
        names = Names(database, recording.strings, everything=operators)
        markers, ids = _markers(database, names, recording)
        framework, recording.launches = framework_rows(database, names, operators)
        collectives, collective_tasks = (
            _collectives(database, names) if operators else (Events.of(), Tasks.of())
        )
        collective_tasks.event += len(markers)
        steps = _steps(database, names, framework)
        recording.events = Events.concat([markers, collectives, framework, steps, _collections(database)])
        recording.tasks = Tasks.concat([_marker_tasks(database, ids), collective_tasks])
        _describe(database, recording)
        return recording


def _markers(database: Database, names: Names, recording: Recording) -> tuple[Events, Ints]:
    required = ["startNs", "endNs", "eventType", "message", "globalTid"]
    if database.has("MSTX_EVENTS") and (
        absent := [c for c in required if not database.has("MSTX_EVENTS", c)]
    ):
        raise MstxanError(Message("read.database_damaged", cause=f"MSTX_EVENTS.{absent[0]}?"))
    start, end, event_type, message, thread, domain, ids = database.integers(
        "MSTX_EVENTS", [*required, "domainId", "connectionId"]
    )
    ids[np.isin(ids, _PLACEHOLDER_IDS)] = MISSING
    is_mark = np.isin(event_type, _MARK_TYPES)
    events = Events.of(
        kind=np.where(is_mark, Kind.MARK, Kind.RANGE),
        name=names.codes(message),
        domain=names.codes(np.where(domain == _NO_DOMAIN, MISSING, domain)),
        thread=thread,
        start=start,
        end=np.where(is_mark, start, end),
    )
    usable = (events.name >= 0) & (start >= 0)
    if not usable.all():
        recording.problems.append(Message("read.unusable_markers", count=int((~usable).sum())))
    usable &= ~names.join_pieces(events, message, ids)
    return events.take(usable), ids[usable]


def _marker_tasks(database: Database, ids: Ints) -> Tasks:
    if not len(real := ids[ids >= 0]):
        return Tasks.of()
    start, end, device, task_ids = database.integers(
        "TASK",
        ["startNs", "endNs", "deviceId", "connectionId"],
        f"connectionId BETWEEN {real.min()} AND {real.max()}",
    )
    event = lookup(ids, task_ids)
    return Tasks(event, start, end, device).take(event >= 0)


def _collectives(database: Database, names: Names) -> tuple[Events, Tasks]:
    name, start, end, ids, group, count, device = database.integers(
        "COMMUNICATION_OP", ["opName", "startNs", "endNs", "connectionId", "groupName", "count", "deviceId"]
    )
    api_ids, *launches = database.integers(
        "CANN_API",
        ["connectionId", "globalTid", "startNs", "endNs"],
        "connectionId IN (SELECT connectionId FROM COMMUNICATION_OP)" if len(ids) else "0",
    )
    thread, launch_start, launch_end = (pick(column, lookup(api_ids, ids)) for column in launches)
    events = Events.of(
        kind=Kind.COLLECTIVE,
        name=names.codes(name).clip(min=0),
        domain=names.codes(group),
        thread=thread,
        start=launch_start,
        end=launch_end,
        value=count,
    )
    return events, Tasks(np.arange(len(events)), start, end, device)


def _steps(database: Database, names: Names, framework: Events) -> Events:
    number, start, end = database.integers("STEP_TIME", ["id", "startNs", "endNs"])
    if not len(number):
        number = names.step_numbers(framework.name)
        number, start, end = (column[number >= 0] for column in (number, framework.start, framework.end))
    return Events.of(kind=Kind.STEP, name=0, start=start, end=end, value=number)


def _collections(database: Database) -> Events:
    start, end, thread = database.integers("GC_RECORD", ["startNs", "endNs", "globalTid"])
    return Events.of(kind=Kind.GC, name=0, thread=thread, start=start, end=end)


def _describe(database: Database, recording: Recording) -> None:
    ranks, devices = database.integers("RANK_DEVICE_MAP", ["rankId", "deviceId"])
    recording.rank = next((rank for rank in ranks.tolist() if rank >= 0), None)
    recording.device = next((device for device in devices.tolist() if device >= 0), None)
    if len(threads := recording.events.thread[recording.events.thread >= 0]):
        recording.process = int(threads[0]) >> 32
    for host_id, host in database.texts("HOST_INFO", ["hostUid", "hostName"])[:1]:
        recording.host_id, recording.host = host_id, host
    for (chip,) in database.texts("NPU_INFO", ["name"])[:1]:
        recording.versions["NPU"] = chip
    for name, text in database.texts("META_DATA", ["name", "value"]):
        if name == "SCHEMA_VERSION":
            recording.versions["database schema"] = text
        elif not name.startswith("SCHEMA_VERSION"):
            value, earlier = _decoded(text), recording.metadata.get(name)
            both_objects = isinstance(value, dict) and isinstance(earlier, dict)
            recording.metadata[name] = earlier | value if both_objects else value  # type: ignore[operator]


def _decoded(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
