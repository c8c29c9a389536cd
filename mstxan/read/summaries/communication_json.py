"""`communication.json` and `cluster_communication.json`: when each collective started, and how long it took.

Their wait times are not used. They describe one of a collective's planes, and miss the waits on the others.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from mstxan.errors import MstxanError
from mstxan.model.events import Group
from mstxan.model.table import MISSING, Floats, Ints, Strings, encodable
from mstxan.read.summaries.kinds import SummaryKind
from mstxan.read.summaries.sources import LONGEST_NS, Ops, SummarySource, identifier, rows_by_owner
from mstxan.read.summaries.step_table import ranks_in
from mstxan.read.text_file import json_value, read_text
from mstxan.text import Message

T = TypeVar("T")
TOTALS = "Total Op Info"
_MOST_RANKS = 1 << 24
"""A larger number is no rank. HCCL writes 4294967295 for none."""
_LATEST_US = 2**62 / 1_000


class _Times(msgspec.Struct):
    start: float | None = msgspec.field(name="Start Timestamp(us)", default=None)
    elapsed: float | None = msgspec.field(name="Elapse Time(ms)", default=None)
    transit: float | None = msgspec.field(name="Transit Time(ms)", default=None)


class _CallEntry(msgspec.Struct):
    times: _Times = msgspec.field(name="Communication Time Info", default_factory=_Times)


_OfRank = dict[str, dict[str, dict[str, _CallEntry]]]
"""By step, by `p2p` or `collective`, and by `name@group`."""
_OfCluster = dict[str, dict[str, dict[str, dict[str, _CallEntry]]]]
"""By the group's ranks, by step, by `name@group`, and by rank."""
_Links = dict[str, dict[str, dict[str, dict[str, object]]]]
"""As `_OfRank`, and then by link, such as `0-7`."""
_Entry = tuple[str, str, str, _Times]
"""Rank, step, `name@group` and times."""


def read_communication(file: Path, kind: SummaryKind, strings: Strings) -> list[SummarySource]:
    problems: list[Message] = []
    text = read_text(file, problems)
    groups: dict[str, Group] = {}
    if kind is SummaryKind.CLUSTER_COMMUNICATION:
        by_group = _decoded(text, _OfCluster, file)
        entries, groups = list(_cluster_entries(by_group)), _groups(by_group)
    else:
        entries = list(_rank_entries(_decoded(text, _OfRank, file)))
        if file.name == kind.value:
            groups = _groups_in_matrix(file.with_name("communication_matrix.json"), problems)
    entries = [entry for entry in entries if not entry[2].startswith(TOTALS)]
    if not entries:
        return []

    ranks, steps, labels, times = zip(*entries, strict=True)
    names, _, group_names = zip(*(encodable(label).partition("@") for label in labels), strict=True)
    calls = calls_of(
        step=np.array([identifier(step) for step in steps]),
        name=strings.codes(names),
        group=strings.codes(group_names),
        times=np.array([(each.start, each.elapsed, each.transit) for each in times], float).T,
    )
    rank = np.array([identifier(rank) for rank in ranks])
    return [
        SummarySource(
            file,
            kind,
            own_rank,
            calls=own_calls,
            groups=groups_used(own_calls, groups, strings),
            problems=problems,
        )
        for own_rank, own_calls in calls_by_rank(file, calls, rank, problems).items()
    ]


def calls_of(step: Ints, name: Ints, group: Ints, times: Floats) -> Ops:
    """`times` has three rows, in the vendor's units: the start in µs, and the duration and transit in ms."""
    start, duration, transit = times
    # A float holds a quarter of a microsecond here, but would not once multiplied.
    start = np.where((start > 0) & (start < _LATEST_US), start, np.nan)
    whole_us = np.nan_to_num(np.floor(start)).astype(np.int64)
    start_ns = np.where(whole_us > 0, 1_000 * whole_us + _as_ns(start - whole_us, 1e3), MISSING)
    transit_ns = _as_ns(transit, 1e6)
    return Ops.of(
        step=step,
        name=name,
        group=np.where(group > 0, group, MISSING),
        start=start_ns,
        duration=_as_ns(duration, 1e6),
        # Zero only says that the plane which the vendor looked at moved nothing.
        transit=np.where(transit_ns > 0, transit_ns, MISSING),
    )


