"""Sorting the events of a Kineto trace into columns, a batch at a time."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from mstxan.model.events import Group
from mstxan.model.table import MISSING, Ints, Table, encodable
from mstxan.model.whole_numbers import whole_number
from mstxan.read.timeline.event import Event
from mstxan.read.timeline.event_columns import EventColumns

COMMUNICATION_PREFIXES = ("nccl:", "gloo:", "xccl:", "hccl:", "ucc:", "mpi:")
"""How torch.distributed's backends begin the name of the annotation around each call."""

_SORTS = {
    "user_annotation": "annotation",
    "cpu_op": "operator",
    "operator": "operator",
    "kernel": "kernel",
    "gpu_memcpy": "copy",
    "gpu_memset": "copy",
    "memcpy": "copy",
    "memset": "copy",
}
_DETAILED_SORTS = ("backend call", "described operator", "described kernel")
_CPU_DEVICE_TYPE = 0
_ELEMENT_SIZES = {
    1: "byte, char, bool, signed char, unsigned char",
    2: "half, bfloat16, short, short int, uint16",
    4: "float, int, uint32, unsigned int",
    8: "double, long, long int, long long, uint64, complexfloat, complex<float>",
    16: "complexdouble, complex<double>",
}
_ELEMENT_SIZE = {name: size for size, names in _ELEMENT_SIZES.items() for name in names.split(", ")}
_PEER_IN_NAME = re.compile(r"\w+:(?:send \d+->|recv \d+<-)(\d{1,9})")


class KinetoArgs(msgspec.Struct, gc=False, frozen=True):
    correlation: Any = MISSING
    # Every operator has these two, but only a collective's are worth decoding.
    input_dims: msgspec.Raw = msgspec.field(name="Input Dims", default=msgspec.Raw())
    input_types: msgspec.Raw = msgspec.field(name="Input type", default=msgspec.Raw())
    collective: Any = msgspec.field(name="Collective name", default=None)
    elements_in: Any = msgspec.field(name="In msg nelems", default=None)
    elements_out: Any = msgspec.field(name="Out msg nelems", default=None)
    dtype: Any = None
    group: Any = msgspec.field(name="Process Group Name", default=None)
    group_number: Any = msgspec.field(name="Process Group ID", default=None)
    group_label: Any = msgspec.field(name="Process Group Description", default=None)
    group_ranks: Any = msgspec.field(name="Process Group Ranks", default=None)
    group_size: Any = msgspec.field(name="Group size", default=None)
    sequence: Any = msgspec.field(name="Seq", default=None)
    source_rank: Any = msgspec.field(name="Src Rank", default=None)
    destination_rank: Any = msgspec.field(name="Dst Rank", default=None)
    allocated: Any = msgspec.field(name="Total Allocated", default=None)
    reserved: Any = msgspec.field(name="Total Reserved", default=None)
    device_type: Any = msgspec.field(name="Device Type", default=None)


KinetoEvent = Event[KinetoArgs]
_NO_ARGS = KinetoArgs()


@dataclass
class CallDetails(Table):
    """What one event says about a collective. Several events may each tell a part."""

    operation: Ints
    group: Ints
    sequence: Ints
    elements: Ints
    bytes: Ints
    peer: Ints


class _Details(NamedTuple):
    """A row of `CallDetails`, but beside a `group` its `peer` is still a global rank, as Kineto gives it."""

    operation: int = MISSING
    group: int = MISSING
    sequence: int = MISSING
    elements: int = MISSING
    bytes: int = MISSING
    peer: int = MISSING


