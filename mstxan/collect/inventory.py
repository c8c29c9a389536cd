"""What each capture offers, judged by reading it as analysis would."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from mstxan.collect.load import Source, read_captures, saved_run
from mstxan.collect.outcome import Outcome, Request
from mstxan.collect.placed import Placed
from mstxan.collect.placement import place
from mstxan.collect.pool import Progress
from mstxan.errors import Problem
from mstxan.model.breakdown import Basis
from mstxan.model.run import LAYERS, NO_STEP, Run
from mstxan.spans.steps import Numbering
from mstxan.text import Message


@dataclass(frozen=True)
class Item:
    rank: int | None
    host: str
    format: str
    path: str
    markers: int | None = None
    """Spans that come from MSTX markers; `spans` counts their stand-ins too."""
    spans: int | None = None
    steps: int | None = None
    layers: tuple[str, ...] = ()
    platform: str = "ascend"
    basis: Basis | None = None


@dataclass
class Inventory:
    items: list[Item]
    readable: bool
    problems: list[Problem]
    notes: list[Message]
    advice: dict[Message, list[int]] = field(default_factory=dict)
    """What is lacking, and on which ranks."""


def take_inventory(source: Source, progress: Progress) -> Inventory:
    request = Request(quick=True)
    with read_captures(source, request, progress) as (found, outcomes):
        if not outcomes:
            return _of_saved(saved_run(found, request))
    placement = place(outcomes, request, source.grouping, found.problems)
    unread = placement.unread
    items = [*map(_item, placement.parts + placement.unmarked + placement.strays), *map(_unread_item, unread)]
    items.sort(key=lambda item: (item.rank is None, item.rank or 0, item.path))
    advice: dict[Message, list[int]] = defaultdict(list)
    for outcome, rank in [(p.outcome, p.rank) for p in placement.parts] + [(o, o.rank) for o in unread]:
        for lack in outcome.advice:
            advice[lack] += [] if rank is None else [rank]
    notes = [*(note for outcome in outcomes for note in outcome.notes), *placement.notes]
    readable = bool(placement.parts) or any(outcome.skipped for outcome in unread)
    return Inventory(items, readable, placement.problems, list(dict.fromkeys(notes)), advice)


def _item(placed: Placed) -> Item:
    outcome, totals = placed.outcome, placed.part.totals
    layers = tuple(layer for layer in LAYERS if layer in outcome.layers)
    steps = 0 if outcome.numbering is Numbering.NONE else len(placed.part.steps["step"])
    spans = int(totals["calls"].sum())
    return Item(
        placed.rank,
        outcome.host,
        outcome.format,
        outcome.path,
        placed.part.markers,
        spans,
        steps,
        layers,
        outcome.platform,
        _basis(placed),
    )


def _basis(placed: Placed) -> Basis | None:
    details = placed.part.details
    if placed.outcome.has_unread_kernels:
        return Basis.KERNELS
    bases = details["breakdown"]["basis"].tolist() if "breakdown" in details else []
    return Basis(bases[0]) if bases else None


def _unread_item(outcome: Outcome) -> Item:
    exports = outcome.capture.exports
    return Item(outcome.rank, outcome.host, exports[0].format.name if exports else "", outcome.capture.shown)


def _of_saved(run: Run) -> Inventory:
    items, members = [], run.members.to_dict("index")
    bases = run.breakdown.groupby("member")["basis"].min().to_dict()
    for member, totals in run.totals.groupby("member"):
        about, calls = members[member], int(totals["calls"].sum())
        steps = len(np.setdiff1d(totals["step"], [NO_STEP]))
        layers = tuple(layer for layer in LAYERS if totals[layer].notna().any())
        items.append(
            Item(
                int(about["rank"]),
                str(about["host"]),
                "mark_stats.csv",
                run.inputs[0].name,
                calls,
                calls,
                steps,
                layers,
                run.platform,
                Basis(bases[member]) if member in bases else None,
            )
        )
    return Inventory(items, True, run.problems, run.notes)
