"""Which ranks are absent, and how much of the wait for them they only passed on."""

from __future__ import annotations

import numpy as np

from mstxan.analysis import robust
from mstxan.analysis.findings.outliers import HEALTHY_QUANTILE
from mstxan.analysis.findings.thresholds import LEAST_COST
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.absent_waits import held_elsewhere, lacks_a_member
from mstxan.model.run import Run
from mstxan.model.table import Floats, Mask


def absent_ranks(run: Run) -> list[int]:
    """The ranks that gave no data, or that `--ranks` left out of a group."""
    return sorted(
        {rank for ranks in (*run.missing_ranks.values(), *run.call_groups["absent"]) for rank in ranks}
    )


def passed_on(cured: Workload, wait: Floats) -> Floats:
    """By call: the part of `wait` in which the absent member was itself held up."""
    run, calls = cured.run, cured.calls
    has_absent = lacks_a_member(run, calls)
    if not has_absent.any():
        return np.zeros(len(wait))
    # What has been cured travelled along its pipeline, through the absent stages too.
    delayed_pipelines = calls.group[calls.is_message & delayed_members(cured)[calls.member]]
    held = held_elsewhere(run, cured.measured.schedule, np.maximum(wait, cured.absent_wait))
    return np.where(np.isin(calls.group, delayed_pipelines), wait * has_absent, np.minimum(wait, held))


def time_saved(cured: Workload) -> Floats:
    """By member: what the cures take from a mean step."""
    measured = cured.measured
    transfer = measured.add_up_calls(measured.calls.transfer - cured.calls.transfer)
    return robust.mean(measured.own_time - cured.own_time + transfer, axis=1)


def delayed_members(cured: Workload) -> Mask:
    """Those that the cures save more time than they save their peers."""
    saved = time_saved(cured)
    return saved > cured.peers.quantile(saved, HEALTHY_QUANTILE) + LEAST_COST * cured.typical_work