class KinetoSorter:
    """Fills `columns` with these sorts, whose `value` is given in brackets:

    step (its number), annotation, operator, and call, kernel and copy (the correlation id). Three more sorts
    repeat the events that tell of a collective (a row of `details`): "backend call" those named like
    `nccl:all_reduce`, and "described operator" and "described kernel" those with a collective's args.
    """

    def __init__(self, columns: EventColumns | None = None) -> None:
        self.columns = columns or EventColumns()
        self.groups: dict[str, Group] = {}
        self.peak_allocated: int | None = None
        self.peak_reserved: int | None = None
        self._details: dict[_Details, int] = {}

    def details(self) -> CallDetails:
        rows = [self._with_peer_in_group(row) for row in self._details]
        return CallDetails.of(**dict(zip(_Details._fields, zip(*rows, strict=True), strict=False)))

    def take(self, batch: list[KinetoEvent]) -> None:
        by_category: defaultdict[str | None, list[KinetoEvent]] = defaultdict(list)
        for event in batch:
            if event.ph == "X":
                by_category[event.cat].append(event)
            elif event.name == "[memory]":
                self._note_memory(event.args or _NO_ARGS)
        for category, events in by_category.items():
            sort = sort_of(category)
            if sort in ("annotation", "operator"):
                self.columns.add(sort, self.columns.add_steps(events))
                self._add_backend_calls(events)
            elif sort:
                self.columns.add(sort, events, [(event.args or _NO_ARGS).correlation for event in events])
            if sort in ("operator", "kernel"):
                self._add_described(sort, events)

    def blank(self) -> KinetoSorter:
        return KinetoSorter()

    def extend(self, later: KinetoSorter) -> None:
        # MISSING indexes the extra last place.
        codes = [*self.columns.strings.codes(later.columns.strings.texts).tolist(), MISSING]
        recoded = [
            row._replace(operation=codes[row.operation], group=codes[row.group]) for row in later._details
        ]
        rows = np.fromiter(map(self._row, recoded), np.int64)
        self.columns.extend(later.columns, values=dict.fromkeys(_DETAILED_SORTS, rows))
        for name, group in later.groups.items():
            self.groups.setdefault(name, group)
        self._note_peaks(later.peak_allocated, later.peak_reserved)

    def _add_backend_calls(self, events: list[KinetoEvent]) -> None:
        """Early releases file these among the operators."""
        names = {event.name for event in events}
        backend_names = {name for name in names if name and name.startswith(COMMUNICATION_PREFIXES)}
        if backend_names:
            calls = [event for event in events if event.name in backend_names]
            self.columns.add("backend call", calls, list(map(self._call_details, calls)), repeated=True)

    def _add_described(self, sort: str, events: list[KinetoEvent]) -> None:
        described = [event for event in events if event.args is not None and event.args.collective]
        details = [self._collective_details(event.args or _NO_ARGS) for event in described]
        self.columns.add(f"described {sort}", described, details, named=False, repeated=True)

    def _call_details(self, event: KinetoEvent) -> int:
        args = event.args or _NO_ARGS
        elements, size = _tensor_sizes(bytes(args.input_dims), bytes(args.input_types))
        peer = _PEER_IN_NAME.match(event.name or "")
        return self._row(_Details(elements=elements, bytes=size, peer=int(peer[1]) if peer else MISSING))

    def _collective_details(self, args: KinetoArgs) -> int:
        strings = self.columns.strings
        name = args.group if args.group is not None else args.group_number
        group_name = encodable(str(name))
        # The args of a `wait` describe no real group.
        has_group = name is not None and args.collective != "wait"
        if has_group and group_name not in self.groups:
            self.groups[group_name] = described_group(args.group_label, args.group_ranks, args.group_size)
        # A receive has no input.
        elements = whole_number(args.elements_in) or whole_number(args.elements_out)
        element_size = _element_size(str(args.dtype))
        peer = whole_number(args.source_rank if args.destination_rank is None else args.destination_rank)
        details = _Details(
            operation=strings.code(encodable(f"nccl:{args.collective}")),
            group=MISSING if name is None else strings.code(group_name),
            sequence=_or_missing(whole_number(args.sequence)),
            elements=_or_missing(elements),
            bytes=elements * element_size if elements is not None and element_size else MISSING,
            peer=_or_missing(peer) if has_group else MISSING,
        )
        return self._row(details)

    def _with_peer_in_group(self, details: _Details) -> _Details:
        if MISSING in (details.group, details.peer):
            return details
        ranks = self.groups[self.columns.strings.texts[details.group]].ranks
        return details._replace(peer=ranks.index(details.peer) if details.peer in ranks else MISSING)

    def _row(self, details: _Details) -> int:
        """Most calls repeat in every step, so equal details share a row."""
        return self._details.setdefault(details, len(self._details))

    def _note_memory(self, args: KinetoArgs) -> None:
        if args.device_type != _CPU_DEVICE_TYPE:
            self._note_peaks(whole_number(args.allocated), whole_number(args.reserved))

    def _note_peaks(self, allocated: int | None, reserved: int | None) -> None:
        if allocated:
            self.peak_allocated = max(allocated, self.peak_allocated or 0)
        if reserved:
            self.peak_reserved = max(reserved, self.peak_reserved or 0)


def described_group(label: Any, ranks: Any, size: Any) -> Group:
    """A group from Kineto's fields. Its ranks may be a list or text, which Kineto shortens if it is long."""
    listed = str(ranks)
    is_whole_list = re.fullmatch(r"\[[\d, ]*\]", listed)
    members = tuple(map(int, re.findall(r"\d{1,9}", listed))) if is_whole_list else ()
    has_label = isinstance(label, str) and label != "undefined"
    return Group(encodable(label) if has_label else "", members, whole_number(size) or len(members) or None)


@lru_cache(maxsize=64)
def sort_of(category: str | None) -> str:
    category = (category or "").lower()
    return "call" if category.endswith(("runtime", "_driver")) else _SORTS.get(category, "")


@lru_cache(maxsize=1024)
def _tensor_sizes(dims: bytes, types: bytes) -> tuple[int, int]:
    """The elements and bytes of a call's input tensors, as far as its recorded shapes give them."""
    try:
        shapes = msgspec.json.decode(dims, type=list[list[int]])
        element_sizes = list(map(_element_size, msgspec.json.decode(types or b"[]", type=list[str])))
    except (msgspec.DecodeError, ValueError):
        return MISSING, MISSING
    counts = [math.prod(shape) for shape in shapes]
    elements = whole_number(sum(counts)) if counts else None
    if elements is None or len(element_sizes) != len(counts) or not all(element_sizes):
        return _or_missing(elements), MISSING
    size = sum(count * element_size for count, element_size in zip(counts, element_sizes, strict=True))
    return elements, _or_missing(whole_number(size))


def _element_size(type_name: str) -> int:
    """The bytes in an element of torch's `Float` or C++'s `c10::BFloat16`; 0 for an unknown type."""
    name = type_name.lower().removeprefix("c10::")
    return 1 if name.startswith("float8") else _ELEMENT_SIZE.get(name, 0)


def _or_missing(number: int | None) -> int:
    return MISSING if number is None else number
