"""Real captures, against the vendor's own figures."""

import shutil
import sqlite3

import pytest

import mstxan
from mstxan.analysis.marker_times import name_times
from tests.breakdown.test_properties import assert_views_add_up

VENDOR_COLUMNS = ["Compute(Us)", "Communication(Us)", "Overlapped(Us)"]
VENDOR = {
    "ddp-db": [(8903.431, 98071.947, 4036.153), (8915.634, 94556.050, 4034.140)],
    "ddp-db-2024": [(9938.106, 34271.792, 4250.392), (10062.837, 24124.122, 4328.223)],
    "ddp-text": [(8873.756, 101963.203, 4028.675), (8878.295, 96359.047, 4016.239)],
    "single-card": [(compute, 0, 0) for compute in (35.64, 34.36, 34.40, 34.40, 35.52)],
}


@pytest.mark.parametrize("sample", VENDOR)
def test_the_parts_equal_the_vendors(shared, sample):
    analysis = mstxan.analyze(shared / "samples" / sample, jobs=1)
    for row, expected in zip(analysis.breakdown[VENDOR_COLUMNS].to_numpy(), VENDOR[sample], strict=True):
        assert row == pytest.approx(expected, abs=1)
    assert_views_add_up(analysis)


def test_a_marker_added_to_a_real_capture_changes_no_part(shared, tmp_path):
    plain = shared / "samples/ddp-db/rank0_ascend_pt"
    marked = shutil.copytree(plain, tmp_path / plain.name, copy_function=shutil.copyfile)
    database = sqlite3.connect(next(marked.rglob("ascend_pytorch_profiler*.db")))
    with database:
        start, end, thread = database.execute(
            "SELECT startNs, endNs, globalTid FROM PYTORCH_API JOIN STRING_IDS ON name = id"
            " WHERE value = 'DistributedDataParallel.forward'"
        ).fetchone()
        database.execute("INSERT INTO STRING_IDS VALUES (999999, 'forward')")
        database.execute("DROP TABLE IF EXISTS MSTX_EVENTS")
        database.execute("CREATE TABLE MSTX_EVENTS(startNs, endNs, eventType, message, globalTid)")
        row = (int(start) - 9, int(end) + 9, thread)
        database.execute("INSERT INTO MSTX_EVENTS VALUES (?, ?, 2, 999999, ?)", row)
    database.close()

    before, after = (mstxan.analyze(folder, jobs=1) for folder in (plain, marked))
    assert after.breakdown.equals(before.breakdown)
    assert after.mark_stats["Name"].tolist() == ["forward"]
    assert {"forward", "backward"} <= set(after.operators["Marker"])
    assert "DistributedDataParallel.forward" not in set(after.operators["Marker"])
    compiling = next(row for row in before.summary["idle"] if row["call"] == "aclopCompileAndExecute")
    assert compiling["host_time_us"] == pytest.approx(27_000, abs=1000)


@pytest.mark.parametrize(
    ("sample", "step_ms", "name", "share"),
    [
        ("samples/gpu/host-runs-ahead", 96, "backward", 0.655),
        ("samples/gpu/side-streams", 216, "nccl:all_reduce", 0.117),
        ("samples/kineto/cpu_only", 210, "gloo:all_reduce", 0.851),
    ],
)
def test_shares_are_of_the_step(shared, sample, step_ms, name, share):
    analysis = mstxan.analyze(shared / sample, jobs=1)
    assert analysis.breakdown["Step(Us)"].tolist() == pytest.approx(
        [step_ms * 1000] * len(analysis.breakdown), rel=0.06
    )
    assert name_times(analysis._run).set_index("name")["share"][name] == pytest.approx(share, abs=0.01)
    assert_views_add_up(analysis)


def test_a_name_filter_changes_neither_the_step_nor_the_verdict(shared):
    whole, filtered = (
        mstxan.analyze(shared / "cases/marked/db", jobs=1, exclude=exclude) for exclude in (None, "Hccl")
    )
    assert not filtered.mark_stats["Name"].str.contains("Hccl").any()
    for key in ("breakdown_percent", "verdict", "findings", "bottlenecks", "step_time_us"):
        assert filtered.summary[key] == whole.summary[key]


def test_without_cpu_activity_the_step_is_the_devices_whole_extent(shared, tmp_path):
    """As MindSpeed captures by default. The collectives alone span far less."""
    capture = shared / "samples/ddp-db/rank1_ascend_pt"
    file = shutil.copyfile(
        next(capture.rglob("ascend_pytorch_profiler*.db")), tmp_path / "ascend_pytorch_profiler_1.db"
    )
    database = sqlite3.connect(file)
    database.executescript(
        "DROP TABLE PYTORCH_API; DROP TABLE IF EXISTS STEP_TIME; DROP TABLE CONNECTION_IDS"
    )
    database.close()

    analysis = mstxan.analyze(file, jobs=1)
    assert analysis.summary["step_time_us"] == pytest.approx(129_312, rel=0.005)
    assert analysis.breakdown[VENDOR_COLUMNS].to_numpy()[0] == pytest.approx(VENDOR["ddp-db"][1], abs=1)
    assert any("whole extent" in note and "--profile-with-cpu" in note for note in analysis.summary["notes"])
