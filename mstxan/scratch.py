"""Temporary folders that do not outlive a killed process for long: the next run removes them."""

from __future__ import annotations

import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from mstxan.signals import stop_signals_held

# Some shared filesystems keep locks per host, so only a folder made on this host can be judged by its lock.
_LOCK_NAME = f"in-use-on-{socket.gethostname()}"


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """An empty folder, hidden inside `parent` or else in `TMPDIR`, that is removed afterwards."""
    prefix = ".mstxan-" if parent else "mstxan-"
    parent = parent or Path(tempfile.gettempdir())
    _remove_abandoned(parent, prefix)
    cleanup = ExitStack()
    try:
        with stop_signals_held():
            folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
            cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            # The lock gets its name only once it is held, so that no other run sees it free.
            lock = cleanup.enter_context((folder / "lock").open("wb"))
            if _try_lock(lock):
                (folder / "lock").rename(folder / _LOCK_NAME)
        (folder / "files").mkdir()
        yield folder / "files"
    finally:
        with stop_signals_held():
            cleanup.close()


def _remove_abandoned(parent: Path, prefix: str) -> None:
    """The system releases a lock when its process ends, however it ends."""
    with suppress(OSError):
        for folder in parent.glob(f"{prefix}*"):
            with suppress(OSError):
                if _is_own_folder(folder):
                    with (folder / _LOCK_NAME).open("r+b") as lock:
                        is_abandoned = _try_lock(lock)
                    if is_abandoned:
                        shutil.rmtree(folder, ignore_errors=True)


def _is_own_folder(folder: Path) -> bool:
    return sys.platform != "win32" and not folder.is_symlink() and folder.stat().st_uid == os.getuid()


def _try_lock(file: IO[bytes]) -> bool:
    """False if another process holds the lock, or if the system has no locks."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
