"""Traces of the PyTorch profiler (Kineto), from GPUs and CPUs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from mstxan.model.events import Events, Group, Kernels, Kind, Launches, Recording, Transfers
from mstxan.model.intervals import lookup, pick
from mstxan.model.run import COMMUNICATION
from mstxan.model.table import MISSING, Ints, Mask, Strings, encodable
from mstxan.model.whole_numbers import LARGEST_ID, whole_number
from mstxan.read.formats import MergedTrace
from mstxan.read.host_side import framework_operators, named, notable_calls, renamed, without_inner_operators
from mstxan.read.kernel_names import gpu_operator
from mstxan.read.spool import EARLIEST, LongExport, open_spool
from mstxan.read.text_file import decode_head
from mstxan.read.timeline.event_columns import LATEST_NS, EventColumns, Slices, SpooledColumns
from mstxan.read.timeline.json_stream import read_slices
from mstxan.read.timeline.kineto_events import (
    COMMUNICATION_PREFIXES,
    KinetoArgs,
    KinetoSorter,
    described_group,
)
from mstxan.read.timeline.kineto_transfers import GpuWork, KinetoCollectives
from mstxan.read.timeline.parallel_parsing import read_with_helpers
from mstxan.text import Message

_HEADER = re.compile(
    r'\s*\{\s*"schemaVersion"\s*:.*"(deviceProperties|distributedInfo|traceEvents)"\s*:', re.S
)
_SIGNS = re.compile(
    r'"(schemaVersion|distributedInfo|baseTimeNanoseconds|External id|Ev Idx)"\s*:'
    r'|"cat"\s*:\s*"(user_annotation|cuda_runtime|Operator)"'
)
_ENCODED = "utf8:"
_OLD_OPERATOR = re.compile(r"::|Backward\d*$")
_PROFILER_OPTIONS = ("record_shapes", "profile_memory", "with_stack", "with_modules", "with_flops")
_BOOKKEEPING = {
    *("schemaVersion", "deviceProperties", "computeProperties", "distributedInfo", "baseTimeNanoseconds"),
    *("displayTimeUnit", "traceName", "trace_id", "host_name", "username", "stackFrames", "samples"),
    *("INFO", "WARNING", "ERROR"),
}


def is_foreign_timeline(head: str) -> bool:
    """Whether the text begins as Chrome trace events do, and not as the timeline that mstxan writes."""
    opens = re.match(r'\s*(\[\s*\{|\{.*"traceEvents"\s*:\s*\[)', head, re.S)
    is_ours = head.lstrip().startswith("{") and "mstxan" in head[:200]
    return bool(opens and re.search(r'"ph"\s*:\s*"\w"', head)) and not is_ours


def recognises(head: bytes) -> bool:
    text = decode_head(head)
    return bool(_HEADER.match(text) or (is_foreign_timeline(text) and _SIGNS.search(text)))


def read(files: Sequence[Path], operators: bool, kernels: bool = True) -> Recording:
    """Such a trace has no markers to read alone, so `operators` changes nothing."""
    sorter = KinetoSorter()
    members, problems = read_slices(files, KinetoArgs, sorter.take)
    _refuse_merged(files, sorter)
    return to_recording(sorter, members, problems, kernels)


@contextmanager
def open_long(files: Sequence[Path], kernels: bool, processes: int) -> Iterator[LongExport]:
    with open_spool() as spool:
        spooled = SpooledColumns(spool)
        sorter = KinetoSorter(spooled)
        members, problems = read_with_helpers(files, KinetoArgs, sorter, processes)
        base = _base_time(members)

        def between(start: int, end: int) -> Recording:
            sorter.columns = spooled.between(max(start - base, EARLIEST), end - base)
            _refuse_merged(files, sorter)
            return to_recording(sorter, members, [], kernels)

        problems.extend(spooled.problems())
        yield LongExport(spooled.steps(base), spool.rows, between, problems, spares_parsing=True)


def _refuse_merged(files: Sequence[Path], sorter: KinetoSorter) -> None:
    if sorter.columns.in_several_processes(("step", "annotation", "operator")):
        raise MergedTrace(files)


def _base_time(members: dict[str, Any]) -> int:
    return whole_number(members.get("baseTimeNanoseconds"), LATEST_NS) or 0


def to_recording(
    sorter: KinetoSorter, members: dict[str, Any], problems: list[Message], kernels: bool = True
) -> Recording:
    """One process's sorted events, with the keys that lay beside them."""
    columns, strings, base = sorter.columns, sorter.columns.strings, _base_time(members)
    recording = Recording(
        strings=strings,
        groups=dict(sorter.groups),
        peak_allocated=sorter.peak_allocated,
        peak_reserved=sorter.peak_reserved,
        has_operators=True,
        problems=problems,
    )
    steps, backend_calls = columns.pop("step", base), columns.pop("backend call", base)
    annotations, operators = _framework_rows(columns, members, problems)
    calls = columns.pop("call", base)
    work = _device_work(columns, calls, base)

    collectives = KinetoCollectives(strings, sorter.details(), backend_calls, annotations)
    described = columns.pop("described kernel", base), columns.pop("described operator", base)
    communicating, on_device = collectives.on_device(work, *described)
    recording.transfers = Transfers.concat([on_device, collectives.on_host(operators)])
    recording.launches = _launches(calls, work)

    host_calls = Events.of()
    if kernels:
        recording.kernels = _kernels(strings, work.take(~communicating), operators)
        host_calls = calls.take(notable_calls(calls.tid, calls.start, calls.end)).events(Kind.HOST_CALL)
    if recording.kernels.any_compute:
        operators = without_inner_operators(strings, operators)
    # The annotations come first, as the transfers refer to them by their rows.
    events = [
        annotations.events(Kind.ANNOTATION),
        steps.events(Kind.STEP, steps.value),
        host_calls,
        operators,
    ]
    recording.events = Events.concat(events)

    backends = {strings.texts[code].partition(":")[0] for code in np.unique(backend_calls.name)}
    recording.platform = "gpu" if len(work) or len(calls) or _had_gpus(members, backends) else "cpu"
    recording.has_device_work = len(work) > 0
    recording.device = _only(work.pid)
    recording.process = _only(np.concatenate([steps.pid, annotations.pid]))
    _describe(recording, members)
    problems.extend(columns.problems())
    return recording


