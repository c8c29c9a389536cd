"""Columns of int64 as a dataclass. Workers use these, not DataFrames, which cost too much per capture."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
T = TypeVar("T", bound="Table")

MISSING = -1
"""In any int64 column: not recorded."""


@dataclass
class Table:
    @classmethod
    def of(cls: type[T], **columns: ArrayLike) -> T:
        """A table from the given columns. A scalar fills its column; a column left out is MISSING."""
        if not columns:
            return cls(*[np.empty(0, np.int64)] * len(cls.__dataclass_fields__))
        given = {name: np.asarray(values, np.int64) for name, values in columns.items()}
        arrays = {name: values for name, values in given.items() if values.ndim}
        size = next(map(len, arrays.values()), 0)
        filled = {
            name: np.full(size, given.get(name, MISSING), np.int64)
            for name in cls.__dataclass_fields__
            if name not in arrays
        }
        return cls(**(given | filled))

    @classmethod
    def concat(cls: type[T], tables: Sequence[T]) -> T:
        if not tables:
            return cls.of()
        columns = {}
        for name in vars(tables[0]):
            columns[name] = np.concatenate([getattr(table, name) for table in tables])
        return cls(**columns)

    def take(self: T, rows: NDArray[Any] | slice) -> T:
        if not isinstance(rows, slice) and rows.dtype == bool:
            (rows,) = rows.nonzero()  # Otherwise each column would search the mask again.
        columns = {name: column[rows] for name, column in vars(self).items()}
        return type(self)(**columns)

    def __len__(self) -> int:
        first_column = next(iter(vars(self).values()))
        return len(first_column)


class Strings:
    """Numbers each distinct text, so that tables hold codes. Code 0 is the empty text."""

    def __init__(self) -> None:
        self.texts = [""]
        self._codes = {"": 0}

    def code(self, text: str) -> int:
        code = self._codes.setdefault(text, len(self.texts))
        if code == len(self.texts):
            self.texts.append(text)
        return code

    def codes(self, texts: Sequence[str]) -> Ints:
        return np.fromiter(map(self.code, texts), np.int64, len(texts))


def renumbered(codes: Ints) -> tuple[Ints, Ints]:
    """The distinct codes in order, and each row's place among them. Codes are small, so none is sorted."""
    is_used = np.bincount(codes) > 0
    return is_used.nonzero()[0], (is_used.cumsum() - 1)[codes]


def encodable(text: str) -> str:
    """The text with undecodable bytes spelled out, as surrogates cannot be written to any file."""
    if text.isascii():
        return text
    try:
        return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    except UnicodeEncodeError:
        # This surrogate stands for no byte. JSON can spell such a one, as in "\ud800".
        return text.encode("utf-8", "backslashreplace").decode()
