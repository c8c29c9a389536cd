"""Traces of the PyTorch profiler (Kineto), from GPUs and CPUs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from mstxan.model.events import Events, Kind, Launches, Recording
from mstxan.model.intervals import pick
from mstxan.model.messages import profiler_step
from mstxan.model.table import MISSING, Mask, Strings
from mstxan.read.text_file import decode_head
from mstxan.read.timeline.columns import LATEST_NS, Columns, Slices, match_rows
from mstxan.read.timeline.event import NO_ARGS, Event
from mstxan.read.timeline.json_stream import read_slices
from mstxan.text import Message

_HEADER = re.compile(
    r'\s*\{\s*"schemaVersion"\s*:.*"(deviceProperties|distributedInfo|traceEvents)"\s*:', re.S
)
_SIGNS = re.compile(
    r'"(schemaVersion|distributedInfo|baseTimeNanoseconds|External id|Ev Idx)"\s*:'
    r'|"cat"\s*:\s*"(user_annotation|cuda_runtime|Operator)"'
)
_ENCODED = "utf8:"
_OPERATORS = ("cpu_op", "operator")
_DEVICE_WORK = ("kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset")
_COMMUNICATION = ("nccl:", "gloo:", "xccl:", "hccl:", "ucc:", "mpi:")
_BOOKKEEPING = {
    *("schemaVersion", "deviceProperties", "computeProperties", "distributedInfo", "baseTimeNanoseconds"),
    *("displayTimeUnit", "traceName", "trace_id", "host_name", "username", "stackFrames", "samples"),
    *(
        "record_shapes",
        "profile_memory",
        "with_stack",
        "with_modules",
        "with_flops",
        "INFO",
        "WARNING",
        "ERROR",
    ),
}


def is_foreign_timeline(head: str) -> bool:
    """Whether the text begins as Chrome trace events do, and not as the timeline that mstxan writes."""
    opens = re.match(r'\s*(\[\s*\{|\{.*"traceEvents"\s*:\s*\[)', head, re.S)
    is_ours = head.lstrip().startswith("{") and "mstxan" in head[:200]
    return bool(opens and re.search(r'"ph"\s*:\s*"\w"', head)) and not is_ours


def recognises(head: bytes) -> bool:
    text = decode_head(head)
    return bool(_HEADER.match(text) or (is_foreign_timeline(text) and _SIGNS.search(text)))


def read(files: Sequence[Path], operators: bool) -> Recording:
    """Such a trace has nothing but annotations to offer, so `operators` changes nothing."""
    columns = Columns()
    members, problems = read_slices(files, lambda batch: _take(batch, columns))
    steps, annotations, work = columns.pop("step"), columns.pop("annotation"), columns.pop("work")
    ops = columns.pop("operator")
    if not len(annotations) and "baseTimeNanoseconds" not in members:
        annotated = _old_annotations(ops, columns.strings.texts)
        annotations, ops = ops.take(annotated), ops.take(~annotated)
    _restore_names(annotations, columns.strings, problems)
    communicates = np.array([text.startswith(_COMMUNICATION) for text in columns.strings.texts])
    annotations.domain[communicates[annotations.name]] = columns.strings.code("communication")
    events = Events.concat(
        [
            steps.events(Kind.STEP, steps.value),
            annotations.events(Kind.ANNOTATION),
            ops.events(Kind.OPERATOR),
        ]
    )
    # Kineto writes 0 for a time that the driver did not deliver.
    launches = _launches(columns.pop("call"), work.take(work.start != 0))
    base = _whole(members.get("baseTimeNanoseconds"), LATEST_NS) or 0
    for times in (
        events.start,
        events.end,
        *(vars(launches)[name] for name in vars(launches) if name != "thread"),
    ):
        times[times != MISSING] += base

    job = members.get("distributedInfo")
    job = job if isinstance(job, dict) else {}
    versions = {key: members.pop(key) for key in list(members) if key.endswith("_version")}
    versions |= {key: value for key, value in job.items() if key.endswith("_version")}
    devices, processes = np.unique(work.pid), np.unique(np.concatenate([steps.pid, annotations.pid]))
    return Recording(
        strings=columns.strings,
        events=events,
        launches=launches,
        has_operators=True,
        platform="gpu" if len(work) or len(launches) else "cpu",
        rank=_whole(job.get("rank")),
        world_size=_whole(job.get("world_size")) or None,
        host=str(members.get("host_name") or ""),
        device=_whole(devices[0]) if len(devices) == 1 else None,
        process=_whole(processes[0]) if len(processes) == 1 else None,
        metadata={key: value for key, value in members.items() if key not in _BOOKKEEPING},
        versions={key.removesuffix("_version"): str(value) for key, value in versions.items()},
        problems=[*problems, *columns.problems()],
    )


def _whole(value: Any, limit: int = 1 << 31) -> int | None:
    text = str(value).removesuffix(".0")
    return int(text) if re.fullmatch("[0-9]{1,19}", text) and int(text) < limit else None


def _restore_names(annotations: Slices, strings: Strings, problems: list[Message]) -> None:
    """Kineto writes `unknown` for a name that is not ASCII, unless it was percent-encoded to get through."""
    codes, rows = np.unique(annotations.name, return_inverse=True)
    names = [strings.texts[code] for code in codes.tolist()]
    if "unknown" in names:
        problems.append(Message("trace.names_lost"))
    names = [unquote(name.removeprefix(_ENCODED)) if name.startswith(_ENCODED) else name for name in names]
    annotations.name = strings.codes(names)[rows]


def _old_annotations(ops: Slices, texts: Sequence[str]) -> Mask:
    """Early releases file annotations as operators. Real operators have `::` in their or a caller's name."""
    inside = np.array([bool(re.search(r"::|Backward\d*$", text)) for text in texts])[ops.name]
    for thread in np.unique(ops.tid):
        rows = np.flatnonzero(ops.tid == thread)
        rows = rows[np.lexsort([-ops.end[rows], ops.start[rows]])]
        inside[rows] |= ops.end[rows] <= np.maximum.accumulate(np.where(inside[rows], ops.end[rows], MISSING))
    annotated: Mask = ~inside
    return annotated


