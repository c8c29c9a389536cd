"""compare_operators.csv: which operator regressed, and how."""

import json

import pytest

from mstxan import analyze, compare
from mstxan.simulate import Job, simulate
from tests.compare.runs import captures, kernel_details
from tests.support import mstxan, read_csv

BASE = [*[("MatMulV2", 1000)] * 4, *[("Cast", 50)] * 2, ("Mul", 200), ("Add", 100), ("Softmax", 300)]
NEW = [*[("MatMulV2", 1300)] * 4, *[("Cast", 50)] * 10, ("FusedMulAdd", 150), ("Softmax", 300)]
JOB = Job(ranks=2, steps=4)


def two_files(folder, steps):
    sides = {"a": BASE, "b": NEW}
    return [kernel_details(folder / side / "kernel_details.csv", sides[side], steps) for side in sides]


def test_two_kernel_tables_tell_slower_calls_from_more_calls_and_show_a_fusion(tmp_path):
    result = mstxan("compare", *two_files(tmp_path, steps=5), "-o", tmp_path / "out")
    table = read_csv(tmp_path / "out/compare_operators.csv")
    assert list(table.columns[:4]) == ["Operator", "Base(Us)", "New(Us)", "Change(%)"]
    assert table[["Operator", "Verdict", "Cause"]].fillna("").to_numpy().tolist() == [
        ["MatMulV2", "slower", "slower calls"],
        ["Cast", "slower", "more calls"],
        ["Mul", "removed", ""],
        ["FusedMulAdd", "added", ""],
        ["Add", "removed", ""],
        ["Softmax", "same", ""],
    ]
    figures = [
        "Base(Us)",
        "New(Us)",
        "Change(%)",
        "BaseCalls",
        "NewCalls",
        "FromCalls(Us)",
        "FromCallTime(Us)",
    ]
    assert table.loc[0, figures].tolist() == pytest.approx([4000, 5200, 30, 4, 4, 0, 1200])
    assert table.loc[1, figures].tolist() == pytest.approx([100, 500, 400, 2, 10, 400, 0])
    assert table["Change(Us)"].sum() == pytest.approx(1450)
    assert "slower calls" in result.stdout


def test_one_step_a_side_is_untested(tmp_path):
    top = compare(*two_files(tmp_path, steps=1)).operators.iloc[0]
    assert (top["Operator"], top["Verdict"], top["Cause"]) == ("MatMulV2", "untested", "slower calls")
    assert top["Change(%)"] == pytest.approx(30)


def test_an_output_folder_keeps_its_operators_and_the_markers_they_are_in(tmp_path):
    simulate(JOB).write(tmp_path / "a", fillers=60)
    simulate(JOB).what_if("^optimizer$", 2).write(tmp_path / "b", fillers=60)
    analyze(tmp_path / "a", jobs=1).write(tmp_path / "saved")
    for base, verdict in (("a", "slower"), ("saved", "untested")):
        top = compare(tmp_path / base, tmp_path / "b", jobs=1).operators.iloc[0]
        assert (top["Operator"], top["Marker"], top["Verdict"]) == ("ApplyAdamW", "optimizer", verdict)
        assert top["Change(%)"] == pytest.approx(100, abs=0.1)


def test_a_run_without_kernels_has_lost_no_operator(tmp_path):
    simulate(JOB).write(tmp_path / "a", fillers=60)
    result = compare(tmp_path / "a", captures(tmp_path / "b", JOB), jobs=1)
    assert set(result.operators["Verdict"]) == {"not comparable"}
    assert set(result.operators["Reason"]) == {"not comparable: the new run has no kernels"}
    assert "compute" not in set(result.breakdown["Part"])


def write_gpu_trace(path):
    host, events = {"ph": "X", "pid": 1, "tid": 1}, []
    for step in range(3):
        at = 100_000 * step
        events.append(
            host | {"cat": "user_annotation", "name": f"ProfilerStep#{step}", "ts": at, "dur": 100_000}
        )
        for number, name in enumerate(("ampere_sgemm", "splitKreduce", "unlinked")):
            start, link = at + 1000 * (number + 1), {"correlation": 10 * step + number + 1}
            if name != "unlinked":
                events.append(host | {"cat": "cpu_op", "name": "aten::matmul", "ts": start, "dur": 50})
            launch = {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": start + 10, "dur": 5}
            kernel = {
                "ph": "X",
                "cat": "kernel",
                "name": name,
                "pid": 0,
                "tid": 7,
                "ts": start + 30,
                "dur": 400,
            }
            events += [host | launch | {"args": link}, kernel | {"args": link}]
    path.write_text(json.dumps({"schemaVersion": 1, "traceEvents": events}))
    return path


def test_a_gpu_and_an_npu_meet_in_the_framework_operator(tmp_path):
    simulate(JOB).write(tmp_path / "npu", fillers=60)
    npu = analyze(tmp_path / "npu", jobs=1)
    rows = compare(write_gpu_trace(tmp_path / "gpu.pt.trace.json"), npu, jobs=1).operators.set_index(
        "Operator"
    )
    matmul = rows.loc["aten::matmul"]
    assert matmul["Base(Us)"] == pytest.approx(800)
    assert matmul["New(Us)"] == pytest.approx(npu.operators.query("Operator == 'MatMulV2'")["Mean(Us)"].sum())
    assert (matmul["BaseKernels"], matmul["NewKernels"]) == ("ampere_sgemm, splitKreduce", "MatMulV2")
    assert rows.loc["unlinked", "Verdict"] == "not comparable"
