"""Recording with the real Python of an old and a new torch-npu wheel. See `no_npu/` for what is faked."""

import multiprocessing
import re
import shutil
import subprocess
import sys
import textwrap

import pytest

from mstxan import profile, span
from tests.record import tiny
from tests.record.conftest import exports
from tests.record.test_profile import train
from tests.support import mstxan, read_csv, read_summary

pytestmark = pytest.mark.filterwarnings("error:mstxan")


def mark(*names):
    for name in names:
        with span(name):
            pass


def users_profiler(folder, **config):
    api = sys.modules["torch_npu"].profiler
    return api.profile(
        on_trace_ready=api.tensorboard_trace_handler(str(folder), analyse_flag=False),
        experimental_config=api._ExperimentalConfig(**config),
    )


def run_job(code, folder):
    script = "import torch_npu, mstxan\n" + textwrap.dedent(code)
    job = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True)
    assert job.returncode == 0, job.stderr
    assert "mstxan:" not in job.stderr


def test_a_capture_goes_from_the_job_to_the_analysis(any_npu, tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "3")
    metadata = {"model": "通义", "env": {"HF_TOKEN": "hidden", "tp": 2}}
    train(tmp_path / "prof", 8, skip_first=3, active=2, metadata=metadata)
    assert any_npu.ranges == [(3, "work 3", True), (4, "work 4", True)]
    assert (any_npu.config["trace_level"], any_npu.config["activities"]) == ("Level_none", {"CPU", "NPU"})

    (database,) = exports(tmp_path / "prof")
    assert b"hidden" not in database.read_bytes()
    mstxan("analyze", tmp_path / "prof", "-o", tmp_path / "out")
    marks = read_csv(tmp_path / "out" / "mark_stats.csv")
    assert marks[["Name", "Rank"]].to_numpy().tolist() == [["work 3", 3], ["work 4", 3]]
    assert "通义" in str(read_summary(tmp_path / "out"))


def test_the_kernels_level_keeps_markers(any_npu, tmp_path):
    train(tmp_path, 2, skip_first=0, active=1, level="kernels")
    assert any_npu.config["trace_level"] == "Level1"
    assert any_npu.names() == ["work 0"]


def test_the_callback_passes_its_level_on(npu, tmp_path):
    callback = tiny.monitor(tmp_path, skip_first=0, active=1, level="kernels")
    tiny.trainer(tmp_path, [callback], arguments={"max_steps": 2}).train()
    assert (npu.config["trace_level"], npu.config["metrics"]) == ("Level1", "ACL_AICORE_NONE")


def test_only_recorded_spans_touch_the_stream(any_npu, tmp_path):
    touched = []
    with profile(tmp_path, skip_first=2, active=2) as capture:
        for _ in range(6):
            before = any_npu.stream_uses
            mark("forward")
            touched.append(any_npu.stream_uses > before)
            capture.step()
    assert touched == [False, False, True, True, False, False]


@pytest.mark.filterwarnings("ignore:The parameter msprof_tx")
def test_spans_show_under_the_users_own_profiler(any_npu, tmp_path):
    mark("before")
    with users_profiler(tmp_path, msprof_tx=True):
        mark("first", "second")
    uses = any_npu.stream_uses
    mark("after")
    assert any_npu.ranges == [(None, "first", True), (None, "second", True)]
    assert any_npu.stream_uses == uses


def test_spans_are_annotations_under_a_profiler_without_markers(any_npu, tmp_path):
    with users_profiler(tmp_path):
        mark("forward")
    assert (any_npu.annotations, any_npu.ranges) == (["forward"], [])


def test_an_outside_tool_gets_every_span_and_then_the_stream_is_left_alone(any_npu):
    any_npu.recording = True
    mark("discovers", "second")
    any_npu.recording = False
    mark("finds it gone")
    uses = any_npu.stream_uses
    mark("idle")
    assert any_npu.ranges == [(None, "discovers", False), (None, "second", True)]
    assert any_npu.stream_uses == uses


