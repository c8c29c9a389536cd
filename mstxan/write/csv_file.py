"""DataFrames as CSV that Excel opens safely, built column by column."""

from __future__ import annotations

import codecs
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mstxan.model.formula_guard import guarded

_ROWS_PER_CHUNK = 100_000


def write_csv(table: pd.DataFrame, path: Path, *, plain: bool = False) -> None:
    """Floats get three decimals, missing values stay blank, and text is never taken for a formula.

    A `plain` file, for scripts, has no byte-order mark and unrounded floats.
    """
    columns = [_Column(table[name], rounded=not plain) for name in table]
    with path.open("wb") as file:
        file.write(b"" if plain else codecs.BOM_UTF8)
        file.write(",".join(_cells(table.columns)).encode() + b"\n")
        for start in range(0, len(table), _ROWS_PER_CHUNK):
            cells = [column.cells(slice(start, start + _ROWS_PER_CHUNK)) for column in columns]
            rows = pc.binary_join_element_wise(*cells, ",", null_handling="replace")
            text = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\n")
            file.write(text[0].as_buffer())
            file.write(b"\n")


class _Column:
    def __init__(self, values: pd.Series, rounded: bool) -> None:
        self._rounded = rounded
        self._labels = None
        if pd.api.types.is_numeric_dtype(values):
            self._values = pa.array(values, from_pandas=True)
        else:
            coded = values.astype("category").cat
            self._labels = pa.array(_cells(coded.categories), pa.string())
            self._values = pa.array(coded.codes.to_numpy(), mask=coded.codes.to_numpy() < 0)

    def cells(self, rows: slice) -> pa.Array:
        values = self._values[rows]
        if self._labels is not None:
            return self._labels.take(values)
        if self._rounded and pa.types.is_floating(values.type):
            return _three_decimals(values)
        return values.cast(pa.string())


def _three_decimals(values: pa.Array) -> pa.Array:
    scaled = np.rint(values.to_numpy(zero_copy_only=False) * 1000)
    thousandths = pa.array(np.nan_to_num(scaled, posinf=0, neginf=0), mask=~np.isfinite(scaled))
    whole = thousandths.cast(pa.int64(), safe=False).cast(pa.decimal128(22, 0))
    return whole.view(pa.decimal128(22, 3)).cast(pa.string())


def _cells(texts: Iterable[object]) -> list[str]:
    cells = []
    for cell in (guarded(str(text)) for text in texts):
        needs_quotes = any(special in cell for special in ',"\n\r;\t')
        cells.append('"' + cell.replace('"', '""') + '"' if needs_quotes else cell)
    return cells
