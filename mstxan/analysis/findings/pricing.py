"""Finding one role's causes, and pricing them, its unevenness and the what-ifs by one replay."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from mstxan.analysis import robust
from mstxan.analysis.findings.absent import passed_on
from mstxan.analysis.findings.cause import Cause, located, members_of, saved_by_step, saved_transfer, steps_in
from mstxan.analysis.findings.causes import CAUSES
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.absent_waits import without_waits
from mstxan.analysis.replay.engine import Replayed, replay
from mstxan.analysis.replay.scenarios import even_job, what_if
from mstxan.analysis.replay.schedule import Edit, Schedule, edited
from mstxan.analysis.replay.slow_hosts import SlowHosts
from mstxan.model.calls import Operation
from mstxan.model.table import Floats, Mask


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
    causes: list[Cause] = []
    for examine in CAUSES:
        for cause in list(examine(workload)):
            causes = _with_cause(causes, located(workload, cause))
            workload = workload.after(cause.cure)
    return causes, workload.schedule


def _with_cause(causes: list[Cause], cause: Cause) -> list[Cause]:
    """Uneven data can show in several ways, and is still one cause."""
    earlier = next((each for each in causes if each.kind == cause.kind == "data_imbalance"), None)
    if earlier is None:
        return [*causes, cause]
    assert earlier.cure.work is not None
    assert cause.cure.work is not None
    both = replace(cause, cure=Edit(earlier.cure.work * cause.cure.work))
    return [both if each is earlier else each for each in causes]


def price(workload: Workload, what_ifs: Sequence[tuple[Mask, float]]) -> Priced:
    """A cause costs what it adds to the cured step when it is the only one. Else one could hide another."""
    schedule = workload.schedule
    causes, cured_schedule = find_causes(workload)
    cures = _cures(workload, causes)
    alone = [
        _with_idling(workload, [cause], _cures(workload, causes, but=cause), peers_are_late=len(causes) == 1)
        for cause in causes
    ]
    even = _even(workload, causes)
    even_pipeline = _even_pipeline(workload, causes, cured_schedule, even)
    changes = [
        _with_idling(workload, causes, [what_if(schedule, workload.markers, *change, workload.absent_wait)])
        for change in what_ifs
    ]
    busy_time = _busy_time(workload, cured_schedule)
    del cured_schedule  # Replay needs the memory.

    scenarios = [[], cures, even, even_pipeline or [], *alone, *changes]
    replayed = replay(schedule, scenarios, workload.judged.relative_weights)
    total_time = dict(zip(map(tuple, scenarios), replayed.scenarios, strict=True))

    def step_time(edits: list[Edit]) -> float:
        return total_time[tuple(edits)] / workload.steps

    unedited = step_time([])
    unedited_launching = _longest_launching(workload, [])

    def step_time_with_launching(edits: list[Edit]) -> float:
        """Replay knows only the devices' work. No step is shorter than a host needs to launch it."""
        launching = _longest_launching(workload, edits)
        # The launching is partly an estimate, but it did fit into the measured step.
        host_floor = min(launching, unedited + max(launching - unedited_launching, 0))
        return max(step_time(edits), host_floor)

    cured = step_time_with_launching(cures)
    added = [
        min(step_time_with_launching(edits) - cured, _longest_delay(workload, cause, causes))
        for cause, edits in zip(causes, alone, strict=True)
    ]
    evened = step_time(even)
    if causes and workload.absent_wait.any():
        # Waiting for absent ranks that no cause explains stays in the cured step, and in the even one.
        cured = max(cured, unedited - sum(added))
        evened = max(evened, cured)
    costs = [(cause, time / _share_seen(workload, cause)) for cause, time in zip(causes, added, strict=True)]
    return Priced(
        workload=workload,
        replayed=replayed,
        step_time=unedited,
        costs=costs,
        cured_step_time=cured,
        unevenness=max(unedited - evened, 0),
        bubble=max(step_time(even_pipeline) - busy_time, 0) if even_pipeline else None,
        what_if_savings=[unedited - step_time_with_launching(edits) for edits in changes],
    )


