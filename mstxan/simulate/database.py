"""A simulated capture as the database that torch_npu exports."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mstxan.model.events import THREAD_BITS
from mstxan.model.table import MISSING, Ints
from mstxan.simulate.capture import (
    COMPUTE_STREAM,
    EVENT_TYPES,
    FIRST_MARKER_ID,
    FIRST_QUEUE_ID,
    TASK_IDS,
    SimulatedCapture,
)
from mstxan.simulate.capture_folder import metadata, write_torch_folder

_UNSET = 0xFFFFFFFF
_NODE, _OP, _QUEUE = 10000, 50001, 50002
"""Ids of ENUM_API_TYPE."""
_BFP16 = 11
_TASK_TYPES = {"AI_CORE": "KERNEL_AICORE", "AI_VECTOR_CORE": "KERNEL_AIVEC"}
_BLOCKS = 24
_ROWS_PER_INSERT = 64
_TABLES = {
    "MSTX_EVENTS": "startNs, endNs, eventType, rangeId, category, message, globalTid, endGlobalTid, "
    "domainId, connectionId",
    "TASK": "startNs, endNs, deviceId, connectionId, globalTaskId, globalPid, taskType, contextId, streamId, "
    "taskId, modelId",
    "COMPUTE_TASK_INFO": "name, globalTaskId INTEGER PRIMARY KEY, blockDim, mixBlockDim, taskType, opType, "
    "inputFormats, inputDataTypes, inputShapes, outputFormats, outputDataTypes, outputShapes, attrInfo",
    "COMMUNICATION_OP": "opName, startNs, endNs, connectionId, groupName, opId INTEGER PRIMARY KEY, relay, "
    "retry, dataType, algType, count NUMERIC, opType",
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
    "ENUM_HCCL_DATA_TYPE": "id INTEGER PRIMARY KEY, name TEXT",
    "ENUM_API_TYPE": "id INTEGER PRIMARY KEY, name TEXT",
}
"""Each table's columns. One that states no type is an INTEGER."""
_SESSION_MARGIN_NS = 1_000_000
_TORCH_STRINGS = 1 << 28
"""Where torch_npu starts numbering its own strings."""


def write_database(capture: SimulatedCapture, parent: Path) -> Path:
    path = write_torch_folder(capture, parent, "db") / f"ascend_pytorch_profiler_{capture.rank}.db"
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")
        database = _DatabaseWriter(connection, capture)
        database.add_markers()
        database.add_framework_rows()
        database.add_launches()
        database.add_kernels()
        database.add_collectives()
        database.add_small_tables()
        connection.execute("COMMIT")
    return path


