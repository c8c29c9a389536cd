"""What else a full capture holds about each device: its peak memory and its AI Cores' clock."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mstxan.analysis.memo import once_per_run
from mstxan.model.run import Run
from mstxan.text import Message, numbers_text

_DROPPED_BELOW = 0.98
"""A reading this close to the job's highest is the same clock, measured a little differently."""
_BYTES_PER_GIB = 2**30
_MEASURES = ["peak_allocated", "peak_reserved", "highest_mhz", "mean_mhz", "lowest_mhz"]


@once_per_run
def device_health(run: Run) -> pd.DataFrame:
    """A row per member of which any of this is known, NaN where it is not.

    rank, role; peak_allocated and peak_reserved (bytes); highest_mhz; mean_mhz and lowest_mhz, while it
    worked; dropped (its clock fell below the highest of any rank).
    """
    if "devices" in run.saved:
        table = run.saved["devices"]
    elif _knows_nothing(run):
        table = run.members.iloc[:0].reindex(columns=["rank", "role", *_MEASURES])
    else:
        clocks = run.breakdown.groupby("member").agg(
            {"highest_mhz": "max", "mean_mhz": "mean", "lowest_mhz": "min"}
        )
        table = run.members.join(clocks).reindex(columns=["rank", "role", *_MEASURES])
        table = table.dropna(how="all", subset=_MEASURES)
    return table.assign(dropped=table["lowest_mhz"] < _DROPPED_BELOW * table["highest_mhz"].max())


def _knows_nothing(run: Run) -> bool:
    columns = (table[name] for table in (run.members, run.breakdown) for name in _MEASURES if name in table)
    return all(np.isnan(column.to_numpy(float)).all() for column in columns)


def peak_memory_message(run: Run) -> Message | None:
    """Of the rank with the highest peak."""
    table = device_health(run).dropna(subset=["peak_allocated"])
    if table.empty:
        return None
    fullest = table.sort_values("peak_allocated", ascending=False, kind="stable").iloc[0]
    values = {"rank": fullest["rank"], "allocated": _size_text(fullest["peak_allocated"])}
    if fullest["peak_reserved"] > 0:
        return Message("breakdown.memory", reserved=_size_text(fullest["peak_reserved"]), **values)
    return Message("breakdown.memory.allocated", **values)


def clock_drop_message(run: Run) -> Message | None:
    table = device_health(run)
    dropped = table[table["dropped"]]
    if dropped.empty:
        return None
    return Message(
        "breakdown.clock_drop",
        ranks=numbers_text(dropped["rank"].tolist()),
        lowest=dropped["lowest_mhz"].min(),
        mean=dropped["mean_mhz"].min(),
        usual=table["highest_mhz"].max(),
    )


def health_messages(run: Run) -> list[Message]:
    return [message for message in (peak_memory_message(run), clock_drop_message(run)) if message]


def _size_text(size: float) -> str:
    gibibytes = size / _BYTES_PER_GIB
    return f"{gibibytes:.2f} GiB" if gibibytes >= 1 else f"{gibibytes * 1024:.1f} MiB"
