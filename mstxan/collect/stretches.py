"""Joining the outcomes of a long capture's stretches into the one that reading it whole would give."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mstxan.collect.outcome import Outcome, Part
from mstxan.model.intervals import pick
from mstxan.model.run import LAYERS
from mstxan.model.table import MISSING, Ints, Strings
from mstxan.spans.nesting import Node
from mstxan.spans.steps import CONTEXT_STEP
from mstxan.spans.totals import Columns


def without_context(outcome: Outcome) -> Outcome:
    parts = []
    for part in outcome.parts:
        tables = {name: _own_rows(table) for name, table in _tables(part).items()}
        parts.append(_with_tables(part, tables))
    return replace(outcome, parts=parts)


def joined_stretches(outcomes: Sequence[Outcome]) -> Outcome | None:
    """None if the stretches were not all taken for the same kind of capture. It empties their tables."""
    if len({_kind_of_capture(outcome) for outcome in outcomes}) > 1:
        return None
    nodes: dict[Node, int] = {}
    groups = Strings()
    earlier_spans = 0
    for outcome in outcomes:
        node_numbers = _add_used_nodes(nodes, outcome)
        group_numbers = groups.codes(outcome.groups) - 1
        span_count = 0
        for part in outcome.parts:
            _renumber(part.totals, "group", group_numbers)
            for table in _tables(part).values():
                _renumber(table, "marker", node_numbers)
                if "span" in table:
                    span_count = max(span_count, int(table["span"].max(initial=MISSING)) + 1)
                    _renumber(table, "span", earlier_spans + np.arange(span_count))
        earlier_spans += span_count

    # A group's size shows only in the stretches that use it.
    stated_groups = sorted((g for outcome in outcomes for g in outcome.stated_groups), key=lambda g: g.size)
    return replace(
        outcomes[0],
        parts=[_joined_parts(parts) for parts in zip(*(outcome.parts for outcome in outcomes), strict=True)],
        nodes=tuple(nodes),
        groups=groups.texts[1:],
        messages=outcomes[-1].messages,
        extent=(outcomes[0].extent[0], max(outcome.extent[1] for outcome in outcomes)),
        fingerprint=_joined_fingerprint(outcomes),
        layers=tuple(layer for layer in LAYERS if any(layer in outcome.layers for outcome in outcomes)),
        lone_marks=dict(sum((Counter(outcome.lone_marks) for outcome in outcomes), Counter())),
        stated_groups=list({group.key: group for group in stated_groups}.values()),
    )


def _kind_of_capture(outcome: Outcome) -> tuple[object, ...]:
    parts = tuple(
        (part.rank, part.device, *np.unique(part.details["breakdown"]["basis"])) for part in outcome.parts
    )
    return outcome.has_own_markers, outcome.platform, parts


def _tables(part: Part) -> dict[str, Columns]:
    spans = {} if part.spans is None else {"spans": part.spans}
    return {"totals": part.totals, "steps": part.steps} | spans | part.details


def _with_tables(part: Part, tables: dict[str, Columns]) -> Part:
    details = dict(tables)
    totals, steps, spans = details.pop("totals"), details.pop("steps"), details.pop("spans", None)
    return replace(part, totals=totals, steps=steps, spans=spans, details=details)


def _own_rows(table: Columns) -> Columns:
    own = table["step"] != CONTEXT_STEP
    return {name: column[own] for name, column in table.items()}


def _add_used_nodes(nodes: dict[Node, int], outcome: Outcome) -> Ints:
    """Each node's number in the joined tree. A span that a margin cut from its parent made one too many."""
    used = np.zeros(len(outcome.nodes) + 1, bool)  # MISSING indexes the extra last place.
    for part in outcome.parts:
        for table in _tables(part).values():
            used[table.get("marker", [])] = True
    for number, node in reversed(list(enumerate(outcome.nodes))):
        used[node.parent] |= used[number]

    numbers = np.full(len(used), MISSING)
    for number in np.flatnonzero(used[:-1]).tolist():
        node = outcome.nodes[number]
        numbers[number] = nodes.setdefault(node._replace(parent=int(numbers[node.parent])), len(nodes))
    return numbers[:-1]


def _renumber(table: Columns, column: str, numbers: Ints) -> None:
    if column in table:
        table[column] = pick(numbers, table[column]).astype(table[column].dtype)


def _joined_parts(parts: Sequence[Part]) -> Part:
    pieces: dict[str, list[Columns]] = {}
    for part in parts:
        for name, table in _tables(part).items():
            pieces.setdefault(name, []).append(table)
    # A column at a time, freeing its pieces, so that no table exists twice.
    tables = {
        name: {column: np.concatenate([table.pop(column) for table in tables]) for column in list(tables[0])}
        for name, tables in pieces.items()
    }
    return replace(_with_tables(parts[0], tables), markers=sum(part.markers for part in parts))


def _joined_fingerprint(outcomes: Sequence[Outcome]) -> tuple[int, ...]:
    """Its second number is the earliest moment. The others are sums, which may wrap around."""
    prints = np.array([outcome.fingerprint for outcome in outcomes], np.int64)
    joined = prints.sum(axis=0)
    joined[1] = prints[:, 1].min()
    return tuple(joined.tolist())
