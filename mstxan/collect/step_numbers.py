"""Step numbers across captures: counting those that have none, and keeping repeats apart."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mstxan.collect.outcome import Outcome, Part
from mstxan.collect.placement import Placed, Placement
from mstxan.errors import Problem
from mstxan.model.run import NO_STEP
from mstxan.spans.steps import Numbering
from mstxan.spans.totals import Columns
from mstxan.text import Message, numbers_text


def number_steps(placement: Placement, outcomes: Sequence[Outcome]) -> None:
    unmarked = {id(placed.outcome) for placed in placement.unmarked}
    lost: dict[object, list[str]] = defaultdict(list)
    for outcome in outcomes:
        if not outcome.parts or id(outcome) in unmarked:
            lost[outcome.capture.folder, outcome.rank].append(outcome.started)
    any_steps = any(placed.outcome.numbering is not Numbering.NONE for placed in placement.parts)
    for _, captures in itertools.groupby(placement.parts, lambda placed: (placed.role, placed.rank)):
        used: set[int] = set()
        for placed in captures:
            if placed.outcome.numbering is not Numbering.NONE:
                _keep_apart(placed, used, placement.problems)
            elif any_steps:
                placed.part.steps = {name: column[:0] for name, column in placed.part.steps.items()}
                placement.problems.append(
                    Problem(Message("collect.no_steps"), placed.outcome.path, placed.rank)
                )
            else:
                # An unreadable capture keeps its number, so that this rank stays in step with the others.
                stamps = lost.get((placed.outcome.capture.folder, placed.rank), ())
                number = len(used) + sum("" < stamp < placed.outcome.started for stamp in stamps)
                for table in _tables(placed.part):
                    table["step"] = np.full_like(table["step"], number)
            used.update(placed.part.steps["step"].tolist())
    if not any_steps:
        placement.notes.append(Message("collect.capture_as_step"))


def _keep_apart(placed: Placed, used: set[int], problems: list[Problem]) -> None:
    """Adding up two captures' steps of the same number would make the rank look twice as slow."""
    numbers = placed.part.steps["step"].tolist()
    if used.isdisjoint(numbers):
        return
    shift = max(used) + 1 - min(numbers)
    for table in _tables(placed.part):
        table["step"] = np.where(table["step"] == NO_STEP, NO_STEP, table["step"] + shift)
    if placed.outcome.numbering is Numbering.RECORDED:
        moved = numbers_text(number + shift for number in numbers)
        message = Message("collect.steps_repeat", steps=numbers_text(numbers), moved=moved)
        problems.append(Problem(message, placed.outcome.path, placed.rank))


def _tables(part: Part) -> list[Columns]:
    return [table for table in (part.totals, part.steps, part.spans) if table is not None]
