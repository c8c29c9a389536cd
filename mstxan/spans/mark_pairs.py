"""Pairing `X_start` and `X_stop` marks."""

from __future__ import annotations

import numpy as np

from mstxan.model.table import Ints, Strings
from mstxan.spans.span_table import Spans, per_text

_DEPTH_CHANGES = {"start": 1, "stop": -1}


def pair_marks(strings: Strings, marks: Spans) -> tuple[Ints, Ints, Ints]:
    """The rows of the starts, the rows of their stops, and each pair's `X`.

    Marks pair as brackets do, for each thread and `X` apart.
    """
    depth_change = per_text(strings, marks.message, _depth_change)
    rows = np.flatnonzero(depth_change)
    names = per_text(strings, marks.message[rows], lambda text: strings.code(text.rpartition("_")[0]))

    in_time = np.lexsort((marks.start[rows], names, marks.thread[rows]))
    rows, names = rows[in_time], names[in_time]
    threads = marks.thread[rows]
    is_start = depth_change[rows] == 1
    # A start counts at the depth that it enters and a stop at the depth that it leaves, so partners agree.
    depth_after = np.cumsum(depth_change[rows])
    depths = np.where(is_start, depth_after, depth_after + 1)

    # This sort is stable, so it puts each stop directly after its start.
    by_depth = np.lexsort((depths, names, threads))
    this, following = by_depth[:-1], by_depth[1:]
    is_pair = (
        is_start[this]
        & ~is_start[following]
        & (names[this] == names[following])
        & (threads[this] == threads[following])
        & (depths[this] == depths[following])
    )
    starts, stops = this[is_pair], following[is_pair]
    return rows[starts], rows[stops], names[starts]


def _depth_change(message: str) -> int:
    name, _, suffix = message.rpartition("_")
    return _DEPTH_CHANGES.get(suffix, 0) if name else 0
