"""`--scheduler`, with a real Dask scheduler and workers on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import time

import pytest

import mstxan as package
from mstxan.simulate import Job, simulate
from tests.support import mstxan, read_summary, require_module

RANKS = {"a": range(6), "b": range(4, 10), "c": range(10, 12)}
# Makes a worker die as it starts to read, after it has told what it can see.
DOOMED = "import os, mstxan.collect.worker as w; w.summarise = lambda *_: os._exit(1)"


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


class Cluster:
    def __init__(self, folder):
        self.address, self._processes = free_address(), []
        self._start(
            folder,
            "scheduler",
            "--host",
            self.address,
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        )

    def add_workers(self, *folders, doomed=()):
        from distributed import Client

        for folder in folders:
            options = [
                "--host",
                "127.0.0.1",
                "--nthreads",
                "1",
                "--no-nanny",
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            ]
            self._start(
                folder, "worker", self.address, *options, *(["--preload", DOOMED] if folder in doomed else [])
            )
        with Client(self.address, timeout=90) as client:
            deadline = time.monotonic() + 90
            while len(client.nthreads()) < len(folders) and time.monotonic() < deadline:
                time.sleep(0.1)

    def _start(self, folder, *arguments):
        command = [sys.executable, "-m", "dask", *arguments]
        self._processes.append(
            subprocess.Popen(
                command, cwd=folder, env=os.environ | {"TMPDIR": str(folder)}, stderr=subprocess.DEVNULL
            )
        )

    def stop(self):
        for process in self._processes:
            process.kill()
            process.wait()


@pytest.fixture
def cluster(tmp_path):
    require_module("distributed")
    running = Cluster(tmp_path)
    yield running
    running.stop()


@pytest.fixture
def nodes(tmp_path, monkeypatch):
    """Each node has its own `prof`; `whole` has every rank, and the client has none."""
    simulation = simulate(Job(ranks=12, steps=3))
    for node, ranks in {**RANKS, "whole": range(12)}.items():
        simulation.write(tmp_path / node / "prof", ranks=ranks)
    monkeypatch.chdir(tmp_path)
    return [tmp_path / node for node in RANKS]


def csv_bytes(folder):
    return {file.name: file.read_bytes() for file in folder.glob("*.csv")}


def test_workers_that_see_different_files_give_the_local_bytes(cluster, nodes, tmp_path):
    shutil.make_archive(nodes[2] / "packed", "gztar", nodes[2] / "prof")
    shutil.rmtree(nodes[2] / "prof")
    (nodes[2] / "prof").mkdir()
    (nodes[2] / "packed.tar.gz").rename(nodes[2] / "prof/c.tar.gz")
    for folder in (nodes[0], tmp_path / "whole"):
        (folder / "prof/trainer_log.jsonl").write_text('{"current_steps": 11, "loss": 2.5}\n')
    cluster.add_workers(*nodes)
    mstxan("analyze", "whole/prof", "-o", "local")
    mstxan("analyze", "prof", "-o", "remote", "--scheduler", cluster.address, "--strict")
    assert csv_bytes(tmp_path / "remote") == csv_bytes(tmp_path / "local")
    assert len(csv_bytes(tmp_path / "remote")) == 9
    assert not list(nodes[2].glob("mstxan-*"))

    shared_disk = package.analyze(tmp_path / "whole/prof", scheduler=cluster.address)
    shared_disk.write("shared")
    assert csv_bytes(tmp_path / "shared") == csv_bytes(tmp_path / "local")
    assert shared_disk.summary["notes"] == read_summary(tmp_path / "local")["notes"]


def test_a_dead_worker_costs_only_what_it_alone_could_see(cluster, nodes, tmp_path):
    cluster.add_workers(*nodes, doomed=nodes[1:2])
    mstxan("analyze", "prof", "-o", "out", "--scheduler", cluster.address)
    summary = read_summary(tmp_path / "out")
    assert summary["ranks"] == [0, 1, 2, 3, 4, 5, 10, 11]
    assert [(p["rank"], "died" in p["reason"]) for p in summary["problems"]] == [
        (rank, True) for rank in range(6, 10)
    ]


def test_a_mistyped_path_and_paused_workers_are_not_passed_over(cluster, nodes, monkeypatch):
    from distributed import Client

    monkeypatch.setattr("mstxan.collect.cluster_jobs.PATIENCE", 1)
    cluster.add_workers(nodes[0], nodes[0], nodes[2])
    with pytest.raises(package.MstxanError, match="porf does not exist"):
        package.analyze("prof", "porf", scheduler=cluster.address)

    def pause(dask_worker):
        # As its own memory monitor does, once it finds the limit exceeded.
        dask_worker.memory_manager.memory_spill_fraction = False
        dask_worker.memory_manager.memory_limit = 1

    with Client(cluster.address) as client:
        folders = client.run(os.getcwd)
        spare = next(worker for worker in folders if folders[worker] == str(nodes[0]))
        client.run(pause, workers=[worker for worker in folders if worker != spare])
    time.sleep(0.5)
    analysis = package.analyze("prof", scheduler=cluster.address)
    assert analysis.summary["ranks"] == list(RANKS["a"])
    assert any("paused for lack of memory" in problem["reason"] for problem in analysis.problems)


def test_a_scheduler_that_dies_is_one_clear_error(cluster, nodes, caplog):
    cluster.add_workers(*nodes[:2])
    with pytest.raises(package.MstxanError, match="was lost"):
        package.analyze("prof", scheduler=cluster.address, progress=lambda *_: cluster.stop())
    assert not [record for record in caplog.records if record.exc_info]


def test_an_unreachable_scheduler_is_a_clear_error(tmp_path):
    require_module("distributed")
    result = mstxan("analyze", tmp_path, "--scheduler", free_address(), status=2)
    assert "No Dask scheduler answers" in result.stderr
