"""A row for each collective, send and receive of a capture, whichever way it was recorded."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mstxan.model.breakdown import COLUMNS
from mstxan.model.calls import (
    NO_GROUP,
    Operation,
    StatedGroup,
    compact_ranks,
    group_hash,
    group_key,
    operation_of,
)
from mstxan.model.events import Kernels, Kind, Recording
from mstxan.model.intervals import distinct_values, first_known, innermost, lookup, pick
from mstxan.model.messages import parse_message
from mstxan.model.table import MISSING, Ints, Table, encodable
from mstxan.spans.framework import Call, Queue, place_on_caller
from mstxan.spans.span_table import per_text
from mstxan.spans.totals import Columns

_KEPT = (
    "ready",
    "start",
    "end",
    "operation",
    "group",
    "sequence",
    "bytes",
    "peer",
    "transit",
    "late_peer",
    "worker",
)
_PEER_IN_NAME = re.compile(r"(?:send|recv) \d+(?:->|<-)(\d{1,9})$")
_HASH_DIGITS_IN_NAME = re.compile(r"_(\d{3})_-?\d+_\d+$")


@dataclass
class Calls(Table):
    event: Ints
    """The row of `Recording.events` that lists it."""
    device: Ints
    thread: Ints
    """With `called`, the framework's call; failing that its launch, and failing that its start."""
    called: Ints
    launched: Ints
    ready: Ints
    """When the rank's own work had issued it. Never after its start."""
    start: Ints
    end: Ints
    operation: Ints
    group: Ints
    """A `group_key`, or NO_GROUP."""
    sequence: Ints
    bytes: Ints
    peer: Ints
    """With `late_peer`, a rank within the group."""
    transit: Ints
    late_peer: Ints
    worker: Ints
    """On a CPU, a number for the thread that ran it. gloo gives each group threads of its own."""


def find_calls(recording: Recording, queue: Queue | None = None) -> Calls:
    """In order of start. A call that both a marker and the profiler recorded appears once."""
    calls = _united(_exported(recording), _marked(recording, queue))
    calls = calls.take((calls.start >= 0) & (calls.end >= calls.start))
    calls = _without_repeats(calls)
    calls.ready = _ready(calls, recording)
    calls.called = first_known(calls.called, calls.launched, calls.start)
    return calls


def call_columns(calls: Calls) -> Columns:
    """The columns of `Run.calls` that come from the calls alone."""
    columns: Columns = {name: getattr(calls, name) for name in _KEPT}
    columns["transit"] = np.where(calls.transit >= 0, calls.transit, np.nan)
    return {name: values.astype(COLUMNS["calls"][name], copy=False) for name, values in columns.items()}


def describe_groups(
    recording: Recording, group_info: Mapping[str, Mapping[str, object]]
) -> list[StatedGroup]:
    """What the file says of its groups, and what `parallel_group_info` adds."""
    groups = {}
    for name in _marked_groups(recording):
        groups[group_key(name)] = StatedGroup(group_key(name), encodable(name))
    for name, group in recording.groups.items():
        size = len(group.ranks) or group.size or group.least_size
        key = group_key(name)
        # An export may know only the hash of a name that a range spells out.
        known_as = groups[key].name if key in groups else encodable(name)
        groups[key] = StatedGroup(key, known_as, encodable(group.label), compact_ranks(group.ranks), size)
    for name, details in group_info.items():
        key = group_key(name)
        stated = groups.get(key, StatedGroup(key, ""))._replace(name=encodable(name))
        label, ranks = details.get("group_name"), details.get("global_ranks")
        if label and isinstance(label, str):
            stated = stated._replace(label=encodable(label))
        if isinstance(ranks, list) and set(map(type, ranks)) == {int}:
            stated = stated._replace(ranks=compact_ranks(ranks), size=len(ranks))
        groups[key] = stated
    return [_checked(group) for group in groups.values()]


