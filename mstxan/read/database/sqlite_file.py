"""Reading columns from a SQLite file without locking it or writing anything beside it."""

from __future__ import annotations

import re
import shutil
import struct
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import adbc_driver_sqlite
import numpy as np
import pyarrow as pa
from adbc_driver_manager import AdbcConnection, AdbcStatement
from adbc_driver_manager import Error as DriverError

from mstxan.errors import MstxanError
from mstxan.model.intervals import is_among
from mstxan.model.table import MISSING, Ints
from mstxan.read.database.pages import PageFile, Unusual
from mstxan.read.database.scan import RowFilter, TableScan
from mstxan.text import Message

MAGIC = b"SQLite format 3\0"
_HEADER_SIZE = 100
_BATCH_ROWS = 16_384
_READ_ERRORS = (DriverError, pa.ArrowException, OSError)
_WORD = re.compile(r"\w+")
ENCODINGS = {1: "utf-8", 2: "utf-16-le", 3: "utf-16-be"}
"""By the number in the file's header. A text that is cast to a blob keeps its encoding."""
FEWEST_SCANNED_ROWS = 2_000
"""SQLite is the faster way to a smaller table."""
SMALLEST_SCANNED_BYTES = 512 << 10
"""In a smaller file, it is not worth asking how large the tables are."""

Where = str | RowFilter | None
"""SQL is left to SQLite. Otherwise a large table is read through its pages."""

_Layout = tuple[dict[str, int], str | None]
"""Each column's place in a row, and the column that is the rowid."""
_LAYOUTS: dict[str, _Layout | None] = {}
"""By a table's definition, which all ranks share."""


