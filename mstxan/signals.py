"""The signals that ask a command to stop, and putting them off while something must not be cut short."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

STOP_SIGNALS = tuple(
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
)


@contextmanager
def stop_signals_held() -> Iterator[None]:
    """Deliver stop signals only after the block. Python loses one that arrives during a fork."""
    arrived: list[int] = []
    try:
        with ExitStack() as undo:
            # A mask covers only this thread, but a handler runs whichever thread the signal reached.
            if threading.current_thread() is threading.main_thread():
                for number in STOP_SIGNALS:
                    if callable(handler := signal.getsignal(number)):
                        undo.callback(signal.signal, number, handler)
                        signal.signal(number, lambda received, _: arrived.append(received))
            # A child process inherits the mask, which protects it until it has set its own handlers.
            if sys.platform != "win32":
                mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
                undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
            yield
    finally:
        for received in arrived:
            signal.raise_signal(received)