def _marked_groups(recording: Recording) -> list[str]:
    """The names in communication ranges."""
    events, texts = recording.events, recording.strings.texts
    messages = np.flatnonzero(np.bincount(events.name[events.kind == Kind.RANGE]))
    return sorted({parse_message(texts[code]).group for code in messages.tolist()} - {""})


def _checked(group: StatedGroup) -> StatedGroup:
    """Without its list of ranks, if that cannot be one."""
    ranks = group.ranks
    if not ranks:
        return group
    extremes = (ranks[0], ranks[-1]) if isinstance(ranks, range) else ranks
    distinct = isinstance(ranks, range) or len(set(ranks)) == len(ranks)
    if distinct and min(extremes) >= 0 and max(extremes) < 2**31:
        return group
    return group._replace(ranks=(), size=0)


def _exported(recording: Recording) -> Calls:
    transfers, strings = recording.transfers, recording.strings
    if not len(transfers):
        return Calls.of()
    names = transfers.operation.clip(min=0)
    operation = per_text(strings, names, operation_of)
    peer = transfers.peer.copy()
    no_peer = np.isin(operation, (Operation.SEND, Operation.RECEIVE)) & (peer < 0)
    peer[no_peer] = per_text(strings, names[no_peer], _peer_in_name)
    group = per_text(strings, transfers.group.clip(min=0), group_key)
    no_group = group == NO_GROUP
    group[no_group] = per_text(strings, names[no_group], _GroupsByDigits(recording).key)
    return Calls.of(
        event=transfers.event,
        device=transfers.device,
        thread=np.where(transfers.called >= 0, transfers.thread, transfers.launch_thread),
        called=transfers.called,
        launched=transfers.launched,
        start=transfers.start,
        end=transfers.end,
        operation=operation,
        group=group,
        sequence=transfers.sequence,
        bytes=transfers.bytes,
        peer=peer,
        transit=transfers.transit,
        late_peer=transfers.late_peer,
        worker=_workers(recording),
    )


def _workers(recording: Recording) -> Ints:
    transfers = recording.transfers
    has_worker = (transfers.launch_thread != transfers.thread) & (recording.platform == "cpu")
    return np.where(has_worker, np.unique(transfers.launch_thread, return_inverse=True)[1], MISSING)


def _peer_in_name(name: str) -> int:
    """PyTorch writes `nccl:send 0->1` and `nccl:recv 1<-0`."""
    found = _PEER_IN_NAME.search(name)
    return int(found[1]) if found else MISSING


class _GroupsByDigits:
    """Older traces name a group only by its hash's last digits, as in `hcom_allReduce__210_4_1`."""

    def __init__(self, recording: Recording) -> None:
        described = recording.metadata.get("parallel_group_info")
        names = [*recording.groups, *(described if isinstance(described, dict) else ())]
        self._keys: dict[int, set[int]] = {}
        for name in names:
            self._keys.setdefault(group_hash(name) % 1000, set()).add(group_key(name))

    def key(self, operation: str) -> int:
        found = _HASH_DIGITS_IN_NAME.search(operation)
        if not found:
            return NO_GROUP
        keys = self._keys.get(int(found[1]), set())
        return next(iter(keys)) if len(keys) == 1 else group_key(found[1])


def _marked(recording: Recording, queue: Queue | None) -> Calls:
    """A row for each time that a communication range ran on the device. Its host times are only a launch."""
    events, strings = recording.events, recording.strings
    rows = np.flatnonzero(events.kind == Kind.RANGE)
    rows = rows[per_text(strings, events.name[rows], lambda text: parse_message(text).is_collective) == 1]
    if not len(rows):
        return Calls.of()
    ranges = events.take(rows)
    in_one_call = np.full(len(rows), Call.COLLECTIVE)
    callers = (queue or Queue(recording)).callers(in_one_call, ranges.thread, ranges.start)
    thread, called = place_on_caller(ranges.thread, ranges.start, callers)

    owner = lookup(rows, recording.tasks.event)
    tasks, owner = recording.tasks.take(owner >= 0), owner[owner >= 0]
    message = ranges.name[owner]
    # A graph's ranges were launched once, so that moment says nothing of each replay.
    replayed = np.bincount(owner)[owner] > 1
    return Calls.of(
        event=tasks.event,
        device=tasks.device,
        thread=thread[owner],
        called=np.where(replayed, MISSING, called[owner]),
        launched=np.where(replayed, MISSING, ranges.start[owner]),
        start=tasks.start,
        end=tasks.end,
        operation=per_text(strings, message, lambda text: operation_of(parse_message(text).name)),
        group=per_text(strings, message, lambda text: group_key(parse_message(text).group)),
        bytes=per_text(strings, message, lambda text: parse_message(text).bytes),
        peer=per_text(strings, message, lambda text: parse_message(text).peer),
    )


