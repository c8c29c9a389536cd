"""Signals, threads, broken streams, impossible times, odd arguments and inputs that would blow up."""

import gzip
import io
import os
import re
import signal
import sqlite3
import subprocess
import sys
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import mstxan as package
from mstxan.model.events import Events, Kernels, Kind, Recording, Tasks, Transfers
from mstxan.read.timestamps import without_impossible_times
from mstxan.scratch import scratch_folder
from tests.captures import EPOCH, Capture, simple
from tests.support import mstxan, read_csv
from tests.tx_files import line, tx_table, write_capture

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals and /dev/full")


def run_main(setup, *args, **options):
    """Run the command line in a process of its own, after some Python that arranges a mishap."""
    code = f"import os, signal\n{setup}\nfrom mstxan.cli import main\nmain()"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120} | options
    return subprocess.run([sys.executable, "-c", code, *map(str, args)], text=True, check=False, **options)


@pytest.fixture
def job(prof):
    for rank in range(4):
        simple(rank, steps=range(1, 9)).write(prof)
    return prof


def tar_of(folder):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as tar:
        tar.add(folder, "prof")
    return data.getvalue()


def test_a_tar_gz_that_fails_its_checksum_is_a_problem(job, tmp_path, analyze):
    # Without compression, a changed byte is changed data, and nothing else gives it away.
    packed = gzip.compress(tar_of(job), compresslevel=0)
    (tmp_path / "job.tar.gz").write_bytes(packed.replace(b"forward", b"forwarD", 1))
    reasons = [
        problem["reason"] for problem in analyze(tmp_path / "job.tar.gz", "--strict", status=1).problems
    ]
    assert any("fails its checksum" in reason for reason in reasons)


def test_a_damaged_tar_header_does_not_silently_end_the_archive(job, tmp_path, analyze):
    data = bytearray(tar_of(job))
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        data[tar.getmembers()[-3].offset] ^= 1
    (tmp_path / "job.tar").write_bytes(data)
    assert "damaged" in analyze(tmp_path / "job.tar").problems[0]["reason"]


@pytest.mark.parametrize("time", [0, 1, 2**63 - 1, -5])
@pytest.mark.parametrize(("table", "layer"), [("TASK", 2), ("MSTX_EVENTS", 1)])
@pytest.mark.parametrize("column", [0, 1])
def test_an_impossible_time_gives_a_blank_and_a_problem(prof, table, layer, column, time):
    capture = simple()
    row = list(capture.rows[table][0])
    row[column] = time
    capture.rows[table][0] = tuple(row)
    capture.write(prof)
    analysis = package.analyze(prof, jobs=1)
    durations = analysis.mark_stats.set_index("StepId").filter(like="Duration")
    assert np.isnan(durations.reindex([1]).iloc[0, layer])
    assert durations.loc[2].tolist() == [4, 4.5, 7]
    assert durations.max(axis=None) < 10
    assert analysis.problems


def test_impossible_kernels_go_and_rows_still_point_at_their_events():
    starts = np.array([0, EPOCH, EPOCH + 50])
    recording = Recording(
        events=Events.of(kind=[Kind.OPERATOR, Kind.RANGE, Kind.COLLECTIVE], start=starts, end=EPOCH + 90),
        # This device's clock is its own, which spoils no duration.
        tasks=Tasks.of(event=[1], start=[500], end=[600]),
        kernels=Kernels.of(start=starts, end=[EPOCH, EPOCH - 1, EPOCH + 60]),
        transfers=Transfers.of(event=[2], start=[EPOCH], end=[EPOCH + 5], called=[0], launched=[EPOCH]),
    )
    checked = without_impossible_times(recording)
    assert checked.kernels.start.tolist() == [EPOCH + 50]
    assert checked.events.kind[checked.tasks.event].tolist() == [Kind.RANGE]
    assert checked.events.kind[checked.transfers.event].tolist() == [Kind.COLLECTIVE]
    assert (checked.transfers.called.tolist(), checked.problems[0].values["count"]) == ([-1], 4)


def test_a_negative_duration_in_a_marker_csv_blanks_its_total(prof, analyze):
    lines = [line("a", 1000, 2000, (3000, 4000)), line("a", 5000, 6000, (8000, 7000))]
    write_capture(prof, tx_table([*lines, line("b", 9000, 9500), line("b", 12_000, 11_000)]))
    output = analyze(prof, "--strict", status=1)
    assert (output.times()["a"][1:], output.times()["b"][1]) == ((2000, None), None)


