"""Work that hides under a wait, and waits that hide in work. Times are in µs."""

import json

import numpy as np
import pytest

from tests.findings.lockstep import analyzed, found
from tests.tx_files import line, tx_table, write_capture

RANKS, STEPS, LAYERS, KERNELS = 4, 5, 12, 4
ALL_REDUCE = json.dumps(
    {"opName": "HcclAllreduce", "groupName": "group_name_1", "count": "64", "dataType": "fp32"}
)


def layer_by_layer(launch, kernel, queue=np.inf, overlap=0, waits=False, fetch=0):
    """A job whose layers each end in two blocking all-reduces. `launch` and `kernel` are times by rank.

    A host is at most `queue` ahead of its device, and `waits` for it at the span's end.
    Yields each step's span, kernels and calls, as (when the host issued it, start, end), each by rank.
    """
    host = device = np.full(RANKS, 1000.0)
    for _ in range(STEPS):
        opened, kernels, calls = host, [], []
        host = host + fetch
        for _ in range(LAYERS):
            for _ in range(KERNELS):
                host = np.maximum(host + launch, device - queue)
                start = np.maximum(device, host + 5)
                device = start + kernel
                kernels.append((host, start, device))
            for early in (0, overlap):
                host = host + 2
                start = np.maximum(device - early, host + 5)
                device = np.full(RANKS, start.max() + 300)
                calls.append((host, start, device))
        host = device + 2 if waits else host
        span = (opened + 1, host + 1, opened + 3, device + 1)
        host = device = device + 10
        yield (opened, host), span, kernels, calls


def write_kernels(folder, job, fetch=0):
    events = [[] for _ in range(RANKS)]
    link = 0
    for number, (step, _, kernels, calls) in enumerate(job):
        for rank, own in enumerate(events):
            own.append(
                _slice(rank, "user_annotation", f"ProfilerStep#{number}", step[0][rank], step[1][rank])
            )
            if fetch:
                own.append(
                    _slice(rank, "user_annotation", "dataloader", step[0][rank], step[0][rank] + fetch)
                )
            for name, work in (("gemm", kernels), ("ncclDevKernel_AllReduce_Sum", calls)):
                for issued, start, end in work:
                    link += 1
                    launch = _slice(rank, "cuda_runtime", "cudaLaunchKernel", issued[rank], issued[rank] + 1)
                    kernel = _slice(rank, "kernel", name, start[rank], end[rank]) | {"tid": 7}
                    own += [event | {"args": {"correlation": link}} for event in (launch, kernel)]
    for rank, own in enumerate(events):
        about = {"backend": "nccl", "rank": rank, "world_size": RANKS}
        trace = {
            "schemaVersion": 1,
            "baseTimeNanoseconds": 10**18,
            "distributedInfo": about,
            "traceEvents": own,
        }
        (folder / f"rank{rank}.pt.trace.json").write_text(json.dumps(trace))


def _slice(rank, category, name, start, end, thread=1):
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "pid": rank,
        "tid": thread,
        "ts": start,
        "dur": end - start,
    }


def write_markers(folder, job, group="tp"):
    steps = list(job)
    for rank in range(RANKS):

        def ns(*times, rank=rank):
            return [round(1000 * time[rank]) for time in times]

        lines = []
        for number, (step, span, _, calls) in enumerate(steps):
            lines.append(line(f"step {number}", *ns(*step), thread=4077))
            lines.append(line("forward", *ns(*span[:2]), ns(*span[2:])))
            lines += [
                line(ALL_REDUCE, *ns(issued, issued + 0.5), ns(start, end), domain="communication")
                for issued, start, end in calls
            ]
        write_capture(folder, tx_table(lines), rank=rank)
    groups = {"group_name_1": {"group_name": group, "global_ranks": list(range(RANKS))}}
    for capture in folder.iterdir():
        (capture / "profiler_metadata.json").write_text(json.dumps({"parallel_group_info": groups}))


def paced(time, pace):
    return time * np.array([1, 1, pace, 1])


@pytest.mark.parametrize("write", [write_kernels, write_markers])
@pytest.mark.parametrize(("pace", "expected"), [(1.03, []), (1.05, []), (1.4, [[2]])])
def test_hosts_are_compared_by_their_launching_where_they_bound_the_job(tmp_path, write, pace, expected):
    write(tmp_path, layer_by_layer(paced(600, pace), 100))
    findings = analyzed(tmp_path)["findings"]
    assert [finding["ranks"] for finding in findings] == expected
    assert [finding["cost_percent"] for finding in findings] == [pytest.approx(28, abs=4)] * len(expected)


@pytest.mark.parametrize("write", [write_kernels, write_markers])
def test_a_host_behind_a_full_queue_is_not_slow(tmp_path, write):
    write(tmp_path, layer_by_layer(50, paced(500, 1.3), queue=3000))
    assert found(analyzed(tmp_path)) == [("slow_device", [2])]


