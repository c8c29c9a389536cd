"""torch_npu's profiler. It logs its failures and carries on, so each result is checked here."""

from __future__ import annotations

import inspect
import json
import multiprocessing
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from mstxan.record import at_exit
from mstxan.record.ascend import Ranges
from mstxan.record.ascend_folder import CaptureFolder
from mstxan.record.notice import warn
from mstxan.record.profile_options import CapturePlan, Level
from mstxan.text import Message

# Level0 has kernels too, but neither their types nor the peers of collectives.
_PROFILER_LEVELS: dict[Level, str] = {"markers": "Level_none", "kernels": "Level1"}
_SHORTEST_GARBAGE_COLLECTION_MS = 1.0
_LONGEST_METADATA = 4096
_LONGEST_KEY_SHOWN = 80
_PARSE_SCRIPT = "import sys; from torch_npu.profiler.profiler import analyse; analyse(sys.argv[1])"
_DESTINATION_FIELDS = ("_dir_path", "_worker_name")


class AscendProfiler:
    def __init__(self, plan: CapturePlan, ranges: Ranges) -> None:
        if ranges.is_profiler_open():
            raise RuntimeError("another torch_npu profiler is running")
        self._plan = plan
        self._ranges = ranges
        self._folder = CaptureFolder(plan.folder)
        self._profiler: Any = None
        self._has_recorded = False
        # All profilers share one destination. Ours replaces that of any which the user has yet to start.
        shared_state = vars(ranges.profiler_state) if ranges.profiler_state else {}
        self._users_destination = {
            key: shared_state[key] for key in _DESTINATION_FIELDS if key in shared_state
        }

    def start(self) -> None:
        self._profiler = _new_profiler(self._plan, self._folder.written)
        self._ranges.was_recorded.clear()
        self._plan.start(self._profiler)
        self._enter_step(is_active=self._plan.current_step in self._plan.active_steps)

    def step(self) -> None:
        with _keeping_start_method():
            self._profiler.step()
        # The warm-up lasts one step at most, and the profiler is stopped after the last active one.
        self._enter_step(is_active=True)

    def stop(self) -> None:
        try:
            if self._profiler is not None:
                with _keeping_start_method():
                    self._profiler.stop()
                # After a failed stop, its destructor would try again and end whichever profiler runs then.
                self._profiler.stopped = True
                self._parse_if_skipped()
        finally:
            self._release_shared_state()
            self._folder.deliver()
        if self._has_recorded:
            self._check_export()

    def _enter_step(self, *, is_active: bool) -> None:
        self._has_recorded = is_active
        self._ranges.is_warming_up = not is_active

    def _release_shared_state(self) -> None:
        self._ranges.is_warming_up = False
        state = self._ranges.profiler_state
        if state is not None:
            vars(state).update(self._users_destination)
            # A profiler that failed half-way stays open, and every later span would wait for the stream.
            state.is_prof_inited = False

    def _parse_if_skipped(self) -> None:
        """torch_npu cannot start its pool in a daemon process or late in an exit, but a new Python can."""
        pool_may_be_refused = multiprocessing.current_process().daemon or at_exit.is_exiting()
        capture = self._folder.new_capture()
        if pool_may_be_refused and capture is not None and not _has_export(capture):
            subprocess.run([sys.executable, "-c", _PARSE_SCRIPT, capture], check=False)

    def _check_export(self) -> None:
        capture = self._folder.new_capture()
        if capture is None:
            warn(Message("record.no_capture", folder=self._plan.folder))
        elif not _has_export(capture):
            command = shlex.join(["mstxan", "check", str(capture)])
            warn(Message("record.no_export", folder=capture, command=command))
        elif self._ranges.was_recorded == {False}:
            warn(Message("record.no_ranges", folder=capture))


def _new_profiler(plan: CapturePlan, folder: Path) -> Any:
    api = import_module("torch_npu").profiler
    save = api.tensorboard_trace_handler(str(folder))
    if save is None:
        raise RuntimeError(f"torch_npu refuses the folder {folder}")

    profiler = api.profile(
        # Framework times and steps come from the CPU activity.
        activities=[api.ProfilerActivity.CPU, api.ProfilerActivity.NPU],
        schedule=api.schedule(**plan.schedule()),
        on_trace_ready=save,
        experimental_config=_experimental_config(api, plan.level),
    )
    for key, value in plan.metadata.items():
        text = json.dumps(value, ensure_ascii=False)
        if max(len(key), len(text)) > _LONGEST_METADATA:
            warn(Message("record.metadata_too_long", key=key[:_LONGEST_KEY_SHOWN], limit=_LONGEST_METADATA))
        else:
            profiler.add_metadata_json(key, text)
    return profiler


def _experimental_config(api: Any, level: Level) -> Any:
    known_options = inspect.signature(api._ExperimentalConfig).parameters
    marker_switch = "mstx" if "mstx" in known_options else "msprof_tx"
    options = {
        "profiler_level": getattr(api.ProfilerLevel, _PROFILER_LEVELS[level]),
        marker_switch: True,
        "export_type": "db",
    }
    if "gc_detect_threshold" in known_options:
        options["gc_detect_threshold"] = _SHORTEST_GARBAGE_COLLECTION_MS
    # Newer releases collect hardware counters by default, which the analysis does not read.
    if hasattr(api.AiCMetrics, "AiCoreNone"):
        options["aic_metrics"] = api.AiCMetrics.AiCoreNone
    return api._ExperimentalConfig(**options)


@contextmanager
def _keeping_start_method() -> Iterator[None]:
    """Parsing forces multiprocessing's start method to `fork`, which would change the job's data loaders."""
    start_method = multiprocessing.get_start_method(allow_none=True)
    try:
        yield
    finally:
        multiprocessing.set_start_method(start_method, force=True)


def _has_export(capture: Path) -> bool:
    """`analyse.done` proves nothing, as it is written after a failed parse too."""
    databases = capture.glob("ASCEND_PROFILER_OUTPUT/ascend_pytorch_profiler*.db")
    return any(database.stat().st_size > 0 for database in databases)
