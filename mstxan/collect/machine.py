"""How many workers this machine has room for."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path

from mstxan.read.captures import Capture

_WORKER_BASE = 100 * 2**20
_WORKER_MOST = 4 * 2**30
_BYTES_PER_WORKER = 2**20
_CGROUP = Path("/sys/fs/cgroup")


def default_jobs(captures: Sequence[Capture]) -> int:
    """One per usable core, fewer if memory is short or there is too little work to repay a fork."""
    sizes = [capture.size for capture in captures]
    need = min(_WORKER_MOST, _WORKER_BASE + 3 * max(sizes, default=0))
    worthwhile = 1 + len(sizes) // 16 + sum(sizes) // _BYTES_PER_WORKER
    return max(1, int(min(_usable_cores(), 0.8 * _free_memory() / need, worthwhile)))


def _usable_cores() -> float:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _numbers(_CGROUP / "cpu.max") or _numbers(
        _CGROUP / "cpu/cpu.cfs_quota_us", _CGROUP / "cpu/cpu.cfs_period_us"
    )
    return min(cores, math.ceil(quota[0] / quota[1])) if len(quota) == 2 and quota[0] > 0 else cores


def _free_memory() -> float:
    available = re.search(r"MemAvailable:\s*(\d+) kB", _text(Path("/proc/meminfo")))
    limits = _numbers(_CGROUP / "memory.max", _CGROUP / "memory/memory.limit_in_bytes")
    return min([int(available[1]) * 1024 if available else math.inf, *limits])


def _numbers(*files: Path) -> list[int]:
    return [int(number) for file in files for number in re.findall(r"-?\d+", _text(file))]


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
