"""A role's markers, reduced to a bounded number of columns that know what encloses them."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mstxan.analysis.findings import hints
from mstxan.model.run import COMMUNICATION
from mstxan.model.table import Floats, Ints, Mask

_DIGITS = re.compile(r"\d+")
_FAMILY = 3
"""So many rare names that differ only in their numbers are one marker with a counter in it."""


@dataclass(frozen=True)
class Columns:
    """A column per name, in the order of a step. The last is the gap before a step's first span."""

    names: list[str]
    """Empty for the gap, and for a pool of markers too many to judge one by one."""
    leaves: list[str]
    """The names without role and path."""
    streamed: Mask
    collective: Mask
    parent: Ints
    of_marker: Ints
    """By marker: its column; in the next two, the column that its host and its own time count against."""
    host_parent: Ints
    time_parent: Ints


@dataclass(frozen=True)
class Usage:
    """By marker, within one role."""

    rows: Ints
    device_rows: Ints
    time: Floats
    rare: Mask
    """Seen in one step only, or on one member only."""


def choose_columns(markers: pd.DataFrame, role: str, usage: Usage, most: int) -> Columns:
    all_names: list[str] = markers["name"].tolist()
    parents = _parents(markers, all_names)
    used = _depth_first(parents)
    used = used[usage.rows[used] > 0]
    names = _without_counters([all_names[marker] for marker in used], usage.rare[used])
    leaves = [name.removeprefix(f"{role}/" if role else "").rpartition("::")[2] for name in names]
    collective = (markers["domain"].to_numpy()[used] == COMMUNICATION) | hints.matching(
        hints.COLLECTIVE, leaves
    )
    streamed = 2 * usage.device_rows[used] >= usage.rows[used]

    weights: Counter[str] = Counter()
    for name, time in zip(names, usage.time[used].tolist(), strict=True):
        weights[name] += time
    kept = {name for name, _ in weights.most_common(most)}
    numbers: dict[tuple[str, bool, bool], int] = {}
    of_marker = np.full(len(markers), -1)
    for marker, name, leaf, *form in zip(used, names, leaves, streamed, collective, strict=True):
        waits = form[1] or (name not in kept and bool(hints.WAIT.search(leaf)))
        key = (name if name in kept else "", bool(form[0]), bool(waits))
        of_marker[marker] = numbers.setdefault(key, len(numbers))

    column_names, is_streamed, is_collective = (
        list(field) for field in zip(*numbers, ("", False, False), strict=True)
    )
    leaf_of = dict(zip(names, leaves, strict=True))
    column_leaves = [leaf_of.get(name, "") for name in column_names]
    column_streamed, column_collective = np.array(is_streamed), np.array(is_collective)
    host_parent = _enclosing(parents, of_marker)
    stream_parent = _enclosing(parents, np.where(column_streamed[of_marker], of_marker, -1))

    on_stream = column_streamed[of_marker]
    # The device runs on under a host-only child, unless that loads data or the parent only wraps spans.
    wrapper = np.isin(host_parent, stream_parent[on_stream & ~column_collective[of_marker]])
    is_input = hints.matching(hints.INPUT, column_leaves)[of_marker]
    holds_streams = np.isin(of_marker, host_parent[on_stream])
    counts = ~column_streamed[host_parent] | ((wrapper | is_input) & ~holds_streams)
    time_parent = np.where(on_stream, stream_parent, np.where(counts, host_parent, -1))
    time_parent = np.where(column_collective[of_marker] & (time_parent < 0), host_parent, time_parent)

    parent = np.full(len(column_names), -1)
    parent[of_marker[used[::-1]]] = host_parent[used[::-1]]
    return Columns(
        column_names,
        column_leaves,
        column_streamed,
        column_collective,
        parent,
        of_marker,
        host_parent,
        time_parent,
    )


def _without_counters(names: list[str], rare: Mask) -> list[str]:
    families = [
        _DIGITS.sub("#", name) if is_rare else name for name, is_rare in zip(names, rare, strict=True)
    ]
    sizes = Counter(family for family, _ in set(zip(families, names, strict=True)))
    return [
        family if sizes[family] >= _FAMILY else name for family, name in zip(families, names, strict=True)
    ]


def _parents(markers: pd.DataFrame, names: list[str]) -> Ints:
    """The vendor's CSVs show nesting only in names like `outer::inner`."""
    parents: Ints = markers["parent"].to_numpy(np.int64, copy=True)
    rows = {name: row for row, name in enumerate(names)}
    for row, name in enumerate(names):
        if parents[row] < 0 and "::" in name:
            parents[row] = rows.get(name.rpartition("::")[0], -1)
    return parents


def _depth_first(parents: Ints) -> Ints:
    children: defaultdict[int, list[int]] = defaultdict(list)
    for marker, parent in enumerate(parents.tolist()):
        children[parent].append(marker)
    order, pending = [], children[-1][::-1]
    while pending:
        order.append(pending.pop())
        pending += children[order[-1]][::-1]
    return np.array(order, np.int64)


def _enclosing(parents: Ints, columns: Ints) -> Ints:
    """By marker: the column of its nearest ancestor that has one, or -1."""
    ancestor = parents.copy()
    for _ in parents:
        skipped = (ancestor >= 0) & (columns[ancestor] < 0)
        if not skipped.any():
            break
        ancestor[skipped] = parents[ancestor[skipped]]
    return np.where(ancestor >= 0, columns[ancestor], -1)
