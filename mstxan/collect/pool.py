"""Running the worker on this machine's cores, surviving a worker that is killed."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from mstxan.collect.outcome import Outcome, Request
from mstxan.collect.worker import summarise, summarise_all
from mstxan.read.captures import Capture
from mstxan.text import Message

Progress = Callable[[int, int | None], None]
_BATCH_BYTES = 8 * 2**20
_LARGEST_BATCH = 32


def batches(captures: Sequence[Capture], workers: int) -> list[list[Capture]]:
    """Largest first, so that no core is left alone with a big one. Small captures share a round trip."""
    most = max(1, min(_LARGEST_BATCH, len(captures) // (8 * workers)))
    grouped: list[list[Capture]] = []
    for capture in sorted(captures, key=lambda capture: -capture.size):
        if not grouped or len(grouped[-1]) >= most or grouped[-1][0].size * len(grouped[-1]) >= _BATCH_BYTES:
            grouped.append([])
        grouped[-1].append(capture)
    return grouped


def read_locally(
    captures: Sequence[Capture], request: Request, jobs: int, scratch: Path, progress: Progress
) -> list[Outcome]:
    """With `jobs` 0, in this process."""
    outcomes: list[Outcome] = []

    def accept(finished: Sequence[Outcome]) -> None:
        outcomes.extend(finished)
        progress(len(outcomes), len(captures))

    if not jobs or multiprocessing.current_process().daemon:
        for capture in captures:
            accept([summarise(capture, request)])
        return outcomes
    # Loaded before the fork, the readers are shared by all workers.
    for export_format in {capture.exports[0].format for capture in captures if capture.exports}:
        _ = export_format.reader
    waiting = deque(batches(captures, jobs))
    while waiting:
        for capture in _drain(waiting, request, min(jobs, len(waiting)), scratch, accept):
            # Alone, a capture shows whether it was the cause, and has the most memory to work with.
            if _drain(deque([[capture]]), request, 1, scratch, accept):
                accept([Outcome(capture, capture.rank)])
                outcomes[-1].report(Message("collect.worker_killed"))
            else:
                outcomes[-1].notes.append(Message("collect.worker_replaced"))
    return outcomes


def _drain(
    waiting: deque[list[Capture]],
    request: Request,
    jobs: int,
    scratch: Path,
    accept: Callable[[Sequence[Outcome]], None],
) -> list[Capture]:
    """Work through the batches until a worker dies. Returns the captures that were then under way."""
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    bystanders = set(multiprocessing.active_children())
    running: dict[Future[list[Outcome]], list[Capture]] = {}
    pool = ProcessPoolExecutor(jobs, context, _prepare_worker, (scratch,))
    loading = None
    try:
        while waiting or running:
            with _signals_held():
                while waiting and len(running) < 2 * jobs:
                    future = pool.submit(summarise_all, waiting[0], request)
                    running[future] = waiting.popleft()
                if loading is None:
                    # Merging needs pandas, which takes as long to load as a small job takes to read.
                    loading = threading.Thread(target=import_module, args=("pandas",))
                    loading.start()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                accept(future.result())
                del running[future]
    except BrokenProcessPool:
        return [capture for batch in running.values() for capture in batch]
    finally:
        if running:
            for worker in set(multiprocessing.active_children()) - bystanders:
                worker.kill()
        pool.shutdown(cancel_futures=True)
        if loading:
            loading.join()
    return []


@contextmanager
def _signals_held() -> Iterator[None]:
    """Python drops a Ctrl-C that arrives during a fork. The workers inherit the mask, and so ignore it."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _prepare_worker(scratch: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # The main process removes this folder, even after a worker was killed.
    tempfile.tempdir = str(scratch)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
