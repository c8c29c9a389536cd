"""Running counts of matching tokens over one evaluation, and what they say about alignment."""

from __future__ import annotations

from collections import Counter
from typing import Any

from mstxan.record.alignment import Aligned, shifted
from mstxan.record.tokens import IGNORED_LABEL

_OFFSETS = (-1, 0, 1)
_FEWEST_TOKENS = 16
_CLEAR_LEAD = 0.2
"""By this share of the tokens, an offset must match better than none."""


class Matches:
    def __init__(self) -> None:
        self.valid = 0
        self._predicted: Counter[int] = Counter()
        self._inputs: Counter[int] = Counter()
        self._confidence = 0.0

    @property
    def matched(self) -> int:
        return self._predicted[0]

    def add(self, batch: Aligned, rows: int) -> None:
        labels = batch.labels[:rows]
        valid = int((labels != IGNORED_LABEL).sum())
        self.valid += valid
        self._confidence += batch.confidence * valid
        self._predicted.update(_by_offset(batch.predicted[:rows], labels))
        if batch.inputs is not None:
            self._inputs.update(_by_offset(batch.inputs[:rows], labels))

    def misalignment(self, *, tied_embeddings: bool) -> str | None:
        """`labels` if they are offset from the inputs, `predictions` if those are offset from the labels."""
        if self.valid < _FEWEST_TOKENS:
            return None
        if self._leads(self._inputs, (-1, 1)) and max(self._inputs.values()) > self.valid / 2:
            return "labels"
        # Before it has learnt anything, a model with tied embeddings faintly echoes its input.
        echoes = tied_embeddings and self._confidence < self.valid / 2
        return "predictions" if self._leads(self._predicted, (-1,) if echoes else (-1, 1)) else None

    def _leads(self, matches: Counter[int], offsets: tuple[int, ...]) -> bool:
        return max(matches[offset] for offset in offsets) > matches[0] + _CLEAR_LEAD * self.valid


def _by_offset(tokens: Any, labels: Any) -> dict[int, int]:
    valid = labels != IGNORED_LABEL
    return {offset: int((shifted(tokens, offset) == labels)[valid].sum()) for offset in _OFFSETS}
