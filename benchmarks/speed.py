"""The whole of `mstxan analyze` against other tools, against a bare read, and at scale.

    python benchmarks/speed.py [WORKLOAD ...] [--folder DIR] [--samples DIR]

Generates its inputs (about 14 GB for all workloads), installs msprof-analyze and HolisticTraceAnalysis in
environments of their own, checks the numbers, and exits with 1 if a target is missed.
Linux only. Targets assume two cores.
"""

import argparse
import compileall
import math
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import known_answers
import repeat_real
from measure import load_into_page_cache, measure, median_seconds
from vendor_parity import differences

import mstxan
from mstxan.simulate import Job, Names, simulate

MSTXAN = [sys.executable, "-m", "mstxan"]
BARE_READ = [sys.executable, Path(__file__).with_name("bare_read.py")]
# HolisticTraceAnalysis does not declare PyYAML, which it imports.
RIVALS = {
    "vendor": ["msprof-analyze==26.2.0", "pandas<3"],
    "hta": ["HolisticTraceAnalysis==0.5.0", "pandas<3", "pyyaml"],
}
HTA_SCRIPT = """
import sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1])
analysis.get_temporal_breakdown(visualize=False)
analysis.get_gpu_kernel_breakdown(visualize=False)
"""
# Leaving at once spares json.load the time that freeing its objects would take.
JSON_LOAD_SCRIPT = "import json, os, sys; events = json.load(open(sys.argv[1])); os._exit(0)"
# How many copies of its sample make a file of 1 GB.
GIGABYTE_REPEATS = {"db": 2950, "kineto": 106}


class Bench:
    def __init__(self, folder, samples):
        self.folder = folder
        self.samples = samples
        self.missed = []

    def installed(self, rival):
        """The folder of its programs."""
        home = self.folder / rival
        if not (home / "installed").exists():
            subprocess.run([sys.executable, "-m", "venv", home], check=True)
            subprocess.run([home / "bin/pip", "install", "--quiet", *RIVALS[rival]], check=True)
            (home / "installed").touch()
        return home / "bin"

    def captures(self, name, write):
        """The folder of this input, which `write` fills unless an earlier run has."""
        folder = self.folder / name
        if not folder.exists():
            partial = self.folder / "partial"
            shutil.rmtree(partial, ignore_errors=True)
            write(partial)
            partial.rename(folder)
        load_into_page_cache(folder)
        return folder

    def out(self, name):
        return self.folder / f"{name}-out"

    def analyze(self, name, runs, *options):
        cost = measure([*MSTXAN, "analyze", self.folder / name, "-o", self.out(name), *options], runs)
        print(f"{' '.join([name, *options])}: {cost.seconds:.2f} s, {cost.megabytes:.0f} MB", flush=True)
        return cost

    def simulated(self, name, job, runs, *options, format="db", fillers=0):
        """Times the analysis of a simulated job, and checks every marker's times."""
        simulation = simulate(job)
        self.captures(name, lambda folder: simulation.write(folder, format, fillers=fillers))
        cost = self.analyze(name, runs, "--strict", *options)
        known_answers.check_markers(self.out(name), simulation.expected(format))
        return cost

    def repeated(self, name, kind, repeats, runs, ranks=1):
        """Times the analysis of a real capture's steps, repeated, and checks its breakdown and operators."""
        captures = self.captures(
            name, lambda folder: repeat_real.generate(kind, folder, repeats, ranks, self.samples)
        )
        cost = self.analyze(name, runs)
        if kind == "kineto":
            known_answers.check_kineto_steps(self.out(name), self.samples, repeats)
        else:
            known_answers.check_ascend_steps(self.out(name), captures, ranks, repeats)
        return cost

    def vendor_seconds(self, name, recipe, runs, *options):
        out = self.folder / f"{name}-{recipe}"
        out.mkdir(exist_ok=True)
        program = self.installed("vendor") / "msprof-analyze"
        command = [program, "cluster", "-m", recipe, "-d", self.folder / name, "-o", out, "--force", *options]
        return self.seconds(f"the vendor's {recipe}", command, runs)

    def seconds(self, what, command, runs):
        seconds = median_seconds(command, runs)
        print(f"  {what}: {seconds:.2f} s", flush=True)
        return seconds

    def judge(self, name, what, value, least=0, most=math.inf):
        holds = least <= value <= most
        target = f"at least {least}" if least else f"at most {most}"
        print(f"  {what}: {value:.4g} ({target}) {'ok' if holds else 'MISSED'}", flush=True)
        if not holds:
            self.missed.append(f"{name}: {what}")


