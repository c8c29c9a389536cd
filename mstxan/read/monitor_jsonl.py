"""msmonitor's JSON Lines: a line per host or device side of a marker, joined by `id`."""

from __future__ import annotations

import json
import re
from array import array
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from mstxan.errors import MstxanError
from mstxan.model.events import THREAD_BITS, Events, Kind, Recording, Tasks
from mstxan.model.intervals import lookup, pick
from mstxan.model.table import MISSING, Ints, encodable
from mstxan.read.sheets.header import column_key
from mstxan.read.text_file import decode_head, each_slice, json_lines
from mstxan.text import Message, numbers_text

_ACTIVITY = re.compile(r'"kind"\s*:\s*"(Marker|Kernel|Communication|(Acl|Node|Runtime)?API)"')
_LAUNCH_KINDS = ("api", "nodeapi")
_keyword = lru_cache(maxsize=64)(column_key)


def recognises(head: bytes) -> bool:
    lines = decode_head(head).splitlines()
    return any('"startNs"' in line and _ACTIVITY.search(line) for line in lines)


def read(files: Sequence[Path], operators: bool, kernels: bool = True) -> Recording:
    reader = _MonitorReader()
    each_slice(files, reader.add_file, reader.recording.problems)
    return reader.finish()


class _PackedRows:
    """Rows of integers, at eight bytes a value. A list of tuples would take several times that."""

    def __init__(self, *names: str) -> None:
        self._names = names
        self._values = array("q")

    def add(self, *row: int) -> None:
        self._values.extend(row)

    def columns(self) -> dict[str, Ints]:
        rows = np.array(self._values, np.int64).reshape(-1, len(self._names))
        return dict(zip(self._names, rows.T.copy(), strict=True))


class _MonitorReader:
    def __init__(self) -> None:
        self.recording = Recording(has_operators=True)
        self._host_sides = _PackedRows("id", "start", "end", "thread", "name", "domain")
        self._device_sides = _PackedRows("id", "start", "end", "device")
        self._collectives = _PackedRows("id", "start", "end", "device", "name", "group", "elements")
        self._launches = _PackedRows("id", "start", "end", "thread")

    def add_file(self, path: Path) -> None:
        problems = self.recording.problems
        has_records = False
        bad_lines = []
        for number, record in json_lines(path, problems):
            try:
                self._add(record)
                has_records = True
            except (KeyError, TypeError, ValueError):
                bad_lines.append(number)
        if not has_records:
            raise MstxanError(Message("sheet.no_records", file=path.name))
        if bad_lines:
            lines = numbers_text(bad_lines)
            problems.append(Message("sheet.bad_rows", file=path.name, count=len(bad_lines), lines=lines))

    def _add(self, record: dict[str, Any]) -> None:
        kind = _keyword(record["kind"])
        if kind == "marker" and _keyword(record["sourceKind"]) == "device":
            self._device_sides.add(_whole(record["id"]), *_interval(record), _device(record))
        elif kind == "marker":
            self._add_host_side(record)
        elif kind == "communication":
            self._add_collective(record)
        elif kind in _LAUNCH_KINDS:
            self._launches.add(_whole(record["correlationId"]), *_interval(record), _thread(record))
        elif kind == "parallelgroupinfo":
            value = record["value"]
            groups = json.loads(value) if isinstance(value, str) else value
            self.recording.metadata["parallel_group_info"] = groups
        elif kind == "rankdevicemap":
            with suppress(ValueError):  # The rank is -1 when unknown.
                self.recording.rank = _whole(record["rank"])
            if len(record["device"]) == 1:
                self.recording.device = _whole(record["device"][0])

    def _add_host_side(self, record: dict[str, Any]) -> None:
        domain = self._code(record["domain"]) if record.get("domain") else MISSING
        name = self._code(record["name"])
        thread = _thread(record)
        self._host_sides.add(_whole(record["id"]), *_interval(record), thread, name, domain)
        if self.recording.process is None:
            self.recording.process = (thread >> THREAD_BITS) or None

    def _add_collective(self, record: dict[str, Any]) -> None:
        name = self._code(record["name"])
        group = self._code(record.get("commName"))
        launch_id = _whole(record["correlationId"])
        elements = _whole(record.get("count", 0))
        self._collectives.add(launch_id, *_interval(record), _device(record), name, group, elements)

    def _code(self, value: object) -> int:
        text = "" if value is None else encodable(str(value))
        return self.recording.strings.code(text)

    def finish(self) -> Recording:
        markers, marker_tasks = self._marker_tables()
        collectives, collective_tasks = self._collective_tables(first_row=len(markers))
        return replace(
            self.recording,
            events=Events.concat([markers, collectives]),
            tasks=Tasks.concat([marker_tasks, collective_tasks]),
        )

    def _marker_tables(self) -> tuple[Events, Tasks]:
        host_sides = self._host_sides.columns()
        device_sides = self._device_sides.columns()
        host_rows = lookup(host_sides.pop("id"), device_sides.pop("id"))
        tasks = Tasks.of(event=host_rows, **device_sides)
        if orphans := int((tasks.event == MISSING).sum()):
            self.recording.problems.append(Message("sheet.no_host_line", count=orphans))
            tasks = tasks.take(tasks.event != MISSING)

        # No field tells a mark from a range, so a length on either side does.
        is_range = host_sides["end"] > host_sides["start"]
        is_range[tasks.event[tasks.end > tasks.start]] = True
        return Events.of(kind=np.where(is_range, Kind.RANGE, Kind.MARK), **host_sides), tasks

    def _collective_tables(self, first_row: int) -> tuple[Events, Tasks]:
        """A collective's own line has its device times, and that of its launch the host's."""
        collectives = self._collectives.columns()
        launches = self._launches.columns()
        launch = lookup(launches["id"], collectives["id"])
        events = Events.of(
            kind=Kind.COLLECTIVE,
            name=collectives["name"],
            domain=collectives["group"],
            value=collectives["elements"],
            thread=pick(launches["thread"], launch),
            start=pick(launches["start"], launch),
            end=pick(launches["end"], launch),
        )
        tasks = Tasks.of(
            event=first_row + np.arange(len(events)),
            start=collectives["start"],
            end=collectives["end"],
            device=collectives["device"],
        )
        return events, tasks


def _whole(value: Any) -> int:
    """A number that fits a column. A float past 2**53 has lost digits, and is refused."""
    is_exact_float = isinstance(value, float) and value.is_integer() and value < 2**53
    if is_exact_float or isinstance(value, str):
        value = int(value)
    if not isinstance(value, int) or not 0 <= value < 2**63:
        raise ValueError(value)
    return value


def _interval(record: dict[str, Any]) -> tuple[int, int]:
    start, end = _whole(record["startNs"]), _whole(record["endNs"])
    if end < start:
        raise ValueError(end)
    return start, end


def _thread(record: dict[str, Any]) -> int:
    process = _whole(record.get("processId", 0))
    thread = _whole(record.get("threadId", 0))
    return _whole(process << THREAD_BITS | thread)


def _device(record: dict[str, Any]) -> int:
    return _whole(record["deviceId"]) if "deviceId" in record else MISSING
