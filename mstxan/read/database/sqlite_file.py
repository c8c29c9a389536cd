"""Reading columns from a SQLite file without locking it or writing anything beside it."""

from __future__ import annotations

import re
import shutil
import struct
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import adbc_driver_sqlite
import numpy as np
import pyarrow as pa
from adbc_driver_manager import AdbcConnection, AdbcStatement
from adbc_driver_manager import Error as DriverError

from mstxan.errors import MstxanError
from mstxan.model.table import MISSING, Ints
from mstxan.text import Message

MAGIC = b"SQLite format 3\0"
_HEADER_SIZE = 100
_WORD = re.compile(r"\w+")


class Database:
    """Table and column names come from this package; values enter SQL only as whole numbers."""

    def __init__(self, connection: AdbcConnection, interrupted: bool) -> None:
        self._connection = connection
        self.interrupted = interrupted
        """Whether a writer was in the middle of a transaction."""
        tables = self.texts("sqlite_master", ["name", "sql"], "type = 'table'")
        self._words = {name: set(_WORD.findall(definition)) for name, definition in tables}

    def has(self, table: str, column: str = "") -> bool:
        return table in self._words and (not column or column in self._words[table])

    def integers(self, table: str, columns: Sequence[str], where: str = "1") -> list[Ints]:
        """The columns as int64, with MISSING for NULL or an absent column. An absent table has no rows."""
        if not self.has(table):
            return [np.empty(0, np.int64) for _ in columns]
        # The driver infers each type from the first rows, so every value must already have it.
        selected = [
            f"ifnull(CAST({c} AS INTEGER), {MISSING})" if self.has(table, c) else str(MISSING)
            for c in columns
        ]
        return [_as_numpy(column) for column in self._query(table, selected, where).columns]

    def texts(self, table: str, columns: Sequence[str], where: str = "1") -> list[tuple[str, ...]]:
        """Rows of text. Bytes that are no UTF-8 become surrogates, so that cut messages can be rejoined."""
        if table != "sqlite_master" and not self.has(table):
            return []
        result = self._query(table, [f"CAST(ifnull({column}, '') AS BLOB)" for column in columns], where)
        decoded = [
            [(v or b"").decode("utf-8", "surrogateescape") for v in c.to_pylist()] for c in result.columns
        ]
        return list(zip(*decoded, strict=True))

    def _query(self, table: str, selected: Sequence[str], where: str) -> pa.Table:
        with AdbcStatement(self._connection) as statement:
            statement.set_options(**{"adbc.sqlite.query.batch_rows": "16384"})
            statement.set_sql_query(f"SELECT {', '.join(selected)} FROM {table} WHERE {where}")
            return pa.RecordBatchReader.from_stream(statement.execute_query()[0]).read_all()


def among(column: str, values: Ints | Sequence[int]) -> str:
    return f"{column} IN ({','.join(map(str, np.unique(values).tolist()))})"


@contextmanager
def open_database(path: Path) -> Iterator[Database]:
    with ExitStack() as stack:
        pending = [suffix for suffix in ("-wal", "-journal") if _holds_changes(Path(f"{path}{suffix}"))]
        _check_header(path, expect_whole=not pending)
        if pending:
            # Applying a log means writing, so do that to a copy.
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mstxan-"))) / "copy.db"
            for suffix in ("", *pending):
                shutil.copyfile(f"{path}{suffix}", f"{copy}{suffix}")
            uri = copy.as_uri()
        else:
            uri = f"{path.absolute().as_uri()}?mode=ro&immutable=1"
        try:
            database = stack.enter_context(adbc_driver_sqlite.connect(uri))
            yield Database(stack.enter_context(AdbcConnection(database)), "-journal" in pending)
        except (DriverError, pa.ArrowException, OSError) as error:
            cause = str(error).partition("\n")[0].rpartition(": ")[2]
            raise MstxanError(Message("read.database_damaged", cause=cause)) from None


def _holds_changes(log: Path) -> bool:
    try:
        with log.open("rb") as file:
            return any(file.read(28))
    except FileNotFoundError:
        return False


def _check_header(path: Path, expect_whole: bool) -> None:
    with path.open("rb") as file:
        header = file.read(_HEADER_SIZE)
    size = path.stat().st_size
    if not size:
        raise MstxanError(Message("read.empty"))
    if not MAGIC.startswith(header[: len(MAGIC)]):
        raise MstxanError(Message("read.not_sqlite"))
    if len(header) < _HEADER_SIZE:
        raise MstxanError(Message("read.database_cut", size=size))
    page_size, pages = struct.unpack_from(">H10xI", header, 16)
    # SQLite itself would read the missing end of a last page as zeros, without a word.
    if expect_whole and size < pages * (65_536 if page_size == 1 else page_size):
        raise MstxanError(Message("read.database_cut", size=size))


def _as_numpy(column: pa.ChunkedArray) -> Ints:
    # Arrow's own to_numpy would import pandas into every worker.
    chunks = [np.frombuffer(c.buffers()[1], np.int64, len(c), c.offset * 8) for c in column.chunks if len(c)]
    return np.concatenate(chunks) if chunks else np.empty(0, np.int64)
