"""Totals per name, and their statistics over ranks. Durations are in ns."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
import pandas as pd

from mstxan.analysis.memo import once_per_run
from mstxan.model.intervals import run_starts
from mstxan.model.run import LAYERS, NO_STEP, Run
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


@once_per_run
def costliest(run: Run) -> pd.DataFrame:
    """A row per name, costliest first: name, layer, mean, share (of step time, 0 to 1), max, max_rank.

    The layer is Device where the name has it, else Framework, else CANN. The mean is per rank that has the
    name and per whole step, so a checkpoint in one step of ten costs a tenth of its length.
    """
    totals = name_totals(run)
    names = totals["name"].cat.categories
    code, member = totals["name"].cat.codes.to_numpy(np.int64), totals["member"].to_numpy()
    whole = _in_whole_steps(run, totals)
    # Spans outside whole steps count only for a name that has no others.
    counts = whole | (np.bincount(code, whole, len(names)) == 0)[code]
    layer, values = np.full(len(names), "", object), np.full(len(code), np.nan)
    for candidate in ("device", "framework", "cann"):
        column = totals[candidate].to_numpy()
        chosen = (layer == "") & (np.bincount(code, counts & ~np.isnan(column), len(names)) > 0)
        layer[chosen] = candidate
        np.copyto(values, column, where=chosen[code] & counts)

    steps = run.steps[~run.steps["cut"]].groupby("member")["duration"].agg(["size", "mean"])
    pairs = run_starts(code * len(run.members) + member)
    steps = steps.reindex(np.where(np.logical_or.reduceat(whole, pairs), member[pairs], -1))
    chances = np.fmax(steps["size"].to_numpy(float), np.add.reduceat(counts, pairs, dtype=int))
    chances -= np.add.reduceat(counts & np.isnan(values), pairs, dtype=int)
    total = np.bincount(code, np.nan_to_num(values), len(names))
    spent = np.bincount(code[pairs], np.nan_to_num(chances * steps["mean"].to_numpy(float)), len(names))
    first = run_starts(code)
    highest = np.fmax.reduceat(values, first)
    at_highest = np.minimum.reduceat(np.where(values == highest[code], member, len(run.members) - 1), first)
    table = pd.DataFrame(
        {
            "name": names,
            "layer": layer,
            "mean": total / np.bincount(code[pairs], chances, len(names)).clip(min=1),
            "share": total / np.where(spent > 0, spent, np.nan),
            "max": highest,
            "max_rank": run.members["rank"].to_numpy()[at_highest],
        }
    )
    return table.take(np.flatnonzero(layer != "")).sort_values(
        "mean", ascending=False, kind="stable", ignore_index=True
    )


def _in_whole_steps(run: Run, totals: pd.DataFrame) -> Mask:
    cut = run.steps[run.steps["cut"]]
    cut_step = np.full(len(run.members), NO_STEP)
    cut_step[cut["member"].to_numpy(np.int64)] = cut["step"]
    step = totals["step"].to_numpy()
    return cast(Mask, (step != NO_STEP) & (step != cut_step[totals["member"].to_numpy()]))
