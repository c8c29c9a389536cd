"""A simulated capture as torch_npu's `trace_view.json`, written a little at a time."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from mstxan.model.table import MISSING, Ints
from mstxan.simulate.capture import (
    COMPUTE_STREAM,
    EVENT_TYPES,
    FIRST_MARKER_ID,
    TASK_IDS,
    SimulatedCapture,
    microseconds,
    rows_of,
)
from mstxan.simulate.capture_folder import write_torch_folder

_HOST_DEVICE = 31
"""The device number that msprof gives to processes on the host."""
_FLOW_START, _FLOW_END = "s", "f"


def write_trace(capture: SimulatedCapture, parent: Path) -> Path:
    path = write_torch_folder(capture, parent, "text") / "trace_view.json"
    trace = _Trace(capture)
    events = chain(
        trace.framework(), trace.processes(), trace.kernels(), trace.collectives(), trace.markers()
    )
    with path.open("w", encoding="utf-8") as file:
        file.write("[" + next(events))
        file.writelines("," + event for event in events)
        file.write("]")
    return path


class _Trace:
    """Each event as JSON text. Formatting it by hand is much quicker than `json.dumps` of a dict."""

    def __init__(self, capture: SimulatedCapture) -> None:
        self._capture = capture
        self._texts = [json.dumps(text) for text in capture.strings.texts]
        device = capture.device % _HOST_DEVICE
        self._program = _process(capture.pid, 1, _HOST_DEVICE)
        self._cann = _process(capture.pid, 7, _HOST_DEVICE)
        self._collector = _process(capture.pid, 9, _HOST_DEVICE)
        self._hardware = _process(capture.pid, 13, device)
        self._communication = _process(capture.pid, 15, device)
        self._main = _track(capture.pid, capture.pid)
        self._queue = _track(capture.pid, capture.queue_thread)

    def processes(self) -> Iterator[str]:
        names = {
            self._capture.pid: "Python",
            self._program: "python",
            self._cann: "CANN",
            self._collector: "Python GC",
            self._hardware: "Ascend Hardware",
        }
        for pid, name in names.items():
            yield _label("process_name", _track(pid, 0), name)

    def framework(self) -> Iterator[str]:
        capture, texts, rows = self._capture, self._texts, self._capture.queued
        op = '"cat":"cpu_op","args":{"Sequence number":-1,"Fwd thread id":0}'
        for number, start, end in capture.steps:
            yield _slice(f'"ProfilerStep#{number}"', self._main, start, end, op)
        for start, end in capture.collections:
            yield _slice('"GC"', _track(self._collector, capture.pid), start, end, '"cat":"GC","args":{}')
        for name, start, end in rows_of(rows.name, rows.start, rows.end):
            yield _slice(texts[name], self._main, start, end, op)
        enqueues = rows_of(rows.enqueue_name, *rows.enqueue_times())
        dequeues = rows_of(rows.dequeue_name, rows.dequeue_start, rows.dequeue_end)
        yield from self._queue_events("enqueue", self._main, _FLOW_START, enqueues)
        yield from self._queue_events("dequeue", self._queue, _FLOW_END, dequeues)

    def _queue_events(
        self, category: str, track: str, phase: str, rows: Iterator[tuple[int, ...]]
    ) -> Iterator[str]:
        for link, (name, start, end) in enumerate(rows):
            rest = f'"cat":"{category}","args":{{"correlation_id":{link}}}'
            yield _slice(self._texts[name], track, start, end, rest)
            yield _flow(phase, "enqueue_to_dequeue", "async_task_queue", link, track, start)

    def kernels(self) -> Iterator[str]:
        ids = np.flatnonzero(self._capture.queued.kernel != MISSING)
        rows = self._capture.queued.take(ids)
        stream = _track(self._hardware, COMPUTE_STREAM)
        yield from self._launches(ids)
        columns = (ids, rows.kernel, rows.core, rows.start, rows.device_start, rows.device_end)
        for link, name, core, called, start, end in rows_of(*columns):
            task = f'"Task Type":{self._texts[core]},"Physic Stream Id":{COMPUTE_STREAM}'
            rest = f'"args":{{{task},"Task Id":{link % TASK_IDS},"connection_id":{link}}}'
            yield _slice(self._texts[name], stream, start, end, rest)
            yield _flow(_FLOW_START, "torch_to_npu", "async_npu", start, self._main, called)
            yield _flow(_FLOW_END, "torch_to_npu", "async_npu", start, stream, start)

    def collectives(self) -> Iterator[str]:
        ids, names = self._capture.exported_collectives()
        if not names:
            return
        rows = self._capture.queued.take(ids)
        yield from self._launches(ids)
        yield _label("process_name", _track(self._communication, 0), "Communication")
        tracks = {}
        for thread, group in enumerate(np.unique(rows.group).tolist()):
            tracks[group] = _track(self._communication, thread)
            group_name = self._capture.strings.texts[group]
            yield _label("thread_name", tracks[group], f"Group {group_name} Communication")
        columns = (ids, rows.group, rows.elements, rows.device_start, rows.device_end)
        for name, (link, group, elements, start, end) in zip(names, rows_of(*columns), strict=True):
            payload = f'"data_type":"BFP16","alg_type":"MESH-RING","count":{elements}'
            rest = f'"args":{{"connection_id":{link},{payload}}}'
            yield _slice(f'"{name}"', tracks[group], start, end, rest)

    def _launches(self, ids: Ints) -> Iterator[str]:
        track = _track(self._cann, self._capture.queue_thread)
        starts, ends = self._capture.queued.take(ids).launch_times()
        for link, start, end in rows_of(ids, starts, ends):
            rest = f'"args":{{"level":"node","connection_id":{link}}}'
            yield _slice('"Node@launch"', track, start, end, rest)

    def markers(self) -> Iterator[str]:
        for number, row in enumerate(self._capture.markers.rows()):
            event_type, message, domain, thread, start, end, device_start, device_end, stream = row
            name, link = self._texts[message], FIRST_MARKER_ID + number
            track = _track(self._program, thread)
            rest = f'"args":{{"event_type":"{EVENT_TYPES[event_type]}","domain":{self._texts[domain]}}}'
            yield _slice(name, track, start, end, rest)
            yield _flow(_FLOW_START, f"MsTx_{link}", "MsTx", f'"{link}"', track, start)
            if device_start != MISSING:
                track = _track(self._hardware, stream)
                rest = f'"args":{{"Physic Stream Id":{stream},"Task Id":{number % TASK_IDS}}}'
                yield _slice(name, track, device_start, device_end, rest)
                yield _flow(_FLOW_END, f"MsTx_{link}", "MsTx", f'"{link}"', track, device_start)


def _process(pid: int, sort_index: int, device: int) -> int:
    """msprof packs all three into a trace's process id."""
    return pid << 10 | sort_index << 5 | device


def _label(what: str, track: str, name: str) -> str:
    return f'{{"ph":"M","name":"{what}",{track},"args":{{"name":"{name}"}}}}'


def _track(pid: int, tid: int) -> str:
    return f'"pid":{pid},"tid":{tid}'


def _slice(name: str, track: str, start: int, end: int, rest: str) -> str:
    """`name`, `track` and `rest` are JSON already."""
    times = f'"ts":"{microseconds(start)}","dur":{(end - start) / 1000}'
    return f'{{"ph":"X","name":{name},{track},{times},{rest}}}'


def _flow(phase: str, name: str, category: str, link: int | str, track: str, at: int) -> str:
    binding = ',"bp":"e"' if phase == _FLOW_END else ""
    place = f'{track},"ts":"{microseconds(at)}"{binding}'
    return f'{{"ph":"{phase}","name":"{name}","cat":"{category}","id":{link},{place}}}'
