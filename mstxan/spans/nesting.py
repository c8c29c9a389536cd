"""The tree of markers: which span encloses which."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mstxan.errors import MstxanError
from mstxan.model.intervals import innermost, pick, previous_cover, thread_keys
from mstxan.model.table import MISSING, Ints, Mask, Strings
from mstxan.spans.table import Spans
from mstxan.text import Message

MAX_DEPTH = 2_000
MAX_MARKER_DEPTH = 256
"""Different markers inside each other. Each row names all that enclose it, so output grows as the square."""
_ROUNDING_NS, _ROUNDING_SHARE = 1_000, 0.01
"""Some exports round to whole microseconds, which lets a long call seem to outlast its caller."""


class Node(NamedTuple):
    name: str
    parent: int
    domain: str
    listed: bool = True
    """An unlisted node has a share of the breakdown but no totals, and no name or parent mentions it."""


@dataclass
class Tree:
    nodes: tuple[Node, ...]
    """Parents first, and siblings in the order in which they first start."""
    node: Ints
    """Each span's node."""
    repeat: Mask
    """Spans nested in their own name, whose time an outer span already holds."""


def build_tree(strings: Strings, spans: Spans, parents: Ints, is_listed: Mask, by_path: bool) -> Tree:
    # Overlapping calls matter only if they seem nested in their own name. A path would hide that.
    if not by_path and not (tree := _tree(strings, spans, parents, is_listed, by_path)).repeat.any():
        return tree
    return _tree(strings, spans, _side_by_side(parents, spans, _overlapping(spans)), is_listed, by_path)


def _overlapping(spans: Spans) -> Mask:
    """The spans of each name that has two calls which overlap on one thread, neither within the other.

    No call stack does that. They are concurrent, as asyncio's requests are, so none is part of another.
    """
    threads = np.unique(spans.thread, return_inverse=True)[1]
    lanes = threads * (spans.name.max(initial=0) + 1) + spans.name
    # The innermost call that began before this one, and has not ended yet.
    running = innermost(lanes, spans.start, spans.end - 2, lanes, spans.start - 1)
    calls = np.flatnonzero(running >= 0)
    earlier = running[calls]
    crossing = np.minimum(spans.end[earlier] - spans.start[calls], spans.end[calls] - spans.end[earlier])
    lengths = spans.end - spans.start
    rounding = np.minimum(_ROUNDING_NS, np.minimum(lengths[calls], lengths[earlier]) * _ROUNDING_SHARE)
    return np.isin(spans.name, spans.name[calls[crossing > rounding]])


def _side_by_side(parents: Ints, spans: Spans, overlapping: Mask) -> Ints:
    """Parents, with each overlapping span moved out of all overlapping spans that happen to enclose it."""
    if not overlapping.any():
        return parents
    outside, within = parents.copy(), overlapping.copy()
    for rows in _levels(parents, spans.start)[1:]:
        enclosed = rows[within[parents[rows]]]
        within[enclosed] = True
        outside[enclosed] = outside[parents[enclosed]]
    return np.where(overlapping, outside, parents)


def _tree(strings: Strings, spans: Spans, parents: Ints, is_listed: Mask, by_path: bool) -> Tree:
    text_count = len(strings.texts)
    kinds, kind = np.unique(spans.name * text_count + spans.domain, return_inverse=True)
    kind_is_listed = np.bincount(kind[is_listed], minlength=len(kinds)) > 0
    labels = [
        _Label(strings.texts[code // text_count], strings.texts[code % text_count], listed)
        for code, listed in zip(kinds.tolist(), kind_is_listed.tolist(), strict=True)
    ]
    builder = _Builder(by_path)
    node = np.full(len(spans), MISSING)
    for rows in _levels(parents, spans.start):
        # Spans of one kind under one node share a node, made in the order in which they first start.
        places, firsts, place = np.unique(
            pick(node, parents[rows]) * len(kinds) + kind[rows], return_index=True, return_inverse=True
        )
        place_node = np.empty_like(places)
        for index in np.argsort(firsts).tolist():
            parent, label = divmod(int(places[index]), len(kinds))
            place_node[index] = builder.child(parent, labels[label])
        node[rows] = place_node[place]
    return Tree(tuple(builder.nodes), node, np.array(builder.repeats, bool)[node])


def enclosing_spans(strings: Strings, spans: Spans) -> Ints:
    """For each span, the innermost other one around it on its thread, or MISSING."""
    starts, ends = thread_keys(spans.thread, spans.start, spans.end)
    order = np.lexsort((-ends, starts))
    if ((np.diff(starts[order]) == 0) & (np.diff(ends[order]) == 0)).any():
        # Equal intervals must nest the same way in every format, whatever order their rows came in.
        alphabetical = np.argsort(sorted(range(len(strings.texts)), key=strings.texts.__getitem__))
        order = np.lexsort((alphabetical[spans.name], -spans.device_time, -ends, starts))
    parents = np.empty_like(order)
    parents[order] = pick(order, previous_cover(ends[order]))
    return parents


def _levels(parents: Ints, starts: Ints) -> list[Ints]:
    """The rows at each depth, outermost first, in time order."""
    depth, above = (parents >= 0).astype(np.int64), parents.copy()
    while len(rows := np.flatnonzero(above >= 0)):
        depth[rows] += depth[above[rows]]
        above[rows] = above[above[rows]]
    if depth.max(initial=0) >= MAX_DEPTH:
        raise MstxanError(Message("spans.too_deep", limit=MAX_DEPTH))
    return np.split(np.lexsort((starts, depth)), np.cumsum(np.bincount(depth))[:-1]) if len(depth) else []


class _Label(NamedTuple):
    name: str
    domain: str
    listed: bool


class _Builder:
    def __init__(self, by_path: bool) -> None:
        self._by_path = by_path
        self._names: set[str] = set()
        self.nodes: dict[Node, int] = {}
        self._by_number: list[Node] = []
        self._depths: list[int] = []
        self.repeats: list[bool] = []

    def child(self, parent: int, label: _Label) -> int:
        name, domain, listed = label
        if parent >= 0 and self.repeats[parent]:
            parent = self._by_number[parent].parent
        if self._by_path:
            # Each domain is a stack of its own, so a path never leads through another domain.
            alike = (node for node in self._chain(parent) if node.domain == domain and node.listed)
            outer = next(alike, None)
            name = f"{outer.name}::{name}" if outer else name
        node = Node(name, parent, domain, listed)
        if node not in self.nodes:
            depth = self._depths[parent] + 1 if parent >= 0 else 1
            if depth > MAX_MARKER_DEPTH:
                raise MstxanError(Message("spans.too_deep", limit=MAX_MARKER_DEPTH))
            self._depths.append(depth)
            self.nodes[node] = len(self.nodes)
            self._by_number.append(node)
            self.repeats.append(name in self._names and any(n.name == name for n in self._chain(parent)))
            self._names.add(name)
        return self.nodes[node]

    def _chain(self, number: int) -> Iterator[Node]:
        while number >= 0:
            yield self._by_number[number]
            number = self._by_number[number].parent