def against_mstx_sum(bench, name, job, target, vendor_runs, fillers=0):
    """The vendor's recipe reads no kernels, so the target is for an analysis that reads none either."""
    if fillers:
        bench.simulated(name, job, 1, fillers=fillers)
    ours = bench.simulated(name, job, 5, *["--no-kernels"] if fillers else [], fillers=fillers)
    vendor = bench.vendor_seconds(name, "mstx_sum", vendor_runs, "--export_type", "text")
    bench.seconds("a bare read", [*BARE_READ, "markers", bench.folder / name], 5)
    bench.judge(name, "times faster than the vendor", vendor / ours.seconds, least=target)

    out = bench.folder / f"{name}-our-mstx_sum"
    command = [*MSTXAN, "mstx_sum", "-d", bench.folder / name, "-o", out, "--force", "--export_type", "text"]
    subprocess.run(command, check=True, capture_output=True)
    found = differences(out, bench.folder / f"{name}-mstx_sum", pairs=[job.names.pair])
    bench.judge(name, "unlisted differences in mstx_sum", len(found), most=0)
    for line in found:
        print(f"    {line}")


def wide_job(ranks):
    """All 211 spans of a step have names of their own, which gives the most rows to merge and write."""
    return Job(ranks=ranks, layers=205, names=Names(layer="layer_{}"))


def small(bench):
    against_mstx_sum(bench, "small", Job(ranks=8, steps=4, microbatches=3), 2.5, vendor_runs=5)


def full(bench):
    job = Job(ranks=8, microbatches=4, layers=2)
    against_mstx_sum(bench, "full", job, 2.5, vendor_runs=3, fillers=200_000)


def wide_64(bench):
    against_mstx_sum(bench, "wide-64", wide_job(64), 35, vendor_runs=1)


def wide_1024(bench):
    tenth = bench.simulated("wide-102", wide_job(102), 3)
    whole = bench.simulated("wide-1024", wide_job(1024), 1)
    bench.judge("wide-1024", "times the time of 102 ranks", whole.seconds / tenth.seconds, most=11)
    bench.judge("wide-1024", "MB over all processes", whole.megabytes, most=1000)


def collectives(bench):
    """Each of 83 micro-batches has 4 all-to-alls and 2 all-reduces. Two buckets make 500 calls a step."""
    costs = []
    for ranks, runs in ((102, 1), (1024, 1)):
        name = f"collectives-{ranks}"
        job = Job(ranks=ranks, tp=2, microbatches=83, layers=0, experts=True, buckets=2)
        job = job.with_fault("slow_device", 13)
        costs.append(bench.simulated(name, job, runs))
        known_answers.check_diagnosis(bench.out(name), simulate(job), calls=ranks * job.steps * 500)
    tenth, whole = costs
    bench.judge("collectives", "times the time of 102 ranks", whole.seconds / tenth.seconds, most=11)
    bench.judge("collectives", "MB over all processes", whole.megabytes, most=1500)


def ranks_10000(bench):
    name = "ranks-10000"
    cost = bench.simulated(name, Job(ranks=10_000, group_info=False).with_fault("slow_device", 4321), 1)
    bench.judge(name, "MB over all processes", cost.megabytes, most=1500)
    bench.judge(name, "MB of report", (bench.out(name) / "report.html").stat().st_size / 1e6, most=20)


def trace(bench):
    job, export = Job(ranks=1, steps=4), {"format": "trace", "fillers": 460_000}
    bench.simulated("trace", job, 1, **export)
    cost = bench.simulated("trace", job, 5, "--no-kernels", **export)
    file = next((bench.folder / "trace").rglob("trace_view.json"))
    what = f"json.load of {file.stat().st_size / 1e6:.0f} MB"
    loading = bench.seconds(what, [sys.executable, "-c", JSON_LOAD_SCRIPT, file], 1)
    bench.judge("trace", "times faster than json.load", loading / cost.seconds, least=4)
    bench.judge("trace", "MB over all processes", cost.megabytes, most=500)


