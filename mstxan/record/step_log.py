"""Per-step figures, which stay on the device until a logging step reads them all at once."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch

from mstxan.record.journal import Journal


@dataclass
class PendingStep:
    step: int
    profiled: bool = False
    learning_rate: Any = None
    losses: list[Any] = field(default_factory=list)
    """One per micro-batch, already scaled so that they add up to the step's loss."""
    tokens: list[tuple[Any, int]] = field(default_factory=list)
    time: float = 0.0
    seconds: float = 0.0


class StepLog:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._ended: list[PendingStep] = []
        self._step_began = time.perf_counter()

    def restart_clock(self) -> None:
        self._step_began = time.perf_counter()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For work that is no part of a step's time."""
        began, paused_at = self._step_began, time.perf_counter()
        try:
            yield
        finally:
            self._step_began = began + time.perf_counter() - paused_at

    def end_step(self, step: PendingStep, *, write: bool) -> None:
        self._ended.append(step)
        # Reading first charges the wait for the device to the step whose work it is.
        values = self._read_values() if write else None
        now = time.perf_counter()
        step.time, step.seconds, self._step_began = time.time(), now - self._step_began, now
        if values is not None:
            self._write(values)

    def flush(self) -> None:
        if self._ended:
            self._write(self._read_values())

    def _read_values(self) -> dict[int, float]:
        """Every waiting tensor's value by the tensor's id, with one transfer for each type."""
        alike: dict[object, list[Any]] = {}
        for step in self._ended:
            for value in (step.learning_rate, *step.losses, *(real for real, _ in step.tokens)):
                if torch.is_tensor(value):
                    alike.setdefault((value.device, value.dtype), []).append(value)
        values: dict[int, float] = {}
        try:
            for tensors in alike.values():
                numbers = torch.stack([tensor.reshape(()) for tensor in tensors]).tolist()
                values.update(zip(map(id, tensors), numbers, strict=True))
        except Exception:
            self._ended.clear()  # Or they would pile up for the rest of the job.
            raise
        return values

    def _write(self, values: dict[int, float]) -> None:
        def total(parts: list[Any]) -> float | None:
            return sum(values.get(id(part), part) for part in parts) if parts else None

        ended, self._ended = self._ended, []
        records = (
            {
                "step": step.step,
                "time": round(step.time, 3),
                "seconds": round(step.seconds, 6),
                "loss": total(step.losses),
                "learning_rate": values.get(id(step.learning_rate), step.learning_rate),
                "real_tokens": total([real for real, _ in step.tokens]),
                "padded_tokens": total([positions for _, positions in step.tokens]),
                "profiled": step.profiled,
            }
            for step in ended
        )
        self._journal.append("step", records)
