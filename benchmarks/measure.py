"""A command's wall time, the peak memory of all its processes together, and a browser page's CPU time."""

import os
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

SECONDS_BETWEEN_SAMPLES = 0.01


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """Resident, with shared pages counted once for each process."""


def load_into_page_cache(folder):
    """So that no tool's time depends on the disk, or on which tool ran first."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            while file.read(2**20):
                pass


def measure(command, runs):
    """The median time of several runs. Memory gets one more, as sampling it would slow a parallel command."""
    megabytes = _peak_megabytes(command)
    return Cost(median_seconds(command, runs), megabytes)


def median_seconds(command, runs):
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        finished = subprocess.run(command, capture_output=True, text=True, check=False)
        seconds.append(time.perf_counter() - start)
        assert finished.returncode == 0, finished.stderr
    return statistics.median(seconds)


def _peak_megabytes(command):
    with tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        peak = 0
        while process.poll() is None:
            peak = max(peak, _resident_bytes(process.pid))
            time.sleep(SECONDS_BETWEEN_SAMPLES)
        errors.seek(0)
        assert process.returncode == 0, errors.read()
    return peak / 1e6


def _resident_bytes(pid):
    total = 0
    with suppress(OSError):
        total = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(map(_resident_bytes, children.read_text().split()))
    return total


def page_cpu_clock(page):
    """A function that gives the milliseconds of CPU time that a Playwright page has used."""
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def cpu():
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration") * 1000

    return cpu
