"""Launches each case's ranks on loopback, and stores their traces beside a `truth.json`."""

import gc
import json
import multiprocessing
import os
import re
import shutil
import tempfile
import time
from dataclasses import asdict, replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch
import torch._dynamo  # Optimizers and the profiler load these two late, and every rank would pay for it.
import torch._inductor.config
import torch.distributed as dist

from benchmarks.real_jobs import priority
from benchmarks.real_jobs.cases import draw_cases
from benchmarks.real_jobs.training import train
from benchmarks.verdicts import Cause

_PATIENCE = timedelta(seconds=90)
_MOST_OVERSLEEP = 0.03
"""A rank that woke later than this share of the run was short of CPU, which would falsify the true costs."""
_ATTEMPTS = 4


def record(folder, seed, pattern):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    os.environ["KINETO_LOG_LEVEL"] = "6"
    torch.set_num_threads(1)
    # Ranks are forked, and share these imports. Collecting them would be a pause that nobody planted.
    gc.freeze()
    recorder = Recorder(folder)
    for case in draw_cases(seed):
        if re.search(pattern, case.name):
            recorder.record(case)


class Recorder:
    def __init__(self, folder):
        self._folder = folder

    def record(self, case):
        """Run the case, unless the folder has it from before, and return its mean step time."""
        home = self._folder / case.name
        if (home / "truth.json").exists():
            return _stored_step_time(home, case)
        healthy = self.record(case.only()) if case.plants else None
        alone = {plant: self.record(case.only(plant)) for plant in case.plants if len(case.plants) > 1}
        traces, step_seconds = _launch_undisturbed(case, home / "captures")
        step_time = float(step_seconds.mean())
        causes = []
        for plant in case.plants:
            if plant.kind is not None:
                cost = 100 * (1 - healthy / alone.get(plant, step_time))
                causes.append(Cause(plant.kind, list(plant.ranks) or None, round(cost, 2)))
        names = [plant.name for plant in case.plants]
        if names == ["slow_rank"]:
            self._hide_culprit(case, traces, causes[0], step_seconds)
        _write_truth(home, case, causes, step_seconds, "input" if "slow_input" in names else None)
        costs = "".join(f", {cause.kind} {cause.cost_percent:.1f}%" for cause in causes)
        print(f"{case.name}: {1000 * step_time:.0f} ms a step{costs}", flush=True)
        return step_time

    def _hide_culprit(self, case, traces, cause, step_seconds):
        """The same run without the slow rank's trace is a case of a late peer."""
        home = self._folder / f"{case.setup.name}-late_peer"
        (home / "captures").mkdir(parents=True, exist_ok=True)
        for rank, trace in enumerate(traces):
            if rank not in cause.ranks:
                shutil.copy(trace, home / "captures")
        _write_truth(home, case, [replace(cause, kind="late_peer")], step_seconds, None)


def _write_truth(home, case, causes, step_seconds, bottleneck):
    truth = {
        "causes": [asdict(cause) for cause in causes],
        "bottleneck": bottleneck,
        "step_seconds": step_seconds.mean(axis=0).round(6).tolist(),
        "case": asdict(case),
        "torch": torch.__version__,
    }
    (home / "truth.json").write_text(json.dumps(truth, indent=1))


def _stored_step_time(home, case):
    truth = json.loads((home / "truth.json").read_text())
    if truth["case"] != json.loads(json.dumps(asdict(case))):
        raise SystemExit(f"{home} was recorded with other settings. Choose an empty folder.")
    return float(np.mean(truth["step_seconds"]))


def _launch_undisturbed(case, captures):
    """Return each rank's trace, and the seconds by rank and step."""
    for _ in range(_ATTEMPTS):
        shutil.rmtree(captures, ignore_errors=True)
        traces, step_seconds, overslept = _launch(case, captures)
        oversleep = max(overslept.sum(axis=1) / step_seconds.sum(axis=1))
        if oversleep <= _MOST_OVERSLEEP:
            return traces, step_seconds
        print(f"{case.name}: disturbed, as sleeps overran by {oversleep:.1%} of the run", flush=True)
    raise SystemExit("The machine is too busy. When it is idle, run again to go on from here.")


def _launch(case, captures):
    ranks = range(case.setup.ranks)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        fork = multiprocessing.get_context("fork")
        processes = [fork.Process(target=_run_rank, args=(case, rank, scratch)) for rank in ranks]
        for process in processes:
            process.start()
        deadline = time.monotonic() + _PATIENCE.total_seconds()
        for process in processes:
            process.join(max(deadline - time.monotonic(), 0))
            process.kill()
        if any(process.exitcode != 0 for process in processes):
            raise SystemExit(f"{case.name} failed. Run again to go on from here.")
        captures.mkdir(parents=True, exist_ok=True)
        traces = [shutil.move(next(scratch.glob(f"{rank}/*.json")), captures) for rank in ranks]
        step_seconds, overslept = np.stack([np.load(scratch / f"{rank}.npy") for rank in ranks], axis=1)
        return traces, step_seconds, overslept


def _run_rank(case, rank, scratch):
    priority.take_priority()
    # Ranks meet through a file, so that nothing listens but gloo, on loopback.
    store = dist.FileStore(str(scratch / "store"), case.setup.ranks)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=case.setup.ranks, timeout=_PATIENCE)
    np.save(scratch / f"{rank}.npy", train(case, rank, scratch / str(rank)))
    dist.barrier()
