"""Which ranks are absent, and how much of the wait for them they only passed on."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mstxan.analysis import robust
from mstxan.analysis.findings.outliers import HEALTHY_QUANTILE
from mstxan.analysis.findings.thresholds import LEAST_COST
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.absent_waits import exposed_part, lacks_a_member
from mstxan.model.calls import Operation
from mstxan.model.run import Run
from mstxan.model.table import Floats


def absent_ranks(run: Run) -> list[int]:
    """The ranks that gave no data, or that `--ranks` left out of a group."""
    return sorted(
        {rank for ranks in (*run.missing_ranks.values(), *run.call_groups["absent"]) for rank in ranks}
    )


def passed_on(measured: Workload, cured: Workload, wait: Floats) -> Floats:
    """By call: the part of `wait` in which the absent member was itself held up by what has been cured."""
    calls, groups = measured.calls, measured.run.call_groups
    has_absent = lacks_a_member(measured.run, calls)
    if not has_absent.any():
        return np.zeros(len(wait))
    delays = _cured_delays(measured, cured)
    own_delay = np.array(
        [max((delays.get(rank, 0) for rank in ranks), default=0) for ranks in groups["ranks"]]
    )

    waited = np.bincount(calls.group[has_absent], exposed_part(calls, wait)[has_absent], len(groups))
    waited_per_step = robust.ratio(waited, groups["captured"].to_numpy() * measured.steps)
    share = robust.share(_delay_from_elsewhere(groups, own_delay), waited_per_step).clip(max=1)
    # A delay travels along its pipeline, through the absent stages too.
    is_pipeline = np.isin(calls.group, calls.group[calls.operation >= Operation.SEND])
    is_delayed_pipeline = is_pipeline & (own_delay[calls.group] > 0)
    return wait * has_absent * np.where(is_delayed_pipeline, 1, share[calls.group])


def time_saved(measured: Workload, cured: Workload) -> Floats:
    """By member, in a mean step."""
    transfer = measured.add_up_calls(measured.calls.transfer - cured.calls.transfer)
    return robust.mean(measured.own_time - cured.own_time + transfer, axis=1)


def _cured_delays(measured: Workload, cured: Workload) -> dict[int, float]:
    """By rank that lost time: how much more the cures save it in a step than they save its peers."""
    saved = time_saved(measured, cured)
    delay = saved - measured.peers.quantile(saved, HEALTHY_QUANTILE).clip(min=0)
    matters = delay > LEAST_COST * measured.typical_work
    return dict(zip(measured.ranks[matters].tolist(), delay[matters].tolist(), strict=True))


def _delay_from_elsewhere(groups: pd.DataFrame, own_delay: Floats) -> Floats:
    """By group: the longest `own_delay` of the groups that it meets only through an absent member."""
    members = [set(ranks) for ranks in groups["ranks"]]
    absent = {row: set(ranks) for row, ranks in enumerate(groups["absent"]) if ranks}
    # A group of all replicas holds them all up alike, so it makes no member late for another call.
    of_replicas = set(groups["ranks"][groups["label"] == "dp"])
    sources = [row for row in absent if own_delay[row] > 0 and groups["ranks"].iloc[row] not in of_replicas]
    longest = np.zeros(len(groups))
    for source in sources:
        for row in absent:
            shared = members[row] & members[source]
            if shared and shared <= absent[row]:
                longest[row] = max(longest[row], own_delay[source])
    return longest