def _cures(workload: Workload, causes: list[Cause], but: Cause | None = None) -> list[Edit]:
    """The edits that leave no cause, or only one with the waits for absent ranks that are its doing.

    Those ranks come on time otherwise. They may share a cause, and waiting for them would hide its cure.
    """
    cures = [cause.cure for cause in causes if cause is not but and cause.kind != "late_peer"]
    wait = _absent_waits(workload, causes)
    if not wait.any():
        return cures
    if but and but.kind == "late_peer":
        wait = wait - saved_transfer(workload, but.cure)
        cures.append(but.likeness)
    elif but and (but.is_local or not _has_late_peer(causes)):
        wait = wait - passed_on(workload, workload.after(but.cure), wait)
    return [*cures, without_waits(workload.calls, wait)]


def _has_late_peer(causes: list[Cause]) -> bool:
    return any(cause.kind == "late_peer" for cause in causes)


def _absent_waits(workload: Workload, causes: list[Cause]) -> Floats:
    """By call, with the stalls that are blamed on absent ranks."""
    blamed = [saved_transfer(workload, cause.cure) for cause in causes if cause.kind == "late_peer"]
    return reduce(np.maximum, blamed, workload.absent_wait)


def _with_idling(
    workload: Workload, uncured: list[Cause], edits: list[Edit], peers_are_late: bool = True
) -> list[Edit]:
    """The edits, and how they change the time for which a slow host leaves its device idle."""
    cure = next((cause.cure for cause in uncured if cause.kind == "slow_host"), None)
    if cure is None or workload.schedule.launch_factor is None:
        return edits
    host, device = workload.segment_work, workload.after(cure).segment_work
    hosts = SlowHosts(workload.schedule, workload.has_slow_host, host, device)
    return [*edits, hosts.idling_after(edits, peers_are_late)]


def _longest_delay(workload: Workload, cause: Cause, causes: list[Cause]) -> float:
    """Beside a late peer, the waits that a cause passes on hold that peer's delay too."""
    if not cause.is_local or not _has_late_peer(causes):
        return np.inf
    return float(saved_by_step(workload, cause.cure).mean())


def _even(workload: Workload, causes: list[Cause]) -> list[Edit]:
    """The edits that give an even job. An absent rank has no markers to even out, so it comes on time."""
    wait = _absent_waits(workload, causes)
    on_time = [without_waits(workload.calls, wait)] if causes and wait.any() else []
    return [*on_time, even_job(reduce(edited, on_time, workload.schedule), workload.call_bytes)]


def _even_pipeline(
    workload: Workload, causes: list[Cause], cured: Schedule, even: list[Edit]
) -> list[Edit] | None:
    """The edits that leave a pipeline nothing but its bubble; None if the job is no pipeline."""
    if not _is_pipeline(workload):
        return None
    if not causes:
        return even
    return [*(cause.cure for cause in causes), even_job(cured, workload.call_bytes)]


def _longest_launching(workload: Workload, edits: list[Edit]) -> float:
    """How long the busiest host launches in a mean step, after the edits; 0 if no host sets the pace."""
    if workload.launching is None:
        return 0.0
    changed = reduce(Workload.after, edits, workload)
    saved = workload.own_time - changed.own_time
    if not workload.schedule.has_kernels:
        # A marker's host time may hold waiting for its transfers.
        saved += workload.exposed_transfer - changed.exposed_transfer
    busy = (workload.launching - saved) * workload.judged.relative_weights
    # In a step that a rank lacks, the others set the pace.
    busy = np.where(workload.present, busy, robust.largest(busy))
    return float(robust.largest(robust.mean(busy, axis=1)))


def _share_seen(workload: Workload, cause: Cause) -> float:
    """A cause that hits every step that its ranks have is taken to go on in the steps that they lack."""
    members = members_of(cause.hit)
    is_lasting = bool((cause.hit == workload.present)[members].all())
    return steps_in(cause.hit) / steps_in(workload.present) if is_lasting else 1.0


def _is_pipeline(workload: Workload) -> bool:
    matched = workload.calls.operation[workload.schedule.memberships.call]
    return len(workload.peers.groups) > 1 and bool((matched >= Operation.SEND).any())


def _busy_time(workload: Workload, schedule: Schedule) -> float:
    """A rank's mean work and exposed transfer in a step. The rest of the step, it waits."""
    busy = schedule.segments.work.sum() + schedule.calls.exposed_transfer.sum()
    return float(busy / workload.present.sum())
