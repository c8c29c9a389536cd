"""The ways in which captures lie on disk."""

import json
import shutil
import tarfile
import zipfile

import pytest

from mstxan.simulate import Job, simulate
from tests.captures import EPOCH, OTHER, Capture, simple
from tests.support import mstxan

pytestmark = pytest.mark.usefixtures("without_report")


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_any_depth_and_odd_names_and_nothing_is_written(prof, analyze):
    for rank, folder in ((2, "a b#c?d%20"), (10, "深/一层/再/深/几/层/目录"), (100, ".")):
        simple(rank).write(prof / folder)
    simple(7).write(prof, "renamed/seven.sqlite")
    before = listing(prof)
    output = analyze(prof)
    assert output.marks["Rank"].unique().tolist() == output.summary["ranks"] == [2, 7, 10, 100]
    assert set(output.marks["Name"]) == {"forward"}
    assert listing(prof) == before


@pytest.mark.parametrize("levels_up", [0, 1, 2])
def test_dir_may_be_a_file_or_part_of_a_capture(prof, analyze, levels_up):
    file = simple(None).write(prof)
    (file.parents[1] / "profiler_info_5.json").write_text('{"rank_id": "5"}')
    assert analyze([file, *file.parents][levels_up]).summary["ranks"] == [5]


def test_ranks_gathered_in_one_folder(prof, analyze):
    for rank in range(3):
        simple(rank).write(prof, f"ascend_pytorch_profiler_{rank}.db")
        (prof / f"profiler_info_{rank}.json").write_text(json.dumps({"rank_id": rank}))
    assert analyze(prof).summary["ranks"] == [0, 1, 2]


@pytest.mark.parametrize("name", ["rank{}.db", "trace_view_{}.json", "trace_view ({}).json"])
def test_a_side_file_does_not_make_gathered_captures_one(tmp_path, prof, analyze, name):
    files = simulate(Job(ranks=3, steps=1, pp=3)).write(
        tmp_path / "job", "db" if name.endswith("db") else "trace"
    )
    for rank, file in enumerate(files):
        file.rename(prof / name.format(rank))
    for side_file in files[0].parents[1].glob("*.json"):
        shutil.copy(side_file, prof)
    output = analyze(prof)
    assert output.summary["ranks"] == [0, 1, 2]
    assert not name.endswith("db") or output.steps["Stage"].tolist() == [0, 1, 2]


def test_captures_given_or_packed_one_by_one_are_no_roles(tmp_path, prof, analyze):
    files = [
        simple(rank, (step,), epoch=EPOCH + step * 10**9).write(prof) for rank in (0, 1) for step in (1, 2)
    ]
    for root in prof.iterdir():
        shutil.make_archive(tmp_path / "packed" / root.name, "gztar", prof, root.name)
    for arguments in (files, [tmp_path / "packed"]):
        assert list(analyze(*arguments).times("Name", "Rank", "StepId")) == list(
            analyze(prof).times("Name", "Rank", "StepId")
        )


def test_a_capture_copied_to_another_node_or_packed_twice_counts_once(tmp_path, prof, analyze):
    for rank, node in ((0, "n0"), (1, "n0"), (0, "n1"), (2, "n1")):
        simple(rank).write(prof / node)
    for kind in ("zip", "gztar"):
        shutil.make_archive(tmp_path / "packed/job", kind, prof)
    for folder in (prof, tmp_path / "packed"):
        assert list(analyze(folder).times("Name", "Rank", "StepId")) == [
            ("forward", r, s) for r in range(3) for s in (1, 2)
        ]


