"""`kernel_details.csv` and `op_summary*.csv`: a row per kernel and collective, with its times."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from mstxan.errors import MstxanError
from mstxan.model.table import MISSING, Ints, Mask, Strings, Table, encodable
from mstxan.read.host_side import named, renamed
from mstxan.read.kernel_names import ASCEND_COPIES, ascend_operator, is_ascend_communication
from mstxan.read.sheets import number_formats
from mstxan.read.sheets.batch import Rows
from mstxan.read.sheets.reader import open_sheet
from mstxan.read.sheets.rounded_times import EXCEL_STEP_NS, rounding_step, shortened
from mstxan.read.summaries.kinds import KERNEL_COLUMNS, SummaryKind
from mstxan.read.summaries.sources import (
    LONGEST_NS,
    Ops,
    SummarySource,
    first_of_each,
    identifier,
    rows_by_owner,
)
from mstxan.read.text_file import each_slice
from mstxan.text import Message, duration_text

_IDENTIFIERS = {
    "step": "Step Id",
    "rank": "Rank",
    "device": "Device_id",
    "stream": "Stream ID",
    "task": "Task ID",
}
_WAIT_COLUMNS = ("Wait Time(us)", "Task Wait Time(us)")
_COMMUNICATION_CORES = ("HCCL", "COMMUNICATION")
_NUMBERED_CALL = re.compile(r".*_\d+_-?\d+_\d+")
"""`hcom_allReduce__210_4_1`. The task that drives it, such as `allreduceAicpuKernel`, has no numbers."""


@dataclass
class _KernelLines(Table):
    step: Ints
    rank: Ints
    device: Ints
    stream: Ints
    task: Ints
    name: Ints
    op_type: Ints
    core: Ints
    start: Ints
    duration: Ints
    rounding: Ints
    """The ns to which a spreadsheet rounded its start; 1 if none did."""


def read_kernel_table(files: Sequence[Path], kind: SummaryKind, strings: Strings) -> list[SummarySource]:
    """A source for each device, from the table's slices."""
    problems: list[Message] = []
    lines = _KernelLines.concat(
        each_slice(files, lambda file: _read_slice(file, kind, strings, problems), problems)
    )
    if not len(lines):
        raise MstxanError(problems[0] if problems else Message("sheet.no_rows", file=files[0].name))
    # Rows repeat where tables were pasted together, or the whole lies beside its slices.
    same_task = (lines.rank, lines.device, lines.step, lines.stream, lines.task, lines.name)
    lines = lines.take(first_of_each(*same_task, lines.start, lines.duration))

    rounding = int(lines.rounding.max())
    if rounding > 1:
        key = "summaries.starts_gone" if rounding > EXCEL_STEP_NS else "summaries.starts_rounded"
        problems.append(Message(key, file=files[0].name, step=duration_text(rounding)))
    if rounding > EXCEL_STEP_NS:
        lines = replace(lines, start=np.full(len(lines), MISSING))

    sources = []
    for rank, device, rows in rows_by_owner(lines.rank, _filled(lines.device)):
        kernels, calls = _kernels_and_calls(lines.take(rows), strings)
        if 1 < rounding <= EXCEL_STEP_NS:
            kernels = _queued_on_streams(kernels)
        sources.append(
            SummarySource(files[0], kind, rank, device, kernels=kernels, calls=calls, problems=problems)
        )
    return sources


def _read_slice(file: Path, kind: SummaryKind, strings: Strings, problems: list[Message]) -> _KernelLines:
    name, start, duration, op_type, core = KERNEL_COLUMNS[kind]
    texts = (name, start, op_type, core, *_IDENTIFIERS.values())
    batches = []
    with open_sheet(file, KERNEL_COLUMNS[kind], problems, least=2) as sheet:
        sheet.require(name, start, duration)
        # The wait times are read only as more evidence of which decimal mark the durations have.
        for batch in sheet.batches(texts=texts, numbers=(duration, *_WAIT_COLUMNS)):
            rows = sheet.without_cut_end(batch)
            lines = _lines(rows, kind, strings)
            usable = (lines.start > 0) & (lines.duration >= 0) & (lines.duration < LONGEST_NS)
            usable &= _is_near_the_others(lines.start)
            sheet.skipped.update(rows.lines[~usable].tolist())
            batches.append(lines.take(usable))
    return _KernelLines.concat(batches)


