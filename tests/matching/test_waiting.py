"""Transfer and waiting, as users get them."""

import json

import numpy as np
import pytest

import mstxan
from mstxan.analysis.matching import match_run
from mstxan.analysis.matching.schedules import PipelineSchedule
from mstxan.simulate import Job, simulate
from tests.captures import Capture
from tests.matching import jobs
from tests.support import read_csv

MS = 1_000_000


def write_rank(folder, rank, calls, groups=None, host="node"):
    """One step that holds these calls: (operation, group, start, end, and more fields of the message)."""
    capture = Capture(rank, host=host)
    capture.step(1, 0, 10_000 * MS)
    capture.range("work", (MS, 2 * MS), (MS, 2 * MS), (MS, 2 * MS))
    for operation, group, start, end, *more in calls:
        fields = {"opName": operation, "groupName": group, "count": "1000000", "dataType": "fp32"}
        launch = (int(start * MS) - 2000, int(start * MS) - 1000)
        capture.range(json.dumps(fields | dict(*more)), launch, launch, (int(start * MS), int(end * MS)))
    if groups:
        info = {name: {"group_name": name[:2], "global_ranks": list(ranks)} for name, ranks in groups.items()}
        capture.rows["META_DATA"].append(("parallel_group_info", json.dumps(info)))
    capture.write(folder)


def collectives(folder, **options):
    return mstxan.analyze(folder, jobs=1, **options).collectives


def test_a_complete_group(prof, analyze):
    for rank, start in enumerate([10, 14, 18, 11]):
        write_rank(prof, rank, [("HcclAllreduce", "dp0", start, 20)], {"dp0": range(4)})
    assert (analyze(prof).folder / "collectives.csv").read_text("utf-8-sig").splitlines()[1:] == [
        ",dp0,dp,0-3,all_reduce,4000000,4,4,4,16000000,27000.000,8000.000,19000.000,27000.000,19000.000,"
        "3.000,2,100.000"
    ]


def test_in_an_incomplete_group_the_shortest_member_is_not_the_transfer(prof):
    for rank in (0, 1):
        write_rank(prof, rank, [("HcclAllreduce", "dp0", 10 + rank, 90)], {"dp0": range(3)})
    alone = mstxan.analyze(prof, jobs=1)
    assert alone.collectives[["Transfer(Us)", "Waiting(Us)", "LastRank"]].isna().all(axis=None)
    assert "For 2 of 2 communication calls, waiting cannot be told" in " ".join(alone.summary["notes"])

    for rank in (3, 4, 5):
        write_rank(prof, rank, [("HcclAllreduce", "dp1", 10 + rank, 20)], {"dp1": range(3, 6)})
    row = collectives(prof).set_index("Group").loc["dp0"]
    assert row[["Members", "Captured", "Transfer(Us)", "Waiting(Us)"]].tolist() == [3, 2, 10_000, 149_000]
    assert row["LastRank"] == 2


def test_one_absent_rank_of_many_matters_only_where_all_seem_to_wait(prof):
    for rank in range(20):
        calls = [("HcclAllreduce", "dp0", at + (rank == 7), at + 3) for at in range(10, 200, 10)]
        write_rank(prof, rank, [*calls, ("HcclAllreduce", "dp0", 300, 400)], {"dp0": range(21)})
    calls = match_run(jobs.loaded(prof)).calls
    is_long = calls["end"] - calls["start"] == 100 * MS
    assert set(calls["transfer"][~is_long]) == {2 * MS}
    assert set(calls["last_rank"][~is_long]) == {7}
    assert calls["transfer"][is_long].isna().all()


def test_a_job_of_unstated_size_is_not_taken_for_whole_against_the_evidence(prof, tmp_path):
    larger = ("HcclAllreduce", "g", 200, 205, {"count": "9000000"})
    for rank in (0, 1):
        write_rank(prof, rank, [("HcclAllreduce", "g", 10 + rank, 100), larger])
        write_rank(tmp_path / "even", rank, [("HcclAllreduce", "g", 10 + rank, 12), larger])
    assert collectives(prof)["Waiting(Us)"].isna().all()
    even = mstxan.analyze(tmp_path / "even", jobs=1)
    assert even.collectives["Waiting(Us)"].sum() == 1000
    assert "among the 2 that are here" in " ".join(even.summary["notes"])


def test_a_broadcasts_root_and_a_buffered_send_do_not_wait(prof):
    groups = {"pp0": (0, 1)}
    write_rank(
        prof, 0, [("HcclBroadcast", "pp0", 10, 11), ("HcclSend", "pp0", 40, 41, {"destRank": "1"})], groups
    )
    write_rank(
        prof, 1, [("HcclBroadcast", "pp0", 30, 31), ("HcclRecv", "pp0", 70, 71, {"srcRank": "0"})], groups
    )
    run = match_run(jobs.loaded(prof))
    assert run.calls["wait"].tolist() == [0, 0, 0, 0]
    assert run.calls["peer_rank"].tolist() == [-1, 1, -1, 0]
    assert run.matches.sort_values("call")["waits"].tolist() == [False, False, True, True]


def test_batches_with_two_peers_wait_for_the_later(prof):
    """As in an interleaved schedule: each stage sends to the next while it receives from the one before."""
    random = np.random.default_rng(0)
    start = 100 * np.arange(1, 31)[:, None] + random.integers(0, 60, (30, 4))
    last = np.max([np.roll(start, shift, axis=1) for shift in (-1, 0, 1)], axis=0)
    for rank in range(4):
        calls = [
            ("HcclBatchSendRecv", "pp0", a, b + 1) for a, b in zip(start[:, rank], last[:, rank], strict=True)
        ]
        write_rank(prof, rank, calls, {"pp0": range(4)})
    waits = match_run(jobs.loaded(prof)).calls["wait"].to_numpy()
    assert waits.tolist() == ((last - start).T.ravel() * MS).tolist()


