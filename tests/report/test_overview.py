"""The verdict's colour and labels, and what the replay adds to the Overview."""

import json
import re

import pytest

import mstxan
from mstxan.simulate import Job, simulate
from tests.browser import table_rows, visit

HEALTHY = Job(ranks=8, steps=6)


def page_data(report):
    return json.loads(re.search(r'id="data">(.*?)</script>', report.read_text("utf-8"), re.S)[1])


@pytest.mark.parametrize(
    ("job", "ranks", "tone"),
    [
        pytest.param(HEALTHY, range(8), "good", id="healthy"),
        pytest.param(HEALTHY, range(7), "info", id="a rank is missing"),
        pytest.param(Job(ranks=1, steps=6), range(1), "info", id="nothing to compare"),
        pytest.param(
            Job(ranks=8, steps=6, pp=4, microbatches=2), range(8), "warning", id="a bottleneck alone"
        ),
    ],
)
def test_only_a_whole_and_healthy_job_is_green(prof, tmp_path, job, ranks, tone):
    simulate(job).write(prof, ranks=ranks)
    analysis = mstxan.analyze(prof, jobs=1)
    assert analysis.findings == []
    assert page_data(analysis.write(tmp_path / "out"))["tone"] == tone


def test_causes_are_ranked_together_and_the_replay_is_shown(open_page, prof, tmp_path):
    simulate(Job(ranks=8, steps=6, pp=4, microbatches=2).with_fault("slow_device", rank=5)).write(prof)
    analysis = mstxan.analyze(prof, what_if="backward=0.5", jobs=1)
    summary = analysis.summary
    page = open_page(analysis.write(tmp_path / "out"))
    costs = {cause["kind"]: cause["percent"] for cause in summary["bottlenecks"]}
    costs |= {cause["kind"]: cause["cost_percent"] for cause in summary["findings"]}
    shown = page.locator("[data-kind]").evaluate_all("cards => cards.map(card => card.dataset.kind)")
    assert sorted(shown) == sorted(costs)
    assert costs["bubble"] > costs["slow_device"]
    assert shown[:2] == ["bubble", "slow_device"]

    [(change, _, saving)] = table_rows(page, "what-ifs")
    assert change == "backward=0.5"
    assert float(saving.removesuffix("%")) == pytest.approx(summary["what_if"][0]["saving_percent"], abs=0.06)
    on_path = [float(row[3].removesuffix("%")) for row in table_rows(page, "costs")]
    assert sum(on_path) == pytest.approx(100, abs=1)
    assert page.locator(".verdict .badge").count() == 0

    on_card = re.search(r"Work takes ([\d.]+) ms", page.inner_text(".finding"))[1]
    work = table_rows(visit(page, "balance"), "ranks")[5][5]
    assert float(work.removesuffix(" ms")) == pytest.approx(float(on_card), abs=0.2)


def test_a_verdict_from_totals_is_labelled_rough(open_page, shared, tmp_path):
    page = open_page(mstxan.analyze(shared / "cases" / "exporter" / "verl-steps", jobs=1).write(tmp_path))
    assert page.inner_text(".verdict .badge") == "Rough estimate"
