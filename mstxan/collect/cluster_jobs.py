"""Running jobs on chosen Dask workers, without waiting for ever for one that died or stays paused."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from mstxan.collect import cluster_tasks
from mstxan.text import Message

PATIENCE = 5
"""Seconds to wait for the scheduler, for a first worker, for a result, and for a paused worker to resume."""
_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class ClusterJob:
    workers: Sequence[str]
    """Any one of these can do it."""
    call: Callable[[], Any]


@dataclass(frozen=True)
class Failure:
    reason: Message


class JobRunner:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._stalled_since: dict[str, float] = {}

    def run(self, jobs: Sequence[ClusterJob]) -> Iterator[tuple[int, Any]]:
        """Yield each job's number with its result, or with a `Failure`, as they come."""
        running = {number: self._submit(job) for number, job in enumerate(jobs)}
        offered_to = {number: set(job.workers) for number, job in enumerate(jobs)}
        while running:
            alive, stuck = self._survey()
            for number, future in list(running.items()):
                result = _result(future)
                usable = (offered_to[number] & alive) - stuck
                if result is None and not usable:
                    result = Failure(
                        Message("cluster.paused" if offered_to[number] & stuck else "cluster.died")
                    )
                if result is not None:
                    running.pop(number).release()
                    yield number, result
                elif offered_to[number] & stuck:
                    # Dask leaves a job with the paused worker that it was given to.
                    future.release()
                    offered_to[number] = usable
                    running[number] = self._submit(ClusterJob(sorted(usable), jobs[number].call))
            if running:
                time.sleep(_POLL_SECONDS)

    def _submit(self, job: ClusterJob) -> Any:
        return self._client.submit(job.call, workers=list(job.workers), key=f"mstxan-{uuid4()}")

    def _survey(self) -> tuple[set[str], set[str]]:
        """The workers that are alive, and those of them that have been stalled for too long."""
        stalled: dict[str, bool] = self._client.run_on_scheduler(cluster_tasks.stalled_workers)
        now = time.monotonic()
        self._stalled_since = {
            worker: self._stalled_since.get(worker, now)
            for worker, is_stalled in stalled.items()
            if is_stalled
        }
        return set(stalled), {
            worker for worker, since in self._stalled_since.items() if now - since > PATIENCE
        }


def _result(future: Any) -> Any:
    """None if there is none yet."""
    if future.status == "cancelled":
        raise CancelledError
    if future.status == "error":
        return Failure(Message("cluster.died"))
    if future.status != "finished":
        return None
    try:
        return future.result(timeout=PATIENCE)
    except (TimeoutError, asyncio.TimeoutError):
        # Its worker may have died since.
        return None