def _lines(rows: Rows, kind: SummaryKind, strings: Strings) -> _KernelLines:
    def code(text: str) -> int:
        return MISSING if text.strip() in ("", "N/A") else strings.code(encodable(text.strip()))

    name, start, duration, op_type, core = KERNEL_COLUMNS[kind]
    starts, rounding = _start_times(rows.cells[start], start)
    return _KernelLines.of(
        **{field: rows.coded(column, identifier) for field, column in _IDENTIFIERS.items()},
        name=rows.coded(name, code).clip(min=0),
        op_type=rows.coded(op_type, code),
        core=rows.coded(core, code),
        start=starts,
        duration=rows.integers(duration, places=3),
        rounding=rounding,
    )


def _start_times(written: pa.Array, column: str) -> tuple[Ints, int]:
    """With the ns that they were rounded to. Excel keeps them as text, so their decimal mark is their own."""
    tidy = number_formats.tidied(written, column)
    plain, _ = number_formats.plain(tidy, number_formats.decimal_mark([tidy]) or ".")
    starts = number_formats.scaled(plain, 3, MISSING)
    rounding = rounding_step(written, starts)
    # Where the other cells are whole, one that a spreadsheet shortened is the damage.
    return np.where(shortened(plain) & (rounding == 1), MISSING, starts), rounding


def _is_near_the_others(starts: Ints) -> Mask:
    middle = np.sort(starts)[len(starts) // 2] if len(starts) else 0
    is_near: Mask = np.abs(starts - middle) < LONGEST_NS
    return is_near


def _filled(device: Ints) -> Ints:
    """In a table of one device, a row that names none is that device's too."""
    named_devices = np.unique(device[device != MISSING])
    return np.full(len(device), named_devices[0]) if len(named_devices) == 1 else device


def _kernels_and_calls(lines: _KernelLines, strings: Strings) -> tuple[Ops, Ops]:
    has_call_name = named(strings, lines.name, is_ascend_communication)
    on_call_core = named(strings, lines.core, _COMMUNICATION_CORES.__contains__)
    communicates = has_call_name | on_call_core
    is_call = communicates & named(strings, lines.name, _NUMBERED_CALL.fullmatch)
    if not is_call.any():
        is_call = on_call_core if on_call_core.any() else communicates
    is_kernel = ~communicates & ~named(strings, lines.name, ASCEND_COPIES.__contains__)

    operator = lines.op_type.copy()
    untyped = operator == MISSING
    operator[untyped] = renamed(strings, lines.name[untyped], ascend_operator)
    ops = Ops.of(
        step=lines.step,
        name=lines.name,
        operator=operator,
        stream=lines.stream,
        start=lines.start,
        duration=lines.duration,
    )
    return ops.take(is_kernel), ops.take(is_call)


def _queued_on_streams(kernels: Ops) -> Ops:
    """Rounding makes neighbours on a stream overlap, which they cannot. Each starts when the last ends."""
    start = kernels.start.copy()
    for stream in np.unique(kernels.stream):
        rows = np.flatnonzero(kernels.stream == stream)
        rows = rows[np.argsort(start[rows], kind="stable")]
        earlier_work = np.cumsum(kernels.duration[rows]) - kernels.duration[rows]
        queued = np.maximum.accumulate(start[rows] - earlier_work) + earlier_work
        # A longer delay is not due to rounding, but to kernels that did run side by side.
        start[rows] = np.where(queued - start[rows] <= 2 * EXCEL_STEP_NS, queued, start[rows])
    return replace(kernels, start=start)
