import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mstxan.errors import MstxanError
from mstxan.read import tx_csv
from tests.support import mstxan, read_csv, read_summary
from tests.tx_files import COLUMNS, line, tx_table, write_capture

TIMESTAMP = re.compile(r"\d{16}\.\d{3}\t")
LINES = [
    line("step 5", 0, 9_000_000),
    line("数据加载", 1_001, 2_000_004),
    line("forward", 2_100_000, 2_600_007, (2_200_000, 3_200_011)),
    line("graph", 3_000_000, 3_100_000, (4_000_000, 4_200_000)),
    line("graph", 3_000_000, 3_100_000, (5_000_000, 5_300_001)),
    line("adam_start", 6_000_000, 6_000_000, (6_100_000, 6_100_000), "marker"),
    line("adam_stop", 6_400_000, 6_400_000, (6_800_002, 6_800_002), "marker_ex"),
]
CANN = {"数据加载": 1999.003, "forward": 500.007, "graph": 100.0, "adam": 400.0}
DEVICE = {"forward": 1000.011, "graph": 500.001, "adam": 700.002}


def table(lines=LINES, columns=COLUMNS, between=","):
    return tx_table(lines, columns, between)


def analyse(tmp_path, *slices, status=0):
    write_capture(tmp_path / "in", *slices)
    result = mstxan("analyze", tmp_path / "in", "-o", tmp_path / "out", status=status)
    if status:
        return result.stderr
    marks = read_csv(tmp_path / "out" / "mark_stats.csv").set_index("Name")
    return marks, [problem["reason"] for problem in read_summary(tmp_path / "out")["problems"]]


SAVED = {
    "as exported": [table()],
    "sliced inside a replay": [table(LINES[:4]), table(LINES[4:])],
    "no domain": [table(columns=[name for name in COLUMNS if name != "domain"])],
    "GBK with a title": [("打点,,\n\n" + table()).replace("\n", "\r\n").encode("gbk")],
    "UTF-16 with semicolons": [table().replace(",", ";").replace(".", ",").encode("utf-16")],
    "without tabs": [table().replace("\t", "")],
}


@pytest.mark.parametrize("slices", SAVED.values(), ids=SAVED)
@pytest.mark.usefixtures("without_report")
def test_durations_are_exact_to_the_nanosecond(tmp_path, slices):
    marks, problems = analyse(tmp_path, *slices)
    assert marks["CannDuration(Us)"].to_dict() == CANN
    assert marks["DeviceDuration(Us)"].dropna().to_dict() == DEVICE
    assert set(marks["Calls"]) == {1}
    assert set(marks["StepId"]) == {5}
    assert read_csv(tmp_path / "out" / "steps.csv")["DeviceId"].tolist() == [3]
    assert problems == []


def test_the_oldest_header_has_host_times_only(tmp_path):
    marks, _ = analyse(tmp_path, table(LINES[:4] + LINES[5:], COLUMNS[:11], ", "))
    assert marks["CannDuration(Us)"].to_dict() == CANN
    assert marks["DeviceDuration(Us)"].isna().all()


@pytest.mark.parametrize("spelling", ["{:.0f}", "{:.3f}", "{:.14E}"])
def test_digits_lost_in_excel_are_reported(tmp_path, spelling):
    marks, (problem,) = analyse(
        tmp_path, TIMESTAMP.sub(lambda m: spelling.format(float(m[0][:15] + "0")), table())
    )
    assert "lost digits" in problem
    assert "10.0 µs" in problem
    assert marks["CannDuration(Us)"].to_dict() == pytest.approx(CANN, abs=10)


def test_timestamps_with_nothing_left_are_refused(tmp_path):
    assert "cannot time any marker" in analyse(tmp_path, TIMESTAMP.sub("1.778E+15", table()), status=2)


def test_one_shortened_cell_costs_its_row(tmp_path):
    marks, (problem,) = analyse(tmp_path, table().replace(LINES[1][7], "1.778E+15"))
    assert "on lines 3." in problem
    assert set(marks.index) == set(DEVICE)


def test_an_unreadable_slice_costs_only_itself(tmp_path):
    marks, (problem,) = analyse(tmp_path, table(LINES[:3]), "")
    assert "slice_1" in problem
    assert set(marks.index) == {"数据加载", "forward"}


def test_no_cut_invents_a_time(tmp_path):
    def times(recording):
        events, tasks = recording.events, recording.tasks
        return {*events.start, *events.end, *tasks.start, *tasks.end}

    data, path = table(LINES[:4]).encode(), tmp_path / "msprof_tx_1.csv"
    path.write_bytes(data)
    whole = times(tx_csv.read([path], operators=False))
    for size in range(data.rindex(b"\n3,") + 2, len(data) - 2):
        path.write_bytes(data[:size])
        recording = tx_csv.read([path], operators=False)
        assert times(recording) < whole
        assert [problem.values["lines"] for problem in recording.problems] == ["5"]


@given(st.integers(0, len(table())), st.binary(max_size=4))
def test_damage_anywhere_is_an_error_or_leaves_sound_events(tmp_path, at, junk):
    path = tmp_path / "msprof_tx_1.csv"
    path.write_bytes(table().encode()[:at] + junk)
    try:
        events = tx_csv.read([path], operators=False).events
    except MstxanError:
        return
    assert (events.end >= events.start).all()


def test_a_renamed_file_is_recognised_by_its_header():
    assert tx_csv.recognises(table().encode("utf-16"))
    assert not tx_csv.recognises(b"Device_id,Op Name,Start_time(us),End_time(us)\n")