class Database:
    """Table and column names come from this package; values enter SQL only as whole numbers."""

    def __init__(self, connection: AdbcConnection, pages: PageFile | None, encoding: str) -> None:
        self.connection = connection
        self.pages = pages
        self.encoding = encoding
        self.problems: list[Message] = []
        tables = self.texts("sqlite_master", ["name", "sql", "rootpage"], "type = 'table'")
        self._definitions = {name: definition for name, definition, _ in tables}
        self._words = {name: _words_in(definition) for name, definition, _ in tables}
        self._root_pages = {name: root_page for name, _, root_page in tables}

    def has(self, table: str, column: str = "") -> bool:
        return table in self._words and (not column or column in self._words[table])

    def absent(self, table: str, columns: Sequence[str]) -> list[str]:
        return [column for column in columns if not self.has(table, column)]

    def integers(
        self, table: str, columns: Sequence[str], where: Where = None, keys: Ints | None = None
    ) -> list[Ints]:
        """The columns as int64, with MISSING for NULL or an absent column. An absent table has no rows.

        With `keys`, rows whose first column is not among them may be left out.
        """
        if not self.has(table):
            return no_rows(columns)
        # Each batch is copied out at once, so that the table is never in memory twice.
        gathered = [bytearray() for _ in columns]
        for batch in self.integer_batches(table, columns, where):
            for column, values in zip(gathered, batch, strict=True):
                column.extend(values.data)
        return [np.frombuffer(column, np.int64) for column in gathered]

    def integer_batches(self, table: str, columns: Sequence[str], where: Where) -> Iterator[list[Ints]]:
        if isinstance(where, str):
            yield from self._selected(table, columns, where)
            return
        # SQLite reports a condition on an absent column as damage, where a scan would just find no rows.
        is_damaged = where and where.sql and self.absent(table, where.columns)
        scan = None if is_damaged else self._scan(table)
        if scan:
            with suppress(Unusual):
                yield from scan.batches(columns, where)
                return
        rows_done = scan.rows_done if scan else 0
        if where and where.sql and not rows_done:
            yield from self._selected(table, columns, where.sql)
            return
        remainder = f"1 ORDER BY rowid LIMIT -1 OFFSET {rows_done}" if rows_done else "1"
        for batch in self._selected(table, [*columns, *(where.columns if where else ())], remainder):
            kept = where.keeps(*batch[len(columns) :]) if where else slice(None)
            yield [values[kept] for values in batch[: len(columns)]]

    def last_row(self, table: str) -> int:
        """About how many rows a table without a key has, which is known without reading them."""
        return max((int(last or 0) for (last,) in self.texts(table, ["max(rowid)"])), default=0)

    def optional(
        self,
        table: str,
        needed: Sequence[str],
        others: Sequence[str],
        where: Where = None,
        keys: Ints | None = None,
    ) -> list[Ints]:
        """As `integers`, for a table that markers do not need. If it is damaged, it only counts as empty."""
        if self.has(table) and (absent := self.absent(table, needed)):
            self.problems.append(Message("device_rows.damaged", table=table, cause=f"{absent[0]}?"))
        else:
            with self._sparing_the_rest(table):
                return self.integers(table, [*needed, *others], where, keys)
        return no_rows([*needed, *others])

    def maxima(self, table: str, columns: Sequence[str], where: Where) -> list[int | None]:
        """The largest value in each column of an optional table, or None where none is positive."""
        with self._sparing_the_rest(table):
            largest = np.zeros(len(columns), np.int64)
            for batch in self.integer_batches(table, columns, where):
                largest = np.maximum(largest, [values.max(initial=0) for values in batch])
            return [value or None for value in largest.tolist()]
        return [None for _ in columns]

    def texts(self, table: str, columns: Sequence[str], where: str = "1") -> list[tuple[str, ...]]:
        """Rows of text. Bytes that are no UTF-8 become surrogates, so that cut messages can be rejoined."""
        if table != "sqlite_master" and not self.has(table):
            return []
        selected = [f"CAST(ifnull({column}, '') AS BLOB)" for column in columns]
        rows: list[tuple[str, ...]] = []
        for batch in self._batches(table, selected, where):
            rows += zip(*map(self._as_texts, batch.columns), strict=True)
        return rows

    def _scan(self, table: str) -> TableScan | None:
        """None if the table is small, or its rows are not simply its columns in order."""
        if not self.pages or "WITHOUT" in map(str.upper, self._words[table]):
            return None
        root_page = int(self._root_pages[table])
        try:
            if self.pages.rough_row_count(root_page) < FEWEST_SCANNED_ROWS:
                return None
        except Unusual:
            return None
        definition = self._definitions[table]
        if definition not in _LAYOUTS:
            _LAYOUTS[definition] = self._layout(table)
        layout = _LAYOUTS[definition]
        return TableScan(self.pages, root_page, *layout) if layout else None

    def _layout(self, table: str) -> _Layout | None:
        selected = [f"CAST({field} AS BLOB)" for field in ("name", "upper(type)", "pk", "hidden")]
        (batch,) = self._batches(f"pragma_table_xinfo('{table}')", selected, "1")
        names, types, key_places, hidden = map(self._as_texts, batch.columns)
        if set(hidden) != {"0"}:
            return None
        key = [column for column, place in enumerate(key_places) if place != "0"]
        integer_key = names[key[0]] if len(key) == 1 and types[key[0]] == "INTEGER" else None
        return {name: place for place, name in enumerate(names)}, integer_key

    def _selected(self, table: str, columns: Sequence[str], where: str) -> Iterator[list[Ints]]:
        for batch in self._batches(table, [self._as_integer(table, column) for column in columns], where):
            yield [_as_numpy(values) for values in batch.columns]

    @contextmanager
    def _sparing_the_rest(self, table: str) -> Iterator[None]:
        try:
            yield
        except _READ_ERRORS as error:
            self.problems.append(Message("device_rows.damaged", table=table, cause=_cause(error)))

    def _as_texts(self, values: pa.Array) -> list[str]:
        errors = "surrogateescape" if self.encoding == "utf-8" else "backslashreplace"
        return [(value or b"").decode(self.encoding, errors) for value in values.to_pylist()]

    def _as_integer(self, table: str, column: str) -> str:
        # The driver infers each type from the first rows, so every value must already have it.
        return f"ifnull(CAST({column} AS INTEGER), {MISSING})" if self.has(table, column) else str(MISSING)

    def _batches(self, table: str, selected: Sequence[str], where: str) -> Iterator[pa.RecordBatch]:
        with AdbcStatement(self.connection) as statement:
            statement.set_options(**{"adbc.sqlite.query.batch_rows": str(_BATCH_ROWS)})
            statement.set_sql_query(f"SELECT {', '.join(selected)} FROM {table} WHERE {where}")
            with pa.RecordBatchReader.from_stream(statement.execute_query()[0]) as reader:
                yield from (batch for batch in reader if batch.num_rows)


