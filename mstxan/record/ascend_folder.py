"""Where torch_npu writes one capture, which may have to be somewhere other than the user's folder."""

from __future__ import annotations

import os
import shutil
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

from mstxan.model.torch_npu_paths import torch_npu_accepts
from mstxan.record.notice import cause_of, warn
from mstxan.text import Message

_STAGING_PREFIX = "mstxan-recording-"


class CaptureFolder:
    """For a folder that torch_npu refuses, such as `runs/lr=1e-4`, it records elsewhere and we move that."""

    def __init__(self, wanted: Path) -> None:
        self.wanted = wanted.resolve()  # torch_npu also refuses a symbolic link.
        self.written = self.wanted if torch_npu_accepts(self.wanted) else _new_staging_folder(self.wanted)
        self._earlier_captures = self._own_captures()

    def new_capture(self) -> Path | None:
        """The capture that this process has written since the folder was chosen."""
        return max(self._own_captures() - self._earlier_captures, default=None)

    def deliver(self) -> None:
        """Move whatever was recorded elsewhere into the user's folder."""
        if self.written == self.wanted:
            return
        try:
            for entry in list(self.written.iterdir()):
                shutil.move(entry, self.wanted / entry.name)
            self.written.rmdir()
        except OSError as error:
            warn(Message("record.not_moved", folder=self.wanted, staging=self.written, cause=cause_of(error)))
        else:
            self.written = self.wanted

    def _own_captures(self) -> set[Path]:
        prefix = f"{socket.gethostname()}_{os.getpid()}_"
        return {entry for entry in self.written.glob("*_ascend_pt") if entry.name.startswith(prefix)}


def _new_staging_folder(wanted: Path) -> Path:
    """In the nearest parent that will do, which is likely on the same disk and so has the room."""
    parents_below_root = list(wanted.parents)[:-1]
    for parent in [*parents_below_root, Path(tempfile.gettempdir()), Path("/tmp")]:
        if torch_npu_accepts(parent):
            with suppress(OSError):
                return Path(tempfile.mkdtemp(prefix=_STAGING_PREFIX, dir=parent)).resolve()
    raise OSError(f"torch_npu refuses the path {wanted}, and no other folder is writable")
