"""The raw rows of real captures against the vendor's own figures, whole and damaged."""

import random
import shutil
import sqlite3
from collections import Counter
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mstxan.errors import MstxanError
from mstxan.read import formats
from mstxan.read.kernel_names import ascend_operator
from mstxan.read.timestamps import without_impossible_times
from tests.reading.support import compute, listed, read, union_us
from tests.reading.test_npu import one_of_each
from tests.support import read_csv
from tests.traces.timeline import problems

OUTPUT = "ASCEND_PROFILER_OUTPUT"


def sample(shared, pattern):
    return min((shared / "samples").glob(pattern))


@pytest.mark.parametrize(
    ("export", "computing", "communication", "overlapped"),
    [
        ("ddp-db/rank0*/*/ascend*.db", 8903.431, 102108.100, 4036.153),
        ("ddp-db/rank1*/*/ascend*.db", 8915.634, 98590.190, 4034.140),
        ("ddp-db-2024/rank0*/*/ascend*.db", 9938.106, 38522.184, 4250.392),
        ("ddp-text/rank0*/*/trace_view.json", 8873.756, 105991.878, 4028.675),
        ("ddp-level0/*/*/trace_view.json.gz", 8827.473, 85516.889, 4001.282),
        ("single-card/*/*/trace_view.json", 174.32, 0, 0),
        ("single-card/*/PROF*/*/msprof*.json", 174.32, 0, 0),
    ],
)
def test_unions_equal_the_vendors_figures(shared, export, computing, communication, overlapped):
    recording = read(sample(shared, export))
    kernels, transfers = compute(recording), recording.transfers
    both = union_us(kernels) + union_us(transfers) - union_us(kernels, transfers)
    found = (union_us(kernels), union_us(transfers), both)
    assert found == pytest.approx((computing, communication, overlapped), abs=0.1)
    assert (kernels.launched > 0).all()
    assert recording.problems == []


@pytest.mark.parametrize("capture", ["ddp-text/rank1*", "single-card/*"])
@pytest.mark.parametrize("alone", [False, True])
def test_operator_totals_equal_op_statistic(shared, tmp_path, capture, alone):
    trace = sample(shared, f"{capture}/{OUTPUT}/trace_view.json")
    recording = read(shutil.copy(trace, tmp_path / trace.name) if alone else trace)
    calls, totals = Counter(), Counter()
    for operator, start, end in listed(recording, compute(recording), "operator", "start", "end"):
        calls[operator] += 1
        totals[operator] += (end - start) / 1000
    expected = read_csv(trace.with_name("op_statistic.csv")).groupby("OP Type").sum(numeric_only=True)
    assert calls == expected["Count"].to_dict()
    assert totals == pytest.approx(expected["Total Time(us)"].to_dict(), abs=0.05)


def test_names_alone_give_the_op_types_of_a_language_model(shared):
    kernels = read_csv(sample(shared, f"qwen-summaries/rank_2*/{OUTPUT}/kernel_details.csv"))
    kernels = kernels[~kernels["Name"].str.startswith("hcom_")]
    assert kernels["Name"].map(ascend_operator).tolist() == kernels["Type"].tolist()


@pytest.mark.parametrize(
    ("export", "late_peer"), [("ddp-db/rank1*/*/ascend*.db", 6), ("ddp-text/rank1*/*/trace_view.json", 5)]
)
def test_pieces_memory_and_clock_of_a_real_rank(shared, export, late_peer):
    recording = read(sample(shared, export))
    first, _, third, _ = listed(recording, recording.transfers, "late_peer", "transit", "bytes")
    assert first == (late_peer, pytest.approx(265_000, abs=2000), 16_388_000)
    assert third[0] is None
    assert [group.least_size for group in recording.groups.values()] == [8]
    assert (recording.peak_allocated, recording.peak_reserved) == (1_245_688_832, 1_522_532_352)
    assert {megahertz for _, megahertz in recording.frequencies} == {1800}


def test_level0_collectives_have_their_step_and_parent(shared, analyze):
    marks = analyze(shared / "samples/ddp-level0").marks.set_index("Name")
    assert marks.loc["HcclAllreduce", ["StepId", "Parent", "Calls"]].tolist() == [50, "backward", 4]
    assert marks.loc["HcclAllreduce", ["CannDuration(Us)"]].isna().all()


def test_an_all_reduce_that_is_not_nccls_is_communication(shared):
    recording = read(sample(shared, "gpu/own-all-reduce/*"))
    transfers = listed(recording, recording.transfers, "operation", "start", "end")
    assert sum(end - start for name, start, end in transfers if "multimem" in name) // 1000 == 2119


def marked_database(folder):
    npu = one_of_each()
    npu.collective("hcom_send__1_0_1", 8000, 9000, npu.launch(7000), [[("Notify_Wait", 8000, 9000, 1)]])
    path = npu.write(folder, "db")
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(
            """
            CREATE TABLE MSTX_EVENTS AS
                SELECT startNs, endNs, 2 AS eventType, 9999 AS message, 1 AS globalTid FROM STEP_TIME;
            INSERT INTO STRING_IDS VALUES (9999, 'forward'), (9998, 'PTA');
            CREATE TABLE MEMORY_RECORD AS SELECT 9998 AS component, 1 AS totalAllocated, 2 AS totalReserved;
            CREATE TABLE AICORE_FREQ AS SELECT startNs AS timestampNs, 1800 AS freq FROM STEP_TIME;
            """
        )
    return path


