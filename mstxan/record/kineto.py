"""PyTorch's own profiler and annotations, for machines without an NPU."""

from __future__ import annotations

import json
import shutil
import socket
import tempfile
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote

# Some releases write names without escaping, so these characters would make the trace invalid JSON.
_UNESCAPED = {ord('"'): "'", ord("\\"): "/", **dict.fromkeys([*range(32), *range(0xD800, 0xE000)], "_")}
own_profilers: set[Any] = set()
"""Those of `profile`. Under any other, names must stay readable in PyTorch's own tables."""


def is_recording(torch: Any) -> bool:
    # The flag is for the process, the call for this thread; some ways to profile set only one.
    return bool(
        getattr(torch.autograd.profiler, "_is_profiler_enabled", False) or torch.autograd._profiler_enabled()
    )


def start_annotation(torch: Any, name: str) -> Any:
    safe = name.translate(_UNESCAPED)
    if own_profilers and not (safe == name and name.isascii()):
        # An export calls any name outside ASCII "unknown". The reader of traces decodes this form.
        safe = "utf8:" + quote(name, errors="replace")
    annotation = torch.profiler.record_function(safe)
    annotation.__enter__()
    return annotation


def end_annotation(annotation: Any) -> None:
    annotation.__exit__(None, None, None)


def new_profiler(
    folder: Path, schedule: dict[str, int], metadata: dict[str, object], rank: int | None
) -> Any:
    import torch

    if is_recording(torch):
        raise RuntimeError("another PyTorch profiler is running")
    header: dict[str, object] = {"metadata": metadata} if metadata else {}
    if rank is not None and not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        header["distributedInfo"] = {"rank": rank}

    def save(profiler: Any) -> None:
        stamp = time.strftime("%Y%m%d%H%M%S") + f"{time.time_ns() // 10**6 % 1000:03}"
        _export(profiler, folder / f"{socket.gethostname()}_rank{rank or 0}_{stamp}.pt.trace.json", header)

    return torch.profiler.profile(schedule=torch.profiler.schedule(**schedule), on_trace_ready=save)


def _export(profiler: Any, path: Path, header: dict[str, object]) -> None:
    """Write the trace whole or not at all. The header goes in here, as PyTorch would mangle its escapes."""
    with tempfile.TemporaryDirectory(prefix=".mstxan-", dir=path.parent) as scratch:
        raw, whole = Path(scratch, "raw"), Path(scratch, "whole")
        profiler.export_chrome_trace(str(raw))
        with raw.open("rb") as source, whole.open("wb") as target:
            while source.read(1) not in (b"{", b""):
                pass
            target.write(json.dumps(header)[:-1].encode() + b"," * bool(header))
            shutil.copyfileobj(source, target)
        whole.replace(path)
