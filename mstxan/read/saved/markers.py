"""The tree of markers, rebuilt from `Parent` cells: names joined by `::`, and several such chains by ` | `.

A name may hold either separator itself, so cells are resolved against the names that the table has.
"""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from mstxan.model.table import Ints

_KEY = ["name", "parent", "domain", "role"]


def marker_tree(marks: pd.DataFrame) -> tuple[pd.DataFrame, Ints]:
    """The markers, parents first, and the marker of each row."""
    row_key = marks.groupby(_KEY, observed=True, sort=False).ngroup().to_numpy()
    _, first_rows = np.unique(row_key, return_index=True)
    keys: list[tuple[str, str, str, str]] = list(marks[_KEY].iloc[first_rows].itertuples(False, None))
    chains = _Chains([(name, parent) for name, parent, _, _ in keys])
    domains = {name: domain for name, _, domain, _ in reversed(keys)}
    markers: dict[tuple[str, int, str, str], int] = {}
    key_marker = []
    for name, cell, domain, role in keys:
        parent = -1
        for outer in chains.first(cell):
            parent = markers.setdefault((outer, parent, domains.get(outer) or "default", role), len(markers))
        key_marker.append(markers.setdefault((name, parent, domain or "default", role), len(markers)))
    return pd.DataFrame(list(markers), columns=_KEY), np.array(key_marker, np.int64)[row_key]


class _Chains:
    def __init__(self, rows: list[tuple[str, str]]) -> None:
        self._names = {name for name, _ in rows}
        links = [(chain, name) for name, cell in rows for chain in (*cell.split(" | "), cell)]
        # With `--names path`, a name already spells out its chain.
        self._last_link = {name: (chain, name) for chain, name in links if name.startswith(f"{chain}::")}
        self._last_link |= {f"{chain}::{name}" if chain else name: (chain, name) for chain, name in links}

    def first(self, cell: str) -> list[str]:
        """The names of a cell's first chain, outermost first."""
        ends = [match.start() for match in re.finditer(r" \| ", cell)] + [len(cell)]
        chain = next(
            (cell[:end] for end in ends if not end or cell[:end] in self._last_link), cell[: ends[0]]
        )
        names = []
        while chain:
            chain, name = self._last_link.get(chain) or self._guess_last_link(chain)
            names.append(name)
        return names[::-1]

    def _guess_last_link(self, chain: str) -> tuple[str, str]:
        """For a chain whose last marker has no row under it, as when it was filtered out."""
        cuts = [match.start() for match in re.finditer("(?=::)", chain)]
        if chain in self._names or not cuts:
            return "", chain
        known = (cut for cut in cuts if chain[cut + 2 :] in self._names)
        cut = next(known, cuts[-1])
        return chain[:cut], chain[cut + 2 :]
