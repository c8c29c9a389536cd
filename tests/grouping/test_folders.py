"""The folders that real frameworks leave behind: windows, nodes, strays, replicas, roles, copies and runs."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mstxan as api
from mstxan.simulate import Job, Names
from tests.captures import EPOCH, Capture
from tests.grouping.jobs import JOB, SECOND, findings, gpu_trace, save, write
from tests.support import mstxan

SLOW = JOB.with_fault("slow_device", 2, 0.4)
OTHER_WORK = Names(forward="decode", backward="sample", layer="attention", optimizer="schedule")


def windows(prof, names, job=SLOW, **changes):
    for number, name in enumerate(names):
        options = {"first_step": 10 * number, "steps": 1, "later": 100 * number, "seed": number}
        write(prof / name, job, **options | changes)


@pytest.mark.parametrize(
    "names", [["iteration_10", "iteration_20", "iteration_100"], ["early", "mid", "late"]]
)
@pytest.mark.usefixtures("without_report")
def test_a_folder_per_window_gives_the_steps_of_one_job(prof, analyze, names):
    windows(prof, names)
    output = analyze(prof)
    assert (output.summary["roles"], output.summary["steps"], output.problems) == ([], [0, 10, 20], [])
    assert findings(output) == [("slow_device", [2])]
    assert f"{', '.join(names)} hold the same workers" in output.notes


def test_verl_writes_a_folder_per_step_and_one_export_is_missing(shared, analyze):
    output = analyze(shared / "cases/exporter/verl-steps")
    steps = output.marks.groupby("Rank")["StepId"].unique().map(sorted).to_dict()
    assert steps == {0: [0, 2, 3, 4], **{rank: [0, 1, 2, 3, 4] for rank in (1, 2, 3)}}
    assert findings(output) == [("slow_rank", [2])]


@pytest.mark.parametrize("layout", ["{step}/{role}", "{role}/step{step}", "{role}_{step}/node{rank}"])
def test_roles_within_windows_take_turns(prof, layout):
    for step in range(3):
        for turn, role in enumerate(("actor", "ref")):
            for rank in range(2):
                capture = Capture(rank, device=rank, epoch=EPOCH + (2 * step + turn) * SECOND)
                capture.event("update", 0, 100).write(prof / layout.format(step=step, role=role, rank=rank))
    analysis = api.analyze(prof, jobs=1)
    assert (analysis.summary["roles"], analysis.summary["steps"]) == (["actor", "ref"], [0, 1, 2])
    assert analysis._run.concurrent_roles == []


def test_a_window_whose_steps_start_again_is_renumbered_alike_on_a_rank_that_missed_one(prof, analyze):
    for number in range(3):
        write(
            prof / f"step_{number}",
            steps=1,
            later=100 * number,
            ranks=[0] if number == 1 else [0, 1],
            ranks_per_host=2,
        )
    assert analyze(prof).steps.groupby("Rank")["StepId"].agg(list).to_dict() == {0: [11, 12, 13], 1: [11, 13]}


@pytest.mark.parametrize(
    ("nodes", "stray"),
    [
        ("node0 node1 node2", "debug"),
        ("alpha beta gamma", "again"),
        ("n0 n1 n2", "n0/old"),
        ("n0 n1 n2", "n3"),
    ],
)
@pytest.mark.usefixtures("without_report")
def test_a_stray_capture_is_set_aside_and_the_nodes_stay_peers(prof, analyze, nodes, stray):
    job = Job(ranks=6, ranks_per_host=2, steps=4).with_fault("slow_host", 2, 0.4)
    for number, node in enumerate(nodes.split()):
        write(prof / node, job, ranks=job.group("host", 2 * number))
    write(prof / stray, job, ranks=[0], later=600, first_pid=900, seed=1)
    output = analyze(prof)
    assert (output.summary["roles"], len(output.steps), output.problems) == ([], 24, [])
    assert findings(output) == [("slow_host", [2, 3])]
    assert f"{stray} holds only an extra capture of rank 0" in output.notes
    assert len(analyze(prof, "--ranks", 0).steps) == 4
    assert f"{stray}/node0_900" in mstxan("check", prof, "--jobs", 1).stdout


def test_a_small_role_beside_node_folders_is_kept(prof, analyze):
    for node in range(2):
        write(prof / f"node{node}", ranks=[2 * node, 2 * node + 1])
    write(prof / "reward", Job(ranks=1), names=OTHER_WORK, later=5)
    output = analyze(prof)
    assert output.steps.groupby("Role")["Rank"].nunique().to_dict() == {"node": 4, "reward": 1}
    assert output.problems == []


@pytest.mark.parametrize("folders", [(".", "."), ("replica0", "replica1"), ("dp_0/prof", "dp_1/prof")])
def test_replicas_that_each_number_their_ranks_are_peers(prof, analyze, folders):
    write(prof / folders[0])
    write(prof / folders[1], SLOW, first_device=4, first_pid=700, seed=1)
    output = analyze(prof)
    assert (output.summary["ranks"], output.summary["steps"]) == (list(range(8)), [11, 12, 13, 14])
    assert (findings(output), output.summary["findings"][0]["devices"]) == ([("slow_device", [6])], [6])
    assert (output.summary["roles"], output.problems) == ([], [])
    assert set(analyze(prof, "--ranks", 6).steps["DeviceId"]) == {6}


def test_replicas_keep_their_groups_apart_and_their_places_when_a_capture_is_missing(prof):
    write(prof, ranks=[0, 1, 3])
    write(prof, first_device=4, first_pid=700, first_step=200, seed=1)
    run = api.analyze(prof, jobs=1)._run
    assert run.members["rank"].tolist() == run.members["device"].tolist() == [0, 1, 3, 4, 5, 6, 7]
    assert run.members["replica"].tolist() == [0] * 3 + [1] * 4
    assert run.members["own_rank"].tolist() == [0, 1, 3, 0, 1, 2, 3]
    assert sorted(run.groups.query("label == 'dp'")["peers"].value_counts()) == [3, 4]
    assert (run.missing_ranks, sorted(set(run.steps["step"]))) == ({"": [2]}, [11, 12, 13, 14])


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """The analyses of a decode server with a slow card: alone, and beside a prefill server."""
    folder = tmp_path_factory.mktemp("servers")
    write(folder / "decode", SLOW, steps=28)
    prefill = Job(ranks=2, steps=4, clock_offset=0, work=900e6)
    write(folder / "prefill", prefill, first_device=4, first_pid=700)
    return api.analyze(folder / "decode", jobs=1), api.analyze(folder, jobs=1)


def test_roles_that_overlap_in_time_are_concurrent_and_have_their_own_world_sizes(servers):
    _, both = servers
    assert (both._run.concurrent_roles, both.summary["problems"]) == ([["decode"], ["prefill"]], [])
    assert [(finding["role"], finding["ranks"]) for finding in both.summary["findings"]] == [("decode", [2])]


def test_concurrent_roles_are_priced_apart(servers):
    alone, both = (analysis.summary["findings"][0]["cost_percent"] for analysis in servers)
    assert both == pytest.approx(alone, abs=3)


@pytest.mark.parametrize(
    ("folders", "roles"), [(("server0", "server1"), ["server0", "server1"]), ((".", "."), ["job0", "job1"])]
)
def test_servers_that_do_different_work_are_no_replicas(prof, folders, roles):
    write(prof / folders[0])
    write(prof / folders[1], names=OTHER_WORK, first_device=4, first_pid=700)
    assert api.analyze(prof, jobs=1)._run.concurrent_roles == [[role] for role in roles]


@pytest.mark.parametrize("name", ["run copy", "run2", "run/backup", "副本"])
@pytest.mark.usefixtures("without_report")
def test_a_copied_folder_counts_once(prof, analyze, name):
    write(prof / "run", SLOW)
    original = analyze(prof)
    shutil.copytree(prof / "run", prof / "copying")
    (prof / "copying").rename(prof / name)
    output = analyze(prof)
    assert output.marks.equals(original.marks)
    assert (output.summary["findings"], output.problems) == (original.summary["findings"], [])
    assert "not counted again (4)" in output.notes


@pytest.mark.parametrize(
    ("names", "new_pids"),
    [(["run1", "run2", "run3"], False), (["20260101", "20260102"], True), (["after", "before"], True)],
)
def test_runs_of_one_job_are_judged_apart_and_pointed_to_compare_and_trend(prof, names, new_pids):
    for number, name in enumerate(names):
        write(prof / name, later=1000 * number, first_pid=500 + 100 * number * new_pids, seed=number)
    analysis = api.analyze(prof, jobs=1)
    assert analysis._run.concurrent_roles == [[name] for name in names]
    (note,) = (note for note in analysis.summary["notes"] if "separate runs of one job" in note)
    assert "mstxan compare" in note
    assert "mstxan trend" in note


@pytest.mark.parametrize(
    ("folder", "seconds_apart", "new_pids", "roles", "ranks"),
    [
        ("run{}", 1, True, 2, 2),
        ("2026010{}", 900, True, 2, 2),
        ("iteration_{}", 1, False, 0, 2),
        ("node{}", 0, False, 0, 4),
    ],
)
def test_traces_without_rank_or_host(prof, analyze, folder, seconds_apart, new_pids, roles, ranks):
    for number in range(2):
        (prof / folder.format(number)).mkdir()
        for device in range(2):
            trace = gpu_trace(None, device, 900 + device + 10 * number * new_pids)
            trace["baseTimeNanoseconds"] += number * (seconds_apart * SECOND + 1000)
            save(prof / folder.format(number) / f"gpu{device}.json", trace)
    summary = analyze(prof).summary
    assert (len(summary["roles"]), len(summary["ranks"])) == (roles, ranks)


@pytest.mark.parametrize(
    ("grouping", "roles", "ranks", "steps"),
    [("auto", 0, 4, 2), ("windows", 0, 4, 2), ("replicas", 0, 8, 1), ("roles", 2, 4, 2), ("runs", 2, 4, 2)],
)
@pytest.mark.usefixtures("without_report")
def test_the_grouping_can_be_given(prof, analyze, grouping, roles, ranks, steps):
    windows(prof, ["w1", "w2"])
    summary = analyze(prof, "--grouping", grouping).summary
    assert [len(summary[key]) for key in ("roles", "ranks", "steps")] == [roles, ranks, steps]


def test_check_and_compare_take_the_grouping_too(tmp_path, prof):
    windows(prof, ["w1", "w2"])
    assert "roles: w1, w2" in mstxan("check", prof, "--grouping", "roles", "-j", 1).output
    mstxan("compare", prof, prof, "--grouping", "roles", "-j", 1, "-o", tmp_path / "out")
    assert "w2/forward" in (tmp_path / "out/compare.csv").read_text()
    assert "w2/forward" in set(api.compare(prof, prof, grouping="roles", jobs=1).markers["Name"])
    with pytest.raises(api.MstxanError, match="--grouping"):
        api.analyze(prof, grouping="nodes")


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    """Three windows of four ranks on two hosts, all in one folder, and their analysis."""
    folder = tmp_path_factory.mktemp("flat")
    windows(folder, ["."] * 3, steps=2, ranks_per_host=2)
    captures = sorted(folder.iterdir(), key=lambda root: root.name.split("_")[1:3])
    return [captures[3 * rank : 3 * rank + 3] for rank in range(4)], api.analyze(folder, jobs=1)


@settings(max_examples=15)
@given(
    layout=st.sampled_from(
        ["{node}/{window}", "{window}/{node}", "{window}_{node}", "{node}/prof/{window}/e2e"]
    ),
    nodes=st.sampled_from(
        [["node0", "node1", "node10"], ["alpha", "beta", "gamma"], ["10.0.0.7", "10.0.1.3", "10.0.1.4"]]
    ),
    names=st.sampled_from(
        [["5", "6", "10"], ["iter_9", "iter_10", "iter_11"], ["warm", "mid", "end"], ["all"] * 3]
    ),
    node_of_rank=st.lists(st.integers(0, 2), min_size=4, max_size=4),
)
def test_the_verdict_does_not_depend_on_the_folders(flat, layout, nodes, names, node_of_rank):
    captures, expected = flat
    with tempfile.TemporaryDirectory() as scratch:
        for node, roots in zip(node_of_rank, captures, strict=True):
            for window, root in zip(names, roots, strict=True):
                shutil.copytree(
                    root, Path(scratch, layout.format(node=nodes[node], window=window), root.name)
                )
        summary = api.analyze(scratch, jobs=1).summary
    assert expected.summary["findings"]
    for key in ("verdict", "findings", "ranks", "roles", "steps", "step_time_us", "problems"):
        assert summary[key] == expected.summary[key]
