import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mstxan.errors import MstxanError
from mstxan.read.saved.reader import read_saved
from mstxan.simulate import Job, simulate
from tests.support import mstxan, read_csv, read_summary
from tests.tx_files import line, tx_table, write_capture

CSVS = ["mark_stats.csv", "steps.csv", "all_fwk_stats.csv", "all_cann_stats.csv", "all_device_stats.csv"]
OLD_VENDOR = "Name,FrameworkDuration(Us),CannDuration(Us),DeviceDuration(Us),Rank,StepId\n"
AWKWARD_NAMES = [
    "NA",
    "null",
    "007",
    "1,5",
    "=SUM(A1)",
    "'=x",
    "'y",
    " padded ",
    'a"b\nc',
    "Name",
    "#1",
    "前向",
]


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    simulate(Job(ranks=8, steps=6, pp=2, microbatches=2).with_fault("slow_device", 5)).write(folder / "prof")
    mstxan("analyze", folder / "prof", "-o", folder / "out")
    return folder / "out"


def again(out, tmp_path):
    """Analyse an output folder, which must give its own CSVs back."""
    mstxan("analyze", out, "-o", tmp_path / "again")
    for name in CSVS:
        assert (tmp_path / "again" / name).read_bytes() == (out / name).read_bytes(), name
    return read_summary(tmp_path / "again")


def chains(run):
    def chain(marker):
        return [] if marker < 0 else [*chain(run.markers["parent"][marker]), run.markers["name"][marker]]

    return sorted(map(chain, set(run.totals["marker"])))


def test_our_own_output_gives_the_same_results(earlier, tmp_path):
    first, second = read_summary(earlier), again(earlier, tmp_path)
    for key in ("simulated", "layout", "settings", "step_time_us", "problems", "slowdown", "findings"):
        assert second[key] == first[key]
    assert second["findings"][0]["ranks"] == [5]


def test_the_csvs_alone_do_even_after_excel(earlier, tmp_path):
    (tmp_path / "ticket").mkdir()
    for name in CSVS[:2]:
        text = (earlier / name).read_text(encoding="utf-8-sig").replace(",", ";").replace(".", ",")
        (tmp_path / "ticket" / name).write_bytes(
            f"工单 42\n\n{text};;;\n".replace("\n", "\r\n").encode("gbk")
        )
    mstxan("analyze", tmp_path / "ticket", "-o", tmp_path / "out", "--strict")
    for name in CSVS:
        assert (tmp_path / "out" / name).read_bytes() == (earlier / name).read_bytes()


@pytest.mark.parametrize("names", ["own", "path"])
def test_awkward_names_and_parents_survive(tmp_path, names):
    lines = [line("step 1", 0, 900_000), line("outside", 950_000, 950_001)]
    lines += [line(name, 1000 * i + 500_000, 1000 * i + 500_007) for i, name in enumerate(AWKWARD_NAMES)]
    lines += [line("x | y", 10, 90), line("aten::mm", 20, 80), line("leaf", 30, 40)]
    lines += [
        line("-big", 100, 900),
        line("both", 200, 800),
        line("small", 1000, 1100),
        line("both", 1010, 1020),
    ]
    write_capture(tmp_path / "prof" / "actor", tx_table([*lines, line("update", 2000, 2100)]))
    write_capture(tmp_path / "prof" / "ref", tx_table(lines))
    mstxan("analyze", tmp_path / "prof", "-o", tmp_path / "out", "--names", names)
    assert again(tmp_path / "out", tmp_path)["problems"] == []
    found = chains(read_saved(tmp_path / "out" / "mark_stats.csv"))
    nested = {"own": ["aten::mm", "leaf"], "path": ["x | y::aten::mm", "x | y::aten::mm::leaf"]}[names]
    assert [f"ref/{name}" for name in ("x | y", *nested)] in found
    assert ["ref/-big", "ref/both" if names == "own" else "ref/-big::both"] in found


def test_names_stay_text_without_a_role(tmp_path):
    write_capture(
        tmp_path / "prof", tx_table(line(n, 10 * i, 10 * i + 7) for i, n in enumerate(AWKWARD_NAMES))
    )
    mstxan("analyze", tmp_path / "prof", "-o", tmp_path / "out")
    again(tmp_path / "out", tmp_path)
    assert sorted(read_saved(tmp_path / "out" / "mark_stats.csv").markers["name"]) == sorted(AWKWARD_NAMES)


