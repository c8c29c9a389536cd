"""A command's wall time, and the peak memory of all its processes together."""

import os
import statistics
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    """The median."""
    peak: int
    """Bytes resident, with shared pages counted once for each process."""


def measure(command, repeats, memory=True):
    # Sampling takes time from the command, so it gets a run of its own, which also warms the page cache.
    peak = _peak(command) if memory else 0
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        finished = subprocess.run(command, capture_output=True, text=True, check=False)
        seconds.append(time.perf_counter() - start)
        assert finished.returncode == 0, finished.stderr
    return Cost(statistics.median(seconds), peak)


def _peak(command):
    process, peak = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0
    while process.poll() is None:
        peak = max(peak, _resident(process.pid))
        time.sleep(0.01)
    return peak


def _resident(pid):
    total = 0
    with suppress(OSError):
        total = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(map(_resident, children.read_text().split()))
    return total
