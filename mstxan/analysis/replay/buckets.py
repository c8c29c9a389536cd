"""Work that runs beside a chain of collectives, in a capture whose kernels would have shown it.

DDP, FSDP and Megatron reduce or gather bucket after bucket while a pass goes on. Without kernels, all time
under those calls looks blocked, so the rank that comes last seems to do far more work than the others.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mstxan.analysis.marker_names import MarkerNames
from mstxan.analysis.replay.measured import STAMP_TOLERANCE
from mstxan.analysis.replay.schedule import CallSites, Schedule, Segments
from mstxan.model.breakdown import NO_MARKER, State
from mstxan.model.calls import Operation
from mstxan.model.intervals import run_starts
from mstxan.model.table import MISSING, Floats, Ints, Mask

_BUCKETED = (Operation.ALL_REDUCE, Operation.REDUCE_SCATTER, Operation.ALL_GATHER)
_BLOCKING_GROUPS = ("tp", "ep", "cp", "pp", "mp")
"""A pass cannot go on without the result of these groups' calls."""
_QUEUED = 0.05
"""A call that starts within this share of the previous call's length after its end was waiting behind it."""
WIDER_IF_OVERLAPPED = 2.0
"""Chains overlap if ranks differ so many times more between their calls than in the work before them."""
_MOSTLY = 0.75
"""Of the chains. Uneven micro-batches leave work missing by chance in up to half of them."""
_PRIOR_WEIGHT = 0.1
"""A rank's pace is that of the pass before its first call, steadied by this much of its earlier work."""


@dataclass(frozen=True)
class _Chains:
    """Consecutive calls of one member and group within one outermost marker. Arrays are by call."""

    call: Ints
    chain: Ints
    kind: Ints
    """Equal for chains of one group and marker."""
    family: Ints
    """Equal for chains of one marker whose groups have one label and size, and so run the same code."""
    pass_start: Ints
    """The position at which the outermost marker begins."""
    missing_work: Floats
    """How much less work the pass shows than the step's other such passes; NaN if all have chains."""

    @property
    def firsts(self) -> Ints:
        return run_starts(self.chain)

    @property
    def lasts(self) -> Ints:
        lasts: Ints = np.append(self.firsts[1:], len(self.chain)) - 1
        return lasts

    def take(self, rows: Mask) -> _Chains:
        chain = np.unique(self.chain[rows], return_inverse=True)[1]
        return _Chains(
            call=self.call[rows],
            chain=chain,
            kind=self.kind[rows],
            family=self.family[rows],
            pass_start=self.pass_start[rows],
            missing_work=self.missing_work[rows],
        )


def with_overlapped_buckets(schedule: Schedule, markers: MarkerNames, groups: pd.DataFrame) -> Schedule:
    """`groups` is `Run.call_groups`."""
    blocks = np.append(groups["label"].isin(_BLOCKING_GROUPS).to_numpy(), False)
    purpose = np.append(groups.groupby(["label", "size"]).ngroup().to_numpy(), MISSING)
    chains = _find_chains(schedule, markers, ~blocks[schedule.calls.group], purpose)
    if len(chains.call):
        chains = chains.take(_overlaps(schedule, chains))
    return _run_beside_work(schedule, chains) if len(chains.call) else schedule


def _find_chains(schedule: Schedule, markers: MarkerNames, may_overlap: Mask, purpose: Ints) -> _Chains:
    """`may_overlap` is by call. `purpose` is by group, and equal for groups of one label and size."""
    calls, segments = schedule.calls, schedule.segments
    is_nested = markers.parent[calls.marker] != NO_MARKER
    call = np.flatnonzero(may_overlap & is_nested & np.isin(calls.operation, _BUCKETED) & (calls.blocked > 0))
    if not len(call):
        return _Chains(call, call, call, call, call, np.zeros(0))
    # A call of another group, such as a send, does not end the pass.
    root = markers.root[segments.marker[_latest_work(segments)]]
    pass_starts = np.flatnonzero(
        (np.diff(root, prepend=root[0] - 1) != 0) | (np.diff(schedule.cell, prepend=-1) != 0)
    )
    pass_start = pass_starts[np.searchsorted(pass_starts, calls.issued_at[call], "right") - 1]

    order = np.lexsort((calls.group[call], pass_start))
    call, pass_start = call[order], pass_start[order]
    group = calls.group[call].astype(np.int64)
    chain = np.cumsum((np.diff(pass_start, prepend=-1) != 0) | (np.diff(group, prepend=-2) != 0)) - 1
    kind = np.unique(group * len(markers) + root[pass_start], return_inverse=True)[1]
    family = purpose[group] * len(markers) + root[pass_start]
    missing_work = _missing_work(schedule, pass_starts, root[pass_starts], pass_start)
    return _Chains(call, chain, kind, family, pass_start, missing_work).take(np.bincount(chain)[chain] > 1)


