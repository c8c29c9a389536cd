"""What a cause examines: one role's schedule, added up by column, member and step."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from mstxan.analysis import robust
from mstxan.analysis.findings import columns
from mstxan.analysis.findings.columns import Columns
from mstxan.analysis.findings.outliers import Fit, fit_peers
from mstxan.analysis.findings.peers import Peers
from mstxan.analysis.findings.thresholds import SIZEABLE_SHARE
from mstxan.analysis.marker_names import MarkerNames
from mstxan.analysis.replay.judged_steps import JudgedSteps
from mstxan.analysis.replay.schedule import CallSites, Edit, Schedule, Segments, edited
from mstxan.model.run import Run
from mstxan.model.table import MISSING, Floats, Ints, Mask


@dataclass(frozen=True)
class Workload:
    """Times are by member and step, and NaN where a member lacks the step."""

    run: Run
    judged: JudgedSteps
    peers: Peers
    markers: MarkerNames
    streamed: Mask
    """By marker: it is timed on the device."""
    columns: Columns
    schedule: Schedule
    has_slow_host: Mask
    """By member: its host cannot keep up, although its peers' hosts do. See `host_bound`."""
    absent_wait: Floats
    """By call: the part of its measured transfer that is really a wait for an absent member."""
    launching: Floats | None = None
    """By member and step: how long a host that sets its rank's pace needs. NaN for the other members."""
    why_rough: str | None = None
    """Why the schedule is made from totals; None if it holds matched calls."""
    unedited: Workload | None = None
    """The workload as it was measured, if this one is edited."""

    def after(self, edit: Edit) -> Workload:
        return replace(self, schedule=edited(self.schedule, edit), unedited=self.measured)

    @property
    def measured(self) -> Workload:
        return self.unedited or self

    @property
    def segments(self) -> Segments:
        return self.schedule.segments

    @property
    def calls(self) -> CallSites:
        return self.schedule.calls

    @property
    def device_work(self) -> Mask:
        """By marker: it is timed on the device, and is no call."""
        return self.streamed & ~self.markers.is_call

    @property
    def steps(self) -> int:
        return self.schedule.steps

    @property
    def follows_batches(self) -> bool:
        """A server's steps are as long as their batches make them, so only ranks can be compared."""
        return self.judged.role in self.run.phases

    @property
    def ranks(self) -> Ints:
        return self.judged.members["rank"].to_numpy(np.int64)

    @cached_property
    def hosts(self) -> Ints:
        """By member, a code. A member of unknown host has one of its own."""
        names = self.judged.members["host"].to_numpy(object)
        codes = pd.factorize(names)[0]
        return np.where(names == "", len(codes) + np.arange(len(codes)), codes)

    @cached_property
    def present(self) -> Mask:
        cells = np.bincount(self.schedule.cell, minlength=self.judged.numbers.size)
        return cells.reshape(self.judged.numbers.shape) > 0

    @cached_property
    def segment_work(self) -> Floats:
        """By segment: its work, as it is compared between ranks."""
        work, launch_factor = self.segments.work, self.schedule.launch_factor
        if launch_factor is None:
            return work
        is_work = self.columns.of_segment >= columns.UNMARKED
        return np.where(is_work, work * launch_factor.ravel()[self.schedule.cell], work)

    @cached_property
    def time(self) -> Floats:
        """By column, too."""
        sums = np.bincount(self._place, self.segment_work, len(self.columns) * self.present.size)
        return np.where(self.present, sums.reshape(-1, *self.present.shape), np.nan)

    @cached_property
    def work(self) -> Floats:
        work: Floats = self.time[columns.WORK].sum(axis=0)
        return work

    @property
    def own_time(self) -> Floats:
        """All that is not blocked: work, estimated work, input and garbage collection."""
        own: Floats = self.time[columns.ESTIMATED :].sum(axis=0)
        return own

    @property
    def exposed_transfer(self) -> Floats:
        return self.add_up_calls(self.calls.exposed_transfer)

    @property
    def time_saved(self) -> Floats:
        """What the edits so far take from a member's own time and its transfers."""
        transfer = self.add_up_calls(self.measured.calls.transfer - self.calls.transfer)
        return self.measured.own_time - self.own_time + transfer

    @cached_property
    def typical_work(self) -> float:
        """A member's own time in a step, input included."""
        return max(float(robust.median(self.own_time.ravel())), 1.0)

    @property
    def call_bytes(self) -> Ints:
        """By call; MISSING if unknown."""
        return self.calls.recorded(self.run, "bytes", MISSING)

    @property
    def measured_transfer(self) -> Floats:
        """By call: as matching measured it, whatever was edited since. NaN where it could not."""
        return self.calls.recorded(self.run, "transfer", np.nan)

    @cached_property
    def fit(self) -> Fit:
        return fit_peers(self.work, self.peers)

    @cached_property
    def sizeable_columns(self) -> list[int]:
        """The columns of work that matter on some member, heaviest first."""
        means = np.nan_to_num(robust.mean(self.time, axis=2))
        heaviest = columns.UNMARKED + np.argsort(-means[columns.WORK].sum(axis=1), kind="stable")
        return [
            int(column) for column in heaviest if means[column].max() > SIZEABLE_SHARE * self.typical_work
        ]

    @cached_property
    def is_routine(self) -> Mask:
        """By column and member: it is in most steps, which a checkpoint is not."""
        return robust.median(self.time, axis=2) > 0

    @property
    def _place(self) -> Ints:
        """By segment: its place in a flattened `time`."""
        return self.columns.of_segment.astype(np.int64) * self.present.size + self.schedule.cell

    def by_cell(self, member: Ints, step: Ints, values: Floats) -> Floats:
        """The values' sums by member and step."""
        sums = np.bincount(member.astype(np.int64) * self.steps + step, values, self.present.size)
        return np.where(self.present, sums.reshape(self.present.shape), np.nan)

    def add_up(self, values: Floats) -> Floats:
        """A value of each segment, by member and step."""
        return self.by_cell(self.segments.member, self.segments.step, values)

    def by_marker(self, values: Floats) -> Floats:
        """A value of each segment, by marker."""
        return self.markers.add_up(self.segments.marker, values)

    def add_up_calls(self, values: Floats) -> Floats:
        """A value of each call, by member and step."""
        return self.by_cell(self.calls.member, self.calls.step, values)

    def scaled_to(self, target: Floats) -> Edit:
        """The edit that makes `time` equal to `target`. Estimated work changes as the measured work does."""
        factor = robust.factor(target, self.time)
        factor[columns.ESTIMATED] = robust.factor(target[columns.WORK].sum(axis=0), self.work)
        factor[columns.BLOCKED] = 1
        return Edit(work=factor.astype(np.float32).ravel()[self._place])

    def longest_call(self, time: Floats) -> int:
        """The marker that has the most of this time, which is by call."""
        return int(self.markers.add_up(self.calls.marker, time).argmax())

    def throughout(self, members: Mask) -> Mask:
        """By member and step: every step of these members."""
        return self.present & members[:, None]

    def scaled_by(self, factor: Floats) -> Edit:
        """The edit that multiplies all work by a factor for each member and step."""
        target = self.time.copy()
        target[columns.WORK] *= np.nan_to_num(factor, nan=1)
        return self.scaled_to(target)

    def shortened_by(self, delay: Floats, column: int | slice = slice(None)) -> Edit:
        """The edit that takes a delay, given like `time[column]`, out of the longest segments there."""
        by_column = np.zeros_like(self.time)
        by_column[column] = delay
        delay = by_column.ravel()
        rows = np.flatnonzero(delay[self._place] > 0)
        work = self.segment_work[rows]
        pieces = pd.DataFrame({"place": self._place[rows], "work": work}).sort_values("work", ascending=False)
        taken_before = (pieces.groupby("place")["work"].cumsum() - pieces["work"]).sort_index().to_numpy()
        taken = (delay[self._place[rows]] - taken_before).clip(0, work)
        factor = np.ones(len(self.schedule.cell), np.float32)
        factor[rows] = 1 - robust.share(taken, work)
        return Edit(work=factor)