def test_a_negative_duration_in_a_saved_csv_is_blank(job, tmp_path, analyze):
    package.analyze(job, jobs=1).write(tmp_path / "saved")
    for name, column in (("mark_stats.csv", "CannDuration(Us)"), ("steps.csv", "Duration(Us)")):
        table = read_csv(tmp_path / "saved" / name)
        table.loc[0, column] = -3
        table.to_csv(tmp_path / "saved" / name, index=False)
    output = analyze(tmp_path / "saved")
    assert output.times("Rank", "StepId")[0, 1] == (4000, None, 7000)
    assert output.steps["Duration(Us)"].isna().sum() == 1
    assert sum("negative durations (lines: 2)" in problem["reason"] for problem in output.problems) == 2


@pytest.mark.parametrize(("names", "distinct"), [("own", 1990), ("path", 1)])
def test_nesting_that_would_blow_up_the_output_is_refused(prof, tmp_path, names, distinct):
    capture = Capture()
    for depth in range(1990):
        capture.event(f"level {depth % distinct}", depth, 10_000 - depth)
    capture.write(prof)
    refusal = mstxan("analyze", prof, "--names", names, "-j", 1, "-o", tmp_path / "out", status=2)
    assert "more than 256 deep" in refusal.stderr


def test_deep_recursion_is_one_row(prof, analyze):
    capture = Capture()
    for depth in range(1990):
        capture.event("f", depth, 10_000 - depth)
    capture.write(prof)
    assert analyze(prof).times() == {"f": (10_000, 10_000, None)}


def test_a_huge_cell_is_refused_at_the_stated_limit(tmp_path):
    text = b"Name,Rank,StepId,CannDuration(Us),Calls\n" + b"x" * (65 << 20) + b",0,1,5,1\n"
    (tmp_path / "mark_stats.csv").write_bytes(text)
    with pytest.raises(package.MstxanError, match="64"):
        package.analyze(tmp_path)


def test_what_ifs_may_be_a_mapping(job):
    (what_if,) = package.analyze(job, what_if={"forward": 0.5}, jobs=1).summary["what_if"]
    assert what_if["change"] == "forward=0.5"
    assert what_if["saving_percent"] > 0


def test_numpy_and_pandas_values_are_good_arguments(job, tmp_path):
    analysis = package.analyze(
        np.array([str(path) for path in job.iterdir()]),
        ranks=["0", "1-2"],
        steps=pd.Series([2.0, 3.0]),
        include=pd.Series(["forward", re.compile("x")]),
        exclude=np.array([], str),
        tp=np.int64(2),
        pp=2.0,
        jobs=np.int8(1),
        spans=np.True_,
    )
    assert (analysis.summary["ranks"], analysis.summary["steps"]) == ([0, 1, 2], [2, 3])
    ticket = analysis.write(np.str_(tmp_path / "out")).with_name("ticket.md").read_text()
    assert "--ranks 0,1-2 --steps 2-3 --include forward --include x --tp 2 --pp 2 --spans\n" in ticket
    package.compare(job, job, fail_above=np.float32(5), min_effect=np.int64(2), jobs=1).write(
        tmp_path / "both"
    )


@pytest.mark.parametrize(
    "wrong", [{"tp": 1.5}, {"tp": "two"}, {"ranks": [0.5]}, {"include": [np.nan]}, {"trainer_log": 3}]
)
def test_a_wrong_argument_is_a_clear_error(job, wrong):
    with pytest.raises(package.MstxanError):
        package.analyze(job, **wrong)


@linux_only
def test_an_analysis_that_raises_ends_only_its_own_workers(tmp_path):
    for rank in range(24):
        simple(rank).write(tmp_path)
    first_is_reading, second_is_reading, first_has_ended = (threading.Event() for _ in range(3))

    def fail(*_):
        first_is_reading.set()
        second_is_reading.wait(60)
        raise ZeroDivisionError

    def outlast(*_):
        second_is_reading.set()
        first_has_ended.wait(60)

    with ThreadPoolExecutor() as threads:
        first = threads.submit(package.analyze, tmp_path, jobs=2, progress=fail)
        first_is_reading.wait(60)
        second = threads.submit(package.analyze, tmp_path, jobs=2, progress=outlast)
        assert isinstance(first.exception(), ZeroDivisionError)
        first_has_ended.set()
    assert len(second.result().summary["ranks"]) == 24
    assert not any("killed" in note for note in second.result().summary["notes"])


