"""Loading torch_npu, and MSTX ranges. Its features are detected, never told from its version."""

from __future__ import annotations

import re
import sys
import zlib
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from mstxan.record.notice import cause_of, warn
from mstxan.text import Message

# The limit of the oldest collectors. Newer ones take more, but cannot be told apart from Python.
_LONGEST_NAME_BYTES = 127
_REJECTED_FIRST_CHARACTERS = ("=", "+", "-", "@")
_CONTROLS_AND_SURROGATES = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")


class Ranges:
    """Starts and ends MSTX ranges, and leaves the stream alone while nothing records.

    Up to torch_npu 26.0.0, passing a stream waits until the task queue is empty, even with no profiler on.
    No call says whether ranges are being recorded, so that is told from two signs: the state of torch_npu's
    profiler, and the id of a host-only range, which is 0 unless some tool records.
    """

    def __init__(self, torch_npu: Any) -> None:
        self._npu = torch_npu.npu
        self.end = torch_npu.npu.mstx.range_end
        self.profiler_state = _profiler_state()
        self.is_warming_up = False
        """Set by our own profiler for the step in which it is open, but does not record yet."""
        self.was_recorded: set[bool] = set()
        """Whether ranges under an open profiler got an id. Only False means that it failed to start."""
        self._outside_tool_records = False

    def is_profiler_open(self) -> bool:
        """Whether a torch_npu profiler, ours or the user's, is warming up or recording."""
        return self.profiler_state is not None and self.profiler_state.is_prof_inited

    def start(self, name: str) -> int | None:
        """The range's id, which is 0 or None when nothing records."""
        name = _name_for_cann(name)
        state = self.profiler_state
        # A release that hides its state always gets the stream, since otherwise Device times would be lost.
        if state is None or (state.is_prof_inited and not self.is_warming_up):
            range_id = self._start_on_stream(name)
            self.was_recorded.add(bool(range_id))
            return range_id

        # A tool such as msmonitor can begin at any time. The span that discovers it has no Device time.
        if self._outside_tool_records:
            range_id = self._start_on_stream(name)
        else:
            range_id = self._npu.mstx.range_start(name, None)
        self._outside_tool_records = bool(range_id)
        return range_id

    def _start_on_stream(self, name: str) -> int | None:
        # Asking for a stream initialises device 0 before the job picks one, and raises in a forked worker.
        stream = self._npu.current_stream() if self._npu.is_initialized() else None
        range_id: int | None = self._npu.mstx.range_start(name, stream)
        return range_id


@cache
def ranges() -> Ranges | None:
    """None unless torch_npu loads, sees a device and has MSTX ranges."""
    try:
        torch_npu = import_module("torch_npu")
        if not torch_npu.npu.is_available():
            return None
    except Exception as error:
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == "torch_npu"
        if not is_absent:
            warn(Message("record.no_torch_npu", cause=cause_of(error)))
        return None

    mstx = getattr(torch_npu.npu, "mstx", None)
    if not hasattr(mstx, "range_start"):
        warn(Message("record.old_torch_npu"))
        return None
    return Ranges(torch_npu)


def _profiler_state() -> Any:
    """The private object that all of torch_npu's profilers share, or None in a release without it."""
    module = sys.modules.get("torch_npu.profiler._profiler_path_creator")
    shared_object = getattr(module, "ProfPathCreator", None)
    state = shared_object() if shared_object else None
    return state if hasattr(state, "is_prof_inited") else None


@lru_cache(maxsize=4096)
def _name_for_cann(name: str) -> str:
    """The name, changed only as far as CANN needs in order to keep it."""
    fitted = _CONTROLS_AND_SURROGATES.sub("_", name) or "unnamed"
    if fitted.startswith(_REJECTED_FIRST_CHARACTERS):
        fitted = "_" + fitted

    encoded = fitted.encode()
    if len(encoded) > _LONGEST_NAME_BYTES:
        # The checksum keeps apart names that differ only past the cut.
        ending = f"~{zlib.crc32(encoded):08x}"
        beginning = encoded[: _LONGEST_NAME_BYTES - len(ending)]
        fitted = beginning.decode(errors="ignore") + ending

    if fitted != name:
        warn(Message("record.name_changed", name=repr(name), fitted=repr(fitted), limit=_LONGEST_NAME_BYTES))
    return fitted
