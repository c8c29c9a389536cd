"""Finishing a recording that is still open when the process ends."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Callable
from importlib import import_module

_open_hooks: list[ExitHook] = []
_is_exiting = False


class ExitHook:
    """Calls `finish` when this process ends, unless it is cancelled first."""

    def __init__(self, finish: Callable[[], None]) -> None:
        self.finish = finish
        self.process_id = os.getpid()
        self.thread = threading.current_thread()
        _open_hooks.append(self)
        _listen_for_exit()

    def cancel(self) -> None:
        if self in _open_hooks:
            _open_hooks.remove(self)


def is_exiting() -> bool:
    return _is_exiting or not threading.main_thread().is_alive()


def _listen_for_exit() -> None:
    # Of several hooks, the last registered runs first. Ours must run before torch_npu shuts the device down.
    atexit.unregister(_finish_all)
    atexit.register(_finish_all)

    # By the time of `atexit`, the process pool in which torch_npu parses has been shut down, and a worker
    # forked by multiprocessing never gets that far. Threading's private hook runs earlier, and in both.
    register_early = getattr(threading, "_register_atexit", None)
    if register_early is not None and not is_exiting():
        import_module("concurrent.futures.process")  # It registers the pool's shutdown, which must run later.
        register_early(_finish_main_thread)


def _finish_main_thread() -> None:
    """Other threads may go on training after the main one has returned."""
    _finish([hook for hook in _open_hooks if hook.thread is threading.current_thread()])


def _finish_all() -> None:
    _finish(list(_open_hooks))


def _finish(hooks: list[ExitHook]) -> None:
    global _is_exiting
    _is_exiting = True
    for hook in hooks:
        hook.cancel()
        # A forked child, such as a data loader's worker, inherits hooks that are not its to run.
        if hook.process_id == os.getpid():
            hook.finish()
