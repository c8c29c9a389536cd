"""The CSV files beside an Ascend timeline, which hold what it lacks: op types and memory."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mstxan.errors import MstxanError
from mstxan.model.table import encodable
from mstxan.text import Message

if TYPE_CHECKING:
    from mstxan.read.sheets.batch import Rows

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


class TablesBeside:
    """Each table is read when it is first asked for. One that cannot be read only adds to `problems`."""

    def __init__(self, timeline: Path) -> None:
        self.problems: list[Message] = []
        self._timeline = timeline

    @cached_property
    def op_types(self) -> dict[str, str]:
        """Each kernel name's op type. At Level0 the tables have none."""
        types: dict[str, str] = {}
        for pattern, name_column, type_column in _KERNEL_TABLES:
            for rows in self._batches(pattern, texts=[name_column, type_column]):
                types.update(zip(rows.texts(name_column), rows.texts(type_column), strict=True))
        return {name: encodable(op_type) for name, op_type in types.items() if op_type not in ("", "N/A")}

    @cached_property
    def peak_memory(self) -> list[int | None]:
        """The most bytes that torch's allocator had allocated, and reserved."""
        peaks = dict.fromkeys(_MEMORY_COLUMNS, 0)
        # A timeline with another name was taken out of its capture, so the table may be another rank's.
        if self._timeline.name.startswith("trace_view.json"):
            for rows in self._batches(_MEMORY_TABLE, texts=["Component"], numbers=_MEMORY_COLUMNS):
                own = np.array([component == _TORCH_ALLOCATOR for component in rows.texts("Component")], bool)
                for column, peak in peaks.items():
                    peaks[column] = int(rows.integers(column, places=_DECIMALS)[own].max(initial=peak))
        return [round(peak * _MEGABYTE / 10**_DECIMALS) or None for peak in peaks.values()]

    def _batches(
        self, name: re.Pattern[str], texts: Sequence[str], numbers: Sequence[str] = ()
    ) -> Iterator[Rows]:
        columns = [*texts, *numbers]
        for path in self._files(name):
            # Arrow's CSV reader takes longer to import than most timelines take to read.
            from mstxan.read.sheets.reader import open_sheet

            try:
                with open_sheet(path, columns, self.problems, least=len(columns)) as sheet:
                    yield from sheet.batches(texts=texts, numbers=numbers)
            except MstxanError as error:
                self.problems.append(Message("device_rows.side_table", file=path.name, reason=error.message))

    def _files(self, name: re.Pattern[str]) -> list[Path]:
        try:
            return sorted(
                path
                for path in self._timeline.parent.iterdir()
                if name.fullmatch(path.name) and path.is_file()
            )
        except OSError:
            return []
