"""Totals per name, and their statistics over ranks. Durations are in ns."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
import pandas as pd

from mstxan.analysis.memo import once_per_run
from mstxan.model.intervals import run_starts
from mstxan.model.run import LAYERS, Run
from mstxan.model.table import Floats, Ints, Mask


def listed_markers(run: Run) -> Mask:
    """By marker: false for those that only the breakdown draws on."""
    if "listed" not in run.markers:
        return np.ones(len(run.markers), bool)
    return run.markers["listed"].to_numpy(bool)


def rows_by_name(run: Run) -> tuple[pd.Index, Ints, Ints, Ints]:
    """The sorted names, each marker's code, an order of the totals, and where each new row starts in it."""
    totals = run.totals
    marker = totals["marker"].to_numpy()
    all_names = run.markers["name"].to_numpy(object)
    names = pd.Index(sorted(set(all_names[np.bincount(marker, minlength=len(all_names)) > 0])), dtype=object)
    codes = names.get_indexer(pd.Index(all_names, dtype=object)).astype(np.int64)
    step, steps = pd.factorize(totals["step"].to_numpy(), sort=True)
    key = (codes[marker] * len(run.members) + totals["member"].to_numpy()) * len(steps) + step
    order = np.argsort(key, kind="stable")
    return names, codes, order, run_starts(key[order])


@once_per_run
def name_totals(run: Run) -> pd.DataFrame:
    """A row per name, member and step, in that order: name, member, step, calls and each layer.

    `marker` is the row's marker, or -1 if it adds up several: one name under different parents.
    """
    names, codes, order, firsts = rows_by_name(run)
    marker = run.totals["marker"].to_numpy()[order]
    columns: dict[str, Any] = {"name": pd.Categorical.from_codes(codes[marker[firsts]], names)}
    columns |= {key: run.totals[key].to_numpy()[order[firsts]] for key in ("member", "step")}
    for key in ("calls", *LAYERS):
        values = run.totals[key].to_numpy()[order]
        columns[key] = (
            values if len(firsts) == len(order) else np.add.reduceat(values, firsts, dtype=values.dtype)
        )
    lowest = np.minimum.reduceat(marker, firsts)
    columns["marker"] = np.where(lowest == np.maximum.reduceat(marker, firsts), lowest, -1)
    return pd.DataFrame(columns, copy=False)


@once_per_run
def statistics(run: Run, layer: str) -> pd.DataFrame:
    """A row per step and name that has the layer; within a step by sum, descending."""
    totals = name_totals(run)
    step, steps = pd.factorize(totals["step"].to_numpy(), sort=True)
    measured = np.flatnonzero(totals[layer].notna())
    group = totals["name"].cat.codes.to_numpy(np.int64)[measured] * len(steps) + step[measured]
    values = totals[layer].to_numpy()[measured]
    # Complex numbers sort by both parts at once, and the stable sort leaves ties in rank order.
    order = np.argsort(group + 1j * values, kind="stable")
    group, values, rows = group[order], values[order], measured[order]
    first = run_starts(group)
    count = np.diff(first, append=len(group))
    total = np.add.reduceat(values, first)
    mean, highest = total / count, values[first + count - 1]
    squares = np.add.reduceat((values - np.repeat(mean, count)) ** 2, first)
    below_highest = np.add.reduceat(values < np.repeat(highest, count), first, dtype=np.int64)
    rank_of, member = run.members["rank"].to_numpy(), totals["member"].to_numpy()

    def quantile(share: float) -> Floats:
        position = (count - 1) * share
        low, high = (
            values[first + np.floor(position).astype(int)],
            values[first + np.ceil(position).astype(int)],
        )
        return cast(Floats, low + (high - low) * (position % 1))

    table = pd.DataFrame(
        {
            "name": totals["name"].array.take(rows[first]),
            "step": steps[group[first] % len(steps)],
            "count": count,
            "mean": mean,
            "std": np.sqrt(squares / np.where(count > 1, count - 1, np.nan)),
            "min": values[first],
            "q1": quantile(0.25),
            "median": quantile(0.5),
            "q3": quantile(0.75),
            "max": highest,
            "sum": total,
            "min_rank": rank_of[member[rows[first]]],
            "max_rank": rank_of[member[rows[first + below_highest]]],
        }
    )
    return table.take(np.lexsort((-total, table["step"]))).reset_index(drop=True)
