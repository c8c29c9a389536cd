"""The breakdown in the output files, and how a saved folder carries it into a later analysis."""

import shutil

import pytest

import mstxan
from tests import support
from tests.breakdown.traces import LOADER, Trace

CARRIED = ("breakdown_percent", "waiting_percent", "basis", "mean_step_us", "idle", "launch_wait_us")


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prof")
    for rank in range(2):
        trace = Trace(rank, distributedInfo={"rank": rank, "world_size": 2})
        for step in range(3):
            at = step * 1000
            trace.step(step, at, at + 1000).mark(LOADER, at, at + 200).mark("=前向, a", at + 200, at + 300)
            trace.op("aten::mm", at + 200, at + 290).kernel(
                "-gemm", at + 250, at + 300, at + 400 + 300 * rank
            )
            trace.mark("nccl:all_reduce", at + 305, at + 315)
            trace.all_reduce(at + 310, at + 400 + 300 * rank, at + 750)
        trace.write(folder)
    analysis = mstxan.analyze(folder, jobs=1)
    return analysis, analysis.write(tmp_path_factory.mktemp("out")).parent


@pytest.fixture
def saved(first, tmp_path):
    return shutil.copytree(first[1], tmp_path / "saved")


def test_everything_comes_back(first, saved, tmp_path):
    analysis, again = first[0], mstxan.analyze(saved)
    assert analysis.breakdown["Waiting(Us)"].tolist() == [300] * 3 + [0] * 3
    assert {key: again.summary[key] for key in CARRIED} == {key: analysis.summary[key] for key in CARRIED}
    kinds = [[(found["kind"], found["percent"]) for found in side.bottlenecks] for side in (analysis, again)]
    assert kinds[0] == kinds[1]
    out = again.write(tmp_path / "again").parent
    for name in ("breakdown.csv", "operators.csv"):
        assert (out / name).read_bytes() == (saved / name).read_bytes()


def test_a_row_that_does_not_add_up_is_reported_and_estimated(saved):
    file = saved / "breakdown.csv"
    file.write_bytes(file.read_bytes().replace(b"1000.000,100.000", b"1000.000,900.000", 1))
    again = mstxan.analyze(saved)
    assert [problem["path"] for problem in again.problems] == ["breakdown.csv"]
    assert again.breakdown["Basis"].tolist() == ["markers"] + ["kernels"] * 5


def test_a_spreadsheets_row_of_sums_is_no_operator(saved):
    with (saved / "operators.csv").open("a", encoding="utf-8") as file:
        file.write("合计,,,6,1500,250,25,,,\n")
    again = mstxan.analyze(saved)
    assert again.operators["Operator"].tolist() == ["-gemm"]
    assert [problem["path"] for problem in again.problems] == ["operators.csv"]


def test_saved_sums_cannot_be_narrowed_and_say_so(saved):
    again = mstxan.analyze(saved, ranks=1)
    assert again.breakdown["Compute(Us)"].tolist() == [400] * 3
    assert again.operators.empty
    assert any("--ranks" in note for note in again.summary["notes"])


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_the_terminal_and_the_ticket_give_the_split(first, tmp_path, lang):
    captures = first[0]._extras.paths[0]
    options = ["--lang", lang, "--what-if", "前向=0", "-j", 1]
    printed = support.mstxan("analyze", captures, "-o", tmp_path, *options).stdout
    (what_if,) = support.read_summary(tmp_path)["what_if"]
    assert what_if["change"] == "前向=0"
    assert what_if["saving_percent"] > 0
    for text in (printed, (tmp_path / "ticket.md").read_text(encoding="utf-8")):
        for expected in ("250.0 µs (25%)", "-gemm", "前向=0", "num_workers"):
            assert expected in text
