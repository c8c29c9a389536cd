"""Totals per name, and their statistics over ranks. Durations are in ns."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mstxan.analysis.matching.arrays import batches, stable_order
from mstxan.analysis.memo import once_per_run
from mstxan.model.intervals import changes, run_starts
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
    first_rows = order[firsts]
    has_sums = len(firsts) < len(order)

    def reduced(operation: np.ufunc, key: str) -> NDArray[Any]:
        values = run.totals[key].to_numpy()[order]
        return operation.reduceat(values, firsts, dtype=values.dtype) if has_sums else values

    marker = reduced(np.minimum, "marker")
    columns: dict[str, Any] = {"name": pd.Categorical.from_codes(codes[marker], names)}
    columns |= {key: run.totals[key].to_numpy()[first_rows] for key in ("member", "step")}
    columns |= {key: reduced(np.add, key) for key in ("calls", *LAYERS)}
    columns["marker"] = np.where(marker == reduced(np.maximum, "marker"), marker, -1)
    return pd.DataFrame(columns, copy=False)


@once_per_run
def statistics(run: Run, layer: str) -> pd.DataFrame:
    """A row per step and name that has the layer; within a step by sum, descending."""
    totals = name_totals(run)
    order, group = _rows_by_name_and_step(run)
    values = totals[layer].to_numpy()[order]
    is_measured = ~np.isnan(values)
    if not is_measured.all():
        order, group, values = order[is_measured], group[is_measured], values[is_measured]
    first = run_starts(group)
    count = np.diff(first, append=len(group))
    lowest_at, highest_at = _sort_each_group(values, first, count)
    total = np.add.reduceat(values, first)
    mean = total / count
    deviations = np.repeat(mean, count)
    deviations -= values
    squares = np.add.reduceat(np.square(deviations, out=deviations), first)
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
            "name": totals["name"].array.take(order[first]),
            "step": totals["step"].to_numpy()[order[first]],
            "count": count,
            "mean": mean,
            "std": np.sqrt(squares / np.where(count > 1, count - 1, np.nan)),
            "min": values[first],
            "q1": quantile(0.25),
            "median": quantile(0.5),
            "q3": quantile(0.75),
            "max": values[first + count - 1],
            "sum": total,
            "min_rank": rank_of[member[order[lowest_at]]],
            "max_rank": rank_of[member[order[highest_at]]],
        }
    )
    return table.take(np.lexsort((-total, table["step"]))).reset_index(drop=True)


@once_per_run
def _rows_by_name_and_step(run: Run) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The rows of `name_totals` by name, step and member, and a number for the name and step of each."""
    totals = name_totals(run)
    step, steps = pd.factorize(totals["step"].to_numpy(), sort=True)
    key = totals["name"].cat.codes.to_numpy(np.int64) * len(steps) + step
    order = stable_order(key)
    return order.astype(np.int32), np.cumsum(changes(key[order]), dtype=np.int32)


def _sort_each_group(values: Floats, first: Ints, count: Ints) -> tuple[Ints, Ints]:
    """Sorts in place, and returns where each group's first lowest and first highest value were before."""
    lowest_at, highest_at = first.copy(), first.copy()
    # Groups of one size are the rows of a matrix, which numpy sorts far faster than it sorts by two keys.
    for size in set(count.tolist()) - {1}:
        alike = np.flatnonzero(count == size)
        for batch in batches(count[alike]):
            groups = alike[batch]
            places = first[groups, None] + np.arange(size)
            matrix = values[places]
            lowest_at[groups] += matrix.argmin(axis=1)
            highest_at[groups] += matrix.argmax(axis=1)
            values[places] = np.sort(matrix, axis=1)
    return lowest_at, highest_at
