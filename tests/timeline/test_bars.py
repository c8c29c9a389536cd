"""Merging bars, and choosing the phases that colour them."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from mstxan.write.report.timeline.bars import coarsened
from mstxan.write.report.timeline.marker_colours import Phases


@given(
    st.lists(st.lists(st.integers(0, 300), min_size=1, max_size=40), min_size=1, max_size=3),
    st.integers(1, 200),
)
def test_merged_bars_fill_the_same_time_and_long_ones_survive(rows, grain):
    lengths = pd.DataFrame(
        [(row, length) for row, own in enumerate(rows) for length in own], columns=["row", "length"]
    )
    end = lengths.groupby("row")["length"].cumsum()
    bars = lengths.assign(
        start=end - lengths["length"], end=end, fixed_start=0, fixed_end=0, marker=lengths.index
    )
    merged = coarsened(bars, np.full(len(rows), grain))
    for row, own in merged.groupby("row"):
        assert own["start"].tolist() == [0, *own["end"].tolist()[:-1]]
        assert own["end"].iloc[-1] == sum(rows[row])
        assert len(own) <= sum(rows[row]) // grain + 1
    assert set(bars["marker"][bars["length"] > grain]) <= set(merged["marker"])


def phases_of(*nodes):
    """Each node is its name, its parent and its own work."""
    markers = pd.DataFrame(nodes, columns=["name", "parent", "work"]).assign(role="", domain="default")
    phases = Phases(markers, markers["work"].to_numpy(float))
    return phases.legend(""), [marker["phase"] for marker in phases.describe(np.arange(len(nodes)))]


def test_markers_that_wrap_the_step_leave_the_colours_to_their_children():
    legend, phases = phases_of(
        ("train_step", -1, 0), ("forward_backward", 0, 0), ("backward", 1, 1), ("layer", 2, 75),
        ("forward", 1, 1), ("layer", 4, 15), ("optimizer", 0, 8),
    )  # fmt: skip
    assert legend == ["forward", "backward", "optimizer", None]
    assert phases[2:] == ["backward", "backward", "forward", "forward", "optimizer"]


def test_without_passes_the_costliest_phases_get_the_colours():
    legend, _ = phases_of(*((name, -1, work) for name, work in zip("abcde", (1, 5, 3, 4, 2), strict=True)))
    assert legend == ["b", "d", "c", "e"]
