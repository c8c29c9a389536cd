"""msmonitor's JSON Lines: a line per host or device side of a marker, joined by `id`."""

from __future__ import annotations

import json
import re
from array import array
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from mstxan.errors import MstxanError
from mstxan.model.events import Events, Kind, Recording, Tasks
from mstxan.model.intervals import lookup, pick
from mstxan.model.table import MISSING, Ints, encodable
from mstxan.read.sheet_header import column_key
from mstxan.read.text_file import decode_head, each_slice, json_lines
from mstxan.text import Message, numbers_text

_ACTIVITY = re.compile(r'"kind"\s*:\s*"(Marker|Kernel|Communication|(Acl|Node|Runtime)?API)"')
_LAUNCH_KINDS = ("api", "nodeapi")
_keyword = lru_cache(maxsize=64)(column_key)


def recognises(head: bytes) -> bool:
    return any('"startNs"' in line and _ACTIVITY.search(line) for line in decode_head(head).splitlines())


def read(files: Sequence[Path], operators: bool, kernels: bool = True) -> Recording:
    reader = _Reader()
    each_slice(files, reader.add_file, reader.recording.problems)
    return reader.finish()


class _Reader:
    def __init__(self) -> None:
        self.recording = Recording(has_operators=True)
        self._hosts = array("q")
        self._devices = array("q")
        self._collectives = array("q")
        self._launches = array("q")

    def add_file(self, path: Path) -> None:
        problems = self.recording.problems
        known, unusable = 0, []
        for number, record in json_lines(path, problems):
            try:
                self._add(record)
                known += 1
            except (KeyError, TypeError, ValueError):
                unusable.append(number)
        if not known:
            raise MstxanError(Message("sheet.no_records", file=path.name))
        if unusable:
            lines = numbers_text(unusable)
            problems.append(Message("sheet.bad_rows", file=path.name, count=len(unusable), lines=lines))

    def _add(self, record: dict[str, Any]) -> None:
        kind, code = _keyword(record["kind"]), self.recording.strings.code
        if kind == "marker" and _keyword(record["sourceKind"]) == "device":
            self._devices.extend((_whole(record["id"]), *_interval(record), _device(record)))
        elif kind == "marker":
            domain = code(_text(record["domain"])) if record.get("domain") else MISSING
            name = code(_text(record["name"]))
            self._hosts.extend((_whole(record["id"]), *_interval(record), _thread(record), name, domain))
            self.recording.process = self.recording.process or _thread(record) >> 32 or None
        elif kind == "communication":
            name, group = code(_text(record["name"])), code(_text(record.get("commName", "")))
            link, elements = _whole(record["correlationId"]), _whole(record.get("count", 0))
            self._collectives.extend((link, *_interval(record), _device(record), name, group, elements))
        elif kind in _LAUNCH_KINDS:
            self._launches.extend((_whole(record["correlationId"]), *_interval(record), _thread(record)))
        elif kind == "parallelgroupinfo":
            value = record["value"]
            groups = json.loads(value) if isinstance(value, str) else value
            self.recording.metadata["parallel_group_info"] = groups
        elif kind == "rankdevicemap":
            with suppress(ValueError):  # The rank is -1 when unknown.
                self.recording.rank = _whole(record["rank"])
            if len(record["device"]) == 1:
                self.recording.device = _whole(record["device"][0])

    def finish(self) -> Recording:
        ids, start, end, thread, name, domain = _columns(self._hosts, 6)
        kind = np.where(end > start, Kind.RANGE, Kind.MARK)
        markers = Events.of(kind=kind, name=name, domain=domain, thread=thread, start=start, end=end)
        task_ids, start, end, device = _columns(self._devices, 4)
        marker_tasks = Tasks.of(event=lookup(ids, task_ids), start=start, end=end, device=device)
        if orphans := int((marker_tasks.event == MISSING).sum()):
            self.recording.problems.append(Message("sheet.no_host_line", count=orphans))
            marker_tasks = marker_tasks.take(marker_tasks.event != MISSING)
        # No field tells a mark from a range, so a length on either side does.
        markers.kind[marker_tasks.event[marker_tasks.end > marker_tasks.start]] = Kind.RANGE

        links, start, end, device, name, group, elements = _columns(self._collectives, 7)
        collectives = Events.of(kind=Kind.COLLECTIVE, name=name, domain=group, value=elements)
        event = len(markers) + np.arange(len(links))
        collective_tasks = Tasks.of(event=event, start=start, end=end, device=device)
        launch_links, start, end, thread = _columns(self._launches, 4)
        launch = lookup(launch_links, links)
        collectives.start, collectives.end, collectives.thread = (
            pick(c, launch) for c in (start, end, thread)
        )

        self.recording.events = Events.concat([markers, collectives])
        self.recording.tasks = Tasks.concat([marker_tasks, collective_tasks])
        return self.recording


def _columns(rows: array[int], width: int) -> Ints:
    return np.array(rows, np.int64).reshape(-1, width).T.copy()


def _whole(value: object) -> int:
    """A number that fits a column. A float past 2**53 has lost digits, and is refused."""
    if isinstance(value, str) or (isinstance(value, float) and value.is_integer() and value < 2**53):
        value = int(value)
    if not isinstance(value, int) or not 0 <= value < 2**63:
        raise ValueError(value)
    return value


def _text(value: object) -> str:
    return "" if value is None else encodable(str(value))


def _interval(record: dict[str, Any]) -> tuple[int, int]:
    start, end = _whole(record["startNs"]), _whole(record["endNs"])
    if end < start:
        raise ValueError(end)
    return start, end


def _thread(record: dict[str, Any]) -> int:
    return _whole(_whole(record.get("processId", 0)) << 32 | _whole(record.get("threadId", 0)))


def _device(record: dict[str, Any]) -> int:
    return _whole(record["deviceId"]) if "deviceId" in record else MISSING
