"""The part of the breakdown's Communication that was waiting. A wait hidden under compute costs nothing."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mstxan.analysis.matching.arrays import ROWS_PER_BATCH, sums_by_key
from mstxan.model.breakdown import Basis
from mstxan.model.table import Floats

LEAST_JUDGED_SHARE = 0.9
"""A sum of waits is given if the calls whose wait is known hold this share of the time."""


def exposed_waiting(calls: pd.DataFrame, wait: Floats) -> Floats:
    """For each call. It waits first and transfers last, so what blocks the rank is its transfer first."""
    waiting = np.empty(len(calls))
    columns = [calls[name].to_numpy() for name in ("start", "end", "exposed", "blocked")]
    for first in range(0, len(calls), ROWS_PER_BATCH):
        batch = slice(first, first + ROWS_PER_BATCH)
        start, end, exposed, blocked = (column[batch] for column in columns)
        before_blocking = (end - start - blocked).clip(min=1)
        while_blocked = (wait[batch] - (end - start - blocked)).clip(min=0)
        # The rest of its exposure lies in gaps between kernels, anywhere before the rank stood still.
        in_gaps = (exposed - blocked).clip(min=0) * np.minimum(wait[batch] / before_blocking, 1)
        share = (while_blocked + in_gaps) / np.maximum(exposed, blocked).clip(min=1)
        waiting[batch] = exposed * share.clip(max=1)
    return waiting


def with_waiting(table: pd.DataFrame, calls: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """A table of parts, with the calls' waiting added up by its keys. Blank where too much is unknown."""
    communication = table["communication"].to_numpy(float)
    rows = np.flatnonzero(communication > 0)
    wanted = [table[key].to_numpy()[rows] for key in keys]
    call_keys = [calls[key].to_numpy() for key in keys]
    call_waiting, call_exposed = calls["waiting"].to_numpy(), calls["exposed"].to_numpy()

    sums = np.zeros((2, len(table)))
    for first in range(0, len(calls), ROWS_PER_BATCH):
        known = first + np.flatnonzero(~np.isnan(call_waiting[first : first + ROWS_PER_BATCH]))
        known_keys = [column[known] for column in call_keys]
        sums[:, rows] += sums_by_key(wanted, known_keys, call_waiting[known], call_exposed[known])
    waiting, judged = sums
    is_known = judged >= LEAST_JUDGED_SHARE * communication
    return table.assign(waiting=np.where(is_known, np.minimum(waiting, communication), np.nan))


def without_calls(breakdown: pd.DataFrame) -> pd.DataFrame:
    """A capture with kernels would have had the calls too, so where it shows none, nobody waited."""
    none_ran = (breakdown["basis"] == Basis.KERNELS) & (breakdown["communication"] == 0)
    return breakdown.assign(waiting=breakdown["waiting"].mask(none_ran, 0.0))
