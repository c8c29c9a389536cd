"""The stages and groups that the calls show, where the captures do not state them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from mstxan.analysis.matching.arrays import numbered
from mstxan.analysis.matching.matcher import Matching
from mstxan.analysis.matching.membership import PIPELINE, CallGroup
from mstxan.model.calls import Operation
from mstxan.model.run import Run
from mstxan.model.table import MISSING

_PEER_LABELS = ("tp", "cp", "ep", "dp", "dp_cp", PIPELINE)


def with_learned_layout(run: Run, matching: Matching) -> Run:
    membership = matching.membership
    stated = [group for group in membership.groups if group.is_stated and group.ranks]
    pipelines = [group for group in stated if group.label == PIPELINE and group.size > 1]
    # Any two ranks that trade messages fit a schedule, so only a longer one proves a pipeline.
    scheduled = [membership.groups[index] for index in matching.pipelines]
    pipelines = pipelines or _pipelines_of_messages(matching)
    pipelines = pipelines or [replace(group, label=PIPELINE) for group in scheduled if group.size > 2]
    stage = run.members["stage"].to_numpy().copy()
    for pipeline in pipelines:
        for position, rank in enumerate(pipeline.ranks):
            member = pipeline.job.members.get(rank)
            if member is not None and stage[member] == MISSING:
                stage[member] = position

    labelled = [group for group in stated if group.label in _PEER_LABELS and group.size > 1]
    known = set(zip(run.groups["member"].tolist(), run.groups["label"].tolist(), strict=True))
    rows, sizes = [], defaultdict(set)
    for group in dict.fromkeys([*labelled, *pipelines]):
        peers = hash((group.job.replica, *sorted(group.ranks)))
        sizes[group.label].add(group.size)
        for member in group.members:
            if (member, group.label) not in known:
                known.add((member, group.label))
                rows.append((member, group.label, peers))
    if not rows:
        return replace(run, members=run.members.assign(stage=stage))
    learned = pd.DataFrame(rows, columns=["member", "label", "peers"])
    groups = pd.concat([run.groups, learned], ignore_index=True) if len(run.groups) else learned
    layout = {label: min(seen) for label, seen in sizes.items() if len(seen) == 1 and label != "dp_cp"}
    return replace(run, members=run.members.assign(stage=stage), groups=groups, layout=layout | run.layout)


def _pipelines_of_messages(matching: Matching) -> list[CallGroup]:
    """Members that pass messages along a line, on which only the first starts by sending.

    Context parallelism passes them round a ring, in which every member sends at once.
    """
    calls, membership = matching.calls, matching.membership
    one, other = matching.pairs
    if not len(one):
        return []
    _, examples = np.unique(numbered(calls.member[one], calls.member[other]), return_index=True)
    neighbours: dict[int, set[int]] = defaultdict(set)
    for member, peer in zip(
        calls.member[one[examples]].tolist(), calls.member[other[examples]].tolist(), strict=True
    ):
        neighbours[member].add(peer)
        neighbours[peer].add(member)
    rows = np.sort(np.concatenate([one, other]))
    members, firsts = np.unique(calls.member[rows], return_index=True)
    first_operation = dict(zip(members.tolist(), calls.operation[rows[firsts]].tolist(), strict=True))

    pipelines = []
    for head in sorted(member for member, around in neighbours.items() if len(around) == 1):
        line = [head]
        while len(onward := neighbours[line[-1]].difference(line[-2:])) == 1:
            line.append(onward.pop())
        job = membership.job_of[head]
        operations = [first_operation[member] for member in line]
        sends_first = operations[0] == Operation.SEND and set(operations[1:]) == {Operation.RECEIVE}
        batched = set(operations) == {Operation.SEND_RECEIVE} and len(line) > 2 and head < line[-1]
        if not onward and job.is_whole and (sends_first or batched):
            ranks = tuple(membership.own_rank[member] for member in line)
            pipelines.append(CallGroup(job, "", PIPELINE, ranks, len(ranks)))
    return pipelines
