"""What a Dask worker does before it reads: telling what it can see."""

from __future__ import annotations

import hashlib
import os
import shutil
import socket
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mstxan import __version__
from mstxan.read.captures import Capture
from mstxan.read.discover import Discovery, discover

_SAMPLE = 65_536


@dataclass
class Sight:
    found: Discovery
    identities: list[str]
    """One per capture, equal on every worker that has the same capture."""
    scratch: str


def viewpoint(paths: Sequence[Path]) -> tuple[str, tuple[object, ...]]:
    """This worker's release, and a key that is equal for workers which see the same files."""
    key: list[object] = [
        socket.gethostname(),
        tempfile.gettempdir(),
        *(os.path.realpath(path) for path in paths),
    ]
    with suppress(OSError):
        key += [
            Path("/proc/sys/kernel/random/boot_id").read_text(),
            Path("/proc/self/ns/mnt").readlink(),
            os.getuid(),
        ]
    return __version__, tuple(key)


def look(paths: Sequence[Path]) -> Sight:
    scratch = tempfile.mkdtemp(prefix="mstxan-")
    found = discover(paths, Path(scratch))
    return Sight(found, [_identity(capture) for capture in found.captures], scratch)


def fetch(files: Sequence[Path]) -> list[bytes]:
    return [file.read_bytes() for file in files]


def tidy(scratch: str) -> None:
    shutil.rmtree(scratch, ignore_errors=True)


def _identity(capture: Capture) -> str:
    """The path is not enough: every node may keep its own rank under the same name."""
    digest = hashlib.sha256(ascii((capture.shown, capture.size)).encode())
    with suppress(OSError):
        if capture.owns_root:
            digest.update(
                ascii(sorted(file.name for file in capture.root.path.glob("profiler_info*"))).encode()
            )
        for export in capture.exports[:1]:
            with export.files[0].open("rb") as file:
                digest.update(file.read(_SAMPLE))
                file.seek(max(0, file.seek(0, os.SEEK_END) - _SAMPLE))
                digest.update(file.read())
    return digest.hexdigest()
