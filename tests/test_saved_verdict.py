"""An output folder gives its own verdict back, unless its tables or the question have changed."""

import json
import shutil

import pytest

import mstxan
from tests.findings.lockstep import Meet, cells, found, training, write_job
from tests.support import read_csv

VERDICT_KEYS = ["verdict", "findings", "bottlenecks", "slowdown", "unjudged", "rough"]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verdict")
    phases = training(forward=cells(100, 900, ranks=[1], steps=[4]), meet=Meet(transfer=80))
    write_job(folder / "captures", phases)
    analysis = mstxan.analyze(folder / "captures", jobs=1)
    analysis.write(folder / "out")
    return folder / "out", analysis.summary


@pytest.fixture
def copy(first, tmp_path):
    return shutil.copytree(first[0], tmp_path / "copy")


def test_the_verdict_survives_reopening_twice_and_in_chinese(first, tmp_path):
    out, summary = first
    assert found(summary) == [("stall", [1])]
    mstxan.analyze(out).write(tmp_path / "second", lang="zh")
    assert "step 耗时" in json.loads((tmp_path / "second" / "summary.json").read_bytes())["verdict"]
    again = mstxan.analyze(tmp_path / "second").summary
    assert [again[key] for key in VERDICT_KEYS] == [summary[key] for key in VERDICT_KEYS]


def test_its_finding_counts_against_a_capture(first, tmp_path):
    write_job(tmp_path, training(meet=Meet(transfer=80)))
    findings = mstxan.compare(tmp_path, first[0], jobs=1).summary["findings"]
    assert [(each["status"], each["kind"]) for each in findings] == [("came", "stall")]


@pytest.mark.parametrize("options", [{"ranks": "2-5"}, {"steps": "5-9"}, {"wait": "forward"}, {"pp": 2}])
def test_another_question_is_judged_from_the_totals(first, options):
    summary = mstxan.analyze(first[0], **options).summary
    assert summary["rough"]
    assert any("judged anew" in note for note in summary["notes"])


def test_edited_tables_are_judged_anew(copy):
    steps = read_csv(copy / "steps.csv")
    steps[steps["StepId"] != 4].to_csv(copy / "steps.csv", index=False)
    summary = mstxan.analyze(copy).summary
    assert summary["rough"]
    assert any("have changed" in note for note in summary["notes"])


@pytest.mark.parametrize("damage", [lambda text: text[:500], lambda text: text.replace('"zh"', '"fr"')])
def test_a_damaged_verdict_costs_only_itself(copy, damage):
    path = copy / "diagnosis.json"
    path.write_text(damage(path.read_text("utf-8")), "utf-8")
    summary = mstxan.analyze(copy).summary
    assert summary["rough"]
    assert any("diagnosis.json is damaged" in note for note in summary["notes"])


def test_communication_is_not_called_transfer_when_the_jobs_size_is_unknown(first, tmp_path):
    assert "all members have arrived" in json.dumps(first[1]["bottlenecks"])
    for path in sorted(first[0].with_name("captures").iterdir())[:2]:
        trace = json.loads(path.read_bytes())
        del trace["distributedInfo"]["world_size"]
        (tmp_path / path.name).write_text(json.dumps(trace))
    bottlenecks = mstxan.analyze(tmp_path, jobs=1).summary["bottlenecks"]
    (communication,) = (each["text"] for each in bottlenecks if each["kind"] == "communication")
    assert "all members have arrived" not in communication
    assert "ranks that were not captured" in communication
