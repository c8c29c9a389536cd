"""From a priced cause to the finding that users see."""

from __future__ import annotations

import numpy as np

from mstxan.analysis.findings.cause import Cause, members_of, saving, steps_in
from mstxan.analysis.findings.workload import Workload
from mstxan.model.diagnosis import Finding
from mstxan.model.run import Run
from mstxan.model.settings import UNSET
from mstxan.model.table import Ints
from mstxan.text import Message, paragraph

_HIGHEST_COST = 99.9
"""No cure leaves a step of no length."""
_MOST_SETTINGS = 3
_PER_RANK_KINDS = ("slow_device", "slow_host", "slow_rank", "dataloader_stall", "stall", "slow_collective")


def as_finding(workload: Workload, cause: Cause, cost_share: float) -> Finding:
    members = workload.judged.members[members_of(cause.hit) & (cause.ranks is None)]
    ranks = sorted(cause.ranks or members["rank"].tolist())
    settings = _own_settings(workload.run, ranks) if cause.kind in _PER_RANK_KINDS else []
    return Finding(
        kind=cause.kind,
        ranks=ranks,
        role=workload.judged.role,
        hosts=[host for host in dict.fromkeys(members["host"].tolist()) if host],
        devices=sorted({device for device in members["device"].tolist() if device >= 0}),
        marker=workload.markers.names[cause.marker] or None,
        layer=_layer(workload, cause),
        cost_percent=min(round(100 * float(cost_share), 1), _HIGHEST_COST),
        steps_affected=steps_in(cause.hit),
        steps_judged=workload.steps,
        title=cause.title,
        evidence=paragraph(cause.evidence, *settings),
        advice=cause.advice,
        chart=cause.chart,
        steps=workload.judged.labels[worst_steps(workload, cause)].tolist(),
    )


def worst_steps(workload: Workload, cause: Cause) -> Ints:
    """The steps that it hit, by how much its cure takes from their worst member."""
    saved = workload.add_up(saving(workload, cause.cure))
    if cause.cure.transfer is not None:
        saved = saved + workload.add_up_calls(workload.schedule.calls.transfer * (1 - cause.cure.transfer))
    order = np.argsort(-np.nan_to_num(saved).max(axis=0), kind="stable")
    worst: Ints = order[cause.hit.sum(axis=0)[order] > 0]
    return worst


def _layer(workload: Workload, cause: Cause) -> str:
    is_on_device = (
        workload.streamed[cause.marker] if workload.markers.names[cause.marker] else workload.streamed.any()
    )
    if is_on_device and not cause.on_host:
        return "device"
    return "cann" if workload.run.totals["framework"].isna().mean() > 0.5 else "framework"


def _own_settings(run: Run, suspects: list[int]) -> list[Message]:
    """The settings in which the suspects, and only they, differ from the other ranks."""
    found = []
    for setting in run.settings:
        own = next((value for value, ranks in setting.values.items() if ranks == suspects), None)
        # A key that has another value on every rank, such as a port, explains nothing.
        if own is not None and len(setting.values) == 2:
            usual = next(value for value in setting.values if value != own)
            own_text, usual_text = (Message("settings.unset") if v == UNSET else v for v in (own, usual))
            found.append(Message("findings.setting", key=setting.key, own=own_text, usual=usual_text))
    return found[:_MOST_SETTINGS]
