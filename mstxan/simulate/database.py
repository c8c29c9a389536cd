"""A simulated capture as the database that torch_npu exports."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mstxan.model.table import MISSING
from mstxan.simulate.capture import COMPUTE_STREAM, EVENT_TYPES, FIRST_MARKER_ID, FIRST_QUEUE_ID, Capture
from mstxan.simulate.side_files import metadata, write_torch_folder

_UNSET = 0xFFFFFFFF
_NODE, _OP, _QUEUE = 10000, 50001, 50002
_ROWS_PER_INSERT = 64
_TABLES = {
    "MSTX_EVENTS": "startNs, endNs, eventType, rangeId, category, message, globalTid, endGlobalTid, "
    "domainId, connectionId",
    "TASK": "startNs, endNs, deviceId, connectionId, globalTaskId, globalPid, taskType, contextId, streamId, "
    "taskId, modelId",
    "CANN_API": "startNs, endNs, type, globalTid, connectionId INTEGER PRIMARY KEY, name",
    "PYTORCH_API": "startNs TEXT, endNs TEXT, globalTid, connectionId, name, sequenceNumber, fwdThreadId, "
    "inputDtypes, inputShapes, callchainId, type",
    "CONNECTION_IDS": "id, connectionId",
    "STEP_TIME": "id, startNs, endNs",
    "GC_RECORD": "startNs, endNs, globalTid",
    "STRING_IDS": "id INTEGER PRIMARY KEY, value TEXT",
    "RANK_DEVICE_MAP": "rankId, deviceId",
    "HOST_INFO": "hostUid TEXT, hostName TEXT",
    "META_DATA": "name TEXT, value TEXT",
    "NPU_INFO": "id, name TEXT",
    "SESSION_TIME_INFO": "startTimeNs, endTimeNs",
    "ENUM_MSTX_EVENT_TYPE": "id INTEGER PRIMARY KEY, name TEXT",
    "ENUM_API_TYPE": "id INTEGER PRIMARY KEY, name TEXT",
}
_TORCH_STRINGS = 1 << 28
"""Where torch_npu starts numbering its own strings."""


def write_database(capture: Capture, parent: Path) -> Path:
    path = write_torch_folder(capture, parent, "db") / f"ascend_pytorch_profiler_{capture.rank}.db"
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")
        database = _Database(connection, capture)
        database.add_markers()
        database.add_framework_rows()
        database.add_kernels()
        database.add_small_tables()
        connection.execute("COMMIT")
    return path


class _Database:
    def __init__(self, connection: sqlite3.Connection, capture: Capture) -> None:
        self._connection, self._capture = connection, capture
        self._main = capture.pid << 32 | capture.pid
        self._queue = capture.pid << 32 | capture.queue_thread
        self._created: set[str] = set()
        self._tasks = 0
        self._cann_strings: list[int] = []
        self._torch_strings: list[int] = []

    def add_markers(self) -> None:
        rows = self._capture.markers
        ids, thread = FIRST_MARKER_ID + np.arange(len(rows)), self._capture.pid << 32 | rows.thread
        message, domain = self._cann_text(rows.message), self._cann_text(rows.domain)
        columns = (
            rows.start,
            rows.end,
            rows.event_type,
            _UNSET,
            _UNSET,
            message,
            thread,
            thread,
            domain,
            ids,
        )
        self._add_columns("MSTX_EVENTS", *columns)
        streamed = rows.device_start != MISSING
        rows = rows.take(streamed)
        self._add_tasks(rows.device_start, rows.device_end, ids[streamed], "MsTx", rows.stream)

    def add_framework_rows(self) -> None:
        rows = self._capture.queued
        place = np.arange(len(rows))
        ordinary = rows.kernel != MISSING
        # Keys of CONNECTION_IDS: an enqueue's, its dequeue's, and the op's if it launched a kernel.
        keys = 3 * place
        for chosen, key in ((ordinary, keys[ordinary] + 2), (~ordinary, None)):
            self._add_api(rows.start[chosen], rows.end[chosen], self._main, key, rows.name[chosen], _OP)
        self._add_api(*rows.enqueue_times(), self._main, keys, rows.enqueue_name, _QUEUE)
        self._add_api(rows.dequeue_start, rows.dequeue_end, self._queue, keys + 1, rows.dequeue_name, _QUEUE)
        for key in (keys, keys + 1):
            self._add_columns("CONNECTION_IDS", key, FIRST_QUEUE_ID + place)
        self._add_columns("CONNECTION_IDS", keys[ordinary] + 2, place[ordinary])
        numbers, starts, ends = zip(*self._capture.steps, strict=True)
        names = self._capture.strings.codes([f"ProfilerStep#{number}" for number in numbers])
        self._add_api(starts, ends, self._main, None, names, _OP)

    def add_kernels(self) -> None:
        ids = np.flatnonzero(self._capture.queued.kernel != MISSING)
        rows = self._capture.queued.take(ids)
        launch = self._cann_text(self._capture.strings.code("launch"))
        self._add_columns("CANN_API", *rows.launch_times(), _NODE, self._queue, ids, launch)
        self._add_tasks(rows.device_start, rows.device_end, ids, "KERNEL_AICORE", COMPUTE_STREAM)
        if "TASK" in self._created:
            self._connection.execute("CREATE INDEX TaskIndex ON TASK(startNs, globalTaskId)")

    def add_small_tables(self) -> None:
        capture, texts = self._capture, self._capture.strings.texts
        entries = [(key, json.dumps(value)) for key, value in metadata(capture).items()]
        strings = [(code, texts[code]) for code in sorted(set(self._cann_strings))]
        strings += [(_TORCH_STRINGS + code, texts[code]) for code in sorted(set(self._torch_strings))]
        self._add_rows("STEP_TIME", capture.steps)
        self._add_rows("GC_RECORD", [(start, end, self._main) for start, end in capture.collections])
        self._add_rows("RANK_DEVICE_MAP", [(capture.rank, capture.device)])
        self._add_rows("HOST_INFO", [(capture.host_uid, capture.host)])
        self._add_rows("META_DATA", [("SCHEMA_VERSION", "1.2.0"), *entries])
        self._add_rows("NPU_INFO", [(capture.device, "simulated")])
        self._add_rows("SESSION_TIME_INFO", [(capture.steps[0][1] - 10**6, capture.steps[-1][2] + 10**6)])
        self._add_rows("ENUM_MSTX_EVENT_TYPE", list(EVENT_TYPES.items()))
        self._add_rows("ENUM_API_TYPE", [(_NODE, "node"), (_OP, "op"), (_QUEUE, "queue")])
        self._add_rows("STRING_IDS", strings)

    def _cann_text(self, codes: ArrayLike) -> ArrayLike:
        self._cann_strings += np.unique(codes).tolist()
        return codes

    def _add_api(
        self, start: ArrayLike, end: ArrayLike, thread: int, key: ArrayLike | None, name: ArrayLike, kind: int
    ) -> None:
        self._torch_strings += np.unique(name).tolist()
        name = _TORCH_STRINGS + np.asarray(name)
        self._add_columns("PYTORCH_API", start, end, thread, key, name, *[None] * 5, kind)

    def _add_tasks(
        self, start: ArrayLike, end: ArrayLike, ids: ArrayLike, kind: str, stream: ArrayLike
    ) -> None:
        capture = self._capture
        task = self._tasks + np.arange(np.size(ids))
        self._tasks += len(task)
        code = self._cann_text(capture.strings.code(kind))
        columns = (
            start,
            end,
            capture.device,
            ids,
            task,
            capture.pid,
            code,
            _UNSET,
            stream,
            task % 65536,
            _UNSET,
        )
        self._add_columns("TASK", *columns)

    def _add_columns(self, table: str, *columns: ArrayLike | None) -> None:
        """Constants go into the statement, and it takes many rows at once: binding is what costs."""
        cells = ["NULL" if c is None else "?" if np.ndim(c) else str(c) for c in columns]
        values = np.column_stack(
            [np.asarray(c) for c, cell in zip(columns, cells, strict=True) if cell == "?"]
        )
        row = f"({','.join(cells)})"
        whole = len(values) - len(values) % _ROWS_PER_INSERT
        for part, count in ((values[:whole], _ROWS_PER_INSERT), (values[whole:], 1)):
            if len(part):
                batches = (batch.tolist() for batch in part.reshape(len(part) // count, -1))
                self._insert(table, ",".join([row] * count), batches)

    def _add_rows(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            self._insert(table, f"({','.join('?' * len(rows[0]))})", rows)

    def _insert(self, table: str, values: str, rows: Iterable[Sequence[object]]) -> None:
        # As in real exports, a table without rows does not exist.
        if table not in self._created:
            self._created.add(table)
            columns = [c if " " in c else f"{c} INTEGER" for c in _TABLES[table].split(", ")]
            self._connection.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
        self._connection.executemany(f"INSERT INTO {table} VALUES {values}", rows)
