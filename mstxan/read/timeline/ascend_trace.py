"""Ascend timelines: `trace_view.json`, `msprof_*.json` and `msprof_tx_*.json`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from mstxan.errors import MstxanError
from mstxan.model.events import Events, Kind, Recording, Tasks
from mstxan.model.messages import profiler_step
from mstxan.model.table import MISSING, Ints
from mstxan.read.text_file import decode_head
from mstxan.read.timeline import ascend_flows, ascend_search, kineto
from mstxan.read.timeline.ascend_events import NO_ARGS
from mstxan.read.timeline.ascend_events import AscendArgs as Args
from mstxan.read.timeline.ascend_events import AscendEvent as Event
from mstxan.read.timeline.columns import Columns, Slices
from mstxan.read.timeline.json_stream import EventStream, read_slices

_SIGNS = re.compile(
    r'"ts"\s*:\s*"\d{16}|"(Ascend Hardware|Overlap Analysis|MsTx|Physic Stream Id|Fwd thread id)"'
    r'|"event_type"\s*:\s*"(marker|start\\?/end|push\\?/pop)|"cat"\s*:\s*"(cpu_op|enqueue|async_npu)"'
)
_MARKER_KINDS = {"marker": Kind.MARK, "marker_ex": Kind.MARK, "push/pop": Kind.RANGE, "start/end": Kind.RANGE}
_MARKER_OPS = ("mstx_", "Hccl")
_GROUP_TRACK = re.compile("Group (.+) Communication")


def recognises(head: bytes) -> bool:
    text = decode_head(head)
    return kineto.is_foreign_timeline(text) and bool(_SIGNS.search(text)) and not kineto.recognises(head)


def read(files: Sequence[Path], operators: bool, kernels: bool = True) -> Recording:
    sorter = _Sorter(operators)
    columns = sorter.columns
    _, problems = read_slices(files, Args, sorter.take, None if operators else ascend_search.marker_events)
    recording = Recording(strings=columns.strings, has_operators=operators, problems=problems)

    markers, stamps, steps = columns.pop("marker"), columns.pop("stamp"), columns.pop("step")
    enqueues, dequeues = columns.pop("enqueue"), columns.pop("dequeue")
    events = [markers.events(markers.value)]
    tasks = [
        ascend_flows.marker_tasks(markers, stamps, columns.pop("MsTx s"), columns.pop("MsTx f"), problems)
    ]
    if operators:
        calls, collectives = columns.pop("call"), columns.pop("collective")
        work = Slices.concat([columns.pop("task"), collectives])
        starts, ends = columns.pop("async_npu s"), columns.pop("async_npu f")
        if len(starts) or not columns.has("operator"):
            recording.launches = ascend_flows.launches_by_flow(work, calls, starts, ends)
        else:
            recording.launches = ascend_flows.launches_by_queue(work, calls, enqueues, dequeues, problems)
        events.append(ascend_flows.collective_events(collectives, calls, sorter.groups, columns.strings))
        tasks.append(ascend_flows.tasks(len(markers) + np.arange(len(collectives)), collectives))
        of_markers = np.array(
            [text.partition("@")[2].startswith(_MARKER_OPS) for text in columns.strings.texts]
        )
        dequeues = dequeues.take(of_markers[dequeues.name])
        enqueues = enqueues.take(of_markers[enqueues.name] | np.isin(enqueues.value, dequeues.value))
    elif len(markers):
        wanted = np.setdiff1d(dequeues.value, enqueues.value)
        enqueues = Slices.concat([enqueues, _plain_enqueues(files, wanted, columns)])
    recording.tasks = Tasks.concat(tasks)
    recording.events = Events.concat(
        [
            *events,
            steps.events(Kind.STEP, steps.value),
            enqueues.events(Kind.ENQUEUE, enqueues.value),
            dequeues.events(Kind.DEQUEUE, dequeues.value),
            columns.pop("operator").events(Kind.OPERATOR),
            columns.pop("gc").events(Kind.GC),
        ]
    )
    problems.extend(columns.problems())
    devices = ascend_flows.device_of(np.array(sorter.device_pids, np.int64))
    recording.device = _only(np.concatenate([devices, recording.tasks.device]))
    recording.process = _only(ascend_flows.process_of(markers.pid) if len(markers) else steps.pid)
    return recording


def _only(values: Ints) -> int | None:
    known = values[values != MISSING]
    return int(known[0]) if len(known) and (known == known[0]).all() else None


def _plain_enqueues(files: Sequence[Path], ids: Ints, columns: Columns) -> Slices:
    """Old releases name no op in an enqueue row. A second search finds them, as keeping all takes memory."""
    wanted = set(map(str, ids.tolist()))
    for path in files if wanted else ():
        with suppress(MstxanError):  # The first search reported it.
            for events in EventStream(path, Args).batches(lambda data: ascend_search.queue_rows(data, ids)):
                rows = [(e, str(e.args.correlation_id)) for e in events if e.name == "Enqueue" and e.args]
                rows = [row for row in rows if row[1] in wanted]
                columns.add("enqueue", [event for event, _ in rows], [number for _, number in rows])
                wanted.difference_update(number for _, number in rows)
                if not wanted:
                    return columns.pop("enqueue")
    return columns.pop("enqueue")


class _Sorter:
    """Tells the sorts of events apart. Without `operators`, it keeps only what markers need."""

    def __init__(self, operators: bool) -> None:
        self.columns = Columns()
        self.device_pids: list[int] = []
        self.groups: dict[tuple[int, int], str] = {}
        """The HCCL group of each track of collectives."""
        self._operators = operators

    def take(self, batch: list[Event]) -> None:
        kinds: defaultdict[tuple[str, str | None], list[Event]] = defaultdict(list)
        for event in batch:
            kinds[event.ph, event.cat or None].append(event)
        for (phase, category), events in kinds.items():
            if phase == "M":
                self._tracks(events)
            elif phase in ("s", "f") and (
                category == "MsTx" or (category == "async_npu" and self._operators)
            ):
                self.columns.add(f"{category} {phase}", events, [event.id for event in events], named=False)
            elif phase == "X" and category == "cpu_op":
                self._framework(events)
            elif phase == "X" and category in ("enqueue", "dequeue"):
                self._queue(str(category), events)
            elif phase == "X" and category == "GC":
                self.columns.add("gc", events)
            elif phase == "X" and category is None:
                self._cann_side(events)

    def _tracks(self, events: list[Event]) -> None:
        for event in events:
            title = str((event.args or NO_ARGS).name)
            track = f"{event.pid} {event.tid}"
            if not re.fullmatch("[0-9]{1,18} ([0-9]{1,18}|-1)", track):
                continue
            if event.name == "process_name" and title == "Ascend Hardware":
                self.device_pids.append(int(event.pid))
            elif event.name == "thread_name" and (group := _GROUP_TRACK.fullmatch(title)):
                self.groups[int(event.pid), int(event.tid)] = group[1]

    def _framework(self, events: list[Event]) -> None:
        steps, operators = [], []
        for event in events:
            name = event.name or ""
            if name.startswith("ProfilerStep#") and profiler_step(name) != MISSING:
                steps.append(event)
            elif self._operators or name.startswith(_MARKER_OPS):
                operators.append(event)
        self.columns.add("step", steps, [profiler_step(event.name or "") for event in steps])
        self.columns.add("operator", operators)

    def _queue(self, sort: str, events: list[Event]) -> None:
        if not self._operators:
            events = [
                event for event in events if (event.name or "").startswith(_MARKER_OPS, len("Enqueue@"))
            ]
        self.columns.add(sort, events, [(event.args or NO_ARGS).correlation_id for event in events])

    def _cann_side(self, events: list[Event]) -> None:
        stamps: list[tuple[Event, Args]] = []
        markers, tasks, calls, collectives = [], [], [], []
        for event in events:
            if (args := event.args) is None:
                continue
            if args.event_type is not None:
                markers.append((event, args))
            elif args.task_type is not None:
                tasks.append((event, args))
            elif args.physic_stream is not None or args.stream is not None:
                (stamps if args.connection_id == MISSING else tasks).append((event, args))
            elif event.name == "Node@launch":
                calls.append((event, args))
            elif self._operators and (event.name or "").startswith(("hcom_", "Hcom")):
                collectives.append((event, args))
        self.columns.add(
            "marker",
            [event for event, _ in markers],
            [_marker_kind(event, str(args.event_type)) for event, args in markers],
            [args.domain or None for _, args in markers],
        )
        self.columns.add("stamp", [event for event, _ in stamps])
        if self._operators:
            for sort, rows in (("task", tasks), ("call", calls)):
                self.columns.add(sort, [e for e, _ in rows], [a.connection_id for _, a in rows], named=False)
            ids = [args.connection_id for _, args in collectives]
            counts = [str(args.count) for _, args in collectives]
            self.columns.add("collective", [event for event, _ in collectives], ids, counts)


def _marker_kind(event: Event, event_type: str) -> int:
    if event_type in _MARKER_KINDS:
        return _MARKER_KINDS[event_type]
    return Kind.MARK if event.dur in (0, "0.0") else Kind.RANGE
