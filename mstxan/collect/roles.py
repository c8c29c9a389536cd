"""What sessions with the same ranks are to each other: one job's windows or replicas, its roles, or runs.

The captures decide where they can. Where they cannot, folders that differ only in a number are one role.
"""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from mstxan.collect.placed import (
    NUMBER,
    SAME_WORK,
    Folder,
    Placed,
    differ,
    grouped,
    other_device,
    other_process,
    same_work,
    shared_work,
    side_by_side,
    similar_work,
    steps_continue,
)
from mstxan.collect.sessions import RUN_WORD, SEPARATORS, WINDOW_WORD, Session
from mstxan.model.intervals import covered
from mstxan.model.table import encodable


class Relation(Enum):
    SAME_ROLE = auto()
    """Another window, or a replica."""
    OTHER_ROLE = auto()
    OTHER_RUN = auto()


@dataclass(eq=False)
class Role:
    sessions: list[Session] = field(default_factory=list)
    by_rank: dict[int, list[Placed]] = field(default_factory=lambda: defaultdict(list))
    patterns: dict[Folder, Folder] = field(default_factory=dict)
    other_runs: list[Role] = field(default_factory=list)
    name: str = ""

    @property
    def captures(self) -> list[Placed]:
        return [placed for session in self.sessions for placed in session.captures]

    def add(self, session: Session) -> None:
        self.sessions.append(session)
        self.patterns |= session.patterns
        for placed in session.captures:
            self.by_rank[placed.own_rank].append(placed)


def find_roles(sessions: Sequence[Session], grouping: str) -> tuple[list[Role], list[Session]]:
    """The roles, named, and the sessions that belong to none."""
    roles: list[Role] = []
    strays: list[Session] = []
    # The fullest sessions come first, so that one with few ranks meets the job that it strayed from.
    for session in sorted(sessions, key=lambda session: -len(session.ranks)):
        relations = {role: _relation(session, role, grouping) for role in roles}
        if grouping == "auto" and _is_stray(session, relations):
            strays.append(session)
            continue
        home = next((role for role in roles if relations[role] is Relation.SAME_ROLE), None)
        if home is None:
            home = Role(other_runs=[role for role in roles if relations[role] is Relation.OTHER_RUN])
            for role in home.other_runs:
                role.other_runs.append(home)
            roles.append(home)
        home.add(session)
    if len(roles) > 1:
        for role, name in zip(roles, _names(roles), strict=True):
            role.name = encodable(name)
    return roles, strays


def _relation(session: Session, role: Role, grouping: str) -> Relation:
    if grouping != "auto":
        forced = {"roles": Relation.OTHER_ROLE, "runs": Relation.OTHER_RUN}
        return forced.get(grouping, Relation.SAME_ROLE)
    counted = _counted_word(session, role)
    placed = _first_shared(session, role)
    if placed is None:
        return Relation.OTHER_ROLE if counted is None else Relation.SAME_ROLE
    earlier = role.by_rank[placed.own_rank]
    if counted is None:
        return _relation_of_named(placed, earlier)
    return _relation_of_numbered(placed, earlier, counted)


def _first_shared(session: Session, role: Role) -> Placed | None:
    """A capture of the lowest rank that both have. It speaks for the session."""
    shared = (placed for placed in session.captures if placed.own_rank in role.by_rank)
    return min(shared, key=lambda placed: placed.own_rank, default=None)


def _counted_word(session: Session, role: Role) -> str | None:
    """What the folders count, such as `run` or `iteration`; None unless they differ only in numbers."""
    pattern = next((pattern for pattern in session.patterns if pattern in role.patterns), None)
    if pattern is None:
        return None
    path, other_path = ("/".join(side.patterns[pattern]).lower() for side in (session, role))
    numbers = zip(NUMBER.finditer(path), NUMBER.findall(other_path), strict=False)
    words = [path[: match.start()].rstrip(SEPARATORS) for match, other in numbers if match[0] != other]
    return next(filter(RUN_WORD.search, words), words[-1] if words else "")


def _relation_of_numbered(placed: Placed, earlier: Sequence[Placed], counted: str) -> Relation:
    if not similar_work(placed, earlier[-1]):
        return Relation.OTHER_ROLE
    if _continues(placed, earlier):
        return Relation.SAME_ROLE
    if RUN_WORD.search(counted):
        return Relation.OTHER_RUN
    if any(side_by_side(placed, other) for other in earlier):
        return Relation.OTHER_ROLE if _other_layout(placed, earlier[-1]) else Relation.SAME_ROLE
    if _other_layout(placed, earlier[-1]):
        return Relation.OTHER_RUN
    resumed = all(steps_continue(placed, other) for other in earlier)
    if _restarted(placed, earlier) and not resumed and not WINDOW_WORD.search(counted):
        return Relation.OTHER_RUN
    return Relation.SAME_ROLE


def _relation_of_named(placed: Placed, earlier: Sequence[Placed]) -> Relation:
    if not same_work(placed, earlier[-1]) or any(side_by_side(placed, other) for other in earlier):
        return Relation.OTHER_ROLE
    if _continues(placed, earlier):
        return Relation.SAME_ROLE
    # Roles take turns within a step. They cannot, if all the steps of one come after all of the other.
    if placed.recorded_steps and _restarted(placed, earlier) and _outside(placed, earlier):
        return Relation.OTHER_RUN
    return Relation.OTHER_ROLE


