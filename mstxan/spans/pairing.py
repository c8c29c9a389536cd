"""Pairing `X_start` and `X_stop` marks."""

from __future__ import annotations

import numpy as np

from mstxan.model.table import Ints, Strings
from mstxan.spans.table import Spans, per_text


def pair_marks(strings: Strings, marks: Spans) -> tuple[Ints, Ints, Ints]:
    """The rows of the starts, the rows of their stops, and each pair's `X`: per thread, innermost first."""
    direction = per_text(strings, marks.message, _direction)
    rows = np.flatnonzero(direction)
    base = per_text(strings, marks.message[rows], lambda text: strings.code(text.rpartition("_")[0]))
    order = np.lexsort((marks.start[rows], base, marks.thread[rows]))
    rows, base = rows[order], base[order]
    opens = direction[rows] == 1
    # A start and its stop cross the same level of the running count, one after the other.
    level = np.cumsum(direction[rows]) + ~opens
    order = np.lexsort((level, base, marks.thread[rows]))
    rows, base, opens, level = rows[order], base[order], opens[order], level[order]
    thread = marks.thread[rows]
    alike = (base[:-1] == base[1:]) & (thread[:-1] == thread[1:]) & (level[:-1] == level[1:])
    starts = np.flatnonzero(opens[:-1] & ~opens[1:] & alike)
    return rows[starts], rows[starts + 1], base[starts]


def _direction(text: str) -> int:
    base, _, suffix = text.rpartition("_")
    return {"start": 1, "stop": -1}.get(suffix, 0) if base else 0
