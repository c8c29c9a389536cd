"""Giving each capture its place in the job: a role, a rank and step numbers."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from mstxan.collect.outcome import Outcome, Part, Request
from mstxan.collect.placed import Placed, grouped, natural, similar_work
from mstxan.collect.ranks import give_own_ranks, give_replicas, without_copies
from mstxan.collect.roles import Role, find_roles, turn_taking_sets
from mstxan.collect.sessions import Session, find_sessions
from mstxan.collect.superseded import without_superseded
from mstxan.errors import Problem
from mstxan.model.run import NO_STEP
from mstxan.model.table import Ints, encodable
from mstxan.spans.steps import Numbering
from mstxan.text import Message, names_text, numbers_text

_MOST_LISTED_RANKS = 16
_MOST_LISTED_FOLDERS = 5
_MOST_LATE_ITERATIONS = 16
_LARGEST_WORLD = 2**22
"""Beyond any real job. It keeps a damaged world size from filling memory."""


@dataclass
class Placement:
    parts: list[Placed] = field(default_factory=list)
    """By role, rank and time."""
    strays: list[Placed] = field(default_factory=list)
    """Left out, as they are extra captures of a few ranks."""
    unmarked: list[Placed] = field(default_factory=list)
    """Left out, as they lack the markers that the others have."""
    unread: list[Outcome] = field(default_factory=list)
    """Unreadable, or not asked for."""
    ranks: set[int] = field(default_factory=set)
    """All that have a capture, even one that was not read."""
    missing_ranks: dict[str, list[int]] = field(default_factory=dict)
    concurrent_roles: list[list[str]] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: list[Message] = field(default_factory=list)


def place(
    outcomes: Sequence[Outcome], request: Request, grouping: str, found_problems: Sequence[Problem]
) -> Placement:
    """Every capture in its place, with all problems so far."""
    outcomes = sorted(outcomes, key=lambda outcome: natural(outcome.capture.shown))
    outcomes, superseded = without_superseded(outcomes)
    unread = [outcome for outcome in outcomes if not outcome.parts]
    placement = Placement(
        unread=unread, ranks={outcome.rank for outcome in unread if outcome.rank is not None}
    )
    if superseded:
        placement.notes.append(Message("summaries.superseded", paths=names_text(superseded, 3)))

    parts, copies = without_copies([Placed(outcome, part) for outcome in outcomes for part in outcome.parts])
    if copies:
        paths = sorted({placed.outcome.path for placed in copies})
        placement.notes.append(Message("collect.copies", count=len(paths), paths=names_text(paths, 3)))
    if numbered := give_own_ranks(parts, placement.ranks):
        placement.notes.append(Message("collect.numbered", ranks=numbers_text(numbered)))

    _group(placement, parts, unread, grouping)
    placement.problems += [*found_problems, *_problems_of(outcomes, parts)]
    if request.options.spans_from == "auto":
        _leave_out_unmarked(placement)
    _find_missing_ranks(placement, unread, request)
    _number_steps(placement, unread)
    placement.problems.sort(key=lambda problem: (problem.rank is not None, problem.rank or 0, problem.path))
    return placement


def _group(placement: Placement, parts: Sequence[Placed], unread: Sequence[Outcome], grouping: str) -> None:
    """Give out roles, replicas and ranks, and say in one note what was decided."""
    sessions = find_sessions(parts, unread, by_name=grouping in ("roles", "runs"))
    roles, strays = find_roles(sessions, grouping)
    placement.strays = [placed for session in strays for placed in session.captures]
    for placed in placement.strays:
        placed.rank = placed.own_rank
    for role in roles:
        _give_ranks(role, placement.ranks, grouping)
        placement.parts += role.captures
    placement.parts.sort(key=lambda placed: (placed.role, placed.rank, placed.start, placed.session))
    placement.ranks |= {placed.rank for placed in placement.parts}
    runs = {frozenset((role.name, other.name)) for role in roles for other in role.other_runs}
    placement.concurrent_roles = turn_taking_sets(placement.parts, runs)
    if sentences := _describe(placement, roles, strays):
        if grouping == "auto":
            sentences.append(Message("grouping.override"))
        placement.notes.append(reduce(_then, sentences))


def _give_ranks(role: Role, unread_ranks: set[int], grouping: str) -> None:
    captures = role.captures
    replicas = 1 if grouping == "windows" else give_replicas(captures, forced=grouping == "replicas")
    highest = max(unread_ranks | {placed.own_rank for placed in captures})
    replica_size = max(highest + 1, _world([placed.outcome for placed in captures]))
    for placed in captures:
        placed.role = role.name
        placed.rank = placed.replica * replica_size + placed.own_rank
    if replicas > 1 and grouping != "replicas":
        _separate_unlike_replicas(role, every_one=grouping != "auto")


def _separate_unlike_replicas(role: Role, every_one: bool) -> None:
    """Jobs that share a folder, but do different work, are no peers. Each kind becomes a role."""
    by_rank = sorted(role.captures, key=lambda placed: placed.rank)
    kinds: list[list[Placed]] = []
    for replica in grouped(by_rank, lambda placed: placed.replica).values():
        alike = [kind for kind in kinds if not every_one and similar_work(kind[0], replica[0])]
        if alike:
            alike[0] += replica
        else:
            kinds.append(replica)
    if len(kinds) > 1:
        for number, kind in enumerate(kinds):
            for placed in kind:
                placed.role = f"{role.name}/job{number}".lstrip("/")


def _describe(placement: Placement, roles: Sequence[Role], strays: Sequence[Session]) -> list[Message]:
    sentences = []
    names = {placed.role for placed in placement.parts}
    runs = {role.name for role in roles if role.other_runs}
    if len(names) > 1 and names != runs:
        sentences.append(Message("grouping.roles", roles=_role_names(names)))
    if runs:
        sentences.append(Message("grouping.runs", runs=_role_names(runs)))
    elif placement.concurrent_roles:
        sets = " | ".join(_role_names(set(roles)) for roles in placement.concurrent_roles)
        sentences.append(Message("grouping.concurrent", sets=sets))
    elif len(names) > 1:
        sentences.append(Message("grouping.turns"))

    workers = grouped(placement.parts, lambda placed: (placed.role, placed.rank)).values()
    windows = max(([*dict.fromkeys(p.folder for p in worker)] for worker in workers), key=len, default=[])
    if len(windows) > 1:
        sentences.append(Message("grouping.windows", folders=_folder_names(windows)))
    for captures in grouped(placement.parts, lambda placed: placed.role).values():
        replicas = grouped(captures, lambda placed: placed.replica).values()
        if len(replicas) > 1:
            own = numbers_text(placed.own_rank for placed in captures)
            given = names_text((numbers_text(placed.rank for placed in replica) for replica in replicas), 8)
            sentences.append(Message("grouping.replicas", count=len(replicas), own=own, given=given))
    for session in strays:
        folders, ranks = _folder_names(session.folders), numbers_text(session.ranks)
        sentences.append(Message("grouping.stray", folders=folders, ranks=ranks))
    return list(dict.fromkeys(sentences))


def _role_names(names: set[str]) -> str:
    return names_text(name or "." for name in sorted(names, key=natural))


def _folder_names(folders: Sequence[tuple[str, ...]]) -> str:
    return encodable(names_text(("/".join(folder) or "." for folder in folders), _MOST_LISTED_FOLDERS))


def _then(first: Message, second: Message) -> Message:
    return Message("grouping.then", first=first, second=second)


def _problems_of(outcomes: Sequence[Outcome], parts: Sequence[Placed]) -> list[Problem]:
    """The workers' problems, with the ranks that were given out since."""
    ranks = {id(placed.outcome): placed.rank for placed in reversed(parts)}
    return [
        Problem(problem.message, problem.path, ranks.get(id(outcome), outcome.rank))
        for outcome in outcomes
        for problem in outcome.problems
    ]


