"""`msprof_tx_*.csv`: a line per marker and device record, with times in epoch microseconds."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mstxan.errors import MstxanError
from mstxan.model.events import MARKER_KINDS, THREAD_BITS, Events, Kind, Recording, Tasks
from mstxan.model.table import MISSING, Ints, Mask, Strings, Table
from mstxan.read.sheets.batch import Rows
from mstxan.read.sheets.header import find_header
from mstxan.read.sheets.reader import open_sheet
from mstxan.read.sheets.rounded_times import EXCEL_STEP_NS, rounding_step, shortened
from mstxan.read.text_file import decode_head, each_slice
from mstxan.text import Message, duration_text

_START, _END = "Start_time(us)", "End_time(us)"
_DEVICE_START, _DEVICE_END = "Device Start_time(us)", "Device End_time(us)"
_TIMES = (_START, _END, _DEVICE_START, _DEVICE_END)
_NEEDED = ("message", _START, _END)
_HOST_FIELDS = ("kind", "name", "domain", "thread", "end", "start")
"""What the lines of one marker share. They are sorted by these, the last first."""
_TEXTS = ("message", "domain", "event_type", "Device_id", "pid", "tid")
_EXPORT_LIMIT = 1_000_000
"""msprof stops merging at a multiple of this many lines, so a table of such a size may lack markers."""
_MOST_ID_DIGITS = 9
_ZERO_FRACTION = re.compile(r"[.,]00?\s*$")


@dataclass
class _MarkerLines(Table):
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
    lines = _MarkerLines.concat(slices)
    if len(lines) and len(lines) % _EXPORT_LIMIT == 0:
        recording.problems.append(Message("sheet.export_limit", count=len(lines)))
    is_rounded = any(problem.key == "sheet.digits_lost" for problem in recording.problems)
    recording.events, recording.tasks = _events_and_tasks(_sorted_without_repeats(lines, is_rounded))

    if len(lines):
        recording.process = int(lines.thread[0] >> THREAD_BITS) or None
    devices = np.unique(lines.device[lines.device != MISSING])
    if len(devices) == 1:
        recording.device = int(devices[0])
    return recording


def _read_slice(path: Path, recording: Recording) -> _MarkerLines:
    parts = []
    coarsest_rounding = 1
    with open_sheet(path, (*_NEEDED, "event_type", "pid", "tid"), recording.problems, least=2) as sheet:
        sheet.require(*_NEEDED)
        for batch in sheet.batches(texts=_TEXTS, numbers=_TIMES):
            rows = sheet.without_cut_end(batch)
            times = {name: rows.integers(name, places=3) for name in _TIMES}
            rounding = _rounding_of(rows, times)
            coarsest_rounding = max(coarsest_rounding, rounding)
            lines = _lines(rows, times, recording.strings)
            is_usable = _is_usable(lines, rows, is_rounded=rounding > 1)
            sheet.skipped.update(rows.lines[~is_usable].tolist())
            parts.append(lines.take(is_usable))

    lines = _MarkerLines.concat(parts)
    if coarsest_rounding > 1:
        recording.problems.append(_rounding_problem(path, lines, coarsest_rounding))
    if sheet.skipped and not len(lines):
        # Every row was skipped, so the problem that lists them becomes the error.
        raise MstxanError(recording.problems.pop())
    return lines


def _rounding_of(rows: Rows, times: dict[str, Ints]) -> int:
    """The ns to which a spreadsheet rounded the times, by the finest rounded column; 1 if it did not."""
    by_column = [rounding_step(rows.written[name], times[name]) for name in _TIMES]
    return min((rounding for rounding in by_column if rounding > 1), default=1)


def _is_usable(lines: _MarkerLines, rows: Rows, is_rounded: bool) -> Mask:
    has_host_times = (lines.start >= 0) & (lines.end >= 0)
    has_both_or_no_device_times = (lines.device_start < 0) == (lines.device_end < 0)
    is_usable: Mask = has_host_times & has_both_or_no_device_times
    if not is_rounded:
        # Where the other cells are whole, one that a spreadsheet shortened is the damage.
        for name in _TIMES:
            is_usable &= ~shortened(rows.cells[name])
    return is_usable


def _rounding_problem(path: Path, lines: _MarkerLines, rounding: int) -> Message:
    """The warning about rounded times. Raises if they are too coarse to measure anything."""
    # Excel's own 15 digits still time a range of one step. Anything coarser must resolve a tenth of it.
    shortest_measurable = rounding if rounding <= EXCEL_STEP_NS else 10 * rounding
    if _longest_interval(lines) < shortest_measurable:
        raise MstxanError(Message("sheet.digits_gone", file=path.name, step=duration_text(rounding)))
    return Message("sheet.digits_lost", file=path.name, step=duration_text(rounding))


def _longest_interval(lines: _MarkerLines) -> int:
    """The longest range; with only marks, the time from the first to the last."""
    ranges = lines.take(lines.kind == Kind.RANGE)
    if len(ranges):
        return int(np.max(ranges.end - ranges.start))
    return int(np.ptp(lines.start)) if len(lines) else 0


def _lines(rows: Rows, times: dict[str, Ints], strings: Strings) -> _MarkerLines:
    start, end = times[_START], times[_END]
    stated_kind = rows.coded("event_type", lambda text: MARKER_KINDS.get(text.strip().lower(), MISSING))
    kind_by_length = np.where(end != start, Kind.RANGE, Kind.MARK)
    kind = np.where(stated_kind == MISSING, kind_by_length, stated_kind)
    is_mark = kind == Kind.MARK
    process = rows.coded("pid", _identifier).clip(min=0)
    thread = rows.coded("tid", _identifier).clip(min=0)
    device_start, device_end = times[_DEVICE_START], times[_DEVICE_END]
    return _MarkerLines.of(
        kind=kind,
        name=rows.coded("message", strings.code),
        domain=rows.coded("domain", lambda text: MISSING if text in ("", "N/A") else strings.code(text)),
        thread=process << THREAD_BITS | thread,
        start=start,
        end=np.where(is_mark, start, end),
        device_start=device_start,
        device_end=np.where(is_mark & (device_end == MISSING), device_start, device_end),
        device=rows.coded("Device_id", _identifier),
    )


def _identifier(text: str) -> int:
    """An id has no fraction, so whatever divides its digits is a thousands separator."""
    whole_part = _ZERO_FRACTION.sub("", text)
    digits = "".join(filter(str.isdecimal, whole_part))
    if not digits or len(digits) > _MOST_ID_DIGITS or "-" in text:
        return MISSING
    return int(digits)


def _sorted_without_repeats(lines: _MarkerLines, is_rounded: bool) -> _MarkerLines:
    """A line is there twice if the whole table lies beside its slices, or if tables were pasted together."""
    host_columns = [getattr(lines, name) for name in _HOST_FIELDS]
    lines = lines.take(np.lexsort((lines.device_end, lines.device_start, *host_columns)))
    is_repeat = _equals_line_before(lines, (*_HOST_FIELDS, "device_start", "device_end", "device"))
    if is_rounded:
        # Rounding makes short calls that follow each other closely alike, and those are no repeats.
        is_repeat &= lines.end > lines.start
    return lines.take(~is_repeat)


def _equals_line_before(lines: _MarkerLines, fields: Sequence[str]) -> Mask:
    is_equal = np.ones(len(lines), bool)
    is_equal[:1] = False
    for name in fields:
        is_equal[1:] &= np.diff(getattr(lines, name)) == 0
    return is_equal


def _events_and_tasks(lines: _MarkerLines) -> tuple[Events, Tasks]:
    """A replayed marker repeats its host fields on a line per replay, but is one event."""
    on_device = lines.device_start != MISSING
    follows_device_line = np.roll(on_device, 1)
    starts_event = ~(_equals_line_before(lines, _HOST_FIELDS) & follows_device_line)
    events = Events.of(**{name: getattr(lines, name) for name in _HOST_FIELDS})
    tasks = Tasks.of(
        event=np.cumsum(starts_event) - 1,
        start=lines.device_start,
        end=lines.device_end,
        device=lines.device,
    )
    return events.take(starts_event), tasks.take(on_device)
