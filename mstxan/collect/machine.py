"""How many workers this machine has room for, and giving memory back to it."""

from __future__ import annotations

import ctypes
import math
import mmap
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from mstxan.read.captures import Capture

# A worker's memory: the interpreter and its libraries, plus a multiple of its capture's size, up to a cap.
_WORKER_BASE_BYTES = 100 * 2**20
_MEMORY_PER_CAPTURE_BYTE = 3
_WORKER_MOST_BYTES = 4 * 2**30
# The rest is left for the main process.
_WORKERS_SHARE_OF_MEMORY = 0.8
# Another worker repays its fork if it gets this many captures, or this many bytes.
_CAPTURES_PER_WORKER = 16
_BYTES_PER_WORKER = 2**20

# glibc's options for the size from which it returns an array, or the top of its heap, to the system.
_M_MMAP_THRESHOLD, _M_TRIM_THRESHOLD = -3, -1
_KEPT_BYTES = 32 * 2**20
_LARGE_ARRAY_BYTES = 4 * 2**20
_LARGE_PROCESS_BYTES = 400 * 2**20

_CGROUP = Path("/sys/fs/cgroup")
_MEMINFO = Path("/proc/meminfo")
_OWN_MEMORY = Path("/proc/self/statm")


def default_jobs(captures: Sequence[Capture]) -> int:
    """One per usable core, fewer if memory is short or there is too little work to repay a fork."""
    sizes = [capture.size for capture in captures]
    worthwhile = 1 + len(sizes) // _CAPTURES_PER_WORKER + sum(sizes) // _BYTES_PER_WORKER

    worker_bytes = _WORKER_BASE_BYTES + _MEMORY_PER_CAPTURE_BYTE * max(sizes, default=0)
    fitting = _WORKERS_SHARE_OF_MEMORY * _free_memory() / min(worker_bytes, _WORKER_MOST_BYTES)
    return max(1, int(min(_usable_cores(), fitting, worthwhile)))


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # A container's quota and period, from cgroup v2 or else v1. No quota is written as `max` or -1.
    limit = _numbers(_CGROUP / "cpu.max")
    limit = limit or _numbers(_CGROUP / "cpu/cpu.cfs_quota_us", _CGROUP / "cpu/cpu.cfs_period_us")
    if len(limit) != 2 or min(limit) <= 0:
        return cores
    quota, period = limit
    return min(cores, math.ceil(quota / period))


def _free_memory() -> float:
    limits = _numbers(_CGROUP / "memory.max", _CGROUP / "memory/memory.limit_in_bytes")
    if available := re.search(r"MemAvailable:\s*(\d+) kB", _text(_MEMINFO)):
        limits.append(int(available[1]) * 1024)
    return min(limits, default=math.inf)


def _numbers(*files: Path) -> list[int]:
    return [int(number) for file in files for number in re.findall(r"-?\d+", _text(file))]


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""


def keep_freed_memory() -> None:
    """For a worker. Each capture needs the same arrays again, and fresh pages are slow to get."""
    _set_heap_limits(largest_array=_KEPT_BYTES)


def return_large_arrays() -> None:
    """For the command's own process. Its arrays differ in size, and would leave holes in the heap."""
    _set_heap_limits(largest_array=_LARGE_ARRAY_BYTES)


def _set_heap_limits(largest_array: int) -> None:
    if sys.platform == "linux" and (set_option := getattr(ctypes.CDLL(None), "mallopt", None)):
        set_option(_M_MMAP_THRESHOLD, largest_array)
        set_option(_M_TRIM_THRESHOLD, _KEPT_BYTES)


def return_freed_memory() -> None:
    """glibc keeps the memory of small freed arrays for reuse, though a large array cannot use it."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def end_stage() -> None:
    """The next stage needs arrays of other sizes. A small run is quicker if it keeps its memory."""
    resident_pages = _numbers(_OWN_MEMORY)[1:2]
    if resident_pages and resident_pages[0] * mmap.PAGESIZE > _LARGE_PROCESS_BYTES:
        return_freed_memory()
