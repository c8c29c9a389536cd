"""The args of an Ascend timeline's events."""

from __future__ import annotations

from typing import Any

import msgspec

from mstxan.model.table import MISSING
from mstxan.read.timeline.event import Event


class AscendArgs(msgspec.Struct, gc=False, frozen=True):
    event_type: Any = None
    domain: Any = None
    correlation_id: Any = MISSING
    connection_id: Any = MISSING
    count: Any = MISSING
    name: Any = None
    task_type: Any = msgspec.field(name="Task Type", default=None)
    physic_stream: Any = msgspec.field(name="Physic Stream Id", default=None)
    stream: Any = msgspec.field(name="Stream Id", default=None)


AscendEvent = Event[AscendArgs]
NO_ARGS = AscendArgs()
