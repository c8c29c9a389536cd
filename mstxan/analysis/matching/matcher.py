"""Which calls of a run are one call on several ranks."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mstxan.analysis.matching.arrays import numbered
from mstxan.analysis.matching.clocks import Clocks, Edge, LaneLinks, estimate_clocks
from mstxan.analysis.matching.exchanges import Exchanges
from mstxan.analysis.matching.lanes import POINT_TO_POINT, ROOTED, CallArrays, Lanes, Rows, is_operation
from mstxan.analysis.matching.membership import Membership
from mstxan.analysis.matching.pairing import match_channels
from mstxan.analysis.matching.routing import Routing, route
from mstxan.analysis.matching.unnamed import Trial
from mstxan.model.calls import Operation
from mstxan.model.run import Run
from mstxan.model.table import MISSING, Ints

_LEAST_FITTING_MESSAGES = 0.3
"""Half of a stage's exchanges are with its other neighbour, and a buffered send may end early."""


@dataclass(frozen=True)
class Matching:
    calls: CallArrays
    """On one clock."""
    clocks: Clocks
    membership: Membership
    group: NDArray[np.int32]
    """For each call, an index of `membership.groups`, or MISSING."""
    peer: NDArray[np.int32]
    """For each send or receive, the job's rank at its other end, or MISSING."""
    leader: Rows
    """For each collective, the row that stands for its match: its own, if it has no counterpart."""
    pairs: tuple[Rows, Rows]
    """The two ends of each message."""
    pipelines: list[int]
    """The groups whose messages followed a pipeline's schedule."""


def find_matches(run: Run) -> Matching:
    calls, membership = CallArrays.of(run), Membership(run)
    group = membership.of_call
    is_message = is_operation(calls.operation, POINT_TO_POINT)
    trial = Trial(calls, calls.rows_where(~is_message & (group == MISSING)), membership)
    group[trial.certain_rows] = trial.certain_groups
    collectives = _collective_lanes(calls, calls.rows_where(~is_message & (group != MISSING)), group)
    evidence: list[LaneLinks | Edge] = [_links(calls, collectives)]

    messages = calls.rows_where(is_message)
    _place_in_pipelines(calls, messages[group[messages] == MISSING], membership, group)
    peer = _stated_peers(run, calls, messages, membership, group)
    unaddressed = messages[peer[messages] == MISSING]
    routings = route(calls, unaddressed, membership) if calls.on_cpu else []
    for routing in routings:
        group[routing.rows] = routing.group
        peer[routing.rows] = np.array(membership.groups[routing.group].ranks)[routing.peer]
        evidence += _edges_along(routing, membership)
    addressed = _message_lanes(calls, messages[peer[messages] != MISSING], membership, group, peer)
    batched = unaddressed[(group[unaddressed] != MISSING) & (not calls.on_cpu)]
    exchanges = Exchanges(calls, batched, group[batched].astype(np.int64), membership)
    if not calls.on_cpu:
        evidence.append(_links_of_waiting_receives(calls, addressed))
        evidence.append(
            replace(_links(calls, addressed), least_fitting=_LEAST_FITTING_MESSAGES, may_end_apart=True)
        )
        # A stage opens its step with a call to the stage before it, so the search starts from the later one.
        earlier, later = exchanges.neighbours()
        evidence.append(LaneLinks(exchanges.lanes, later, earlier, _LEAST_FITTING_MESSAGES))
    evidence.append(_links(calls, trial.lanes, needs_proof=True))

    clocks = estimate_clocks(run, calls, evidence)
    calls = clocks.aligned(calls)
    rows, found = trial.groups(calls)
    if len(rows):
        group[rows] = found
        collectives = _collective_lanes(calls, calls.rows_where(~is_message & (group != MISSING)), group)
    leader = np.arange(len(calls), dtype=np.int32)
    followers, leaders = match_channels(calls, collectives)
    leader[followers] = leaders

    sent, exchanged = match_channels(calls, addressed), exchanges.pairs(calls)
    own_rank = np.array(membership.own_rank, np.int32)
    for one, other in (exchanged, exchanged[::-1]):
        peer[one] = own_rank[calls.member[other]]
    pairs = (np.concatenate([sent[0], exchanged[0]]), np.concatenate([sent[1], exchanged[1]]))
    return Matching(
        calls, clocks, membership, group, peer, leader, pairs, [found.group for found in routings]
    )


