"""One small capture for each rule of the breakdown."""

import json
import sqlite3

import pytest

import mstxan
from mstxan.analysis.marker_times import name_times
from mstxan.model.breakdown import State
from tests import support
from tests.breakdown.traces import HELPER, LOADER, Trace, parts
from tests.captures import OTHER, Capture, simple

MS = 1000


def self_times(analysis):
    times = name_times(analysis._run).set_index("name")["self"]
    return (times[times > 0] / 1000).round(3).to_dict()


def blocked(analysis):
    return (analysis._run.calls["blocked"] / 1000).tolist()


def test_a_host_that_runs_ahead_does_not_shorten_a_step(prof):
    trace = Trace()
    for step in range(3):
        at = step * 30
        trace.step(step, at, at + 30).mark("backward", at, at + 20)
        trace.kernel("gemm", at + 1, 2 + step * 100, 102 + step * 100)
    analysis = trace.analyze(prof)
    assert analysis.steps["Duration(Us)"].tolist() == [30, 30, 30]
    assert analysis.breakdown["Step(Us)"].tolist() == [102, 100, 100]
    assert analysis.summary["step_time_us"] == 100
    assert self_times(analysis) == {"backward": 100.667}


def test_the_first_step_opens_after_the_work_of_the_one_before(prof):
    trace = Trace().step(1, 0, 50).mark("forward", 0, 9)
    trace.kernel("earlier", None, 0, 80).kernel("gemm", 5, 80, 180)
    analysis = trace.analyze(prof)
    assert parts(analysis)["Step"] == 100
    totals = analysis.operators.set_index("Operator")
    assert totals["Total(Us)"].to_dict() == {"gemm": 100, "earlier": 80}
    assert totals["Mean(Us)"].to_dict() == {"gemm": 100, "earlier": 0}


def test_idle_time_is_explained_by_what_the_host_was_in(prof):
    trace = Trace(with_stack=1).step(1, 0, 100 * MS).mark(LOADER, 0, 15 * MS)
    trace.op("aten::linear", 15 * MS, 25 * MS).kernel("gemm", 24 * MS, 25 * MS, 30 * MS)
    trace.host_call("cudaStreamSynchronize", 26 * MS, 70 * MS).mark("save_checkpoint", 80 * MS, 100 * MS)
    analysis = trace.analyze(prof)
    idle = {(row["activity"], row["call"]): row["time_us"] / MS for row in analysis.summary["idle"]}
    assert idle == {
        ("synchronising", "cudaStreamSynchronize"): 40,
        ("checkpoint", "save_checkpoint"): 20,
        ("launching", "aten::linear"): 10,
        ("python", ""): 10,
    }
    assert analysis.summary["idle"][0]["host_time_us"] == 44 * MS
    assert analysis.summary["launch_wait_us"] == MS
    assert any("with_stack" in note for note in analysis.summary["notes"])
    host, fetching = analysis.bottlenecks
    assert [(found["kind"], found["percent"]) for found in (host, fetching)] == [("host", 80), ("input", 15)]
    assert "cudaStreamSynchronize" in host["evidence"]
    assert ".item()" in host["advice"]


def test_a_pause_before_queued_kernels_is_not_blamed_on_the_host(prof):
    trace = Trace().step(1, 0, 10 * MS).mark("forward", 0, 9 * MS)
    trace.kernel("gemm", 1, 2, 10 * MS).kernel("gemm", 5, 90 * MS, 100 * MS)
    (bottleneck,) = trace.analyze(prof).bottlenecks
    assert "the host is not what holds it up" in bottleneck["text"]
    assert "CUDA graphs" not in bottleneck["advice"]


def test_a_prefetching_thread_is_not_input(prof):
    trace = Trace().step(1, 0, 100).op("aten::mm", 0, 9).mark("forward", 0, 10).kernel("gemm", 1, 10, 20)
    assert parts(trace.mark(LOADER, 0, 100, HELPER).analyze(prof))["Input"] == 0


def test_only_the_end_of_a_call_blocks(prof):
    trace = Trace().step(1, 0, 100).mark("backward", 0, 90)
    trace.kernel("gemm", 1, 100, 1000).kernel("gemm", 3, 1010, 2000).kernel("gemm", 5, 2010, 3000)
    trace.all_reduce(2, 900, 2005).all_reduce(4, 2005, 5000)
    analysis = trace.analyze(prof)
    assert parts(analysis)["Communication"] == 10 + 10 + 2000
    assert blocked(analysis) == [0, 2000]


def test_each_device_of_one_process_has_a_breakdown(prof):
    trace = Trace(rank=None).step(1, 0, 100).mark("forward", 0, 50)
    trace.kernel("gemm", 1, 10, 30, device=0).kernel("gemm", 2, 10, 90, device=1)
    analysis = trace.analyze(prof)
    assert analysis.breakdown["Compute(Us)"].tolist() == [20, 80]
    assert analysis.operators[["Marker", "Calls", "SlowestRank"]].to_numpy().tolist() == [["forward", 2, 1]]
    analysis.write(prof.parent / "out")


