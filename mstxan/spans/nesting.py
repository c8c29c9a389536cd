"""The tree of markers: which span encloses which."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mstxan.errors import MstxanError
from mstxan.model.intervals import innermost, pick, previous_cover, thread_keys
from mstxan.model.table import MISSING, Ints, Mask, Strings
from mstxan.spans.span_table import Spans
from mstxan.text import Message

MAX_DEPTH = 2_000
"""Spans inside each other. Each depth costs a pass in Python, and real calls stop at about 1,000."""
MAX_MARKER_DEPTH = 256
"""Different markers inside each other. Each row names all that enclose it, so output grows as the square."""
_ROUNDING_NS = 1_000
"""Some exports round to whole microseconds, which lets a long call seem to outlast its caller."""
_ROUNDING_SHARE = 0.01
"""An overlap of more than this share of the shorter call is real, however brief."""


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


def enclosing_spans(strings: Strings, spans: Spans) -> Ints:
    """For each span, the innermost other one around it on its thread, or MISSING."""
    starts, ends = thread_keys(spans.thread, spans.start, spans.end)
    order = np.lexsort((-ends, starts))
    equals_previous = (np.diff(starts[order]) == 0) & (np.diff(ends[order]) == 0)
    if equals_previous.any():
        # Equal intervals must nest the same way in every format, whatever order their rows came in.
        codes_by_text = sorted(range(len(strings.texts)), key=strings.texts.__getitem__)
        place_in_alphabet = np.argsort(codes_by_text)
        order = np.lexsort((place_in_alphabet[spans.name], -spans.device_time, -ends, starts))
    parents = np.empty_like(order)
    parents[order] = pick(order, previous_cover(ends[order]))
    return parents


def build_tree(strings: Strings, spans: Spans, parents: Ints, is_listed: Mask, by_path: bool) -> Tree:
    # Concurrent calls matter only if they seem nested in their own name, so most captures skip the search
    # for them. Names by path never repeat, so they cannot tell.
    if not by_path:
        tree = _tree_of(strings, spans, parents, is_listed, by_path)
        if not tree.repeat.any():
            return tree
    parents = _side_by_side(parents, spans, _concurrent_spans(spans))
    return _tree_of(strings, spans, parents, is_listed, by_path)


def _concurrent_spans(spans: Spans) -> Mask:
    """The spans of each name that has two calls which overlap on one thread, neither within the other.

    No call stack does that. They are concurrent, as asyncio's requests are, so none is part of another.
    """
    _, thread_codes = np.unique(spans.thread, return_inverse=True)
    thread_and_name = thread_codes * (spans.name.max(initial=0) + 1) + spans.name
    # This finds the innermost call that began before each one. The offsets leave out the call itself, and
    # a call that ends just as it begins.
    running = innermost(thread_and_name, spans.start, spans.end - 2, thread_and_name, spans.start - 1)
    later = np.flatnonzero(running != MISSING)
    earlier = running[later]

    overlap = spans.end[earlier] - spans.start[later]
    overhang = spans.end[later] - spans.end[earlier]
    lengths = spans.end - spans.start
    shorter = np.minimum(lengths[later], lengths[earlier])
    rounding = np.minimum(_ROUNDING_NS, shorter * _ROUNDING_SHARE)
    crosses = np.minimum(overlap, overhang) > rounding
    return np.isin(spans.name, spans.name[later[crosses]])


def _side_by_side(parents: Ints, spans: Spans, is_concurrent: Mask) -> Ints:
    """Parents, with each concurrent span moved out of all concurrent spans that happen to enclose it."""
    if not is_concurrent.any():
        return parents
    in_concurrent = is_concurrent.copy()
    outer_parents = parents.copy()
    for rows in _rows_by_depth(parents, spans.start)[1:]:
        enclosed = rows[in_concurrent[parents[rows]]]
        in_concurrent[enclosed] = True
        outer_parents[enclosed] = outer_parents[parents[enclosed]]
    return np.where(is_concurrent, outer_parents, parents)


def _rows_by_depth(parents: Ints, starts: Ints) -> list[Ints]:
    """The rows at each depth, outermost first, in time order."""
    if not len(parents):
        return []
    # `depth` is the distance to `ancestor`. Each pass doubles it, until the ancestor is past the root.
    depth = (parents != MISSING).astype(np.int64)
    ancestor = parents.copy()
    while len(rows := np.flatnonzero(ancestor != MISSING)):
        depth[rows] += depth[ancestor[rows]]
        ancestor[rows] = ancestor[ancestor[rows]]
    if depth.max() >= MAX_DEPTH:
        raise MstxanError(Message("spans.too_deep", limit=MAX_DEPTH))

    order = np.lexsort((starts, depth))
    depth_ends = np.cumsum(np.bincount(depth))
    return np.split(order, depth_ends[:-1])


_Label = tuple[str, str, bool]
"""What tells a node from its siblings: its name, its domain and whether it is listed."""


def _tree_of(strings: Strings, spans: Spans, parents: Ints, is_listed: Mask, by_path: bool) -> Tree:
    labels, label_of_span = _labels(strings, spans, is_listed)
    builder = _TreeBuilder(by_path)
    node_of_span = np.full(len(spans), MISSING)
    for rows in _rows_by_depth(parents, spans.start):
        # Spans with one label under one node share a node, made in the order in which they first start.
        parent_nodes = pick(node_of_span, parents[rows])
        row_keys = parent_nodes * len(labels) + label_of_span[rows]
        keys, first_rows, key_of_row = np.unique(row_keys, return_index=True, return_inverse=True)
        by_first_start = first_rows.argsort()
        new_children = (divmod(key, len(labels)) for key in keys[by_first_start].tolist())
        node_of_key = np.empty_like(keys)
        node_of_key[by_first_start] = [builder.child(parent, labels[label]) for parent, label in new_children]
        node_of_span[rows] = node_of_key[key_of_row]
    is_repeat = np.array(builder.is_repeat, bool)
    return Tree(tuple(builder.nodes), node_of_span, is_repeat[node_of_span])


def _labels(strings: Strings, spans: Spans, is_listed: Mask) -> tuple[list[_Label], Ints]:
    """The distinct labels, and each span's. A label is listed if any of its spans is."""
    text_count = len(strings.texts)
    keys, label_of_span = np.unique(spans.name * text_count + spans.domain, return_inverse=True)
    has_listed_span = np.bincount(label_of_span[is_listed], minlength=len(keys)) > 0
    names, domains = (map(strings.texts.__getitem__, codes.tolist()) for codes in np.divmod(keys, text_count))
    return list(zip(names, domains, has_listed_span.tolist(), strict=True)), label_of_span


