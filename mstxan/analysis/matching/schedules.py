"""The usual pipeline schedules, as the order in which each stage addresses its two neighbours."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mstxan.model.table import Ints, Mask


@dataclass(frozen=True)
class PipelineSchedule:
    """Each stage runs some forward passes, then one forward and one backward in turn, then the rest."""

    depth: int
    micro_batches: int
    chunks: int = 1
    """How many parts of the model a rank holds. With several, the last stage feeds the first."""
    lead: int | None = 1
    """How many more forward passes a stage starts with than the next. None if all of them come first."""
    has_backward: bool = True

    def peers(self, stage: int) -> tuple[Ints, Ints]:
        """The stage that each send of one iteration goes to, and that each receive comes from."""
        is_forward, chunk = self._passes(stage)
        part = chunk * self.depth + stage
        direction = np.where(is_forward, 1, -1)
        neighbours = (part + direction, part - direction)
        parts = self.depth * self.chunks
        targets, sources = (other[(other >= 0) & (other < parts)] % self.depth for other in neighbours)
        return targets, sources

    def _passes(self, stage: int) -> tuple[Mask, Ints]:
        passes = self.micro_batches * self.chunks
        index = np.arange(passes)
        if self.lead is None:
            per_round, warm_up = self.micro_batches, passes
        else:
            per_round = self.micro_batches // max(1, self.micro_batches // self.depth)
            warm_up = (self.chunks - 1) * per_round + self.lead * (self.depth - 1 - stage)
        chunk = index // per_round % self.chunks
        if not self.has_backward:
            return np.ones(passes, bool), chunk
        # The n-th backward pass follows the forward pass that is `warm_up` further on.
        order = np.argsort(np.concatenate([index, index + warm_up]), kind="stable")
        return order < passes, np.concatenate([chunk, self.chunks - 1 - chunk])[order]


def schedules_for(depth: int, stage: int, messages: int) -> Iterator[PipelineSchedule]:
    """Those in which this stage sends so many messages in a step, which may hold several iterations."""
    if depth == 2:
        yield PipelineSchedule(depth, 1)
    yield PipelineSchedule(depth, 1, has_backward=False)
    if depth == 2:
        return
    is_edge = stage in (0, depth - 1)
    for chunks in range(1, messages + 1):
        # The model's first and last parts have one neighbour each.
        in_step, rest = divmod(messages, 2 * chunks - is_edge)
        for micro_batches in range(1, 0 if rest else in_step + 1):
            if in_step % micro_batches == 0 and (chunks == 1 or micro_batches >= depth):
                yield from (PipelineSchedule(depth, micro_batches, chunks, lead) for lead in (1, 2, None))