def _take(batch: list[Event], columns: Columns) -> None:
    categories: defaultdict[str, list[Event]] = defaultdict(list)
    for event in batch:
        if event.ph == "X":
            categories[_sort_of(event.cat)].append(event)
    for sort in ("call", "work"):
        events = categories[sort]
        columns.add(sort, events, [(event.args or NO_ARGS).correlation for event in events], named=False)
    sorts: defaultdict[str, list[Event]] = defaultdict(list)
    for sort in ("annotation", "operator"):
        for event in categories[sort]:
            name = event.name or ""
            if name.startswith("ProfilerStep#") and profiler_step(name) != MISSING:
                sorts["step"].append(event)
            else:
                sorts[sort].append(event)
    columns.add("step", sorts["step"], [profiler_step(event.name or "") for event in sorts["step"]])
    columns.add("annotation", sorts["annotation"])
    columns.add("operator", sorts["operator"])


@lru_cache(maxsize=64)
def _sort_of(category: str | None) -> str:
    category = (category or "").lower()
    if category == "user_annotation":
        return "annotation"
    if category in _OPERATORS:
        return "operator"
    if category in _DEVICE_WORK:
        return "work"
    return "call" if category.endswith(("runtime", "_driver")) else ""


def _launches(calls: Slices, work: Slices) -> Launches:
    """A row for each runtime call, with the extent of its kernels and copies. A graph launch has many."""
    work = work.take(work.value != MISSING)
    ids, group = np.unique(work.value, return_inverse=True)
    first, last = np.full(len(ids), LATEST_NS), np.full(len(ids), -LATEST_NS)
    np.minimum.at(first, group, work.start)
    np.maximum.at(last, group, work.end)
    row = match_rows([calls.value], [ids], reuse=True)
    device = pick(first, row), pick(last, row)
    return Launches(calls.tid, calls.start.copy(), calls.start, calls.end, *device, np.zeros_like(row))
