"""The CSV files beside an Ascend timeline, which hold what it lacks: op types and memory."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mstxan.errors import MstxanError
from mstxan.model.table import encodable
from mstxan.read.sheet import open_sheet
from mstxan.text import Message

_KERNEL_TABLES = (
    (re.compile(r"kernel_details\.csv(\.gz)?", re.IGNORECASE), "Name", "Type"),
    (re.compile(r"op_summary\w*\.csv(\.gz)?", re.IGNORECASE), "Op Name", "OP Type"),
)
"""Each one's file name, and its columns for a kernel's name and type."""
_MEMORY_TABLE = re.compile(r"memory_record\.csv(\.gz)?", re.IGNORECASE)
_MEMORY_COLUMNS = ("Total Allocated(MB)", "Total Reserved(MB)")
_TORCH_ALLOCATOR = "PTA"
_MEGABYTE = 1 << 20
_DECIMALS = 6


def op_types(timeline: Path, problems: list[Message]) -> dict[str, str]:
    """Each kernel name's op type. At Level0 the tables have none."""
    types: dict[str, str] = {}
    for pattern, name_column, type_column in _KERNEL_TABLES:
        for path in _beside(timeline, pattern):
            columns = [name_column, type_column]
            with _sparing_the_rest(path, problems), open_sheet(path, columns, problems, least=2) as sheet:
                for rows in sheet.batches(texts=columns):
                    types.update(zip(rows.texts(name_column), rows.texts(type_column), strict=True))
    return {name: encodable(op_type) for name, op_type in types.items() if op_type not in ("", "N/A")}


def peak_memory(timeline: Path, problems: list[Message]) -> list[int | None]:
    """The most bytes that torch's allocator had allocated, and reserved."""
    peaks = dict.fromkeys(_MEMORY_COLUMNS, 0)
    # A timeline with any other name was taken out of its capture, so the table beside it may be another's.
    for path in _beside(timeline, _MEMORY_TABLE) if timeline.name.startswith("trace_view.json") else ():
        with _sparing_the_rest(path, problems), open_sheet(path, _MEMORY_COLUMNS, problems) as sheet:
            for rows in sheet.batches(texts=["Component"], numbers=_MEMORY_COLUMNS):
                own = rows.coded("Component", _TORCH_ALLOCATOR.__eq__) == 1
                for column, peak in peaks.items():
                    peaks[column] = int(rows.integers(column, places=_DECIMALS)[own].max(initial=peak))
    return [round(peak * _MEGABYTE / 10**_DECIMALS) or None for peak in peaks.values()]


def _beside(timeline: Path, pattern: re.Pattern[str]) -> list[Path]:
    try:
        return sorted(
            path for path in timeline.parent.iterdir() if pattern.fullmatch(path.name) and path.is_file()
        )
    except OSError:
        return []


@contextmanager
def _sparing_the_rest(path: Path, problems: list[Message]) -> Iterator[None]:
    try:
        yield
    except MstxanError as error:
        problems.append(Message("device_rows.side_table", file=path.name, reason=error.message))
