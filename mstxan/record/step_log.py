"""Per-step figures, which stay on the device until a logging step reads them all at once."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch

from mstxan.record.journal import Journal
from mstxan.record.tokens import TokenCount


@dataclass
class PendingStep:
    """A step that is not in the log yet. Its figures may be numbers or tensors."""

    step: int
    profiled: bool = False
    learning_rate: Any = None
    losses: list[Any] = field(default_factory=list)
    """One per micro-batch, already scaled so that they add up to the step's loss."""
    tokens: list[TokenCount] = field(default_factory=list)
    time: float = 0.0
    seconds: float = 0.0

    def tensors(self) -> list[Any]:
        figures = [self.learning_rate, *self.losses, *(count.real for count in self.tokens)]
        return [figure for figure in figures if torch.is_tensor(figure)]


class _HostValues:
    """The values of many one-element tensors, fetched with one transfer for each device and type."""

    def __init__(self, tensors: Iterable[Any]) -> None:
        groups: dict[object, list[Any]] = {}
        for tensor in tensors:
            groups.setdefault((tensor.device, tensor.dtype), []).append(tensor)

        self._by_id: dict[int, float] = {}
        for group in groups.values():
            numbers = torch.stack([tensor.reshape(()) for tensor in group]).tolist()
            for tensor, number in zip(group, numbers, strict=True):
                self._by_id[id(tensor)] = number

    def number(self, figure: Any) -> Any:
        return self._by_id[id(figure)] if torch.is_tensor(figure) else figure

    def total(self, figures: list[Any]) -> float | None:
        return sum(map(self.number, figures)) if figures else None


class StepLog:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._unwritten: list[PendingStep] = []
        self._step_began = time.perf_counter()

    def restart_clock(self) -> None:
        self._step_began = time.perf_counter()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For work that is no part of a step's time."""
        elapsed = time.perf_counter() - self._step_began
        try:
            yield
        finally:
            self._step_began = time.perf_counter() - elapsed

    def end_step(self, step: PendingStep, *, write: bool) -> None:
        self._unwritten.append(step)
        if not write:
            self._stop_clock(step)
            return
        # Fetching first charges the wait for the device to the step whose work it is.
        steps, values = self._fetch_unwritten()
        self._stop_clock(step)
        self._write(steps, values)

    def flush(self) -> None:
        if self._unwritten:
            self._write(*self._fetch_unwritten())

    def _stop_clock(self, step: PendingStep) -> None:
        now = time.perf_counter()
        step.time = time.time()
        step.seconds = now - self._step_began
        self._step_began = now

    def _fetch_unwritten(self) -> tuple[list[PendingStep], _HostValues]:
        # The list is emptied first, or after a failure its tensors would pile up for the rest of the job.
        steps, self._unwritten = self._unwritten, []
        return steps, _HostValues(tensor for step in steps for tensor in step.tensors())

    def _write(self, steps: list[PendingStep], values: _HostValues) -> None:
        self._journal.append("step", [_record(step, values) for step in steps])


def _record(step: PendingStep, values: _HostValues) -> dict[str, object]:
    return {
        "step": step.step,
        "time": round(step.time, 3),
        "seconds": round(step.seconds, 6),
        "loss": values.total(step.losses),
        "learning_rate": values.number(step.learning_rate),
        "real_tokens": values.total([count.real for count in step.tokens]),
        "padded_tokens": values.total([count.padded for count in step.tokens]),
        "profiled": step.profiled,
    }
