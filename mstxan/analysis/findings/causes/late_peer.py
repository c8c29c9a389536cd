"""late_peer: the captured ranks wait for one that was not captured, or could not be read."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from mstxan.analysis.findings import charts, robust
from mstxan.analysis.findings.absent import exposed_part, passed_on, waits_for_absent, without_waits
from mstxan.analysis.findings.cause import Cause, in_role, ranks_text, which_ranks, which_steps
from mstxan.analysis.findings.outliers import fit_peers, steadily_slow
from mstxan.analysis.findings.thresholds import HEALTHY_SPREAD, critical_score
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.schedule import take
from mstxan.model.calls import Operation
from mstxan.model.table import Floats
from mstxan.text import Message, duration_text, paragraph

_NAMED = 0.5
"""A rank is named if it kept the others waiting at least this share as long as the worst did."""


def late_peer(workload: Workload) -> Iterator[Cause]:
    calls = workload.schedule.calls
    wait = waits_for_absent(workload)
    if not wait.any():
        return
    exposed = _beyond_the_bubble(workload, exposed_part(calls, wait))
    exposed -= passed_on(workload.measured, workload, exposed)
    waited = workload.add_up_calls(exposed)

    is_held = robust.mean(waited, axis=1) > _healthy_lead(workload) * workload.typical_work
    if not is_held.any():
        return
    hit = is_held[:, None] & (waited > 0)
    ranks, is_certain = _late_ranks(workload, exposed * is_held[calls.member])
    if not ranks:
        return
    evidence = Message(
        "findings.late_peer.evidence",
        waiting=which_ranks(workload, is_held),
        time=duration_text(waited[hit].mean()),
        steps=which_steps(workload, hit),
    )
    is_estimated = exposed[np.isnan(workload.measured_transfer)].sum() > exposed.sum() / 2
    form = "known" if is_certain else "candidates"
    yield Cause(
        kind="late_peer",
        hit=hit,
        cure=without_waits(workload, wait),
        marker=int(workload.markers.add_up(calls.marker, exposed).argmax()),
        ranks=ranks,
        title=in_role(workload, Message(f"findings.late_peer.title.{form}", ranks=ranks_text(list(ranks)))),
        evidence=paragraph(evidence, Message("findings.late_peer.estimated")) if is_estimated else evidence,
        advice=Message("findings.late_peer.advice", ranks=ranks_text(list(ranks))),
        chart=charts.by_rank(workload, waited, hit, "absent"),
    )


def _beyond_the_bubble(workload: Workload, wait: Floats) -> Floats:
    """By call. A healthy pipeline waits for messages too, so they count only where it ends late."""
    calls = workload.schedule.calls
    is_message = calls.operation >= Operation.SEND
    in_messages = np.nansum(workload.add_up_calls(wait * is_message), axis=1)
    if not in_messages.any():
        return wait
    fit = fit_peers(_until_last_message(workload), workload.peers)
    lateness = np.nansum(fit.usual * np.expm1(fit.rise), axis=1) * steadily_slow(fit, workload.peers)
    share = np.nan_to_num(robust.ratio(lateness, in_messages)).clip(0, 1)
    return np.where(is_message, wait * share[calls.member], wait)


def _until_last_message(workload: Workload) -> Floats:
    """By member and step: from the step's opening to the end of its last send or receive, as measured."""
    schedule = workload.schedule
    messages = take(schedule.calls, schedule.calls.operation >= Operation.SEND)
    opens = schedule.segments.start[np.searchsorted(schedule.cell, schedule.cell[messages.issued_at])]
    elapsed = np.full(workload.present.shape, np.nan)
    np.fmax.at(elapsed, (messages.member, messages.step), messages.end - opens)
    return elapsed


def _healthy_lead(workload: Workload) -> float:
    """Some healthy rank always comes last: by the cards' spread, and in turn by noise or a longer batch."""
    # Uneven data is cured only on the captured ranks.
    scatter = workload.measured.fit.member_noise.max()
    groups = workload.run.call_groups
    absent = groups["absent"].map(len)
    turns = float((absent / (absent + groups["captured"])).max())
    by_chance = critical_score(1) * math.sqrt(turns / workload.steps)
    # The last rank leads by no more than two ranks usually differ.
    return HEALTHY_SPREAD + (turns + by_chance) * math.sqrt(2) * float(scatter)


def _late_ranks(workload: Workload, exposed: Floats) -> tuple[tuple[int, ...], bool]:
    """The absent ranks that came last, if the captures name them; else the absent members of those groups."""
    calls = workload.schedule.calls
    rows = np.flatnonzero(exposed)
    last_rank = workload.run.calls["last_rank"].to_numpy()[calls.row[rows]]
    is_named = (last_rank >= 0) & ~np.isin(last_rank, workload.ranks)
    if exposed[rows[is_named]].sum() > exposed.sum() / 2:
        waits = np.bincount(last_rank[is_named], exposed[rows[is_named]])
        return tuple(np.flatnonzero(waits >= _NAMED * waits.max()).tolist()), True

    # The culprit is in every group that waits, unless there are several.
    waits = np.bincount(calls.group[rows], exposed[rows])
    groups = [
        set(workload.run.call_groups["absent"][group])
        for group in np.flatnonzero(waits >= _NAMED * waits.max())
    ]
    candidates = set.intersection(*groups) or set.union(*groups)
    return tuple(sorted(candidates)), len(candidates) == 1
