"""PyTorch's own profiler (Kineto) and its annotations, for machines without an NPU."""

from __future__ import annotations

import json
import shutil
import socket
import tempfile
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

from mstxan.record.profile_options import CapturePlan

# Some releases write names without escaping, so these characters would make the trace invalid JSON.
_CONTROLS_AND_SURROGATES = [*range(32), *range(0xD800, 0xE000)]
_JSON_SAFE = {ord('"'): "'", ord("\\"): "/"} | dict.fromkeys(_CONTROLS_AND_SURROGATES, "_")

_own_profilers: set[KinetoProfiler] = set()


def is_recording(torch: Any) -> bool:
    # The flag is for the process and the call for this thread. Some ways to profile set only one.
    process_records = getattr(torch.autograd.profiler, "_is_profiler_enabled", False)
    return bool(process_records or torch.autograd._profiler_enabled())


def start_annotation(torch: Any, name: str) -> Any:
    annotation = torch.profiler.record_function(_name_for_trace(name))
    annotation.__enter__()
    return annotation


def end_annotation(annotation: Any) -> None:
    annotation.__exit__(None, None, None)


def _name_for_trace(name: str) -> str:
    """An export calls any name outside ASCII "unknown", so we encode it and our reader decodes it."""
    safe_name = name.translate(_JSON_SAFE)
    survives_export = safe_name == name and name.isascii()
    # Under the user's own profiler, names must stay readable in PyTorch's tables.
    if survives_export or not _own_profilers:
        return safe_name
    return "utf8:" + quote(name, errors="replace")


class KinetoProfiler:
    """It has no levels: a GPU's kernels are always recorded."""

    def __init__(self, plan: CapturePlan) -> None:
        import torch

        if is_recording(torch):
            raise RuntimeError("another PyTorch profiler is running")
        self._plan = plan
        self._header = _trace_header(torch, plan)
        schedule = torch.profiler.schedule(**plan.schedule())
        self._profiler = torch.profiler.profile(schedule=schedule, on_trace_ready=self._save)

    def start(self) -> None:
        _own_profilers.add(self)
        self._plan.start(self._profiler)

    def step(self) -> None:
        self._profiler.step()

    def stop(self) -> None:
        _own_profilers.discard(self)
        self._profiler.stop()

    def _save(self, profiler: Any) -> None:
        """Write the trace whole or not at all."""
        to_the_millisecond = datetime.now().strftime("%Y%m%d%H%M%S%f")[:-3]
        name = f"{socket.gethostname()}_rank{self._plan.rank or 0}_{to_the_millisecond}.pt.trace.json"
        with tempfile.TemporaryDirectory(prefix=".mstxan-", dir=self._plan.folder) as scratch:
            exported = Path(scratch, "exported")
            finished = Path(scratch, "finished")
            profiler.export_chrome_trace(str(exported))
            with exported.open("rb") as source, finished.open("wb") as target:
                _copy_with_header(source, target, self._header)
            finished.replace(self._plan.folder / name)


def _trace_header(torch: Any, plan: CapturePlan) -> dict[str, object]:
    header: dict[str, object] = {}
    if plan.metadata:
        header["metadata"] = plan.metadata
    pytorch_writes_rank = torch.distributed.is_available() and torch.distributed.is_initialized()
    if plan.rank is not None and not pytorch_writes_rank:
        header["distributedInfo"] = {"rank": plan.rank}
    return header


def _copy_with_header(source: BinaryIO, target: BinaryIO, header: dict[str, object]) -> None:
    """Add keys at the start of the trace's object. PyTorch's `add_metadata` would mangle their escapes."""
    while source.read(1) not in (b"{", b""):
        pass
    target.write(b"{")
    for key, value in header.items():
        target.write(f"{json.dumps(key)}: {json.dumps(value)},".encode())
    shutil.copyfileobj(source, target)
