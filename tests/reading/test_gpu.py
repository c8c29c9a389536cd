"""Kernels and collectives of Kineto traces, and what kernels' names say."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mstxan.model.events import Group, Kind
from mstxan.read.kernel_names import ascend_operator, gpu_operator, is_gpu_communication
from tests.reading.support import events, listed, read
from tests.traces.test_kineto import event


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    path = tmp_path_factory.mktemp("gpu") / "rank.pt.trace.json"

    def written(trace_events, **members):
        path.write_text(json.dumps({"baseTimeNanoseconds": 0, "traceEvents": trace_events, **members}))
        return read(path)

    return written


def launched(name, at, start, category="kernel", **args):
    return [
        event("cuda_runtime", "cudaLaunchKernel", at, 3, correlation=at),
        event(category, name, start, 10, tid=7, pid=0, correlation=at, **args),
    ]


def test_kernels_know_their_launch_and_operator(trace):
    recording = trace(
        [
            event("cpu_op", "autograd::engine::evaluate_function: MmBackward0", 1, 20),
            event("cpu_op", "aten::matmul", 2, 10),
            event("cpu_op", "aten::mm", 3, 8),
            *launched("void gemm<float>(float*, int)", 4, 100),
            event("cpu_op", "triton_poi_fused_add_3", 30, 8),
            *launched("triton_poi_fused_add_3", 31, 110),
            event("kernel", "replayed", 120, 5, tid=8, pid=0, correlation=31),
            *launched("Memcpy HtoD (Pinned -> Device)", 50, 130, "gpu_memcpy"),
            event("kernel", "launched_before", 140, 5, tid=7, pid=0, correlation=999),
        ]
    )
    assert listed(recording, recording.kernels, "operator", "framework_operator", "is_copy", "called") == [
        ("gemm<float>", "aten::matmul", 0, 4000),
        ("triton_poi_fused_add", "triton_poi_fused_add_3", 0, 31_000),
        ("replayed", "triton_poi_fused_add_3", 0, 31_000),
        ("Memcpy HtoD (Pinned -> Device)", None, 1, 50_000),
        ("launched_before", None, 0, None),
    ]
    assert listed(recording, events(recording, Kind.HOST_CALL), "start") == [4000, 31_000, 50_000]


def test_a_collective_is_described_by_its_args_else_its_annotation_else_its_name(trace):
    send = {"Collective name": "send", "Process Group Name": "5", "Process Group Ranks": "[2, 6]", "Seq": 9}
    send |= {"In msg nelems": 100, "dtype": "BFloat16", "Dst Rank": 6, "Process Group Description": "pp"}
    shapes = {"Input Dims": [[4, 8], [2]], "Input type": ["float", "long"]}
    recording = trace(
        [
            *launched("ncclDevKernel_SendRecv(x)", 1, 100, **send),
            event("cpu_op", "record_param_comms", 10, 9, **send),
            *launched("ncclDevKernel_SendRecv(x)", 11, 200),
            event("user_annotation", "nccl:all_to_all", 20, 9, **shapes),
            *launched("ncclDevKernel_SendRecv(x)", 21, 300),
            *launched("void vllm::cross_device_reduce_1stage<half, 8>(int)", 31, 400),
        ],
        distributedInfo={"pg_config": [{"pg_name": "0", "pg_desc": "default_pg", "pg_size": 8, "ranks": []}]},
    )
    assert listed(recording, recording.transfers, "operation", "group", "sequence", "bytes", "peer") == [
        ("nccl:send", "5", 9, 200, 1),
        ("nccl:send", "5", 9, 200, 1),
        ("nccl:all_to_all", None, None, 144, None),
        ("vllm::cross_device_reduce_1stage<half, 8>", None, None, None, None),
    ]
    annotation = recording.transfers.event.max()
    assert recording.strings.texts[recording.events.name[annotation]] == "nccl:all_to_all"
    assert recording.groups == {"5": Group("pp", (2, 6), 2), "0": Group("default_pg", (), 8)}
    assert not len(recording.kernels)


@pytest.mark.parametrize("lost", [None, "cpu_op", "user_annotation"])
def test_gloos_work_is_paired_with_the_call_that_queued_it(trace, lost):
    trace_events = []
    for step in (0, 100, 200):
        # Both calls are made before a worker takes the first.
        calls = [event("cpu_op", "c10d::allreduce_", step + at, 1) for at in (1, 3)]
        work = [event("user_annotation", "gloo:all_reduce", step + at, 9, tid=at) for at in (5, 7)]
        trace_events += [e for e in calls + work if step != 100 or e["cat"] != lost]
    recording = trace(trace_events)
    called = dict(listed(recording, recording.transfers, "start", "called"))
    assert (called[205_000], called[207_000]) == (201_000, 203_000)
    assert (called[5000], called[7000]) == (1000, 3000)
    assert all(call is None or start - 10_000 < call <= start for start, call in called.items())
    assert recording.platform == "cpu"


def test_an_early_trace_has_its_collectives_among_its_operators(tmp_path):
    trace_events = [
        event("Operator", "AddmmBackward", 1, 20),
        event("Operator", "nccl:all_to_all", 2, 9, **{"Input Dims": [[6]], "Input type": ["half"]}),
        event("Runtime", "cudaLaunchKernel", 3, 1, correlation=1),
        event("Kernel", "ncclKernel_SendRecv(x)", 50, 2, "stream 7", 0, correlation=1),
    ]
    path = tmp_path / "old.pt.trace.json"
    path.write_text(json.dumps({"schemaVersion": 1, "traceEvents": trace_events}))
    recording = read(path)
    assert listed(recording, recording.transfers, "operation", "bytes", "called") == [
        ("nccl:all_to_all", 12, 3000)
    ]


def test_a_coalesced_call_is_named_by_its_kernel(trace):
    recording = trace(
        [event("user_annotation", "nccl:coalesced", 1, 9), *launched("ncclDevKernel_SendRecv(x)", 2, 50)]
    )
    assert listed(recording, recording.transfers, "operation", "event") == [("ncclDevKernel_SendRecv", 0)]


def test_a_gpu_job_is_known_without_its_gpu_events(trace):
    assert trace([event("user_annotation", "nccl:all_reduce", 1, 1)]).platform == "gpu"


def test_peak_memory_is_the_devices(trace):
    def usage(device_type, allocated):
        args = {"Device Type": device_type, "Total Allocated": allocated, "Total Reserved": 2 * allocated}
        return {"ph": "i", "name": "[memory]", "ts": 1, "args": args}

    recording = trace([usage(1, 30), usage(0, 99), usage(1, 20)])
    assert (recording.peak_allocated, recording.peak_reserved) == (30, 60)


@given(st.lists(st.integers(1, 2 * 10**18), min_size=1, max_size=4), st.booleans())
def test_times_are_exact_however_they_are_written(trace, starts, padded):
    texts = [f"{start // 1000}.{start % 1000:03d}" for start in starts]
    texts = texts if padded else [text.rstrip("0").rstrip(".") for text in texts]
    recording = trace([event("user_annotation", "a", text, 1) for text in texts])
    assert recording.events.start.tolist() == starts


@pytest.mark.parametrize(
    ("name", "communicates"),
    [
        ("ncclKernel_AllReduce_RING_LL_Sum_float(ncclDevComm*, unsigned long)", True),
        ("rccl_main_kernel(ncclDevComm*) [clone .kd]", True),
        ("void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>(int)", True),
        ("_ZN5aiter26cross_device_reduce_2stageIDF16bLi8EEEvPNS_8RankDataE", True),
        ("void deep_ep::internode::dispatch<false, 2>(int4*)", True),
        ("void deep_ep::intranode::cached_notify_combine<8>(void**)", True),
        ("void deep_ep::internode::get_dispatch_layout<256>(long*)", False),
        ("void at::native::reduce_kernel<512, 1, AllReduceOp>(int)", False),
        ("void cublasLt::splitKreduce_kernel<32, 16>(ncclComm*)", False),
        ("fused_all_gather_matmul_kernel", False),
    ],
)
def test_which_gpu_kernels_communicate(name, communicates):
    assert is_gpu_communication(name) == communicates


@pytest.mark.parametrize(
    ("reduce", "name", "operator"),
    [
        (gpu_operator, "std::enable_if<(8>0), void>::type vllm::norm<half>(half*)", "vllm::norm<half>"),
        (gpu_operator, "ampere_sgemm_128x64_nn", "ampere_sgemm_128x64_nn"),
        (ascend_operator, "Default/network/head-Dense/MatMul-op123", "MatMul"),
        (ascend_operator, "Add_ee98c6628030785f610b924ab1557b31_high_performance_210000000", "Add"),
        (ascend_operator, "MatMulV2", "MatMulV2"),
        (ascend_operator, "MatMulV217", "MatMulV2"),
        (ascend_operator, "Conv2D", "Conv2D"),
        (ascend_operator, "rms_norm_kernel_3", "rms_norm_kernel"),
        (ascend_operator, "_7", "_7"),
    ],
)
def test_names_reduce_to_operators(reduce, name, operator):
    assert reduce(name) == operator