def test_a_newer_format_is_refused_and_damaged_side_files_are_problems(earlier, tmp_path):
    ticket = shutil.copytree(earlier, tmp_path / "ticket")
    (ticket / "summary.json").write_text(json.dumps({"format": 2, "layout": []}))
    assert "newer mstxan" in mstxan("analyze", ticket, "-o", tmp_path / "out", status=2).stderr
    (ticket / "summary.json").write_text('{"format": 1, "sim')
    (ticket / "steps.csv").write_text("")
    (ticket / "breakdown.csv").write_text("")
    mstxan("analyze", ticket, "-o", tmp_path / "out")
    summary = read_summary(tmp_path / "out")
    assert [problem["path"] for problem in summary["problems"]] == [
        "summary.json",
        "breakdown.csv",
        "steps.csv",
    ]
    assert summary["step_time_us"] is None


def test_the_vendors_current_csv(shared, tmp_path):
    marked = shared / "cases" / "marked"
    result = mstxan("analyze", marked / "mstx_sum-26.2", "-o", tmp_path, "--strict")
    marks = read_csv(tmp_path / "mark_stats.csv").set_index(["Name", "Rank", "StepId"])
    expected = read_csv(marked / "expected.csv").set_index(["Name", "Rank", "StepId"])["CannDuration(Us)"]
    times = marks["CannDuration(Us)"]
    assert times["HcclAllreduce"].equals(expected["HcclAllreduce"])
    assert (times["forward_0"] + times["forward_1"]).round(3).equals(expected["forward"])
    parents = marks["Parent"].dropna().groupby("Name").first().to_dict()
    assert parents == {f"forward::layer_{i}": f"forward_{i // 2}" for i in range(4)}
    assert marks["FrameworkDuration(Us)"].isna().all()
    assert "left blank" in result.stderr


def test_the_vendors_old_csv(tmp_path):
    path = tmp_path / "mark_stats.csv"
    send = '"b::{""opName"": ""HcclSend"",""destRank"": ""1""}_%d",0,1,%s,10,0\n'
    rows = "layer_0,3.5,4,0,10,0\nlayer_1,0,5,6,10,0\naten::mm,0,1,,2,0\nb,0,9,9,10,0\n"
    path.write_text(OLD_VENDOR + rows + send % (0, 2) + send % (1, 3))
    mstxan("analyze", path, "-o", tmp_path / "out")
    assert (tmp_path / "out" / "mark_stats.csv").read_text(encoding="utf-8-sig").splitlines()[1:] == [
        "HcclSend,,2.000,5.000,10,0,2,b,communication,,",
        "aten::mm,,1.000,,2,0,1,,default,,",
        "b,,9.000,9.000,10,0,1,,default,,",
        "layer_0,3.500,4.000,,10,0,1,,default,,",
        "layer_1,,5.000,6.000,10,0,1,,default,,",
    ]


def test_the_vendors_step_ranges_become_steps(tmp_path):
    path = tmp_path / "mark_stats.csv"
    path.write_text(
        OLD_VENDOR + "".join(f"step {n},0,{n}0,0,0,0\nstep {n}::fwd,0,{n},0,0,0\n" for n in (3, 4))
    )
    run = read_saved(path)
    assert chains(run) == [["fwd"]]
    assert run.totals[["step", "cann"]].to_numpy().tolist() == [[3, 3000], [4, 4000]]
    assert run.steps[["step", "duration"]].to_numpy().tolist() == [[3, 30_000], [4, 40_000]]


def test_doubled_unreadable_and_cut_rows_are_reported(tmp_path):
    path = tmp_path / "mark_stats.csv"
    path.write_text(OLD_VENDOR + "a,1,1,1,0,12\na,1,1,1,0,12\nTotal,2,2,2,,\nb,1,1,1,0.5,12\nc,1,1,1,0,1")
    run = read_saved(path)
    assert run.totals["cann"].tolist() == [1000]
    assert [problem.message.values["lines"] for problem in run.problems] == ["4-6", "3"]


@pytest.fixture(scope="module")
def whole(earlier):
    return read_saved(earlier / "mark_stats.csv")


@given(st.floats(0, 1))
def test_a_cut_anywhere_keeps_only_true_rows(earlier, whole, tmp_path, share):
    data = (earlier / "mark_stats.csv").read_bytes()[:2000]
    (tmp_path / "mark_stats.csv").write_bytes(data[: int(len(data) * share)])
    try:
        run = read_saved(tmp_path / "mark_stats.csv")
    except MstxanError:
        assert share < 0.2
        return
    assert set(run.totals["cann"]) <= set(whole.totals["cann"])
    assert set(run.totals["step"]) <= set(whole.totals["step"])