class _TreeBuilder:
    def __init__(self, by_path: bool) -> None:
        self.nodes: list[Node] = []
        self.is_repeat: list[bool] = []
        self._by_path = by_path
        self._numbers: dict[Node, int] = {}
        self._depths: list[int] = []
        self._names: set[str] = set()

    def child(self, parent: int, label: _Label) -> int:
        """The number of the node with this label under `parent`, which is added if it is new."""
        # A repeat has no children of its own, or recursion would deepen the tree at every call.
        if parent != MISSING and self.is_repeat[parent]:
            parent = self.nodes[parent].parent
        name, domain, listed = label
        node = Node(self._path(parent, name, domain) if self._by_path else name, parent, domain, listed)
        number = self._numbers.setdefault(node, len(self.nodes))
        if number == len(self.nodes):
            self._add(node)
        return number

    def _path(self, parent: int, name: str, domain: str) -> str:
        # Each domain is a stack of its own, so a path never leads through another domain.
        for outer in self._upwards_from(parent):
            if outer.listed and outer.domain == domain:
                return f"{outer.name}::{name}"
        return name

    def _add(self, node: Node) -> None:
        depth = 1 if node.parent == MISSING else self._depths[node.parent] + 1
        if depth > MAX_MARKER_DEPTH:
            raise MstxanError(Message("spans.too_deep", limit=MAX_MARKER_DEPTH))
        # Most names are new, and the set spares those the walk up the tree.
        is_known = node.name in self._names
        self.is_repeat.append(is_known and any(n.name == node.name for n in self._upwards_from(node.parent)))
        self.nodes.append(node)
        self._depths.append(depth)
        self._names.add(node.name)

    def _upwards_from(self, number: int) -> Iterator[Node]:
        while number != MISSING:
            yield self.nodes[number]
            number = self.nodes[number].parent