def _united(exported: Calls, marked: Calls) -> Calls:
    """The profiler's row has the exact times and the pieces. The range around it adds what that lacks."""
    if not len(exported) or not len(marked):
        return exported if len(exported) else marked
    both = Calls.concat([exported, marked])
    kind = (both.device + 1) * len(Operation) + both.operation
    group = np.unique(both.group, return_inverse=True)[1]
    middle = exported.start + (exported.end - exported.start) // 2
    size = len(exported)
    around = np.full(size, MISSING)
    # The two may spell the group differently, or only one of them may know the device.
    for key in (kind * len(both) + group, both.operation + group * len(Operation), kind, both.operation):
        free = np.setdiff1d(np.flatnonzero(marked.start >= 0), around)
        lacking = np.flatnonzero(around < 0)
        found = innermost(
            key[size + free], marked.start[free], marked.end[free], key[lacking], middle[lacking]
        )
        around[lacking] = pick(free, found)

    paired = np.flatnonzero(around >= 0)
    ranges = marked.take(around[paired])
    both.event[paired] = ranges.event
    both.group[paired] = np.where(ranges.group != NO_GROUP, ranges.group, both.group[paired])
    both.thread[paired] = np.where(both.called[paired] >= 0, both.thread[paired], ranges.thread)
    for name in ("called", "launched", "bytes", "peer", "device"):
        column = getattr(both, name)
        column[paired] = first_known(column[paired], getattr(ranges, name))
    kept = np.ones(len(both), bool)
    kept[size + around[paired]] = False
    return both.take(kept)


def _without_repeats(calls: Calls) -> Calls:
    """In order of start, and less the rows that were written twice."""
    keys = (calls.sequence, calls.peer, calls.group, calls.operation, calls.device, calls.end, calls.start)
    order = np.lexsort(keys)
    repeats = np.ones(len(calls), bool)
    repeats[:1] = False
    for key in keys:
        repeats[1:] &= key[order[1:]] == key[order[:-1]]
    return calls.take(order[~repeats])


def _ready(calls: Calls, recording: Recording) -> Ints:
    if recording.platform == "cpu":
        return np.minimum(first_known(calls.called, calls.start), calls.start)
    ready = calls.start.copy()
    kernels = recording.kernels
    launched = first_known(calls.launched, calls.called)
    for device in distinct_values(kernels.device):
        rows = np.flatnonzero((calls.device == device) & (launched >= 0))
        ready[rows] = _after_earlier_kernels(launched[rows], kernels.take(kernels.device == device))
    return np.where(ready >= 0, np.minimum(ready, calls.start), calls.start)


def _after_earlier_kernels(launched: Ints, kernels: Kernels) -> Ints:
    """The later of each launch and the end of the kernel launched before it. MISSING within a graph."""
    kernel_launched = first_known(kernels.launched, kernels.called)
    order = np.lexsort((kernels.end, kernel_launched))
    previous = pick(order, np.searchsorted(kernel_launched[order], launched) - 1)
    ready = np.maximum(launched, pick(kernels.end, previous))
    # One launch starts a whole graph, and so does not tell which kernels come before the call.
    in_graph = lookup(kernel_launched, launched) >= 0
    return np.where(in_graph, MISSING, ready)
