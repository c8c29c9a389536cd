"""Sorting the events of an Ascend timeline into columns, a batch at a time."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import lru_cache
from typing import Any

import msgspec

from mstxan.model.events import MARKER_KINDS, Kind
from mstxan.model.messages import element_size
from mstxan.model.table import MISSING
from mstxan.model.whole_numbers import whole_number
from mstxan.read.kernel_names import is_ascend_communication
from mstxan.read.timeline.event import Event
from mstxan.read.timeline.event_columns import EventColumns

MARKER_OPS = ("mstx_", "Hccl")
LAUNCH = "Node@launch"

_GROUP_TRACK = re.compile("Group (.+?) (?:Aicpu )?Communication")
_CORE_TYPE = re.compile(r"(KERNEL_)?(AI_?CORE|AI_VECTOR_CORE|AIVEC|MIX_AI[CV]|AI_?CPU|SIMT)|DSA_SQE|DVPP")
_NO_LINK = ("ON_CHIP", "INVALID_TYPE", "N/A", None)


class AscendArgs(msgspec.Struct, gc=False, frozen=True):
    name: Any = None
    event_type: Any = None
    domain: Any = None
    correlation_id: Any = MISSING
    connection_id: Any = MISSING
    sequence: Any = msgspec.field(name="Sequence number", default=MISSING)
    level: Any = None
    # Device tasks.
    task_type: Any = msgspec.field(name="Task Type", default=None)
    physic_stream: Any = msgspec.field(name="Physic Stream Id", default=None)
    stream: Any = msgspec.field(name="Stream Id", default=None)
    model: Any = msgspec.field(name="Model Id", default=MISSING)
    task_id: Any = msgspec.field(name="Task Id", default=MISSING)
    # Collectives.
    count: Any = MISSING
    data_type: Any = None
    algorithm: Any = msgspec.field(name="alg_type", default=None)
    group_size: Any = msgspec.field(name="rank_size", default=MISSING)
    collective_model: Any = msgspec.field(name="model id", default=MISSING)
    # Their pieces.
    own_rank: Any = msgspec.field(name="src rank", default=None)
    peer: Any = msgspec.field(name="dst rank", default=MISSING)
    size: Any = msgspec.field(name="size(Byte)", default=MISSING)
    link: Any = msgspec.field(name="link type", default=None)
    megahertz: Any = msgspec.field(name="MHz", default=None)


AscendEvent = Event[AscendArgs]
_WithArgs = tuple[list[AscendEvent], list[AscendArgs]]
_NO_ARGS = AscendArgs()


class AscendSorter:
    """Fills `columns` with these sorts, whose `value` is given in brackets:

    marker (its `Kind`), stamp, step (its number), operator (its sequence number), enqueue and dequeue (their
    shared id), gc, task, call and collective (the connection id), piece (its peer), frequency (MHz), and
    the two ends of each kind of flow, such as "MsTx s" and "MsTx f" (the flow's id).
    Without `operators`, it keeps only what markers need.
    """

    def __init__(self, operators: bool, kernels: bool, columns: EventColumns | None = None) -> None:
        self.columns = columns or EventColumns()
        self.device_pids: list[int] = []
        self.groups: dict[tuple[int, int], str] = {}
        """The HCCL group of each track of collectives, by pid and tid."""
        self.has_device_work = False
        self._operators = operators
        self._kernels = operators and kernels
        self._flows = ("MsTx", "async_npu", "HostToDevice") if operators else ("MsTx",)

    def take(self, batch: list[AscendEvent]) -> None:
        kinds: defaultdict[tuple[str, str | None], list[AscendEvent]] = defaultdict(list)
        for event in batch:
            kinds[event.ph, event.cat or None].append(event)
        for (phase, category), events in kinds.items():
            if phase == "X":
                self._add_slices(category, events)
            elif phase in ("s", "f") and category in self._flows:
                self.columns.add(f"{category} {phase}", events, [event.id for event in events], named=False)
            elif phase == "C" and self._operators:
                self._add_frequencies(events)
            elif phase == "M":
                self._note_tracks(events)

    def blank(self) -> AscendSorter:
        return AscendSorter(self._operators, self._kernels)

    def extend(self, later: AscendSorter) -> None:
        self.columns.extend(later.columns)
        self.device_pids += later.device_pids
        self.groups |= later.groups
        self.has_device_work |= later.has_device_work

    def _add_slices(self, category: str | None, events: list[AscendEvent]) -> None:
        if category == "cpu_op":
            self._add_operators(self.columns.add_steps(events))
        elif category in ("enqueue", "dequeue"):
            self._add_queue_rows(str(category), events)
        elif category == "GC":
            self.columns.add("gc", events)
        elif category is None:
            self._add_cann_side(events)

    def _note_tracks(self, events: list[AscendEvent]) -> None:
        for event in events:
            title = str((event.args or _NO_ARGS).name)
            pid, tid = whole_number(event.pid), whole_number(event.tid)
            if pid is not None and event.name == "process_name" and title == "Ascend Hardware":
                self.device_pids.append(pid)
            group = _GROUP_TRACK.fullmatch(title)
            if pid is not None and tid is not None and event.name == "thread_name" and group:
                self.groups[pid, tid] = group[1]

    def _add_frequencies(self, counters: list[AscendEvent]) -> None:
        events = [event for event in counters if event.args is not None and event.args.megahertz is not None]
        values = [whole_number(str((event.args or _NO_ARGS).megahertz).partition(".")[0]) for event in events]
        self.columns.add("frequency", events, values, named=False)

    def _add_operators(self, events: list[AscendEvent]) -> None:
        if self._operators:
            self.columns.add("operator", events, [(event.args or _NO_ARGS).sequence for event in events])
        else:
            self.columns.add("operator", [e for e in events if (e.name or "").startswith(MARKER_OPS)])

    def _add_queue_rows(self, sort: str, events: list[AscendEvent]) -> None:
        if not self._operators:
            events = [e for e in events if (e.name or "").startswith(MARKER_OPS, len("Enqueue@"))]
        self.columns.add(sort, events, [(event.args or _NO_ARGS).correlation_id for event in events])

    def _add_cann_side(self, events: list[AscendEvent]) -> None:
        """CANN's slices have no category, so their args tell them apart."""
        sorts: defaultdict[str, _WithArgs] = defaultdict(lambda: ([], []))
        for event in events:
            if (args := event.args) is not None:
                sort_events, sort_args = sorts[_cann_sort(event.name or "", args)]
                sort_events.append(event)
                sort_args.append(args)
        self._add_markers(*sorts["marker"])
        self.columns.add("stamp", sorts["stamp"][0])
        if not self.has_device_work:
            has_kernels = any(runs_on_a_core(str(args.task_type)) for args in sorts["task"][1])
            self.has_device_work = has_kernels or bool(sorts["collective"][0])
        if self._operators:
            self._add_tasks(*sorts["task"])
            self._add_collectives(*sorts["collective"])
            self._add_calls(*sorts["launch"])
        if self._kernels:
            self._add_calls(*sorts["call"])
            self._add_pieces(*sorts["piece"])

    def _add_markers(self, events: list[AscendEvent], args: list[AscendArgs]) -> None:
        kinds = [_marker_kind(event, str(own.event_type)) for event, own in zip(events, args, strict=True)]
        self.columns.add("marker", events, kinds, [own.domain or None for own in args])

    def _add_tasks(self, events: list[AscendEvent], args: list[AscendArgs]) -> None:
        """A task's `domain` is its type."""
        extras = {"model": [own.model for own in args], "id": [own.task_id for own in args]}
        connections, types = [own.connection_id for own in args], [own.task_type for own in args]
        self.columns.add("task", events, connections, types, extras=extras)

    def _add_calls(self, events: list[AscendEvent], args: list[AscendArgs]) -> None:
        self.columns.add("call", events, [own.connection_id for own in args])

    def _add_collectives(self, events: list[AscendEvent], args: list[AscendArgs]) -> None:
        extras: dict[str, list[Any]] = {
            "count": [whole_number(own.count) for own in args],
            "element size": [element_size(str(own.data_type)) for own in args],
            "group size": [own.group_size for own in args],
            "model": [own.collective_model for own in args],
        }
        self.columns.add("collective", events, [own.connection_id for own in args], extras=extras)

    def _add_pieces(self, events: list[AscendEvent], args: list[AscendArgs]) -> None:
        extras = {
            "own rank": [own.own_rank for own in args],
            "size": [own.size for own in args],
            "leaves chip": [own.link not in _NO_LINK for own in args],
        }
        self.columns.add("piece", events, [own.peer for own in args], extras=extras)


@lru_cache(maxsize=256)
def runs_on_a_core(task_type: str) -> bool:
    return bool(_CORE_TYPE.fullmatch(task_type))


def _cann_sort(name: str, args: AscendArgs) -> str:
    if args.event_type is not None:
        return "marker"
    if args.task_type is not None:
        return "task"
    if args.physic_stream is not None or args.stream is not None:
        return "stamp" if args.connection_id == MISSING else "task"
    if name == LAUNCH:
        return "launch"
    if args.level is not None:
        return "call"
    if args.own_rank is not None:
        return "piece"
    # A fused kernel's transfer has the kernel's name.
    is_collective = args.algorithm is not None or name.startswith("Hcom") or is_ascend_communication(name)
    return "collective" if is_collective else ""


def _marker_kind(event: AscendEvent, event_type: str) -> int:
    if event_type in MARKER_KINDS:
        return MARKER_KINDS[event_type]
    return Kind.MARK if event.dur in (0, "0.0") else Kind.RANGE
