"""Running counts of matching tokens over one evaluation, and what they say about alignment."""

from __future__ import annotations

from collections import Counter
from typing import Any

from mstxan.record.alignment import Aligned, shifted
from mstxan.record.tokens import IGNORED_LABEL

# Each label is compared with the token before its own position, at it, and after it.
_BEFORE, _IN_PLACE, _AFTER = -1, 0, 1
_FEWEST_TOKENS = 16
"""With fewer, a neighbour can match better by chance."""
_CLEAR_LEAD = 0.2
"""By this share of the tokens, a neighbour must match better than the token in place."""


class Matches:
    def __init__(self) -> None:
        self.valid = 0
        self._predictions_by_offset: Counter[int] = Counter()
        self._inputs_by_offset: Counter[int] = Counter()
        self._confidence_sum = 0.0

    @property
    def matched(self) -> int:
        return self._predictions_by_offset[_IN_PLACE]

    def add(self, batch: Aligned, rows: int) -> None:
        """Count the batch's first `rows` rows."""
        labels = batch.labels[:rows]
        valid = int((labels != IGNORED_LABEL).sum())
        self.valid += valid
        self._confidence_sum += batch.confidence * valid
        self._predictions_by_offset.update(_matches_by_offset(batch.predicted[:rows], labels))
        if batch.next_inputs is not None:
            self._inputs_by_offset.update(_matches_by_offset(batch.next_inputs[:rows], labels))

    def misalignment(self, *, tied_embeddings: bool) -> str | None:
        """`labels` if they are offset from the inputs, `predictions` if those are offset from the labels."""
        if self.valid < _FEWEST_TOKENS:
            return None

        labels_copy_inputs = max(self._inputs_by_offset.values(), default=0) > self.valid / 2
        if labels_copy_inputs and self._neighbour_leads(self._inputs_by_offset, [_BEFORE, _AFTER]):
            return "labels"

        # Before it has learnt anything, a model with tied embeddings faintly echoes its input.
        # The prediction after a label then matches it, which is no fault.
        is_unsure = self._confidence_sum < self.valid / 2
        offsets = [_BEFORE] if tied_embeddings and is_unsure else [_BEFORE, _AFTER]
        return "predictions" if self._neighbour_leads(self._predictions_by_offset, offsets) else None

    def _neighbour_leads(self, matches: Counter[int], offsets: list[int]) -> bool:
        best_neighbour = max(matches[offset] for offset in offsets)
        return best_neighbour > matches[_IN_PLACE] + _CLEAR_LEAD * self.valid


def _matches_by_offset(tokens: Any, labels: Any) -> dict[int, int]:
    is_labelled = labels != IGNORED_LABEL
    counts = {}
    for offset in (_BEFORE, _IN_PLACE, _AFTER):
        matches = shifted(tokens, offset) == labels
        counts[offset] = int(matches[is_labelled].sum())
    return counts