def test_a_missing_slice_is_a_problem(prof, analyze):
    (file,) = simulate(Job(ranks=1, steps=3)).write(prof, "csv")
    header, *rows = file.read_text().splitlines(keepends=True)
    file.unlink()
    for number in (0, 2):
        piece = file.with_name(file.name.replace("tx_", f"tx_slice_{number}_"))
        piece.write_text(header + "".join(rows[number * len(rows) // 3 : (number + 1) * len(rows) // 3]))
    assert "Slice 1 of this export is missing" in analyze(prof).problems[0]["reason"]


def test_folders_per_node_are_no_roles(prof, analyze):
    for rank in range(4):
        simple(rank).write(prof / f"node{rank // 2}")
    for arguments in ([prof], [prof / "node0", prof / "node1"], [prof, prof / "node1"]):
        output = analyze(*arguments)
        assert (set(output.marks["Name"]), set(output.marks["Calls"]), len(output.marks)) == (
            {"forward"},
            {1},
            8,
        )


@pytest.mark.parametrize("layout", ["{role}", "{role}/node{rank}", "node{rank}/{role}", "run/{role}/prof"])
def test_roles_without_steps_number_their_captures_in_time_order(prof, analyze, layout):
    for role, rank in (("actor", 0), ("actor", 1), ("ref", 0), ("ref", 1)):
        for name, at in (("b", 0), ("a", 1)):
            epoch = EPOCH + at * 10**9 + (role == "ref") * 10**6
            capture = Capture(rank, epoch=epoch).event("update", 0, 100 + at)
            capture.write(
                prof / layout.format(role=role, rank=rank),
                f"{name}{rank}_ascend_pt/ASCEND_PROFILER_OUTPUT/ascend_pytorch_profiler_{rank}.db",
            )
    output = analyze(prof, "--include", "^update$")
    expected = {
        (f"{role}/update", rank, step): 100 + step
        for role in ("actor", "ref")
        for rank in (0, 1)
        for step in (0, 1)
    }
    assert {key: times[1] for key, times in output.times("Name", "Rank", "StepId").items()} == expected
    assert output.summary["roles"] == ["actor", "ref"]


def test_an_unreadable_capture_keeps_its_step_number(prof, analyze):
    for at in range(3):
        name = f"node_7_2026010100000{at}000_ascend_pt/ASCEND_PROFILER_OUTPUT/ascend_pytorch_profiler_0.db"
        file = Capture(epoch=EPOCH + at * 10**9).event("update", 0, 100).write(prof, name)
        if at == 1:
            file.write_bytes(b"")
    assert analyze(prof).summary["steps"] == [0, 2]


def test_several_captures_of_a_rank_are_all_kept(prof, analyze):
    for cycle, steps in enumerate([(1, 2), (11, 12), (1, 2)]):
        simple(steps=steps, epoch=EPOCH + cycle * 10**9).write(prof)
    output = analyze(prof)
    assert output.summary["steps"] == [1, 2, 11, 12, 13, 14]
    assert "numbered 13-14" in output.problems[0]["reason"]


def test_captures_without_rank_are_numbered_by_host_and_device(prof, analyze):
    for length, (host, device) in enumerate([("node2", 3), ("node2", 10), ("node10", 0)], 1):
        for cycle in (0, 1):
            capture = Capture(None, host, device, EPOCH + cycle * 10**9).event("work", 0, length)
            capture.write(prof / host, f"PROF_{device}_{cycle}/msprof_20260101000000.db")
    output = analyze(prof)
    assert {key: times[1] for key, times in output.times("Rank", "StepId").items()} == {
        (rank, step): rank + 1 for rank in range(3) for step in (0, 1)
    }
    assert "numbered 0-2" in output.notes


def test_each_device_of_a_bare_capture_is_a_rank(prof, analyze):
    capture = (
        Capture(None).event("work", 0, 10, device=[(5, 105)], card=4).event("host", 20, 30, thread=OTHER)
    )
    capture.event("work", 0, 10, thread=OTHER, device=[(5, 205)], card=5).write(
        prof, "PROF_1/msprof_20260101000000.db"
    )
    output = analyze(prof)
    assert output.times("Name", "Rank") == {
        ("work", 0): (None, 10, 100),
        ("work", 1): (None, 10, 200),
        ("host", 1): (10, 10, None),
    }
    assert output.steps["DeviceId"].tolist() == [4, 5]


@pytest.mark.parametrize(
    "name",
    [
        "x_ascend_ms/ASCEND_PROFILER_OUTPUT/ascend_mindspore_profiler_6.db",
        "msmonitor_42_20260101000000000_6.db",
    ],
)
def test_other_tools_give_the_rank_in_the_file_name(prof, analyze, name):
    simple(None).write(prof, name, without=("PYTORCH_API", "CONNECTION_IDS", "STEP_TIME"))
    assert analyze(prof).times("Rank", "StepId") == {(6, 0): (None, 9000, 14000)}


def test_nothing_counts_twice(prof, analyze):
    root = simple().write(prof / "run").parents[1]
    simple().write(root, "PROF_000001_1_A/msprof_20260101000000.db")
    (prof / "latest").symlink_to("run")
    (prof / "run/loop").symlink_to("..")
    (prof / "run/self").symlink_to("self")
    shutil.copytree(root, root.with_name("backup"))
    shutil.make_archive(prof / "run", "zip", root.parent, root.name)
    mstxan("analyze", prof, "-o", prof / "earlier")
    output = analyze(prof)
    assert (output.marks["Name"].tolist(), output.marks["Calls"].tolist()) == (["forward"] * 2, [1, 1])
    assert output.problems == []
    assert "not counted again (2)" in output.notes


def test_links_to_captures_elsewhere_are_followed(tmp_path, prof, analyze):
    (prof / "linked").symlink_to(simple(3).write(tmp_path / "elsewhere").parents[1])
    (prof / "gone_ascend_pt").symlink_to(tmp_path / "unmounted")
    output = analyze(prof)
    assert (output.summary["ranks"], [p["path"] for p in output.problems]) == ([3], ["gone_ascend_pt"])


def test_a_damaged_export_falls_back_to_the_next(prof, analyze):
    best = simple().write(prof)
    simple().write(best.parents[1], "PROF_000001_1_A/msprof_20260101000000.db", without=("PYTORCH_API",))
    best.write_bytes(b"")
    output = analyze(prof)
    assert output.times("StepId")[1] == (None, 4500, 7000)
    assert "empty. Fell back to" in output.problems[0]["reason"]


def test_an_export_without_markers_gives_way_to_one_with_them(prof, analyze):
    best = simple().write(prof, without=("MSTX_EVENTS",))
    simple().write(best.parents[1], "PROF_000001_1_A/msprof_20260101000000.db")
    output = analyze(prof)
    assert set(output.marks["Name"]) == {"forward"}
    assert "msprof db was used instead" in output.notes


def test_ranks_missing_from_the_world_size(prof, analyze):
    for rank in (0, 2):
        simple(rank).meta(distributed_args={"world_size": 4}).write(prof)
    assert [problem["rank"] for problem in analyze(prof).problems] == [1, 3]
    assert analyze(prof, "--ranks", "0,2").problems == []


@pytest.mark.parametrize("kind", ["zip", "gztar", "tar"])
def test_archives_read_as_their_contents(tmp_path, prof, analyze, monkeypatch, kind):
    for rank in (0, 1):
        simple(rank).write(prof / "采集")
    simple(2).write(prof / "采集").write_bytes(b"")
    plain = analyze(prof)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    packed = analyze(shutil.make_archive(tmp_path / "job", kind, prof))
    assert packed.marks.equals(plain.marks)
    assert packed.problems == plain.problems
    assert list(scratch.iterdir()) == []


def test_archives_never_write_outside_their_folder(tmp_path, prof, analyze):
    file, victim = simple().write(prof), tmp_path / "victim"
    victim.mkdir()
    with tarfile.open(tmp_path / "job.tar.gz", "w:gz") as tar:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(victim)
        tar.addfile(link)
        for name in (f"link/{file.name}", f"{'../' * 9}{victim}/{file.name}"):
            tar.add(file, name)
    with zipfile.ZipFile(tmp_path / "job.zip", "w") as zipped:
        zipped.writestr(f"{victim}/{file.name}", file.read_bytes())
    assert "lead out of the archive" in analyze(tmp_path / "job.tar.gz").problems[0]["reason"]
    assert analyze(tmp_path / "job.zip").summary["ranks"] == [0]
    assert list(victim.iterdir()) == []


def test_a_cut_archive_keeps_the_ranks_before_the_cut(tmp_path, prof, analyze):
    with tarfile.open(tmp_path / "job.tar", "w") as tar:
        for rank in range(3):
            tar.add(file := simple(rank).write(prof), file.name)
    whole = (tmp_path / "job.tar").read_bytes()
    (tmp_path / "job.tar").write_bytes(whole[: len(whole) * 3 // 4])
    output = analyze(tmp_path / "job.tar")
    assert output.summary["ranks"] == [0, 1]
    assert "cut short" in output.problems[0]["reason"]


def test_an_archive_past_the_size_limit_is_refused_before_it_is_unpacked(tmp_path):
    member = tarfile.TarInfo("trace_view.json")
    member.size = 5 * 2**30
    (tmp_path / "bomb.tar").write_bytes(member.tobuf() + bytes(4096))
    assert (
        "more than its limit"
        in mstxan("analyze", tmp_path / "bomb.tar", "-o", tmp_path / "out", status=2).stderr
    )
