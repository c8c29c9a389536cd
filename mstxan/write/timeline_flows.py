"""The arrows of timeline.json, which join the slices of one call on several ranks."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mstxan.model.calls import Operation
from mstxan.model.run import Run
from mstxan.model.table import Ints


def flows(run: Run, slices: pd.DataFrame, slice_of_call: Ints) -> pd.DataFrame:
    """Two rows for each arrow, the tail first: flow, is_head, member, track, moment.

    An arrow leaves a send for its receive, and a collective's last member for each of the others.
    `slices` are on one clock, and have their `track`.
    """
    matches = run.matches[slice_of_call[run.matches["call"].to_numpy()] >= 0]
    match, call = matches["match"].to_numpy(), matches["call"].to_numpy()
    start, end = slices["start"].to_numpy(), slices["end"].to_numpy()
    row = slice_of_call[call]

    rank = run.members["rank"].to_numpy()[run.calls["member"].to_numpy()[call]]
    came_last = run.calls["last_rank"].to_numpy()[call] == rank
    is_send = run.calls["operation"].to_numpy()[call] == Operation.SEND
    order = np.lexsort((-start[row], ~came_last, ~is_send, match))
    match, row = match[order], row[order]
    source = row[match.searchsorted(match)]
    tail, head = source[source != row], row[source != row]

    # A viewer drops an arrow whose head comes before its tail, as when a broadcast's root has already left.
    is_backwards = start[tail] >= end[head]
    tail, head = np.where(is_backwards, head, tail), np.where(is_backwards, tail, head)
    # A moment just inside a slice cannot be taken for the end of the one before it.
    leaves = np.minimum(start[tail] + 1, end[tail])
    arrives = np.minimum(np.maximum(start[head] + 1, leaves), end[head])
    ends = np.column_stack([tail, head]).ravel()
    return pd.DataFrame(
        {
            "flow": np.arange(len(ends)) // 2 + 1,
            "is_head": np.arange(len(ends)) % 2 == 1,
            "member": slices["member"].to_numpy()[ends],
            "track": slices["track"].to_numpy()[ends],
            "moment": np.column_stack([leaves, arrives]).ravel(),
        }
    )
