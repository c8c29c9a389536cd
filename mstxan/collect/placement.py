"""Giving each capture its place in the job: a rank, a role and step numbers."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mstxan.collect.outcome import Outcome, Part
from mstxan.errors import Problem
from mstxan.model.table import encodable
from mstxan.read.formats import FORMATS
from mstxan.text import Message, names_text, numbers_text


@dataclass
class Placed:
    outcome: Outcome
    part: Part
    rank: int = -1
    role: str = ""


@dataclass
class Placement:
    parts: list[Placed]
    """By role, rank and time."""
    problems: list[Problem]
    notes: list[Message]
    unmarked: list[Placed] = field(default_factory=list)
    """Left out, as they lack the markers that the others have."""


def place(outcomes: Sequence[Outcome]) -> Placement:
    placement = Placement([Placed(outcome, part) for outcome in outcomes for part in outcome.parts], [], [])
    _drop_copies(placement, outcomes)
    _number_ranks(placement, taken={outcome.rank for outcome in outcomes})
    _find_roles(placement, [outcome for outcome in outcomes if not outcome.parts])
    placement.parts.sort(key=lambda placed: (placed.role, placed.rank, placed.outcome.extent))
    return placement


def _drop_copies(placement: Placement, outcomes: Sequence[Outcome]) -> None:
    """A capture may also be there as an archive, a backup or a second export."""
    preference = {entry.name: number for number, entry in enumerate(FORMATS)}

    def merit(placed: Placed) -> tuple[bool, int, bool, int]:
        outcome, capture = placed.outcome, placed.outcome.capture
        return bool(outcome.problems), preference[outcome.format], capture.root.archived, len(capture.folder)

    ranks_in: dict[tuple[str, ...], set[int | None]] = defaultdict(set)
    for outcome in outcomes:
        ranks_in[outcome.capture.folder].add(outcome.rank)
    kept: dict[object, list[Placed]] = defaultdict(list)
    copies = []
    for placed in sorted(placement.parts, key=merit):
        outcome, part = placed.outcome, placed.part
        twins = kept[(outcome.process, part.device) if part.rank is None else part.rank, outcome.fingerprint]
        if any(_is_copy(outcome, twin.outcome, ranks_in) for twin in twins):
            copies.append(outcome.path)
        else:
            twins.append(placed)
    placement.parts = [placed for twins in kept.values() for placed in twins]
    if copies:
        placement.notes.append(
            Message("collect.copies", count=len(copies), paths=names_text(sorted(copies), 3))
        )


def _is_copy(one: Outcome, other: Outcome, ranks_in: Mapping[tuple[str, ...], set[int | None]]) -> bool:
    """For two captures with the same timestamps."""
    first, second = one.capture, other.capture
    if one.rank is None:
        hosts = ((one.host, other.host), (one.host_id, other.host_id))
        if any(a and b and a != b for a, b in hosts) or (one.process is None and first.root != second.root):
            return False
    nested = all(a == b for a, b in zip(first.folder, second.folder, strict=False))
    # Folders that each have ranks which the other lacks are nodes; those that share their ranks are roles.
    here, there = ranks_in[first.folder], ranks_in[second.folder]
    return nested or first.root.archived != second.root.archived or bool(here - there and there - here)


def _number_ranks(placement: Placement, taken: set[int | None]) -> None:
    rankless: dict[tuple[object, ...], list[Placed]] = defaultdict(list)
    for placed in sorted(placement.parts, key=lambda placed: placed.outcome.extent):
        if placed.part.rank is None:
            rankless[_seat(placed)].append(placed)
        else:
            placed.rank = placed.part.rank
    taken |= {placed.rank for placed in placement.parts}
    free = (rank for rank in itertools.count() if rank not in taken)
    given = []
    for seat in sorted(rankless):
        for sitting in _without_overlap(rankless[seat]):
            given.append(next(free))
            for placed in sitting:
                placed.rank = given[-1]
    if given:
        placement.notes.append(Message("collect.numbered", ranks=numbers_text(given)))


def _seat(placed: Placed) -> tuple[object, ...]:
    """What captures of one unnumbered rank have in common, in the order in which ranks are given out."""
    outcome, device = placed.outcome, placed.part.device
    host = outcome.host or ("" if outcome.host_id else "/".join(outcome.capture.folder))
    if device is None and outcome.process is None:
        return _natural(host), outcome.host_id, -1, -1, _natural(outcome.path)
    process = -1 if device is not None and (outcome.host or outcome.host_id) else outcome.process or -1
    return _natural(host), outcome.host_id, -1 if device is None else device, process, ()


def _without_overlap(in_time_order: list[Placed]) -> list[list[Placed]]:
    """Two processes that ran at once are two ranks, even if containers make their devices look alike."""
    sittings: list[list[Placed]] = []
    for placed in in_time_order:
        outcome = placed.outcome
        for sitting in sittings:
            last = sitting[-1].outcome
            if last.extent[1] <= outcome.extent[0] or last.process == outcome.process:
                sitting.append(placed)
                break
        else:
            sittings.append([placed])
    return sittings


def _natural(text: str) -> tuple[str, ...]:
    return tuple(piece.zfill(20) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", text))


def _find_roles(placement: Placement, unread: Sequence[Outcome]) -> None:
    """A role is the level of folders that tells one rank's captures apart."""
    folders: dict[int, set[tuple[str, ...]]] = defaultdict(set)
    for placed in placement.parts:
        folders[placed.rank].add(placed.outcome.capture.folder)
    for outcome in unread:
        if outcome.rank is not None and not outcome.capture.root.archived:
            folders[outcome.rank].add(outcome.capture.folder)
    shared = [found for found in folders.values() if len(found) > 1]
    if not shared:
        return
    depth = max(len(folder) for found in shared for folder in found)

    def at(folder: tuple[str, ...], level: int) -> str:
        return folder[level] if level < len(folder) else ""

    varying = [
        level for level in range(depth) if any(len({at(f, level) for f in found}) > 1 for found in shared)
    ]
    enough = [
        level
        for level in varying
        if all(len({at(f, level) for f in found}) == len(found) for found in shared)
    ]
    fewest = sorted(enough, key=lambda level: len({at(f, level) for found in shared for f in found}))
    for placed in placement.parts:
        names = (at(placed.outcome.capture.folder, level) for level in fewest[:1] or varying)
        placed.role = encodable("/".join(filter(None, names)))
    roles = sorted({placed.role for placed in placement.parts} - {""})
    placement.notes.append(Message("collect.roles", roles=names_text(roles)))
