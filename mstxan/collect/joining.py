"""Joining the placed captures' tables into those of one run."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mstxan.collect.blank_columns import is_blank, without_memory
from mstxan.collect.configuration import merge_settings
from mstxan.collect.machine import return_freed_memory
from mstxan.collect.members import describe_members
from mstxan.collect.placed import Placed
from mstxan.model.breakdown import CATEGORIES, NO_MARKER, completed, empty_table
from mstxan.model.intervals import pick
from mstxan.model.run import NO_STEP, Run
from mstxan.model.table import MISSING, Floats, Ints, Strings
from mstxan.spans.nesting import Node
from mstxan.spans.steps import Numbering
from mstxan.spans.totals import Columns

_ONLY_WITHIN_STEPS = ("breakdown", "self_times", "segments", "idle_calls")
_LARGE_TABLE_ROWS = 200_000


def joined(parts: Sequence[Placed]) -> Run:
    """Takes the tables out of the parts."""
    members: dict[tuple[str, int], list[Placed]] = defaultdict(list)
    for placed in parts:
        members[placed.role, placed.rank].append(placed)
    tables = _Tables()
    for member, own_parts in enumerate(members.values()):
        for placed in own_parts:
            tables.add(member, placed)

    firsts = [own_parts[0] for own_parts in members.values()]
    member_table, group_table = describe_members(firsts)
    allocated, reserved = np.array([_peak_memory(own_parts) for own_parts in members.values()]).T
    platforms = {placed.outcome.platform for placed in parts}
    layout = {key: size for placed in reversed(firsts) for key, size in placed.outcome.parallel.sizes.items()}
    return Run(
        members=member_table.assign(peak_allocated=allocated, peak_reserved=reserved),
        markers=tables.markers.table(),
        totals=tables.stacked("totals"),
        steps=tables.stacked("steps").assign(cut=False),
        spans=tables.spans(),
        breakdown=tables.detail("breakdown"),
        self_times=tables.detail("self_times"),
        segments=tables.detail("segments"),
        calls=tables.detail("calls"),
        operators=tables.detail("operators"),
        kernels=tables.detail("kernels"),
        idle_calls=tables.detail("idle_calls"),
        groups=group_table,
        stated_groups={(placed.role, placed.rank): placed.outcome.stated_groups for placed in firsts},
        lone_marks=_lone_marks(parts),
        settings=merge_settings((placed.rank, placed.outcome.settings) for placed in parts),
        layout=layout,
        platform=next(platform for platform in ("ascend", "gpu", "cpu") if platform in platforms),
        captures_as_steps=all(placed.outcome.numbering is Numbering.NONE for placed in parts),
        simulated=any(placed.outcome.simulated for placed in parts),
    )


class _Tables:
    """The parts' tables, with each capture's own codes replaced by the run's."""

    def __init__(self) -> None:
        self.markers = _MarkerNumbers()
        self._groups, self._messages = Strings(), Strings()
        self._pieces: dict[str, list[tuple[int, Columns]]] = defaultdict(list)
        self._span_counts: Counter[int] = Counter()

    def add(self, member: int, placed: Placed) -> None:
        outcome, part = placed.outcome, placed.part
        markers = np.append(self.markers.number(placed.role, outcome.nodes), NO_MARKER).astype(np.int32)
        tables = {"totals": part.totals, "steps": part.steps, "spans": part.spans, **part.details}
        for name, given in tables.items():
            if given is None:
                continue
            table = dict(given)
            given.clear()
            if name in _ONLY_WITHIN_STEPS and (outside := table["step"] == NO_STEP).any():
                table = {key: column[~outside] for key, column in table.items()}
            if "marker" in table:
                table["marker"] = markers[table["marker"]]
            if name == "totals":
                table["group"] = pick(self._groups.codes(outcome.groups) - 1, table["group"]).astype(np.int32)
            elif name == "spans":
                table["message"] = self._messages.codes(outcome.messages)[table["message"]]
            elif name == "segments":
                table["span"] = self._numbered_on(member, table["span"])
            self._pieces[name].append((member, table))

    def stacked(self, name: str) -> pd.DataFrame:
        """One column at a time, so that a table is never in memory twice."""
        members, pieces = zip(*self._pieces.pop(name), strict=True)
        sizes = [len(piece["step"]) for piece in pieces]
        columns = {"member": np.repeat(np.array(members, np.int32), sizes)}
        for key in list(pieces[0]):
            columns[key] = np.concatenate([piece.pop(key) for piece in pieces])
            if len(columns[key]) > _LARGE_TABLE_ROWS:
                if is_blank(columns[key]):
                    columns[key] = without_memory(columns[key])
                return_freed_memory()
        categories = {key: _as_categories(columns[key]) for key in columns if key in CATEGORIES.get(name, ())}
        return pd.DataFrame(columns | categories, copy=False)

    def detail(self, name: str) -> pd.DataFrame:
        return completed(name, self.stacked(name)) if name in self._pieces else empty_table(name)

    def spans(self) -> pd.DataFrame | None:
        if "spans" not in self._pieces:
            return None
        spans = self.stacked("spans")
        texts = pd.Index(self._messages.texts, dtype=object)
        spans["message"] = pd.Categorical.from_codes(spans["message"], texts)
        return spans

    def _numbered_on(self, member: int, spans: Ints) -> Ints:
        """A member's later captures continue the numbers of its earlier ones."""
        earlier = self._span_counts[member]
        self._span_counts[member] += int(spans.max(initial=MISSING)) + 1
        return np.where(spans >= 0, spans + earlier, spans) if earlier else spans


class _MarkerNumbers:
    def __init__(self) -> None:
        self.rows: dict[tuple[str, int, str, str, bool], int] = {}
        self._trees: dict[tuple[str, tuple[Node, ...]], Ints] = {}

    def number(self, role: str, nodes: tuple[Node, ...]) -> Ints:
        """Each node's row in the run's tree. Most ranks have the same tree."""
        known = self._trees.get((role, nodes))
        if known is None:
            numbers: list[int] = []
            for name, parent, domain, listed in nodes:
                row = (
                    f"{role}/{name}" if role else name,
                    numbers[parent] if parent >= 0 else MISSING,
                    domain,
                    role,
                    listed,
                )
                numbers.append(self.rows.setdefault(row, len(self.rows)))
            known = self._trees[role, nodes] = np.array(numbers, np.int64)
        return known

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(list(self.rows), columns=["name", "parent", "domain", "role", "listed"])


def _as_categories(texts: NDArray[Any]) -> pd.Categorical:
    codes, distinct = pd.factorize(texts, sort=True)
    return pd.Categorical.from_codes(codes, pd.Index(distinct, dtype=object))


def _peak_memory(parts: Sequence[Placed]) -> Floats:
    """Allocated and reserved; NaN if none of the captures tells."""
    peaks: Floats = np.fmax.reduce(np.array([placed.part.peak_memory for placed in parts], float))
    return peaks


def _lone_marks(parts: Sequence[Placed]) -> pd.DataFrame:
    counts: Counter[str] = Counter()
    ranks: dict[str, set[int]] = defaultdict(set)
    for placed in {id(placed.outcome): placed for placed in parts}.values():
        for name, count in placed.outcome.lone_marks.items():
            name = f"{placed.role}/{name}" if placed.role else name
            counts[name] += count
            ranks[name].add(placed.rank)
    rows = [
        (name, count, len(ranks[name]))
        for name, count in sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    ]
    return pd.DataFrame(rows, columns=["name", "count", "ranks"])
