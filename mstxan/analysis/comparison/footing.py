"""Reducing the richer of two runs to what the poorer holds, so that a difference in files is no change."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from mstxan.analysis.comparison.marker_changes import measured_layers
from mstxan.analysis.time_shares import basis_of
from mstxan.model.breakdown import Basis, empty_table
from mstxan.model.comparison import other_side
from mstxan.model.run import LAYERS, Run
from mstxan.text import Message

Estimator = Callable[[Run], Run]
"""Gives a run self times from its totals alone, as reading an output folder does."""

_SAVED_BREAKDOWN = Message("breakdown.saved_markers_estimated")


def has_only_totals(run: Run) -> bool:
    return bool(run.segments.empty and len(run.totals))


def on_equal_footing(
    runs: Mapping[str, Run], incomparable: Collection[str], estimate: Estimator
) -> dict[str, Run]:
    """If either run has only totals, both get their self times from the totals that both have."""
    if not any(map(has_only_totals, runs.values())):
        return dict(runs)
    keeps_breakdown = all(map(_has_measured_breakdown, runs.values()))
    both_timed = all(run.steps["duration"].notna().any() for run in runs.values())

    levelled = {}
    for label, run in runs.items():
        poorer = replace(
            run,
            totals=_shared_totals(run, runs[other_side(label)], incomparable),
            breakdown=run.breakdown if keeps_breakdown and both_timed else empty_table("breakdown"),
            steps=run.steps if both_timed else run.steps.assign(duration=np.nan),
        )
        estimated = estimate(poorer)
        breakdown = estimated.breakdown
        if not both_timed:
            # The run's own step time is still worth showing.
            breakdown = breakdown.assign(duration=run.steps["duration"].to_numpy(float))
        levelled[label] = replace(run, breakdown=breakdown, self_times=estimated.self_times)
    return levelled


def _has_measured_breakdown(run: Run) -> bool:
    return not has_only_totals(run) or basis_of(run) != Basis.MARKERS or _SAVED_BREAKDOWN in run.notes


def _shared_totals(run: Run, other: Run, incomparable: Collection[str]) -> pd.DataFrame:
    """Without the names that the other run could not show, nor Framework time where it has only CANN time.

    Device time always stays: a host that runs ahead says nothing of where the step goes.
    """
    names = run.markers["name"]
    marker = run.totals["marker"].to_numpy(np.int64)
    other_layers = measured_layers(other)
    has_framework = np.array(["framework" in other_layers.get(name, LAYERS) for name in names], bool)
    keeps_framework = has_framework[marker] | run.totals["cann"].isna()
    is_comparable = ~names.isin(list(incomparable)).to_numpy(bool)
    return run.totals.assign(framework=run.totals["framework"].where(keeps_framework))[is_comparable[marker]]
