"""Kernels and collectives that no sample has. A database and a timeline must tell the same."""

import pytest

from mstxan.model.events import Group, Kind
from tests.reading.npu import NONE, Npu
from tests.reading.support import events, listed, read
from tests.traces.timeline import EPOCH, MAIN, QUEUE


@pytest.fixture(params=["db", "trace"])
def written(request, tmp_path):
    return lambda npu, cpu=True, **options: read(npu.write(tmp_path, request.param, cpu), **options)


def kernels(recording, *columns):
    return listed(recording, recording.kernels, *columns, epoch=EPOCH)


def transfers(recording, *columns):
    return listed(recording, recording.transfers, *columns, epoch=EPOCH)


def one_of_each():
    npu = Npu().op("aten::linear", 90, 200).op("aten::addmm", 95, 150)
    launch = npu.launch(100)
    npu.kernel("fused_thing", 1000, 1100, launch, op_type="MatMulV2")
    npu.task("KERNEL_AICORE", 990, 1110, launch, in_trace=False)
    npu.task("EVENT_WAIT", 1200, 5000)
    npu.task("MEMCPY_ASYNC", 1300, 1400, npu.call("aclrtMemcpyAsync", 300, 3000, MAIN))
    npu.kernel("trans_TransData_9", 1050, 1150, npu.launch(4000), stream=7)
    collective = npu.launch(5000, "HcclAllreduce")
    npu.kernel("allreduceAicpuKernel", 6000, 7000, collective)
    return npu.collective("allreduceAicpuKernel_360_1_1", 6000, 7000, collective, data_type="BFP16")


def test_only_kernels_and_copies_count_as_device_work(written):
    recording = written(one_of_each())
    assert kernels(recording, "operator", "is_copy", "stream", "device", "start", "end") == [
        ("MatMulV2", 0, 2, 3, 1000, 1100),
        ("TransData", 0, 7, 3, 1050, 1150),
        ("MEMCPY_ASYNC", 1, 2, 3, 1300, 1400),
    ]
    assert transfers(
        recording, "operation", "group", "sequence", "bytes", "device", "called", "launched"
    ) == [("allreduceAicpuKernel_360_1_1", "tp_0", 1, 20, 3, 5001, 5025)]
    assert recording.events.kind[recording.transfers.event].tolist() == [Kind.COLLECTIVE]


def test_a_kernel_is_traced_to_its_caller_through_the_queue(written):
    columns = ("framework_operator", "thread", "called", "launch_thread", "launched")
    assert kernels(written(one_of_each()), *columns) == [
        ("aten::linear", MAIN, 101, QUEUE, 125),
        ("aclnnMm", MAIN, 4001, QUEUE, 4025),
        (None, MAIN, 300, MAIN, 300),
    ]


def test_without_cpu_activity_a_kernel_still_has_its_launch(written):
    recording = written(one_of_each(), cpu=False)
    assert kernels(recording, "called", "launched") == [(None, 125), (None, 4025), (None, 300)]


def test_a_lighter_reading_still_knows_that_there_is_more(written):
    recording = written(one_of_each(), operators=False)
    assert (recording.has_device_work, len(recording.kernels), len(recording.transfers)) == (True, 0, 0)


def test_bookkeeping_tasks_are_no_device_work(written):
    npu = Npu()
    npu.task("PROFILING_DISABLE", 10, 20)
    assert not written(npu, operators=False).has_device_work


def test_collectives_are_read_without_kernels(written):
    recording = written(one_of_each(), kernels=False)
    assert (len(recording.kernels), transfers(recording, "launched")) == (0, [5025])
    assert not len(events(recording, Kind.HOST_CALL))


def test_host_calls_are_the_outermost_ones(written):
    npu = Npu()
    npu.call("aclopCompileAndExecute", 1000, 90_000)
    npu.call("opCompile", 2000, 80_000)
    npu.call("aclrtSynchronizeStream", 3000, 70_000, MAIN)
    npu.call("aclCreateDataBuffer", 95_000, 95_100)
    recording = written(npu)
    assert listed(recording, events(recording, Kind.HOST_CALL), "name", "thread") == [
        ("aclopCompileAndExecute", QUEUE),
        ("aclrtSynchronizeStream", MAIN),
    ]


def test_custom_autograd_functions_are_operators(written):
    npu = Npu().op("forward", 10, 900).op("CheckpointFunction", 20, 500, sequence=7).op("layer", 30, 400)
    npu.op("FlashAttn", 600, 700).op("autograd::engine::evaluate_function: FlashAttnBackward", 1000, 1100)
    recording = written(npu)
    assert listed(recording, events(recording, Kind.ANNOTATION), "name") == ["forward", "layer"]


