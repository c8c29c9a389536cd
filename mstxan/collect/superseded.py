"""Leaving out summary tables where a raw export, or a richer table, describes the same capture."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from mstxan.collect.outcome import Outcome
from mstxan.collect.placed import Placed, differ, time_apart
from mstxan.errors import Problem
from mstxan.read.summaries.sources import agree
from mstxan.text import Message


def without_superseded(outcomes: Sequence[Outcome]) -> tuple[list[Outcome], list[str]]:
    """The outcomes to use, in order, and the paths of the tables that were left out.

    A table that stands in for an unreadable capture takes its place and its problems.
    """
    if not any(outcome.from_summaries for outcome in outcomes):
        return list(outcomes), []
    raw = [outcome for outcome in outcomes if not outcome.from_summaries]
    raw_roots = {outcome.capture.root.path for outcome in raw if outcome.parts or outcome.skipped}
    by_rank: dict[int | None, list[Placed]] = defaultdict(list)
    for placed in (Placed(outcome, part) for outcome in raw for part in outcome.parts):
        by_rank[placed.part.rank].append(placed)
    unread: dict[int | None, list[Outcome]] = defaultdict(list)
    for outcome in raw:
        if not outcome.parts and not outcome.skipped and outcome.rank is not None:
            unread[outcome.rank].append(outcome)

    replacements: dict[int, Outcome | None] = {}
    left_out = []
    for outcome in sorted((outcome for outcome in outcomes if outcome.from_summaries), key=_best_first):
        placed, rank = Placed(outcome, outcome.parts[0]), outcome.rank
        rivals = [*by_rank[rank], *by_rank[None]] if rank is not None else list(chain(*by_rank.values()))
        lies_beside_raw = rank is None and outcome.capture.root.path in raw_roots
        if lies_beside_raw or any(_is_covered(placed, rival) for rival in rivals):
            replacements[id(outcome)] = None
            left_out.append(outcome.path)
            continue
        by_rank[rank].append(placed)
        lost = [other for other in unread[rank] if _lie_together(outcome, other)]
        if len(lost) == 1:
            unread[rank].remove(lost[0])
            replacements |= {id(outcome): _in_place_of(outcome, lost[0]), id(lost[0]): None}
    kept = filter(None, (replacements.get(id(outcome), outcome) for outcome in outcomes))
    return list(kept), sorted(set(left_out))


def _best_first(outcome: Outcome) -> tuple[object, ...]:
    details = outcome.parts[0].details
    has_compute = bool(np.isfinite(details["breakdown"]["compute"]).any())
    lacks = [not has_compute, "operators" not in details, "calls" not in details]
    folder = outcome.capture.folder
    return lacks, outcome.from_cluster, outcome.rank is None, len(outcome.problems), len("/".join(folder))


def _is_covered(tables: Placed, other: Placed) -> bool:
    if differ(tables.part.device, other.part.device):
        return False
    if (
        tables.recorded_steps
        and other.recorded_steps
        and tables.recorded_steps.isdisjoint(other.recorded_steps)
    ):
        return False
    one, two = tables.outcome, other.outcome
    if one.from_summaries and two.from_summaries and one.capture.root == two.capture.root:
        # Reading the folder has told these apart already.
        return False
    same_rank = one.rank is not None and one.rank == other.part.rank
    if same_rank and not (one.capture.owns_root and two.capture.owns_root) and _lie_together(one, two):
        return True
    have_clocks = min(tables.end, other.end) > 0
    if have_clocks and time_apart(tables, other) >= 0:
        return False
    # Replicas number their ranks alike and run at the same time, but their sums are never quite the same.
    sums = [pair for pair in zip(_busy_times(tables), _busy_times(other), strict=True) if min(pair) > 0]
    return all(agree(*pair) for pair in sums) if sums else same_rank and have_clocks


def _lie_together(one: Outcome, other: Outcome) -> bool:
    """In one folder; or one is the analysis of a cluster, and lies above the other."""
    for outer, inner in ((one, other), (other, one)):
        folder = outer.capture.folder
        if inner.capture.folder[: len(folder) if outer.from_cluster else None] == folder:
            return True
    return False


def _busy_times(placed: Placed) -> list[float]:
    """All its compute, and all its communication, hidden or not; 0 where unmeasured."""
    rows = placed.part.details.get("breakdown", {})
    compute, exposed, hidden = (
        np.nansum(rows.get(name, 0)) for name in ("compute", "communication", "overlapped")
    )
    return [float(compute), float(exposed + hidden)]


def fell_back(problem: Problem, tables: Outcome) -> Problem:
    """A raw export's problem, saying which tables were read in its place."""
    reason = problem.message
    if reason.key != "read.side_file":
        reason = Message("read.fell_back", reason=reason, used=tables.path, remedy=reason.remedy)
    return Problem(reason, problem.path, tables.rank)


def _in_place_of(tables: Outcome, lost: Outcome) -> Outcome:
    problems = [fell_back(problem, tables) for problem in lost.problems]
    return replace(
        tables,
        capture=replace(tables.capture, folder=lost.capture.folder),
        host=tables.host or lost.host,
        parallel=lost.parallel if lost.parallel.sizes else tables.parallel,
        settings=lost.settings or tables.settings,
        problems=[*problems, *tables.problems],
    )