def _framework_rows(
    columns: EventColumns, members: dict[str, Any], problems: list[Message]
) -> tuple[Slices, Events]:
    """The annotations and the operators."""
    strings, base = columns.strings, _base_time(members)
    annotations, operators = columns.pop("annotation", base), columns.pop("operator", base)
    if not len(annotations) and "baseTimeNanoseconds" not in members:
        annotated = _old_annotations(strings, operators)
        annotations, operators = operators.take(annotated), operators.take(~annotated)
    annotations = _with_restored_names(annotations, strings, problems)
    communicates = named(strings, annotations.name, lambda name: name.startswith(COMMUNICATION_PREFIXES))
    domain = np.where(communicates, strings.code(COMMUNICATION), MISSING)
    return replace(annotations, domain=domain), operators.events(Kind.OPERATOR)


def _device_work(columns: EventColumns, calls: Slices, base: int) -> GpuWork:
    kernels = columns.pop("kernel", base)
    slices = Slices.concat([kernels, columns.pop("copy", base)])
    call = lookup(calls.value, slices.value)
    work = GpuWork(
        **vars(slices),
        is_copy=(np.arange(len(slices)) >= len(kernels)).astype(np.int64),
        thread=pick(calls.tid, call),
        launched=pick(calls.start, call),
    )
    # Kineto writes 0 for a time that the driver did not deliver.
    timed = work.start != base
    return work if timed.all() else work.take(timed)


