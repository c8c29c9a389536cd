"""Sessions: the captures that were taken together, whether they lie in one folder or in a folder per node."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from mstxan.collect.outcome import Outcome
from mstxan.collect.placed import NUMBER, Folder, Placed, grouped, natural, shared_work

# Containers give every run the same process ids, and a resumed job gives its windows new ones.
# So the word before a folder's number counts too.
RUN_WORD = re.compile(r"(?<![a-z])(run|exp|experiment|trial|try|attempt|seed|version|v)$|实验$|运行$")
WINDOW_WORD = re.compile(r"(step|iter|iteration|epoch|window|cycle)s?$")
SEPARATORS = "_-.= "
_WORD_OR_NUMBER = re.compile(r"\d+|[^\W\d_]+")


@dataclass(eq=False)
class Session:
    captures: list[Placed]
    ranks: set[int]
    """Also those whose capture was not read."""
    folders: list[Folder]
    patterns: dict[Folder, Folder] = field(default_factory=dict)
    """The folders' names without hosts and numbers, each with one folder that is so named."""

    @property
    def start(self) -> int:
        return min(placed.start for placed in self.captures)

    def absorb(self, other: Session) -> None:
        self.captures += other.captures
        self.ranks |= other.ranks
        self.folders += other.folders
        for pattern, folder in other.patterns.items():
            self.patterns.setdefault(pattern, folder)


def find_sessions(parts: Sequence[Placed], unread: Sequence[Outcome], by_name: bool) -> list[Session]:
    """In time order. With `by_name`, folders are joined only if their names differ in nothing but numbers."""
    unread_ranks: dict[Folder, set[int]] = defaultdict(set)
    for outcome in unread:
        if outcome.rank is not None:
            unread_ranks[outcome.capture.folder].add(outcome.rank)
    folders = []
    for name, captures in grouped(parts, lambda placed: placed.folder).items():
        ranks = {placed.own_rank for placed in captures} | unread_ranks.pop(name, set())
        folders.append(Session(captures, ranks, [name], {_pattern_of(captures[0]): name}))
    folders_of_rank = Counter(rank for folder in folders for rank in folder.ranks)

    def most_contested_first(folder: Session) -> tuple[object, ...]:
        contest = min((-folders_of_rank[rank], rank) for rank in folder.ranks)
        return contest, natural("/".join(folder.folders[0]))

    # Folders that share a rank each begin a session, so the other nodes' folders find all to choose from.
    sessions: list[Session] = []
    for folder in sorted(folders, key=most_contested_first):
        possible = [session for session in sessions if _may_join(folder, session, by_name)]
        if possible:
            max(possible, key=lambda session: _likeness(folder, session)).absorb(folder)
        else:
            sessions.append(folder)
    for name, ranks in unread_ranks.items():
        _credit_ranks(name, ranks, sessions)
    sessions.sort(key=lambda session: session.start)
    for number, session in enumerate(sessions):
        for placed in session.captures:
            placed.session = number
    return sessions


def _credit_ranks(folder: Folder, ranks: set[int], sessions: Sequence[Session]) -> None:
    """A folder of which nothing was read still shows how many ranks its session has."""
    possible = [session for session in sessions if ranks.isdisjoint(session.ranks)]
    if possible:
        nearest = max(possible, key=lambda session: (_same_words(folder, session), len(session.ranks)))
        nearest.ranks |= ranks


def _pattern_of(placed: Placed) -> Folder:
    """A capture's folder with `#` for each number and for its own host's name, which are alike in kind."""
    host = re.escape(placed.outcome.host)
    names = placed.folder
    if host:
        names = tuple(re.sub(rf"(?<![^\W_]){host}(?![^\W_])", "node0", name) for name in names)
    return tuple(NUMBER.sub("#", name) for name in names)


def _may_join(folder: Session, session: Session, by_name: bool) -> bool:
    if not folder.ranks.isdisjoint(session.ranks):
        return False
    if not folder.patterns.keys().isdisjoint(session.patterns):
        return True
    if by_name:
        return False
    one, other = folder.captures[0], session.captures[0]
    # Pipeline stages may have no marker in common, but they have ranks and count the same steps.
    in_lockstep = one.part.rank is not None and not one.recorded_steps.isdisjoint(other.recorded_steps)
    return in_lockstep or shared_work(one, other) > 0


def _likeness(folder: Session, session: Session) -> tuple[int, ...]:
    one, other = folder.captures[0], session.captures[0]
    same_words = _same_words(one.folder, session)
    same_steps = one.recorded_steps == other.recorded_steps
    return same_words, same_steps, -abs(one.start - other.start), len(session.ranks)


def _same_words(folder: Folder, session: Session) -> int:
    return len(_words(folder) & _words(session.folders[0]))


@lru_cache(maxsize=4096)
def _words(folder: Folder) -> set[tuple[int, int, str]]:
    """The words and numbers of a path, each with its place."""
    return {
        (level, position, word)
        for level, name in enumerate(folder)
        for position, word in enumerate(_WORD_OR_NUMBER.findall(name))
    }
