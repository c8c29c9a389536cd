"""What each release saved still opens, whole. Never regenerate a folder of `releases/`.

Each has the output for a simulated job with a slow card on rank 2. `format-1` is from release 0.1.0, and also
has the monitor's logs of the CPU example. Their keys have not changed since, so later folders have none.
"""

import pandas as pd
import pytest

import mstxan
from tests.captures import simple
from tests.support import ROOT, read_csv, read_summary

FIRST = ROOT / "tests/releases/format-1"
RELEASES = {"0.1.0": FIRST, "0.2.0": ROOT / "tests/releases/0.2.0"}
SAVED_TABLES = {"0.1.0": 6, "0.2.0": 9}

each_release = pytest.mark.parametrize("version", RELEASES)


def output_of(version):
    return RELEASES[version] / "output"


def assert_same_cells(new, old):
    saved = read_csv(old)
    assert len(saved), old.name
    pd.testing.assert_frame_equal(read_csv(new)[saved.columns], saved, check_exact=True, obj=old.name)


def test_this_release_has_its_folder():
    assert read_summary(output_of(mstxan.__version__))["version"] == mstxan.__version__


@each_release
def test_an_output_folder_opens_whole(version, analyze):
    output, saved = analyze(output_of(version), "--strict"), read_summary(output_of(version))
    files = list(output_of(version).glob("*.csv"))
    assert len(files) == SAVED_TABLES[version]
    for file in files:
        assert_same_cells(output.folder / file.name, file)

    assert saved.keys() <= output.summary.keys()
    for key in ("format", "ranks", "steps", "hosts", "simulated", "settings"):
        assert output.summary[key] == saved[key]
    assert saved["layout"].items() <= output.summary["layout"].items()
    (finding,) = output.summary["findings"]
    assert (finding["kind"], finding["ranks"]) == ("slow_device", [2])
    assert saved["findings"][0].keys() <= finding.keys()


@each_release
def test_an_output_folder_compares(version):
    result = mstxan.compare(output_of(version), output_of(version), fail_above=5)
    assert result.gate == "pass"
    # In a file, an apostrophe keeps a spreadsheet from taking a name for a formula.
    saved_names = read_csv(output_of(version) / "mark_stats.csv")["Name"].str.removeprefix("'")
    assert set(result.markers["Name"]) == set(saved_names)


def test_saved_operators_and_parts_reach_a_comparison():
    saved = output_of("0.2.0")
    result = mstxan.compare(saved, saved)
    assert set(result.operators["Operator"]) == set(read_csv(saved / "operators.csv")["Operator"])
    assert result.breakdown["Base(Us)"].sum() == pytest.approx(read_summary(saved)["step_time_us"], rel=0.01)


def test_the_folders_of_all_releases_make_a_trend():
    history = mstxan.trend([output_of(version) for version in RELEASES], jobs=1)
    assert history.problems == []
    saved_times = [read_summary(output_of(version))["step_time_us"] for version in RELEASES]
    assert history.runs["StepTime(Us)"].tolist() == pytest.approx(saved_times, rel=0.01)


def test_monitor_logs_open_whole(prof, analyze):
    simple().write(prof)
    output = analyze(prof, "--trainer-log", FIRST / "monitor", "--strict")
    assert_same_cells(output.folder / "training.csv", FIRST / "output/training.csv")
