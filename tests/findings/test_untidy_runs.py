"""Runs with gaps, blanks and odd shapes."""

import dataclasses
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.lockstep import Lockstep, Trouble
from benchmarks.tables import RunBuilder
from mstxan.analysis.findings.diagnosis import diagnose
from mstxan.model.run import LAYERS
from mstxan.model.training import Training
from tests.findings.support import as_vendor_csv, found, limits, rows

pytestmark = pytest.mark.filterwarnings("error")
CARD = Trouble("slow_device", (5,))
SLOW = Lockstep().but(CARD)
FOUND = [("slow_device", [5])]


@pytest.mark.parametrize(
    ("ranks", "steps", "limit", "verdict"),
    [(1, 10, "one_rank", "unjudged"), (2, 1, "one_step_few", "tentative"), (8, 2, "two_steps", "tentative")],
)
def test_too_little_data_is_said(ranks, steps, limit, verdict):
    run = Lockstep(ranks=ranks, steps=steps).run()
    assert (found(run), limits(run)) == ([], [limit])
    assert diagnose(run).verdict.key.endswith(verdict)


def test_one_step_is_enough_for_a_gross_fault_among_many():
    run = Lockstep(steps=1).but(Trouble("slow_device", (5,), 0.6)).run()
    assert (found(run), limits(run)) == (FOUND, ["one_step"])


def test_a_rank_with_blanks_is_not_taken_for_fast():
    run = Lockstep(ranks=2).run()
    run.totals.loc[rows(run, "backward", [0]), "device"] = np.nan
    assert (found(run), limits(run)) == ([], ["ranks"])
    activity = diagnose(run).activity
    assert activity["work"].isna().tolist() == (activity["member"] == 0).tolist()


def test_scattered_blanks_cut_steps_and_spans_outside_steps():
    run = SLOW.run()
    run.totals.loc[run.totals.index % 37 == 0, "device"] = np.nan
    run.totals.loc[rows(run, "backward", [0, 1, 2], [9]), list(LAYERS)] /= 10
    run.steps["cut"] = (run.steps["member"] < 3) & (run.steps["step"] == 109)
    run.totals = pd.concat(
        [run.totals, run.totals[rows(run, "forward", [7], [0])].assign(step=-1, device=9e9)]
    )
    assert found(run) == FOUND


def test_warm_up_is_left_out():
    run = Lockstep().run()
    first = run.totals["step"] == 100
    run.totals.loc[first, list(LAYERS)] *= (2 + run.totals["member"][first].to_numpy() % 3)[:, None]
    assert (found(run), limits(run)) == ([], ["warm_up"])


@pytest.mark.parametrize("shift", [1, 50])
def test_step_numbers_that_disagree(shift):
    run = SLOW.run()
    for table in (run.totals, run.steps):
        table["step"] += shift * (table["member"] % 4)
    assert found(run) == FOUND


def test_a_rank_with_step_numbers_of_its_own():
    run = SLOW.run()
    for table in (run.totals, run.steps):
        table["step"] += 500 * (table["member"] == 5)
    assert (found(run), limits(run)) == (FOUND, ["renumbered"])


def test_roles_are_judged_apart_and_share_the_step():
    slow, healthy = SLOW.run(), Lockstep().run()
    healthy.totals[list(LAYERS)] *= 3
    healthy.steps["duration"] *= 3
    shift = {"member": len(slow.members), "marker": len(slow.markers)}

    def both(name, **changes):
        first, second = getattr(slow, name), getattr(healthy, name)
        second = second.assign(**{k: second[k] + by for k, by in shift.items() if k in second}, **changes)
        return pd.concat([first.assign(**dict.fromkeys(changes, "actor")), second], ignore_index=True)

    tables = {name: both(name, role="ref") for name in ("members", "markers")}
    run = dataclasses.replace(slow, **tables, totals=both("totals"), steps=both("steps"))
    (finding,) = diagnose(run).findings
    assert (finding.role, finding.ranks) == ("actor", [5])
    assert 0.25 < finding.cost_percent / diagnose(slow).findings[0].cost_percent < 0.35


@pytest.mark.parametrize("dropped", ["forward", "backward", "HcclAllreduce[dp]", "iteration"])
def test_filtered_markers(dropped):
    run = SLOW.but(wrapped=True, layers=2).run()
    run.totals = run.totals[~rows(run, dropped)]
    assert found(run) == FOUND


@pytest.mark.parametrize("paths", [True, False])
def test_a_vendor_csv_with_an_outer_span(paths):
    job = SLOW.but(wrapped=True)
    run = as_vendor_csv(job.run())
    if not paths:
        run.markers["name"] = [name.rpartition("::")[2] for name in run.markers["name"]]
    diagnosis = diagnose(run)
    assert (found(run), diagnosis.slowdown) == (FOUND, None)
    assert diagnosis.findings[0].cost_percent == pytest.approx(job.cost_percent(CARD), abs=3)


