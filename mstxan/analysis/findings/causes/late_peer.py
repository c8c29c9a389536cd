"""late_peer: the captured ranks wait for one that was not captured, or could not be read."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from mstxan.analysis import robust
from mstxan.analysis.findings import charts
from mstxan.analysis.findings.absent import absent_ranks, passed_on
from mstxan.analysis.findings.cause import Cause
from mstxan.analysis.findings.outliers import fit_peers, steadily_slow
from mstxan.analysis.findings.peers import Peers
from mstxan.analysis.findings.thresholds import HEALTHY_SPREAD, critical_score
from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.absent_waits import exposed_part, without_waits
from mstxan.analysis.replay.first_pass import first_passes
from mstxan.analysis.replay.schedule import Edit
from mstxan.model.table import MISSING, Floats, Ints, Mask

_NAMED = 0.5
"""A rank is named if it kept the others waiting at least this share as long as the worst did."""


def late_peer(workload: Workload) -> Iterator[Cause]:
    if not workload.absent_wait.any():
        return
    by_waits = list(_waited_for(workload))
    # A longer delay of another cause covers a part of the waits, or is passed on in them.
    other_delay = robust.largest(robust.mean(workload.time_saved, axis=1))
    is_plain = any(cause.own > other_delay for cause in by_waits)
    yield from by_waits if is_plain else list(_slow_first_passes(workload)) or by_waits


def _waited_for(workload: Workload) -> Iterator[Cause]:
    calls, measured = workload.calls, workload.measured
    exposed = _beyond_the_bubble(workload, exposed_part(calls, workload.absent_wait))
    exposed -= passed_on(workload, exposed)
    is_held = _is_held(workload, exposed, measured.fit.member_noise.max())
    # Tensor-parallel ranks share their batch, so its length does not blur their waits.
    in_tp = np.append(workload.run.call_groups["label"] == "tp", False)[calls.group]
    partners = np.full(len(is_held), MISSING)
    partners[calls.member[in_tp]] = calls.group[in_tp]
    is_held |= _is_held(workload, exposed * in_tp, fit_peers(measured.work, Peers.of(partners)).noise)
    if not is_held.any():
        return

    waited = workload.add_up_calls(exposed)
    hit = is_held[:, None] & (waited > 0)
    ranks, is_certain = _late_ranks(workload, exposed)
    is_estimated = exposed[np.isnan(workload.measured_transfer)].sum() > exposed.sum() / 2
    yield Cause(
        kind="late_peer",
        hit=hit,
        cure=without_waits(calls, workload.absent_wait),
        chart=charts.by_rank(workload, waited, hit, "absent"),
        own=waited[hit].mean(),
        usual=0,
        forms=("known" if is_certain else "candidates", "estimated" if is_estimated else "measured"),
        marker=workload.longest_call(exposed),
        absent=ranks,
    )


def _slow_first_passes(workload: Workload) -> Iterator[Cause]:
    """Where other delays cover its own, an absent rank still shows in each step's first micro-batch."""
    members = np.arange(len(workload.ranks))
    for passage in first_passes(workload.run, workload.schedule, workload.judged, workload.peers.label):
        pipelines = Peers.of(np.zeros_like(passage.ranks))
        fit = fit_peers(passage.time, pipelines)
        if not steadily_slow(fit, pipelines)[0]:
            continue
        means = robust.mean(passage.time, axis=1)
        extra = np.expm1(fit.level[0])
        if workload.peers.label[passage.peer] == 0:
            # The first stage may just fetch slowly, which only the first batch feels.
            waited = workload.add_up_calls(workload.absent_wait)[passage.member]
            extra = min(extra, robust.mean(waited) / workload.typical_work)
        is_absent = passage.ranks == passage.ranks[0]
        yield Cause(
            kind="late_peer",
            hit=workload.throughout(members == passage.member),
            cure=Edit(),
            chart=charts.by_group(list(map(str, passage.ranks)), means, is_absent, "rank", "first_pass"),
            own=means[0],
            usual=means[0] / np.exp(fit.level[0]),
            forms=("first_pass",),
            marker=passage.marker,
            absent=(int(passage.ranks[0]),),
            likeness=workload.scaled_by(1 + extra * (members == passage.peer)[:, None]),
        )


def _beyond_the_bubble(workload: Workload, wait: Floats) -> Floats:
    """By call. A healthy pipeline waits for messages too, so they count only where it ends late."""
    calls = workload.calls
    if not calls.is_message.any():
        return wait
    waited = np.nansum(workload.add_up_calls(wait), axis=1)
    fit = fit_peers(_until_last_message(workload), workload.peers)
    lateness = np.nansum(fit.usual * np.expm1(fit.rise), axis=1) * steadily_slow(fit, workload.peers)
    share = robust.share(lateness, waited).clip(0, 1)
    return np.where(calls.is_message, wait * share[calls.member], wait)


def _until_last_message(workload: Workload) -> Floats:
    """By member and step: from the step's opening to the end of its last send or receive, as measured."""
    calls = workload.calls
    since_opening = np.where(calls.is_message, calls.end - workload.schedule.step_opening(calls), np.nan)
    elapsed = np.full(workload.present.shape, np.nan)
    np.fmax.at(elapsed, (calls.member, calls.step), since_opening)
    return elapsed


def _is_held(workload: Workload, wait: Floats, scatter: float) -> Mask:
    """By member. Some healthy rank always comes last: by the cards' spread, and in turn by noise or data."""
    groups = workload.run.call_groups
    absent = groups["absent"].map(len)
    turns = float((absent / (absent + groups["captured"])).max())
    by_chance = critical_score(1) * math.sqrt(turns / workload.steps)
    # The last rank leads by no more than two ranks usually differ.
    lead = HEALTHY_SPREAD + (turns + by_chance) * math.sqrt(2) * scatter
    return robust.mean(workload.add_up_calls(wait), axis=1) > lead * workload.typical_work


def _late_ranks(workload: Workload, exposed: Floats) -> tuple[tuple[int, ...], bool]:
    """The absent ranks that came last, if the captures name them; else the absent members of those groups."""
    calls = workload.calls
    last_rank = calls.recorded(workload.run, "last_rank", MISSING)
    in_named = exposed * np.isin(last_rank, absent_ranks(workload.run))
    if in_named.sum() > exposed.sum() / 2:
        return tuple(_worst(last_rank, in_named)), True

    # The culprit is in every group that waits, unless there are several.
    absent, captured = (workload.run.call_groups[name].to_numpy() for name in ("absent", "captured"))
    groups = [set(absent[group]) for group in _worst(calls.group, exposed / captured[calls.group])]
    candidates = set.intersection(*groups) or set.union(*groups)
    return tuple(sorted(candidates)), len(candidates) == 1


def _worst(keys: Ints, wait: Floats) -> list[int]:
    """The keys with about the most of the wait. Both are by call."""
    waits = pd.Series(wait).groupby(keys).sum()
    return waits.index[waits >= _NAMED * waits.max()].tolist()