@pytest.mark.parametrize(
    ("replay_tasks", "replay_calls", "launched"),
    [
        (True, [2000, 2500], [2000, 2500]),
        (False, [2000, 9500], [2000, 9500]),
        (False, [], [None, None]),
    ],
    ids=["host ahead", "calls only", "no record"],
)
def test_a_replayed_kernel_belongs_to_its_replay(written, replay_tasks, replay_calls, launched):
    npu = Npu()
    recorded = npu.launch(100)
    connections = [npu.call("aclmdlRIExecuteAsync", at, at + 3000, MAIN) for at in replay_calls]
    for replay, start in enumerate((9000, 10_000)):
        if replay_tasks:
            npu.task("MODEL_EXECUTE", start - 10, start - 5, connections[replay])
        npu.kernel("Add", start, start + 100, recorded, model=1, task=77)
    assert kernels(written(npu), "launched", "called") == [(at, at) for at in launched]


def test_a_graph_that_launches_each_kernel_keeps_its_launches(written):
    npu = Npu()
    for at in (100, 2000):
        npu.kernel("Add", at + 500, at + 600, npu.launch(at), model=1, task=77)
    assert kernels(written(npu), "launched") == [125, 2025]


def mesh_plane(peer, arrives, copy):
    return [
        ("Notify_Wait", 1000, arrives, peer),
        ("Reduce_Inline", arrives, arrives + copy, peer, "HCCS", 40),
        ("Memcpy", 9000, 9000 + copy, peer, "HCCS", 40),
    ]


def test_transit_is_the_longest_planes_and_the_longest_first_wait_names_the_late_peer(written):
    npu = Npu()
    on_chip = [("Memcpy", 1000, 5000, 0, "ON_CHIP", 40), ("Notify_Wait", 5000, 9900, NONE)]
    planes = [on_chip, mesh_plane(1, 1100, 300), mesh_plane(5, 8000, 200)]
    recording = written(npu.collective("hcom_allReduce__210_4_1", 1000, 10_000, npu.launch(1), planes))
    assert transfers(recording, "transit", "late_peer", "peer", "sequence") == [(600, 5, None, 4)]
    assert recording.groups == {"tp_0": Group(least_size=6)}


def test_a_rank_that_came_last_names_no_late_peer(written):
    npu = Npu()
    planes = [mesh_plane(1, 1020, 300), mesh_plane(2, 1030, 200)]
    npu.collective("hcom_allReduce__210_-1_1", 1000, 10_000, npu.launch(1), planes)
    assert transfers(written(npu), "late_peer", "sequence") == [(None, None)]


def test_rdma_moves_data_until_its_signals_end(written):
    npu = Npu()
    plane = [
        ("RDMASend", 1000, 1010, 8, "ROCE", 4),
        ("Notify_Wait", 1010, 3000, 8),
        ("RDMASend", 3000, 3010, 8, "ROCE", 4096),
        ("RDMASend", 3010, 3020, 8, "ROCE", 4096),
        ("RDMASend", 3020, 3030, 8, "ROCE", 4),
        ("Notify_Wait", 3030, 4000, 8),
        ("RDMASend", 4000, 4010, 8, "ROCE", 4),
        ("Notify_Wait", 4010, 4500, 8),
        ("Notify_Wait", 4500, 4900, 8),
    ]
    npu.collective("hcom_allGather__210_0_1", 1000, 5000, npu.launch(1), [plane])
    assert transfers(written(npu), "transit") == [1500]


def test_a_send_or_receive_names_its_peer_unless_it_has_several(written):
    npu = Npu()
    npu.collective("hcom_receive__210_0_1", 1000, 2000, npu.launch(1), [[("Notify_Wait", 1000, 2000, 3)]])
    planes = [[("Notify_Record", 3000, 3100, 1)], [("Notify_Wait", 3000, 3900, 3)]]
    npu.collective("hcom_batchSendRecv__210_1_1", 3000, 4000, npu.launch(100), planes, "INVALID_TYPE")
    assert transfers(written(npu), "peer", "transit", "bytes") == [(3, None, 40), (None, None, None)]


def test_a_fused_kernel_computes_while_its_transfer_runs(written):
    npu = Npu()
    launch = npu.launch(1)
    npu.kernel("aclnnMatmulAllReduce_MatmulAllReduce_MatmulAllReduce", 1000, 5000, launch)
    npu.kernel("MatmulAllReduceAicpuKernel", 900, 5100, launch, stream=9)
    recording = written(npu.collective("MatmulAllReduce_210_0_1", 2000, 4000, launch))
    assert kernels(recording, "operator") == ["MatmulAllReduce"]
    assert transfers(recording, "start", "end") == [(2000, 4000)]