def contents(recording):
    peers = [peer for peer in recording.transfers.peer.tolist() if peer >= 0]
    return {
        "COMPUTE_TASK_INFO": len(compute(recording)),
        "COMMUNICATION_OP": len(recording.transfers),
        "COMMUNICATION_TASK_INFO": len(peers),
        "CANN_API": (recording.kernels.launched > 0).any(),
        "MEMORY_RECORD": recording.peak_allocated,
        "AICORE_FREQ": recording.frequencies,
    }


@pytest.mark.parametrize(
    "table",
    [
        "COMPUTE_TASK_INFO",
        "COMMUNICATION_OP",
        "COMMUNICATION_TASK_INFO",
        "CANN_API",
        "MEMORY_RECORD",
        "AICORE_FREQ",
    ],
)
def test_a_damaged_table_costs_only_what_it_holds(prof, analyze, table):
    path = marked_database(prof)
    assert all(contents(read(path)).values())
    with closing(sqlite3.connect(path)) as database:
        query = "SELECT (rootpage - 1) * page_size FROM sqlite_master, pragma_page_size WHERE name = ?"
        (offset,) = database.execute(query, [table]).fetchone()
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 16)

    recording = read(path)
    lost = {name for name, content in contents(recording).items() if not content}
    assert lost - {"COMMUNICATION_TASK_INFO"} <= {table} <= lost
    assert problems(recording) == ["damaged"]
    assert table in str(recording.problems[0])
    assert "forward" in analyze(prof).times()


def test_an_unreadable_side_table_costs_only_the_op_types(tmp_path):
    path = one_of_each().write(tmp_path, "trace")
    (tmp_path / "kernel_details.csv").write_text("something else\n")
    recording = read(path)
    assert listed(recording, compute(recording), "operator") == ["fused_thing", "TransData"]
    assert problems(recording) == ["side_table"]


ODD_VALUES = st.sampled_from([None, -1, -7, 0, 1, 2**31, 2**62, 2**63 - 1, -(2**63), 1.5, "N/A", ""])


@given(data=st.data())
def test_no_odd_column_of_a_database_causes_a_traceback(tmp_path_factory, data):
    path = marked_database(tmp_path_factory.mktemp("odd"))
    tables = ["TASK", "CANN_API", "COMPUTE_TASK_INFO", "COMMUNICATION_OP", "COMMUNICATION_TASK_INFO"]
    with closing(sqlite3.connect(path)) as database, database:
        for table in data.draw(st.lists(st.sampled_from(tables), min_size=1, max_size=6)):
            columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            column = data.draw(st.sampled_from(columns))
            if data.draw(st.integers(0, 3)):
                every = data.draw(st.integers(1, 2))
                update = f"UPDATE {table} SET {column} = ? WHERE (rowid - 1) % {every} = 0"
                database.execute(update, [data.draw(ODD_VALUES)])
            else:
                database.execute(f"ALTER TABLE {table} RENAME {column} TO {column}_old")
    recording = read(path)
    assert recording.strings.texts[recording.events.name[0]] == "forward"


@given(data=st.data())
def test_no_odd_field_of_a_timeline_causes_a_traceback(tmp_path_factory, data):
    npu = one_of_each()
    npu.collective("hcom_send__1_0_1", 8000, 9000, npu.launch(7000), [[("Notify_Wait", 8000, 9000, 1)]])
    for event in data.draw(st.lists(st.sampled_from(npu.events), min_size=5, max_size=20)):
        fields = data.draw(st.sampled_from([event["args"] or event, event]))
        key = data.draw(st.sampled_from([key for key in fields if key not in ("args", "ph")]))
        fields[key] = data.draw(ODD_VALUES | st.sampled_from([[1], {"a": 1}, True, 10**30]))
    recording = read(npu.write(tmp_path_factory.mktemp("odd"), "trace"))
    assert (recording.kernels.end >= recording.kernels.start).all()


@pytest.mark.parametrize("export", ["ddp-db/rank1*/*/ascend*.db", "single-card/*/*/trace_view.json"])
@given(seed=st.integers(0, 10**6))
def test_no_scribble_on_a_real_export_causes_a_traceback(shared, tmp_path_factory, export, seed):
    original = sample(shared, export)
    data, choices = bytearray(original.read_bytes()), random.Random(seed)
    for _ in range(choices.choice([3, 300])):
        data[choices.randrange(100, len(data))] = choices.choice([*b"0123456789-", choices.randrange(256)])
    path = tmp_path_factory.getbasetemp() / original.name
    path.write_bytes(data)
    with suppress(MstxanError, formats.MergedTrace):
        kernels = without_impossible_times(read(path)).kernels
        assert (kernels.end >= kernels.start).all()
