"""One rank's summary tables as a recording, using the best that they have for each fact."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mstxan.model.events import Events, Kernels, Kind, Recording, Transfers
from mstxan.model.intervals import lookup, pick
from mstxan.model.table import MISSING, Ints, Strings
from mstxan.read.ascend.hccl import CollectivePieces, groups_of, sequence_numbers
from mstxan.read.summaries.by_rank import Bundle
from mstxan.read.summaries.sources import Figures, Ops
from mstxan.text import Message, duration_text

_TOLERANCE = 0.02
"""The vendor's versions define the sums a little differently: by up to this share of the steps' time."""


@dataclass
class Combined:
    recording: Recording
    """It has kernels only if they tell the whole story. Its steps are MISSING if none were recorded."""
    figures: Figures
    """The steps' parts, if kernels cannot give them."""
    unplaced: Ops
    """Kernels that only count towards the operators."""
    has_clock: bool
    """False if the steps were merely laid end to end from 0."""


def combine(bundle: Bundle, strings: Strings) -> Combined:
    sources = bundle.sources
    recording = Recording(strings=strings, has_operators=True, rank=bundle.rank, device=bundle.device)
    for source in reversed(sources):
        recording.groups |= source.groups
        recording.metadata |= source.metadata
        recording.host = source.host or recording.host

    table = max(
        sources, key=lambda source: (source.kernels.is_timed, len(source.kernels), bool(source.steps))
    )
    listed_calls = next((s.calls for s in sources if len(s.calls) and not len(s.kernels)), Ops.of())
    figures = max((source.figures for source in sources), key=len)
    kernels = table.kernels
    calls = _described(table.calls, listed_calls) if table.calls.is_timed else listed_calls

    is_whole = kernels.is_timed
    if is_whole and len(figures) and (mismatch := _mismatch(kernels, calls, figures)):
        # Older tables list no collectives, which is no damage.
        if len(calls) or mismatch.values["part"] == Message("breakdown.part.compute"):
            recording.problems.append(Message("summaries.disagree", file=table.path.name, how=mismatch))
        is_whole, calls = False, listed_calls

    if is_whole:
        steps = _steps_of_ops(Ops.concat([kernels, calls]), figures)
        recording.kernels = Kernels.of(
            operator=kernels.operator, is_copy=0, stream=kernels.stream, start=kernels.start, end=kernels.end
        )
    elif len(calls):
        steps = _steps_of_calls(calls)
    else:
        steps = _steps_end_to_end(figures.step if len(figures) else np.unique(kernels.step))
    recording.events = steps
    recording.transfers = Transfers.of(
        operation=calls.name,
        group=calls.group,
        sequence=sequence_numbers(strings, calls.name),
        transit=np.minimum(calls.transit, calls.duration),
        start=calls.start,
        end=calls.end,
    )
    unknown_sizes = np.zeros(len(calls), np.int64)
    recording.groups = (
        groups_of(strings, recording.transfers, unknown_sizes, CollectivePieces.of()) | recording.groups
    )
    if is_whole:
        return Combined(recording, Figures.of(), Ops.of(), has_clock=True)
    return Combined(recording, figures, kernels, has_clock=len(calls) > 0)


def _described(exact: Ops, listed: Ops) -> Ops:
    """A kernel table's collectives, with the group and transit that the list of collectives gives."""
    if not len(listed):
        return exact
    names, counts = np.unique(listed.name, return_counts=True)
    # Two groups whose hashes end alike give their calls the same names.
    row = np.where(np.isin(exact.name, names[counts == 1]), lookup(listed.name, exact.name), MISSING)
    return replace(exact, group=pick(listed.group, row), transit=pick(listed.transit, row))


def _mismatch(kernels: Ops, calls: Ops, figures: Figures) -> Message | None:
    """How the rows differ from the vendor's sums, as they do if they were cut or filtered."""
    if (figures.step >= 0).all() and (kernels.step >= 0).any():
        kernels, calls = (ops.take(np.isin(ops.step, figures.step)) for ops in (kernels, calls))
    sums = {
        "compute": (kernels.busy_time(), figures.compute.sum()),
        "communication": (calls.busy_time(), (figures.communication + figures.overlapped.clip(min=0)).sum()),
    }
    for part, (found, stated) in sums.items():
        if abs(found - stated) > _TOLERANCE * (stated if part == "compute" else figures.duration.sum()):
            values = {"found": duration_text(found), "stated": duration_text(stated)}
            return Message("summaries.mismatch", part=Message(f"breakdown.part.{part}"), **values)
    return None


def _steps_of_ops(ops: Ops, figures: Figures) -> Events:
    """As in `step_trace_time.csv`, a step lasts from its first kernel until the next step's."""
    if (ops.step < 0).all() and (figures.step >= 0).any():
        ops = replace(ops, step=_steps_by_lengths(ops, figures))
    numbers, first, last = _extents(ops)
    follows = np.diff(numbers) == 1
    end = np.append(np.where(follows, first[1:], np.minimum(last[:-1], first[1:])), last[-1])
    # Only the step table knows how long the device then stayed idle.
    stated = pick(figures.duration, lookup(figures.step, numbers[-1:]))
    end[-1:] = np.maximum(end[-1:], first[-1:] + stated)
    return _step_events(numbers, first, end)


def _steps_by_lengths(ops: Ops, figures: Figures) -> Ints:
    """For a table without step numbers: the step table's steps follow each other without a gap."""
    float_error_ns = 1_000 * np.arange(1, len(figures) + 1)
    ends = ops.start.min() + np.cumsum(figures.duration) - float_error_ns
    row = ends.searchsorted(ops.start, "right")
    return pick(figures.step, row.clip(max=len(figures) - 1))


def _steps_of_calls(calls: Ops) -> Events:
    """A step lasts from the end of the previous one's last collective, which all its members share."""
    numbers, first, last = _extents(calls)
    follows = np.diff(numbers) == 1
    start = np.append(first[0], np.where(follows, np.minimum(last[:-1], first[1:]), first[1:]))
    return _step_events(numbers, start, np.minimum(last, np.append(start[1:], last[-1])))


def _steps_end_to_end(numbers: Ints) -> Events:
    numbers = numbers[numbers >= 0] if (numbers >= 0).any() else numbers[:1]
    return _step_events(numbers, np.arange(len(numbers)), np.arange(len(numbers)) + 1)


def _extents(ops: Ops) -> tuple[Ints, Ints, Ints]:
    """Each step's number, first start and last end, in time order. Without steps, all is one."""
    if (ops.step >= 0).any():
        ops = ops.take(ops.step >= 0)
    numbers, row = np.unique(ops.step, return_inverse=True)
    first, last = np.full(len(numbers), ops.start.max()), np.zeros(len(numbers), np.int64)
    np.minimum.at(first, row, ops.start)
    np.maximum.at(last, row, ops.end)
    order = np.argsort(first, kind="stable")
    return numbers[order], first[order], last[order]


def _step_events(numbers: Ints, start: Ints, end: Ints) -> Events:
    return Events.of(kind=Kind.STEP, name=0, value=numbers, start=start, end=np.maximum(end, start + 1))
