"""What earlier releases saved still opens, whole.

Each folder of `releases/` has the output for a simulated job with a slow card, and the monitor's logs of the
CPU example. Never regenerate one.
"""

import pandas as pd
import pytest

import mstxan
from tests.captures import simple
from tests.support import ROOT, read_csv, read_summary

pytestmark = pytest.mark.parametrize(
    "release", sorted((ROOT / "tests/releases").iterdir()), ids=lambda path: path.name
)


def assert_same_cells(new, old):
    saved = read_csv(old)
    pd.testing.assert_frame_equal(read_csv(new)[saved.columns], saved, check_exact=True)


def test_an_output_folder_opens_whole(release, analyze):
    output, saved = analyze(release / "output", "--strict"), read_summary(release / "output")
    files = list((release / "output").glob("*.csv"))
    assert len(files) >= 6
    for file in files:
        assert_same_cells(output.folder / file.name, file)
    for key in ("ranks", "steps", "hosts", "layout", "simulated", "settings"):
        assert output.summary[key] == saved[key]
    assert [(f["kind"], f["ranks"]) for f in output.summary["findings"]] == [("slow_device", [2])]


def test_an_output_folder_compares(release):
    assert mstxan.compare(release / "output", release / "output", fail_above=5).gate == "pass"


def test_monitor_logs_open_whole(release, prof, analyze):
    simple().write(prof)
    output = analyze(prof, "--trainer-log", release / "monitor", "--strict")
    assert_same_cells(output.folder / "training.csv", release / "output/training.csv")
