"""What every reader returns: one capture's events, still unpaired and unnamed. Times are int64 ns."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum

from mstxan.model.table import Ints, Strings, Table
from mstxan.text import Message


class Kind(IntEnum):
    MARK = 0
    """An MSTX instant, on the CANN clock."""
    RANGE = 1
    """An MSTX range, on the CANN clock: one row however often a graph replayed it."""
    STEP = 2
    """A framework step. `value` is its number."""
    OPERATOR = 3
    """A framework row that may be an operator, an `mstx_*` op or an annotation. Not a Python frame."""
    ENQUEUE = 4
    """`value` is the id that it shares with its dequeue."""
    DEQUEUE = 5
    ANNOTATION = 6
    """A `record_function` range, in a format that tells them from operators."""
    COLLECTIVE = 7
    """A collective that is no marker, named as exported (`hcom_allReduce__210_0_1`).

    Its times are those of the CANN launch, or MISSING. `domain` is its HCCL group id, `value` its elements.
    """
    GC = 8
    """A Python garbage collection."""


@dataclass
class Events(Table):
    """In any order. `name` and `domain` are codes of `Recording.strings`; a MISSING domain is `default`."""

    kind: Ints
    name: Ints
    domain: Ints
    thread: Ints
    """The same number for the same thread, on framework rows and CANN rows alike."""
    start: Ints
    end: Ints
    value: Ints


@dataclass
class Tasks(Table):
    """Device rows of marks, ranges and collectives. A replayed event has several."""

    event: Ints
    """A row number of `Recording.events`."""
    start: Ints
    end: Ints
    device: Ints


@dataclass
class Launches(Table):
    """Work that a thread launched at time `at`. An annotation's CANN and Device times are their extents."""

    thread: Ints
    at: Ints
    cann_start: Ints
    cann_end: Ints
    device_start: Ints
    device_end: Ints
    lost: Ints
    """1 if it is known to have started device work of which there is no record."""


@dataclass
class Recording:
    strings: Strings = field(default_factory=Strings)
    events: Events = field(default_factory=Events.of)
    tasks: Tasks = field(default_factory=Tasks.of)
    launches: Launches = field(default_factory=Launches.of)
    has_operators: bool = False
    """Whether it holds all that `operators=True` would add, so that a second read is pointless."""
    platform: str = "ascend"
    """`ascend`, `gpu` or `cpu`. Off Ascend the middle layer is the runtime's launch calls, not CANN."""
    rank: int | None = None
    world_size: int | None = None
    host: str = ""
    host_id: str = ""
    device: int | None = None
    process: int | None = None
    metadata: dict[str, object] = field(default_factory=dict)
    """Decoded, and keyed as in `profiler_metadata.json`."""
    versions: dict[str, str] = field(default_factory=dict)
    problems: list[Message] = field(default_factory=list)
    """What was damaged but left something to read."""
