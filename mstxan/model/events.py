"""What every reader returns: one capture's events, still unpaired and unnamed. Times are int64 ns."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum

from mstxan.model.table import Ints, Strings, Table
from mstxan.text import Message

THREAD_BITS = 32
"""Ascend's captures number a thread with its process in the high bits, and its own id in these."""


class Kind(IntEnum):
    MARK = 0
    """An MSTX instant, on the CANN clock."""
    RANGE = 1
    """An MSTX range, on the CANN clock: one row however often a graph replayed it."""
    STEP = 2
    """A framework step. `value` is its number."""
    OPERATOR = 3
    """A framework row: an operator or an `mstx_*` op. Beside kernels, most inner operators are left out."""
    ENQUEUE = 4
    """`value` is the id that it shares with its dequeue."""
    DEQUEUE = 5
    ANNOTATION = 6
    """A `record_function` range."""
    COLLECTIVE = 7
    """A collective that is no marker, named as exported (`hcom_allReduce__210_0_1`).

    Its times are those of the CANN launch, or MISSING; at Level0 only the start is known. `domain` is its
    HCCL group id, `value` its elements.
    """
    GC = 8
    """A Python garbage collection."""
    HOST_CALL = 9
    """A call into CANN or a GPU runtime, such as `aclopCompileAndExecute`. It may explain idle time.

    Only the outermost calls of a thread are listed, so they never nest, and none under 2 microseconds.
    """


MARKER_KINDS = {"marker": Kind.MARK, "marker_ex": Kind.MARK, "push/pop": Kind.RANGE, "start/end": Kind.RANGE}
"""By a marker's `event_type`, as traces and CSVs spell it."""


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
class Kernels(Table):
    """Device work that does not communicate. Envelopes, event waits and marker stamps are not kernels."""

    operator: Ints
    """The op type where the capture has it, else the kernel's name without serial numbers."""
    framework_operator: Ints
    """The outermost `aten::` or like operator around its launch."""
    is_copy: Ints
    """1 for a copy or a memset, which extends its step but is no compute."""
    device: Ints
    stream: Ints
    start: Ints
    end: Ints
    thread: Ints
    """With `called`, the framework's call that launched it."""
    called: Ints
    launch_thread: Ints
    """With `launched`, the launch as CANN or the runtime saw it."""
    launched: Ints

    @property
    def any_compute(self) -> bool:
        return bool((self.is_copy != 1).any())


@dataclass
class Transfers(Table):
    """Collectives, sends and receives that are no MSTX range: exported ops, NCCL's and like kernels, gloo."""

    event: Ints
    """The row of `Recording.events` that lists it: a collective, or the annotation around its launch."""
    operation: Ints
    """As the capture spells it: `hcom_allReduce__210_4_1`, `nccl:all_reduce`, or a kernel's name."""
    group: Ints
    """Its group's name or hash, as text."""
    sequence: Ints
    """Its number within the group."""
    elements: Ints
    bytes: Ints
    peer: Ints
    """The other end of a send or receive, as a rank within the group."""
    transit: Ints
    """The time in which data moved, where the capture has the op's pieces."""
    late_peer: Ints
    """The rank within the group that its pieces waited longest for."""
    device: Ints
    start: Ints
    """With `end`, on the device; on a CPU, on the thread that ran it."""
    end: Ints
    thread: Ints
    """With `called`, `launch_thread` and `launched`, as for a kernel."""
    called: Ints
    launch_thread: Ints
    launched: Ints


@dataclass(frozen=True)
class Group:
    """A communication group, as far as a capture describes it."""

    label: str = ""
    ranks: tuple[int, ...] = ()
    size: int | None = None
    least_size: int = 0
    """It has at least this many members, as the pieces of its collectives name such ranks."""


@dataclass
class Recording:
    strings: Strings = field(default_factory=Strings)
    events: Events = field(default_factory=Events.of)
    tasks: Tasks = field(default_factory=Tasks.of)
    launches: Launches = field(default_factory=Launches.of)
    kernels: Kernels = field(default_factory=Kernels.of)
    transfers: Transfers = field(default_factory=Transfers.of)
    groups: dict[str, Group] = field(default_factory=dict)
    """By the name that `transfers` use, and any others that the file lists."""
    peak_allocated: int | None = None
    """With `peak_reserved`, the most device memory that torch's allocator held, in bytes."""
    peak_reserved: int | None = None
    frequencies: list[tuple[int, int]] = field(default_factory=list)
    """The AI Cores' clock in MHz from each moment on, in time order."""
    has_operators: bool = False
    """Whether it holds all that `operators=True` would add, so that a second read is pointless."""
    has_device_work: bool = False
    """Whether the file has kernels or exported collectives, even if this reading left them out."""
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
    profiler_options: dict[str, object] = field(default_factory=dict)
    """Such as `with_stack`, where the export holds them and no side file does."""
    versions: dict[str, str] = field(default_factory=dict)
    problems: list[Message] = field(default_factory=list)
    """What was damaged but left something to read."""
