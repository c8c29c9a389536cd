"""Scanning a large table through its pages, for some columns of some rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mstxan.model.table import MISSING, Ints, Mask
from mstxan.read.database.pages import PageFile
from mstxan.read.database.records import Records


class RowFilter(NamedTuple):
    columns: tuple[str, ...]
    keeps: Callable[..., Mask]
    """Takes those columns."""
    sql: str = ""
    """The same condition, if it has that form too. SQLite then need not hand over the other rows."""


@dataclass
class TableScan:
    pages: PageFile
    root_page: int
    places: Mapping[str, int]
    """Each column's place in a row."""
    integer_key: str | None
    rows_done: int = 0
    """Kept or not. After `Unusual`, SQLite goes on from here."""

    def batches(self, columns: Sequence[str], only: RowFilter | None) -> Iterator[list[Ints]]:
        width = self._width([*columns, *(only.columns if only else ())])
        for cells in self.pages.rows(self.root_page):
            records = Records.parse(cells, width)
            decoded = {}
            if only:
                if len(only.columns) > 1:
                    records = records.copied()  # It takes about as long as getting one column without.
                decoded = {name: self._column(records, name) for name in only.columns}
                rows = np.flatnonzero(only.keeps(*decoded.values()))
                if 0 < len(rows) < len(records):
                    records = records.take(rows, self._width(columns))
                    decoded = {name: values[rows] for name, values in decoded.items() if name in columns}
            if not only or len(rows):
                records = records.copied()
                yield [decoded[name] if name in decoded else self._column(records, name) for name in columns]
            self.rows_done += len(cells.starts)

    def _width(self, columns: Sequence[str]) -> int:
        return 1 + max(self.places.get(column, 0) for column in columns)

    def _column(self, records: Records, name: str) -> Ints:
        if name not in self.places:
            return np.full(len(records), MISSING)
        read = records.keys if name == self.integer_key else records.integers
        return read(self.places[name])
