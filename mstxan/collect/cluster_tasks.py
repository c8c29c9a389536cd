"""What runs on a Dask cluster besides the reading itself."""

from __future__ import annotations

import hashlib
import os
import shutil
import socket
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mstxan import __version__
from mstxan.read.captures import Capture
from mstxan.read.discover import Discovery, discover
from mstxan.scratch import scratch_folder

_SAMPLE = 65_536
"""Bytes at each end of an export that tell it from others of its name and size."""
_open_scratch: dict[str, ExitStack] = {}
"""The folders that this worker has unpacked archives into, until `tidy` removes them."""


@dataclass
class Viewpoint:
    release: str
    files_key: tuple[object, ...]
    """Equal for workers that see the same files."""
    present: list[Path]
    """The given paths that exist here."""


@dataclass
class NodeListing:
    found: Discovery
    identities: list[str]
    """One per capture, equal on every worker that has the same capture."""
    scratch: str


def viewpoint(paths: Sequence[Path]) -> Viewpoint:
    key: list[object] = [socket.gethostname(), tempfile.gettempdir()]
    key += [os.path.realpath(path) for path in paths]
    # Machines and containers can share a name, and users on one machine may not read the same files.
    with suppress(OSError):
        key.append(Path("/proc/sys/kernel/random/boot_id").read_text())
        key.append(Path("/proc/self/ns/mnt").readlink())
        key.append(os.getuid())
    present = [path for path in paths if os.path.exists(path)]  # noqa: PTH110 (never raises)
    return Viewpoint(__version__, tuple(key), present)


def list_captures(paths: Sequence[Path]) -> NodeListing:
    with ExitStack() as cleanup:
        scratch = cleanup.enter_context(scratch_folder())
        found = discover(paths, scratch)
        identities = [_identity(capture) for capture in found.captures]
        _open_scratch[str(scratch)] = cleanup.pop_all()
    return NodeListing(found, identities, str(scratch))


def fetch(files: Sequence[Path]) -> list[bytes]:
    return [file.read_bytes() for file in files]


def tidy(scratch: str) -> None:
    if cleanup := _open_scratch.pop(scratch, None):
        cleanup.close()
    # The worker that made it may have died.
    shutil.rmtree(scratch, ignore_errors=True)


def stalled_workers(dask_scheduler: Any) -> dict[str, bool]:
    """On the scheduler: whether each worker is paused, with no task running whose end could free memory."""
    return {
        address: worker.status.name == "paused" and not worker.executing
        for address, worker in dask_scheduler.workers.items()
    }


def _identity(capture: Capture) -> str:
    """The path is not enough: every node may keep its own rank under the same name."""
    digest = hashlib.sha256(ascii((capture.shown, capture.size)).encode())
    with suppress(OSError):
        if capture.owns_root:
            # These files carry the rank in their names.
            info_names = sorted(file.name for file in capture.root.path.glob("profiler_info*"))
            digest.update(ascii(info_names).encode())
        for path in _files_to_sample(capture):
            digest.update(_both_ends(path))
    return digest.hexdigest()


def _files_to_sample(capture: Capture) -> list[Path]:
    if capture.exports:
        return [capture.exports[0].files[0]]
    return [place.path for place, _ in capture.summaries]


def _both_ends(path: Path) -> bytes:
    with path.open("rb") as file:
        head = file.read(_SAMPLE)
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - _SAMPLE))
        return head + file.read()
