"""The shortcuts that only long columns take give what the plain way does."""

import numpy as np
import pytest

from mstxan.model.intervals import count_up_to, lookup, outer_first
from mstxan.model.table import MISSING


@pytest.mark.parametrize("spread", [50, 3000, 10**12])
def test_lookup_finds_the_first_row_of_each_key(spread):
    random = np.random.default_rng(spread)
    keys = random.integers(-3, spread, 2000)
    wanted = np.concatenate([random.choice(keys, 500), random.integers(0, spread + 9, 500), [MISSING]])
    first_rows = {key: row for row, key in reversed(list(enumerate(keys.tolist()))) if key != MISSING}
    assert lookup(keys, wanted).tolist() == [first_rows.get(key, MISSING) for key in wanted.tolist()]
    assert lookup(keys, np.full(3, MISSING)).tolist() == [MISSING] * 3


@pytest.mark.parametrize("edge_count", [0, 300, 9000])
def test_edges_are_counted_up_to_sorted_moments(edge_count):
    random = np.random.default_rng(edge_count)
    edges, moments = np.sort(random.integers(0, 900, edge_count)), np.sort(random.integers(100, 800, 2000))
    assert count_up_to(edges, moments).tolist() == edges.searchsorted(moments, "right").tolist()


def test_the_longer_of_two_that_start_together_comes_first():
    starts, lengths = np.random.default_rng(0).integers(0, [[400], [4]], (2, 500))
    assert outer_first(starts, starts + lengths).tolist() == np.lexsort((-lengths, starts)).tolist()


@pytest.mark.parametrize("run_length", [1, 40, 700])
@pytest.mark.parametrize("first", [0, 4_000_000_000])
def test_lookup_among_ids_that_come_in_runs(run_length, first):
    random = np.random.default_rng(run_length)
    keys = first + 20_000 * (np.arange(3000) // run_length) + random.integers(0, run_length, 3000)
    keys[::97] = MISSING
    wanted = np.concatenate([keys[100:-100], keys[100:-100] + 64, keys[100:-100] + 5000])
    first_rows = {key: row for row, key in reversed(list(enumerate(keys.tolist()))) if key != MISSING}
    assert lookup(keys, wanted).tolist() == [first_rows.get(key, MISSING) for key in wanted.tolist()]
