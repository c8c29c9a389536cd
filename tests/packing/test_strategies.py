"""The fast algorithms against naive ones."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mstxan import MstxanError
from mstxan.packing import pack_positions
from mstxan.packing.balance import balanced_order, slowdown
from mstxan.packing.dataset import Dataset
from mstxan.packing.study import PackingSettings, study_dataset

LENGTHS = st.one_of(*(st.lists(st.integers(1, most), min_size=1, max_size=80) for most in (6, 40, 300)))
SETTINGS = st.builds(
    PackingSettings,
    batch_size=st.integers(1, 12),
    pack_length=st.integers(3, 200),
    overlong=st.sampled_from(["truncate", "drop", "split"]),
    ranks=st.none() | st.integers(1, 5),
    hidden_size=st.integers(1, 64),
)


def study(lengths, chosen):
    values = np.array(lengths)
    data = Dataset("x", "lines", "length", [], None, values, np.arange(len(values)), {}, [], [])
    return study_dataset(data, chosen)


def naive_samples(lengths, limit, overlong):
    """(record, offset, length)"""
    return [
        (record, offset, min(limit, length - offset))
        for record, length in enumerate(lengths)
        if overlong != "drop" or length <= limit
        for offset in (range(0, length, limit) if overlong == "split" else [0])
    ]


def chunks(values, size):
    return [values[start : start + size] for start in range(0, len(values), size)]


def naive_groups(lengths, size, limit):
    """For each strategy, its groups as (real lengths, tokens computed)."""
    in_order, best = [[]], []
    for length in lengths:
        if sum(in_order[-1]) + length > limit:
            in_order.append([])
        in_order[-1].append(length)
    falling = sorted(lengths, reverse=True)
    for length in falling:
        if fitting := [pack for pack in best if sum(pack) + length <= limit]:
            max(fitting, key=sum).append(length)
        else:
            best.append([length])
    return {
        "worst": [(batch, len(batch) * max(lengths)) for batch in chunks(lengths, size)],
        "padding": [(batch, len(batch) * max(batch)) for batch in chunks(lengths, size)],
        "sorted": [(batch, len(batch) * max(batch)) for batch in chunks(falling, size)],
        "next_fit": [(pack, limit) for pack in in_order],
        "best_fit": [(pack, limit) for pack in best],
    }


def naive_cost(groups):
    return sum(computed for _, computed in groups) / sum(sum(real) for real, _ in groups)


def naive_slowdown(work, ranks):
    return sum(max(step) * ranks for step in chunks(work, ranks)) / sum(work)


def planned(found):
    return [pack.tolist() for pack in np.split(found.plan.lengths, found.plan.starts[1:])]


@settings(max_examples=200)
@given(LENGTHS, SETTINGS)
def test_every_sample_is_placed_once_in_packs_as_full_as_naive_best_fit(lengths, chosen):
    lengths = [*lengths, 3]
    found = study(lengths, chosen)
    expected = naive_samples(lengths, chosen.pack_length, chosen.overlong)
    order = found.plan.order
    placed = zip(found.samples.records[order], found.samples.offsets[order], found.plan.lengths, strict=True)
    assert sorted(placed) == expected
    assert all(0 < sum(pack) <= chosen.pack_length for pack in planned(found))
    kept = [length for _, _, length in expected]
    naive = naive_groups(kept, 1, chosen.pack_length)["best_fit"]
    assert sorted(map(sum, planned(found))) == sorted(sum(pack) for pack, _ in naive)
    assert found.lost_tokens == sum(lengths) - sum(kept)


@settings(max_examples=100)
@given(LENGTHS, SETTINGS)
def test_costs_and_curves_match_the_naive_reference(lengths, chosen):
    lengths = [*lengths, 3]
    found = study(lengths, chosen)
    kept = [length for _, _, length in naive_samples(lengths, chosen.pack_length, chosen.overlong)]
    for name, groups in naive_groups(kept, chosen.batch_size, chosen.pack_length).items():
        assert found.outcomes[name].cost == pytest.approx(naive_cost(groups))
        if not name.endswith("_fit"):
            ratios = [computed / len(real) / length for real, computed in groups for length in real]
            assert found.outcomes[name].mean_sample_cost == pytest.approx(np.mean(ratios))
    for point in found.curves[::3]:
        groups = naive_groups(kept, point.setting, max(point.setting, *kept))[point.strategy]
        assert point.cost == pytest.approx(naive_cost(groups))
        assert point.tokens_per_batch == pytest.approx(sum(kept) / len(groups))


@given(LENGTHS, st.integers(1, 5), st.integers(1, 5))
def test_slowdowns_match_the_naive_reference(lengths, size, ranks):
    found = study(
        lengths,
        PackingSettings(batch_size=size, pack_length=300, overlong="drop", ranks=ranks, hidden_size=10),
    )
    groups = naive_groups(lengths, size, 300)
    work = {
        "padding": [computed + len(real) * max(real) ** 2 / 60 for real, computed in groups["padding"]],
        "next_fit": [300 + sum(length**2 for length in real) / 60 for real, _ in groups["next_fit"]],
        "balanced": [300 + sum(length**2 for length in real) / 60 for real in planned(found)],
    }
    for name, each in work.items():
        assert found.outcomes[name].slowdown == pytest.approx(naive_slowdown(each, ranks))
    assert found.outcomes["worst"].cost >= found.outcomes["padding"].cost
    assert found.outcomes["balanced"].slowdown <= found.outcomes["best_fit"].slowdown + 1e-12


@given(st.lists(st.integers(1, 50), min_size=1, max_size=6), st.integers(1, 4))
def test_no_order_is_better_than_the_balanced_one(work, ranks):
    values = np.array(work, float)
    order = balanced_order(values, ranks)
    assert sorted(order) == list(range(len(work)))
    best = min(naive_slowdown(other, ranks) for other in itertools.permutations(work))
    assert slowdown(values[order], ranks) == pytest.approx(best)


@given(st.lists(st.integers(1, 20), max_size=10))
def test_positions_restart_at_each_sample(lengths):
    positions, boundaries = pack_positions(lengths)
    assert positions.tolist() == [position for length in lengths for position in range(length)]
    assert boundaries.tolist() == [0, *itertools.accumulate(lengths)]
    assert (positions.dtype, boundaries.dtype) == (np.int64, np.int32)


def test_padding_is_a_sequence_of_its_own():
    positions, boundaries = pack_positions({"indices": [7, 2], "lengths": [3, 1]}, pad_to=6)
    assert (positions.tolist(), boundaries.tolist()) == ([0, 1, 2, 0, 0, 1], [0, 3, 4, 6])
    assert pack_positions([3, 1], pad_to=4).boundaries.tolist() == [0, 3, 4]


@pytest.mark.parametrize(
    "pack", [[3, 0], [-1], [1.5], [[1, 2]], [[1], [1, 2]], {"indices": [1]}, [5, 4], "12"]
)
def test_positions_refuse_what_is_no_pack(pack):
    with pytest.raises(MstxanError, match="pack"):
        pack_positions(pack, pad_to=8)


def test_a_collator_imports_nothing_heavy():
    code = (
        "import sys; from mstxan.packing import *; print({'pandas', 'pyarrow', 'click'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
