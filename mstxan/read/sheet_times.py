"""What a spreadsheet does to timestamps in epoch microseconds, which have 16 digits before the point."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mstxan.model.table import Ints, Mask
from mstxan.read.sheet_numbers import as_mask

EXCEL_STEP_NS = 10_000
"""Excel keeps 15 digits, which at today's epoch is 10 µs."""


def shortened(cells: pa.Array) -> Mask:
    """Which timestamps are in scientific notation, without all their digits."""
    return as_mask(pc.match_substring_regex(cells, r"^\d(\.\d{0,13})?e\+?1[5-9]$"))


def rounding_step(written: pa.Array, times: Ints) -> int:
    """The ns to which a spreadsheet rounded a column of timestamps; 1 if it did not."""
    written = written.filter(pa.array(times >= 10**17))
    # The exporter ends each time with a tab so that Excel takes it for text and leaves it alone.
    if not len(written) or pc.any(pc.ends_with(written, "\t")).as_py():
        return 1
    mantissas = pc.extract_regex(written, r"(?P<digits>\d[.,]?\d*)[eE]")
    if not mantissas.null_count:
        decimals = max(pc.max(pc.utf8_length(mantissas.field(0))).as_py() - 2, 0)
        return int(10 ** (18 - decimals)) if decimals <= 16 else 1
    common = str(np.gcd.reduce(times[times >= 10**17]))
    step: int = 10 ** (len(common) - len(common.rstrip("0")))
    has_decimals = pc.any(pc.match_substring_regex(written, r"[.,]\d{3}\D*$")).as_py()
    return min(step, EXCEL_STEP_NS) if step >= (EXCEL_STEP_NS if has_decimals else 100) else 1