def test_a_host_that_waits_for_its_device_is_not_launching(tmp_path):
    write_markers(tmp_path, layer_by_layer(50, paced(500, 1.3), waits=True))
    assert [finding["ranks"] for finding in analyzed(tmp_path)["findings"]] == [[2]]


def test_calls_of_a_data_parallel_group_may_block_too(tmp_path):
    write_markers(tmp_path, layer_by_layer(50, paced(500, 1.3)), group="dp")
    (finding,) = analyzed(tmp_path)["findings"]
    assert (finding["kind"], finding["cost_percent"]) == ("slow_device", pytest.approx(18.7, abs=1))


def test_calls_that_overlap_by_a_stamp_still_follow_each_other(tmp_path):
    write_markers(tmp_path, layer_by_layer(50, paced(500, 1.3), overlap=80))
    summary = analyzed(tmp_path)
    assert summary["findings"][0]["cost_percent"] == pytest.approx(19.2, abs=1)
    assert summary["replay_error_percent"] < 3


def write_stalled_receiver(tmp_path):
    events = [[], []]
    now = 1000
    for step in range(6):
        late = 500_000 * (step == 3)
        sent, ready = now + 100_000, now + 50 + late
        met = max(sent, ready) + 100
        end = met + 100_100
        events[0] += [
            _slice(0, "user_annotation", "forward", now + 10, sent - 10),
            _slice(0, "cpu_op", "c10d::send", sent - 5, sent),
            _slice(0, "user_annotation", "gloo:send", sent, met),
            _slice(0, "cpu_op", "aten::add", sent + 10, sent + 20),
        ]
        events[1] += [
            _slice(1, "user_annotation", "checkpoint", now + 10, ready - 10),
            _slice(1, "cpu_op", "c10d::recv_", ready - 5, ready),
            _slice(1, "user_annotation", "gloo:recv", ready, met),
            _slice(1, "user_annotation", "forward", met + 10, met + 100_000),
        ]
        for rank, arrival in enumerate((met + 10, met + 100_010)):
            events[rank] += [
                _slice(rank, "cpu_op", "c10d::allreduce_", arrival, arrival + 5),
                _slice(rank, "user_annotation", "gloo:all_reduce", arrival + 10, end - 10, thread=2),
                _slice(rank, "user_annotation", f"ProfilerStep#{step}", now, end),
            ]
        now = end
    for rank, own in enumerate(events):
        about = {"backend": "gloo", "rank": rank, "world_size": 2}
        trace = {
            "schemaVersion": 1,
            "baseTimeNanoseconds": 10**18,
            "distributedInfo": about,
            "traceEvents": own,
        }
        (tmp_path / f"rank{rank}.pt.trace.json").write_text(json.dumps(trace))


def test_a_gloo_sender_that_waits_for_a_stalled_receiver_is_not_stalled_itself(tmp_path):
    write_stalled_receiver(tmp_path)
    (finding,) = analyzed(tmp_path)["findings"]
    assert (finding["kind"], finding["ranks"]) == ("stall", [1])
    assert finding["cost_percent"] == pytest.approx(100 * 400 / 1600, abs=1)


def test_nor_is_it_if_that_receiver_is_absent(tmp_path):
    write_stalled_receiver(tmp_path)
    (tmp_path / "rank1.pt.trace.json").write_text("damaged")
    assert ("stall", [0]) not in found(analyzed(tmp_path))


def test_a_quicker_transfer_gains_nothing_where_hosts_bound_the_job(tmp_path):
    write_kernels(tmp_path, layer_by_layer(paced(600, 1), 100))
    (what_if,) = analyzed(tmp_path, what_if="nccl|[Aa]ll_?[Rr]educe=0.1")["what_if"]
    assert what_if["saving_percent"] == pytest.approx(0, abs=3)


def test_a_quicker_transfer_helps_a_host_that_only_waits_behind_a_short_queue(tmp_path):
    write_markers(tmp_path, layer_by_layer(50, paced(500, 1.03), queue=100))
    (what_if,) = analyzed(tmp_path, what_if="Hccl=0.1")["what_if"]
    assert what_if["saving_percent"] == pytest.approx(20, abs=3)


@pytest.mark.parametrize("write", [write_kernels, write_markers])
def test_a_change_by_nothing_saves_nothing_where_hosts_bound_the_job(tmp_path, write):
    write(tmp_path, layer_by_layer(paced(600, 1.4), 100))
    (what_if,) = analyzed(tmp_path, what_if=".=1")["what_if"]
    assert what_if["saving_percent"] == 0


def test_input_is_not_lengthened_with_the_launching_that_hides(tmp_path):
    write_kernels(tmp_path, layer_by_layer(paced(600, 0.7), 100, fetch=3000), fetch=3000)
    assert found(analyzed(tmp_path)) == []
