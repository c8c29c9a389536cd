"""Which runs count as a change, on series whose numbers are chosen."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.trend import measure, rerun_times
from mstxan.analysis.trend.moves import fit_times

NOISE = np.exp(np.random.default_rng(0).normal(0, 0.005, 20))


def moves(*levels):
    times = np.concatenate(levels)
    return [(move.kind, move.first, move.percent) for move in fit_times(times * NOISE[: len(times)], 3).moves]


def about(percent):
    return pytest.approx(percent, abs=1.5)


def test_a_slice_of_the_benchmark_meets_both_targets():
    assert min(measure(scatter=0.01, trials=57, reruns=rerun_times(20))) >= 0.95


def test_wide_scatter_is_no_change():
    random = np.random.default_rng(1)
    fits = [fit_times(np.exp(random.normal(0, 0.06, 20)), 3) for _ in range(100)]
    assert sum(any(move.kind != "outlier" for move in fit.moves) for fit in fits) <= 5


def test_two_changes():
    assert moves([1] * 7, [1.2] * 6, [1.08] * 7) == [("step", 7, about(20)), ("step", 13, about(-10))]
    assert moves([1] * 7, [1.1], [1.21] * 7) == [("step", 7, about(10)), ("step", 8, about(10))]


def test_outliers_are_no_change_and_hide_none():
    assert moves([1] * 8, [1.5], [1] * 11) == [("outlier", 8, about(50))]
    assert moves([1] * 8, [1.5, 1, 1.5], [1] * 9) == [("outlier", 8, about(50)), ("outlier", 10, about(50))]
    assert moves([1] * 4, [2], [1] * 7, [1.1] * 8) == [("outlier", 4, about(100)), ("step", 12, about(10))]


def test_a_drift_is_one_change():
    assert moves(np.linspace(1, 1.15, 20)) == [("drift", 1, about(15))]
    assert moves([1] * 10, np.linspace(1.02, 1.2, 10)) == [("drift", pytest.approx(10, abs=1), about(20))]


def test_small_steps_count_only_once_they_add_up():
    assert fit_times(np.repeat([1, 1.02], 10), 3).moves == []
    (move,) = fit_times(np.repeat([1, 1.02, 1.04], 30), 3).moves
    assert (move.kind, move.first, move.last, move.percent) == ("drift", 30, 60, pytest.approx(4))


def test_the_last_run_alone_is_an_unconfirmed_change():
    (move,) = fit_times(np.append(NOISE[:9], 1.1), 3).moves
    assert (move.kind, move.first, move.confirmed) == ("step", 9, False)


def test_few_runs_show_only_what_is_plain():
    assert moves([1, 2]) == moves([1, 1.04, 0.98]) == []
    assert moves([1, 1, 1.5, 1.5]) == [("step", 2, about(50))]


@given(st.lists(st.floats(1, 1e12), min_size=1, max_size=25))
def test_any_series_gives_moves_within_it_that_are_large_enough(times):
    for move in fit_times(np.array(times), 3).moves:
        assert 0 <= max(move.runs_before) < move.first <= move.last <= max(move.runs_after) < len(times)
        assert abs(move.percent) >= 3
