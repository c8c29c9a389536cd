"""From the workers' outcomes to one run, with all that must be said about it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from mstxan.collect.joining import joined
from mstxan.collect.outcome import Outcome, Request
from mstxan.collect.phase_roles import with_phases
from mstxan.collect.placement import place
from mstxan.errors import MstxanError, Problem
from mstxan.model.run import Run
from mstxan.spans.steps import Numbering
from mstxan.text import Message, names_text, numbers_text


def merge(
    outcomes: Sequence[Outcome], request: Request, grouping: str, found_problems: Sequence[Problem]
) -> Run:
    """Takes the tables out of the outcomes, so that a large job is never in memory twice."""
    placement, phases = with_phases(place(outcomes, request, grouping, found_problems))
    parts, problems = placement.parts, placement.problems
    if chosen := request.ranks:
        if placement.ranks and not any(rank in chosen for rank in placement.ranks):
            present = numbers_text(placement.ranks, 40)
            raise MstxanError(Message("options.no_ranks", given=chosen, present=present))
        parts = [placed for placed in parts if placed.rank in chosen]
        problems = [problem for problem in problems if problem.rank is None or problem.rank in chosen]
    if not parts:
        raise MstxanError(Message("collect.nothing_readable", count=len(outcomes)), problems)
    notes = [*_notes([placed.outcome for placed in parts], request), *placement.notes]
    return replace(
        joined(parts),
        problems=problems,
        notes=list(dict.fromkeys(notes)),
        highest_rank=max(placement.ranks),
        missing_ranks=placement.missing_ranks,
        concurrent_roles=placement.concurrent_roles,
        phases=phases,
    )


def _notes(outcomes: Sequence[Outcome], request: Request) -> list[Message]:
    notes = [note for outcome in outcomes for note in outcome.notes]
    raw = [outcome for outcome in outcomes if not outcome.from_summaries]
    unmarked = any(outcome.platform == "ascend" and not outcome.has_own_markers for outcome in raw)
    if request.options.spans_from == "auto" and unmarked:
        notes.append(Message("collect.stand_ins"))
    for advice in dict.fromkeys(advice for outcome in outcomes for advice in outcome.advice):
        # The note on counting captures as steps says this already.
        if advice.key != "advice.no_steps":
            notes.append(Message("collect.advice", why=advice, remedy=advice.remedy))
    platforms = {outcome.platform for outcome in outcomes}
    if len(platforms) > 1:
        notes.append(Message("collect.mixed_platforms"))
    elif platforms != {"ascend"}:
        notes.append(Message("collect.not_ascend"))
    marker = request.options.step_marker
    if marker and not any(outcome.used_step_marker for outcome in outcomes):
        if all(outcome.numbering is Numbering.NONE for outcome in outcomes):
            raise _no_such_marker(marker.pattern, outcomes)
        notes.append(Message("collect.step_marker_unused"))
    return notes


def _no_such_marker(pattern: str, outcomes: Sequence[Outcome]) -> MstxanError:
    names = {node.name for outcome in outcomes for node in outcome.nodes}
    names.update(name for outcome in outcomes for name in outcome.lone_marks)
    present = names_text(sorted(names), 40)
    return MstxanError(Message("options.no_names", option="--step-marker", given=pattern, present=present))
