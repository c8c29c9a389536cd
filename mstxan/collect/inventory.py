"""What each capture offers, judged by reading it as analysis would."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from mstxan.collect.load import Source, read_captures, saved_run
from mstxan.collect.outcome import Outcome, Request
from mstxan.collect.placed import Placed
from mstxan.collect.placement import place
from mstxan.errors import Problem
from mstxan.model.breakdown import Basis
from mstxan.model.progress import Progress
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

    placed = placement.parts + placement.unmarked + placement.strays
    items = [*map(_item, placed), *map(_unread_item, placement.unread)]
    items.sort(key=lambda item: (item.rank is None, item.rank or 0, item.path))
    notes = [note for outcome in outcomes for note in outcome.notes]
    notes += placement.notes
    return Inventory(
        items=items,
        readable=bool(placement.parts) or any(outcome.skipped for outcome in placement.unread),
        problems=placement.problems,
        notes=list(dict.fromkeys(notes)),
        advice=_ranks_by_advice(placement.parts, placement.unread),
    )


def _ranks_by_advice(parts: list[Placed], unread: list[Outcome]) -> dict[Message, list[int]]:
    with_ranks: list[tuple[Outcome, int | None]] = [(placed.outcome, placed.rank) for placed in parts]
    with_ranks += [(outcome, outcome.rank) for outcome in unread]
    ranks_by_advice: dict[Message, list[int]] = {}
    for outcome, rank in with_ranks:
        for advice in outcome.advice:
            # Advice is listed even if its capture has no rank.
            ranks = ranks_by_advice.setdefault(advice, [])
            if rank is not None:
                ranks.append(rank)
    return ranks_by_advice


def _item(placed: Placed) -> Item:
    outcome, part = placed.outcome, placed.part
    return Item(
        rank=placed.rank,
        host=outcome.host,
        format=outcome.format,
        path=outcome.path,
        markers=part.markers,
        spans=int(part.totals["calls"].sum()),
        steps=0 if outcome.numbering is Numbering.NONE else len(part.steps["step"]),
        layers=tuple(layer for layer in LAYERS if layer in outcome.layers),
        platform=outcome.platform,
        basis=_basis(placed),
    )


def _basis(placed: Placed) -> Basis | None:
    details = placed.part.details
    if placed.outcome.has_unread_kernels:
        return Basis.KERNELS
    bases = details["breakdown"]["basis"].tolist() if "breakdown" in details else []
    return Basis(bases[0]) if bases else None


def _unread_item(outcome: Outcome) -> Item:
    exports = outcome.capture.exports
    format_name = exports[0].format.name if exports else ""
    return Item(outcome.rank, outcome.host, format_name, outcome.capture.shown)


def _of_saved(run: Run) -> Inventory:
    members = run.members.to_dict("index")
    bases = run.breakdown.groupby("member")["basis"].min().to_dict()
    items = []
    for member, totals in run.totals.groupby("member"):
        calls = int(totals["calls"].sum())
        item = Item(
            rank=int(members[member]["rank"]),
            host=str(members[member]["host"]),
            format="mark_stats.csv",
            path=run.inputs[0].name,
            markers=calls,
            spans=calls,
            steps=len(np.setdiff1d(totals["step"], [NO_STEP])),
            layers=tuple(layer for layer in LAYERS if totals[layer].notna().any()),
            platform=run.platform,
            basis=Basis(bases[member]) if member in bases else None,
        )
        items.append(item)
    return Inventory(items, readable=True, problems=run.problems, notes=run.notes)
