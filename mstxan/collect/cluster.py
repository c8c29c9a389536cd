"""Running the worker on a Dask cluster: each capture is read once, where it lies."""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from mstxan import __version__
from mstxan.collect import cluster_tasks
from mstxan.collect.cluster_jobs import PATIENCE, ClusterJob, Failure, JobRunner
from mstxan.collect.cluster_tasks import NodeListing, Viewpoint
from mstxan.collect.outcome import Outcome, Request
from mstxan.collect.pool import batches
from mstxan.collect.worker import summarise_all
from mstxan.errors import MstxanError, Problem
from mstxan.model.progress import Progress
from mstxan.read.captures import Capture, Place
from mstxan.read.discover import Discovery
from mstxan.text import Message


@dataclass(eq=False)
class _WorkerGroup:
    """Workers that see the same files."""

    workers: list[str]
    listing: NodeListing


_Copies = dict[_WorkerGroup, Capture]
"""One capture, as each node that has it sees it."""


def read_on_cluster(
    address: str, paths: Sequence[Path], request: Request, scratch: Path, progress: Progress
) -> tuple[Discovery, list[Outcome]]:
    with _without_dask_logs(), _connect(address) as client:
        cluster = _Cluster(client)
        try:
            cluster.list_captures(paths)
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

    def silence(_: logging.LogRecord) -> bool:
        return False

    logger.addFilter(silence)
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
        client = Client(address, timeout=PATIENCE, set_as_default=False)
    except Exception as error:  # Dask raises a different type for each way in which an address can be wrong.
        raise MstxanError(Message("cluster.unreachable", address=address, cause=_root_cause(error))) from None
    deadline = time.monotonic() + PATIENCE
    while not client.nthreads():
        if time.monotonic() > deadline:
            client.close()
            raise MstxanError(Message("cluster.no_workers", address=address))
        time.sleep(0.1)
    return client


def _root_cause(error: Exception) -> str:
    """Dask puts what it was doing before the reason, as in `in <TCPConnector>: Connection refused`."""
    text = str(error.__cause__ or error)
    reason = text.rpartition(": ")[2].rstrip(".")
    return reason or type(error).__name__


