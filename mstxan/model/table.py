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
        arrays = {name: np.asarray(values, np.int64) for name, values in columns.items()}
        size = next((len(array) for array in arrays.values() if array.ndim), 0)
        for name in cls.__dataclass_fields__:
            if name not in arrays or not arrays[name].ndim:
                arrays[name] = np.full(size, arrays.get(name, MISSING), np.int64)
        return cls(**arrays)

    @classmethod
    def concat(cls: type[T], tables: Sequence[T]) -> T:
        if not tables:
            return cls.of()
        return cls(**{name: np.concatenate([vars(t)[name] for t in tables]) for name in vars(tables[0])})

    def take(self: T, rows: NDArray[Any] | slice) -> T:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))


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


def encodable(text: str) -> str:
    """The text with undecodable bytes spelled out, as surrogates cannot be written to any file."""
    if text.isascii():
        return text
    try:
        return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    except UnicodeEncodeError:
        return text.encode("utf-8", "backslashreplace").decode()
