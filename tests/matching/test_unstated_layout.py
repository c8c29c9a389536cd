"""Captures that list no groups and state no parallel sizes, as older ones do."""

from dataclasses import replace

import pytest

import mstxan
from mstxan.simulate import Job, simulate
from tests.findings.lockstep import found
from tests.matching.test_waiting import write_rank

BARE = Job(ranks=8, steps=6, microbatches=4, group_info=False, distributed_args=False)


def analyzed(folder, job, absent=()):
    simulate(job).write(folder, ranks=[rank for rank in range(job.ranks) if rank not in absent])
    return mstxan.analyze(folder, jobs=1)


def stages(analysis):
    return analysis.steps.groupby("Rank")["Stage"].first().fillna(-1).tolist()


def test_two_stages_that_meet_in_batches_are_no_slow_cards(prof):
    job = replace(BARE, pp=2, batched_sends=True).with_fault("stage_imbalance", 4)
    assert found(analyzed(prof, job).summary) == [("stage_imbalance", [4, 5, 6, 7])]


@pytest.mark.parametrize("starts", [(10, 20, 30), (7, 17, 27), (7, 20, 30), (10, 23, 30)])
def test_two_ranks_of_a_ring_are_no_pipeline(prof, starts):
    """The second rank is on time, always early, early at first, or late once."""
    for rank, own in enumerate([(10, 20, 30), starts]):
        calls = [("HcclBatchSendRecv", "cp0", start, 10 * turn + 14) for turn, start in enumerate(own)]
        write_rank(prof, rank, calls)
    assert stages(mstxan.analyze(prof, jobs=1)) == [-1, -1]


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("pp", [2, 4])
def test_an_absent_rank_is_placed_in_its_groups(prof, pp, batched):
    job = replace(BARE, pp=pp, batched_sends=batched).with_fault("late_peer", 2, 0.4)
    analysis = analyzed(prof, job)
    assert stages(analysis) == [rank // (8 // pp) for rank in range(8) if rank != 2]
    assert found(analysis.summary) == [("late_peer", [2])]


def test_a_group_that_fits_two_cuts_of_the_job_takes_that_of_its_siblings(prof):
    """Ranks 1 and 3 could be a whole group of two."""
    table = analyzed(prof, replace(BARE, ranks=12, tp=2, pp=2), absent=[5]).collectives
    assert "1,3,5" in set(table["Ranks"].str.replace(" ", ""))


@pytest.mark.parametrize(("captured", "known"), [((0, 1, 4, 5, 6, 7), 3), ((0, 1, 6, 7), 0)])
def test_a_group_stays_unknown_if_two_cuts_are_in_use_or_half_of_the_job_is_absent(prof, captured, known):
    for rank in captured:
        calls = [("HcclAllreduce", f"tp{rank // 2}", 10, 20), ("HcclAllGather", f"ep{rank // 4}", 30, 40)]
        write_rank(prof, rank, calls)
    assert mstxan.analyze(prof, jobs=1).collectives["Ranks"].fillna("").ne("").sum() == known
