"""Each cause, on jobs in which ranks wait for each other."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from benchmarks.lockstep import NAMES, WAITING, Lockstep, Trouble
from mstxan.analysis.findings.diagnosis import diagnose
from mstxan.model.training import Training
from tests.findings.support import as_vendor_csv, found, limits, rows, without_layout

JOB = Lockstep()
CARD = Trouble("slow_device", (5,))
NODE1 = list(range(8, 16))


@pytest.mark.parametrize("names", NAMES)
@pytest.mark.parametrize("waiting", WAITING)
def test_a_slow_card_is_found_and_costed_whatever_hides_the_waiting(waiting, names):
    job = JOB.but(CARD, waiting=waiting, names=names)
    (finding,) = diagnose(job.run()).findings
    assert (finding.kind, finding.ranks, finding.hosts, finding.devices) == (
        "slow_device",
        [5],
        ["node0"],
        [5],
    )
    assert finding.cost_percent == pytest.approx(job.cost_percent(CARD), abs=3)
    assert finding.steps_affected == finding.steps_judged == 10
    assert found(JOB.but(waiting=waiting, names=names).run()) == []


@pytest.mark.parametrize("waiting", WAITING)
@pytest.mark.parametrize("names", ["plain", "meaningless"])
def test_partners_and_neighbours_are_not_blamed(waiting, names):
    job = JOB.but(CARD, ranks=32, tp=4, pp=2, waiting=waiting, names=names, wrapped=True, layers=3)
    assert found(job.run()) == [("slow_device", [5])]


def test_the_other_pipeline_is_not_blamed_for_waiting_in_backward():
    assert found(JOB.but(CARD, ranks=8, pp=4, waiting="in_backward").run()) == [("slow_device", [5])]


@pytest.mark.parametrize("convert", [lambda run: run, as_vendor_csv], ids=["database", "csv"])
@pytest.mark.parametrize("host", ["ahead", "blocking"])
@pytest.mark.parametrize(("kind", "ranks"), [("slow_device", [5]), ("slow_host", [5]), ("slow_host", NODE1)])
def test_host_and_device_are_told_apart(kind, ranks, host, convert):
    assert found(convert(JOB.but(Trouble(kind, tuple(ranks)), host=host).run())) == [(kind, ranks)]


def test_a_host_blocked_by_a_full_queue_is_not_slow():
    run = JOB.but(CARD).run()
    blocked = rows(run, "forward", [5]) | rows(run, "backward", [5])
    for layer in ("framework", "cann"):
        run.totals.loc[blocked, layer] = run.totals["device"]
    run.totals.loc[blocked, "lag"] = 40e6
    assert found(run) == [("slow_device", [5])]


@pytest.mark.parametrize("waiting", ["marker", "in_backward"])
def test_half_of_the_ranks_slow_roll_up_to_their_host(waiting):
    job = JOB.but(Trouble("slow_device", tuple(NODE1)), names="meaningless", waiting=waiting)
    (finding,) = diagnose(job.run()).findings
    assert (finding.kind, finding.ranks, finding.hosts) == ("slow_device", NODE1, ["node1"])
    assert "all of host node1" in str(finding.title)


def test_host_only_markers_cannot_say_where():
    assert found(JOB.but(CARD, host="host_only").run()) == [("slow_rank", [5])]


@pytest.mark.parametrize("names", ["plain", "meaningless"])
@pytest.mark.parametrize("rank", [0, 1])
def test_two_noisy_ranks_with_a_large_gap(rank, names):
    job = Lockstep(
        ranks=2, steps=8, noise=0.1, host="host_only", waiting="in_backward", names=names, seed=rank
    )
    assert found(job.but(Trouble("slow_rank", (rank,), 1.0)).run()) == [("slow_rank", [rank])]
    assert found(job.run()) == []


def test_a_card_that_slows_down_part_way():
    (finding,) = diagnose(JOB.but(Trouble("slow_device", (5,), 0.4, (6, 7, 8, 9))).run()).findings
    assert (finding.kind, finding.ranks, finding.steps_affected) == ("slow_device", [5], 4)


def test_a_rank_with_less_work_blames_nobody():
    assert (
        found(JOB.but(Trouble("slow_device", (5,), -0.3), names="meaningless", waiting="marker").run()) == []
    )


@pytest.mark.parametrize("steps", [None, (1, 4, 8)], ids=["always", "sometimes"])
@pytest.mark.parametrize("marked", [True, False], ids=["span", "gap"])
@pytest.mark.parametrize("host", ["ahead", "host_only"])
def test_late_input(host, marked, steps):
    stall = Trouble("dataloader_stall", (2, 3), 0.4, steps)
    job = JOB.but(stall, names="chinese", waiting="marker", host=host, loader_marked=marked)
    (finding,) = diagnose(job.run()).findings
    assert (finding.kind, finding.ranks, finding.marker) == (stall.kind, [2, 3], "准备" if marked else None)
    assert finding.cost_percent == pytest.approx(job.cost_percent(stall), abs=2)


def test_late_input_that_queued_work_hides_costs_nothing():
    run = JOB.run()
    run.totals.loc[rows(run, "dataloader", [3]), ["framework", "cann"]] += 30e6
    run.totals.loc[rows(run, "forward"), "lag"] += 50e6
    assert found(run) == []


@pytest.mark.parametrize("waiting", ["collective", "in_backward", "unmarked"])
@pytest.mark.parametrize("records", [True, False])
def test_pauses_and_uneven_data_are_told_apart(records, waiting):
    job = JOB.but(Trouble("gc_pause"), gc_records=records, waiting=waiting)
    assert found(job.run()) == [("gc_pause", job.paused_ranks())]
    assert [kind for kind, _ in found(JOB.but(Trouble("data_imbalance"), waiting=waiting).run())] == [
        "data_imbalance"
    ]


def test_collecting_on_all_ranks_at_once_is_no_finding():
    run = JOB.run()
    run.steps["gc"] = np.where(run.steps["step"] % 3 == 0, 80e6, 0)
    assert found(run) == []


def test_one_spike_is_only_remarked_on():
    run = JOB.run()
    run.totals.loc[rows(run, "forward", [3], [4]), ["framework", "cann", "device"]] += 80e6
    assert (found(run), limits(run)) == ([], ["one_off"])


def test_token_counts_tell_more_data_from_a_slow_card():
    run = JOB.but(CARD).run()
    log = run.steps[["member", "step"]].rename(columns={"member": "rank"})

    def with_tokens(tokens):
        training = Training(log.assign(real_tokens=tokens, padded_tokens=np.nan), pd.DataFrame())
        return dataclasses.replace(run, training=training)

    assert found(with_tokens(np.where(log["rank"] == 5, 1300.0, 1000.0))) == [("data_imbalance", [5])]
    assert found(with_tokens(1000.0)) == [("slow_device", [5])]


@pytest.mark.parametrize("source", ["totals", "groups", "layout"])
def test_a_slow_group(source):
    group = [1, 5, 9, 13]
    run = JOB.but(Trouble("slow_collective", tuple(group), 0.05), tp=4).run()
    if source != "totals":
        run.totals["group"] = -1
    if source != "groups":
        run.groups = run.groups[:0]
    assert found(run) == [("slow_collective", group)]


@pytest.mark.parametrize("size", [1, 2, 8])
def test_a_heavy_stage_of_any_size(size):
    ranks = list(range(2 * size, 3 * size))
    job = JOB.but(ranks=4 * size, pp=4, spread=0.02)
    assert found(job.but(Trouble("stage_imbalance", tuple(ranks))).run()) == [("stage_imbalance", ranks)]
    assert found(job.run()) == []


def test_a_slow_host_that_is_a_whole_stage():
    assert found(JOB.but(Trouble("slow_host", tuple(NODE1)), ranks=32, pp=4).run()) == [("slow_host", NODE1)]


def test_stages_are_inferred_from_their_markers():
    last = list(range(12, 16))
    run = without_layout(JOB.but(Trouble("stage_imbalance", tuple(last)), pp=4).run())
    assert (found(run), limits(run)) == ([("stage_imbalance", last)], ["inferred"])


@pytest.mark.parametrize("names", ["plain", "meaningless"])
@pytest.mark.parametrize(
    "troubles",
    [
        (Trouble("stage_imbalance", tuple(range(24, 32))), Trouble("slow_device", (27,))),
        (Trouble("slow_host", tuple(NODE1), 0.5), CARD, Trouble("dataloader_stall", (20,))),
        (CARD, Trouble("gc_pause"), Trouble("data_imbalance", size=0.15)),
    ],
    ids=["card in stage", "host, card and input", "card, pauses and data"],
)
def test_several_causes_at_once(troubles, names):
    job = JOB.but(
        *troubles, ranks=32, steps=20, pp=4 if len(troubles) == 2 else 1, names=names, waiting="marker"
    )
    diagnosis = diagnose(job.run())
    ranks = {finding.kind: tuple(finding.ranks) for finding in diagnosis.findings}
    assert len(diagnosis.findings) == len(troubles)
    assert all(ranks[trouble.kind] == (trouble.ranks or ranks[trouble.kind]) for trouble in troubles)
    costs = [finding.cost_percent for finding in diagnosis.findings]
    assert costs == sorted(costs, reverse=True)


def test_a_rank_that_is_late_outside_every_marker():
    run = JOB.but(CARD).run()
    run.totals = run.totals[rows(run, "HcclAllreduce[dp]")]
    assert found(run) == [("slow_rank", [5])]


@pytest.mark.parametrize(("ranks", "steps"), [(1024, 5), (10_000, 5)])
def test_large_jobs(ranks, steps):
    job = Lockstep(ranks=ranks, steps=steps, noise=0.03)
    assert found(job.run()) == []
    (finding,) = diagnose(job.but(CARD).run()).findings
    assert finding.ranks == [5]
    assert sum(len(series.x) for series in finding.chart.series) < 500
