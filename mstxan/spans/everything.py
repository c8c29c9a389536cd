"""The spans that the breakdown draws on: those that are listed, and all others that the capture has."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mstxan.model import name_hints
from mstxan.model.calls import Operation
from mstxan.model.events import Recording
from mstxan.model.intervals import lookup, pick
from mstxan.model.messages import collective_name
from mstxan.model.run import COMMUNICATION
from mstxan.model.table import MISSING, Ints, Mask, Strings
from mstxan.spans.assemble import Assembly
from mstxan.spans.communication_calls import Calls
from mstxan.spans.nesting import Tree, build_tree, enclosing_spans
from mstxan.spans.span_table import Origin, Spans, per_text

_TWIN_SHARE = 0.75
"""An annotation that is a marker's only child and fills this much of it is the same thing by another name."""


@dataclass
class Everything:
    spans: Spans
    """The assembly's listed spans, in their order, and then the others."""
    tree: Tree
    call_span: Ints
    """The span that stands for each call."""


def everything(recording: Recording, assembly: Assembly, calls: Calls, by_path: bool) -> Everything:
    strings, listed = recording.strings, assembly.spans
    spans = listed
    if len(assembly.unlisted):
        spans = Spans.concat([listed, _without_twins(strings, assembly)])
    call_span = lookup(spans.event, calls.event)
    if len(nameless := np.flatnonzero(call_span < 0)):
        call_span[nameless] = len(spans) + np.arange(len(nameless))
        spans = Spans.concat([spans, _spans_of(recording, calls.take(nameless))])

    nested = spans
    if recording.platform == "cpu":
        # gloo leaves a send's slice open across later work, which is no part of it.
        sends = call_span[calls.operation == Operation.SEND]
        nested = replace(spans, end=spans.end.copy())
        nested.end[sends] = spans.start[sends]
    parents = enclosing_spans(strings, nested.take(slice(len(listed))))
    on_callers = replace(spans, thread=assembly.threads.caller(spans.thread))
    if len(spans) > len(listed):
        among_all = enclosing_spans(strings, replace(nested, thread=on_callers.thread))
        parents = _keeping_listed_parents(among_all, parents)
    is_listed = np.arange(len(spans)) < len(listed)
    return Everything(on_callers, build_tree(strings, spans, parents, is_listed, by_path), call_span)


def _keeping_listed_parents(parents: Ints, listed_parents: Ints) -> Ints:
    """Unlisted spans may come between two listed ones, but never change which of those encloses which."""
    count = len(listed_parents)
    nearest_listed = parents[:count].copy()
    while len(rows := np.flatnonzero(nearest_listed >= count)):
        nearest_listed[rows] = parents[nearest_listed[rows]]
    kept = np.where(nearest_listed == listed_parents, parents[:count], listed_parents)
    return np.concatenate([kept, parents[count:]])


def _without_twins(strings: Strings, assembly: Assembly) -> Spans:
    """The unlisted spans, less those for which the user has a marker of their own."""
    listed, unlisted = assembly.spans, assembly.unlisted
    communication = strings.code(COMMUNICATION)
    unlisted = unlisted.take((unlisted.domain == communication) | ~np.isin(unlisted.message, listed.message))

    both = Spans.concat([listed, unlisted])
    rows = np.flatnonzero(both.domain != communication)
    markers = replace(both, thread=assembly.threads.caller(both.thread)).take(rows)
    parent = enclosing_spans(strings, markers)
    is_listed = rows < len(listed)
    is_twin = _is_only_child(markers, parent) & ~is_listed & np.append(is_listed, False)[parent]
    # Without the loader's own annotation, a marker of some other name would not be known for input.
    is_input = per_text(strings, markers.message, lambda text: bool(name_hints.INPUT.search(text)))
    is_twin &= is_input <= pick(is_input, parent)

    kept = np.ones(len(both), bool)
    kept[rows[is_twin]] = False
    return unlisted.take(kept[len(listed) :])


def _is_only_child(spans: Spans, parent: Ints) -> Mask:
    """Judged by name over the whole capture, so that every step gets the same tree."""
    children = np.flatnonzero(parent >= 0)
    outer, inner = spans.name[parent[children]], spans.name[children]
    size = int(spans.name.max(initial=0)) + 1
    durations = spans.end - spans.start
    kinds_inside = np.bincount(np.unique(outer * size + inner) // size, minlength=size)
    time_inside = np.bincount(outer, durations[children], size)
    is_filled = time_inside >= _TWIN_SHARE * np.bincount(spans.name, durations, size)
    is_only_child = np.zeros(len(spans), bool)
    is_only_child[children] = ((kinds_inside == 1) & is_filled)[outer]
    return is_only_child


def _spans_of(recording: Recording, calls: Calls) -> Spans:
    """For calls that nothing on the host names, such as a serving engine's own all-reduce kernel."""
    strings, transfers = recording.strings, recording.transfers
    spelled = pick(transfers.operation, lookup(transfers.start, calls.start)).clip(min=0)
    name = per_text(strings, spelled, lambda text: strings.code(collective_name(text) or COMMUNICATION))
    return Spans.of(
        message=name,
        name=name,
        domain=strings.code(COMMUNICATION),
        origin=Origin.STAND_IN,
        thread=calls.thread,
        start=calls.called,
        end=calls.called,
        placed=calls.called,
        event=MISSING,
    )
