"""The markers that the bars name, and the colour that each takes from the phase of the step that it is in."""

from __future__ import annotations

import re
from collections import Counter

import numpy as np
import pandas as pd

from mstxan.model.run import COMMUNICATION
from mstxan.model.table import MISSING, Floats, Ints
from mstxan.write.report.size_limits import brief

COLOURS = 4
"""More could not be told apart. The first two are kept for the forward and the backward pass."""
_DIRECTIONS = (
    re.compile("forward|fwd|前向|正向", re.IGNORECASE),
    re.compile("backward|bwd|反向", re.IGNORECASE),
)
_WRAPPER_SHARE = 2 / 3
"""A marker around this much of all work, such as `train_step`, would paint the whole step in one colour."""
_LONGEST_NAME = 120


class Phases:
    """A phase is an outermost marker, not counting those that merely wrap the step."""

    def __init__(self, markers: pd.DataFrame, own_work: Floats) -> None:
        """`own_work` is each marker's time outside its children."""
        self._parent: list[int] = markers["parent"].tolist()
        self._role: list[str] = markers["role"].tolist()
        self._is_call = (markers["domain"] == COMMUNICATION).tolist()
        named = zip(markers["name"], self._role, strict=True)
        self._name = [name.removeprefix(f"{role}/") if role else name for name, role in named]
        self._own_work: list[float] = own_work.tolist()
        self._phase = self._find_phases()
        self._colours = self._choose_colours()

    def describe(self, chosen: Ints) -> list[dict[str, object]]:
        """Each has its name, its phase's name, and a colour: a number below COLOURS, or None."""
        return [
            {
                "name": brief(self._name[marker], _LONGEST_NAME),
                "phase": brief(self._name[self._phase[marker]], _LONGEST_NAME),
                "colour": self._colours.get(self._phase_key(marker)),
            }
            for marker in chosen.tolist()
        ]

    def legend(self, role: str) -> list[str | None]:
        """By colour, the name of the phase that has it."""
        names = {colour: name for (own, name), colour in self._colours.items() if own == role}
        return [brief(names[colour], _LONGEST_NAME) if colour in names else None for colour in range(COLOURS)]

    def _find_phases(self) -> list[int]:
        work = list(self._own_work)
        role_work: Counter[str] = Counter()
        for marker in reversed(range(len(work))):
            if self._parent[marker] == MISSING:
                role_work[self._role[marker]] += round(work[marker])
            else:
                work[self._parent[marker]] += work[marker]

        phase = list(range(len(work)))
        wrappers = {MISSING}
        for marker, parent in enumerate(self._parent):
            is_most_work = work[marker] > _WRAPPER_SHARE * role_work[self._role[marker]]
            is_mostly_children = work[marker] > 2 * self._own_work[marker]
            if parent not in wrappers:
                phase[marker] = phase[parent]
            elif is_most_work and is_mostly_children and _direction(self._name[marker]) is None:
                wrappers.add(marker)
        return phase

    def _choose_colours(self) -> dict[tuple[str, str], int]:
        work: Counter[tuple[str, str]] = Counter()
        for marker in np.flatnonzero(self._own_work).tolist():
            if not self._is_call[self._phase[marker]]:
                work[self._phase_key(marker)] += round(self._own_work[marker])
        costliest_first = [key for key, _ in work.most_common()]

        colours: dict[tuple[str, str], int] = {}
        for role in dict.fromkeys(self._role):
            names = [name for own, name in costliest_first if own == role]
            passes = [next((name for name in names if _direction(name) == way), None) for way in (0, 1)]
            others = [name for name in names if name not in passes]
            free = [colour for colour in (2, 3, 0, 1) if colour > 1 or passes[colour] is None]
            # Where neither pass is named, the plain colours go to the costliest phases.
            chosen = dict(enumerate(passes)) | dict(
                zip(free if any(passes) else range(COLOURS), others, strict=False)
            )
            colours |= {(role, name): colour for colour, name in chosen.items() if name is not None}
        return colours

    def _phase_key(self, marker: int) -> tuple[str, str]:
        return self._role[marker], self._name[self._phase[marker]]


def _direction(name: str) -> int | None:
    """0 for a forward pass and 1 for a backward pass. `forward_backward` is neither."""
    found = [way for way, pattern in enumerate(_DIRECTIONS) if pattern.search(name)]
    return found[0] if len(found) == 1 else None
