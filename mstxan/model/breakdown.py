"""The vocabulary of the breakdown, and the columns of the tables that hold it.

`Run` describes each table. Durations are float64 ns, NaN if unmeasured; moments are int64 ns on the
member's own clock.
"""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

PARTS = ("compute", "communication", "input", "idle", "other")
"""Each instant of a step goes to the first that fits, so they add up to the step."""
NO_MARKER = -1


class StepPart(IntEnum):
    """A place in PARTS."""

    COMPUTE = 0
    COMMUNICATION = 1
    INPUT = 2
    IDLE = 3
    OTHER = 4


class Basis(IntEnum):
    """The best evidence that a capture has. Its lower-case name is what users see."""

    KERNELS = 0
    COLLECTIVES = 1
    MARKERS = 2
    SUMMARY = 3


class State(IntEnum):
    """What a rank is doing in a segment."""

    WORK = 0
    """Its own work: a marker, an operator or kernels, with the idle time between them."""
    INPUT = 1
    GARBAGE_COLLECTION = 2
    BLOCKED = 3
    """Nothing but a collective, send or receive runs from here until such a call ends."""
    GAP = 4
    """Nothing at all was recorded. It may be work, or waiting at a barrier that left no record."""


class HostActivity(IntEnum):
    """What the host was in while its device was idle."""

    LAUNCHING = 0
    COMPILING = 1
    SYNCHRONISING = 2
    GARBAGE_COLLECTION = 3
    CHECKPOINT = 4
    PYTHON = 5
    QUEUED = 6
    """The next kernel was launched well before, so the host is not what holds it up."""
    COPYING = 7
    """The device was copying or setting memory."""


_STEP_KEY = {"member": np.int32, "step": np.int64}
_PART_TIMES = dict.fromkeys(PARTS, np.float64)
COLUMNS: dict[str, dict[str, type]] = {
    "breakdown": {
        **_STEP_KEY,
        "start": np.int64,
        "duration": np.float64,
        **_PART_TIMES,
        "overlapped": np.float64,
        "waiting": np.float64,
        "launch_wait": np.float64,
        "highest_mhz": np.float32,
        "mean_mhz": np.float32,
        "lowest_mhz": np.float32,
        "basis": np.int8,
    },
    "self_times": {**_STEP_KEY, "marker": np.int32, **_PART_TIMES, "waiting": np.float64},
    "segments": {
        **_STEP_KEY,
        "marker": np.int32,
        "span": np.int32,
        "state": np.int8,
        "start": np.int64,
        "end": np.int64,
        "compute": np.float32,
    },
    "calls": {
        **_STEP_KEY,
        "marker": np.int32,
        "ready": np.int64,
        "start": np.int64,
        "end": np.int64,
        "operation": np.int8,
        "group": np.int64,
        "sequence": np.int32,
        "bytes": np.int64,
        "peer": np.int32,
        "transit": np.float32,
        "late_peer": np.int32,
        "worker": np.int32,
        "exposed": np.float64,
        "blocked": np.float64,
        "call_group": np.int32,
        "peer_rank": np.int32,
        "wait": np.float64,
        "transfer": np.float64,
        "waiting": np.float64,
        "last_rank": np.int32,
    },
    "matches": {"match": np.int32, "call": np.int32, "waits": np.bool_, "complete": np.bool_},
    "call_groups": {
        "role": object,
        "replica": np.int64,
        "name": object,
        "label": object,
        "size": np.int64,
        "captured": np.int64,
        "ranks": object,
        "absent": object,
    },
    "operators": {
        **_STEP_KEY,
        "marker": np.int32,
        "operator": object,
        "framework_operator": object,
        "calls": np.int64,
        "time": np.float64,
    },
    "idle_calls": {
        **_STEP_KEY,
        "activity": np.int8,
        "call": object,
        "time": np.float64,
        "host_time": np.float64,
    },
}


def empty_table(name: str) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame({column: np.empty(0, dtype) for column, dtype in COLUMNS[name].items()})


def completed(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """With every column of that table, in order. One that was absent is unknown: NaN or -1."""
    import pandas as pd

    columns = {}
    for column, dtype in COLUMNS[name].items():
        unknown = np.nan if issubclass(dtype, np.floating) else -1
        columns[column] = table[column].to_numpy() if column in table else np.full(len(table), unknown, dtype)
    return pd.DataFrame(columns, copy=False)
