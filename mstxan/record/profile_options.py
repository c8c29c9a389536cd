"""What to capture, and the checks that make a wrong argument fail before training starts."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from mstxan.errors import MstxanError
from mstxan.text import Message

Level = Literal["markers", "kernels"]


@dataclass(frozen=True)
class CapturePlan:
    """What a profiler is given as it opens."""

    folder: Path
    current_step: int
    active_steps: range
    level: Level
    rank: int | None
    metadata: dict[str, object]

    def schedule(self) -> dict[str, int]:
        """The arguments of `schedule()`, which are the same in torch and in torch_npu."""
        return {
            "skip_first": self.current_step,
            "wait": 0,
            "warmup": self.active_steps.start - self.current_step,
            "active": len(self.active_steps),
            "repeat": 1,
        }

    def start(self, profiler: Any) -> None:
        """Start a profiler of either kind, so that it names steps by the job's own numbers."""
        # A profiler begins in the phase of step 0, whatever its counter says.
        # So it starts one step early, and passing that idle step puts it in phase.
        profiler.step_num = max(self.current_step - 1, 0)
        profiler.start()
        if self.current_step > 0:
            profiler.step()


def checked_count(name: str, value: Any, least: int = 0) -> int:
    is_whole_number = hasattr(value, "__index__")
    if not is_whole_number or operator.index(value) < least:
        raise MstxanError(Message("record.bad_count", name=name, value=repr(value), least=least))
    return operator.index(value)


def checked_ranks(ranks: Iterable[int] | None) -> frozenset[int] | None:
    if ranks is None:
        return None
    if isinstance(ranks, str) or not isinstance(ranks, Iterable):
        raise MstxanError(Message("record.bad_ranks", value=repr(ranks)))
    return frozenset(map(_checked_rank, ranks))


def _checked_rank(rank: object) -> int:
    # Ranks often come from splitting an environment variable.
    if isinstance(rank, str) and rank.strip().isdecimal():
        return int(rank)
    return checked_count("ranks", rank)


def checked_level(level: Level) -> Level:
    if level not in get_args(Level):
        raise MstxanError(Message("record.bad_level", value=repr(level)))
    return level
