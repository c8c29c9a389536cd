"""How long a step's first micro-batch takes through a pipeline stage whose rank gave no capture.

Its neighbours show when the batch went in and when it came out. Nothing is queued ahead of that batch, so no
other delay of the job can cover this one.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd

from mstxan.analysis import robust
from mstxan.analysis.replay.absent_waits import absent_counts
from mstxan.analysis.replay.judged_steps import JudgedSteps
from mstxan.analysis.replay.schedule import Schedule
from mstxan.model.calls import Operation
from mstxan.model.run import Run
from mstxan.model.table import Floats, Ints


@dataclass(frozen=True)
class FirstPass:
    ranks: Ints
    """Those of the stage, the absent one first."""
    peer: int
    """A member of that stage."""
    member: int
    """The one that waits for the batch, in a call of `marker`."""
    marker: int
    time: Floats
    """By `ranks` and step."""


def first_passes(run: Run, schedule: Schedule, judged: JudgedSteps, stage: Ints) -> Iterator[FirstPass]:
    """For each pipeline that lacks just one rank, if that has a captured peer. `stage` is by member."""
    ranks = pd.Index(judged.members["rank"])
    messages = _messages(schedule, ranks)
    lone = messages[messages["is_lone"] & (absent_counts(run)[messages["group"]] == 1)]
    # A lost record leaves a message without its partner too, but not in most steps.
    lone = lone[lone.groupby(["rank", "place"])["step"].transform("size") > schedule.steps / 2]
    for group, own in lone.groupby("group"):
        pipeline, (absent,) = run.call_groups[["ranks", "absent"]].iloc[cast(int, group)]
        is_first_stage = absent == pipeline[0]
        places = own.drop_duplicates(["rank", "place"]).sort_values(["rank", "place"])
        later = places if is_first_stage else places.iloc[1:]
        # The batch goes on to the next stage, or comes back from the last.
        later = later[(later["operation"] != Operation.SEND) & (later["rank"] == places["rank"].max())]
        if not len(later):
            continue
        sent, received = places.iloc[0], later.iloc[0]

        # In every layout, one pipeline's ranks are another's plus a constant.
        shifts = ranks.to_numpy()[stage == stage[received["member"]]] - received["rank"]
        shifts = np.append(0, shifts[shifts != 0])
        peer = ranks.get_indexer(absent + shifts).max()
        if peer < 0:
            continue
        comes_out = _at_place(messages, "end", received["rank"] + shifts, received["place"])
        if is_first_stage:
            goes_in = _at_place(messages, "opened", absent + shifts, 0)
            # Nothing shows when the absent rank opened its step, so it is taken to do so with its peers.
            goes_in[0] = robust.median(goes_in)
        else:
            goes_in = _at_place(messages, "start", sent["rank"] + shifts, sent["place"])
        yield FirstPass(absent + shifts, peer, received["member"], received["marker"], comes_out - goes_in)


def _messages(schedule: Schedule, ranks: pd.Index) -> pd.DataFrame:
    """A row for each send and receive, with its place among those of its member and step."""
    calls = schedule.calls
    columns = ("member", "step", "group", "marker", "operation", "start", "end")
    table = pd.DataFrame({name: getattr(calls, name) for name in columns})
    table["rank"] = ranks[calls.member]
    table["opened"] = schedule.step_opening(calls)
    # Floats, which the missing ones will need, cannot hold whole timestamps.
    table[["start", "end", "opened"]] -= table["opened"].min()
    table["is_lone"] = ~table.index.isin(schedule.memberships.call)
    table = table[calls.is_message]
    return table.assign(place=table.groupby(["member", "step"]).cumcount())


def _at_place(messages: pd.DataFrame, column: str, ranks: Ints, place: int) -> Floats:
    """By rank and step: that column of the message at `place`, or NaN."""
    by_rank = messages[messages["place"] == place].pivot(index="rank", columns="step", values=column)
    return by_rank.reindex(index=ranks, columns=messages["step"].unique()).to_numpy(np.float64, copy=True)