class _DatabaseWriter:
    def __init__(self, connection: sqlite3.Connection, capture: SimulatedCapture) -> None:
        self._connection, self._capture = connection, capture
        self._main = capture.pid << THREAD_BITS | capture.pid
        self._queue = capture.pid << THREAD_BITS | capture.queue_thread
        self._created: set[str] = set()
        self._tasks = 0
        self._cann_strings: list[int] = []
        self._torch_strings: list[int] = []

    def add_markers(self) -> None:
        rows = self._capture.markers
        ids = FIRST_MARKER_ID + np.arange(len(rows))
        thread = self._capture.pid << THREAD_BITS | rows.thread
        self._add_columns(
            "MSTX_EVENTS",
            startNs=rows.start,
            endNs=rows.end,
            eventType=rows.event_type,
            rangeId=_UNSET,
            category=_UNSET,
            message=self._cann_text(rows.message),
            globalTid=thread,
            endGlobalTid=thread,
            domainId=self._cann_text(rows.domain),
            connectionId=ids,
        )
        is_streamed = rows.device_start != MISSING
        rows = rows.take(is_streamed)
        self._add_tasks(rows.device_start, rows.device_end, ids[is_streamed], "MsTx", rows.stream)

    def add_framework_rows(self) -> None:
        """An op's place in `queued` is also the connection id of what it launches."""
        rows = self._capture.queued
        place = np.arange(len(rows))
        launches = rows.op_type != MISSING
        # Each op has three keys of CONNECTION_IDS.
        enqueue_key = 3 * place
        dequeue_key = enqueue_key + 1
        launch_key = enqueue_key[launches] + 2
        for chosen, key in ((launches, launch_key), (~launches, None)):
            self._add_api(rows.start[chosen], rows.end[chosen], self._main, key, rows.name[chosen], _OP)
        self._add_api(*rows.enqueue_times(), self._main, enqueue_key, rows.enqueue_name, _QUEUE)
        self._add_api(
            rows.dequeue_start, rows.dequeue_end, self._queue, dequeue_key, rows.dequeue_name, _QUEUE
        )
        for key in (enqueue_key, dequeue_key):
            self._add_columns("CONNECTION_IDS", id=key, connectionId=FIRST_QUEUE_ID + place)
        self._add_columns("CONNECTION_IDS", id=launch_key, connectionId=place[launches])
        numbers, starts, ends = zip(*self._capture.steps, strict=True)
        names = self._capture.strings.codes([f"ProfilerStep#{number}" for number in numbers])
        self._add_api(starts, ends, self._main, None, names, _OP)

    def add_launches(self) -> None:
        ids = np.flatnonzero(self._capture.queued.op_type != MISSING)
        start, end = self._capture.queued.take(ids).launch_times()
        name = self._cann_code("launch")
        self._add_columns(
            "CANN_API",
            startNs=start,
            endNs=end,
            type=_NODE,
            globalTid=self._queue,
            connectionId=ids,
            name=name,
        )

    def add_kernels(self) -> None:
        queued = self._capture.queued
        for core, task_type in _TASK_TYPES.items():
            ids = np.flatnonzero(queued.core == self._capture.strings.code(core))
            if len(ids):
                self._add_core_kernels(ids, core, task_type)
        if "TASK" in self._created:
            self._connection.execute("CREATE INDEX TaskIndex ON TASK(startNs, globalTaskId)")

    def _add_core_kernels(self, ids: Ints, core: str, task_type: str) -> None:
        rows = self._capture.queued.take(ids)
        tasks = self._add_tasks(rows.device_start, rows.device_end, ids, task_type, COMPUTE_STREAM)
        tensors = [side + what for side in ("input", "output") for what in ("Formats", "DataTypes", "Shapes")]
        self._add_columns(
            "COMPUTE_TASK_INFO",
            name=self._cann_text(rows.kernel),
            globalTaskId=tasks,
            blockDim=_BLOCKS,
            mixBlockDim=0,
            taskType=self._cann_code(core),
            opType=self._cann_text(rows.op_type),
            **dict.fromkeys([*tensors, "attrInfo"], self._cann_code("N/A")),
        )

    def add_collectives(self) -> None:
        ids, names = self._capture.exported_collectives()
        if not names:
            return
        rows = self._capture.queued.take(ids)
        self._add_columns(
            "COMMUNICATION_OP",
            opName=self._cann_text(self._capture.strings.codes(names)),
            startNs=rows.device_start,
            endNs=rows.device_end,
            connectionId=ids,
            groupName=self._cann_text(rows.group),
            opId=1 + np.arange(len(ids)),
            relay=0,
            retry=0,
            dataType=_BFP16,
            algType=self._cann_code("MESH-RING"),
            count=rows.elements,
            opType=self._cann_text(rows.op_type),
        )
        self._add_rows("ENUM_HCCL_DATA_TYPE", [(_BFP16, "BFP16")])

    def add_small_tables(self) -> None:
        capture, texts = self._capture, self._capture.strings.texts
        entries = [(key, json.dumps(value)) for key, value in metadata(capture).items()]
        strings = [(code, texts[code]) for code in sorted(set(self._cann_strings))]
        strings += [(_TORCH_STRINGS + code, texts[code]) for code in sorted(set(self._torch_strings))]
        _, first_start, _ = capture.steps[0]
        _, _, last_end = capture.steps[-1]
        session = (first_start - _SESSION_MARGIN_NS, last_end + _SESSION_MARGIN_NS)

        self._add_rows("STEP_TIME", capture.steps)
        self._add_rows("GC_RECORD", [(start, end, self._main) for start, end in capture.collections])
        self._add_rows("RANK_DEVICE_MAP", [(capture.rank, capture.device)])
        self._add_rows("HOST_INFO", [(capture.host_uid, capture.host)])
        self._add_rows("META_DATA", [("SCHEMA_VERSION", "1.2.0"), *entries])
        self._add_rows("NPU_INFO", [(capture.device, "simulated")])
        self._add_rows("SESSION_TIME_INFO", [session])
        self._add_rows("ENUM_MSTX_EVENT_TYPE", list(EVENT_TYPES.items()))
        self._add_rows("ENUM_API_TYPE", [(_NODE, "node"), (_OP, "op"), (_QUEUE, "queue")])
        self._add_rows("STRING_IDS", strings)

    def _cann_text(self, codes: ArrayLike) -> ArrayLike:
        """The codes themselves, noted so that STRING_IDS gets their texts."""
        self._cann_strings += np.unique(codes).tolist()
        return codes

    def _cann_code(self, text: str) -> ArrayLike:
        return self._cann_text(self._capture.strings.code(text))

    def _add_api(
        self, start: ArrayLike, end: ArrayLike, thread: int, key: ArrayLike | None, name: ArrayLike, kind: int
    ) -> None:
        self._torch_strings += np.unique(name).tolist()
        self._add_columns(
            "PYTORCH_API",
            startNs=start,
            endNs=end,
            globalTid=thread,
            connectionId=key,
            name=_TORCH_STRINGS + np.asarray(name),
            type=kind,
        )

    def _add_tasks(self, start: Ints, end: Ints, ids: Ints, task_type: str, stream: ArrayLike) -> Ints:
        """Return their global ids."""
        tasks = self._tasks + np.arange(len(ids))
        self._tasks += len(tasks)
        self._add_columns(
            "TASK",
            startNs=start,
            endNs=end,
            deviceId=self._capture.device,
            connectionId=ids,
            globalTaskId=tasks,
            globalPid=self._capture.pid,
            taskType=self._cann_code(task_type),
            contextId=_UNSET,
            streamId=stream,
            taskId=tasks % TASK_IDS,
            modelId=_UNSET,
        )
        return tasks

    def _add_columns(self, table: str, **columns: ArrayLike | None) -> None:
        """Constants go into the statement, and it takes many rows at once: binding is what costs."""
        cells = []
        arrays = []
        for declaration in _TABLES[table].split(", "):
            column = columns.get(declaration.split()[0])
            if column is None:
                cells.append("NULL")
            elif np.ndim(column):
                cells.append("?")
                arrays.append(np.asarray(column))
            else:
                cells.append(str(column))
        row = f"({','.join(cells)})"
        values = np.column_stack(arrays)
        in_whole_batches = len(values) - len(values) % _ROWS_PER_INSERT
        self._insert_in_batches(table, row, values[:in_whole_batches], _ROWS_PER_INSERT)
        self._insert_in_batches(table, row, values[in_whole_batches:], 1)

    def _insert_in_batches(self, table: str, row: str, values: Ints, batch_size: int) -> None:
        if len(values):
            batches = values.reshape(len(values) // batch_size, -1)
            self._insert(table, ",".join([row] * batch_size), (batch.tolist() for batch in batches))

    def _add_rows(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            placeholders = ",".join("?" for _ in rows[0])
            self._insert(table, f"({placeholders})", rows)

    def _insert(self, table: str, values: str, rows: Iterable[Sequence[object]]) -> None:
        # As in real exports, a table without rows does not exist.
        if table not in self._created:
            self._created.add(table)
            declarations = _TABLES[table].split(", ")
            columns = [column if " " in column else f"{column} INTEGER" for column in declarations]
            self._connection.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
        self._connection.executemany(f"INSERT INTO {table} VALUES {values}", rows)