def test_kernels_alone_are_one_step(prof):
    analysis = Trace().kernel("gemm", 0, 10, 50).kernel("norm", 5, 70, 110).analyze(prof)
    assert (parts(analysis)["Step"], parts(analysis)["Compute"]) == (100, 80)
    assert set(analysis.operators["Marker"]) == {"step"}
    assert "Input" not in parts(analysis)
    assert analysis.summary["captures_as_steps"]


@pytest.mark.parametrize(
    ("beside", "communication"),
    [
        (lambda trace: trace.op("WorkBackward", 11 * MS, 90 * MS), 0),
        (lambda trace: trace.mark("sleeping", 11 * MS, 90 * MS), 0),
        (lambda trace: trace.op("WorkBackward", 5 * MS, 90 * MS), 39),
        (
            lambda trace: trace.op("WorkBackward", 11 * MS, 90 * MS).mark("FSDP::pre", 11 * MS + 1, 60 * MS),
            39,
        ),
        (lambda trace: trace.mark("update", 11 * MS, 90 * MS).op("aten::add", 50 * MS + 99, 90 * MS), 39),
    ],
    ids=["operator", "marker", "began earlier", "waits inside", "woken by the call"],
)
def test_on_a_cpu_only_later_work_hides_a_call(prof, beside, communication):
    trace = Trace().step(1, 0, 100 * MS).gloo(10 * MS, 11 * MS, 50 * MS)
    analysis = beside(trace).analyze(prof)
    assert parts(analysis)["Communication"] == pytest.approx(communication * MS, abs=2)
    assert parts(analysis)["Overlapped"] == pytest.approx((39 - communication) * MS, abs=2)
    assert blocked(analysis) == pytest.approx([communication * MS], abs=2)


def test_an_open_send_is_no_communication_and_no_parent(prof):
    trace = Trace().step(1, 0, 100 * MS).op("c10d::send", 0, 10).mark("gloo:send", 5, 90 * MS)
    analysis = trace.mark("forward", 2 * MS + 5, 40 * MS).analyze(prof)
    assert parts(analysis)["Communication"] == 2 * MS
    assert blocked(analysis) == [0]
    assert set(analysis.mark_stats["Parent"]) == {""}


def test_a_fetch_is_input_only_once_the_device_has_run_dry(prof):
    capture = Capture().step(1, 0, 100_000)
    capture.range("forward", (1000, 5000), (1100, 5100), (2000, 30_000))
    capture.event("dataloader", 10_000, 50_000).event("dataloader", 0, 100_000, thread=OTHER)
    capture.op("ProfilerStep#1", 0, 100_000)
    capture.write(prof)
    assert parts(mstxan.analyze(prof, jobs=1)) == {"Step": 100, "Input": 20, "Other": 80}


def test_a_streamed_wrapper_does_not_hide_input(prof):
    capture = Capture().step(1, 0, 100_000)
    capture.range("train_step", (100, 90_000), (200, 90_100), (300, 95_000))
    capture.event("get_batch", 1000, 41_000)
    capture.range("forward", (42_000, 50_000), (42_100, 50_100), (43_000, 93_000))
    capture.write(prof)
    analysis = mstxan.analyze(prof, jobs=1)
    assert parts(analysis)["Input"] == 40
    assert self_times(analysis) == {"train_step": 4.7, "get_batch": 40, "forward": 50}


def marked_job_with_collectives(prof):
    capture = Capture().step(1, 0, 100_000).op("ProfilerStep#1", 0, 100_000)
    capture.range("forward", (1000, 20_000), (1100, 20_100), (2000, 21_000))
    capture.op("DistributedDataParallel.forward", 1500, 19_500)
    capture.op("autograd::engine::evaluate_function: MmBackward0", 30_000, 50_000, OTHER)
    capture.collective("hcom_allReduce__1_0_1", (40_000, 40_010), (55_000, 95_000))
    capture.write(prof)
    return prof


def test_one_marker_discards_nothing_and_lists_nothing_more(prof):
    analysis = mstxan.analyze(marked_job_with_collectives(prof), jobs=1)
    assert analysis.mark_stats["Name"].tolist() == ["forward"]
    assert self_times(analysis) == {"HcclAllreduce": 40, "forward": 19, "backward": 25}
    assert analysis.summary["basis"] == "collectives"
    assert "up to 40%" in analysis.bottlenecks[0]["text"]


def test_one_marker_without_kernels_keeps_the_loader_and_the_backward_pass(prof):
    capture = Capture().step(1, 0, 100_000).op("ProfilerStep#1", 0, 100_000).op(LOADER, 0, 20_000)
    capture.range("forward", (21_000, 40_000), (21_100, 40_100), (21_200, 40_200))
    capture.op("autograd::engine::evaluate_function: MmBackward0", 50_000, 90_000, OTHER).write(prof)
    assert self_times(mstxan.analyze(prof, jobs=1)) == {"backward": 40, LOADER: 20, "forward": 19}


