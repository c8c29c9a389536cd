"""The tree of markers, rebuilt from `Parent` cells: names joined by `::`, and several such chains by ` | `.

A name may hold either separator itself, so cells are resolved against the names that the table has.
"""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from mstxan.model.table import MISSING, Ints

_KEY = ["name", "parent", "domain", "role"]
_BETWEEN_NAMES = "::"
_BETWEEN_CHAINS = " | "


def marker_tree(marks: pd.DataFrame) -> tuple[pd.DataFrame, Ints]:
    """The markers, parents first, and the marker of each row."""
    key_of_row = marks.groupby(_KEY, observed=True, sort=False).ngroup().to_numpy()
    _, first_rows = np.unique(key_of_row, return_index=True)
    distinct = marks[_KEY].iloc[first_rows]
    keys: list[tuple[str, str, str, str]] = list(distinct.itertuples(index=False, name=None))
    parent_cells = _ParentCells([(name, cell) for name, cell, _, _ in keys])
    # A cell does not give its names' domains, so each takes that of its own first row.
    first_domains = {name: domain for name, _, domain, _ in reversed(keys)}

    markers: dict[tuple[str, int, str, str], int] = {}

    def marker_number(name: str, parent: int, domain: str | None, role: str) -> int:
        return markers.setdefault((name, parent, domain or "default", role), len(markers))

    marker_of_key = []
    for name, cell, domain, role in keys:
        parent = MISSING
        for outer in parent_cells.first_chain(cell):
            parent = marker_number(outer, parent, first_domains.get(outer), role)
        marker_of_key.append(marker_number(name, parent, domain, role))
    return pd.DataFrame(list(markers), columns=_KEY), np.array(marker_of_key, np.int64)[key_of_row]


class _Split(NamedTuple):
    """A chain cut before its innermost name."""

    outer_chain: str
    name: str


class _ParentCells:
    def __init__(self, rows: list[tuple[str, str]]) -> None:
        """`rows` has each marker's name and `Parent` cell."""
        self._names = {name for name, _ in rows}
        # Each row shows where to split one chain. The whole cell is tried too, as a name may hold ` | `.
        splits = [
            _Split(chain, name) for name, cell in rows for chain in (*cell.split(_BETWEEN_CHAINS), cell)
        ]
        self._splits: dict[str, _Split] = {}
        for split in splits:
            # With `--names path`, a name already spells out its chain.
            if split.name.startswith(split.outer_chain + _BETWEEN_NAMES):
                self._splits[split.name] = split
        for split in splits:
            chain = _BETWEEN_NAMES.join(split) if split.outer_chain else split.name
            self._splits[chain] = split

    def first_chain(self, cell: str) -> list[str]:
        """The names of a cell's first chain, outermost first."""
        chain = self._text_of_first_chain(cell)
        names = []
        while chain:
            chain, name = self._splits.get(chain) or self._guess_split(chain)
            names.append(name)
        return names[::-1]

    def _text_of_first_chain(self, cell: str) -> str:
        """The shortest start of the cell that is a known chain or none at all; failing that, the shortest."""
        separators = re.finditer(re.escape(_BETWEEN_CHAINS), cell)
        candidates = [*(cell[: match.start()] for match in separators), cell]
        known = (chain for chain in candidates if not chain or chain in self._splits)
        return next(known, candidates[0])

    def _guess_split(self, chain: str) -> _Split:
        """For a chain whose last marker has no row under it, as when it was filtered out."""
        cuts = [match.start() for match in re.finditer(f"(?={_BETWEEN_NAMES})", chain)]
        if chain in self._names or not cuts:
            return _Split("", chain)
        candidates = [_Split(chain[:cut], chain[cut + len(_BETWEEN_NAMES) :]) for cut in cuts]
        with_known_name = (split for split in candidates if split.name in self._names)
        return next(with_known_name, candidates[-1])
