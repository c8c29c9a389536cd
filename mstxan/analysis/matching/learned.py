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
_TURN = 0.1
"""Of the time between two batches. A stage waits for a whole pass of its neighbour, which is far longer."""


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
    pairs_take_turns = all(len(around) == 1 for around in neighbours.values()) and _take_turns(matching)
    for head in sorted(member for member, around in neighbours.items() if len(around) == 1):
        line = [head]
        while len(onward := neighbours[line[-1]].difference(line[-2:])) == 1:
            line.append(onward.pop())
        job = membership.job_of[head]
        operations = [first_operation[member] for member in line]
        sends_first = operations[0] == Operation.SEND and set(operations[1:]) == {Operation.RECEIVE}
        batched = set(operations) == {Operation.SEND_RECEIVE} and head < line[-1]
        if not onward and (sends_first or (batched and (len(line) > 2 or pairs_take_turns))):
            ranks = tuple(membership.own_rank[member] for member in line)
            pipelines.append(CallGroup(job, "", PIPELINE, ranks, len(ranks)))
    return pipelines if all(line.job.is_whole for line in pipelines) else _like_groups(matching, pipelines)


def _take_turns(matching: Matching) -> bool:
    """The second of two stages waits in a step's first batch, and the first in the next. A ring does not."""
    calls = matching.calls
    one, other = matching.pairs
    is_earlier = calls.member[one] < calls.member[other]
    earlier, later = np.where(is_earlier, one, other), np.where(is_earlier, other, one)
    duration = calls.end - calls.start
    batches = pd.DataFrame(
        {
            "member": calls.member[earlier],
            "step": calls.step[earlier],
            "end": calls.end[earlier],
            "lead": duration[later] - duration[earlier],
        }
    ).sort_values("end")
    in_step = batches.groupby(["member", "step"])
    place = in_step.cumcount()
    turn = in_step["end"].diff()[place == 1].median()
    first_wait, second_wait = batches["lead"][place == 0].median(), -batches["lead"][place == 1].median()
    return bool(first_wait > _TURN * turn and second_wait > _TURN * turn)


def _like_groups(matching: Matching, lines: list[CallGroup]) -> list[CallGroup]:
    """An absent rank may cut a line short. One that fills its group shows the size of all pipelines."""
    passes_messages = np.unique(matching.group[matching.calls.operation >= Operation.SEND])
    groups = [matching.membership.groups[index] for index in passes_messages if index != MISSING]
    whole = {(line.job, line.ranks) for line in lines}
    sizes = {(group.job, group.size) for group in groups if (group.job, tuple(group.ranks)) in whole}
    like = [group for group in groups if (group.job, group.size) in sizes and group.ranks]
    return [line for line in lines if line.job.is_whole] + [
        replace(group, label=PIPELINE) for group in like if not group.job.is_whole
    ]