class _Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._runner = JobRunner(client)
        self._nodes: list[_WorkerGroup] = []
        self.found = Discovery()

    def list_captures(self, paths: Sequence[Path]) -> None:
        groups = self._workers_by_node(paths)
        jobs = [ClusterJob(workers, partial(cluster_tasks.list_captures, paths)) for workers in groups]
        for number, listing in self._runner.run(jobs):
            if isinstance(listing, Failure):
                is_paused = listing.reason.key == "cluster.paused"
                key = "cluster.blind_paused" if is_paused else "cluster.blind"
                self.found.problems.append(Problem(Message(key, worker=groups[number][0])))
            else:
                self._nodes.append(_WorkerGroup(groups[number], listing))
        self._nodes.sort(key=lambda node: node.workers)
        problems = [problem for node in self._nodes for problem in node.listing.found.problems]
        self.found.problems += dict.fromkeys(problems)  # Nodes that share a folder meet the same problems.
        unread = [file for node in self._nodes for file in node.listing.found.unread]
        self.found.unread += dict.fromkeys(unread)

    def _workers_by_node(self, paths: Sequence[Path]) -> list[list[str]]:
        """Raises if a path exists on no worker. One that only some nodes have is in order."""
        groups: dict[object, list[str]] = defaultdict(list)
        present: set[Path] = set()
        answers = self._client.run(cluster_tasks.viewpoint, paths, on_error="return")
        for worker, answer in sorted(answers.items()):
            if isinstance(answer, Viewpoint) and answer.release == __version__:
                groups[answer.files_key].append(worker)
                present.update(answer.present)
            else:
                unfit = Message("cluster.unfit", worker=worker, version=__version__, cause=_what_is(answer))
                self.found.problems.append(Problem(unfit))
        for path in paths:
            if groups and path not in present:
                raise MstxanError(Message("cluster.no_such_path", path=path), self.found.problems)
        return list(groups.values())

    def fetch_logs(self, scratch: Path) -> None:
        """Training logs are small, and are read together, so they are copied here."""
        # One node is enough for a log that several have.
        holders = {log.shown: (node, log) for node in self._nodes for log in node.listing.found.logs}
        wanted: dict[_WorkerGroup, list[Place]] = defaultdict(list)
        for node, log in holders.values():
            wanted[node].append(log)
        jobs = [
            ClusterJob(node.workers, partial(cluster_tasks.fetch, [log.path for log in logs]))
            for node, logs in wanted.items()
        ]
        logs_of_job = list(wanted.values())
        for number, contents in self._runner.run(jobs):
            logs = logs_of_job[number]
            if isinstance(contents, Failure):
                self.found.problems += [Problem(contents.reason, log.shown) for log in logs]
                continue
            for log, content in zip(logs, contents, strict=True):
                copy = scratch.joinpath("logs", *log.parts[:-1], log.path.name)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)
                self.found.logs.append(Place(copy, log.parts))
        self.found.logs.sort(key=lambda log: log.parts)

    def read(self, request: Request, progress: Progress) -> list[Outcome]:
        """A capture that fails on one node is tried on the next that has it."""
        waiting = self._distinct_captures()
        total = len(waiting)
        outcomes: list[Outcome] = []
        while waiting:
            assigned = _assign(waiting)
            waiting = []
            jobs = [
                ClusterJob(node.workers, partial(summarise_all, [copies[node] for copies in batch], request))
                for node, batch in assigned
            ]
            for number, result in self._runner.run(jobs):
                node, batch = assigned[number]
                if isinstance(result, Failure):
                    for copies in batch:
                        capture = copies.pop(node)
                        if copies:
                            waiting.append(copies)
                        else:
                            outcomes.append(_unread(capture, result.reason))
                else:
                    outcomes += result
                progress(len(outcomes), total)
        return outcomes

    def _distinct_captures(self) -> list[_Copies]:
        by_identity: dict[str, _Copies] = defaultdict(dict)
        for node in self._nodes:
            for identity, capture in zip(node.listing.identities, node.listing.found.captures, strict=True):
                by_identity[identity][node] = capture
        return list(by_identity.values())

    def tidy(self) -> None:
        # The scheduler may be gone, and that has been reported already.
        with suppress(Exception):
            alive = self._client.nthreads()
            for node in self._nodes:
                workers = [worker for worker in node.workers if worker in alive]
                if workers:
                    scratch = node.listing.scratch
                    self._client.run(cluster_tasks.tidy, scratch, workers=workers, on_error="ignore")


def _unread(capture: Capture, reason: Message) -> Outcome:
    outcome = Outcome(capture, capture.rank)
    outcome.report(reason)
    return outcome


def _what_is(answer: object) -> str:
    """The release that an unfit worker answered with, or else the kind of its error."""
    if isinstance(answer, Viewpoint):
        return answer.release
    # Release 0.1.0 answers with a tuple.
    return str(answer[0]) if isinstance(answer, tuple) else type(answer).__name__


def _assign(captures: Sequence[_Copies]) -> list[tuple[_WorkerGroup, list[_Copies]]]:
    """Batches, each for one node. A capture goes to its least busy node; those with the fewest go first."""
    load: dict[_WorkerGroup, float] = defaultdict(float)
    chosen: dict[_WorkerGroup, dict[Capture, _Copies]] = defaultdict(dict)
    for copies in sorted(captures, key=len):
        node = min(copies, key=load.__getitem__)
        capture = copies[node]
        load[node] += (capture.size + 1) / len(node.workers)  # The 1 spreads empty captures too.
        chosen[node][capture] = copies
    return [
        (node, [copies_of[capture] for capture in batch])
        for node, copies_of in chosen.items()
        for batch in batches(list(copies_of), len(node.workers))
    ]
