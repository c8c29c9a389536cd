"""Slow links, and waiting that no call records."""

import re
import sqlite3
from dataclasses import replace

import numpy as np
import pytest

from mstxan.simulate import Fault, Job, simulate
from tests.findings.lockstep import Meet, Work, analyzed, cells, found
from tests.findings.test_hidden_time import ALL_REDUCE
from tests.findings.test_host_or_device import clock_from
from tests.tx_files import line, tx_table, write_capture

JOB = Job(ranks=8, ranks_per_host=8, steps=6, pp=2, microbatches=2)


def edit_names(file, pattern, replacement):
    with sqlite3.connect(file) as database:
        database.create_function("edited", 1, lambda text: re.sub(pattern, replacement, text))
        database.execute("UPDATE STRING_IDS SET value = edited(value)")
    database.close()


def without_sizes(job, folder):
    for file in simulate(job).write(folder):
        edit_names(file, r'count(?=\\?")', "other")
    return analyzed(folder)


@pytest.mark.parametrize(("kind", "ranks"), [("slow_collective", [0, 1, 2, 3]), ("slow_link", [1, 5])])
def test_slow_transfer(judge_simulated, kind, ranks):
    summary = judge_simulated(JOB.with_fault(kind, 1))
    assert found(summary) == [("slow_collective", ranks)]
    assert summary["findings"][0]["cost_percent"] == pytest.approx(summary["truth"][0], abs=1)
    assert summary["findings"][0]["text"].startswith("Slow link") == (kind == "slow_link")


def test_a_slow_group_and_a_slow_link_are_two_findings(judge_simulated):
    summary = judge_simulated(JOB.with_fault("slow_collective", 1).with_fault("slow_link", 2, 0.15))
    assert found(summary) == [("slow_collective", [0, 1, 2, 3]), ("slow_collective", [2, 6])]


def test_the_only_group_that_crosses_hosts_may_be_slower(judge_simulated):
    assert found(judge_simulated(replace(JOB, ranks_per_host=6).with_fault("slow_collective", 5, 0.9))) == []


@pytest.mark.parametrize("place", ["before a marker", "at the step's end", "inside a marker"])
def test_a_barrier_that_left_no_record_is_free_to_shrink(judge, place):
    def job(pace):
        passes = [Meet("all_gather"), Work("forward", 100 * pace), Work("backward", 200 * pace)]
        barrier = Meet("", 1, inside="clip" if place == "inside a marker" else "")
        return (
            [*passes, barrier] if place == "at the step's end" else [*passes, barrier, Work("optimizer", 20)]
        )

    slow, healthy = judge(job(cells(1, 2, [2]))), judge(job(1))
    assert (found(slow), slow["rough"]) == ([("slow_rank", [2])], False)
    assert slow["findings"][0]["cost_percent"] == pytest.approx(
        100 * (1 - healthy["step"] / slow["step"]), abs=1
    )
    assert slow["slowdown"] > 1.6


@pytest.mark.parametrize("tp", [1, 2])
def test_buckets_that_overlap_backward_neither_hide_a_slow_card_nor_make_one(judge_simulated, tp):
    job = Job(ranks=8, steps=6, tp=tp, buckets=8, spread=0.04)
    assert found(judge_simulated(job)) == []
    summary = judge_simulated(job.with_fault("slow_device", 3))
    assert found(summary) == [("slow_device", [3])]
    assert summary["findings"][0]["cost_percent"] == pytest.approx(summary["truth"][0], abs=2)


def test_a_link_that_costs_nothing_is_not_named_beside_one_that_does(judge_simulated):
    summary = judge_simulated(JOB.with_fault("slow_link", 1).with_fault("slow_link", 2, 0.004))
    assert found(summary) == [("slow_collective", [1, 5])]


@pytest.mark.parametrize(
    ("kind", "size", "expected"),
    [
        ("slow_collective", 0.06, []),
        ("slow_collective", 0.3, [("slow_collective", [0, 1, 2, 3])]),
        ("late_peer", 0.6, [("late_peer", [1])]),
    ],
)
def test_without_sizes_only_a_large_difference_between_stages_counts(tmp_path, kind, size, expected):
    assert found(without_sizes(JOB.with_fault(kind, 1, size), tmp_path)) == expected


def test_a_hot_expert_does_not_hide_that_its_groups_buckets_overlap(judge_simulated):
    job = Job(ranks=8, steps=6, tp=2, microbatches=2, buckets=4, noise=0.005)
    assert found(judge_simulated(job.with_fault("load_imbalance", 4, 0.6))) == [("load_imbalance", [4])]