def test_the_users_profiler_keeps_its_folder_and_is_not_interrupted(npu, tmp_path):
    own = users_profiler(tmp_path / "own", mstx=True)
    train(tmp_path / "earlier", 1, skip_first=0, active=1)
    with own, pytest.warns(RuntimeWarning, match="another torch_npu profiler"):
        train(tmp_path / "during", 3, skip_first=1, active=1)
    assert npu.folder.parent == tmp_path / "own"
    assert npu.names() == ["work 0", "work 0", "work 1", "work 2"]


def test_a_folder_that_torch_npu_refuses_gets_its_capture(any_npu, tmp_path):
    folder = tmp_path / "runs" / "lr=1e-4,bs:8" / "run+é@1"
    train(folder, 3, skip_first=1, active=1)
    assert len(exports(folder)) == 1
    assert list((tmp_path / "runs").iterdir()) == [folder.parent]


def test_a_symbolic_link_gets_its_capture_and_the_start_method_stays(any_npu, tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "link").symlink_to("disk")
    earlier = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("spawn", force=True)
    try:
        train(tmp_path / "link", 1, skip_first=0, active=1)
        assert multiprocessing.get_start_method() == "spawn"
    finally:
        multiprocessing.set_start_method(earlier, force=True)
    assert len(exports(tmp_path / "disk")) == 1


def test_a_failed_export_is_reported_and_the_printed_commands_repair_it(any_npu, tmp_path, monkeypatch):
    with monkeypatch.context() as during_the_job:
        during_the_job.setenv("MSPROF_FAILS", "1")
        with pytest.warns(RuntimeWarning, match="did not export") as caught:
            train(tmp_path, 2, skip_first=0, active=1)
    assert not exports(tmp_path)

    capture = re.search("mstxan check (.*)", str(caught.pop(RuntimeWarning).message))[1]
    advice = mstxan("check", capture, status=2).stderr
    command = re.search("python (-c .*)", advice)[1]
    subprocess.run(f"{sys.executable} {command}", shell=True, check=True, capture_output=True)
    assert len(exports(tmp_path)) == 1


@pytest.mark.parametrize("call", ["init", "start", "stop"])
def test_a_swallowed_failure_warns_once_and_leaves_spans_idle(any_npu, tmp_path, call):
    any_npu.fails_in = call
    with pytest.warns(RuntimeWarning, match="mstxan: ") as caught:
        train(tmp_path, 6, skip_first=2, active=2)
    assert sum("mstxan: " in str(warning.message) for warning in caught) == 1
    uses = any_npu.stream_uses
    mark("after")
    assert any_npu.stream_uses == uses


def test_a_capture_that_vanished_is_reported(npu, tmp_path):
    capture = profile(tmp_path, skip_first=0)
    capture.start()
    npu.fails_in = "stop"
    shutil.rmtree(npu.folder)
    with pytest.warns(RuntimeWarning, match="saved no capture"):
        capture.stop()


def test_a_capture_left_open_at_exit_is_parsed_and_a_forked_worker_leaves_it_alone(any_npu, tmp_path):
    code = """
        import multiprocessing, pathlib
        mstxan.profile("lr=1", skip_first=0).start()
        worker = multiprocessing.get_context("fork").Process()
        worker.start()
        worker.join()
        assert not list(pathlib.Path().glob("**/profiler_info*.json"))
    """
    run_job(code, tmp_path)
    assert len(exports(tmp_path / "lr=1")) == 1


def test_captures_are_parsed_where_torch_npu_cannot_start_its_pool(npu, tmp_path):
    code = """
        import multiprocessing, threading
        def train(folder):
            mstxan.profile(folder, skip_first=0).start()
        daemon = multiprocessing.get_context("fork").Process(target=train, args=["daemon"], daemon=True)
        daemon.start()
        daemon.join()
        threading.Thread(target=lambda: (threading.main_thread().join(), train("late"))).start()
    """
    run_job(code, tmp_path)
    assert [len(exports(tmp_path / name)) for name in ("daemon", "late")] == [1, 1]
