"""Some rows of a table, and their cells as texts, floats or exact integers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.csv

from mstxan.model.table import MISSING, Floats, Ints, Mask
from mstxan.read.sheets import number_formats


@dataclass
class Rows:
    lines: Ints
    """The line of the file on which each row starts."""
    cells: dict[str, pa.Array]
    """Strings, by the names asked for. Text is never null; numbers are plain, and null where blank."""
    open_ended: bool = False
    """The last row ends the file with no line break, so its last cell may have been cut."""
    written: dict[str, pa.Array] = field(default_factory=dict)
    """The number columns as the file spells them. Only a batch has these."""

    def __len__(self) -> int:
        return len(self.lines)

    def texts(self, name: str) -> list[str]:
        texts: list[str] = self.cells[name].to_pylist()
        return texts

    def coded(self, name: str, code: Callable[[str], int]) -> Ints:
        """`code` of each text, worked out once for each distinct one."""
        distinct = self.cells[name].dictionary_encode()
        codes = np.fromiter(map(code, distinct.dictionary.to_pylist()), np.int64)
        values: Ints = codes[distinct.indices.to_numpy()]
        return values

    def floats(self, name: str) -> Floats:
        """NaN where blank."""
        values: Floats = self.cells[name].cast(pa.float64()).to_numpy(zero_copy_only=False)
        return values

    def integers(self, name: str, *, places: int = 0, missing: int = MISSING) -> Ints:
        """The numbers times 10**places, rounded, and exact where a float would not be."""
        return number_formats.scaled(self.cells[name], places, missing)

    def where(self, keep: Mask) -> Rows:
        mask = pa.array(keep)
        keeps_last_row = bool(keep[-1:].any())
        return Rows(
            lines=self.lines[keep],
            cells={name: column.filter(mask) for name, column in self.cells.items()},
            open_ended=self.open_ended and keeps_last_row,
            written={name: column.filter(mask) for name, column in self.written.items()},
        )
