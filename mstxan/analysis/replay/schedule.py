"""What replay runs: each rank's work in order, and the calls at which it waits for others."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mstxan.model.calls import Operation
from mstxan.model.run import Run
from mstxan.model.table import MISSING, Floats, Ints, Mask

Factors = NDArray[np.floating[Any]]
"""Mostly float32, as a large job has millions of segments for each edit."""
Rows = TypeVar("Rows", "Segments", "CallSites", "Memberships")


@dataclass(frozen=True)
class Segments:
    """The stretches of the judged steps, by member and time. Moments are on the clock that all share.

    Here and below, `member` and `step` count from 0 within the role and its judged steps.
    """

    member: Ints
    step: Ints
    marker: Ints
    span: Ints
    state: Ints
    start: Ints
    end: Ints
    work: Floats
    """The part that the rank spends on its own, from the segment's start. The rest is spent in calls."""
    compute: Floats
    """The part in which a kernel runs; NaN without kernels."""


@dataclass(frozen=True)
class CallSites:
    """Where each collective, send and receive stands in its rank's work.

    A position is a row of `Segments`: everything before that row is done.
    """

    row: Ints
    """In `Run.calls`, or -1 for a barrier that left no record."""
    member: Ints
    step: Ints
    marker: Ints
    group: Ints
    """A row of `Run.call_groups`, or -1."""
    operation: Ints
    start: Ints
    end: Ints
    issued_at: Ints
    """The position at which the rank issues it."""
    awaited_at: Ints
    """The position that the rank cannot pass before it has ended, or -1."""
    issued: Ints
    """With `awaited`, the measured moments, which order the events at one position."""
    awaited: Ints
    queued_behind: Ints
    """The call that must end before it can start, or -1."""
    latency: Floats
    """From when it could start to when it does."""
    transfer: Floats
    """From the last arrival that it waits for to its end."""
    blocked: Floats
    """How long the rank did nothing else before its end."""

    def recorded(self, run: Run, column: str, unknown: float) -> NDArray[Any]:
        """That column of `Run.calls`, whatever was edited since; `unknown` for a call without a record."""
        values: NDArray[Any] = np.append(run.calls[column].to_numpy(), unknown)[self.row]
        return values

    @property
    def is_message(self) -> Mask:
        """A send or a receive, or a batch of them."""
        return self.operation >= Operation.SEND

    @property
    def exposed_transfer(self) -> Floats:
        return np.minimum(self.transfer, self.blocked)

    @property
    def usual_transfer(self) -> Floats:
        """The median over the member's calls of this marker at the same place in their steps."""
        transfer = pd.Series(self.transfer)
        place = transfer.groupby([self.member, self.step, self.marker]).cumcount()
        return transfer.groupby([self.member, self.marker, place]).transform("median").to_numpy(np.float64)


@dataclass(frozen=True)
class Memberships:
    """Which rows of `CallSites` are one call on several ranks."""

    match: Ints
    call: Ints
    waits: Mask


@dataclass(frozen=True)
class Schedule:
    segments: Segments
    calls: CallSites
    memberships: Memberships
    members: int
    window: Ints
    """By step. A window is a run of steps that is replayed in one piece, from its measured start."""
    launch_factor: Floats | None = None
    """By member and step: how many times longer its host launches than the segments' work shows."""

    @property
    def steps(self) -> int:
        return len(self.window)

    @cached_property
    def has_kernels(self) -> bool:
        return not np.isnan(self.segments.compute).all()

    @cached_property
    def cell(self) -> Ints:
        """By segment: its place in a flattened array by member and step."""
        return self.segments.member.astype(np.int64) * self.steps + self.segments.step

    def step_opening(self, calls: CallSites) -> Ints:
        """By call: when its member opened the step."""
        cell = calls.member.astype(np.int64) * self.steps + calls.step
        return self.segments.start[np.searchsorted(self.cell, cell)]


@dataclass(frozen=True, eq=False)
class Edit:
    """A change to a schedule's durations. Every question put to replay is a list of these."""

    work: Factors | None = None
    """A factor for each segment's work."""
    transfer: Factors | None = None
    """A factor for each call's transfer."""
    launch_factor: Floats | None = None
    """A new one for the schedule."""


def take(table: Rows, rows: NDArray[Any] | slice) -> Rows:
    columns = {column.name: getattr(table, column.name)[rows] for column in fields(table)}
    return replace(table, **columns)


def stack(first: Rows, second: Rows) -> Rows:
    columns = {
        column.name: np.concatenate([getattr(first, column.name), getattr(second, column.name)])
        for column in fields(first)
    }
    return replace(first, **columns)


def with_calls(schedule: Schedule, calls: CallSites, match: Ints) -> Schedule:
    """The schedule with more calls, each of which waits for those that have the same `match`."""
    known = schedule.memberships
    added = Memberships(
        match=match + known.match.max(initial=-1) + 1,
        call=np.arange(len(match)) + len(schedule.calls.row),
        waits=np.ones(len(match), bool),
    )
    return replace(schedule, calls=stack(schedule.calls, calls), memberships=stack(known, added))


def barrier_sites(member: Ints, step: Ints, position: Ints, moment: Ints) -> CallSites:
    """Calls that left no record, each issued and awaited at one position."""
    none = np.full(len(member), MISSING)
    return CallSites(
        row=none,
        member=member,
        step=step,
        marker=none,
        group=none,
        operation=np.full(len(member), Operation.BARRIER),
        start=moment,
        end=moment,
        issued_at=position,
        awaited_at=position,
        issued=moment,
        awaited=moment + 1,
        queued_behind=none,
        latency=np.zeros(len(member)),
        transfer=np.zeros(len(member)),
        blocked=np.zeros(len(member)),
    )


def edited(schedule: Schedule, edit: Edit) -> Schedule:
    segments, calls = schedule.segments, schedule.calls
    if edit.work is not None:
        segments = replace(segments, work=segments.work * edit.work)
    if edit.transfer is not None:
        calls = replace(calls, transfer=calls.transfer * edit.transfer)
    launch_factor = schedule.launch_factor if edit.launch_factor is None else edit.launch_factor
    return replace(schedule, segments=segments, calls=calls, launch_factor=launch_factor)
