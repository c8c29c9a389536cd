"""The columns of `collectives.csv`, for the code that writes it and the code that reads it back."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

FILE_NAME = "collectives.csv"
TEXTS = {"role": "Role", "group": "Group", "label": "Label", "ranks": "Ranks", "operation": "Operation"}
COUNTS = {
    "size": "Size(Bytes)",
    "members": "Members",
    "captured": "Captured",
    "calls": "Calls",
    "bytes": "Bytes",
}
TIMES = {
    "total": "Total(Us)",
    "transfer": "Transfer(Us)",
    "waiting": "Waiting(Us)",
    "exposed": "Exposed(Us)",
    "exposed_waiting": "ExposedWaiting(Us)",
}
"""In ns within the program."""
RATES = {"bus_bandwidth": "BusBandwidth(GB/s)", "last_percent": "LastShare(%)"}
LAST_RANK = {"last_rank": "LastRank"}
HEADINGS = TEXTS | COUNTS | TIMES | {"bus_bandwidth": RATES["bus_bandwidth"]} | LAST_RANK | RATES
WHOLE_NUMBERS = COUNTS | LAST_RANK


def typed(table: pd.DataFrame) -> pd.DataFrame:
    """With every column in order and of its type. An unknown number is NaN or NA."""
    types = dict.fromkeys(HEADINGS, "float64") | dict.fromkeys(WHOLE_NUMBERS, "Int64")
    return table.reindex(columns=list(HEADINGS)).astype(types | dict.fromkeys(TEXTS, "object"))
