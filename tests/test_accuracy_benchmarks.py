"""The accuracy benchmarks plant what they say, and cannot mark a wrong verdict right."""

import numpy as np
import pytest

from benchmarks.real_jobs.cases import WARM_UP_STEPS, draw_cases
from benchmarks.real_jobs.schedule import Schedule
from benchmarks.trials import INPUTS, draw_kinds, draw_trial
from benchmarks.verdicts import Cause, Totals, mark

SLOW_RANK = Cause("slow_rank", [2], 20.0)
UNEVEN_DATA = Cause("data_imbalance", None, 10.0)


def finding(kind, ranks, cost=21.0):
    return {"kind": kind, "ranks": ranks, "cost_percent": cost}


@pytest.mark.parametrize(
    ("causes", "findings", "right"),
    [
        ([], [], True),
        ([], [finding("slow_rank", [2])], False),
        ([SLOW_RANK], [finding("slow_rank", [2])], True),
        ([SLOW_RANK], [finding("slow_rank", [2, 3])], False),
        ([SLOW_RANK], [finding("slow_device", [2])], False),
        ([SLOW_RANK], [finding("slow_rank", [2]), finding("stall", [1])], False),
        ([SLOW_RANK, UNEVEN_DATA], [finding("slow_rank", [2])], False),
        ([SLOW_RANK, UNEVEN_DATA], [finding("data_imbalance", [0, 1]), finding("slow_rank", [2])], True),
    ],
)
def test_only_exactly_the_planted_causes_are_right(causes, findings, right):
    assert mark(causes, findings).right == right


def test_totals_keep_healthy_jobs_and_unpriced_findings_apart():
    marks = [mark([SLOW_RANK], [finding("slow_rank", [2], cost)]) for cost in (19.0, 29.0, None)]
    totals = Totals([*marks, mark([SLOW_RANK], []), mark([], []), mark([], [finding("stall", [0])])])
    assert (totals.right_percent, totals.false_alarm_percent) == (75, 50)
    assert (totals.median_error, totals.worst_error, totals.unpriced) == (5, 9, 1)


@pytest.mark.parametrize("seed", range(3))
def test_a_real_jobs_imbalances_keep_its_total_work(seed):
    def work(case):
        schedule = Schedule(case)
        return (schedule.dense + schedule.experts)[:, WARM_UP_STEPS:]

    alone = [case for case in draw_cases(seed) if len(case.plants) == 1]
    imbalanced = [case for case in alone if str(case.plants[0].kind).endswith("imbalance")]
    assert len({case.plants[0].kind for case in imbalanced}) == 3
    for case in imbalanced:
        faulty, healthy = work(case), work(case.only())
        assert faulty.sum() == pytest.approx(healthy.sum(), rel=0.01)
        assert not np.allclose(faulty, healthy, rtol=0.1, atol=0)


@pytest.mark.parametrize("form", INPUTS)
def test_a_seed_reproduces_its_simulated_trial(form):
    seed = next(seed for seed in range(99) if draw_kinds(form, seed))
    first, again = draw_trial(form, seed), draw_trial(form, seed)
    assert (first.simulation.job, first.causes) == (again.simulation.job, again.causes)
    assert [fault.kind for fault in first.simulation.job.faults] == draw_kinds(form, seed)
    assert all(cause.cost_percent > 1 for cause in first.causes)
