"""Running the worker on this machine's cores, surviving a worker that is killed.

Each worker has a pipe of its own. `ProcessPoolExecutor` shares one queue among them, so it cannot say which
capture killed a worker, and it hangs if one dies halfway through an answer.
"""

from __future__ import annotations

import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from importlib import import_module
from multiprocessing.connection import Connection, wait
from pathlib import Path

from mstxan.collect.long_captures import LONG_EXPORT_BYTES
from mstxan.collect.machine import keep_freed_memory
from mstxan.collect.outcome import Outcome, Request
from mstxan.collect.worker import summarise, summarise_all
from mstxan.model.progress import Progress
from mstxan.read.captures import Capture
from mstxan.signals import STOP_SIGNALS, stop_signals_held
from mstxan.text import Message

Batch = list[Capture]

_BATCH_BYTES = 8 * 2**20
_LARGEST_BATCH = 32
_FEWEST_BATCHES_PER_WORKER = 8
# A worker holds its next batch already, so that it never waits for the main process.
_BATCHES_IN_HAND = 2
# Keeps one thread from forking at a bad moment for another. A child that inherits a pipe's far end stops that
# pipe from reporting a death, and one that inherits a half-done import waits for it for ever.
_FORK_LOCK = threading.Lock()

if sys.platform == "linux":
    _CONTEXT = multiprocessing.get_context("fork")
else:
    _CONTEXT = multiprocessing.get_context("spawn")


def batches(captures: Sequence[Capture], workers: int) -> list[Batch]:
    """Largest first, so that no core is left alone with a big one. Small captures share a round trip."""
    most = min(_LARGEST_BATCH, len(captures) // (_FEWEST_BATCHES_PER_WORKER * workers))
    grouped: list[Batch] = []
    for done, capture in enumerate(sorted(captures, key=lambda capture: -capture.size)):
        last = grouped[-1] if grouped else []
        # The last batches are smaller, so that the workers finish together.
        most = min(most, (len(captures) - done) // (_BATCHES_IN_HAND * workers))
        if last and len(last) < most and last[0].size * len(last) < _BATCH_BYTES:
            last.append(capture)
        else:
            grouped.append([capture])
    return grouped


def read_locally(
    captures: Sequence[Capture],
    request: Request,
    jobs: int,
    scratch: Path,
    progress: Progress,
    preload: Sequence[str] = (),
) -> list[Outcome]:
    """With `jobs` 0, in this process. Otherwise it imports the modules in `preload` meanwhile."""
    outcomes: list[Outcome] = []

    def accept(finished: Sequence[Outcome]) -> None:
        outcomes.extend(finished)
        progress(len(outcomes), len(captures))

    # A daemon process may not have children.
    if not jobs or multiprocessing.current_process().daemon:
        for capture in captures:
            accept([summarise(capture, request)])
        return outcomes

    # Loaded before the fork, the readers are shared by all workers.
    for export_format in {capture.exports[0].format for capture in captures if capture.exports}:
        _ = export_format.reader

    # Cores that get no capture of their own help with the others.
    with_helpers = replace(request, processes=max(jobs // max(len(captures), 1), 1))
    waiting = batches(captures, jobs)
    while waiting:
        suspects, waiting = _run_workers(waiting, with_helpers, jobs, scratch, accept, preload)
        for capture in suspects:
            # Alone, a capture shows whether it was the cause, and has the most memory to work with.
            killed_again, _ = _run_workers([[capture]], request, 1, scratch, accept)
            if killed_again:
                failure = Outcome(capture, capture.rank)
                failure.report(Message("collect.worker_killed"))
                accept([failure])
            else:
                outcomes[-1].notes.append(Message("collect.worker_replaced"))
    return outcomes


def _run_workers(
    work: Sequence[Batch],
    request: Request,
    jobs: int,
    scratch: Path,
    accept: Callable[[Sequence[Outcome]], None],
    preload: Sequence[str] = (),
) -> tuple[list[Capture], list[Batch]]:
    """Returns the captures whose workers died, and the batches that no worker was left to take."""
    waiting = deque(range(len(work)))
    suspects: list[Capture] = []
    workers: list[_Worker] = []
    with ExitStack() as cleanup:
        with stop_signals_held():
            loading = threading.Thread(target=_load, args=(preload,))
            for _ in range(min(jobs, len(work))):
                workers.append(_Worker(work, request, scratch))
                cleanup.callback(workers[-1].stop)
            loading.start()
            cleanup.callback(loading.join)

        while busy := _hand_out(waiting, workers):
            ready = wait([worker.pipe for worker in busy])
            for worker in (worker for worker in busy if worker.pipe in ready):
                finished = worker.receive()
                number = worker.in_hand.popleft()
                if finished is None:
                    suspects += work[number]
                    waiting.extendleft(worker.in_hand)
                    workers.remove(worker)
                else:
                    accept(finished)
    return suspects, [work[number] for number in waiting]


def _hand_out(waiting: deque[int], workers: Sequence[_Worker]) -> list[_Worker]:
    """Give out batches in turn, and return the workers that have any."""
    for level in range(_BATCHES_IN_HAND):
        for worker in workers:
            # The last batches go to whoever is free first.
            reserve = len(workers) if level else 0
            if len(waiting) > reserve and len(worker.in_hand) == level:
                worker.give(waiting.popleft())
    return [worker for worker in workers if worker.in_hand]


def _load(modules: Sequence[str]) -> None:
    # Whatever fails here fails again where the module is needed, and is explained there.
    with _FORK_LOCK, suppress(Exception):
        for name in modules:
            import_module(name)


class _Worker:
    """A process that reads the batches whose numbers it is given."""

    def __init__(self, work: Sequence[Batch], request: Request, scratch: Path) -> None:
        self.in_hand: deque[int] = deque()
        with _FORK_LOCK:
            self.pipe, far_end = _CONTEXT.Pipe()
            with far_end:
                self._process = _CONTEXT.Process(target=_serve, args=(far_end, work, request, scratch))
                self._process.start()

    def give(self, number: int) -> None:
        self.in_hand.append(number)
        # If it has died, `receive` says so.
        with suppress(OSError):
            self.pipe.send(number)

    def receive(self) -> list[Outcome] | None:
        """None if it has died."""
        try:
            finished: list[Outcome] = self.pipe.recv()
        except (EOFError, OSError):
            return None
        return finished

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()


def _serve(pipe: Connection, work: Sequence[Batch], request: Request, scratch: Path) -> None:
    """A worker's whole life. The main process ends it."""
    try:
        _leave_signals_to_parent()
        keep_freed_memory()
        # The main process removes this folder, even after a worker was killed.
        tempfile.tempdir = str(scratch)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        while True:
            batch = work[pipe.recv()]
            # Protocol 5 spares a copy of every array, but makes each small one three times as large.
            protocol = 5 if batch[0].size > LONG_EXPORT_BYTES else 4
            pipe.send_bytes(pickle.dumps(summarise_all(batch, request), protocol))
    finally:
        # Out of memory, say. The main process reports it, so a traceback would only be noise.
        os._exit(1)


def _leave_signals_to_parent() -> None:
    """A terminal signals the whole group, and the main process decides what then happens."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else signal.SIG_IGN)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
