"""Who waits for whom: each call matched with the same call on the other ranks. See docs/communication.md."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mstxan.analysis.matching.arrays import Components, stable_order
from mstxan.analysis.matching.clocks import offsets_for_display
from mstxan.analysis.matching.exposure import exposed_waiting, with_waiting, without_calls
from mstxan.analysis.matching.lanes import Rows
from mstxan.analysis.matching.learned import with_learned_layout
from mstxan.analysis.matching.matcher import Matching, find_matches
from mstxan.analysis.matching.shortfall import notes_on_matching
from mstxan.analysis.matching.waiting import measure_waits
from mstxan.model.run import Run
from mstxan.model.table import MISSING, Ints

__all__ = ["match_run"]


def match_run(run: Run) -> Run:
    """A new run, with its calls matched, their waiting measured and its clocks' offsets known."""
    matching = find_matches(run)
    offsets = offsets_for_display(run, matching.clocks, _families(matching))
    run = replace(run, members=run.members.assign(clock_offset=offsets))
    run = with_learned_layout(run, matching)
    if not len(run.calls):
        return replace(run, breakdown=without_calls(run.breakdown))

    match, call = _matched_rows(matching)
    waits = measure_waits(run, matching)
    flags = {"waits": ~waits.is_free[call], "complete": waits.is_complete[call]}
    matches = pd.DataFrame({"match": match, "call": call, **flags}, copy=False)
    notes = notes_on_matching(matching, waits, matches)
    call_groups, call_group = matching.membership.table(matching.group)
    peer_rank = _peer_ranks(matching)
    size_is_assumed = not all(job.is_size_stated for job in matching.membership.job_of)
    del matching  # It holds a second copy of every call's times.
    columns = {name: run.calls[name].to_numpy() for name in run.calls} | {
        "call_group": call_group,
        "peer_rank": peer_rank,
        "wait": waits.wait,
        "transfer": waits.transfer,
        "waiting": exposed_waiting(run.calls, waits.wait),
        "last_rank": waits.last_rank,
    }
    calls = pd.DataFrame(columns, copy=False)
    return replace(
        run,
        calls=calls,
        matches=matches,
        call_groups=call_groups,
        size_is_assumed=size_is_assumed,
        breakdown=with_waiting(run.breakdown, calls, ["member", "step"]),
        self_times=with_waiting(run.self_times, calls, ["member", "step", "marker"]),
        notes=[*run.notes, *notes],
    )


def _matched_rows(matching: Matching) -> tuple[Rows, Rows]:
    """Matches and their calls, in order: the collectives that have a counterpart, and then the messages."""
    leader = matching.leader
    is_leader = np.zeros(len(leader), bool)
    is_leader[leader[leader != np.arange(len(leader), dtype=np.int32)]] = True
    rows = np.flatnonzero(is_leader[leader]).astype(np.int32)
    match = (np.cumsum(is_leader, dtype=np.int32) - 1)[leader[rows]]
    order = stable_order(match)
    message = np.arange(len(matching.pairs[0]), dtype=np.int32) + np.int32(is_leader.sum())
    both_ends = np.column_stack(matching.pairs).ravel()
    return np.concatenate([match[order], message.repeat(2)]), np.concatenate([rows[order], both_ends])


def _peer_ranks(matching: Matching) -> NDArray[np.int32]:
    rank = matching.peer.copy()
    known = np.flatnonzero(rank != MISSING)
    rank[known] += matching.membership.first_rank[matching.calls.member[known]]
    return rank


def _families(matching: Matching) -> Ints:
    """Equal for members whose clocks are related, be it only because their calls matched as they stood."""
    family, member = matching.clocks.family, matching.calls.member
    if len(np.unique(family)) < 2:
        return family
    joined = Components(len(family))
    for rows, others in ((slice(None), matching.leader), matching.pairs):
        own, other = family[member[rows]], family[member[others]]
        for code in np.unique((own * len(family) + other)[own != other]).tolist():
            joined.join(*divmod(code, len(family)))
    return joined.roots()[family]
