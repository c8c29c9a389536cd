"""Questions about markers that go by their names and their nesting."""

from __future__ import annotations

import re
from functools import cached_property

import numpy as np
import pandas as pd

from mstxan.model.breakdown import NO_MARKER
from mstxan.model.run import COMMUNICATION
from mstxan.model.table import Floats, Ints, Mask


class MarkerNames:
    """Arrays are by marker, with one more entry at the end, so that NO_MARKER indexes them too."""

    def __init__(self, markers: pd.DataFrame) -> None:
        self.names: list[str] = [*markers["name"], ""]
        roles = [*markers["role"], ""]
        self.own_names = [name.removeprefix(f"{role}/") for name, role in zip(self.names, roles, strict=True)]
        self.parent: Ints = np.append(markers["parent"].to_numpy(np.int64), NO_MARKER)
        self.is_call: Mask = np.append(markers["domain"].to_numpy(object) == COMMUNICATION, False)

    def __len__(self) -> int:
        return len(self.names)

    def matching(self, pattern: re.Pattern[str] | None) -> Mask:
        """The markers whose name matches, with or without its role."""
        if pattern is None:
            return np.zeros(len(self), bool)
        pairs = zip(self.names, self.own_names, strict=True)
        return np.array([bool(name) and any(map(pattern.search, {name, own})) for name, own in pairs])

    def with_descendants(self, chosen: Mask) -> Mask:
        inside = chosen.copy()
        for marker in self._nested:
            inside[marker] |= inside[self.parent[marker]]
        return inside

    def outermost(self, chosen: Mask) -> Mask:
        """Those of the chosen markers that lie in no other chosen one."""
        return chosen & ~self.with_descendants(chosen)[self.parent]

    def inclusive(self, own: Floats) -> Floats:
        """Each marker's value plus its descendants'."""
        total = own.copy()
        for marker in reversed(self._nested):
            total[self.parent[marker]] += total[marker]
        return total

    def add_up(self, marker: Ints, values: Floats) -> Floats:
        """The sum of the values that belong to each marker."""
        return np.bincount(marker % len(self), values, len(self)).astype(float)

    @cached_property
    def root(self) -> Ints:
        """The outermost marker around each, or itself."""
        root = np.append(np.arange(len(self) - 1), NO_MARKER)
        for marker in self._nested:
            root[marker] = root[self.parent[marker]]
        return root

    @cached_property
    def _nested(self) -> list[int]:
        """The markers that have a parent, parents first."""
        nested: list[int] = np.flatnonzero(self.parent >= 0).tolist()
        return nested