@lru_cache(maxsize=1024)
def _words_in(definition: str) -> frozenset[str]:
    return frozenset(_WORD.findall(definition))


def among(column: str, values: Ints | Sequence[int]) -> RowFilter:
    listed = sorted(set(np.asarray(values).tolist()))
    sql = f"{column} IN ({','.join(map(str, listed))})"
    members = np.array(listed)
    return RowFilter((column,), lambda found: is_among(found, members), sql)


def between(column: str, lowest: int, highest: int) -> RowFilter:
    sql = f"{column} BETWEEN {lowest} AND {highest}"
    return RowFilter((column,), lambda found: (found >= lowest) & (found <= highest), sql)


def at_least(column: str, values: Ints) -> RowFilter:
    """A condition that holds for these values. Where they are dense it is a range, which is faster."""
    lowest, highest = int(values.min()), int(values.max())
    is_dense = highest - lowest < 4 * len(values)
    return between(column, lowest, highest) if is_dense else among(column, values)


@contextmanager
def open_database(path: Path) -> Iterator[Database]:
    path = path.resolve()  # SQLite keeps its logs beside the file itself, not beside a link to it.
    with ExitStack() as stack:
        pending = [suffix for suffix in ("-wal", "-journal") if _holds_changes(Path(f"{path}{suffix}"))]
        header = _checked_header(path, expect_whole=not pending)
        pages = None
        if pending:
            # Applying a log means writing, so do that to a copy.
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mstxan-"))) / "copy.db"
            for suffix in ("", *pending):
                shutil.copyfile(f"{path}{suffix}", f"{copy}{suffix}")
            uri = copy.as_uri()
        else:
            uri = f"{path.as_uri()}?mode=ro&immutable=1"
            if header.is_worth_scanning:
                file = stack.enter_context(path.open("rb", buffering=0))
                pages = PageFile(file, header.page_size, header.pages)
        try:
            driver = stack.enter_context(adbc_driver_sqlite.connect(uri))
            database = Database(stack.enter_context(AdbcConnection(driver)), pages, header.encoding)
            if "-journal" in pending:
                database.problems.append(Message("read.database_busy"))
            yield database
        except _READ_ERRORS as error:
            raise MstxanError(Message("read.database_damaged", cause=_cause(error))) from None


def _holds_changes(log: Path) -> bool:
    try:
        with log.open("rb") as file:
            return any(file.read(28))
    except FileNotFoundError:
        return False


class _FileHeader(NamedTuple):
    page_size: int
    pages: int
    encoding: str

    @property
    def is_worth_scanning(self) -> bool:
        return self.encoding == "utf-8" and self.page_size * self.pages >= SMALLEST_SCANNED_BYTES


def _checked_header(path: Path, expect_whole: bool) -> _FileHeader:
    with path.open("rb") as file:
        header = file.read(_HEADER_SIZE)
    size = path.stat().st_size
    if not size:
        raise MstxanError(Message("read.empty"))
    if not MAGIC.startswith(header[: len(MAGIC)]):
        raise MstxanError(Message("read.not_sqlite"))
    if len(header) < _HEADER_SIZE:
        raise MstxanError(Message("read.database_cut", size=size))
    page_size, pages, encoding = struct.unpack_from(">H10xI24xI", header, 16)
    page_size = 65_536 if page_size == 1 else page_size
    # SQLite itself would read the missing end of a last page as zeros, without a word.
    if expect_whole and size < pages * page_size:
        raise MstxanError(Message("read.database_cut", size=size))
    return _FileHeader(page_size, pages, ENCODINGS.get(encoding, "utf-8"))


def _cause(error: Exception) -> str:
    return str(error).partition("\n")[0].rpartition(": ")[2]


def no_rows(columns: Sequence[str]) -> list[Ints]:
    return [np.empty(0, np.int64) for _ in columns]


def _as_numpy(values: pa.Array) -> Ints:
    # Arrow's own to_numpy would import pandas into every worker.
    return np.frombuffer(values.buffers()[1], np.int64, len(values), values.offset * 8)
