"""stall and late_peer: calls that are far longer in a few steps than in the others, with every rank there."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mstxan.analysis.findings import charts
from mstxan.analysis.findings.absent import passed_on
from mstxan.analysis.findings.cause import Cause
from mstxan.analysis.findings.spikes import LEAST_COMMON_SPIKE, stands_apart
from mstxan.analysis.findings.thresholds import FEWEST_STEPS
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.absent_waits import without_waits


def stalled_transfers(workload: Workload) -> Iterator[Cause]:
    """The network stalled, or else a member of the group of which there is no capture."""
    if workload.steps < FEWEST_STEPS or workload.follows_batches:
        return
    calls = workload.calls
    least = LEAST_COMMON_SPIKE * workload.typical_work
    if not (workload.exposed_transfer > least).any():
        return
    excess = (calls.transfer - calls.usual_transfer).clip(0, calls.blocked) * (calls.row >= 0)
    excess -= passed_on(workload, excess)
    delay = np.nan_to_num(workload.add_up_calls(excess))
    hit = stands_apart(delay / least)
    excess *= hit[calls.member, calls.step]
    if not excess.any():
        return

    worst = int(excess.argmax())
    absent = [*workload.run.call_groups["absent"], ()][calls.group[worst]]
    yield Cause(
        kind="late_peer" if absent else "stall",
        hit=hit,
        cure=without_waits(calls, excess),
        chart=charts.slowest_by_step(workload, workload.exposed_transfer, "transfers"),
        own=calls.transfer[worst],
        usual=calls.transfer[worst] - excess[worst],
        forms=("transfer",),
        marker=calls.marker[worst],
        absent=absent,
    )
