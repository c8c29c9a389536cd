"""What is drawn in the timeline's rows.

A table of bars is in order of row and time, and a row's bars do not overlap. Its columns are row, start, end,
kind, marker, busy (the share with a kernel running; NaN if unknown) and peer (whom a wait was for, or the
other end of a message; MISSING if unknown).
"""

from __future__ import annotations

from enum import IntEnum

import numpy as np
import pandas as pd

from mstxan.model.breakdown import State
from mstxan.model.intervals import changes, innermost
from mstxan.model.table import MISSING, Ints, Mask

_LEAST_HIDDEN = 0.05
"""A call that blocks its rank for all but this share of its time is told well enough by the row itself."""


class BarKind(IntEnum):
    """As in `templates/report/timeline_data.js`."""

    WORK = 0
    INPUT = 1
    GARBAGE_COLLECTION = 2
    UNRECORDED = 3
    PRESUMED = 4
    """In a marker that was taken for waiting."""
    COMMUNICATION = 5
    """Waiting and transfer could not be told apart."""
    WAITING = 6
    TRANSFER = 7


_KIND_OF_STATE = {
    State.WORK: BarKind.WORK,
    State.INPUT: BarKind.INPUT,
    State.GARBAGE_COLLECTION: BarKind.GARBAGE_COLLECTION,
    State.BLOCKED: BarKind.COMMUNICATION,
    State.GAP: BarKind.UNRECORDED,
}


def own_bars(segments: pd.DataFrame, calls: pd.DataFrame, is_waiting_marker: Mask) -> pd.DataFrame:
    """What each rank did. `segments` have their `row`; `calls` are those of the same members, in any step."""
    member, row, span, state = (
        segments[name].to_numpy(np.int64) for name in ("member", "row", "span", "state")
    )
    start, end = segments["start"].to_numpy(), segments["end"].to_numpy()
    # Work in no marker stays cut where it issued a call, which is all that shows its micro-batches.
    is_first = changes(row, span, state) | (span < 0) | (state == State.BLOCKED)
    is_first[1:] |= start[1:] != end[:-1]
    firsts = np.flatnonzero(is_first)
    start, end = start[firsts], np.maximum.reduceat(end, firsts)
    compute = np.add.reduceat(segments["compute"].to_numpy(float), firsts)

    marker = segments["marker"].to_numpy(np.int64)[firsts]
    kind = np.array([_KIND_OF_STATE[code] for code in State])[state[firsts]]
    kind[(kind == BarKind.WORK) & np.isnan(compute) & is_waiting_marker[marker]] = BarKind.PRESUMED
    busy = np.where(kind == BarKind.WORK, compute / (end - start).clip(min=1), np.nan)
    columns = {"row": row[firsts], "start": start, "end": end, "kind": kind, "marker": marker}
    bars = pd.DataFrame({**columns, "busy": busy.clip(max=1), "peer": MISSING}, copy=False)

    blocking = calls[calls["blocked"] > 0]
    call_end = blocking["end"].to_numpy()
    blocked_from = call_end - blocking["blocked"].to_numpy(np.int64)
    blocked = np.flatnonzero(kind == BarKind.COMMUNICATION)
    call = np.full(len(bars), MISSING)
    call[blocked] = innermost(
        blocking["member"].to_numpy(np.int64),
        blocked_from,
        call_end - 1,
        member[firsts][blocked],
        start[blocked],
    )
    return _split_at_arrival(bars, blocking, call)


def hidden_bars(calls: pd.DataFrame) -> pd.DataFrame:
    """The calls that ran beside their rank's own work. `calls` have their `row`."""
    # A send that does not wait for its receiver may be left open long after its data has gone.
    active = (calls["wait"] + calls["transfer"]).fillna(calls["end"] - calls["start"])
    calls = calls.assign(end=calls["start"] + active.round().astype(np.int64))
    calls = calls[calls["blocked"].fillna(0) < (1 - _LEAST_HIDDEN) * active]
    # Of calls that overlap, the one that started first is drawn.
    earlier_end = calls.groupby("row")["end"].cummax().groupby(calls["row"]).shift(fill_value=0)
    calls = calls.assign(visible_from=np.maximum(calls["start"], earlier_end))
    calls = calls[calls["visible_from"] < calls["end"]].reset_index(drop=True)
    bars = calls[["row", "end", "marker"]].assign(
        start=calls["visible_from"], kind=BarKind.COMMUNICATION.value, busy=np.nan, peer=MISSING
    )
    return _split_at_arrival(bars, calls, np.arange(len(calls)))


def _split_at_arrival(bars: pd.DataFrame, calls: pd.DataFrame, call: Ints) -> pd.DataFrame:
    """Each bar of a call becomes a wait and a transfer. An empty wait stays, as a replay may lengthen it."""
    wait = np.append(calls["wait"].to_numpy(float), np.nan)[call]
    is_split = ~np.isnan(wait)
    counts = 1 + is_split
    waiting = (np.cumsum(counts) - counts)[is_split]
    transferring = waiting + 1
    rows = np.arange(len(bars)).repeat(counts)
    columns = {name: bars[name].to_numpy()[rows] for name in bars}

    own = calls.iloc[call[is_split]]
    arrival = own["start"].to_numpy() + wait[is_split].astype(np.int64)
    arrival = arrival.clip(columns["start"][waiting], columns["end"][waiting])
    columns["end"][waiting] = columns["start"][transferring] = arrival
    columns["kind"][waiting], columns["kind"][transferring] = BarKind.WAITING, BarKind.TRANSFER
    columns["peer"][waiting], columns["peer"][transferring] = own["last_rank"], own["peer_rank"]
    return pd.DataFrame(columns, copy=False)


def coarsened(bars: pd.DataFrame, grain: Ints) -> pd.DataFrame:
    """Bars that start within the same `grain` (by row) become one, as measured and as replayed.

    It takes after the bar at its middle, which favours neither long bars nor short ones.
    """
    if bars.empty:
        return bars
    row, start = bars["row"].to_numpy(), bars["start"].to_numpy()
    is_first = changes(row, start // grain[row], bars["fixed_start"].to_numpy() // grain[row])
    firsts = np.flatnonzero(is_first)
    lasts = np.append(firsts[1:], len(bars)) - 1
    middle = (start[firsts] + bars["end"].to_numpy()[lasts]) // 2
    has_begun = start <= middle[np.cumsum(is_first) - 1]
    at_middle = np.maximum.reduceat(np.where(has_begun, np.arange(len(bars)), 0), firsts)
    starts = {name: bars[name].to_numpy()[firsts] for name in ("start", "fixed_start")}
    ends = {name: bars[name].to_numpy()[lasts] for name in ("end", "fixed_end")}
    return bars.iloc[at_middle].assign(**starts, **ends).reset_index(drop=True)
