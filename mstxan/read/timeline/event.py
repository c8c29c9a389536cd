"""The fields of a Chrome trace event that the readers use. Decoding skips all others."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

import msgspec

from mstxan.model.table import MISSING

ArgsT = TypeVar("ArgsT", bound=msgspec.Struct)
"""The `args` that one reader wants. Their fields are untyped, as other events put anything under a key."""


class Event(msgspec.Struct, Generic[ArgsT], gc=False):
    ph: str
    name: str | None = None
    cat: str | None = None
    pid: Any = MISSING
    tid: Any = MISSING
    ts: Any = None
    dur: float | str | bool | list[Any] | dict[str, Any] | None = None
    """Any value is taken, and judged later. Unlike a moment, a duration is exact as a float."""
    id: Any = MISSING
    args: ArgsT | None = None
