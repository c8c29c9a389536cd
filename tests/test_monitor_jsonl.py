import json

from mstxan.read import monitor_jsonl
from tests.support import mstxan, read_csv, read_summary

EPOCH = 1_778_000_000_000_000_123
HOST = {"processId": 4000, "threadId": 4077}
DEVICE = {"deviceId": 2, "streamId": 9}


def record(kind, name, start, end, **fields):
    return json.dumps({"kind": kind, "name": name, "startNs": EPOCH + start, "endNs": EPOCH + end, **fields})


def marker(side, number, name, start, end):
    place = HOST if side == "Host" else DEVICE
    return record("Marker", name, start, end, sourceKind=side, id=number, domain="default", **place)


LINES = [
    record("Kernel", "MatMul", 50, 60, correlationId=1, **DEVICE),
    marker("Host", 2, "前向", 1_000, 3_001),
    marker("Host", 3, "adam_start", 4_000, 4_000),
    marker("Host", 4, "adam_stop", 4_500, 4_500),
    marker("Host", 1, "step 7", 0, 20_000),
    marker("Device", 2, "前向", 2_000, 9_003),
    marker("Device", 3, "adam_start", 9_100, 9_100),
    marker("Device", 4, "adam_stop", 9_900, 9_900),
    json.dumps({"kind": "rank_device_map", "rank": 10, "device": [2]}),
]
EXPECTED = {"前向": [2.001, 7.003, 10, 7], "adam": [0.5, 0.8, 10, 7]}


def analyse(tmp_path, *files):
    (tmp_path / "in").mkdir()
    for number, lines in enumerate(files):
        path = tmp_path / "in" / f"msmonitor_4000_2026050510150012{number}_10.jsonl"
        path.write_text("\n".join(lines), encoding="utf-8")
    mstxan("analyze", tmp_path / "in", "-o", tmp_path / "out")
    marks = read_csv(tmp_path / "out" / "mark_stats.csv").set_index("Name")
    rows = marks[["CannDuration(Us)", "DeviceDuration(Us)", "Rank", "StepId"]].T.to_dict("list")
    return rows, [problem["reason"] for problem in read_summary(tmp_path / "out")["problems"]]


def test_host_and_device_lines_join_by_id(tmp_path):
    assert analyse(tmp_path, LINES) == (EXPECTED, [])


def test_rotated_files_are_one_capture(tmp_path):
    assert analyse(tmp_path, LINES[:3], LINES[3:6], LINES[6:]) == (EXPECTED, [])


def test_damaged_lines_are_reported_and_cost_no_others(tmp_path):
    damaged = [
        *LINES,
        marker("Host", 8, "backwards", 9, 1),
        marker("Device", 9, "orphan", 1, 9),
        LINES[1][:40],
    ]
    rows, problems = analyse(tmp_path, damaged)
    assert rows == EXPECTED
    for words in ("JSON objects (1 in all): 12.", "on lines 10.", "no host line (1 in all)"):
        assert any(words in problem for problem in problems)


def test_collectives_stand_in_when_there_are_no_markers(tmp_path):
    lines = [
        record("NodeAPI", "hcom_allReduce_", 100, 400, correlationId=5, **HOST),
        record(
            "Communication", "hcom_allReduce_", 500, 2_500, correlationId=5, count=8, commName="g", **DEVICE
        ),
    ]
    assert analyse(tmp_path, lines)[0] == {"HcclAllreduce": [0.3, 2.0, 10, 0]}


def test_a_renamed_file_is_recognised_by_its_records():
    assert monitor_jsonl.recognises("\n".join(LINES).encode("utf-16"))
    assert not monitor_jsonl.recognises(b'{"kind": "step", "loss": 1.5}\n')
