"""The demo's job, and its captures."""

from __future__ import annotations

import json
import re
import shutil
import sqlite3
from collections.abc import Callable
from pathlib import Path

from mstxan.errors import MstxanError
from mstxan.simulate.capture_folder import STARTED
from mstxan.simulate.job import Job
from mstxan.simulate.simulation import simulate
from mstxan.text import Message

_OWN_NAME = re.compile(rf"node\d+_\d+_{STARTED}_ascend_pt")
_FEWEST_FOR_STAGES = 8
_FEWEST_FOR_TENSOR_GROUPS = 32
_NEED_STAGES = ("stage_imbalance", "slow_collective", "slow_link")
_RANKS_PER_BATCH = 64
_KERNELS_PER_RANK = 1_200
_KERNELS_IN_ALL = 300_000
"""A demo of very many ranks has fewer and longer kernels, to spare the disk."""


def demo_job(fault: str | None, ranks: int, seed: int) -> Job:
    """The layout and the noise do not depend on the fault, so that any two demos can be compared."""
    has_stages = ranks >= _FEWEST_FOR_STAGES and ranks % 2 == 0
    if fault in _NEED_STAGES and not has_stages:
        raise MstxanError(Message("demo.needs_stages", kind=fault, ranks=ranks))
    job = Job(
        ranks=ranks,
        ranks_per_host=min(8, max(1, ranks // 4)),
        tp=2 if ranks >= _FEWEST_FOR_TENSOR_GROUPS and ranks % 4 == 0 else 1,
        pp=2 if has_stages else 1,
        microbatches=6,
        layers=2,
        noise=0.015,
        spread=0.02,
        host_only=fault == "slow_rank",
        seed=seed,
    )
    if fault is None:
        return job
    # Rank 13 of the default 32 is the first or last of nothing, so finding it is no accident of order.
    culprit = ranks - 1 if fault == "stage_imbalance" else ranks * 13 // 32
    return job.with_fault(fault, culprit)


def is_own_capture(folder: Path) -> bool:
    if folder.is_symlink() or not _OWN_NAME.fullmatch(folder.name):
        return False
    try:
        metadata = json.loads((folder / "profiler_metadata.json").read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(metadata, dict) and metadata.get("simulated") is True


def write_demo(job: Job, folder: Path, progress: Callable[[int, int], None]) -> None:
    """Replace the captures of an earlier demo in `folder`, and nothing else."""
    simulation = simulate(job)
    # The demo of host-only markers shows what can be said without the device's side.
    kernels = 0 if job.host_only else min(_KERNELS_PER_RANK, _KERNELS_IN_ALL // job.ranks)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for earlier in filter(is_own_capture, list(folder.iterdir())):
            shutil.rmtree(earlier)
        for first in range(0, job.ranks, _RANKS_PER_BATCH):
            ranks = range(first, min(first + _RANKS_PER_BATCH, job.ranks))
            simulation.write(folder, ranks=ranks, fillers=kernels)
            progress(ranks.stop, job.ranks)
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise MstxanError(Message("write.failed", out=folder, cause=cause)) from error