def _missing_work(schedule: Schedule, pass_starts: Ints, root: Ints, with_calls: Ints) -> Floats:
    """For the passes that start at `with_calls`. Often only the last micro-batch reduces gradients."""
    work = pd.Series(np.add.reduceat(schedule.segments.work, pass_starts), index=pass_starts)
    without_calls = work.mask(work.index.isin(with_calls))
    usual = without_calls.groupby([schedule.cell[pass_starts], root]).transform("median")
    return (usual - work).reindex(with_calls).to_numpy(np.float64)


def _work_before(schedule: Schedule, chains: _Chains) -> tuple[Floats, Floats]:
    """By chain: the work before its first call, within its pass and within its step."""
    # A late batch or a pause says nothing of a rank's pace.
    is_pause = np.isin(schedule.segments.state, (State.INPUT, State.GARBAGE_COLLECTION))
    done = np.append(0, np.cumsum(np.where(is_pause, 0, schedule.segments.work)))
    first_call = schedule.calls.issued_at[chains.call[chains.firsts]]
    pass_start = chains.pass_start[chains.firsts]
    step_start = np.searchsorted(schedule.cell, schedule.cell[pass_start])
    return done[first_call] - done[pass_start], done[first_call] - done[step_start]


def _overlaps(schedule: Schedule, chains: _Chains) -> Mask:
    """By call. If the calls blocked, ranks would differ between them as elsewhere, and no work be missing."""
    calls, firsts = schedule.calls, chains.firsts
    done = np.append(0, np.cumsum(schedule.segments.work))[calls.issued_at[chains.call]]
    in_pass, in_step = _work_before(schedule, chains)
    table = pd.DataFrame(
        {"between": np.maximum.reduceat(done, firsts) - done[firsts], "in_pass": in_pass, "in_step": in_step}
    )
    by_step = (
        table.clip(lower=1).transform(np.log).groupby([chains.kind[firsts], calls.step[chains.call[firsts]]])
    )
    spread = (by_step.max() - by_step.min()).groupby(level=0).median()
    overlaps = spread["between"] > WIDER_IF_OVERLAPPED * spread[["in_pass", "in_step"]].max(axis=1)
    blocked = calls.blocked[chains.call]
    blocked_between = np.add.reduceat(blocked, firsts) - blocked[chains.lasts]
    hides_work = pd.Series(chains.missing_work[firsts] > blocked_between / 2)
    overlaps |= hides_work.groupby(chains.kind[firsts]).mean() > _MOSTLY
    # A hot expert or an absent rank hides the sign in its own group, so a family's groups vote.
    family = chains.family[np.unique(chains.kind, return_index=True)[1]]
    votes = overlaps.groupby(family).transform("mean")
    return np.isin(chains.kind, spread.index[votes >= 0.5])


def _run_beside_work(schedule: Schedule, chains: _Chains) -> Schedule:
    """The pass goes on under every call but the last, and waits for them all at its end."""
    calls, segments = schedule.calls, schedule.segments
    position = calls.issued_at[chains.call]
    follows = np.diff(chains.chain, prepend=-1) == 0
    lengths = np.diff(position, prepend=0) * follows
    link = np.repeat(np.arange(len(position)), lengths)
    rows = position[link] - (np.cumsum(lengths)[link] - np.arange(len(link)))
    # Time in other groups' calls stays blocked.
    is_blocked = segments.state[rows] == State.BLOCKED
    is_free = ~is_blocked | (segments.marker[rows] == calls.marker[chains.call[link - 1]])
    rows, link, is_blocked = rows[is_free], link[is_free], is_blocked[is_free]

    duration = (segments.end[rows] - segments.start[rows]).astype(float)
    available = np.bincount(link, duration, len(position)).astype(float)
    share = _work_between(schedule, chains, available) / np.maximum(available, 1)
    work, state = segments.work.copy(), segments.state.copy()
    work[rows] = duration * share[link]
    state[rows[is_blocked]] = State.WORK
    # The work under a call goes on in the marker that was running before it.
    running = np.arange(len(work))
    running[rows[is_blocked]] = _latest_work(segments)[rows[is_blocked]]

    elapsed = segments.work.copy()
    elapsed[rows] = duration
    calls = _others_moved(_awaited_together(calls, chains), chains, elapsed, work)
    segments = replace(segments, marker=segments.marker[running], span=segments.span[running])
    return replace(schedule, segments=replace(segments, work=work, state=state), calls=calls)


