"""Merged traces, slices and repeated rows count once, and overlapping ranges all count."""

import json
import random

import pytest

from mstxan.simulate import simulate
from tests.captures import Capture
from tests.grouping.jobs import JOB, gpu_trace, save

pytestmark = pytest.mark.usefixtures("without_report")

MERGERS = {
    "SGLang": lambda rank, pid: f"[TP{rank:02}] {pid}",
    "labelled": lambda rank, pid: f"{pid} (rank {rank})",
    "a process per rank": lambda rank, pid: rank,
    "joined": lambda rank, pid: pid,
    "sorted by time": lambda rank, pid: pid,
}


def merge(traces, merger):
    events = [
        event | {"pid": MERGERS[merger](rank, event["pid"])}
        for rank, trace in enumerate(traces)
        for event in trace["traceEvents"]
    ]
    if merger == "sorted by time":
        events.sort(key=lambda event: event["ts"])
    return traces[0] | {"traceEvents": events}


@pytest.mark.parametrize(
    ("merger", "own_files"),
    [
        *((merger, ()) for merger in MERGERS),
        ("SGLang", (0, 1, 2)),
        ("joined", (0, 2)),
        ("a process per rank", (1,)),
    ],
)
def test_a_merged_trace_is_split_and_counts_once(prof, analyze, merger, own_files):
    traces = [gpu_trace(rank, rank, 900 + rank, 1000 + rank) for rank in range(3)]
    save(prof / "merged-1.trace.json", merge(traces, merger))
    for rank in own_files:
        save(prof / f"1-TP-{rank}.trace.json", traces[rank])
    output = analyze(prof)
    device_times = {key: times[2] for key, times in output.times("Rank", "StepId").items()}
    assert device_times == {(rank, step): (1000 + rank) * 1000 for rank in range(3) for step in range(3)}
    assert output.problems == []


def test_the_replicas_in_a_merged_trace_are_told_apart(prof, analyze):
    events = [
        event | {"pid": f"[TP{device % 2:02}-DP{device // 2:02}] {event['pid']}"}
        for device in range(4)
        for event in gpu_trace(device % 2, device, 900 + device)["traceEvents"]
    ]
    save(prof / "merged.json", gpu_trace(0, 0, 900) | {"traceEvents": events})
    assert analyze(prof).steps.groupby("Rank")["DeviceId"].first().to_dict() == {0: 0, 1: 1, 2: 2, 3: 3}


def test_a_merged_ascend_timeline_is_split_and_counts_once(tmp_path, prof, analyze):
    files = simulate(JOB).write(tmp_path / "own", "trace")
    save(prof / "all_ranks.json", [event for file in files for event in json.loads(file.read_text())])
    own = analyze(tmp_path / "own")
    assert analyze(prof, tmp_path / "own").marks.equals(own.marks)
    # The groups' labels are in the side files, which a merged trace lacks.
    alone = analyze(prof, "--include", "forward|backward").times("Name", "Rank", "StepId")
    assert len(alone) == 2 * JOB.ranks * JOB.steps
    assert alone.items() <= own.times("Name", "Rank", "StepId").items()


@pytest.mark.parametrize("extra", ["slices", "one slice", "rows"])
def test_csv_rows_that_are_there_twice_count_once(prof, analyze, extra):
    file = simulate(JOB).write(prof, "csv")[1]
    whole = analyze(prof)
    header, *rows = file.read_text().splitlines(keepends=True)
    halves = [rows[: len(rows) // 2], rows[len(rows) // 2 :]]
    for number, half in enumerate({"slices": halves, "one slice": halves[:1], "rows": []}[extra]):
        file.with_name(file.name.replace("tx_", f"tx_slice_{number}_")).write_text(header + "".join(half))
    if extra == "rows":
        file.write_text(header + "".join(rows + halves[0]))
    output = analyze(prof)
    assert output.marks.equals(whole.marks)
    assert (output.summary["findings"], output.problems) == ([], [])


def test_a_timeline_beside_its_slices_counts_once(tmp_path, prof, analyze):
    (file,) = simulate(JOB).write(tmp_path / "job", "trace", ranks=[0])
    events = json.loads(file.read_text())
    save(prof / "msprof_20260101.json", events)
    whole = analyze(prof)
    save(prof / "msprof_slice_0_20260101.json", events[: len(events) // 2])
    save(prof / "msprof_slice_1_20260101.json", events[len(events) // 2 :])
    assert analyze(prof).marks.equals(whole.marks)


@pytest.mark.parametrize("names", ["own", "path"])
def test_overlapping_ranges_of_one_name_are_all_counted(prof, analyze, names):
    draw = random.Random(1)
    lengths = [draw.randrange(10**5, 10**8) for _ in range(1000)]
    capture = Capture().event("serve", 0, 10**10)
    for number, length in enumerate(lengths, 1):
        capture.event("request", number * 10**5, number * 10**5 + length)
    capture.write(prof)
    output = analyze(prof, "--names", names)
    name = "request" if names == "own" else "serve::request"
    assert output.marks.set_index("Name")["Calls"].to_dict() == {"serve": 1, name: 1000}
    assert output.times()[name][1] == sum(lengths)


def test_rounding_does_not_make_a_recursive_marker_overlap(prof, analyze):
    capture = Capture()
    for start in (0, 10**6 - 500):
        capture.event("module", start, start + 10**6).event("module", start + 1000, start + 5000)
    capture.write(prof)
    assert analyze(prof).marks["Calls"].tolist() == [2]
