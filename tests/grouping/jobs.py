"""Simulated jobs moved in time, to other devices and to other processes, and traces that tools merged."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

from mstxan.simulate import Job, simulate

SECOND = 10**9
JOB = Job(ranks=4, steps=4, clock_offset=0, work=100e6)


def write(folder, job=JOB, *, later=0, first_device=0, first_pid=500, ranks=None, **changes):
    """Write the job's captures `later` seconds on. Returns their folders."""
    job = replace(job, **changes)
    ranks = range(job.ranks) if ranks is None else ranks
    roots = []
    for rank, file in zip(ranks, simulate(job).write(folder / "new", ranks=ranks), strict=True):
        _move(file, later * SECOND, first_device)
        name = f"{job.host_name(rank)}_{first_pid + rank}_{20260505165320000 + later * 1000}_ascend_pt"
        roots.append(file.parents[1].rename(folder / name))
    (folder / "new").rmdir()
    return roots


def _move(file, nanoseconds, devices):
    shifts = {"startNs": nanoseconds, "endNs": nanoseconds, "deviceId": devices}
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA synchronous = OFF")
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            columns = {row[1] for row in database.execute(f"PRAGMA table_info({table})")}
            for column in columns & shifts.keys():
                database.execute(f"UPDATE {table} SET {column} = {column} + {shifts[column]}")
        database.commit()


def findings(output):
    return [(finding["kind"], finding["ranks"]) for finding in output.summary["findings"]]


def gpu_trace(rank, device, pid, work_us=1000):
    """Three steps of one `forward`, whose kernel takes `work_us`. All ranks share correlation ids."""
    host, events = {"ph": "X", "pid": pid, "tid": pid}, []
    for step in range(3):
        at, link = 10_000 * step + device, {"correlation": step + 1}
        events += [
            host | {"cat": "user_annotation", "name": f"ProfilerStep#{step}", "ts": at, "dur": 9000},
            host | {"cat": "user_annotation", "name": "forward", "ts": at + 10, "dur": 100},
            host | {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": at + 20, "dur": 5, "args": link},
        ]
        kernel = {"ph": "X", "cat": "kernel", "name": "gemm", "pid": device, "tid": 7, "args": link}
        events.append(kernel | {"ts": at + 30, "dur": work_us})
    return {
        "schemaVersion": 1,
        "baseTimeNanoseconds": 10**18,
        "distributedInfo": {"rank": rank},
        "traceEvents": events,
    }


def save(path, trace):
    path.write_text(json.dumps(trace))