def _edges_along(routing: Routing, membership: Membership) -> list[Edge]:
    pipeline = membership.groups[routing.group]
    stages = [pipeline.job.members.get(rank, MISSING) for rank in pipeline.ranks]
    neighbours = zip(stages[1:], stages, np.diff(routing.fit.offset).tolist(), strict=False)
    return [
        Edge(later, earlier, offset=ahead, scatter=routing.fit.uncertainty if ahead else 0.0)
        for later, earlier, ahead in neighbours
        if MISSING not in (later, earlier)
    ]


def _place_in_pipelines(
    calls: CallArrays, rows: Rows, membership: Membership, group: NDArray[np.int32]
) -> None:
    """A send or receive that names no group is in its member's pipeline."""
    members, owner = np.unique(calls.member[rows], return_inverse=True)
    pipelines = [membership.pipeline_of(member) for member in members.tolist()]
    group[rows] = np.array([MISSING if index is None else index for index in pipelines], np.int32)[owner]


def _stated_peers(
    run: Run, calls: CallArrays, messages: Rows, membership: Membership, group: NDArray[np.int32]
) -> NDArray[np.int32]:
    peer = np.full(len(calls), MISSING, np.int32)
    rows = messages[calls.operation[messages] != Operation.SEND_RECEIVE]
    own_group, position = group[rows].astype(np.int64), run.calls["peer"].to_numpy()[rows].astype(np.int64)
    own_rank = np.array(membership.own_rank, np.int64)[calls.member[rows]]
    # A group of two leaves no choice. It may be one that was made for these two out of a larger one, whose
    # positions its calls still state.
    first, second = (membership.ranks_at(own_group, np.full(len(rows), place)) for place in (0, 1))
    is_couple = (membership.sizes()[own_group] == 2) & (first != MISSING) & (position != MISSING)
    stated = np.where(is_couple, first + second - own_rank, membership.ranks_at(own_group, position))
    peer[rows] = np.where(stated == own_rank, MISSING, stated)
    return peer


def _collective_lanes(calls: CallArrays, rows: Rows, group: NDArray[np.int32]) -> Lanes:
    return Lanes.of(calls, rows, group[rows] * len(Operation) + calls.operation[rows])


def _message_lanes(
    calls: CallArrays, rows: Rows, membership: Membership, group: NDArray[np.int32], peer: NDArray[np.int32]
) -> Lanes:
    own_rank: Ints = np.array(membership.own_rank, np.int64)[calls.member[rows]]
    is_send = calls.operation[rows] == Operation.SEND
    source, target = np.where(is_send, own_rank, peer[rows]), np.where(is_send, peer[rows], own_rank)
    return Lanes.of(calls, rows, numbered(group[rows], source, target))


def _links_of_waiting_receives(calls: CallArrays, lanes: Lanes) -> LaneLinks:
    """A receive that had to wait ends with its send, even where sends are buffered."""
    lane = lanes.lane_of_places()
    duration = calls.end[lanes.rows] - calls.start[lanes.rows]
    shortest = pd.Series(duration).groupby(lane).transform("min").to_numpy()
    is_send = calls.operation[lanes.rows] == Operation.SEND
    kept = lanes.keeping(is_send | (duration > 2 * shortest))
    own, other = kept.with_references()
    own_sends = calls.operation[kept.rows[kept.first[own]]] == Operation.SEND
    return LaneLinks(kept, np.where(own_sends, other, own), np.where(own_sends, own, other))


def _links(calls: CallArrays, lanes: Lanes, needs_proof: bool = False) -> LaneLinks:
    own, other = lanes.with_references()
    end_together = ~is_operation(calls.operation[lanes.rows[lanes.first[own]]], ROOTED)
    return LaneLinks(lanes, own[end_together], other[end_together], needs_proof=needs_proof)