@linux_only
def test_a_capture_that_kills_its_worker_costs_only_itself(job, monkeypatch):
    from mstxan.collect import worker

    summarise = worker.summarise
    monkeypatch.setattr(
        worker,
        "summarise",
        lambda capture, request: os._exit(9) if capture.rank < 2 else summarise(capture, request),
    )
    analysis = package.analyze(job, jobs=2)
    assert (analysis.summary["ranks"], [problem["rank"] for problem in analysis.problems]) == ([2, 3], [0, 1])


@linux_only
def test_a_passing_comparison_never_looks_like_a_regression(job, tmp_path):
    command = ["compare", job, job, "--fail-above", 5, "-j", 1, "-o", tmp_path / "out"]
    reader, writer = os.pipe()
    os.close(reader)
    closed = run_main("", *command, stdout=writer)
    os.close(writer)
    assert (closed.returncode, "closed early" in closed.stderr) == (0, True)
    with open("/dev/full", "w") as full:  # noqa: PTH123
        result = run_main("", *command, stdout=full)
    assert (result.returncode, "No space left" in result.stderr, "Traceback" in result.stderr) == (
        2,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("error", "said"),
    [("MemoryError", "out of memory"), ("OSError(12, '')", "out of memory"), ("EOFError", "unexpectedly")],
)
def test_a_failure_of_the_main_process_is_a_message_and_status_2(tmp_path, error, said):
    setup = f"import mstxan.collect.load as load\ndef fail(*_): raise {error}\nload.discover = fail"
    result = run_main(setup, "analyze", tmp_path)
    assert (result.returncode, said in result.stderr, "Traceback" in result.stderr) == (2, True, False)


@linux_only
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_signal_during_the_fork_leaves_nothing_for_long(job, tmp_path, monkeypatch, name):
    (tmp_path / "job.tar").write_bytes(tar_of(job))
    (scratch := tmp_path / "scratch").mkdir()
    # If the tests run under `nohup`, their children inherit an ignored SIGHUP.
    setup = (
        "signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"
        f"os.register_at_fork(after_in_parent=lambda: os.kill(os.getpid(), signal.{name}))"
    )
    command = ["analyze", tmp_path / "job.tar", "-j", 2, "-o", tmp_path / "out"]
    result = run_main(setup, *command, env=os.environ | {"TMPDIR": str(scratch)})
    if name == "SIGKILL":
        assert result.returncode == -signal.SIGKILL
        assert list(scratch.rglob("*.db"))
        time.sleep(0.2)
        monkeypatch.setattr("tempfile.tempdir", str(scratch))
        package.analyze(job, jobs=1)
    else:
        assert (result.returncode, result.stderr.split(".")[0]) == (130, "Interrupted")
    assert list(scratch.iterdir()) == []
    assert not (tmp_path / "out").exists()


@linux_only
def test_a_rerun_clears_a_killed_runs_half_written_files_and_no_live_ones(job, tmp_path):
    out = tmp_path / "out"
    setup = "import mstxan.write.staging as f\nf._publish = lambda *_: os.kill(os.getpid(), signal.SIGKILL)"
    run_main(setup, "analyze", job, "-j", 1, "-o", out)
    assert list(out.glob(".mstxan-*/*/mark_stats.csv"))
    with scratch_folder(out) as in_use:
        mstxan("analyze", job, "-j", 1, "-o", out)
        assert list(out.glob(".mstxan-*")) == [in_use.parent]


def test_kernels_that_start_at_zero_do_not_stretch_a_real_step(shared, tmp_path):
    original = sorted((shared / "samples/ddp-db").rglob("ascend_pytorch_profiler*.db*"))[0]
    data = original.read_bytes()
    (file := tmp_path / "ascend_pytorch_profiler_0.db").write_bytes(
        gzip.decompress(data) if original.suffix == ".gz" else data
    )
    before = package.analyze(file, jobs=1)
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        for table in ("TASK", "COMMUNICATION_OP"):
            database.execute(f"UPDATE {table} SET startNs = 0 WHERE rowid % 3 = 0")
    after = package.analyze(file, jobs=1)
    assert any("impossible time" in problem["reason"] for problem in after.problems)
    written = after.write(tmp_path / "out").parent
    longest = max(read_csv(table).filter(like="(Us)").max().max() for table in written.glob("*.csv"))
    assert 0 < longest < 2 * before.steps["Duration(Us)"].max()
