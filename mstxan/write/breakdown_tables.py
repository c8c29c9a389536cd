"""breakdown.csv and operators.csv."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from mstxan.analysis.time_shares import operator_times
from mstxan.model.breakdown import PARTS, Basis
from mstxan.model.run import Run
from mstxan.write.tables import labels, optional


def breakdown_table(run: Run) -> pd.DataFrame:
    steps = run.breakdown.take(np.lexsort((run.breakdown["step"], run.breakdown["member"])))
    member = steps["member"].to_numpy(np.int64)
    columns: dict[str, Any] = {
        "Rank": run.members["rank"].to_numpy()[member],
        "StepId": steps["step"].to_numpy(),
        "Role": labels(run.members["role"], member),
        "Step(Us)": _microseconds(steps["duration"]),
    }
    columns |= {
        f"{name.title()}(Us)": _microseconds(steps[name]) for name in (*PARTS, "overlapped", "waiting")
    }
    columns["Basis"] = labels([basis.name.lower() for basis in Basis], steps["basis"].to_numpy(np.int64))
    return pd.DataFrame(columns)


def operator_table(run: Run) -> pd.DataFrame:
    operators = operator_times(run)
    return pd.DataFrame(
        {
            "Operator": operators["operator"].astype("category"),
            "Marker": operators["marker"].astype("category"),
            "Role": operators["role"].astype("category"),
            "Calls": operators["calls"].to_numpy(np.int64),
            "Total(Us)": _microseconds(operators["total"]),
            "Mean(Us)": _microseconds(operators["mean"]),
            "Share(%)": 100 * operators["share"].to_numpy(float),
            "SlowestRank": optional(operators["slowest_rank"].to_numpy(np.int64)),
            "SlowestMean(Us)": _microseconds(operators["slowest"]),
            "FrameworkOperator": operators["framework_operator"].astype("category"),
            "MeanCalls": operators["mean_calls"].to_numpy(float),
        }
    )


def _microseconds(nanoseconds: pd.Series) -> Any:
    return np.rint(nanoseconds.to_numpy(float)) / 1000