def _world(outcomes: Sequence[Outcome]) -> int:
    largest = max((outcome.parallel.sizes.get("world", 0) for outcome in outcomes), default=0)
    return min(largest, _LARGEST_WORLD)


def _find_missing_ranks(placement: Placement, unread: Sequence[Outcome], request: Request) -> None:
    """Each role and replica is a job with a world size of its own."""
    folders = {placed.folder for placed in placement.parts}
    unread = [*unread, *(placed.outcome for placed in placement.unmarked)]
    jobs = grouped(placement.parts, lambda placed: (placed.role, placed.replica))
    for (role, _), job in jobs.items():
        # A folder with nothing readable may belong to any role.
        others_folders = folders - {placed.folder for placed in job}
        failed = [outcome for outcome in unread if outcome.capture.folder not in others_folders]
        failed_ranks = {outcome.rank for outcome in failed if outcome.rank is not None}
        read_ranks = {placed.own_rank for placed in job}
        world = _world([*failed, *(placed.outcome for placed in job)])
        first = job[0].rank - job[0].own_rank

        absent = {first + rank for rank in set(range(world)) - read_ranks - failed_ranks}
        unusable = {first + rank for rank in failed_ranks - read_ranks}
        highest = min(max(read_ranks | failed_ranks), _LARGEST_WORLD)
        gaps = set(range(first, first + highest)) - placement.ranks
        placement.problems += _absence_problems(_asked_for(absent, request), world, role)
        if missing := _asked_for(absent | unusable | gaps, request):
            placement.missing_ranks.setdefault(role, []).extend(missing)


