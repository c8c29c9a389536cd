"""Behaving as a process should: under signals, short of memory, and with nowhere to print."""

from __future__ import annotations

import errno
import io
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mstxan.signals import STOP_SIGNALS

# A closing terminal or a scheduler sends several signals. The later ones must not cut the cleaning up short.
_SECONDS_TO_CLEAN_UP = 3
_SECONDS_BEFORE_RETRY = 0.05


class StopRequests:
    """Turns SIGINT, SIGTERM and SIGHUP into one KeyboardInterrupt, so that each of them cleans up."""

    def __init__(self) -> None:
        self.received = False
        self._last_raised = -math.inf
        self._report_unraisable = sys.unraisablehook
        sys.unraisablehook = self._retry_if_swallowed
        for number in STOP_SIGNALS:
            # Under `nohup`, SIGHUP stays ignored.
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._interrupt)

    def close(self) -> None:
        """The work is over, and a late signal has nothing left to stop."""
        self._last_raised = math.inf

    def _interrupt(self, *_: object) -> None:
        self.received = True
        if time.monotonic() - self._last_raised > _SECONDS_TO_CLEAN_UP:
            self._last_raised = time.monotonic()
            raise KeyboardInterrupt

    def _retry_if_swallowed(self, unraisable: Any) -> None:
        """Python discards an exception that is raised inside a finaliser."""
        if unraisable.exc_type is not KeyboardInterrupt:
            self._report_unraisable(unraisable)
            return
        self._last_raised = -math.inf
        threading.Timer(_SECONDS_BEFORE_RETRY, os.kill, (os.getpid(), signal.SIGTERM)).start()


@contextmanager
def recognising_lack_of_memory() -> Iterator[None]:
    """Raise MemoryError for its other forms: a library that cannot be mapped, or a refused system call."""
    try:
        yield
    except ImportError as error:
        if "failed to map segment" in str(error) and _address_space_is_limited():
            raise MemoryError from error
        raise
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise MemoryError from error
        raise


def _address_space_is_limited() -> bool:
    """Without a limit, the same error comes from a filesystem that forbids running code."""
    import resource

    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


class Output(io.FileIO):
    """A standard stream that notes a failed write instead of raising it, so that the command can finish."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        if not self.failure:
            try:
                return super().write(data)
            except OSError as error:
                self.failure = error
        return len(data)


def guard_stream(name: str) -> Output | None:
    """Put an `Output` under `sys.stdout` or `sys.stderr`. None if the stream is not a plain file."""
    stream = getattr(sys, name)
    if stream is None:
        setattr(sys, name, io.StringIO())
        return None
    buffer = getattr(stream, "buffer", None)
    if not isinstance(getattr(buffer, "raw", buffer), io.FileIO):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
        return None
    output = Output(stream.fileno(), "w", closefd=False)
    text = io.TextIOWrapper(
        io.BufferedWriter(output), stream.encoding, "backslashreplace", line_buffering=True
    )
    setattr(sys, name, text)
    return output
