"""The Python files of real torch-npu wheels, fetched with pip and kept in the user's cache folder."""

import os
import subprocess
import sys
import tempfile
import zipfile
from functools import cache
from pathlib import Path

from tests.support import require

OLDEST = "2.1.0.post8"
NEWEST = "2.14.0"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mstxan-tests"

# Only the Python files are used, so the same wheel serves every machine.
ANY_MACHINE = [
    "--only-binary=:all:",
    "--python-version=3.11",
    "--platform=manylinux2014_x86_64",
    "--platform=manylinux_2_28_x86_64",
]


def package_folder(release):
    """The wheel's `torch_npu` folder. The test is skipped if it cannot be had, except in CI."""
    folder = CACHE / f"torch-npu-{release}"
    if not folder.is_dir():
        failure = _fetch(release, folder)
        require(not failure, f"torch-npu {release} could not be downloaded: {failure}")
    return folder / "torch_npu"


@cache
def _fetch(release, folder):
    """What went wrong, if anything."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        download = ["download", "--no-deps", "--retries=1", "--dest", scratch, *ANY_MACHINE]
        command = [sys.executable, "-m", "pip", *download, f"torch-npu=={release}"]
        pip = subprocess.run(command, capture_output=True, text=True)
        if pip.returncode:
            return pip.stderr.strip().rpartition("\n")[2] or "pip failed"

        unpacked = Path(scratch, "unpacked")
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            wheel.extractall(unpacked, [name for name in wheel.namelist() if name.endswith(".py")])
        try:
            unpacked.rename(folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another test process was first.
                raise
    return None
