"""`profile`: a low-overhead capture of a few steps, with torch_npu's profiler or PyTorch's."""

from __future__ import annotations

import atexit
import operator
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mstxan.errors import MstxanError
from mstxan.record import ascend, kineto
from mstxan.record.notice import Guard, warn
from mstxan.record.settings import shareable
from mstxan.text import Message


class profile:
    """Capture `active` steps into `dir`, after letting `skip_first` steps pass. Call `step()` after each.

    Use it as a context manager, or call `start()` and `stop()`. Only `ranks` record, by default all.
    `metadata` is stored in the capture, less its secrets. Steps are numbered from `first_step`.
    A failure of the profiler is a warning, never an exception.
    """

    def __init__(
        self,
        dir: str | os.PathLike[str],
        *,
        skip_first: int = 10,
        active: int = 5,
        ranks: Iterable[int] | None = None,
        metadata: Mapping[str, object] | None = None,
        first_step: int = 0,
    ) -> None:
        self._folder = Path(dir).expanduser().absolute()
        self._step = count("first_step", first_step)
        first_active = self._step + count("skip_first", skip_first)
        self._window = range(first_active, first_active + count("active", active))
        self._ranks = rank_set(ranks)
        self._metadata = shareable(metadata or {})
        self._guard = Guard("record.profiler_failed")
        self._profiler: Any = None
        self._started = False
        self._done = not self._window

    def __enter__(self) -> profile:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        if not self._started:
            self._started = True
            self._open_if_due()

    def step(self) -> None:
        """End the running step and begin the next."""
        self.start()
        self._step += 1
        if self._profiler is None:
            self._open_if_due()
            return
        with self._guard():
            self._profiler.step()
        if self._guard.failed or self._step >= self._window.stop:
            self.stop()

    def stop(self) -> None:
        """Save whatever has been captured. It happens by itself after the last active step."""
        waiting = self._started and not self._done and self._step < self._window.start
        if waiting and not self._guard.failed and self._is_chosen():
            warn(Message("record.ended_early", step=self._step, first=self._window.start))
        self._done = True
        profiler, self._profiler = self._profiler, None
        if profiler is not None:
            atexit.unregister(self.stop)
            kineto.own_profilers.discard(profiler)
            with self._guard():
                profiler.stop()

    def _is_recording(self) -> bool:
        return self._profiler is not None and self._step in self._window

    def _is_chosen(self) -> bool:
        return self._ranks is None or (current_rank() or 0) in self._ranks

    def _open_if_due(self) -> None:
        """The profiler is built as late as it can be, when the job has chosen its device and its rank."""
        # The last skipped step warms the profiler up.
        if self._done or self._step < self._window.start - 1:
            return
        with self._guard():
            if self._is_chosen():
                self._open()
        if self._guard.failed or self._profiler is None:
            self.stop()

    def _open(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        warmup = self._window.start - self._step
        schedule = {
            "skip_first": self._step,
            "wait": 0,
            "warmup": warmup,
            "active": len(self._window),
            "repeat": 1,
        }
        if ascend.torch_npu() is not None:
            self._profiler = ascend.new_profiler(self._folder, schedule, self._metadata)
        else:
            self._profiler = kineto.new_profiler(self._folder, schedule, self._metadata, current_rank())
            kineto.own_profilers.add(self._profiler)
        atexit.register(self.stop)
        # Both profilers name steps by this counter. Passing through one idle step puts it in phase.
        self._profiler.step_num = max(self._step - 1, 0)
        self._profiler.start()
        if self._step:
            self._profiler.step()


def current_rank() -> int | None:
    """Found in the order in which torch_npu finds it."""
    if os.environ.get("RANK", "").isdecimal():
        return int(os.environ["RANK"])
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    return None


def count(name: str, value: Any, least: int = 0) -> int:
    """An argument that must be a whole number."""
    if not hasattr(value, "__index__") or operator.index(value) < least:
        raise MstxanError(Message("record.bad_count", name=name, value=repr(value), least=least))
    return operator.index(value)


def rank_set(ranks: Iterable[int] | None) -> frozenset[int] | None:
    if ranks is None:
        return None
    if isinstance(ranks, str) or not isinstance(ranks, Iterable):
        raise MstxanError(Message("record.bad_ranks", value=repr(ranks)))
    return frozenset(count("ranks", rank) for rank in ranks)
