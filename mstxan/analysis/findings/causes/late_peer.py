"""late_peer: the captured ranks wait for one that was not captured, or could not be read."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mstxan.analysis.findings import charts, robust
from mstxan.analysis.findings.cause import Cause, in_role, ranks_text, steps_in
from mstxan.analysis.findings.thresholds import HEALTHY_SPREAD, critical_score
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.schedule import Edit
from mstxan.model.calls import Operation
from mstxan.model.table import Floats, Mask
from mstxan.text import Message, duration_text

_PROPORTIONAL = 0.9
"""The correlation from which calls are taken to last in proportion to the work before them."""
_NAMED = 0.5
"""A rank is named if it kept the others waiting at least this share as long as the worst did."""


def late_peer(load: Workload) -> Iterator[Cause]:
    calls = load.schedule.calls
    if not len(load.run.calls):
        return
    # In the schedule, the wait for an absent member is part of the transfer.
    true_transfer = np.append(load.run.calls["transfer"].to_numpy(), np.nan)[calls.row]
    has_absent = np.append([len(absent) > 0 for absent in load.run.call_groups["absent"]], False).astype(bool)
    is_collective = calls.operation < Operation.SEND
    wait = np.where(has_absent[calls.group], np.nan_to_num(calls.transfer - true_transfer).clip(min=0), 0)
    is_unknown = has_absent[calls.group] & np.isnan(true_transfer)
    wait += _wait_that_follows_work(load, is_unknown & is_collective)
    exposed = np.minimum(wait, calls.blocked) * is_collective
    waited = load.add_up_calls(exposed)

    # Some healthy rank always comes last, by up to the cards' spread and their noise.
    absent = len(load.run.missing_ranks.get(load.judged.role, ()))
    usual_lead = HEALTHY_SPREAD + critical_score(absent) * load.fit.noise
    is_held = robust.mean(waited, axis=1) > usual_lead * load.typical_work
    if not is_held.any():
        return
    hit = is_held[:, None] & (waited > 0)
    ranks, is_certain = _late_ranks(load, exposed * is_held[calls.member])
    if not ranks:
        return
    form = "known" if is_certain else "candidates"
    yield Cause(
        kind="late_peer",
        hit=hit,
        cure=_cure(load, wait, is_unknown & ~is_collective),
        marker=int(load.markers.add_up(calls.marker, exposed).argmax()),
        ranks=ranks,
        title=in_role(load, Message(f"findings.late_peer.title.{form}", ranks=ranks_text(list(ranks)))),
        evidence=Message(
            "findings.late_peer.evidence",
            waiting=ranks_text(load.ranks[is_held].tolist()),
            time=duration_text(waited[hit].mean()),
            affected=steps_in(hit),
            judged=load.steps,
        ),
        advice=Message("findings.late_peer.advice", ranks=ranks_text(list(ranks))),
        chart=charts.by_rank(load, waited, hit, "absent"),
    )


def _wait_that_follows_work(load: Workload, is_unknown: Mask) -> Floats:
    """By call: the wait for an absent member, where neither the call's pieces nor like calls tell it.

    A transfer does not depend on the work before it, but the wait for a slower peer grows in proportion to
    the work since the ranks last met.
    """
    calls = load.schedule.calls
    wait = np.zeros(len(calls.row))
    rows = np.flatnonzero(is_unknown)
    if not len(rows):
        return wait
    done = np.append(0, np.cumsum(load.schedule.segments.work))
    step_starts = np.flatnonzero(np.diff(load.schedule.cell, prepend=-1))
    meetings = np.union1d(calls.awaited_at[calls.blocked > 0], step_starts)
    last_meeting = meetings[np.searchsorted(meetings, calls.issued_at[rows], "right") - 1]
    table = pd.DataFrame(
        {"work": done[calls.issued_at[rows]] - done[last_meeting], "time": calls.transfer[rows]}
    )
    for _, group in table.set_index(rows).groupby(calls.group[rows]):
        work, time = group["work"].to_numpy(), group["time"].to_numpy()
        # Two kinds of call always lie on a line, so there must be a third between them.
        has_middle = (np.abs(work - (work.max() + work.min()) / 2) < np.ptp(work) / 4).sum() >= load.steps
        if has_middle and robust.correlation(work, time) > _PROPORTIONAL:
            slope, transfer = np.polyfit(work, time, 1)
            if transfer < slope * work.mean():
                wait[group.index] = (time - max(transfer, 0)).clip(min=0)
    return wait


def _late_ranks(load: Workload, exposed: Floats) -> tuple[tuple[int, ...], bool]:
    """The absent ranks that came last, if the captures name them; else the absent members of those groups."""
    calls = load.schedule.calls
    rows = np.flatnonzero(exposed)
    last_rank = load.run.calls["last_rank"].to_numpy()[calls.row[rows]]
    is_named = (last_rank >= 0) & ~np.isin(last_rank, load.ranks)
    if exposed[rows[is_named]].sum() > exposed.sum() / 2:
        waits = np.bincount(last_rank[is_named], exposed[rows[is_named]])
        return tuple(np.flatnonzero(waits >= _NAMED * waits.max()).tolist()), True

    # The culprit is in every group that waits, unless there are several.
    waits = np.bincount(calls.group[rows], exposed[rows])
    groups = [
        set(load.run.call_groups["absent"][group]) for group in np.flatnonzero(waits >= _NAMED * waits.max())
    ]
    candidates = set.intersection(*groups) or set.union(*groups)
    return tuple(sorted(candidates)), len(candidates) == 1


def _cure(load: Workload, wait: Floats, is_from_absent: Mask) -> Edit:
    """The absent rank comes on time. What it sends then no longer holds up its neighbours either."""
    transfer = load.schedule.calls.transfer
    factor = np.nan_to_num(1 - robust.ratio(wait, transfer), nan=1)
    return Edit(transfer=np.where(is_from_absent, 0, factor))