def _asked_for(ranks: set[int], request: Request) -> list[int]:
    return sorted(rank for rank in ranks if not request.ranks or rank in request.ranks)


def _absence_problems(ranks: Sequence[int], world: int, role: str) -> list[Problem]:
    message = Message("collect.missing_ranks", ranks=numbers_text(ranks, 40), count=len(ranks), world=world)
    if len(ranks) > _MOST_LISTED_RANKS:
        return [Problem(message, role)]
    return [Problem(message, role, rank) for rank in ranks]


def _leave_out_unmarked(placement: Placement) -> None:
    """Among ranks that have markers, one rank's stand-ins compare with nothing."""
    marked_roles = {placed.role for placed in placement.parts if placed.outcome.has_own_markers}
    kept = []
    for placed in placement.parts:
        outcome = placed.outcome
        has_stand_ins = not outcome.has_own_markers and not outcome.from_summaries
        if placed.role in marked_roles and has_stand_ins and outcome.platform == "ascend":
            why = outcome.advice[0]
            message = Message("collect.unmarked", why=why, remedy=why.remedy)
            placement.problems.append(Problem(message, outcome.path, placed.rank))
            placement.unmarked.append(placed)
        else:
            kept.append(placed)
    placement.parts = kept


def _number_steps(placement: Placement, unread: Sequence[Outcome]) -> None:
    """Count the captures as steps if none has any, and otherwise keep repeated numbers apart."""
    stepless = [placed for placed in placement.parts if placed.outcome.numbering is Numbering.NONE]
    counting_roles = _roles_that_count_captures(placement.parts)
    if counting_roles:
        placement.notes.append(Message("collect.capture_as_step"))
    if names := [
        placed.outcome.iteration_name for placed in placement.parts if placed.outcome.iteration_name
    ]:
        placement.notes.append(Message("serving.iterations", name=names[0]))
    for placed in stepless:
        if placed.role not in counting_roles:
            placed.part.steps = {name: column[:0] for name, column in placed.part.steps.items()}
            placement.problems.append(Problem(Message("collect.no_steps"), placed.outcome.path, placed.rank))

    lost: dict[object, list[str]] = defaultdict(list)
    for outcome in [*unread, *(placed.outcome for placed in placement.unmarked)]:
        lost[outcome.capture.folder, outcome.rank].append(outcome.started)
    for job in grouped(placement.parts, lambda placed: (placed.role, placed.replica)).values():
        _align_iterations(job)
        used: dict[int, set[int]] = defaultdict(set)
        for window in _windows(job):
            first_free = 1 + max(max(used[placed.rank], default=-1) for placed in window)
            for rank, captures in grouped(window, lambda placed: placed.rank).items():
                if job[0].role in counting_roles:
                    _count_as_steps(captures, first_free, lost, used[rank])
                else:
                    placement.problems += _keep_apart(captures, first_free, used[rank])
    for role in grouped(placement.parts, lambda placed: placed.role).values():
        placement.notes += _align_replicas(role)