def test_very_uneven_data_does_not_hide_that_buckets_overlap(judge_simulated):
    summary = judge_simulated(Job(ranks=8, steps=8, buckets=4).with_fault("data_imbalance", size=0.6))
    (finding,) = summary["findings"]
    assert finding["cost_percent"] == pytest.approx(summary["truth"][0], abs=2)


def test_a_late_receiver_gets_the_message_that_was_sent_for_it(judge_simulated):
    job = Job(ranks=8, steps=8, pp=2, microbatches=4, experts=True, noise=0.002, clock_offset=0)
    summary = judge_simulated(job.with_fault("dataloader_stall", 6, 0.14))
    assert summary["replay_error_percent"] < 0.1
    assert summary["findings"][0]["cost_percent"] == pytest.approx(summary["truth"][0], abs=0.5)


def test_with_sizes_a_small_difference_between_stages_counts(judge_simulated):
    summary = judge_simulated(JOB.with_fault("slow_collective", 1, 0.06))
    assert found(summary) == [("slow_collective", [0, 1, 2, 3])]


def test_groups_of_one_stage_need_no_sizes(tmp_path):
    job = replace(JOB, pp=1, tp=2).with_fault("slow_collective", 1, 0.06)
    assert found(without_sizes(job, tmp_path)) == [("slow_collective", [1, 3, 5, 7])]


@pytest.mark.parametrize(
    ("job", "change"),
    [
        (Job(ranks=4, steps=4, microbatches=16, buckets=4), "Hccl"),
        (
            Job(ranks=4, steps=6, microbatches=2, buckets=4, noise=0.05).with_fault("load_imbalance"),
            "backward",
        ),
    ],
    ids=["every bucket is queued", "the ranks differ anyway"],
)
def test_earlier_micro_batches_show_the_work_that_hides_under_buckets(judge_simulated, job, change):
    summary = judge_simulated(
        replace(job, faults=(*job.faults, Fault("slow_collective", (0,), 0.02))), what_if=f"{change}=0.3"
    )
    rerun = summary["simulation"].what_if(change, 0.3).step_times.mean() / 1000
    assert summary["what_if"][0]["step_time_us"] == pytest.approx(rerun, rel=0.005)


def test_late_input_makes_the_work_under_buckets_no_longer(judge_simulated):
    summary = judge_simulated(Job(ranks=4, steps=6, buckets=4).with_fault("dataloader_stall", 3, 0.6))
    assert found(summary) == [("dataloader_stall", [3])]


def test_links_need_no_sizes(tmp_path):
    job = replace(JOB, pp=4, microbatches=12).with_fault("slow_link", 3, 0.055)
    assert found(without_sizes(job, tmp_path)) == [("slow_collective", [3, 5])]


def test_without_sizes_or_labels_groups_that_make_more_calls_are_of_another_use(tmp_path):
    job = Job(ranks=4, tp=2, steps=6, microbatches=8, group_info=False, distributed_args=False)
    assert found(without_sizes(job, tmp_path)) == []


def test_a_send_is_not_queued_behind_a_bucket_that_happens_to_end_as_it_starts(judge_simulated):
    job = Job(ranks=16, steps=6, pp=8, microbatches=16, layers=0, work=200e6, noise=0.02, buckets=4)
    summary = judge_simulated(job, what_if=["HcclAllreduce=1.5"])
    rerun = summary["simulation"].what_if("HcclAllreduce", 1.5)
    assert summary["what_if"][0]["step_time_us"] == pytest.approx(rerun.step_times.mean() / 1000, rel=0.01)


def test_a_group_whose_messages_are_larger_may_take_longer(tmp_path):
    for file in simulate(JOB.with_fault("slow_collective", 1)).write(tmp_path)[:4]:
        edit_names(file, r'(count\\?": ?\\?"?\d+)', r"\g<1>0")
    assert found(analyzed(tmp_path)) == []


def test_calls_of_one_size_are_compared_however_many_a_group_makes(tmp_path):
    for rank in range(4):
        count, length = (4, 10) if rank < 2 else (2, 40)
        lines = []
        for step in range(6):
            ns = clock_from(1 + 200 * step)
            lines += [line(f"step {step}", *ns(0, 200), thread=4077), line("forward", *ns(1, 9), ns(2, 100))]
            for start in 101 + length * np.arange(count):
                call = ALL_REDUCE.replace("name_1", f"name_{rank // 2}")
                lines.append(line(call, *ns(10, 10), ns(start, start + length), domain="communication"))
        write_capture(tmp_path, tx_table(lines), rank=rank)
    assert found(analyzed(tmp_path)) == [("slow_collective", [2, 3])]
