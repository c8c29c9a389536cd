"""The rows that torch_npu adds to a database: operators, the task queue, and what they launched."""

from __future__ import annotations

import re

import numpy as np

from mstxan.model.events import Events, Kind, Launches
from mstxan.model.intervals import extents, lookup, pick
from mstxan.model.table import MISSING, Ints
from mstxan.read.database.names import Names
from mstxan.read.database.sqlite_file import Database, among

_COLUMNS = ["name", "globalTid", "startNs", "endNs", "connectionId"]
_MARKER_CALL = re.compile(r"((En|De)queue@)?(mstx_|Hccl)|ProfilerStep#")
_PYTHON_FRAME = re.compile(r".*\(\d+\): |<built-in |nn\.Module: ")
_PYTHON_FRAME_TYPE = 50_003
_NODE_LAUNCH_TYPE = 10_000
_FIRST_MARKER_ID = 4_000_000_000


def framework_rows(database: Database, names: Names, operators: bool) -> tuple[Events, Launches]:
    """Without `operators`, only the few rows that belong to markers are fetched."""
    if not database.has("PYTORCH_API"):
        return Events.of(), Launches.of()
    if not operators:
        return _marker_rows(database, names), Launches.of()
    if database.has("PYTORCH_API", "type"):
        no_frames = f"type IS NOT {_PYTHON_FRAME_TYPE}"
    else:
        no_frames = "NOT " + among("name", names.ids_where(_PYTHON_FRAME.match))
    rows = _rows(database, names, no_frames)
    keys, ids = database.integers("CONNECTION_IDS", ["id", "connectionId"])
    launches = _launches(database, rows.take(rows.kind == Kind.OPERATOR), keys, ids)
    rows.value = pick(ids, lookup(keys, rows.value))
    return rows, launches


def _rows(database: Database, names: Names, where: str) -> Events:
    """`value` is still a key into CONNECTION_IDS."""
    name, thread, start, end, key = database.integers("PYTORCH_API", _COLUMNS, where)
    kind = np.full(len(name), Kind.OPERATOR)
    kind[np.isin(name, names.ids_where(re.compile(r"Enqueue(@|$)").match))] = Kind.ENQUEUE
    kind[np.isin(name, names.ids_where(re.compile(r"Dequeue(@|$)").match))] = Kind.DEQUEUE
    rows = Events.of(kind=kind, name=names.codes(name), thread=thread, start=start, end=end, value=key)
    usable = (rows.name >= 0) & (start >= 0)
    return rows if usable.all() else rows.take(usable)


def _marker_rows(database: Database, names: Names) -> Events:
    if not database.has("MSTX_EVENTS") and database.has("STEP_TIME"):
        return Events.of()
    rows = _rows(database, names, among("name", names.ids_where(_MARKER_CALL.match)))
    keys, ids = _connections(database, "id", rows.value[rows.kind != Kind.OPERATOR])
    rows.value = pick(ids, lookup(keys, rows.value))
    # Before 7.1.0 every enqueue had the same name, so those of markers are found through their dequeues.
    if nameless := names.ids_where("Enqueue".__eq__):
        keys, ids = _connections(database, "connectionId", rows.value[rows.kind == Kind.DEQUEUE])
        enqueues = _rows(database, names, f"{among('name', nameless)} AND {among('connectionId', keys)}")
        enqueues.value = pick(ids, lookup(keys, enqueues.value))
        rows = Events.concat([rows, enqueues])
    return rows


def _connections(database: Database, column: str, wanted: Ints) -> list[Ints]:
    """At least the rows of CONNECTION_IDS whose `column` is wanted."""
    wanted = wanted[wanted >= 0]
    if not len(wanted):
        return [wanted, wanted]
    dense = wanted.max() - wanted.min() < 4 * len(wanted)
    where = f"{column} BETWEEN {wanted.min()} AND {wanted.max()}" if dense else among(column, wanted)
    return database.integers("CONNECTION_IDS", ["id", "connectionId"], where)


def _launches(database: Database, operators: Events, keys: Ints, ids: Ints) -> Launches:
    operator = lookup(operators.value, keys)
    launched = (operator >= 0) & (ids != MISSING) & (ids < _FIRST_MARKER_ID)
    operator, ids = operator[launched], ids[launched]
    cann = _extents_by_id(database, "CANN_API", f"type = {_NODE_LAUNCH_TYPE}", ids)
    device = _extents_by_id(database, "TASK", "1", ids)
    lost = ((cann[0] >= 0) & (device[0] < 0)).astype(np.int64)
    return Launches(operators.thread[operator], operators.start[operator], *cann, *device, lost)


def _extents_by_id(database: Database, table: str, where: str, wanted: Ints) -> tuple[Ints, Ints]:
    ids, start, end = database.integers(table, ["connectionId", "startNs", "endNs"], where)
    order = np.argsort(ids)
    low, high = (np.searchsorted(ids[order], wanted, side) for side in ("left", "right"))
    return extents(low, high, start[order], end[order])