def test_names_that_count_steps_are_one_marker():
    run = SLOW.run()
    numbered = pd.DataFrame(
        {"name": [f"batch {n}" for n in range(10)], "parent": -1, "domain": "", "role": ""}
    )
    run.totals.loc[rows(run, "backward"), "marker"] = run.totals["step"] - 100 + len(run.markers)
    run.markers = pd.concat([run.markers, numbered], ignore_index=True)
    assert [(finding.ranks, finding.marker) for finding in diagnose(run).findings] == [([5], "batch #")]


def test_work_and_wait_override():
    run = SLOW.but(waiting="marker").run()
    assert diagnose(run).waiting == ["grad_allreduce"]
    assert "backward" in diagnose(run, wait=re.compile("^back")).waiting
    assert diagnose(run, wait=re.compile("^back")).findings[0].marker == "forward"
    assert "grad_allreduce" not in diagnose(run, work=re.compile("allreduce")).waiting
    assert "--wait nothing matches no marker" in str(diagnose(run, wait=re.compile("nothing")).unjudged[0])


def test_work_wait_and_uncovered_add_up_to_the_step():
    run = SLOW.but(waiting="in_backward").run()
    diagnosis = diagnose(run)
    table = diagnosis.activity.merge(run.steps[["member", "step", "duration"]])
    np.testing.assert_allclose(
        table["work"] + table["wait"] + table["uncovered"], table["duration"], rtol=0.01
    )
    means = table.groupby("member")[["work", "wait"]].mean()
    assert means["work"].idxmax() == means["wait"].idxmin() == 5
    assert diagnosis.slowdown == pytest.approx(1.26, abs=0.06)


def random_run(seed):
    random = np.random.default_rng(seed)
    ranks, steps = random.choice([1, 2, 3, 4, 8, 12]), random.choice([1, 2, 3, 5, 9])
    builder = RunBuilder(ranks, np.arange(steps) - random.integers(2), 4)
    names = [
        "dataloader",
        "forward",
        "backward",
        "HcclAllreduce[dp]",
        "recv",
        "grad_sync",
        "a",
        "a::b",
        "甲",
        "",
    ]

    def values():
        time = random.choice([0, 1, 1e6, 1e8, 1e13]) * random.lognormal(
            0, random.choice([0, 0.02, 1]), (ranks, steps)
        )
        time *= 1 + (random.random((ranks, random.choice([1, steps]))) < 0.2) * random.choice([0, 1, 9])
        return np.where(random.random(time.shape) < random.choice([0, 0, 0, 0.2, 1]), np.nan, time.round())

    for _ in range(random.integers(1, 7)):
        times = {name: values() for name in (*LAYERS, "lag", "elements")}
        times |= dict.fromkeys(LAYERS, times["cann"]) if random.random() < 0.3 else {}
        parent = random.integers(-1, len(builder.markers)) if random.random() < 0.4 else -1
        domain, group = (
            random.choice(["default", "default", "communication"]),
            random.integers(-1, 2, (ranks, 1)),
        )
        builder.span(random.choice(names), parent, domain, calls=random.choice([1, 4]), group=group, **times)
    evidence = {name: values() for name in ("duration", "lead", "uncovered", "gc")}
    builder.step_times(cut=random.random((ranks, steps)) < random.choice([0, 0, 0.1, 1]), **evidence)
    stage = [-1, builder.rank // 2, builder.rank, random.integers(-1, 3, ranks)][random.integers(4)]
    run = builder.run(
        stage, [{}, {"tp": 2, "pp": 2}, {"world": 64}][random.integers(3)], {"dp": builder.rank % 2}
    )
    run.totals = run.totals[random.random(len(run.totals)) < random.choice([0, 0.5, 1, 1, 1, 1])]
    run.steps = run.steps[
        (run.steps["step"] >= 0) & (random.random(len(run.steps)) < random.choice([0, 0.7, 1, 1]))
    ]
    if random.random() < 0.3:
        log = run.steps[["member", "step"]].rename(columns={"member": "rank"})
        tokens = {
            name: random.choice([0, 100, 300, np.nan], len(log)) for name in ("real_tokens", "padded_tokens")
        }
        run.training = Training(log.assign(**tokens), pd.DataFrame())
    return run


@settings(max_examples=150)
@given(st.integers(0, 2**32))
def test_any_run_gets_a_well_formed_verdict(seed):
    run = random_run(seed)
    diagnosis = diagnose(run)
    assert all(diagnosis.verdict.translations().values())
    assert diagnosis.slowdown is None or 1 <= diagnosis.slowdown <= 100
    assert not diagnosis.activity.duplicated(["member", "step"]).any()
    for finding in diagnosis.findings:
        assert finding.ranks == sorted(set(finding.ranks)) != []
        assert 0 <= finding.cost_percent < 100
        assert 0 < finding.steps_affected <= finding.steps_judged
        assert not re.search(r"\b(nan|inf)\b", " ".join(finding.text.translations().values()))
        assert all(np.isfinite(series.y).all() for series in finding.chart.series)
