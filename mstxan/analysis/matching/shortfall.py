"""What matching could not do, and why."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mstxan.analysis.matching.lanes import POINT_TO_POINT, is_operation
from mstxan.analysis.matching.matcher import Matching
from mstxan.analysis.matching.waiting import Waits
from mstxan.model.table import MISSING, Ints, Mask
from mstxan.text import Message


def notes_on_matching(matching: Matching, waits: Waits, matches: pd.DataFrame) -> list[Message]:
    total = len(matching.calls)
    is_alone = ~waits.is_complete
    is_alone[matches["call"].to_numpy()] = False
    rows = np.flatnonzero(is_alone)
    notes = []
    for reason, applies in _reasons(matching, rows).items():
        if count := int(applies.sum()):
            why = Message(f"matching.{reason}")
            notes.append(Message("matching.unmatched", count=f"{count:,}", total=f"{total:,}", why=why))
    if blank := int(np.isnan(waits.wait).sum()):
        notes.append(Message("matching.waiting_unknown", count=f"{blank:,}", total=f"{total:,}"))
    jobs = [job for job in dict.fromkeys(matching.membership.job_of) if not job.is_size_stated]
    if jobs and matches["complete"].any():
        notes.append(Message("matching.size_assumed", count=max(len(job.members) for job in jobs)))
    return notes


def _reasons(matching: Matching, rows: Ints) -> dict[str, Mask]:
    """Exactly one holds for each unmatched call."""
    calls, membership = matching.calls, matching.membership
    group, peer = matching.group[rows], matching.peer[rows]
    is_message = is_operation(calls.operation[rows], POINT_TO_POINT)
    captured = np.array([*(len(each.members) for each in membership.groups), 0])[group]
    is_only_rank = np.array([len(job.members) == 1 for job in membership.job_of])[calls.member[rows]]
    ranks = membership.first_rank[calls.member[rows]] + peer
    peer_is_absent = (peer != MISSING) & ~np.isin(ranks, membership.first_rank + membership.own_rank)
    absent = is_only_rank | (captured == 1) | peer_is_absent
    no_peer = ~absent & is_message & (peer == MISSING)
    no_group = ~absent & ~is_message & (group == MISSING)
    return {
        "absent": absent,
        "no_peer": no_peer,
        "no_group": no_group,
        "lost": ~(absent | no_peer | no_group),
    }
