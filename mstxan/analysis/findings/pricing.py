"""Finding one role's causes, and pricing them, its unevenness and the what-ifs by one replay."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from mstxan.analysis.findings import robust
from mstxan.analysis.findings.absent import waits_for_absent, without_waits
from mstxan.analysis.findings.cause import Cause, members_of, steps_in
from mstxan.analysis.findings.causes import CAUSES
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.engine import Replayed, replay
from mstxan.analysis.replay.scenarios import even_job, what_if
from mstxan.analysis.replay.schedule import Edit, Schedule, edited
from mstxan.model.calls import Operation
from mstxan.model.table import Mask


@dataclass(frozen=True)
class Priced:
    """One role's results. Times are ns per step."""

    workload: Workload
    replayed: Replayed
    step_time: float
    """Of the unedited replay."""
    costs: list[tuple[Cause, float]]
    """What each cause adds to `cured_step_time` when it is the only one."""
    cured_step_time: float
    unevenness: float
    """What an even job would save."""
    bubble: float | None
    """A rank's waiting that an even pipeline would still have."""
    what_if_savings: list[float]


def find_causes(workload: Workload) -> tuple[list[Cause], Schedule]:
    """The causes, and the schedule with all of them cured."""
    causes = []
    for examine in CAUSES:
        for cause in list(examine(workload)):
            causes.append(cause)
            workload = workload.after(cause.cure)
    return causes, workload.schedule


def price(workload: Workload, what_ifs: Sequence[tuple[Mask, float]]) -> Priced:
    """A cause costs what its cure saves once all other causes are cured. Otherwise one would hide another."""
    schedule = workload.schedule
    causes, cured = find_causes(workload)
    cures = [cause.cure for cause in causes]
    call_bytes = workload.call_bytes
    is_pipeline = _is_pipeline(workload)
    all_cures = [*cures, *_absent_on_time(workload, causes)]

    scenarios: dict[object, list[Edit]] = {"unedited": [], "cured": all_cures}
    # An absent rank has no markers to even out, so in an even job it comes on time.
    on_time = [cause.cure for cause in causes if cause.kind == "late_peer"]
    evened = reduce(edited, on_time, schedule)
    scenarios["even"] = [*on_time, even_job(evened, call_bytes, workload.launch_factor)]
    if is_pipeline:
        scenarios["even pipeline"] = (
            [*cures, even_job(cured, call_bytes, workload.launch_factor)] if cures else scenarios["even"]
        )
    for number, left_out in enumerate(cures):
        scenarios["only cause", number] = [cure for cure in all_cures if cure is not left_out]
    for number, (chosen, factor) in enumerate(what_ifs):
        scenarios["what if", number] = [what_if(schedule, workload.markers, chosen, factor)]
    busy_time = _busy_time(workload, cured)
    del cured, evened, call_bytes  # Replay needs the memory.

    replayed = replay(schedule, list(scenarios.values()), workload.judged.relative_weights)

    step = {name: time / workload.steps for name, time in zip(scenarios, replayed.scenarios, strict=True)}
    if workload.launch_factor is not None:
        for number in range(len(causes)):
            name = "only cause", number
            step[name] = max(step[name], min(_longest_launching(workload, scenarios[name]), step["unedited"]))
        step["cured"] = max(step["cured"], min(_longest_launching(workload, all_cures), step["unedited"]))
    costs = [step["only cause", number] - step["cured"] for number in range(len(causes))]
    return Priced(
        workload=workload,
        replayed=replayed,
        step_time=step["unedited"],
        costs=[
            (cause, cost / _share_seen(workload, cause)) for cause, cost in zip(causes, costs, strict=True)
        ],
        # The step is no shorter than the causes explain, whatever the absent ranks were waited for.
        cured_step_time=max(step["cured"], step["unedited"] - sum(costs))
        if len(all_cures) > len(cures)
        else step["cured"],
        unevenness=max(step["unedited"] - step["even"], 0),
        bubble=max(step["even pipeline"] - busy_time, 0) if is_pipeline else None,
        what_if_savings=[step["unedited"] - step["what if", number] for number in range(len(what_ifs))],
    )


def _longest_launching(workload: Workload, edits: list[Edit]) -> float:
    workload = reduce(Workload.after, edits, workload)
    busy = (workload.own_time + workload.exposed_transfer) * workload.judged.relative_weights
    return float(robust.largest(robust.mean(busy, axis=1)))


def _absent_on_time(workload: Workload, causes: list[Cause]) -> list[Edit]:
    """An absent rank may share a cause, as one of a heavy stage does. Waiting for it would hide the cure."""
    if not causes or any(cause.kind == "late_peer" for cause in causes):
        return []
    wait = waits_for_absent(workload)
    return [without_waits(workload, wait)] if wait.any() else []


def _share_seen(workload: Workload, cause: Cause) -> float:
    """A cause that hits every step that its ranks have is taken to go on in the steps that they lack."""
    members = members_of(cause.hit)
    is_lasting = bool((cause.hit == workload.present)[members].all())
    return steps_in(cause.hit) / steps_in(workload.present) if is_lasting else 1.0


def _is_pipeline(workload: Workload) -> bool:
    matched = workload.schedule.calls.operation[workload.schedule.memberships.call]
    return len(workload.peers.groups) > 1 and bool((matched >= Operation.SEND).any())


def _busy_time(workload: Workload, schedule: Schedule) -> float:
    """A rank's mean work and exposed transfer in a step. The rest of the step, it waits."""
    busy = schedule.segments.work.sum() + schedule.calls.exposed_transfer.sum()
    return float(busy / workload.present.sum())
