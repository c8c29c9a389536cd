"""The fields of a Chrome trace event that the readers use. Decoding skips all others."""

from __future__ import annotations

from typing import Any

import msgspec

from mstxan.model.table import MISSING


class Args(msgspec.Struct, gc=False, frozen=True):
    """Untyped, since unrelated events use the same keys for other things."""

    event_type: Any = None
    domain: Any = None
    correlation_id: Any = MISSING
    connection_id: Any = MISSING
    correlation: Any = MISSING
    count: Any = MISSING
    name: Any = None
    task_type: Any = msgspec.field(name="Task Type", default=None)
    physic_stream: Any = msgspec.field(name="Physic Stream Id", default=None)
    stream: Any = msgspec.field(name="Stream Id", default=None)


NO_ARGS = Args()


class Event(msgspec.Struct, gc=False):
    ph: str
    name: str | None = None
    cat: str | None = None
    pid: Any = MISSING
    tid: Any = MISSING
    ts: Any = None
    dur: Any = None
    id: Any = MISSING
    args: Args | None = None
