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
        needed = [*columns, *(only.columns if only else ())]
        width = 1 + max(self.places.get(column, 0) for column in needed)
        for data, starts, page_ends in self.pages.rows(self.root_page):
            records = Records.parse(data, starts, page_ends, width)
            rows: Ints | slice = slice(None)
            if only:
                kept = only.keeps(*(self._column(records, name, rows) for name in only.columns))
                rows = rows if kept.all() else np.flatnonzero(kept)
            yield [self._column(records, name, rows) for name in columns]
            self.rows_done += len(records)

    def _column(self, records: Records, name: str, rows: Ints | slice) -> Ints:
        if name not in self.places:
            return np.full(len(records), MISSING)[rows]
        read = records.keys if name == self.integer_key else records.integers
        return read(self.places[name], rows)
