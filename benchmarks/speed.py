"""The whole of `mstxan analyze` against the vendor's tool, against a bare read, and at scale.

    python benchmarks/speed.py [WORKLOAD ...] [--folder DIR] [--vendor PATH]

Generates simulated inputs (about 4 GB for all workloads), installs msprof-analyze in an environment of its
own, checks the numbers, and exits with 1 if a target is missed. Linux only. Targets assume two cores.
"""

import argparse
import compileall
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import measure
from vendor_parity import differences

import mstxan
from mstxan.simulate import Job, Names, simulate

VENDOR = ["msprof-analyze==26.2.0", "pandas<3"]
MSTXAN = [sys.executable, "-m", "mstxan"]
FLOOR = [sys.executable, Path(__file__).with_name("bare_read.py")]
MB = 10**6


def wide(ranks):
    """All 211 spans of a step have names of their own, which gives the most rows to merge and write."""
    return Job(ranks=ranks, layers=205, names=Names(layer="layer_{}"))


class Bench:
    def __init__(self, folder, vendor):
        self.folder, self.missed, self._vendor = folder, [], vendor

    @property
    def vendor(self):
        if self._vendor is None:
            home = self.folder / "vendor"
            self._vendor = home / "bin/msprof-analyze"
            if not self._vendor.exists():
                subprocess.run([sys.executable, "-m", "venv", home], check=True)
                subprocess.run([home / "bin/pip", "install", "--quiet", *VENDOR], check=True)
        return self._vendor

    def ours(self, name, job, format="db", fillers=0, repeats=3):
        """Generate the input unless it is there, time the analysis, and check every cell that it wrote."""
        simulation, captures, out = simulate(job), self.folder / name, self.folder / f"{name}-out"
        if not captures.exists():
            shutil.rmtree(partial := self.folder / "partial", ignore_errors=True)
            simulation.write(partial, format, fillers=fillers)
            partial.rename(captures)
        cost = measure([*MSTXAN, "analyze", captures, "-o", out, "--strict"], repeats)
        got, expected = pd.read_csv(out / "mark_stats.csv", low_memory=False), simulation.expected(format)
        for key in ("Name", "Rank", "StepId", "Calls"):
            assert (got[key].to_numpy() == expected[key].to_numpy()).all(), key
        for layer in ("Framework", "Cann", "Device"):
            np.testing.assert_array_equal(np.rint(got[f"{layer}Duration(Us)"] * 1000), expected[layer])
        print(
            f"{name}: {expected['Calls'].sum():,} spans, all exact;"
            f" {cost.seconds:.2f} s, {cost.peak / MB:.0f} MB"
        )
        return cost

    def against_vendor(self, name, job, target, fillers=0, repeats=3):
        ours = self.ours(name, job, fillers=fillers, repeats=5)
        flags = ["-d", self.folder / name, "--export_type", "text", "--force", "-o"]
        theirs, mine = self.folder / f"{name}-vendor", self.folder / f"{name}-mstx_sum"
        theirs.mkdir(exist_ok=True)
        vendor = measure([self.vendor, "cluster", "-m", "mstx_sum", *flags, theirs], repeats, memory=False)
        floor = measure([*FLOOR, self.folder / name], 5, memory=False)
        print(
            f"  vendor {vendor.seconds:.2f} s; a bare read {floor.seconds:.2f} s"
            f" ({vendor.seconds / floor.seconds:.1f} times faster)"
        )
        self.judge(name, "times faster than the vendor", vendor.seconds / ours.seconds, least=target)
        subprocess.run([*MSTXAN, "mstx_sum", *flags, mine], check=True, capture_output=True)
        found = differences(mine, theirs, pairs=[job.names.pair])
        self.judge(name, "unlisted differences in mstx_sum", len(found), most=0)
        print(*(f"    {line}\n" for line in found), sep="", end="")

    def judge(self, name, what, value, least=0, most=float("inf")):
        holds = least <= value <= most
        target = f"at least {least}" if least else f"at most {most}"
        print(f"  {what}: {value:.4g} ({target}) {'ok' if holds else 'MISSED'}", flush=True)
        if not holds:
            self.missed.append(f"{name}: {what}")


def small(bench):
    bench.against_vendor("small", Job(ranks=8, steps=4, microbatches=3), 2.5, repeats=5)


def full(bench):
    bench.against_vendor("full", Job(ranks=8, microbatches=4, layers=2), 2.5, fillers=200_000)


def wide_64(bench):
    bench.against_vendor("wide-64", wide(64), 35, repeats=1)


def wide_1024(bench):
    tenth, whole = bench.ours("wide-102", wide(102)), bench.ours("wide-1024", wide(1024))
    bench.judge("wide-1024", "times the time of 102 ranks", whole.seconds / tenth.seconds, most=11)
    bench.judge("wide-1024", "MB over all processes", whole.peak / MB, most=1000)


def ranks_10000(bench):
    cost = bench.ours(
        "ranks-10000", Job(ranks=10_000, group_info=False).with_fault("slow_device", 4321), repeats=1
    )
    bench.judge("ranks-10000", "MB over all processes", cost.peak / MB, most=1500)
    bench.judge(
        "ranks-10000",
        "MB of report",
        (bench.folder / "ranks-10000-out/report.html").stat().st_size / MB,
        most=20,
    )


def trace(bench):
    cost = bench.ours("trace", Job(ranks=1, steps=4), "trace", fillers=460_000, repeats=5)
    file = next((bench.folder / "trace").rglob("trace_view.json"))
    # Leaving at once spares json.load the time that freeing its objects would take.
    load = "import json, os, sys; events = json.load(open(sys.argv[1])); os._exit(0)"
    loading = measure([sys.executable, "-c", load, file], 3, memory=False)
    print(f"  json.load of {file.stat().st_size / MB:.0f} MB: {loading.seconds:.2f} s")
    bench.judge("trace", "times faster than json.load", loading.seconds / cost.seconds, least=4)
    bench.judge("trace", "MB over all processes", cost.peak / MB, most=500)


WORKLOADS = {
    run.__name__.replace("_", "-"): run for run in (small, full, wide_64, wide_1024, ranks_10000, trace)
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--folder", type=Path, help="keep the inputs here, and use them again")
    parser.add_argument("--vendor", type=Path, help="an installed msprof-analyze")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(unknown)}")
    # As pip does for the vendor's code, and for ours unless the install is editable.
    compileall.compile_dir(Path(mstxan.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench((arguments.folder or Path(scratch)).resolve(), arguments.vendor)
        bench.folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.workloads or WORKLOADS:
            WORKLOADS[name](bench)
    sys.exit("\n".join(["Missed:", *bench.missed]) if bench.missed else 0)


if __name__ == "__main__":
    main()
