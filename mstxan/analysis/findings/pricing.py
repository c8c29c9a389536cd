"""Finding one role's causes, and pricing them, its unevenness and the what-ifs by one replay."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from mstxan.analysis import robust
from mstxan.analysis.findings.absent import passed_on
from mstxan.analysis.findings.cause import Cause, located, members_of, saved_by_step, saved_transfer, steps_in
from mstxan.analysis.findings.causes import CAUSES
from mstxan.analysis.findings.causes.uneven_data import as_one_cause
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.absent_waits import without_waits
from mstxan.analysis.replay.engine import Replayed, replay
from mstxan.analysis.replay.scenarios import even_job, what_if
from mstxan.analysis.replay.schedule import Edit, Schedule, edited
from mstxan.analysis.replay.slow_hosts import SlowHosts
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
            causes.append(located(workload, cause))
            workload = workload.after(cause.cure)
    return as_one_cause(causes), workload.schedule


def price(workload: Workload, what_ifs: Sequence[tuple[Mask, float]]) -> Priced:
    """A cause costs what it adds to the cured step when it is the only one. Else one could hide another."""
    schedule = workload.schedule
    causes, cured_schedule = find_causes(workload)
    # Absent ranks may share a cause, and waiting for them would hide its cure. So they come on time.
    blamed = [saved_transfer(workload, cause.cure) for cause in causes if cause.kind == "late_peer"]
    wait = reduce(np.maximum, blamed, workload.absent_wait * bool(causes))
    on_time = [without_waits(workload.calls, wait)] if wait.any() else []
    cures = _cures(causes) + on_time
    alone = [_alone(workload, causes, cause, wait) for cause in causes]
    even = [*on_time, even_job(reduce(edited, on_time, schedule), workload.call_bytes)]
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
    # The launching is partly an estimate, but it did fit into the measured step.
    overestimate = max(_longest_launching(workload, []) - unedited, 0)

    def step_time_with_launching(edits: list[Edit]) -> float:
        """Replay knows only the devices' work. No step is shorter than a host needs to launch it."""
        return max(step_time(edits), _longest_launching(workload, edits) - overestimate)

    cured = step_time_with_launching(cures)
    added = [step_time_with_launching(edits) - cured for edits in alone]
    evened = step_time(even)
    if on_time:
        added = list(np.minimum(added, [_longest_delay(workload, cause) for cause in causes]))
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


def _cures(causes: list[Cause]) -> list[Edit]:
    """Those of the captured ranks."""
    return [cause.cure for cause in causes if cause.kind != "late_peer"]


def _alone(workload: Workload, causes: list[Cause], cause: Cause, wait: Floats) -> list[Edit]:
    """The edits that leave only this cause, with its part of the `wait` for absent ranks."""
    others = [other for other in causes if other is not cause]
    edits = _cures(others)
    if wait.any():
        if cause.kind == "late_peer":
            wait = wait - saved_transfer(workload, cause.cure)
        elif cause.is_local or not others:
            # Beside another cause, only `_longest_delay` could keep that one's share of these waits out.
            wait = wait - passed_on(workload.after(cause.cure), wait)
        edits += [cause.likeness, without_waits(workload.calls, wait)]
    return _with_idling(workload, [cause], edits, peers_are_late=not others)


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


def _longest_delay(workload: Workload, cause: Cause) -> float:
    """The waits that a cause passes on may hold other delays too, but it costs no more than its own."""
    return float(saved_by_step(workload, cause).mean()) if cause.is_local else np.inf


def _even_pipeline(
    workload: Workload, causes: list[Cause], cured: Schedule, even: list[Edit]
) -> list[Edit] | None:
    """The edits that leave a pipeline nothing but its bubble; None if the job is no pipeline."""
    has_messages = workload.calls.is_message[workload.schedule.memberships.call].any()
    if len(workload.peers.groups) == 1 or not has_messages:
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
    return float(robust.largest(robust.mean(busy, axis=1)))


def _share_seen(workload: Workload, cause: Cause) -> float:
    """A cause that hits every step that its ranks have is taken to go on in the steps that they lack."""
    members = members_of(cause.hit)
    is_lasting = bool((cause.hit == workload.present)[members].all())
    return steps_in(cause.hit) / steps_in(workload.present) if is_lasting else 1.0


def _busy_time(workload: Workload, schedule: Schedule) -> float:
    """A rank's mean work and exposed transfer in a step. The rest of the step, it waits."""
    busy = schedule.segments.work.sum() + schedule.calls.exposed_transfer.sum()
    return float(busy / workload.present.sum())