def _roles_that_count_captures(parts: Sequence[Placed]) -> set[str]:
    """Those without steps, unless another role recorded some. A server's iterations were only inferred."""
    stepped = [placed for placed in parts if placed.outcome.numbering is not Numbering.NONE]
    if not all(placed.outcome.iteration_name for placed in stepped):
        return set()
    return {placed.role for placed in parts} - {placed.role for placed in stepped}


def _align_iterations(job: Sequence[Placed]) -> None:
    """A rank whose capture began a few iterations late has the others' batches, that much further on."""
    inferred = [placed for placed in job if placed.outcome.iteration_name]
    if len({placed.rank for placed in inferred}) != len(job):
        return
    usual = max((placed.part.steps["label"] for placed in inferred), key=len)
    shifts = [_shift_that_fits(placed.part.steps["label"], usual) for placed in inferred]
    for placed, shift in zip(inferred, shifts, strict=True):
        _shift_steps(placed.part, shift - min(shifts))


def _shift_that_fits(labels: Ints, usual: Ints) -> int:
    """The least shift after which they are equal wherever both exist, as most must. Failing that, 0."""
    most = min(_MOST_LATE_ITERATIONS, len(labels) // 2)
    for shift in sorted(range(-most, most + 1), key=abs):
        own, theirs = labels[max(-shift, 0) :], usual[max(shift, 0) :]
        shared = min(len(own), len(theirs))
        if 2 * shared > len(labels) and (own[:shared] == theirs[:shared]).all():
            return shift
    return 0


def _windows(job: Sequence[Placed]) -> list[list[Placed]]:
    """If some rank lacks a capture, only the sessions tell which of the others go together."""
    counts = {len(captures) for captures in grouped(job, lambda placed: placed.rank).values()}
    if len(counts) == 1:
        return [list(job)]
    sessions = grouped(job, lambda placed: placed.session)
    return [sessions[number] for number in sorted(sessions)]


def _count_as_steps(
    captures: Sequence[Placed], first: int, lost: dict[object, list[str]], used: set[int]
) -> None:
    for number, placed in enumerate(captures, first):
        # An unreadable capture keeps its number, so that this rank stays in step with the others.
        stamps = lost.get((placed.folder, placed.own_rank), ())
        step = number + sum("" < stamp < placed.outcome.started for stamp in stamps)
        for table in placed.part.step_tables():
            table["step"] = np.full_like(table["step"], step)
        used.add(step)


def _keep_apart(captures: Sequence[Placed], first_free: int, used: set[int]) -> list[Problem]:
    """Adding up two captures' steps of the same number would make the rank look twice as slow."""
    problems = []
    for placed in captures:
        numbers = placed.part.steps["step"].tolist()
        if not used.isdisjoint(numbers):
            shift = max(first_free, max(used) + 1) - min(numbers)
            _shift_steps(placed.part, shift)
            if placed.outcome.numbering is Numbering.RECORDED:
                moved = numbers_text(number + shift for number in numbers)
                message = Message("collect.steps_repeat", steps=numbers_text(numbers), moved=moved)
                problems.append(Problem(message, placed.outcome.path, placed.rank))
        used.update(placed.part.steps["step"].tolist())
    return problems


def _align_replicas(role: Sequence[Placed]) -> list[Message]:
    """Each replica counts its own steps, but peers are compared within a step."""

    def steps_of(replica: Sequence[Placed]) -> set[int]:
        return set(itertools.chain.from_iterable(placed.part.steps["step"].tolist() for placed in replica))

    first, *others = grouped(role, lambda placed: placed.replica).values()
    usual = steps_of(first) if others else set()
    notes = []
    for replica in others:
        own = steps_of(replica)
        if usual and own and min(own) != min(usual):
            shift = min(usual) - min(own)
            for placed in replica:
                _shift_steps(placed.part, shift)
            ranks = numbers_text(placed.rank for placed in replica)
            moved = numbers_text(number + shift for number in own)
            notes.append(Message("grouping.aligned", ranks=ranks, steps=numbers_text(own), moved=moved))
    return notes


def _shift_steps(part: Part, shift: int) -> None:
    for table in part.step_tables():
        table["step"] = np.where(table["step"] == NO_STEP, NO_STEP, table["step"] + shift)
