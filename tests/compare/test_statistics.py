"""Verdicts, intervals and the gate, on runs whose numbers are chosen."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mstxan import MstxanError, compare
from mstxan.analysis.comparison.inference import Contrast, judge
from mstxan.analysis.comparison.side import job_step_times
from mstxan.analysis.student import critical_value
from tests.compare.runs import JITTER, log_tokens, saved, verdicts

STEPS = 1000 * JITTER
WILD = 1000 * (1 + 20 * (JITTER - 1))
samples = st.lists(st.floats(1, 1e9), min_size=3, max_size=12).map(np.array)


@pytest.mark.parametrize(("freedom", "t"), [(1, 12.706), (2, 4.303), (3, 3.182), (18, 2.101), (120, 1.980)])
def test_critical_values_match_the_printed_table(freedom, t):
    assert critical_value(0.05, freedom) == pytest.approx(t, abs=5e-4)


def test_the_interval_covers_the_truth_as_often_as_it_claims():
    random = np.random.default_rng(0)
    bounds = [Contrast(random.normal(100, 3, 10), random.normal(120, 9, 6)).bounds() for _ in range(2000)]
    assert np.mean([low < 20 < high for low, high in bounds]) == pytest.approx(0.95, abs=0.015)


def test_many_noisy_markers_rarely_give_any_false_verdict():
    random = np.random.default_rng(0)
    families = [judge([Contrast(*random.normal(100, 15, (2, 10))) for _ in range(60)], 3) for _ in range(100)]
    assert sum(any(change.verdict != "inconclusive" for change in family) for family in families) <= 8


@given(samples, samples)
def test_swapping_the_runs_never_keeps_a_direction(base, new):
    (forward,), (backward,) = judge([Contrast(base, new)], 3), judge([Contrast(new, base)], 3)
    assert forward.low - 1e-6 <= forward.percent <= forward.high * (1 + 1e-9) + 1e-6
    assert forward.verdict != backward.verdict or forward.verdict in ("same", "inconclusive")


@pytest.mark.parametrize(
    ("base", "new", "verdict", "gate"),
    [
        (STEPS, STEPS[::-1], "same", "pass"),
        (STEPS, STEPS * 1.01, "same", "pass"),
        (STEPS, STEPS * 1.04, "slower", "pass"),
        (STEPS, STEPS * 1.05, "slower", "unknown"),
        (STEPS, STEPS * 1.1, "slower", "fail"),
        (STEPS, STEPS[:4] * 0.5, "faster", "pass"),
        (WILD, WILD[::-1], "inconclusive", "unknown"),
        ([1000] * 5, [1000] * 5, "same", "pass"),
        ([1000] * 5, [1050] * 5, "slower", "pass"),
        ([1000] * 5, [1200] * 5, "slower", "fail"),
        (STEPS, [2000, 2001], "inconclusive", "unknown"),
        ([1000], [2000], "inconclusive", "unknown"),
    ],
)
def test_verdict_and_gate(tmp_path, base, new, verdict, gate):
    result = compare(saved(tmp_path / "a", base), saved(tmp_path / "b", new, first_step=70), fail_above=5)
    step_time = result.summary["step_time_us"]
    assert (step_time["verdict"], verdicts(result)["forward"], result.gate) == (verdict, verdict, gate)
    assert step_time["speedup"] == pytest.approx(np.mean(base) / np.mean(new), abs=1e-3)
    assert bool(result.summary["advice"]) == (verdict == "inconclusive")
    result.write(tmp_path / "out")


@pytest.mark.parametrize(
    ("new", "advice"),
    [
        (STEPS * 1.028, "The change is real, but too close to the minimum effect of 3%"),
        (
            [*STEPS[:5], 5000, *STEPS[6:]],
            "Step 6 of the new run took 5.00 ms; without it the change is +0.0%",
        ),
        (WILD, "The interval holds both no change and a change of 3%"),
    ],
)
def test_an_inconclusive_verdict_gives_its_true_reason(tmp_path, new, advice):
    summary = compare(saved(tmp_path / "a", STEPS), saved(tmp_path / "b", new)).summary
    assert summary["step_time_us"]["verdict"] == "inconclusive"
    assert summary["advice"][0].startswith(advice)


def test_a_noisy_run_against_itself_is_said_to_be_one_recording(tmp_path):
    result = compare(saved(tmp_path / "a", WILD), saved(tmp_path / "b", WILD))
    assert result.headline.startswith("Step time shows no change")
    assert "one recording" in result.summary["advice"][0]


def test_one_step_a_side_gives_the_difference_as_untested(tmp_path):
    result = compare(saved(tmp_path / "a", [1000]), saved(tmp_path / "b", [1300]))
    assert "+30.0%" in result.headline
    assert "untested" in result.headline
    assert result.summary["step_time_us"]["untested"]
    assert result.markers["Reason"].str.startswith("untested").all()


@given(st.lists(st.floats(0, 1e3), min_size=12, max_size=12))
def test_the_jobs_steps_add_up_to_its_slowest_ranks(times):
    by_rank = np.reshape(times, (3, 4))
    steps = job_step_times(by_rank, follows=np.ones(4, bool))
    assert steps.sum() == pytest.approx(by_rank.sum(axis=1).max(), abs=1e-6)
    assert (steps >= by_rank.min(axis=0) - 1e-6).all()
    assert job_step_times(by_rank, follows=np.zeros(4, bool)) == pytest.approx(by_rank.max(axis=0), abs=1e-6)


def test_more_ranks_do_not_narrow_the_interval(tmp_path):
    lows = [
        compare(*(saved(tmp_path / f"{side}{ranks}", WILD, ranks=ranks) for side in "ab")).markers[
            "ChangeLow(%)"
        ]
        for ranks in (1, 50)
    ]
    assert lows[0].tolist() == lows[1].tolist()


def test_the_minimum_effect_can_be_chosen(tmp_path):
    runs = saved(tmp_path / "a", STEPS), saved(tmp_path / "b", STEPS * 1.02)
    assert [verdicts(compare(*runs, min_effect=size))["forward"] for size in (1, 3)] == ["slower", "same"]
    for bad in ({"min_effect": 0}, {"fail_above": float("nan")}, {"fail_above": -1}):
        with pytest.raises(MstxanError, match="percentage"):
            compare(*runs, **bad)


def test_warm_up_is_left_out_but_a_later_spike_is_not(tmp_path):
    base = saved(tmp_path / "a", STEPS)
    warming = compare(base, saved(tmp_path / "b", [5000, *STEPS]), fail_above=5)
    assert (warming.gate, verdicts(warming)["forward"]) == ("pass", "same")
    assert any("step 1 as warm-up" in note for note in warming.summary["notes"])
    recurring = compare(base, saved(tmp_path / "c", [5000, *STEPS[:5], 5000, *STEPS[5:]]), fail_above=5)
    assert (recurring.gate, recurring.summary["step_time_us"]["new_steps"]) == ("unknown", 12)


def test_added_removed_and_rare_markers(tmp_path):
    once = [np.nan] * 5 + [50] + [np.nan] * 4
    base = saved(tmp_path / "a", STEPS, {"kept": STEPS / 2, "old": STEPS / 4, "save": once})
    result = compare(base, saved(tmp_path / "b", STEPS, {"kept": STEPS / 2, "NA": STEPS / 4, "save": once}))
    assert verdicts(result) == {"kept": "same", "old": "removed", "NA": "added", "save": "inconclusive"}
    assert result.markers.query("Name == 'NA'")[["Base(Us)", "Change(%)"]].isna().all(axis=None)
    assert result.account.set_index("Name").loc["save", "Base(Us)"] == pytest.approx(5)
    assert "save" in result.summary["advice"][0]


def test_nested_markers_account_for_a_change_once(tmp_path):
    def run(name, extra):
        markers = {"forward": STEPS * 0.8 + extra, "attention": STEPS * 0.5 + extra}
        return saved(tmp_path / name, STEPS + extra, markers, parents={"attention": "forward"})

    result = compare(run("a", 0), run("b", 200))
    assert verdicts(result) == {"forward": "slower", "attention": "slower"}
    changes = dict(result.account[["Name", "Change(Us)"]].to_numpy())
    assert changes == pytest.approx({"attention": 200, "forward": 0, "": 0}, abs=0.01)


def test_packing_makes_steps_longer_and_training_faster(tmp_path):
    base, new = saved(tmp_path / "a", STEPS), saved(tmp_path / "b", STEPS * 1.5)
    log_tokens(new, STEPS * 1.5, [3000] * 10)
    assert compare(base, new).summary["tokens_per_second"] is None
    log_tokens(base, STEPS, [1000] * 10)
    result = compare(base, new)
    tokens = result.summary["tokens_per_second"]
    assert (tokens["base"], tokens["new"], tokens["verdict"]) == (2e6, 4e6, "faster")
    assert "Steps got slower" in result.headline
    assert "tokens per second rose: +100.0%" in result.headline
