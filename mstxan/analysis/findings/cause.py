"""What a cause answers, and what its cure saves."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from mstxan.analysis import robust
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.schedule import Edit
from mstxan.analysis.statistics import listed_markers
from mstxan.model.breakdown import NO_MARKER
from mstxan.model.diagnosis import Chart
from mstxan.model.table import Floats, Mask


@dataclass(frozen=True)
class Cause:
    """A finding before it is priced and worded."""

    kind: str
    hit: Mask
    """By member and step."""
    cure: Edit
    """What following its advice would change."""
    chart: Chart
    own: float
    """With `usual`, the two times that its evidence compares."""
    usual: float
    forms: tuple[str, ...] = ()
    """These choose among the kind's sentences, and `values` fill in what only they mention. See `wording`."""
    values: dict[str, object] = field(default_factory=dict)
    marker: int = NO_MARKER
    """A cause names it only if it is a call. Otherwise `located` does."""
    marker_share: float = 1
    absent: tuple[int, ...] = ()
    """The ranks to name, if they are not the members that were hit."""
    likeness: Edit = field(default_factory=Edit)
    """Other delays can cover an absent rank's. This edit gives one of its peers the same delay instead."""

    @property
    def is_local(self) -> bool:
        """It lies with the members that were hit, rather than with how the job shares out its work."""
        return self.kind.startswith("slow_") or self.kind.endswith(("stall", "pause"))


def saved_transfer(workload: Workload, cure: Edit) -> Floats:
    """By call."""
    return workload.calls.transfer * (0 if cure.transfer is None else 1 - cure.transfer)


def saved_by_step(workload: Workload, cause: Cause) -> Floats:
    """The most that its cure takes from one member."""
    return robust.largest(workload.after(cause.cure).time_saved)


def located(workload: Workload, cause: Cause) -> Cause:
    """In the innermost listed marker with over half of the saving, else the outermost one with the most."""
    if cause.marker != NO_MARKER:
        return cause
    markers = workload.markers
    saved = workload.segments.work - workload.after(cause.cure).segments.work
    own = workload.by_marker(saved.clip(min=0))
    share = markers.inclusive(own) / max(own.sum(), 1)
    # Parents come first, so the last of the markers around the excess is the innermost.
    holds_most = np.flatnonzero((share[:-1] > 0.5) & listed_markers(workload.run))
    marker = int(holds_most[-1] if len(holds_most) else share.argmax())
    return replace(cause, marker=marker, marker_share=share[marker])


def whole_hosts(workload: Workload, members: Mask) -> Mask:
    """By member: its host has several ranks, all of them among `members`."""
    judged = np.bincount(workload.hosts, workload.present.any(axis=1))
    is_whole = (np.bincount(workload.hosts, members) >= judged) & (judged > 1)
    return is_whole[workload.hosts]


def members_of(cells: Mask) -> Mask:
    """By member: it is in some step of `cells`."""
    return np.asarray(cells.any(axis=1))


def steps_in(cells: Mask) -> int:
    return int(cells.any(axis=0).sum())