def _kernels(strings: Strings, work: GpuWork, operators: Events) -> Kernels:
    """The framework calls the runtime itself, so a kernel's call and its launch are one."""
    return Kernels(
        operator=renamed(strings, work.name, gpu_operator),
        framework_operator=framework_operators(strings, operators, work.thread, work.launched),
        is_copy=work.is_copy,
        device=work.pid,
        stream=work.tid,
        start=work.start,
        end=work.end,
        thread=work.thread,
        called=work.launched,
        launch_thread=work.thread,
        launched=work.launched,
    )


def _launches(calls: Slices, work: Slices) -> Launches:
    """A row for each runtime call, with the extent of its kernels and copies. A graph launch has many."""
    ids, launch = np.unique(work.value, return_inverse=True)
    first, last = np.full(len(ids), np.iinfo(np.int64).max), np.full(len(ids), -LATEST_NS)
    np.minimum.at(first, launch, work.start)
    np.maximum.at(last, launch, work.end)
    row = lookup(ids, calls.value)
    return Launches(
        thread=calls.tid,
        at=calls.start,
        cann_start=calls.start,
        cann_end=calls.end,
        device_start=pick(first, row),
        device_end=pick(last, row),
        lost=np.zeros(len(calls), np.int64),
    )


def _describe(recording: Recording, members: dict[str, Any]) -> None:
    """Fills in what the keys beside `traceEvents` say."""
    job = members.get("distributedInfo")
    job = job if isinstance(job, dict) else {}
    recording.rank = whole_number(job.get("rank"), LARGEST_ID)
    recording.world_size = whole_number(job.get("world_size"), LARGEST_ID) or None
    recording.host = str(members.get("host_name") or "")
    recording.groups |= _configured_groups(job.get("pg_config"))
    for key, value in (members | job).items():
        if key.endswith("_version"):
            recording.versions[key.removesuffix("_version")] = str(value)
        elif key in _PROFILER_OPTIONS:
            recording.profiler_options[key] = value
        elif key in members and key not in _BOOKKEEPING:
            recording.metadata[key] = members[key]


def _had_gpus(members: dict[str, Any], backends: set[str]) -> bool:
    """Whether a job ran on GPUs although its trace has only the host's side."""
    job = members.get("distributedInfo")
    if not backends and isinstance(job, dict):
        backends = {str(job.get("backend"))}
    return "nccl" in backends or (bool(members.get("deviceProperties")) and "gloo" not in backends)


def _configured_groups(configs: Any) -> dict[str, Group]:
    groups = {}
    for config in configs if isinstance(configs, list) else ():
        if isinstance(config, dict) and "pg_name" in config:
            group = described_group(config.get("pg_desc"), config.get("ranks"), config.get("pg_size"))
            groups[encodable(str(config["pg_name"]))] = group
    return groups


def _only(ids: Ints) -> int | None:
    return whole_number(ids[0], LARGEST_ID) if len(ids) and (ids == ids[0]).all() else None


def _with_restored_names(annotations: Slices, strings: Strings, problems: list[Message]) -> Slices:
    """Kineto writes `unknown` for a name that is not ASCII, unless it was percent-encoded to get through."""
    if named(strings, annotations.name, "unknown".__eq__).any():
        problems.append(Message("trace.names_lost"))
    return replace(annotations, name=renamed(strings, annotations.name, _decoded_name))


def _decoded_name(name: str) -> str:
    return unquote(name.removeprefix(_ENCODED)) if name.startswith(_ENCODED) else name


def _old_annotations(strings: Strings, ops: Slices) -> Mask:
    """Early releases file annotations as operators. Real operators have `::` in their or a caller's name."""
    is_operator = named(strings, ops.name, _OLD_OPERATOR.search)
    for thread in np.unique(ops.tid):
        rows = np.flatnonzero(ops.tid == thread)
        rows = rows[np.lexsort([-ops.end[rows], ops.start[rows]])]
        operator_reach = np.maximum.accumulate(np.where(is_operator[rows], ops.end[rows], MISSING))
        is_operator[rows] |= ops.end[rows] <= operator_reach
    return ~is_operator
