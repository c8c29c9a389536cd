"""Parsing one long timeline on several cores.

Each process reads all the bytes and cuts them into the same pieces, which is cheap, and they take turns at
decoding. The owner adds the helpers' columns in file order, so the result is that of reading alone. It also
decodes any piece that a helper could not, and so finds and reports all damage itself.
"""

from __future__ import annotations

import itertools
import multiprocessing
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Protocol, TypeVar

from mstxan.read.timeline.event import ArgsT, Event
from mstxan.read.timeline.json_stream import PieceDecoder, read_slices
from mstxan.text import Message

_MOST_PROCESSES = 4
"""More would add memory and little speed, as each reads the whole file."""
_PIPE_BYTES = 1 << 20
"""Lets a helper work a few pieces ahead."""

S = TypeVar("S", bound="Sorter")


class Sorter(Protocol):
    def take(self, batch: list[Event[Any]]) -> None: ...

    def blank(self: S) -> S:
        """A sorter like this one that has no events yet."""

    def extend(self: S, later: S) -> None:
        """As if this sorter had taken the other's events."""


def read_with_helpers(
    files: Sequence[Path], args_type: type[ArgsT], sorter: Sorter, processes: int
) -> tuple[dict[str, Any], list[Message]]:
    """As `read_slices`, in up to so many processes, including this one."""
    processes = min(processes, _MOST_PROCESSES) if sys.platform == "linux" else 1
    with ExitStack() as cleanup:
        pipes = [
            _start_helper(cleanup, files, args_type, sorter, turn, processes) for turn in range(1, processes)
        ]
        turns = itertools.cycle([None, *pipes])

        def is_helped(piece: bytearray) -> bool:
            pipe = next(turns)
            part = _received(pipe, len(piece)) if pipe else None
            if part is not None:
                sorter.extend(part)
            return part is not None

        return read_slices(files, args_type, sorter.take, done_elsewhere=is_helped)


def _received(pipe: Connection, piece_bytes: int) -> Any:
    """The helper's sorter for its next piece, or None."""
    with suppress(EOFError, OSError):
        its_bytes, part = pipe.recv()
        if its_bytes == piece_bytes:
            return part
    # It has died, or the file has changed since it read it.
    pipe.close()
    return None


def _start_helper(
    cleanup: ExitStack, files: Sequence[Path], args_type: type[ArgsT], sorter: Sorter, turn: int, turns: int
) -> Connection | None:
    """None if the system has no room for it."""
    import fcntl  # Windows has none.

    context = multiprocessing.get_context("fork")
    decoder, numbers = PieceDecoder(args_type), itertools.count()

    def send_own(piece: bytearray) -> bool:
        if next(numbers) % turns == turn:
            part = None
            if events := decoder.sound_events(piece):
                part = sorter.blank()
                part.take(events)
            sending.send((len(piece), part))
        return True

    def serve() -> None:
        try:
            receiving.close()
            read_slices(files, args_type, lambda _: None, done_elsewhere=send_own)
        finally:
            os._exit(0)  # The owner has gone, or will meet the same fault and report it.

    try:
        receiving, sending = context.Pipe(duplex=False)
        cleanup.enter_context(receiving)
        with sending:
            with suppress(OSError):
                fcntl.fcntl(sending, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            helper = context.Process(target=serve)
            helper.start()
    except OSError:
        return None
    cleanup.callback(helper.join)
    cleanup.callback(helper.kill)
    return receiving
