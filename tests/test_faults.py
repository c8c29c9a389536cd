"""Damaged input, and trouble on the machine."""

import json
import os
import resource
import shlex
import signal
import sqlite3
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mstxan as package
from mstxan.simulate import Job, simulate
from tests.captures import EPOCH, QUEUE, Capture, simple
from tests.support import mstxan, read_csv, read_summary, start_mstxan

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="finds workers through /proc")


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:50], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: b"<html>" + data, "not a SQLite"),
        (lambda data: data[:4096] + b"\xff" * (len(data) - 4096), "damaged"),
    ],
)
@pytest.mark.usefixtures("without_report")
def test_one_bad_database_costs_only_its_rank(prof, analyze, damage, reason):
    files = [simple(rank).write(prof) for rank in range(3)]
    files[1].write_bytes(damage(files[1].read_bytes()))
    output = analyze(prof, "--strict", status=1)
    (problem,) = output.problems
    assert output.summary["ranks"] == [0, 2]
    assert (problem["rank"], prof / problem["path"]) == (1, files[1])
    assert reason in problem["reason"]
    assert problem["reason"] in output.stderr
    assert problem["remedy"] in output.stderr


@pytest.mark.parametrize(
    ("table", "times"),
    [
        ("TASK", (4001, 4500, None)),
        ("PYTORCH_API", (None, 4500, 7000)),
        ("CONNECTION_IDS", (None, 4500, 7000)),
        ("HOST_INFO", (4001, 4500, 7000)),
        ("RANK_DEVICE_MAP", (4001, 4500, 7000)),
        ("MSTX_EVENTS", None),
        ("STRING_IDS", None),
    ],
)
def test_any_table_may_be_missing(prof, analyze, table, times):
    simple(0).write(prof)
    simple(1).write(prof, without=[table])
    output = analyze(prof)
    assert output.times("Rank", "StepId").get((1, 1)) == times
    assert output.times("Rank", "StepId")[0, 1] == (4000, 4500, 7000)
    assert times or [problem["rank"] for problem in output.problems] == [1]


@pytest.mark.parametrize(
    ("statements", "steps", "problems"),
    [
        (["BEGIN EXCLUSIVE"], [1, 2], 0),
        (
            [
                "PRAGMA cache_size = 0",
                "BEGIN EXCLUSIVE",
                "UPDATE STEP_TIME SET id = id + 10",
                "CREATE TABLE big AS SELECT zeroblob(9999999)",
            ],
            [1, 2],
            1,
        ),
        (["PRAGMA journal_mode = WAL"], [1, 2], 0),
        (["PRAGMA journal_mode = WAL", "UPDATE STEP_TIME SET id = id + 10"], [11, 12], 0),
    ],
)
@pytest.mark.usefixtures("without_report")
def test_locked_and_wal_databases_give_what_was_committed(prof, analyze, statements, steps, problems):
    file = simple().write(prof)
    writer = sqlite3.connect(file, isolation_level=None)
    for statement in statements:
        writer.execute(statement)
    before = {path: path.stat().st_mtime_ns for path in file.parent.iterdir()}
    output = analyze(prof)
    assert {path: path.stat().st_mtime_ns for path in file.parent.iterdir()} == before
    writer.close()
    assert (output.summary["steps"], len(output.problems)) == (steps, problems)


def test_a_linked_database_keeps_the_rows_in_its_log(prof, analyze, tmp_path):
    link = simple().write(prof)
    file = link.rename(tmp_path / "elsewhere.db")
    link.symlink_to(file)
    writer = sqlite3.connect(file, isolation_level=None)
    writer.execute("PRAGMA journal_mode = WAL")
    writer.execute("UPDATE STEP_TIME SET id = id + 10")
    steps = analyze(prof).summary["steps"]
    writer.close()
    assert steps == [11, 12]


