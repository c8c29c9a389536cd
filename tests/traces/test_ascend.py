import json

import pytest

from mstxan.model.events import Kind
from mstxan.model.table import MISSING
from mstxan.read.timeline import ascend_trace, kineto
from tests.traces.timeline import (
    DEVICE,
    EPOCH,
    HCCL,
    HOST,
    MAIN,
    QUEUE,
    device_times,
    job,
    marker,
    operator,
    piece,
    problems,
    read,
    rows,
)


def without(events, category):
    return [event for event in events if event.get("cat") != category]


@pytest.mark.parametrize("plain", [False, True])
def test_the_first_pass_keeps_exactly_what_markers_need(tmp_path, plain):
    recording = read(tmp_path, job(["forward"], plain))
    start, end = ("Enqueue",) * 2 if plain else ("Enqueue@mstx_range_start_op", "Enqueue@mstx_range_end_op")
    assert rows(recording) == [
        (Kind.STEP, "ProfilerStep#3", MAIN, 0, 900_000, 3, []),
        (Kind.GC, "GC", MAIN, 5, 900, MISSING, []),
        (Kind.OPERATOR, "mstx_range_start_op", MAIN, 10_000, 10_040, MISSING, []),
        (Kind.ENQUEUE, start, MAIN, 10_010, 10_030, 0, []),
        (Kind.DEQUEUE, "Dequeue@mstx_range_start_op", QUEUE, 10_200, 10_300, 0, []),
        (Kind.RANGE, "forward", QUEUE, 10_250, 14_251, MISSING, [(11_000, 18_007)]),
        (Kind.OPERATOR, "mstx_range_end_op", MAIN, 14_000, 14_040, MISSING, []),
        (Kind.ENQUEUE, end, MAIN, 14_010, 14_030, 2, []),
        (Kind.DEQUEUE, "Dequeue@mstx_range_end_op", QUEUE, 14_200, 14_300, 2, []),
    ]
    assert (recording.device, recording.process, recording.has_operators) == (3, MAIN, False)
    second = rows(read(tmp_path, job(["forward"], plain), operators=True))
    assert [row for row in second if row[1] != "aclnnMm"] == rows(recording)


def test_marks_replays_and_host_only_ranges(tmp_path):
    events = [
        *marker("mark", 1, 10, 10, (50, 50), event_type="marker"),
        *marker("graph", 2, 20, 30, (60, 70), (80, 95)),
        *marker("host", 3, 40, 45),
    ]
    recording = read(tmp_path, events)
    assert [row[0] for row in rows(recording)] == [Kind.MARK, Kind.RANGE, Kind.RANGE]
    assert device_times(recording) == [("mark", [(50, 50)]), ("graph", [(60, 70), (80, 95)]), ("host", [])]


def test_a_device_slice_with_no_host_partner_is_not_taken_for_the_marker_it_is_named_after(tmp_path):
    recording = read(tmp_path, marker("a", 1, 10, 20) + marker("a", 2, 0, 0, (60, 70))[2:])
    assert (device_times(recording), problems(recording)) == ([("a", [])], [])


@pytest.mark.parametrize(("host", "device"), [(10, 100), (10, 101), (11, 100)])
@pytest.mark.parametrize("swapped", [0, 1, 2, 3])
def test_slices_that_begin_together_find_their_own_marker(tmp_path, host, device, swapped):
    outer, inner = marker("outer", 1, 10, 90, (100, 900)), marker("inner", 2, host, 50, (device, 500))
    outer[swapped], inner[swapped] = inner[swapped], outer[swapped]
    found = dict(device_times(read(tmp_path, outer + inner)))
    assert found == {"outer": [(100, 900)], "inner": [(device, 500)]}


def test_without_flows_only_unambiguous_names_get_device_times(tmp_path):
    events = [
        *marker("clear", 1, 30, 40, (300, 400)),
        *marker("clear", 2, 10, 20, (100, 200)),
        *marker("one lost", 3, 50, 51),
        *marker("one lost", 4, 52, 53, (500, 600)),
        *marker("two streams", 5, 60, 61, (800, 900)),
        *marker("two streams", 6, 62, 63, (700, 750), stream=5),
    ]
    recording = read(tmp_path, without(events, "MsTx"), block=200, skim=True)
    assert [times for _, times in device_times(recording)] == [[(100, 200)], [(300, 400)], [], [], [], []]
    assert problems(recording) == ["no_marker_flows"]
    assert recording.problems[0].values == {"count": 5, "matched": 2}


def test_markers_that_level0_dropped_are_reported(tmp_path):
    events = [event for event in job(["ModelForward", "loss"]) if event["name"] != "ModelForward"]
    recording = read(tmp_path, events)
    assert device_times(recording) == [("loss", [(21_000, 28_007)])]
    assert problems(recording) == ["markers_lost"]


@pytest.mark.parametrize(("dropped", "at"), [("nothing", 1000), ("async_npu", 1010)])
def test_a_launch_is_traced_by_its_flow_or_else_through_the_queue(tmp_path, dropped, at):
    launches = read(tmp_path, without(operator(7, 1000), dropped), operators=True).launches
    thread, *times, lost = (column.item() for column in vars(launches).values())
    assert (thread, [time - EPOCH for time in times], lost) == (MAIN, [at, 1220, 1280, 1500, 1900], 0)


def test_without_cann_calls_a_launch_needs_its_flow(tmp_path):
    events = [event for event in operator(7, 1000) if event["name"] != "Node@launch"]
    launches = read(tmp_path, events, operators=True).launches
    assert (launches.cann_start.tolist(), launches.device_end.tolist()) == ([MISSING], [EPOCH + 1900])
    assert problems(read(tmp_path, without(events, "async_npu"), operators=True)) == ["no_launch_flows"]


def test_a_collective_has_its_launch_group_and_size(tmp_path):
    name = "hcom_allReduce__210_0_1"
    events = [
        piece(name, HCCL, 0, 500, 900, connection_id=9, count=4096),
        piece(name, DEVICE, 4, 510, 890, **{"Task Type": "AI_CPU", "connection_id": 9}),
        piece("Node@launch", HOST, QUEUE, 100, 150, connection_id=9),
        {
            "ph": "M",
            "name": "thread_name",
            "pid": HCCL,
            "tid": 0,
            "args": {"name": "Group g_7 Communication"},
        },
    ]
    recording = read(tmp_path, events, operators=True)
    assert rows(recording) == [(Kind.COLLECTIVE, name, QUEUE, 100, 150, 4096, [(500, 900)])]
    assert recording.strings.texts[recording.events.domain[0]] == "g_7"


@pytest.mark.parametrize(
    ("content", "reader"),
    [
        (job(), ascend_trace),
        (job(["mstxan"])[-5:], ascend_trace),
        ({"traceEvents": job()}, ascend_trace),
        ({"schemaVersion": 1, "mstxan": {}, "deviceProperties": []}, kineto),
        ({"traceEvents": [{"ph": "X", "cat": "cpu_op", "args": {"External id": 1}}]}, kineto),
        ({"otherData": {"generator": "mstxan"}, "traceEvents": job()}, None),
        ({"step": {"collective": {"hcom_allReduce": {}}}}, None),
        ({"schemaVersion": 1, "log_history": []}, None),
        ([{"instruction": json.dumps(job())}], None),
        ([{"ph": "X", "name": "a browser's", "ts": 1}], None),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_each_reader_recognises_only_its_own(content, reader, encoding):
    head = json.dumps(content).encode(encoding)[:2001]
    assert [known for known in (ascend_trace, kineto) if known.recognises(head)] == [reader] * bool(reader)
