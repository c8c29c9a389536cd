import json

import pytest

import mstxan
from mstxan.model.events import Kind
from mstxan.model.table import MISSING
from mstxan.read.timeline import kineto
from tests.traces.timeline import EPOCH, problems, read, rows


def event(category, name, start, length, tid=1, pid=9, **args):
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "pid": pid,
        "tid": tid,
        "ts": start,
        "dur": length,
        "args": args,
    }


TRACE = {
    "schemaVersion": 1,
    "deviceProperties": [{"id": 0}, {"id": 1}],
    "distributedInfo": {"rank": 2, "world_size": 4, "nccl_version": "2.21.5"},
    "distributed_args": {"pipeline_model_parallel_size": 2},
    "lr": 0.5,
    "host_name": "node1",
    "traceEvents": [
        event("user_annotation", "ProfilerStep#4", 0.001, 90),
        event("user_annotation", "forward", 1.001, 20.002),
        event("gpu_user_annotation", "forward", 30, 5, pid=1),
        event("user_annotation", "nccl:all_reduce", 40, 1),
        event("cpu_op", "aten::mm", 2, 3),
        event("cuda_runtime", "cudaGraphLaunch", 3, 1, correlation=5),
        event("cuda_driver", "cuCtxSynchronize", 6, 1, correlation=6),
        event("kernel", "second", 33, 2, pid=1, correlation=5),
        event("gpu_memcpy", "first", 30, 1, pid=1, correlation=5),
        event("kernel", "untimed", 0, 0, pid=1, correlation=5),
        event("Trace", "PyTorch Profiler (0)", 0, 99, "PyTorch Profiler", "Spans"),
    ],
    "INFO": ["a log line"],
    "baseTimeNanoseconds": EPOCH,
}


@pytest.mark.parametrize("block", [64, 1 << 20])
def test_a_gpu_trace(tmp_path, block):
    recording = read(tmp_path, TRACE, block=block, reader=kineto)
    assert [row[:6] for row in rows(recording)] == [
        (Kind.STEP, "ProfilerStep#4", 1, 1, 90_001, 4),
        (Kind.ANNOTATION, "forward", 1, 1001, 21_003, MISSING),
        (Kind.OPERATOR, "aten::mm", 1, 2000, 5000, MISSING),
        (Kind.ANNOTATION, "nccl:all_reduce", 1, 40_000, 41_000, MISSING),
    ]
    named = recording.events.take(recording.events.domain != MISSING)
    assert [recording.strings.texts[code] for code in (*named.name, *named.domain)] == [
        "nccl:all_reduce",
        "communication",
    ]
    launches = recording.launches
    assert (launches.at - EPOCH).tolist() == (launches.cann_start - EPOCH).tolist() == [3000, 6000]
    assert launches.device_start.tolist() == [EPOCH + 30_000, MISSING]
    assert launches.device_end.tolist() == [EPOCH + 35_000, MISSING]
    assert (recording.platform, recording.rank, recording.world_size) == ("gpu", 2, 4)
    assert (recording.host, recording.device, recording.versions) == ("node1", 1, {"nccl": "2.21.5"})
    assert recording.metadata == {"distributed_args": {"pipeline_model_parallel_size": 2}, "lr": 0.5}
    assert problems(recording) == []


def test_an_early_trace_with_its_own_spellings(tmp_path):
    events = [
        event("Operator", "ProfilerStep#1", 0, 99, "7"),
        event("Operator", "forward", 1, 20, "7"),
        event("Operator", "aten::detach", 2, 5, "7"),
        event("Operator", "detach", 3, 1, "7"),
        event("Operator", "AddmmBackward", 30, 5, "8"),
        event("Runtime", "cudaLaunchKernel", 3, 1, "7", correlation=1),
        event("Kernel", "gemm", 50, 2, "stream 7", 0, correlation=1),
    ]
    recording = read(tmp_path, {"schemaVersion": 1, "traceEvents": events}, reader=kineto)
    assert [row[1:3] for row in rows(recording, Kind.STEP, Kind.ANNOTATION)] == [
        ("ProfilerStep#1", 7),
        ("forward", 7),
    ]
    assert (recording.launches.thread.tolist(), recording.launches.device_end.tolist()) == ([7], [52_000])


def test_broken_metadata_costs_only_itself(tmp_path):
    text = (
        json.dumps(TRACE)
        .replace('"lr": 0.5', "\"lr\": {'a': 1}")
        .replace('"INFO"', r'"traceName": "C:\Users", "INFO"')
    )
    recording = read(tmp_path, text, reader=kineto)
    assert rows(recording) == rows(read(tmp_path, TRACE, reader=kineto))
    assert (recording.host, problems(recording)) == ("node1", ["bad_metadata"])


@pytest.mark.parametrize("block", [64, 1 << 20])
def test_names_that_kineto_mangles(tmp_path, block):
    names = ['a"b', '{"x": "y"}', "utf8:%E5%89%8D", "unknown", '"']
    events = [event("user_annotation", name, start, 1) for start, name in enumerate(names)]
    text = json.dumps({"traceEvents": events}, indent=1).replace('\\"', '"')
    recording = read(tmp_path, text, block=block, reader=kineto)
    assert [row[1] for row in rows(recording)] == ['a"b', '{"x": "y"}', "前", "unknown", '"']
    assert problems(recording) == ["names_lost"]


@pytest.mark.parametrize(
    ("stream", "own_marker", "device_us"), [(7, False, 30), (8, False, 10), (7, True, 10)]
)
def test_backward_is_found_on_its_thread_without_autograds_rows(tmp_path, stream, own_marker, device_us):
    """A thread with a stream or markers of its own runs beside the main one, and not on its behalf."""
    events = [
        event("user_annotation", "ProfilerStep#1", 0, 100),
        event("user_annotation", "backward", 10, 50),
        event("cuda_runtime", "cudaLaunchKernel", 11, 1, correlation=1),
        event("kernel", "fill", 20, 10, pid=0, tid=7, correlation=1, stream=7),
        event("cuda_runtime", "cudaLaunchKernel", 15, 1, tid=2, correlation=2),
        event("kernel", "gemm", 30, 20, pid=0, tid=stream, correlation=2, stream=stream),
        event("user_annotation", "nccl:all_reduce", 17, 2, tid=2),
        event("cuda_runtime", "cudaLaunchKernel", 17.5, 1, tid=2, correlation=3),
        event("kernel", "ncclKernel_AllReduce", 31, 5, pid=0, tid=20, correlation=3, stream=20),
    ]
    events += [event("user_annotation", "prefetch", 14, 2.5, tid=2)] * own_marker
    (tmp_path / "rank0.pt.trace.json").write_text(json.dumps({"schemaVersion": 1, "traceEvents": events}))
    marks = mstxan.analyze(tmp_path, jobs=1).mark_stats.set_index("Name")
    assert marks.loc["backward", "DeviceDuration(Us)"] == device_us
