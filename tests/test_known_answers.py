"""Captures that others wrote, with answers that others worked out."""

import pandas as pd
import pytest

from tests.captures import LAYER_COLUMNS
from tests.support import mstxan, read_csv

KEYS = ["Name", "Rank", "StepId"]
KNOWN = {
    "ddp-db": [(19753920, 15436890, 15467169, 102108100), (19785740, 16435110, 16456528, 98590190)],
    "ddp-db-2024": [(2886256, 2949720, 2919279, 38522184), (3994021, 3581815, 3556296, 28452345)],
}
# Framework, CANN and Device ns of `forward` and of `backward`, over all steps.
EXPORTED = {
    "db": [(15427155, 15427796, 20794592), (11712787, 11713850, 18000900)],
    "db-6.0.rc3": [(21036486, 21034781, 27112099), (9947177, 9947906, 18000900)],
    "text": [(24661435, 24661836, 24661836), (6551568, 6552269, 9334140)],
    "no-cpu": [(None, 23638065, 23638065), (None, 6404919, 9237638)],
}


@pytest.mark.parametrize("case", EXPORTED)
def test_captures_written_by_the_vendors_own_exporters(shared, analyze, case):
    output = analyze(shared / "cases/exporter" / case)
    totals_us = output.marks.groupby("Name")[LAYER_COLUMNS].sum(min_count=1)
    for name, expected in zip(("forward", "backward"), EXPORTED[case], strict=True):
        totals_ns = tuple(None if pd.isna(total) else round(total * 1000) for total in totals_us.loc[name])
        assert totals_ns == expected
    assert output.summary["steps"] == [2, 3, 4]
    assert output.problems == []


def test_every_cell_of_the_marked_job(shared, analyze):
    output = analyze(shared / "cases/marked/db")
    got = output.marks.set_index(KEYS)[LAYER_COLUMNS]
    # The collective's Framework time is its op's, which the reference allows but leaves blank.
    assert set(got.loc["HcclAllreduce", LAYER_COLUMNS[0]]) == {8}
    got.loc["HcclAllreduce", LAYER_COLUMNS[0]] = float("nan")
    pd.testing.assert_frame_equal(
        got, read_csv(shared / "cases/marked/expected.csv").set_index(KEYS), check_exact=True
    )
    assert output.problems == []
    assert output.marks.groupby("Name")["Calls"].max().to_dict()["layer"] == 4
    assert set(output.marks.query("Name == 'layer'")["Parent"]) == {"forward"}


@pytest.mark.parametrize("sample", KNOWN)
def test_real_databases_without_markers(shared, analyze, sample):
    output = analyze(shared / "samples" / sample)
    times = output.times("Name", "Rank")
    for rank, (*forward, communication) in enumerate(KNOWN[sample]):
        assert times["DistributedDataParallel.forward", rank] == tuple(forward)
        assert times["HcclAllreduce", rank][2] == communication
    assert set(output.marks["Name"]) == {
        "DistributedDataParallel.forward",
        "HcclAllreduce",
        "Optimizer.step#SGD.step",
        "Optimizer.zero_grad#SGD.zero_grad",
        "backward",
        "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__",
    }
    assert set(output.marks.query("Name == 'backward'")["Calls"]) == {1}
    assert "stand in" in output.notes
    assert "msprof_tx" in output.notes


def test_a_single_card_without_rank_or_annotations(shared, analyze):
    output = analyze(shared / "samples/single-card")
    assert output.summary["ranks"] == [0]
    assert len(output.summary["steps"]) == 5
    assert output.marks[LAYER_COLUMNS].notna().all().all()
    assert "numbered 0" in output.notes


@pytest.mark.parametrize("command", ["analyze", "check"])
def test_samples_with_nothing_to_time_are_explained(shared, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    assert "no markers, annotations" in mstxan(command, shared / "samples/verl-layout", status=2).stderr
    assert list(tmp_path.iterdir()) == []
