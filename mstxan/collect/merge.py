"""From the workers' outcomes to one run, with all that must be said about it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mstxan.collect.outcome import Outcome, Request
from mstxan.collect.placement import Placed, Placement, place
from mstxan.collect.step_numbers import number_steps
from mstxan.collect.tables import joined
from mstxan.errors import MstxanError, Problem
from mstxan.model.run import Run
from mstxan.spans.steps import Numbering
from mstxan.text import Message, names_text, numbers_text

_MOST_LISTED_RANKS = 16


def merge(outcomes: Sequence[Outcome], request: Request, found_problems: Sequence[Problem]) -> Run:
    """Takes the tables out of the outcomes, so that a large job is never in memory twice."""
    placement, present = survey(outcomes, request, found_problems)
    if ranks := request.ranks:
        placement.parts = [placed for placed in placement.parts if placed.rank in ranks]
        placement.problems = [p for p in placement.problems if p.rank is None or p.rank in ranks]
        if present and not any(rank in ranks for rank in present):
            raise MstxanError(Message("options.no_ranks", given=ranks, present=numbers_text(present, 40)))
    if not placement.parts:
        raise MstxanError(Message("collect.nothing_readable", count=len(outcomes)), placement.problems)
    notes = list(dict.fromkeys([*_notes(placement.parts, request), *placement.notes]))
    run = joined(placement.parts)
    run.problems, run.notes, run.highest_rank = placement.problems, notes, max(present)
    return run


def survey(
    outcomes: Sequence[Outcome], request: Request, found_problems: Sequence[Problem]
) -> tuple[Placement, set[int]]:
    """Every capture in its place, with all problems so far, and the ranks that have a capture at all."""
    placement = place(sorted(outcomes, key=lambda outcome: outcome.capture.shown))
    placement.problems += [*found_problems, *_problems_of(outcomes, placement)]
    present = {outcome.rank for outcome in outcomes if outcome.rank is not None}
    present |= {placed.rank for placed in placement.parts}
    if request.options.spans_from == "auto":
        _drop_unmarked(placement)
    if placement.parts:
        number_steps(placement, outcomes)
    world = max((outcome.parallel.sizes.get("world", 0) for outcome in outcomes), default=0)
    placement.problems = _in_order([*placement.problems, *_missing_ranks(world, present, request)])
    return placement, present


def _problems_of(outcomes: Sequence[Outcome], placement: Placement) -> list[Problem]:
    """With the ranks that were given out meanwhile."""
    ranks = {id(placed.outcome): placed.rank for placed in reversed(placement.parts)}
    return [
        Problem(p.message, p.path, ranks.get(id(outcome), outcome.rank))
        for outcome in outcomes
        for p in outcome.problems
    ]


def _in_order(problems: Sequence[Problem]) -> list[Problem]:
    return sorted(problems, key=lambda problem: (problem.rank is not None, problem.rank or 0, problem.path))


def _drop_unmarked(placement: Placement) -> None:
    """Among ranks that have markers, one rank's stand-ins compare with nothing."""
    marked = {placed.role for placed in placement.parts if placed.outcome.has_own_markers}
    kept = []
    for placed in placement.parts:
        outcome = placed.outcome
        if placed.role in marked and not outcome.has_own_markers and outcome.platform == "ascend":
            why = outcome.advice[0]
            message = Message("collect.unmarked", why=why, remedy=why.remedy)
            placement.problems.append(Problem(message, outcome.path, placed.rank))
            placement.unmarked.append(placed)
        else:
            kept.append(placed)
    placement.parts = kept


def _missing_ranks(world: int, present: set[int], request: Request) -> list[Problem]:
    absent = np.setdiff1d(np.arange(min(world, 2**22)), list(present))
    missing = (absent[request.ranks.holds(absent)] if request.ranks else absent).tolist()
    message = Message(
        "collect.missing_ranks", ranks=numbers_text(missing, 40), count=len(missing), world=world
    )
    return [
        Problem(message, rank=rank) for rank in (missing if len(missing) <= _MOST_LISTED_RANKS else [None])
    ]


def _notes(parts: Sequence[Placed], request: Request) -> list[Message]:
    outcomes = [placed.outcome for placed in parts]
    notes = [note for outcome in outcomes for note in outcome.notes]
    unmarked = any(outcome.platform == "ascend" and not outcome.has_own_markers for outcome in outcomes)
    if request.options.spans_from == "auto" and unmarked:
        notes.append(Message("collect.stand_ins"))
    lacking = dict.fromkeys(advice for outcome in outcomes for advice in outcome.advice)
    notes += [
        Message("collect.advice", why=a, remedy=a.remedy) for a in lacking if a.key != "advice.no_steps"
    ]
    if len(platforms := {outcome.platform for outcome in outcomes}) > 1:
        notes.append(Message("collect.mixed_platforms"))
    elif platforms != {"ascend"}:
        notes.append(Message("collect.not_ascend"))
    marker = request.options.step_marker
    if marker and not any(outcome.used_step_marker for outcome in outcomes):
        if all(outcome.numbering is Numbering.NONE for outcome in outcomes):
            names = {node.name for o in outcomes for node in o.nodes}.union(*(o.lone_marks for o in outcomes))
            raise MstxanError(
                Message(
                    "options.no_names",
                    option="--step-marker",
                    given=marker.pattern,
                    present=names_text(sorted(names), 40),
                )
            )
        notes.append(Message("collect.step_marker_unused"))
    return notes
