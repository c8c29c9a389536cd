"""`profile`: a low-overhead capture of a few steps, with torch_npu's profiler or PyTorch's."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from mstxan.record import ascend
from mstxan.record.ascend_profiler import AscendProfiler
from mstxan.record.at_exit import ExitHook
from mstxan.record.notice import Guard, warn
from mstxan.record.profile_options import CapturePlan, Level, checked_count, checked_level, checked_ranks
from mstxan.record.shareable import shareable
from mstxan.record.torch_profiler import KinetoProfiler
from mstxan.text import Message


class profile:
    """Capture `active` steps into `dir`, after letting `skip_first` steps pass. Call `step()` after each.

    Use it as a context manager, or call `start()` and `stop()`. Only `ranks` record, by default all.
    `metadata` is stored in the capture, less its secrets. Steps are numbered from `first_step`.
    On Ascend, `level="kernels"` adds kernels and the peers of collectives to the default's markers.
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
        level: Level = "markers",
    ) -> None:
        self._folder = Path(dir).expanduser().absolute()
        self._step = checked_count("first_step", first_step)
        first_active = self._step + checked_count("skip_first", skip_first)
        self._active_steps = range(first_active, first_active + checked_count("active", active))
        self._ranks = checked_ranks(ranks)
        self._level = checked_level(level)
        self._metadata = shareable(metadata or {})

        self._guard = Guard("record.profiler_failed")
        self._profiler: AscendProfiler | KinetoProfiler | None = None
        self._exit_hook: ExitHook | None = None
        self._started = False
        self._done = not self._active_steps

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
        if self._guard.failed or self._step >= self._active_steps.stop:
            self.stop()

    def stop(self) -> None:
        """Save whatever has been captured. It happens by itself after the last active step."""
        if self._done:
            return
        self._done = True
        if self._exit_hook is not None:
            self._exit_hook.cancel()

        ended_early = self._started and self._step < self._active_steps.start
        if ended_early and not self._guard.failed and self._is_rank_chosen():
            warn(Message("record.ended_early", step=self._step, first=self._active_steps.start))

        profiler, self._profiler = self._profiler, None
        if profiler is not None:
            with self._guard():
                profiler.stop()

    def _is_recording(self) -> bool:
        return self._profiler is not None and self._step in self._active_steps

    def _is_rank_chosen(self) -> bool:
        return self._ranks is None or (_current_rank() or 0) in self._ranks

    def _open_if_due(self) -> None:
        """The profiler is built as late as it can be, when the job has chosen its device and its rank."""
        warm_up_step = self._active_steps.start - 1
        if self._done or self._step < warm_up_step:
            return
        with self._guard():
            if self._is_rank_chosen():
                self._open()
        if self._guard.failed or self._profiler is None:
            self.stop()

    def _open(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        plan = CapturePlan(
            folder=self._folder,
            current_step=self._step,
            active_steps=self._active_steps,
            level=self._level,
            rank=_current_rank(),
            metadata=self._metadata,
        )
        npu_ranges = ascend.ranges()
        self._profiler = KinetoProfiler(plan) if npu_ranges is None else AscendProfiler(plan, npu_ranges)
        self._exit_hook = ExitHook(self.stop)
        self._profiler.start()


def _current_rank() -> int | None:
    """Found in the order in which torch_npu finds it."""
    from_launcher = os.environ.get("RANK", "")
    if from_launcher.isdecimal():
        return int(from_launcher)
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    return None
