"""What a spreadsheet does to timestamps in epoch microseconds, which have 16 digits before the point."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mstxan.model.table import Ints, Mask
from mstxan.read.sheets.number_formats import as_mask

EXCEL_STEP_NS = 10_000
"""Excel keeps 15 digits, which at today's epoch is 10 µs."""
_EPOCH_DIGITS = 19
"""Those of today's time in ns."""
_LEAST_EPOCH_TIME = 10**17
"""Smaller times count from something else, and have too few digits to be rounded."""
_FLOAT_DIGITS = 17
_FINEST_STEP_NS = 100
"""A few exact times can all end in one zero by chance."""


def shortened(cells: pa.Array) -> Mask:
    """Which timestamps are in scientific notation, without all their digits."""
    return as_mask(pc.match_substring_regex(cells, r"^\d(\.\d{0,13})?e\+?1[5-9]$"))


def rounding_step(written: pa.Array, times: Ints) -> int:
    """The ns to which a spreadsheet rounded a column of timestamps; 1 if it did not."""
    is_epoch_time = times >= _LEAST_EPOCH_TIME
    written = written.filter(pa.array(is_epoch_time))
    # The exporter ends each time with a tab so that Excel takes it for text and leaves it alone.
    if not len(written) or pc.any(pc.ends_with(written, "\t")).as_py():
        return 1

    mantissas = pc.extract_regex(written, r"(?P<digits>\d[.,]?\d*)[eE]")
    is_scientific = not mantissas.null_count
    if is_scientific:
        longest = pc.max(pc.utf8_length(mantissas.field(0))).as_py()
        digits = max(longest - 1, 1)  # One of its characters is the decimal mark.
        return int(10 ** (_EPOCH_DIGITS - digits)) if digits <= _FLOAT_DIGITS else 1

    # Otherwise the zeros that all the times end in tell.
    divisor = str(np.gcd.reduce(times[is_epoch_time]))
    step: int = 10 ** (len(divisor) - len(divisor.rstrip("0")))
    shows_nanoseconds = pc.any(pc.match_substring_regex(written, r"[.,]\d{3}\D*$")).as_py()
    finest_step = EXCEL_STEP_NS if shows_nanoseconds else _FINEST_STEP_NS
    return min(step, EXCEL_STEP_NS) if step >= finest_step else 1