@given(st.floats(0, 1), st.binary(max_size=8), st.booleans())
def test_no_cut_or_scribble_costs_another_rank(tmp_path_factory, where, scribble, cut):
    prof = tmp_path_factory.mktemp("prof")
    simple(0).write(prof)
    data = (file := simple(1).write(prof)).read_bytes()
    at = int(where * (len(data) - 1))
    file.write_bytes(data[:at] if cut else data[:at] + scribble + data[at + len(scribble) :])
    analysis = package.analyze(prof, jobs=1)
    assert analysis.mark_stats.query("Rank == 0")["DeviceDuration(Us)"].tolist() == [7, 7]
    assert not cut or [problem["rank"] for problem in analysis.problems] == [1]


def test_lost_device_records_make_the_count_smaller(prof, analyze):
    for rank in range(3):
        capture = simple(rank)
        del capture.rows["TASK"][: rank == 1]
        capture.write(prof)
    statistics = read_csv(analyze(prof).folder / "all_device_stats.csv")
    assert statistics[["StepId", "Count", "Min(Us)"]].to_numpy().tolist() == [[1, 2, 7], [2, 3, 7]]


def test_a_rank_without_steps_among_ranks_with_them(prof, analyze):
    simple(0).write(prof)
    simple(1).write(prof, without=["STEP_TIME"])
    output = analyze(prof)
    assert list(output.times("Rank", "StepId")) == [(0, 1), (0, 2), (1, -1)]
    assert (output.steps["Rank"].tolist(), output.summary["steps"]) == ([0, 0], [1, 2])
    assert [problem["rank"] for problem in output.problems] == [1]


def test_step_numbers_that_disagree_are_kept_and_reported(prof, analyze):
    for rank, steps in enumerate([(1, 2), (1, 2), (2, 3)]):
        simple(rank, steps).write(prof)
    output = analyze(prof)
    assert output.marks.query("Rank == 2")["StepId"].tolist() == [2, 3]
    assert [(p["rank"], "2-3 here, 1-2 on most" in p["reason"]) for p in output.problems] == [(2, True)]


def test_a_last_step_cut_short_is_kept_and_flagged(prof, analyze):
    simple(steps=(1, 2, 3)).step(4, 30_000, 31_000).event("forward", 30_100, 30_200).write(prof)
    output = analyze(prof)
    assert (output.summary["steps"], output.summary["cut_steps"]) == ([1, 2, 3, 4], [4])
    assert any("cut short" in problem["reason"] for problem in output.problems)


def test_every_output_leaves_a_cut_step_out_of_step_time(prof, analyze):
    capture = Capture().step(1, 0, 10_000).step(2, 10_000, 30_000).step(3, 30_000, 31_000)
    for at in (100, 10_100, 30_100):
        capture.event("forward", at, at + 100)
    capture.write(prof)
    output = analyze(prof)
    assert output.summary["step_time_us"] == 15
    assert "Step time: 15.0 µs" in output.stdout
    assert "step time: 15.0 µs" in (output.folder / "ticket.md").read_text(encoding="utf-8")


def test_a_lagging_queue_does_not_make_the_last_step_look_cut(prof, analyze):
    capture = Capture()
    for step, at in enumerate((1000, 2000, 3000)):
        capture.event(f"step {step}", at, at + 1000, thread=QUEUE, device=[(at, at + 1000)])
        capture.event("dataloader", at - 5, at + 90).event(
            "f", at + 99, at + 500, thread=QUEUE, device=[(at, at + 9)]
        )
    capture.write(prof)
    assert analyze(prof).problems == []


def test_clocks_thirty_seconds_apart_change_nothing(tmp_path):
    results = []
    for offset in (0, 30 * 10**9):
        job = Job(ranks=9, ranks_per_host=3, steps=5, clock_offset=offset).with_fault("slow_device", 4)
        simulate(job).write(tmp_path / str(offset))
        results.append(package.analyze(tmp_path / str(offset), jobs=1))
    assert results[0].mark_stats.equals(results[1].mark_stats)
    assert results[0].findings == results[1].findings != []


