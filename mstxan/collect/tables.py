"""Joining the placed captures' tables into those of one run."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mstxan.collect.members import describe_members
from mstxan.collect.placed import Placed
from mstxan.collect.settings import merge_settings
from mstxan.model.breakdown import NO_MARKER, completed, empty_table
from mstxan.model.intervals import pick
from mstxan.model.run import NO_STEP, Run
from mstxan.model.table import MISSING, Ints, Strings
from mstxan.spans.nesting import Node
from mstxan.spans.steps import Numbering
from mstxan.spans.totals import Columns

_KEPT_OUTSIDE_STEPS = ("calls", "operators")


def joined(parts: Sequence[Placed]) -> Run:
    members: dict[tuple[str, int], Placed] = {}
    numbers: dict[tuple[str, int], int] = {}
    markers, groups, messages = _Markers(), Strings(), Strings()
    totals, steps, spans = [], [], []
    details = _Details()
    peaks = np.full((len(parts), 2), np.nan)
    for placed in parts:
        outcome, part = placed.outcome, placed.part
        members.setdefault((placed.role, placed.rank), placed)
        member = numbers.setdefault((placed.role, placed.rank), len(numbers))
        nodes = markers.number(placed.role, outcome.nodes)
        part.totals["marker"] = nodes[part.totals["marker"]].astype(np.int32)
        part.totals["group"] = pick(groups.codes(outcome.groups) - 1, part.totals["group"]).astype(np.int32)
        totals.append((member, part.totals))
        steps.append((member, part.steps))
        peaks[member] = np.fmax(peaks[member], np.array(part.peak_memory, float))
        details.add(member, part.details, nodes)
        if part.spans is not None:
            part.spans["marker"] = nodes[part.spans["marker"]]
            part.spans["message"] = messages.codes(outcome.messages)[part.spans["message"]]
            spans.append((member, part.spans))
    firsts = list(members.values())
    member_table, group_table = describe_members(firsts)
    allocated, reserved = peaks[: len(firsts)].T
    platforms = {placed.outcome.platform for placed in parts}
    run = Run(
        members=member_table.assign(peak_allocated=allocated, peak_reserved=reserved),
        markers=pd.DataFrame(list(markers.rows), columns=["name", "parent", "domain", "role", "listed"]),
        totals=_stacked(totals),
        steps=_stacked(steps).assign(cut=False),
        groups=group_table,
        stated_groups={key: placed.outcome.stated_groups for key, placed in members.items()},
        breakdown=details.table("breakdown"),
        self_times=details.table("self_times"),
        segments=details.table("segments"),
        calls=details.table("calls"),
        operators=details.table("operators"),
        idle_calls=details.table("idle_calls"),
        lone_marks=_lone_marks(parts),
        settings=merge_settings((placed.rank, placed.outcome.settings) for placed in parts),
        layout={
            key: size for placed in reversed(firsts) for key, size in placed.outcome.parallel.sizes.items()
        },
        platform=next(platform for platform in ("ascend", "gpu", "cpu") if platform in platforms),
        captures_as_steps=all(placed.outcome.numbering is Numbering.NONE for placed in parts),
        simulated=any(placed.outcome.simulated for placed in parts),
    )
    if spans:
        run.spans = _stacked(spans)
        run.spans["message"] = pd.Categorical.from_codes(
            run.spans["message"], pd.Index(messages.texts, dtype=object)
        )
    return run


class _Markers:
    def __init__(self) -> None:
        self.rows: dict[tuple[str, int, str, str, bool], int] = {}
        self._trees: dict[tuple[str, tuple[Node, ...]], Ints] = {}

    def number(self, role: str, nodes: tuple[Node, ...]) -> Ints:
        """Each node's row in the run's tree. Most ranks have the same tree."""
        if (role, nodes) not in self._trees:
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
            self._trees[role, nodes] = np.array(numbers, np.int64)
        return self._trees[role, nodes]


class _Details:
    """The breakdown's tables, gathered from all parts."""

    def __init__(self) -> None:
        self._tables: dict[str, list[tuple[int, Columns]]] = defaultdict(list)
        self._span_counts: Counter[int] = Counter()

    def add(self, member: int, tables: dict[str, Columns], markers: Ints) -> None:
        """Takes the tables away. `markers` is each node's row in the run's tree."""
        markers = np.append(markers, NO_MARKER).astype(np.int32)
        while tables:
            name, table = tables.popitem()
            if name not in _KEPT_OUTSIDE_STEPS and (outside := table["step"] == NO_STEP).any():
                table = {key: column[~outside] for key, column in table.items()}
            if "marker" in table:
                table["marker"] = markers[table["marker"]]
            if "span" in table:
                table["span"] = self._numbered_on(member, table["span"])
            self._tables[name].append((member, table))

    def table(self, name: str) -> pd.DataFrame:
        if not self._tables[name]:
            return empty_table(name)
        return completed(name, _stacked(self._tables.pop(name)))

    def _numbered_on(self, member: int, spans: Ints) -> Ints:
        """A member's later captures continue the numbers of its earlier ones."""
        earlier = self._span_counts[member]
        self._span_counts[member] += int(spans.max(initial=MISSING)) + 1
        return np.where(spans >= 0, spans + earlier, spans) if earlier else spans


def _stacked(tables: Sequence[tuple[int, Columns]]) -> pd.DataFrame:
    sizes = [len(table["step"]) for _, table in tables]
    columns = {"member": np.repeat(np.array([member for member, _ in tables], np.int32), sizes)}
    for name in list(tables[0][1]):
        columns[name] = np.concatenate([table.pop(name) for _, table in tables])
    return pd.DataFrame(columns, copy=False)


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
