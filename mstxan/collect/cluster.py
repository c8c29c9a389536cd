"""Running the worker on a Dask cluster: each capture is read once, where it lies."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from mstxan import __version__
from mstxan.collect import cluster_tasks
from mstxan.collect.cluster_tasks import Sight
from mstxan.collect.outcome import Outcome, Request
from mstxan.collect.pool import Progress, batches
from mstxan.collect.worker import summarise_all
from mstxan.errors import MstxanError, Problem
from mstxan.read.captures import Capture, Place
from mstxan.read.discover import Discovery
from mstxan.text import Message

_PATIENCE = 5
"""Seconds to wait for the scheduler, and again for a first worker."""


@dataclass(eq=False)
class _View:
    """Workers that see the same files."""

    workers: list[str]
    sight: Sight


def read_on_cluster(
    address: str, paths: Sequence[Path], request: Request, scratch: Path, progress: Progress
) -> tuple[Discovery, list[Outcome]]:
    with _without_dask_logs(), _connect(address) as client:
        cluster = _Cluster(client)
        try:
            cluster.look(paths)
            cluster.fetch_logs(scratch)
            return cluster.found, cluster.read(request, progress)
        except (OSError, CancelledError, RuntimeError) as error:
            raise MstxanError(Message("cluster.lost", address=address, cause=type(error).__name__)) from None
        finally:
            cluster.tidy()


@contextmanager
def _without_dask_logs() -> Iterator[None]:
    """Dask logs a traceback for each attempt to reach a lost scheduler, which we report once."""
    logger = logging.getLogger("distributed.client")
    logger.addFilter(silence := lambda _: False)
    try:
        yield
    finally:
        logger.removeFilter(silence)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise MstxanError(Message("cluster.no_dask")) from None
    try:
        client = Client(address, timeout=_PATIENCE, set_as_default=False)
    except Exception as error:  # Dask raises a different type for each way in which an address can be wrong.
        cause = str(error.__cause__ or error).rpartition(": ")[2].rstrip(".") or type(error).__name__
        raise MstxanError(Message("cluster.unreachable", address=address, cause=cause)) from None
    deadline = time.monotonic() + _PATIENCE
    while not client.nthreads():
        if time.monotonic() > deadline:
            client.close()
            raise MstxanError(Message("cluster.no_workers", address=address))
        time.sleep(0.1)
    return client


class _Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._views: list[_View] = []
        self.found = Discovery()

    def look(self, paths: Sequence[Path]) -> None:
        alike: dict[object, list[str]] = defaultdict(list)
        for worker, answer in sorted(
            self._client.run(cluster_tasks.viewpoint, paths, on_error="return").items()
        ):
            if isinstance(answer, tuple) and answer[0] == __version__:
                alike[answer[1]].append(worker)
            else:
                cause = answer[0] if isinstance(answer, tuple) else type(answer).__name__
                self._report(Message("cluster.unfit", worker=worker, version=__version__, cause=cause))
        groups = list(alike.values())
        for number, sight in self._run(cluster_tasks.look, [(workers, (paths,)) for workers in groups]):
            if sight is None:
                self._report(Message("cluster.blind", worker=groups[number][0]))
            else:
                self._views.append(_View(groups[number], sight))
        self._views.sort(key=lambda view: view.workers)
        self.found.problems += dict.fromkeys(p for view in self._views for p in view.sight.found.problems)

    def fetch_logs(self, scratch: Path) -> None:
        """Training logs are small, and are read together, so they are copied here."""
        wanted: dict[_View, list[Place]] = defaultdict(list)
        holders = {log.shown: (view, log) for view in self._views for log in view.sight.found.logs}
        for view, log in holders.values():
            wanted[view].append(log)
        logs = list(wanted.values())
        jobs = [(view.workers, ([log.path for log in places],)) for view, places in wanted.items()]
        for number, contents in self._run(cluster_tasks.fetch, jobs):
            if contents is None:
                self.found.problems += [Problem(Message("cluster.died"), log.shown) for log in logs[number]]
            for log, content in zip(logs[number], contents or (), strict=False):
                copy = scratch.joinpath("logs", *log.parts[:-1], log.path.name)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)
                self.found.logs.append(Place(copy, log.parts))
        self.found.logs.sort(key=lambda log: log.parts)

    def read(self, request: Request, progress: Progress) -> list[Outcome]:
        holders: dict[str, dict[_View, Capture]] = defaultdict(dict)
        for view in self._views:
            for identity, capture in zip(view.sight.identities, view.sight.found.captures, strict=True):
                holders[identity][view] = capture
        outcomes: list[Outcome] = []
        waiting = list(holders.values())
        while waiting:
            assigned, waiting = _assign(waiting), []
            jobs = [(view.workers, ([c[view] for c in batch], request)) for view, batch in assigned]
            for number, finished in self._run(summarise_all, jobs):
                view, batch = assigned[number]
                outcomes += finished or []
                for copies in batch if finished is None else ():
                    capture = copies.pop(view)
                    if copies:
                        waiting.append(copies)
                    else:
                        outcomes.append(Outcome(capture, capture.rank))
                        outcomes[-1].report(Message("cluster.died"))
                progress(len(outcomes), len(holders))
        return outcomes

    def tidy(self) -> None:
        with suppress(Exception):
            alive = self._client.nthreads()
            for view in self._views:
                if workers := [worker for worker in view.workers if worker in alive]:
                    self._client.run(
                        cluster_tasks.tidy, view.sight.scratch, workers=workers[:1], on_error="ignore"
                    )

    def _run(
        self, function: Callable[..., Any], jobs: Sequence[tuple[list[str], tuple[Any, ...]]]
    ) -> Iterator[tuple[int, Any]]:
        """Yield each job's number and result; None if it failed, or if every worker that could do it died."""
        # Wrapped, so that Dask does not search the arguments for keys of its own.
        running = {
            number: self._client.submit(
                partial(function, *arguments), workers=workers, key=f"mstxan-{uuid4()}"
            )
            for number, (workers, arguments) in enumerate(jobs)
        }
        while running:
            alive = self._client.nthreads()
            for number, future in list(running.items()):
                result = None
                if future.status == "cancelled":
                    raise CancelledError
                if future.status == "finished":
                    with suppress(TimeoutError, asyncio.TimeoutError):
                        result = future.result(timeout=_PATIENCE)
                # Dask would wait for ever for one of the job's workers to come back.
                orphaned = alive.keys().isdisjoint(jobs[number][0])
                if result is not None or orphaned or future.status == "error":
                    running.pop(number).release()
                    yield number, result
            time.sleep(0.02 if running else 0)

    def _report(self, message: Message) -> None:
        self.found.problems.append(Problem(message))


def _assign(captures: Sequence[dict[_View, Capture]]) -> list[tuple[_View, list[dict[_View, Capture]]]]:
    """Each capture goes to the least busy view that has it, those with the fewest choices first."""
    load: dict[_View, float] = defaultdict(float)
    chosen: dict[_View, dict[Capture, dict[_View, Capture]]] = defaultdict(dict)
    for copies in sorted(captures, key=len):
        view = min(copies, key=load.__getitem__)
        load[view] += (copies[view].size + 1) / len(view.workers)
        chosen[view][copies[view]] = copies
    return [
        (view, [mine[capture] for capture in batch])
        for view, mine in chosen.items()
        for batch in batches(list(mine), len(view.workers))
    ]
