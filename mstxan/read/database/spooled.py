"""A database that shows only the rows of one stretch of time."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from mstxan.model.table import Ints
from mstxan.read.database.sqlite_file import Database, Where, no_rows
from mstxan.read.spool import EARLIEST, LATEST, Spool

_TIMED_TABLES = ("MSTX_EVENTS", "PYTORCH_API", "CANN_API", "TASK", "COMMUNICATION_OP")
_TIME = "startNs"


class SpooledDatabase(Database):
    """The large tables have no index by time. So each is copied to a spool when it is first asked for."""

    def __init__(self, database: Database, spool: Spool) -> None:
        super().__init__(database.connection, database.pages, database.encoding)
        self.stretch = (EARLIEST, LATEST)
        self._spool = spool
        self._copied: set[Hashable] = set()

    def integers(
        self, table: str, columns: Sequence[str], where: Where = None, keys: Ints | None = None
    ) -> list[Ints]:
        if not self.has(table) or (keys is None and table not in _TIMED_TABLES):
            return super().integers(table, columns, where)
        query = (table, where, *columns)
        if query not in self._copied:
            # If the table turns out to be damaged, the next stretch must not find its first half.
            self._spool.clear(query)
            for batch in self.integer_batches(table, columns, where):
                self._spool.add(
                    query, _TIME if keys is None else columns[0], dict(zip(columns, batch, strict=True))
                )
            self._copied.add(query)
        rows = self._spool.between(query, *self.stretch) if keys is None else self._spool.among(query, keys)
        return [rows[column] for column in columns] if rows else no_rows(columns)
