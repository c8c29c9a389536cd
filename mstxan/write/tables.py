"""The tables that users get, as DataFrames and as CSV files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mstxan.analysis.statistics import listed_markers, name_totals, rows_by_name, statistics
from mstxan.model.run import LAYERS, Run
from mstxan.model.table import Ints

STATISTICS_FILES = {
    "framework": "all_fwk_stats.csv",
    "cann": "all_cann_stats.csv",
    "device": "all_device_stats.csv",
}
_MEASURES = ("mean", "std", "min", "q1", "median", "q3", "max", "sum")


def mark_table(run: Run) -> pd.DataFrame:
    totals = name_totals(run)
    member = totals["member"].to_numpy()
    parents, domains, row = _places(run)
    columns: dict[str, Any] = {"Name": totals["name"].array}
    columns |= {f"{layer.title()}Duration(Us)": totals[layer].to_numpy() / 1000 for layer in LAYERS}
    columns |= {
        "Rank": run.members["rank"].to_numpy()[member],
        "StepId": totals["step"].to_numpy(),
        "Calls": totals["calls"].to_numpy(),
        "Parent": labels(parents, row),
        "Domain": labels(domains, row),
        "Role": labels(run.members["role"], member),
        "Host": labels(run.members["host"], member),
    }
    if "parent_cell" in run.totals:
        _, _, order, firsts = rows_by_name(run)
        columns["Parent"] = run.totals["parent_cell"].array.take(order[firsts])
    return pd.DataFrame(columns, copy=False)


def statistics_table(run: Run, layer: str) -> pd.DataFrame:
    table = statistics(run, layer)
    columns: dict[str, Any] = {"Name": table["name"].array, "Count": table["count"].to_numpy()}
    columns |= {f"{key.title()}(Us)": np.rint(table[key].to_numpy()) / 1000 for key in _MEASURES}
    columns |= {"StepId": table["step"], "MinRank": table["min_rank"], "MaxRank": table["max_rank"]}
    return pd.DataFrame(columns, copy=False)


def step_table(run: Run) -> pd.DataFrame:
    steps = run.steps.take(np.lexsort((run.steps["step"], run.steps["member"])))
    member = steps["member"].to_numpy(np.int64)
    return pd.DataFrame(
        {
            "Rank": run.members["rank"].to_numpy()[member],
            "StepId": steps["step"].to_numpy(),
            "Duration(Us)": steps["duration"].to_numpy() / 1000,
            "Role": labels(run.members["role"], member),
            "Stage": optional(run.members["stage"].to_numpy()[member]),
            "Host": labels(run.members["host"], member),
            "DeviceId": optional(run.members["device"].to_numpy()[member]),
        }
    )


def span_table(run: Run, spans: pd.DataFrame) -> pd.DataFrame:
    member, marker = spans["member"].to_numpy(), spans["marker"].to_numpy()
    columns: dict[str, Any] = {"Name": labels(run.markers["name"], marker)}
    columns |= {f"{layer.title()}Duration(Us)": spans[layer].to_numpy() / 1000 for layer in LAYERS}
    columns |= {
        "Rank": run.members["rank"].to_numpy()[member],
        "StepId": spans["step"].to_numpy(),
        "Parent": labels(_chains(run), marker),
        "Domain": labels(run.markers["domain"], marker),
        "Role": labels(run.members["role"], member),
        "Host": labels(run.members["host"], member),
        "Thread": spans["thread"].to_numpy() & 0xFFFFFFFF,
        "Message": spans["message"].cat.remove_unused_categories().array,
        "NestedInItself": spans["repeat"].to_numpy(),
    }
    for layer in LAYERS:
        columns |= {
            f"{layer.title()}{end.title()}(Ns)": optional(spans[f"{layer}_{end}"].to_numpy())
            for end in ("start", "end")
        }
    return pd.DataFrame(columns, copy=False)


def write_parquet(table: pd.DataFrame, path: Path) -> None:
    import pyarrow.parquet

    columns = pa.Table.from_pandas(table, preserve_index=False)
    # Plain text columns, and pandas' own note on types, without which blanks turn timestamps into floats.
    fields = [
        field.with_type(pa.string()) if pa.types.is_dictionary(field.type) else field
        for field in columns.schema
    ]
    with path.open("wb") as file:
        pyarrow.parquet.write_table(columns.cast(pa.schema(fields, columns.schema.metadata)), file)


def labels(texts: pd.Series | list[str], rows: Ints) -> pd.Categorical:
    codes, distinct = pd.factorize(np.asarray(texts, object))
    return pd.Categorical.from_codes(codes.astype(np.int32)[rows], pd.Index(distinct, dtype=object))


def optional(numbers: Ints) -> pd.arrays.IntegerArray:
    return pd.arrays.IntegerArray(numbers.astype(np.int64), numbers < 0)


def _chains(run: Run) -> list[str]:
    """For each marker, the listed names that enclose it: `outer::inner`."""
    names, listed = run.markers["name"].tolist(), listed_markers(run)
    chains: list[str] = []
    for parent in run.markers["parent"].tolist():
        if parent < 0:
            chains.append("")
        elif not listed[parent]:
            chains.append(chains[parent])
        elif not chains[parent] or names[parent].startswith(f"{chains[parent]}::"):
            chains.append(names[parent])
        else:
            chains.append(f"{chains[parent]}::{names[parent]}")
    return chains


def _places(run: Run) -> tuple[list[str], list[str], Ints]:
    """Parent cells, Domain cells, and which of them each row of `name_totals` takes."""
    parents, domains = _chains(run), run.markers["domain"].tolist()
    row = name_totals(run)["marker"].to_numpy(np.int64, copy=True)
    if len(mixed := np.flatnonzero(row < 0)):
        _, _, order, firsts = rows_by_name(run)
        marker, ends = run.totals["marker"].to_numpy()[order], np.append(firsts[1:], len(order))
        cost = np.bincount(run.totals["marker"], np.nan_to_num(run.totals[list(LAYERS)].max(axis=1)))
        # Rows with the same set of markers share a cell, and random weights tell the sets apart.
        weights = np.random.default_rng(0).integers(2**62, size=len(parents))
        _, examples, kind = np.unique(np.add.reduceat(weights[marker], firsts)[mixed], True, True)
        row[mixed] = len(parents) + kind
        for example in mixed[examples]:
            markers = sorted(
                set(marker[firsts[example] : ends[example]]), key=lambda m: (-cost[m], parents[m])
            )
            parents.append(" | ".join(dict.fromkeys(parents[m] for m in markers if parents[m])))
            domains.append(domains[markers[0]])
    return parents, domains, row
