"""How `mstxan packing` grows from 100,000 lengths to 1,000,000, with curves, balancing and the plan.

Each run is a process of its own. Its CPU time leaves out start-up and imports, which would flatter the ratio.
Exits 1 if the large run takes over 12 times as long as the small one, or over 500 MB.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SIZES = (100_000, 1_000_000)
MOST_RATIO = 12
MOST_MB = 500
ROUNDS = 3
# Log-normal lengths: the median, and the pack length. The second has far more distinct lengths.
SHAPES = {"chat": (400, 8192), "long context": (8000, 131_072)}


def run_here(arguments):
    import mstxan.packing.dataset
    import mstxan.write.packing.folder  # noqa: F401
    from mstxan.cli import cli

    started = time.process_time()
    cli(["packing", *arguments], standalone_mode=False)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps([time.process_time() - started, peak / 1e6]))


def measure(folder, count, median, pack_length):
    """The least CPU seconds and the most megabytes."""
    lengths = np.ceil(np.random.default_rng(0).lognormal(np.log(median), 1, count))
    np.savetxt(folder / "lengths.txt", lengths, fmt="%d")
    options = f"lengths.txt --pack-length {pack_length} --ranks 64 --write-plan".split()
    runs = []
    for _ in range(ROUNDS):
        printed = subprocess.check_output([sys.executable, Path(__file__).resolve(), *options], cwd=folder)
        runs.append(json.loads(printed.splitlines()[-1]))
        if json.loads((folder / "mstxan-packing" / "packing.json").read_bytes())["samples"] != count:
            sys.exit("Samples went missing.")
    seconds, megabytes = zip(*runs, strict=True)
    return min(seconds), max(megabytes)


def main():
    print("| Lengths | 100,000 | 1,000,000 | Ratio | Peak memory |\n|---|---:|---:|---:|---:|")
    met = True
    with tempfile.TemporaryDirectory() as scratch:
        for name, shape in SHAPES.items():
            (small, _), (large, peak) = (measure(Path(scratch), count, *shape) for count in SIZES)
            print(
                f"| {name} | {small:.2f} s | {large:.2f} s | {large / small:.1f} | {peak:.0f} MB |",
                flush=True,
            )
            met &= large <= MOST_RATIO * small and peak <= MOST_MB
    sys.exit(0 if met else "A target was missed.")


if __name__ == "__main__":
    run_here(sys.argv[1:]) if sys.argv[1:] else main()
