"""All that depends on torch_npu, whose features are detected rather than told from its version."""

from __future__ import annotations

import inspect
import json
import re
import zlib
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

from mstxan.record.notice import warn
from mstxan.text import Message

# The limit of the oldest collectors. Newer ones take more, but cannot be told apart from Python.
_LONGEST_NAME = 127
_REJECTED = re.compile(r"^[=+\-@]|[\x00-\x1f\x7f\ud800-\udfff]")
_LONGEST_METADATA = 4096
_SHORTEST_COLLECTION_MS = 1.0


@cache
def torch_npu() -> Any:
    """The module, if it loads, sees a device and has MSTX ranges; else None."""
    try:
        module = import_module("torch_npu")
        if not module.npu.is_available():
            return None
    except Exception as error:
        if not (isinstance(error, ModuleNotFoundError) and error.name == "torch_npu"):
            warn(Message("record.no_torch_npu", cause=f"{type(error).__name__}: {error}".rstrip(".")))
        return None
    if not hasattr(getattr(module.npu, "mstx", None), "range_start"):
        warn(Message("record.old_torch_npu"))
        return None
    return module


def start_range(name: str) -> int | None:
    """Its id, which is 0 or None when nothing records."""
    npu = torch_npu().npu
    # Asking for a stream would initialise device 0 before the job picks one, and raises in a forked worker.
    ready = not hasattr(npu, "is_initialized") or npu.is_initialized()
    range_id: int | None = npu.mstx.range_start(_fitted(name), npu.current_stream() if ready else None)
    return range_id


def end_range(range_id: int) -> None:
    torch_npu().npu.mstx.range_end(range_id)


@lru_cache(maxsize=4096)
def _fitted(name: str) -> str:
    """The name, changed only as far as CANN needs in order to keep it."""
    fitted = _REJECTED.sub(lambda match: "_" + match[0] * match[0].isprintable(), name) or "unnamed"
    if len(encoded := fitted.encode()) > _LONGEST_NAME:
        # The checksum keeps apart names that differ only past the cut.
        ending = f"~{zlib.crc32(encoded):08x}"
        fitted = encoded[: _LONGEST_NAME - len(ending)].decode(errors="ignore") + ending
    if fitted != name:
        warn(Message("record.name_changed", name=repr(name), fitted=repr(fitted), limit=_LONGEST_NAME))
    return fitted


def new_profiler(folder: Path, schedule: dict[str, int], metadata: dict[str, object]) -> Any:
    """Markers only, with the CPU activity that Framework times and steps come from."""
    api = torch_npu().profiler
    known = inspect.signature(api._ExperimentalConfig).parameters
    options = {
        "profiler_level": api.ProfilerLevel.Level_none,
        "mstx" if "mstx" in known else "msprof_tx": True,
        "export_type": "db",
    }
    if "gc_detect_threshold" in known:
        options["gc_detect_threshold"] = _SHORTEST_COLLECTION_MS
    if hasattr(api, "AiCMetrics"):
        options["aic_metrics"] = api.AiCMetrics.AiCoreNone  # Newer releases warn about their own default.
    profiler = api.profile(
        activities=[api.ProfilerActivity.CPU, api.ProfilerActivity.NPU],
        schedule=api.schedule(**schedule),
        on_trace_ready=api.tensorboard_trace_handler(str(folder)),
        experimental_config=api._ExperimentalConfig(**options),
    )
    for key, value in metadata.items():
        text = json.dumps(value, ensure_ascii=False)
        if max(len(key), len(text)) > _LONGEST_METADATA:
            warn(Message("record.metadata_too_long", key=key[:80], limit=_LONGEST_METADATA))
        else:
            profiler.add_metadata_json(key, text)
    return profiler
