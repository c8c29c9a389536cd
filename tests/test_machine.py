"""How many workers start and when memory is given back, on machines made up of `/proc` and cgroup files."""

import mmap
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from mstxan.collect import machine

GIB = 2**30
V1_QUOTA = {"cpu/cpu.cfs_period_us": "100000", "cpu/cpu.cfs_quota_us": "300000"}


@pytest.mark.parametrize(
    ("files", "sizes", "jobs"),
    [
        ({}, [GIB] * 99, 16),
        ({}, [1000] * 8, 1),
        ({}, [], 1),
        ({"cpu.max": "max 100000", "memory.max": "max"}, [GIB] * 99, 16),
        ({"cpu.max": "250000 100000"}, [GIB] * 99, 3),
        (V1_QUOTA, [GIB] * 99, 3),
        (V1_QUOTA | {"cpu/cpu.cfs_quota_us": "-1"}, [GIB] * 99, 16),
        ({"meminfo": f"MemTotal: 1 kB\nMemAvailable:   {20 * 2**20} kB"}, [GIB] * 99, 5),
        ({"memory.max": str(8 * GIB)}, [GIB] * 99, 2),
        ({"memory/memory.limit_in_bytes": str(GIB)}, [GIB] * 99, 1),
        ({"memory.max": str(11 * GIB)}, [50 * GIB] * 99, 2),
    ],
)
def test_cores_quotas_memory_and_the_work_all_limit_the_workers(tmp_path, monkeypatch, files, sizes, jobs):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    monkeypatch.setattr(machine, "_MEMINFO", tmp_path / "meminfo")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16), raising=False)
    assert machine.default_jobs([SimpleNamespace(size=size) for size in sizes]) == jobs


@pytest.mark.parametrize(("resident_pages", "trims"), [(1000, 0), (1001, 1)])
def test_only_a_large_process_trims_its_heap_after_a_stage(tmp_path, monkeypatch, resident_pages, trims):
    (tmp_path / "statm").write_text(f"99999 {resident_pages} 500 1 0 700 0\n")
    monkeypatch.setattr(machine, "_OWN_MEMORY", tmp_path / "statm")
    monkeypatch.setattr(machine, "_LARGE_PROCESS_BYTES", 1000 * mmap.PAGESIZE)
    monkeypatch.setattr(machine, "return_freed_memory", trim := Mock(wraps=machine.return_freed_memory))
    machine.end_stage()
    assert trim.call_count == trims