def calls_by_rank(file: Path, calls: Ops, rank: Ints, problems: list[Message]) -> dict[int | None, Ops]:
    """The calls that have possible times. The others make a problem."""
    timed = (calls.start > 0) & (calls.duration >= 0)
    if timed.any():
        timed &= np.abs(calls.start - np.sort(calls.start[timed])[timed.sum() // 2]) < LONGEST_NS
    if not timed.all():
        problems.append(Message("summaries.untimed_calls", file=file.name, count=int((~timed).sum())))
    if len(calls) and not timed.any():
        raise MstxanError(problems.pop())
    calls, rank = calls.take(timed), rank[timed]
    return {own: calls.take(rows) for own, _, rows in rows_by_owner(rank, np.full(len(rank), MISSING))}


def groups_used(calls: Ops, known: dict[str, Group], strings: Strings) -> dict[str, Group]:
    names = (strings.texts[code] for code in np.unique(calls.group[calls.group != MISSING]).tolist())
    return {name: known.get(name, Group()) for name in names}


def _as_ns(values: Floats, ns_per_unit: float) -> Ints:
    possible = (values >= 0) & (values < LONGEST_NS / ns_per_unit)
    return np.where(possible, np.round(np.where(possible, values, 0) * ns_per_unit), MISSING).astype(np.int64)


def _decoded(text: str, layout: type[T], file: Path) -> T:
    try:
        try:
            return msgspec.json.decode(text, type=layout, strict=False)
        except msgspec.DecodeError:
            return msgspec.convert(json_value(text), layout, strict=False)
    except (msgspec.MsgspecError, RecursionError, UnicodeError):
        raise MstxanError(Message("summaries.bad_json", file=file.name)) from None


def _rank_entries(by_step: _OfRank) -> Iterator[_Entry]:
    for step, by_type in by_step.items():
        for calls in by_type.values():
            yield from (("", step, label, call.times) for label, call in calls.items())


def _cluster_entries(by_group: _OfCluster) -> Iterator[_Entry]:
    for by_step in by_group.values():
        for step, calls in by_step.items():
            for label, by_rank in calls.items():
                yield from ((rank, step, label, call.times) for rank, call in by_rank.items())


def _groups_in_matrix(file: Path, problems: list[Message]) -> dict[str, Group]:
    """The links of a group show how many members it has at least, captured or not."""
    try:
        by_step = _decoded(read_text(file), _Links, file) if file.is_file() else {}
    except MstxanError as error:
        problems.append(error.message)
        return {}
    return groups_by_links(
        (label.partition("@")[2], link.rpartition("-")[2])
        for by_type in by_step.values()
        for calls in by_type.values()
        for label, links in calls.items()
        for link in links
    )


def groups_by_links(links: Iterable[tuple[str, str]]) -> dict[str, Group]:
    """From each link's group, and the rank within the group that it leads to."""
    sizes: dict[str, int] = defaultdict(int)
    for name, peer in links:
        if identifier(peer) < _MOST_RANKS:
            sizes[name] = max(sizes[name], identifier(peer) + 1)
    return {name: Group(least_size=size) for name, size in sizes.items()}


def _groups(by_group: _OfCluster) -> dict[str, Group]:
    """Older files list all sends and receives under `p2p`, which names no ranks."""
    rank_sets: dict[str, set[tuple[int, ...]]] = defaultdict(set)
    for key, by_step in by_group.items():
        ranks = ranks_in(key) if key.startswith("(") else ()
        for name in {label.partition("@")[2] for calls in by_step.values() for label in calls}:
            rank_sets[name].add(ranks)
    return {name: Group(ranks=min(sets)) for name, sets in rank_sets.items() if len(sets) == 1}
