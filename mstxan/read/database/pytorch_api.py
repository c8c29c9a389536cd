"""The rows that torch_npu adds to a database: operators, the task queue, and what they launched."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np

from mstxan.model.events import Events, Kind
from mstxan.model.intervals import lookup, pick
from mstxan.model.table import MISSING, Ints, Table
from mstxan.read.ascend.launch_origins import Framework
from mstxan.read.database.scan import RowFilter
from mstxan.read.database.sqlite_file import Database, Where, among, at_least
from mstxan.read.database.string_ids import StringIds
from mstxan.read.host_side import converted, named, with_annotations

_COLUMNS = ["name", "globalTid", "startNs", "endNs", "connectionId"]
_MARKER_CALL = re.compile(r"((En|De)queue@)?(mstx_|Hccl)|ProfilerStep#")
_MARKER_CALL_PATTERNS = ("*mstx_*", "*Hccl*", "ProfilerStep#*", "Enqueue")
_PYTHON_FRAME = re.compile(r".*\(\d+\): |<built-in |nn\.Module: ")
_PYTHON_FRAME_TYPE = 50_003
_NO_PYTHON_FRAMES = RowFilter(("type",), lambda api_type: api_type != _PYTHON_FRAME_TYPE)
_FIRST_MARKER_ID = 4_000_000_000


@dataclass
class LaunchLinks(Table):
    """The exporter's ties from a connection id to the innermost operator that made the launch."""

    connection: Ints
    thread: Ints
    called: Ints


def read_framework(database: Database, names: StringIds) -> tuple[Framework, LaunchLinks]:
    """Every row but Python's stack frames."""
    has_types = database.has("PYTORCH_API", "type")
    *columns, sequence = database.integers("PYTORCH_API", [*_COLUMNS, "sequenceNumber"], _NO_PYTHON_FRAMES)
    rows = _as_events(names, *columns)
    usable = (rows.name >= 0) & (rows.start >= 0)
    if not has_types:
        usable &= ~named(names.strings, rows.name, _PYTHON_FRAME.match)
    keys, ids = database.integers("CONNECTION_IDS", ["id", "connectionId"], keys=rows.value)
    is_operator = usable & (rows.kind == Kind.OPERATOR)
    enqueued, dequeued = (
        np.flatnonzero(usable & (rows.kind == kind)) for kind in (Kind.ENQUEUE, Kind.DEQUEUE)
    )
    queue = _with_real_ids(rows.take(np.append(enqueued, dequeued)), keys, ids)
    enqueues, dequeues = queue.take(slice(len(enqueued))), queue.take(slice(len(enqueued), None))
    operators = rows.take(is_operator)
    del rows, columns  # They are a database's largest table, and are not needed twice.

    operator = lookup(operators.value, keys)
    linked = np.flatnonzero((operator >= 0) & (ids != MISSING) & (ids < _FIRST_MARKER_ID))
    links = LaunchLinks(ids[linked], operators.thread[operator[linked]], operators.start[operator[linked]])
    operators = with_annotations(names.strings, replace(operators, value=sequence[is_operator]))
    return Framework(names.strings, operators, enqueues, dequeues), links


def marker_calls(database: Database, names: StringIds) -> Events:
    """Only the few rows that belong to markers and steps."""
    if not database.has("PYTORCH_API") or (database.has("STEP_TIME") and not database.has("MSTX_EVENTS")):
        return Events.of()
    texts = names.search(*_MARKER_CALL_PATTERNS)
    wanted = [number for number, text in texts.items() if _MARKER_CALL.match(text)]
    rows = _rows(database, names, among("name", wanted))
    rows = _with_real_ids(rows, *_connections(database, "id", rows.value[rows.kind != Kind.OPERATOR]))

    # Before 7.1.0 every enqueue had the same name, so those of markers are found through their dequeues.
    nameless = [number for number, text in texts.items() if text == "Enqueue"]
    if not nameless:
        return rows
    keys, ids = _connections(database, "connectionId", rows.value[rows.kind == Kind.DEQUEUE])
    enqueues = _rows(database, names, f"{among('name', nameless).sql} AND {among('connectionId', keys).sql}")
    return Events.concat([rows, _with_real_ids(enqueues, keys, ids)])


def _rows(database: Database, names: StringIds, where: Where) -> Events:
    rows = _as_events(names, *database.integers("PYTORCH_API", _COLUMNS, where))
    usable = (rows.name >= 0) & (rows.start >= 0)
    return rows if usable.all() else rows.take(usable)


def _as_events(names: StringIds, name: Ints, thread: Ints, start: Ints, end: Ints, key: Ints) -> Events:
    """Their `value` is still a key into CONNECTION_IDS."""
    codes = names.codes(name)
    kind = converted(names.strings, codes, _kind_of)
    return Events.of(kind=kind, name=codes, thread=thread, start=start, end=end, value=key)


def _kind_of(name: str) -> Kind:
    return {"Enqueue": Kind.ENQUEUE, "Dequeue": Kind.DEQUEUE}.get(name.partition("@")[0], Kind.OPERATOR)


def _with_real_ids(rows: Events, keys: Ints, ids: Ints) -> Events:
    return replace(rows, value=pick(ids, lookup(keys, rows.value)))


def _connections(database: Database, column: str, wanted: Ints) -> list[Ints]:
    """At least the rows of CONNECTION_IDS whose `column` is wanted."""
    wanted = wanted[wanted >= 0]
    if not len(wanted):
        return [wanted, wanted]
    return database.integers("CONNECTION_IDS", ["id", "connectionId"], at_least(column, wanted))
