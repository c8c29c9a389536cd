"""stall and late_peer: calls that are far longer in a few steps than in the others, with every rank there."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mstxan.analysis.findings import charts, robust
from mstxan.analysis.findings.absent import passed_on
from mstxan.analysis.findings.cause import Cause, in_role, members_of, ranks_text, which_ranks, which_steps
from mstxan.analysis.findings.spikes import LEAST_COMMON_SPIKE, stands_apart
from mstxan.analysis.findings.thresholds import FEWEST_STEPS
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.schedule import Edit
from mstxan.text import Message, duration_text


def stalled_transfers(workload: Workload) -> Iterator[Cause]:
    """The network stalled, or else a member of the group of which there is no capture."""
    if workload.steps < FEWEST_STEPS or workload.follows_batches:
        return
    calls = workload.schedule.calls
    least = LEAST_COMMON_SPIKE * workload.typical_work
    if not (workload.exposed_transfer > least).any():
        return
    excess = (calls.transfer - calls.usual_transfer).clip(0, calls.blocked) * (calls.row >= 0)
    excess -= passed_on(workload.measured, workload, excess)
    delay = np.nan_to_num(workload.add_up_calls(excess))
    hit = stands_apart(delay / least)
    excess *= hit[calls.member, calls.step]
    if not excess.any():
        return

    worst = int(excess.argmax())
    absent = (
        tuple(workload.run.call_groups["absent"].iloc[calls.group[worst]]) if calls.group[worst] >= 0 else ()
    )
    values = {
        "name": workload.markers.names[calls.marker[worst]],
        "steps": which_steps(workload, hit),
        "waiting": which_ranks(workload, members_of(hit)),
        "absent": ranks_text(list(absent)),
        "time": duration_text(calls.transfer[worst]),
        "usual": duration_text(calls.transfer[worst] - excess[worst]),
    }
    form = "absent" if absent else "transfer"
    yield Cause(
        kind="late_peer" if absent else "stall",
        hit=hit,
        cure=Edit(transfer=1 - np.nan_to_num(robust.ratio(excess, calls.transfer))),
        marker=int(calls.marker[worst]),
        ranks=absent or None,
        title=in_role(workload, Message(f"findings.stall.{form}.title", **values)),
        evidence=Message(f"findings.stall.{form}.evidence", **values),
        advice=Message(f"findings.stall.{form}.advice", **values),
        chart=charts.slowest_by_step(workload, workload.exposed_transfer, "transfers"),
    )