def _same_process(placed: Placed, earlier: Sequence[Placed]) -> list[Placed]:
    return [
        other for other in earlier if not other_process(placed, other) and not other_device(placed, other)
    ]


def _restarted(placed: Placed, earlier: Sequence[Placed]) -> bool:
    return not _same_process(placed, earlier)


def _continues(placed: Placed, earlier: Sequence[Placed]) -> bool:
    """Whether one process went on counting its steps."""
    own = _same_process(placed, earlier)
    return bool(own) and all(steps_continue(placed, other) for other in own)


def _outside(placed: Placed, earlier: Sequence[Placed]) -> bool:
    several_steps = len(placed.recorded_steps) > 1
    after = placed.start >= max(other.end for other in earlier)
    before = placed.end <= min(other.start for other in earlier)
    return several_steps and (after or before)


def _other_layout(one: Placed, other: Placed) -> bool:
    sizes = other.outcome.parallel.sizes
    return any(differ(size, sizes.get(key)) for key, size in one.outcome.parallel.sizes.items())


def _is_stray(session: Session, relations: dict[Role, Relation]) -> bool:
    """Whether it is an extra capture of a few ranks, at another time, of work that a role already shows."""
    captured_once = len(session.captures) == len({placed.own_rank for placed in session.captures})
    world = session.captures[0].outcome.parallel.sizes.get("world", 0)
    if not captured_once or 1 < world <= len(session.ranks):
        return False
    stray = False
    for role, relation in relations.items():
        counted = _counted_word(session, role)
        if counted is not None and (relation is Relation.SAME_ROLE or RUN_WORD.search(counted)):
            return False
        placed = _first_shared(session, role)
        if placed is None or 2 * len(session.ranks) >= len(role.sessions[0].ranks):
            continue
        earlier = role.by_rank[placed.own_rank]
        at_another_time = not any(side_by_side(placed, other) for other in earlier)
        # Several ranks on other devices are more likely a second server.
        same_devices = len(session.ranks) == 1 or not other_device(placed, earlier[0])
        stray |= at_another_time and same_devices and shared_work(earlier[0], placed) >= SAME_WORK
    return stray


def _names(roles: Sequence[Role]) -> list[str]:
    """The level of folders that tells the roles apart, or as many levels as that takes."""
    folders = [[folder for session in role.sessions for folder in session.folders] for role in roles]
    depth = max(len(folder) for own in folders for folder in own)
    levels = [[_common_name(own, level) for own in folders] for level in range(depth)]
    # Words name a role better than numbers do.
    for spelling in (lambda name: NUMBER.sub("", name), str):
        for names in levels:
            if len(set(map(spelling, names))) == len(roles):
                return names
    varying = [names for names in levels if len(set(names)) > 1]
    paths = ["/".join(filter(None, names)) for names in zip(*varying, strict=True)]
    if len(set(paths)) == len(roles):
        return paths
    return ["/".join(own[0]) for own in folders]


def _common_name(folders: Sequence[Folder], level: int) -> str:
    """What a role's folders are called at one level, less the numbers in which they differ."""
    names = {folder[level] if level < len(folder) else "" for folder in folders}
    if len({NUMBER.sub("#", name) for name in names}) > 1:
        return ""
    if len(names) == 1:
        return names.pop()
    pieces = zip(*(re.split(r"(\d+)", name) for name in names), strict=True)
    return "".join(piece[0] for piece in pieces if len(set(piece)) == 1).strip(SEPARATORS)


def turn_taking_sets(parts: Sequence[Placed], runs: set[frozenset[str]]) -> list[list[str]]:
    """`Run.concurrent_roles`. `runs` holds the pairs of roles that are separate runs."""
    by_role = grouped(sorted(parts, key=lambda placed: placed.start), lambda placed: placed.role)
    sets: list[list[str]] = []
    for name, captures in by_role.items():
        for others in sets:
            another_run = any(frozenset((name, other)) in runs for other in others)
            if not another_run and not any(_overlap(captures, by_role[other]) for other in others):
                others.append(name)
                break
        else:
            sets.append([name])
    return sorted(map(sorted, sets)) if len(sets) > 1 else []


def _overlap(one: Sequence[Placed], other: Sequence[Placed]) -> bool:
    """Whether most of either role's time is the other's too. Taking turns leaves a little overlap."""
    # One host has one clock, so the roles are compared there if they share one.
    hosts = {placed.outcome.host for placed in one} & {placed.outcome.host for placed in other}
    if hosts:
        host = min(hosts)
        one, other = ([placed for placed in role if placed.outcome.host == host] for role in (one, other))
    extents = [np.array([placed.outcome.extent for placed in role]).T for role in (one, other)]
    for (starts, ends), (other_starts, other_ends) in itertools.permutations(extents):
        if 2 * covered(other_starts, other_ends, starts, ends).sum() > (ends - starts).sum():
            return True
    return False
