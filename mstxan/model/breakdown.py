"""The vocabulary of the breakdown, and the columns of the tables that hold it.

`Run` describes each table. Durations are float64 ns, NaN if unmeasured; moments are int64 ns on the
member's own clock. `mstxan --help` imports this module, so numpy and pandas are loaded late.
"""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING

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


_STEP_KEY = {"member": "int32", "step": "int64"}
_PART_TIMES = dict.fromkeys(PARTS, "float64")
COLUMNS: dict[str, dict[str, str]] = {
    "breakdown": {
        **_STEP_KEY,
        "start": "int64",
        "duration": "float64",
        **_PART_TIMES,
        "overlapped": "float64",
        "waiting": "float64",
        "launch_wait": "float64",
        "launching": "float64",
        "highest_mhz": "float32",
        "mean_mhz": "float32",
        "lowest_mhz": "float32",
        "basis": "int8",
    },
    "self_times": {**_STEP_KEY, "marker": "int32", **_PART_TIMES, "waiting": "float64"},
    "segments": {
        **_STEP_KEY,
        "marker": "int32",
        "span": "int32",
        "state": "int8",
        "start": "int64",
        "end": "int64",
        "compute": "float32",
    },
    "calls": {
        **_STEP_KEY,
        "marker": "int32",
        "ready": "int64",
        "start": "int64",
        "end": "int64",
        "operation": "int8",
        "group": "int64",
        "sequence": "int32",
        "bytes": "int64",
        "peer": "int32",
        "transit": "float32",
        "late_peer": "int32",
        "worker": "int32",
        "exposed": "float64",
        "blocked": "float64",
        "call_group": "int32",
        "peer_rank": "int32",
        "wait": "float64",
        "transfer": "float64",
        "waiting": "float64",
        "last_rank": "int32",
    },
    "matches": {"match": "int32", "call": "int32", "waits": "bool", "complete": "bool"},
    "call_groups": {
        "role": "object",
        "replica": "int64",
        "name": "object",
        "label": "object",
        "size": "int64",
        "captured": "int64",
        "ranks": "object",
        "absent": "object",
    },
    "operators": {
        **_STEP_KEY,
        "marker": "int32",
        "operator": "object",
        "framework_operator": "object",
        "calls": "int64",
        "time": "float64",
    },
    "kernels": {
        **_STEP_KEY,
        "operator": "object",
        "framework_operator": "object",
        "is_copy": "bool",
        "stream": "int64",
        "start": "int64",
        "end": "int64",
    },
    "idle_calls": {
        **_STEP_KEY,
        "activity": "int8",
        "call": "object",
        "time": "float64",
        "host_time": "float64",
    },
}
CATEGORIES = {"operators": ("operator", "framework_operator"), "idle_calls": ("call",)}
"""These columns repeat a few texts in every step, so a run holds them as sorted categories."""


def with_plain_texts(table: pd.DataFrame) -> pd.DataFrame:
    """Without categories, which surprise in `groupby` and in comparisons."""
    return table.astype(dict.fromkeys(table.select_dtypes("category").columns, str))


def empty_table(name: str) -> pd.DataFrame:
    import numpy as np
    import pandas as pd

    return pd.DataFrame({column: np.empty(0, dtype) for column, dtype in COLUMNS[name].items()})


def completed(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """With every column of that table, in order. One that was absent is unknown: NaN or -1."""
    import numpy as np
    import pandas as pd

    columns: dict[str, object] = {}
    for column, dtype in COLUMNS[name].items():
        unknown = np.nan if dtype.startswith("float") else -1
        if column in table:
            # As numpy objects, millions of texts would be converted there and back.
            columns[column] = table[column].array
        elif name == "calls":
            # Matching replaces these, so millions of rows need no memory for them until then.
            columns[column] = np.broadcast_to(np.array(unknown, dtype), len(table))
        else:
            columns[column] = np.full(len(table), unknown, dtype)
    return pd.DataFrame(columns, copy=False)
