"""From a priced cause to the finding that users see."""

from __future__ import annotations

import numpy as np

from mstxan.analysis.findings.cause import Cause, members_of, saved_by_step, steps_in
from mstxan.analysis.findings.wording import in_words
from mstxan.analysis.findings.workload import Workload
from mstxan.model.diagnosis import Finding
from mstxan.model.run import Run
from mstxan.model.settings import UNSET
from mstxan.model.table import Ints
from mstxan.text import Message, paragraph

_HIGHEST_COST = 99.9
"""No cure leaves a step of no length."""
_MOST_SETTINGS = 3
_ON_HOST = ("slow_host", "gc_pause", "dataloader_stall")
"""Their time is the host's, even in a marker that has Device time too."""


def as_finding(workload: Workload, cause: Cause, cost_share: float) -> Finding:
    members = workload.judged.members[members_of(cause.hit) & (not cause.absent)]
    title, evidence, advice = in_words(workload, cause)
    ranks = sorted(cause.absent or members["rank"].tolist())
    settings = _own_settings(workload.run, ranks) if cause.is_local else []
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
        title=title,
        evidence=paragraph(evidence, *settings),
        advice=advice,
        chart=cause.chart,
        steps=workload.judged.labels[worst_steps(workload, cause)].tolist(),
    )


def worst_steps(workload: Workload, cause: Cause) -> Ints:
    """The steps that it hit, by how much its cure takes from their worst member."""
    order = np.argsort(-saved_by_step(workload, cause), kind="stable")
    worst: Ints = order[cause.hit.sum(axis=0)[order] > 0]
    return worst


def _layer(workload: Workload, cause: Cause) -> str:
    is_on_device = workload.streamed[cause.marker]
    if not workload.markers.names[cause.marker]:
        is_on_device = workload.schedule.has_kernels or workload.device_work.any()
    if is_on_device and cause.kind not in _ON_HOST:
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
