"""`msprof_tx_*.csv`: a line per marker and device record, with times in epoch microseconds."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mstxan.errors import MstxanError
from mstxan.model.events import Events, Kind, Recording, Tasks
from mstxan.model.table import MISSING, Ints, Mask, Strings, Table
from mstxan.read.sheet import Rows, open_sheet
from mstxan.read.sheet_header import find_header
from mstxan.read.sheet_times import EXCEL_STEP_NS, rounding_step, shortened
from mstxan.read.text_file import decode_head, each_slice
from mstxan.text import Message, duration_text

_START, _END = "Start_time(us)", "End_time(us)"
_DEVICE_START, _DEVICE_END = "Device Start_time(us)", "Device End_time(us)"
_TIMES = (_START, _END, _DEVICE_START, _DEVICE_END)
_NEEDED = ("message", _START, _END)
_KINDS = {"marker": Kind.MARK, "marker_ex": Kind.MARK, "push/pop": Kind.RANGE, "start/end": Kind.RANGE}
_HOST_FIELDS = ("kind", "name", "domain", "thread", "end", "start")
_EXPORT_LIMIT = 1_000_000


@dataclass
class _Lines(Table):
    kind: Ints
    name: Ints
    domain: Ints
    thread: Ints
    start: Ints
    end: Ints
    device_start: Ints
    device_end: Ints
    device: Ints


def recognises(head: bytes) -> bool:
    return find_header(decode_head(head).splitlines(), _NEEDED, least=len(_NEEDED)) is not None


def read(files: Sequence[Path], operators: bool, kernels: bool = True) -> Recording:
    recording = Recording(has_operators=True)
    slices = each_slice(files, lambda path: _read_slice(path, recording), recording.problems)
    lines = _Lines.concat(slices)
    if len(lines) and len(lines) % _EXPORT_LIMIT == 0:
        recording.problems.append(Message("sheet.export_limit", count=len(lines)))
    rounded = any(problem.key == "sheet.digits_lost" for problem in recording.problems)
    recording.events, recording.tasks = _folded(_sorted_without_repeats(lines, rounded))
    if len(lines):
        recording.process = int(lines.thread[0] >> 32) or None
    if len(devices := np.unique(lines.device[lines.device != MISSING])) == 1:
        recording.device = int(devices[0])
    return recording


def _read_slice(path: Path, recording: Recording) -> _Lines:
    parts, steps = [], []
    with open_sheet(path, (*_NEEDED, "event_type", "pid", "tid"), recording.problems, least=2) as sheet:
        sheet.require(*_NEEDED)
        texts = ("message", "domain", "event_type", "Device_id", "pid", "tid")
        for batch in sheet.batches(texts=texts, numbers=_TIMES):
            rows = sheet.without_cut_end(batch)
            times = {name: rows.integers(name, places=3) for name in _TIMES}
            by_column = {rounding_step(rows.written[name], times[name]) for name in _TIMES}
            steps.append(min(by_column - {1}, default=1))
            lines = _lines(rows, times, recording.strings)
            # Where the other cells are whole, one that a spreadsheet shortened is the damage.
            is_short = np.any([shortened(rows.cells[name]) for name in _TIMES], axis=0)
            usable = (lines.start >= 0) & (lines.end >= 0) & ~(is_short & (steps[-1] <= 1))
            usable &= (lines.device_start < 0) == (lines.device_end < 0)
            sheet.skipped.update(rows.lines[~usable].tolist())
            parts.append(lines.take(usable))
    lines = _Lines.concat(parts)
    if (step := max(steps, default=1)) > 1:
        ranges = lines.take(lines.kind == Kind.RANGE)
        longest = (
            np.max(ranges.end - ranges.start) if len(ranges) else np.ptp(lines.start) if len(lines) else 0
        )
        values = {"file": path.name, "step": duration_text(step)}
        if longest < (step if step <= EXCEL_STEP_NS else 10 * step):
            raise MstxanError(Message("sheet.digits_gone", **values))
        recording.problems.append(Message("sheet.digits_lost", **values))
    if sheet.skipped and not len(lines):
        raise MstxanError(recording.problems.pop())
    return lines


def _lines(rows: Rows, times: dict[str, Ints], strings: Strings) -> _Lines:
    start, end = times[_START], times[_END]
    kind = rows.coded("event_type", lambda text: _KINDS.get(text.strip().lower(), MISSING))
    kind = np.where(kind == MISSING, np.where(end != start, Kind.RANGE, Kind.MARK), kind)
    pid, tid = (rows.coded(name, _identifier).clip(min=0) for name in ("pid", "tid"))
    is_mark = kind == Kind.MARK
    device_end = times[_DEVICE_END]
    return _Lines.of(
        kind=kind,
        name=rows.coded("message", strings.code),
        domain=rows.coded("domain", lambda text: MISSING if text in ("", "N/A") else strings.code(text)),
        thread=pid << 32 | tid,
        start=start,
        end=np.where(is_mark, start, end),
        device_start=times[_DEVICE_START],
        device_end=np.where(is_mark & (device_end == MISSING), times[_DEVICE_START], device_end),
        device=rows.coded("Device_id", _identifier),
    )


def _identifier(text: str) -> int:
    """An id has no fraction, so whatever divides its digits is a thousands separator."""
    digits = "".join(filter(str.isdecimal, re.sub(r"[.,]00?\s*$", "", text)))
    return int(digits) if 0 < len(digits) < 10 and "-" not in text else MISSING


def _sorted_without_repeats(lines: _Lines, rounded: bool) -> _Lines:
    """A line is there twice if the whole table lies beside its slices, or if tables were pasted together."""
    host_fields = [getattr(lines, name) for name in _HOST_FIELDS]
    lines = lines.take(np.lexsort((lines.device_end, lines.device_start, *host_fields)))
    repeated = _as_line_before(lines, (*_HOST_FIELDS, "device_start", "device_end", "device"))
    if rounded:
        # Short calls that follow each other closely have become alike.
        repeated &= lines.end > lines.start
    return lines.take(~repeated)


def _as_line_before(lines: _Lines, fields: Sequence[str]) -> Mask:
    same = np.arange(len(lines)) > 0
    for name in fields:
        same[1:] &= np.diff(getattr(lines, name)) == 0
    return same


def _folded(lines: _Lines) -> tuple[Events, Tasks]:
    """A replayed marker repeats its host fields on a line per replay, but is one event."""
    fields = {name: getattr(lines, name) for name in _HOST_FIELDS}
    on_device = lines.device_start != MISSING
    replay = _as_line_before(lines, _HOST_FIELDS) & np.roll(on_device, 1)
    tasks = Tasks.of(
        event=np.cumsum(~replay) - 1, start=lines.device_start, end=lines.device_end, device=lines.device
    )
    return Events.of(**fields).take(~replay), tasks.take(on_device)