def test_messages_show_the_stages(prof, analyze):
    simulate(Job(ranks=6, steps=3, pp=3, microbatches=3, group_info=False, distributed_args=False)).write(
        prof
    )
    assert analyze(prof).steps.groupby("Rank")["Stage"].first().tolist() == [0, 0, 1, 1, 2, 2]


def test_roles_do_not_match_each_other(prof):
    for role, late in (("actor", 0), ("critic", 1)):
        for rank in (0, 1):
            call = ("HcclAllreduce", "dp0", 10 + late + 5 * (rank == late), 20)
            write_rank(prof / role, rank, [call], {"dp0": (0, 1)})
    table = collectives(prof, grouping="roles")
    assert table[["Role", "Calls", "LastRank"]].to_numpy().tolist() == [["actor", 2, 0], ["critic", 2, 1]]


def test_a_call_that_is_recorded_twice_counts_once(prof, tmp_path):
    simulation = simulate(Job(ranks=2, steps=2))
    simulation.write(prof, fillers=4)
    simulation.write(tmp_path / "ranges")
    assert collectives(prof)["Calls"].tolist() == collectives(tmp_path / "ranges")["Calls"].tolist() == [4]


def test_a_call_within_a_longer_one_of_another_group_keeps_its_own_range(prof, tmp_path):
    """A database does not say on which device a call ran, so only its group tells the two ranges apart."""
    job = Job(ranks=8, tp=2, steps=4, microbatches=2, buckets=4).with_fault("slow_device", 2, size=0.5)
    simulation = simulate(job)
    simulation.write(prof, fillers=50)
    simulation.write(tmp_path / "ranges")
    columns = ["Group", "Calls", "Bytes"]
    both, ranges = (collectives(each)[columns].to_numpy().tolist() for each in (prof, tmp_path / "ranges"))
    assert sorted(both) == sorted(ranges)


def test_sizes_that_all_differ_share_a_few_rows(prof):
    counts = range(1000, 1400)
    for rank in (0, 1):
        calls = [
            ("HcclAlltoAllV", "ep0", 3 * count, 3 * count + 1, {"count": str(count)}) for count in counts
        ]
        write_rank(prof, rank, calls, {"ep0": (0, 1)})
    table = collectives(prof)
    assert len(table) == 2
    assert (table["Calls"].sum(), table["Bytes"].sum()) == (800, 2 * 4 * sum(counts))


def test_the_table_survives_a_second_analysis(prof, analyze, tmp_path):
    for rank in (0, 1):
        write_rank(
            prof,
            rank,
            [("HcclAllreduce", "=组,1", 10 + rank, 20), ("HcclReduce", "g", 30, 31, {"count": ""})],
        )
    first = analyze(prof).folder / "collectives.csv"
    again = mstxan.analyze(first.parent)
    again.write(tmp_path / "again")
    assert (tmp_path / "again/collectives.csv").read_bytes() == first.read_bytes()
    assert again.collectives["Group"].tolist() == ["=组,1", "g"]
    assert collectives(first.parent, ranks=0).empty

    first.write_text(first.read_text("utf-8").replace("all_reduce,4000000", "all_reduce,many"), "utf-8")
    damaged = mstxan.analyze(first.parent)
    assert damaged.collectives["Operation"].tolist() == ["reduce"]
    assert [problem["path"] for problem in damaged.problems] == ["collectives.csv"]


def test_without_calls_there_is_only_a_header(prof, analyze):
    write_rank(prof, 0, [])
    assert read_csv(analyze(prof).folder / "collectives.csv").empty


@pytest.mark.parametrize(
    ("schedule", "sends"),
    [
        (PipelineSchedule(4, 4), "22202000"),
        (PipelineSchedule(4, 8, chunks=2, lead=2), "22222222202020202020202000000000"),
        (PipelineSchedule(4, 8, chunks=2, lead=1), "22222220202020202020202020000000"),
        (PipelineSchedule(4, 8, chunks=2, lead=None), "22222222222222220000000000000000"),
    ],
)
def test_schedules_send_as_torch_does(schedule, sends):
    """Stage 1 of `torch.distributed.pipelining`: 1F1B, interleaved, zero-bubble and looped."""
    assert "".join(map(str, schedule.peers(1)[0])) == sends


@pytest.mark.parametrize(("sample", "rank"), [("ddp-db", 6), ("gpu/dlrm-8-ranks", 7)])
def test_real_captures_name_who_came_last(shared, sample, rank):
    longest = collectives(shared / "samples" / sample).iloc[0]
    assert (longest["LastRank"], longest["Members"]) == (rank, 8)
    assert longest["Waiting(Us)"] > 0.99 * longest["Total(Us)"]


def test_gloo_names_neither_groups_nor_peers(shared):
    run = match_run(jobs.loaded(shared / "cases/cpu-jobs/pipeline-bubble"))
    assert run.matches["call"].nunique() == len(run.calls)
    assert run.members["stage"].tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert sorted(run.call_groups["label"]) == ["dp"] * 4 + ["pp"] * 2
    sends = run.calls.query("member == 2 and step == 2 and operation == @jobs.Operation.SEND")
    assert sends["peer_rank"].tolist() == [4, 4, 4, 0, 4, 0, 0, 0]


def test_a_single_card_waits_for_nobody(shared):
    run = match_run(jobs.loaded(shared / "samples/single-card"))
    assert run.breakdown["waiting"].tolist() == [0] * 5