def profile(bench):
    ours = bench.repeated("profile", "db", 1000, runs=1, ranks=8)
    floor = bench.seconds("a bare read", [*BARE_READ, "kernels", bench.folder / "profile"], 1)
    vendor = 0
    tables = {"cluster_time_summary": "ClusterTimeSummary", "compute_op_sum": "ComputeOpAllRankStats"}
    for recipe, table in tables.items():
        vendor += bench.vendor_seconds("profile", recipe, 1)
        # The vendor's tool exits with 0 even if it gives up.
        result = bench.folder / f"profile-{recipe}/cluster_analysis_output/cluster_analysis.db"
        assert len(known_answers.query(result, f"SELECT * FROM {table}"))
    bench.judge("profile", "times faster than the vendor", vendor / ours.seconds, least=8)
    bench.judge("profile", "times the time of a bare read", ours.seconds / floor, most=2)
    bench.judge("profile", "MB over all processes", ours.megabytes, most=600)


def profile_text(bench):
    """The same job as trace_view.json. It has no target of its own."""
    name = "profile-text"
    bench.captures(name, lambda folder: repeat_real.generate("text", folder, 200, 2, bench.samples))
    bench.analyze(name, 3)
    known_answers.check_repeats(bench.out(name), bench.samples / "ddp-text", 200)


def gigabyte(bench):
    for kind, repeats in GIGABYTE_REPEATS.items():
        name = f"gigabyte-{kind}"
        quarter = bench.repeated(f"quarter-{kind}", kind, repeats // 4, runs=1)
        whole = bench.repeated(name, kind, repeats, runs=1)
        bench.judge(name, "MB over all processes", whole.megabytes, most=400)
        # The results do grow, by a few rows for each step.
        bench.judge(name, "times a quarter's memory", whole.megabytes / quarter.megabytes, most=1.25)


def kineto(bench):
    ours = bench.repeated("kineto", "kineto", 30, runs=5)
    command = [bench.installed("hta") / "python", "-c", HTA_SCRIPT, bench.folder / "kineto"]
    theirs = bench.seconds("HolisticTraceAnalysis", command, 1)
    bench.judge("kineto", "times faster than HolisticTraceAnalysis", theirs / ours.seconds, least=12)


def dask(bench):
    """Long captures, read by two Dask workers on this machine."""
    from distributed import LocalCluster

    bench.repeated("dask", "db", 400, runs=1, ranks=2)
    local = {file.name: file.read_bytes() for file in bench.out("dask").iterdir()}
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        option = ["--scheduler", cluster.scheduler_address]
        bench.analyze("dask", 1, *option)
    # The ticket quotes the command line.
    quoted = f" {' '.join(option)}".encode()
    remote = {file.name: file.read_bytes().replace(quoted, b"") for file in bench.out("dask").iterdir()}
    differing = [name for name in local | remote if local.get(name) != remote.get(name)]
    bench.judge("dask", "files that differ from a local run's", len(differing), most=0)
    for name in differing:
        print(f"    {name}")


WORKLOADS = {
    workload.__name__.replace("_", "-"): workload
    for workload in (
        *(small, full, wide_64, trace, wide_1024, ranks_10000, collectives),
        *(profile, profile_text, gigabyte, kineto, dask),
    )
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--folder", type=Path, help="keep the inputs and tools here, and use them again")
    parser.add_argument("--samples", type=Path, default=repeat_real.SAMPLES, help="the real captures")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(unknown)}")
    # As pip does for the other tools' code, and for ours unless the install is editable.
    compileall.compile_dir(Path(mstxan.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench((arguments.folder or Path(scratch)).resolve(), arguments.samples)
        bench.folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.workloads or WORKLOADS:
            WORKLOADS[name](bench)
    sys.exit("\n".join(["Missed:", *bench.missed]) if bench.missed else 0)


if __name__ == "__main__":
    main()
