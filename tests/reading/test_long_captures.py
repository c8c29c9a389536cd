"""A capture that is read a few steps at a time gives what reading it whole gives."""

import importlib.util
import json
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from mstxan.collect import long_captures
from mstxan.simulate import Job, simulate
from tests.captures import analyzed
from tests.support import ROOT, read_csv
from tests.traces.test_kineto import event


@pytest.fixture(scope="module")
def repeat(shared):
    spec = importlib.util.spec_from_file_location("repeat_real", ROOT / "benchmarks/repeat_real.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return lambda kind, folder, repeats: module.generate(kind, folder, repeats, samples=shared / "samples")[0]


@pytest.fixture
def compare(tmp_path, monkeypatch, without_report):
    """Analyses a folder both ways and checks that all tables agree. Gives each capture's stretches."""

    def compared(folder, rows, *options):
        whole = analyzed(tmp_path / "whole", folder, *options)
        stretches = []
        join = long_captures.joined_stretches
        monkeypatch.setattr(long_captures, "LONG_EXPORT_BYTES", 0)
        monkeypatch.setattr(long_captures, "STRETCH_ROWS", rows)
        monkeypatch.setattr(
            long_captures, "joined_stretches", lambda parts: stretches.append(len(parts)) or join(parts)
        )
        in_parts = analyzed(tmp_path / "parts", folder, *options)
        for table in whole.folder.glob("*.csv"):
            pd.testing.assert_frame_equal(
                read_csv(in_parts.folder / table.name), read_csv(table), obj=table.name
            )
        assert in_parts.summary == whole.summary
        return stretches

    return compared


@pytest.mark.parametrize(("kind", "repeats", "rows"), [("db", 9, 9000), ("text", 4, 4700)])
def test_real_steps_repeated(repeat, compare, prof, kind, repeats, rows):
    repeat(kind, prof, repeats)
    assert compare(prof, rows, "--spans") == [3]


def test_a_calls_host_time_counts_in_stretches_where_it_leaves_the_device_busy(repeat, compare, prof):
    """It is every call of the first step, and later only those that a collective covers."""
    with closing(sqlite3.connect(repeat("db", prof, 9))) as database, database:
        database.executescript(
            """
            INSERT INTO STRING_IDS VALUES (-5, 'aclrtRare');
            UPDATE CANN_API SET name = -5
                WHERE endNs < (SELECT min(startNs) + (max(endNs) - min(startNs)) / 9 FROM CANN_API)
                OR name IN (SELECT id FROM STRING_IDS WHERE value LIKE 'aclrt%') AND EXISTS (
                    SELECT 1 FROM COMMUNICATION_OP AS op
                    WHERE op.startNs < CANN_API.startNs AND CANN_API.endNs < op.endNs
                );
            """
        )
    assert compare(prof, 9000) == [3]


def test_a_real_job_on_cpus(shared, compare):
    assert compare(shared / "cases/cpu-jobs/ddp-marked-uneven", 1500) == [2] * 4


def test_a_span_over_the_whole_capture_has_it_read_whole(repeat, compare, prof):
    with closing(sqlite3.connect(repeat("db", prof, 9))) as database, database:
        database.executescript(
            """
            INSERT INTO STRING_IDS VALUES (-5, 'epoch');
            INSERT INTO PYTORCH_API (startNs, endNs, globalTid, name, type)
                SELECT min(startNs) - 1, max(endNs) + 1, min(globalTid), -5, 50001 FROM PYTORCH_API;
            """
        )
    assert compare(prof, 9000) == []


def test_lost_records_are_counted_over_the_whole_capture(repeat, compare, prof):
    with closing(sqlite3.connect(repeat("db", prof, 9))) as database, database:
        database.execute("UPDATE TASK SET startNs = 0 WHERE rowid % 97 = 0")
    assert compare(prof, 9000) == []


def test_a_cut_gpu_trace_keeps_its_problem(repeat, compare, prof):
    trace = repeat("kineto", prof, 2)
    trace.write_bytes(trace.read_bytes()[:-20])
    assert compare(prof, 18_000) == [3]


@pytest.mark.parametrize("form", ["db", "trace"])
def test_a_simulated_pipeline_with_markers_of_its_own(compare, prof, form):
    simulate(Job(ranks=2, pp=2, steps=9)).write(prof, form, fillers=3000)
    stretches = compare(prof, 5000, "--spans")
    assert len(stretches) == 2


def test_a_host_that_runs_steps_ahead_widens_the_margins(compare, prof):
    def step(number):
        start, queued = 1000 + 100 * number, 15 * min(number, 20)
        return [
            event("user_annotation", f"ProfilerStep#{number}", start, 101),
            event("user_annotation", "forward", start + 5, 50),
            event("cuda_runtime", "cudaLaunchKernel", start + 10, 5, correlation=number),
            event("kernel", "gemm", start + 20 + queued, 90, tid=7, pid=0, correlation=number),
        ]

    trace_events = [each for number in range(60) for each in step(number)]
    (prof / "rank0.pt.trace.json").write_text(json.dumps({"traceEvents": trace_events}))
    assert compare(prof, 40) == [6]
