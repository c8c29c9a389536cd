"""DataFrames as CSV that Excel opens safely, built column by column."""

from __future__ import annotations

import codecs
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mstxan.model.formula_guard import guarded

_ROWS_PER_CHUNK = 30_000
_NEED_QUOTES = ',"\n\r;\t'
"""With the semicolon and the tab, which are delimiters to Excel in some countries."""
_DECIMALS = 3
_DECIMAL_DIGITS = 22
"""Room for any int64, with its decimals."""


def write_csv(table: pd.DataFrame, path: Path, *, plain: bool = False) -> None:
    """Floats get three decimals, missing values stay blank, and text is never taken for a formula.

    A `plain` file, for scripts, has no byte-order mark and unrounded floats.
    """
    _CsvTable(table, plain).write(path)


@contextmanager
def writing_csvs(tables: Iterable[tuple[Path, pd.DataFrame]]) -> Iterator[None]:
    """Write these files beside the work in the context. Arrow releases the GIL, so that uses another core."""
    thread = ThreadPoolExecutor(max_workers=1)
    try:
        # pandas is not safe across threads, so the other thread gets only Arrow's arrays.
        writes = [thread.submit(_CsvTable(table, plain=False).write, path) for path, table in tables]
        yield
        for write in writes:
            write.result()
    finally:
        thread.shutdown(cancel_futures=True)


class _CsvTable:
    def __init__(self, table: pd.DataFrame, plain: bool) -> None:
        self._columns = [_Column(table[name], rounded=not plain) for name in table]
        self._length = len(table)
        header = ",".join(_text_cell(name) for name in table.columns)
        # Without the byte-order mark, Excel takes UTF-8 for the local code page.
        self._header = (b"" if plain else codecs.BOM_UTF8) + header.encode() + b"\n"

    def write(self, path: Path) -> None:
        with path.open("wb") as file:
            file.write(self._header)
            for start in range(0, self._length, _ROWS_PER_CHUNK):
                rows = slice(start, start + _ROWS_PER_CHUNK)
                file.write(_joined_lines([column.cells(rows) for column in self._columns]))
                file.write(b"\n")
        if self._length > _ROWS_PER_CHUNK:
            # Arrow would keep the memory, which nothing else here can use.
            pa.default_memory_pool().release_unused()


class _Column:
    """Numbers, or codes of texts, so that each distinct text is guarded and quoted only once."""

    def __init__(self, values: pd.Series, rounded: bool) -> None:
        self._rounded = rounded
        self._texts = None
        if pd.api.types.is_numeric_dtype(values):
            self._values = pa.array(values, from_pandas=True)
        else:
            codes, texts = _coded(values)
            self._texts = pa.array([_text_cell(text) for text in texts], pa.string())
            self._values = pa.array(codes, mask=codes < 0)

    def cells(self, rows: slice) -> pa.Array:
        values = self._values[rows]
        if self._texts is not None:
            return self._texts.take(values)
        if self._rounded and pa.types.is_floating(values.type):
            return _with_fixed_decimals(values)
        return values.cast(pa.string())


def _coded(values: pd.Series) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each value's place among the distinct ones, or -1 if it is missing; and those."""
    if isinstance(values.array, pd.Categorical):
        return values.array.codes, values.array.categories.to_numpy(object)
    return pd.factorize(values.to_numpy(object))


def _joined_lines(columns: list[pa.Array]) -> pa.Buffer:
    """The rows as CSV, with no line break after the last. A null cell is left blank."""
    lines = pc.binary_join_element_wise(*columns, ",", null_handling="replace")
    all_in_one_list = pa.ListArray.from_arrays([0, len(lines)], lines)
    return pc.binary_join(all_in_one_list, "\n")[0].as_buffer()


def _with_fixed_decimals(values: pa.Array) -> pa.Array:
    """Arrow has no number formats, but it writes a decimal with all its places. NaN and infinity are null."""
    scaled = np.rint(values.to_numpy(zero_copy_only=False) * 10**_DECIMALS)
    is_finite = np.isfinite(scaled)
    integers = pa.array(np.where(is_finite, scaled, 0), mask=~is_finite).cast(pa.int64(), safe=False)
    # A decimal is stored as an integer, so viewing it with more places divides it.
    without_places = integers.cast(pa.decimal128(_DECIMAL_DIGITS, 0))
    return without_places.view(pa.decimal128(_DECIMAL_DIGITS, _DECIMALS)).cast(pa.string())


def _text_cell(text: object) -> str:
    cell = guarded(str(text))
    if any(special in cell for special in _NEED_QUOTES):
        return '"' + cell.replace('"', '""') + '"'
    return cell