def test_only_names_that_fetch_are_input(prof):
    fetching = ["get_batch", "batch-generator", "train_dataloader_next", "prefetch_batch", "数据加载", "data"]
    working = [
        "batch",
        "batch_generation",
        "get_batch_logps",
        "target_batch",
        "offload_data",
        "metadata_prep",
    ]
    capture = Capture().step(1, 0, 100_000)
    for index, name in enumerate(fetching + working):
        capture.event(name, index * 1000, (index + 1) * 1000)
    capture.write(prof)
    times = name_times(mstxan.analyze(prof, jobs=1)._run)
    assert set(times.loc[times["input"] > 0, "name"]) == set(fetching)


def test_without_kernels_only_markers_are_read(prof, analyze, tmp_path):
    output = analyze(marked_job_with_collectives(prof), "--no-kernels")
    assert output.summary["basis"] == "markers"
    assert output.summary["breakdown_percent"]["communication"] is None
    assert "--no-kernels" in output.notes
    assert "--no-kernels" in (output.folder / "ticket.md").read_text().rpartition("```\nmstxan")[2]
    support.mstxan("compare", prof, prof, "--no-kernels", "-j", 1, "-o", tmp_path / "compared")


def test_garbage_collection_and_unrecorded_time_have_their_own_segments(prof):
    capture = Capture().step(1, 0, 9000).event("forward", 0, 3000)
    database = capture.write(prof)
    add_table(
        database, "GC_RECORD(startNs, endNs, globalTid)", (capture.epoch + 1000, capture.epoch + 2000, 1)
    )
    states = mstxan.analyze(prof, jobs=1)._run.segments["state"].tolist()
    assert states == [State.WORK, State.GARBAGE_COLLECTION, State.WORK, State.GAP]


def add_table(database, table, *rows):
    connection = sqlite3.connect(database)
    with connection:
        connection.execute(f"CREATE TABLE {table}")
        connection.executemany(f"INSERT INTO {table.partition('(')[0]} VALUES (?, ?, ?)", rows)
    connection.close()


def test_a_clock_drop_is_noted_and_rest_is_not(prof):
    for rank, megahertz in enumerate((800, 1200)):
        capture = simple(rank).collective("hcom_allReduce__1_0_1", (6000, 6010), (9000, 9500))
        readings = [(0, capture.epoch - 5, 1800), (0, capture.epoch + 10_000, megahertz)]
        add_table(capture.write(prof), "AICORE_FREQ(deviceId, timestampNs, freq)", *readings)
    summary = mstxan.analyze(prof, jobs=1).summary
    assert [(device["lowest_mhz"], device["clock_dropped"]) for device in summary["devices"]] == [
        (1800, False),
        (1200, True),
    ]
    assert any("rank 1 fell from 1800 to as low as 1200 MHz" in note for note in summary["notes"])


def test_a_clock_drop_within_one_piece_of_work_counts(prof):
    capture = simple()
    readings = [(0, capture.epoch + at, mhz) for at, mhz in ((-5, 1800), (3000, 1200), (3500, 1800))]
    add_table(capture.write(prof), "AICORE_FREQ(deviceId, timestampNs, freq)", *readings)
    (device,) = mstxan.analyze(prof, jobs=1).summary["devices"]
    assert device["lowest_mhz"] == 1200


def steps_of(lengths):
    capture, at = Capture(), 0
    for number, length in enumerate(lengths):
        capture.step(number, at, at + length).event("forward", at, at + length // 2)
        at += length
    return capture


def test_warm_up_and_cut_steps_stay_out_of_every_mean(prof):
    steps_of([90_000, 10_000, 10_000, 10_000, 2000]).write(prof)
    analysis = mstxan.analyze(prof, jobs=1)
    summary = analysis.summary
    assert (summary["warm_up_steps"], summary["cut_steps"], summary["mean_step_us"]) == ([0], [4], 10)
    assert self_times(analysis) == {"forward": 5}
    assert len(analysis.breakdown) == 5


def test_a_slow_step_that_recurs_is_no_warm_up(prof):
    steps_of([90_000, 10_000, 10_000, 90_000, 10_000, 10_000]).write(prof)
    assert mstxan.analyze(prof, jobs=1).summary["warm_up_steps"] == []


def test_advice_names_mindspeeds_flag_when_cpu_activity_was_off(prof):
    database = Capture().collective("hcom_allReduce__1_0_1", (10, 20), (100, 900)).write(prof)
    info = {"config": {"common_config": {"activities": ["ProfilerActivity.NPU"]}}}
    (database.parents[1] / "profiler_info_0.json").write_text(json.dumps(info))
    assert any("--profile-with-cpu" in note for note in mstxan.analyze(prof, jobs=1).summary["notes"])


@pytest.mark.parametrize("change", ["forward", "=2", "forward=", "forward=-1", "forward=nan", "a=inf", "(=1"])
def test_a_malformed_what_if_is_refused_before_reading(prof, change):
    assert "--what-if" in support.mstxan("analyze", prof, "--what-if", change, status=2).stderr
