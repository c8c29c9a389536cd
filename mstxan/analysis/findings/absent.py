"""Which ranks are absent, and how much of the wait for them they only passed on."""

from __future__ import annotations

import numpy as np

from mstxan.analysis import robust
from mstxan.analysis.findings.outliers import HEALTHY_QUANTILE
from mstxan.analysis.findings.thresholds import LEAST_COST
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.absent_waits import held_elsewhere, lacks_a_member
from mstxan.model.run import Run
from mstxan.model.table import Floats


def absent_ranks(run: Run) -> list[int]:
    """The ranks that gave no data, or that `--ranks` left out of a group."""
    return sorted(
        {rank for ranks in (*run.missing_ranks.values(), *run.call_groups["absent"]) for rank in ranks}
    )


def passed_on(cured: Workload, wait: Floats) -> Floats:
    """By call: the part of `wait` in which the absent member was itself held up."""
    run, calls = cured.run, cured.calls
    if not lacks_a_member(run, calls).any():
        return np.zeros(len(wait))
    saved = robust.mean(cured.time_saved, axis=1)
    is_delayed = saved > cured.peers.quantile(saved, HEALTHY_QUANTILE) + LEAST_COST * cured.typical_work
    # What has been cured travelled along its pipeline, through the absent stages too.
    in_delayed_pipeline = np.isin(calls.group, calls.group[calls.is_message & is_delayed[calls.member]])
    return np.where(in_delayed_pipeline, wait, held_elsewhere(run, cured.measured.schedule, wait))