def _latest_work(segments: Segments) -> Ints:
    """By segment: itself, or the last one before it that is not blocked."""
    return np.maximum.accumulate(np.arange(len(segments.state)) * (segments.state != State.BLOCKED))


def _awaited_together(calls: CallSites, chains: _Chains) -> CallSites:
    follows = np.flatnonzero(np.diff(chains.chain, prepend=-1) == 0)
    earlier, later = chains.call[follows - 1], chains.call[follows]
    last = chains.call[chains.lasts][chains.chain[follows]]
    awaited_at, awaited = calls.awaited_at.copy(), calls.awaited.copy()
    blocked, queued_behind = calls.blocked.copy(), calls.queued_behind.copy()
    awaited_at[earlier] = calls.awaited_at[last]
    awaited[earlier] = calls.awaited[last]
    blocked[earlier] = 0
    queued_behind[later] = earlier
    return replace(
        calls, awaited_at=awaited_at, awaited=awaited, blocked=blocked, queued_behind=queued_behind
    )


def _others_moved(calls: CallSites, chains: _Chains, elapsed: Floats, work: Floats) -> CallSites:
    """Other groups' calls within a chain stay after as much work as had elapsed when they were issued."""
    order = np.argsort(calls.issued_at[chains.call[chains.firsts]])
    first = calls.issued_at[chains.call[chains.firsts]][order]
    last = calls.issued_at[chains.call[chains.lasts]][order]
    chain = np.searchsorted(first, calls.issued_at) - 1
    is_inside = (chain >= 0) & (calls.issued_at < last[chain]) & (calls.blocked > 0)
    is_inside[chains.call] = False
    moved, chain = np.flatnonzero(is_inside), chain[is_inside]

    elapsed, done = (np.append(0, np.cumsum(values)) for values in (elapsed, work))
    wanted = done[first[chain]] + elapsed[calls.issued_at[moved]] - elapsed[first[chain]]
    position = np.searchsorted(done, wanted - STAMP_TOLERANCE).clip(calls.issued_at[moved], last[chain])
    issued_at, awaited_at, latency = calls.issued_at.copy(), calls.awaited_at.copy(), calls.latency.copy()
    issued_at[moved] = position
    awaited_at[moved] = np.maximum(awaited_at[moved], position)
    latency[moved] = 0
    return replace(calls, issued_at=issued_at, awaited_at=awaited_at, latency=latency)


def _work_between(schedule: Schedule, chains: _Chains, available: Floats) -> Floats:
    """By call: the work since the call before it.

    That is the time between their starts, unless the call was queued. Then it is what the others needed, at
    this rank's pace.
    """
    calls, firsts = schedule.calls, chains.firsts
    start, end = calls.start[chains.call], calls.end[chains.call]
    is_queued = np.zeros(len(start), bool)
    is_queued[1:] = start[1:] - end[:-1] < np.maximum(_QUEUED * (end - start)[:-1], STAMP_TOLERANCE)
    is_queued[firsts] = False

    in_pass, in_step = _work_before(schedule, chains)
    pace = (in_pass + _PRIOR_WEIGHT * in_step + 1)[chains.chain]
    is_seen = ~is_queued & ~np.append(False, is_queued[:-1])
    bucket = np.arange(len(start)) - firsts[chains.chain]
    seen = pd.Series(np.where(is_seen, available / pace, np.nan))
    in_group, in_family = (
        seen.groupby([like, bucket]).transform("median") for like in (chains.kind, chains.family)
    )
    # All of a group are queued behind a slow link or an absent rank.
    expected_work = in_group.fillna(in_family).to_numpy() * pace
    # If every rank is, what the pass lacks is shared among the calls that are left.
    is_unknown = np.isnan(expected_work)
    unknown_count = np.bincount(chains.chain, is_unknown)[chains.chain]
    lacking = np.nan_to_num(chains.missing_work).clip(min=0)
    expected_work[is_unknown] = lacking[is_unknown] / unknown_count[is_unknown]

    latest_known = np.maximum.accumulate(np.where(is_queued, 0, np.arange(len(start))))
    elapsed, expected = np.cumsum(available), np.cumsum(expected_work)
    issued = np.minimum(elapsed, elapsed[latest_known] + expected - expected[latest_known])
    between: Floats = np.diff(issued, prepend=0)
    return between