def test_one_off_names_come_with_a_rename_that_works(prof, analyze):
    capture = Capture(epoch=EPOCH)
    for step in range(3):
        capture.step(step, step * 10_000, (step + 1) * 10_000)
    for number in range(1500):
        capture.event(f"request (id {number})", number * 20, number * 20 + 10)
    capture.write(prof)
    rule = shlex.split(analyze(prof).problems[0]["remedy"].partition(": ")[2])
    output = analyze(prof, *rule)
    assert output.marks[["Name", "Calls"]].to_numpy().tolist() == [["request (id N)", 500]] * 3
    assert output.problems == []


@pytest.mark.parametrize(
    ("raw", "command"),
    [
        (
            "a b_1_ascend_pt/FRAMEWORK",
            """python -c 'from torch_npu.profiler.profiler import analyse; """
            """analyse("{}/a b_1_ascend_pt")'""",
        ),
        ("lr=1/a_1_ascend_pt/FRAMEWORK", "first move it to a path of only letters"),
        ("PROF_000001_1_A/host/data", "msprof --export=on --type=db --output={}/PROF_000001_1_A"),
    ],
)
def test_an_unparsed_capture_gets_its_exact_command(prof, raw, command):
    (prof / raw).mkdir(parents=True)
    assert command.format(prof) in mstxan("analyze", prof, status=2).stderr


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"_mstx": False, "_msprof_tx": False}, "switched off: mstx"),
        ({"_mstx": True, "_mstx_domain_include": ["x"]}, "mstx_domain_include: x"),
    ],
)
def test_the_setting_that_hid_the_markers_is_named(prof, settings, named):
    root = simple().write(prof, without=["MSTX_EVENTS"]).parents[1]
    (root / "profiler_info_0.json").write_text(json.dumps({"config": {"experimental_config": settings}}))
    assert named in mstxan("analyze", prof, "--spans-from", "markers", status=2).stderr
    assert named in mstxan("check", prof).stdout


def test_a_damaged_side_file_costs_no_timings(prof, analyze):
    (simple().write(prof).parents[1] / "profiler_metadata.json").write_text('{"cut": ')
    output = analyze(prof)
    assert len(output.marks) == 2
    assert "profiler_metadata.json" in output.problems[0]["reason"]


@pytest.fixture(scope="module")
def long_job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    simulate(Job(ranks=48, steps=10, microbatches=3, layers=30)).write(folder)
    return folder


def workers_of(process):
    while process.poll() is None:
        if children := Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
            return [int(child) for child in children]
        time.sleep(0.002)
    raise AssertionError(process.communicate())


@linux_only
def test_a_killed_worker_costs_nothing(long_job, tmp_path):
    process = start_mstxan("analyze", long_job, "-o", tmp_path, "--jobs", 2)
    os.kill(workers_of(process)[0], signal.SIGKILL)
    _, errors = process.communicate()
    assert (process.returncode, read_summary(tmp_path)["ranks"]) == (0, list(range(48)))
    assert "worker process was killed" in errors
    assert "Traceback" not in errors


@linux_only
def test_ctrl_c_leaves_no_file_and_no_worker(long_job, tmp_path):
    def as_in_a_terminal():
        # A shell's background jobs, such as CI's stages, start with Ctrl-C ignored.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.setsid()

    process = start_mstxan("analyze", long_job, "-o", tmp_path, "--jobs", 2, preexec_fn=as_in_a_terminal)
    workers = workers_of(process)
    os.killpg(process.pid, signal.SIGINT)
    _, errors = process.communicate()
    assert (process.returncode, errors.strip()) == (130, "Interrupted. No file was left half-written.")
    assert list(tmp_path.iterdir()) == []
    assert not any(Path(f"/proc/{worker}").exists() for worker in workers)


def test_a_full_disk_leaves_the_earlier_results_whole(prof, analyze):
    simple(0).write(prof)
    out = analyze(prof).folder
    before = {file: file.read_bytes() for file in out.iterdir()}
    simple(1).write(prof)
    process = start_mstxan(
        "analyze",
        prof,
        "-o",
        out,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5)),
    )
    _, errors = process.communicate()
    assert (process.returncode, "Cannot write to" in errors, "Traceback" in errors) == (2, True, False)
    assert {file: file.read_bytes() for file in out.iterdir()} == before
