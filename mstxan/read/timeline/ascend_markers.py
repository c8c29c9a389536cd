"""Ties the device slices of an Ascend timeline's markers, their stamps, to the markers themselves."""

from __future__ import annotations

import numpy as np

from mstxan.model.events import Tasks
from mstxan.model.intervals import pick
from mstxan.model.table import MISSING, Ints
from mstxan.read.timeline.ascend_device import as_tasks
from mstxan.read.timeline.event_columns import Slices, match_rows
from mstxan.text import Message


def marker_tasks(
    markers: Slices, stamps: Slices, starts: Slices, ends: Slices, problems: list[Message]
) -> Tasks:
    """A flow starts at a marker and ends at each of its stamps."""
    marker_of_start = match_rows(starts.place, markers.place)
    if lost := int((marker_of_start == MISSING).sum()):
        problems.append(Message("trace.markers_lost", count=lost))
    end_of_stamp = match_rows(stamps.place, ends.place)
    start_of_stamp = pick(match_rows([ends.value], [starts.value], reuse=True), end_of_stamp)
    owner = pick(marker_of_start, start_of_stamp)

    misnamed = np.flatnonzero((start_of_stamp != MISSING) & (pick(markers.name, owner) != stamps.name))
    if len(misnamed):
        origins = starts.take(start_of_stamp[misnamed])
        owner[misnamed] = _untangled(owner[misnamed], stamps.take(misnamed), origins, markers)

    # A stamp whose flow has no start belongs to no marker, and may bear the name of the stamp before it.
    flowless = (end_of_stamp == MISSING) | (len(starts) == 0)
    flowless = np.flatnonzero(flowless & np.isin(stamps.name, markers.name))
    if len(flowless):
        unowned = np.setdiff1d(np.arange(len(markers)), owner)
        by_name = _owners_by_name(stamps.take(flowless), markers.take(unowned))
        owner[flowless] = pick(unowned, by_name)
        matched = int((by_name != MISSING).sum())
        problems.append(Message("trace.no_marker_flows", matched=matched, count=len(flowless)))
    return as_tasks(owner[owner != MISSING], stamps.take(owner != MISSING))


def _untangled(owners: Ints, stamps: Slices, origins: Slices, markers: Slices) -> Ints:
    """Slices that begin together were paired with flows by file order. Where names disagree, names decide."""
    swapped_on_host = match_rows([*origins.place, stamps.name], [*markers.place, markers.name], reuse=True)
    swapped_on_device = match_rows([*stamps.place, stamps.name], [*stamps.place, pick(markers.name, owners)])
    better = np.where(swapped_on_host != MISSING, swapped_on_host, pick(owners, swapped_on_device))
    kept = np.where(np.isin(owners, better), MISSING, owners)
    return np.where(better != MISSING, better, kept)


def _owners_by_name(stamps: Slices, markers: Slices) -> Ints:
    """A stream keeps order, so a name's stamps pair off with its markers if they are on one and as many."""
    name_count = int(np.concatenate([stamps.name, markers.name]).max()) + 1
    name_of_each_stream = np.unique(np.stack([stamps.name, stamps.pid, stamps.tid]), axis=1)[0]
    on_one_stream = np.bincount(name_of_each_stream, minlength=name_count) == 1
    as_many = np.bincount(stamps.name, minlength=name_count) == np.bincount(
        markers.name, minlength=name_count
    )

    clear = np.flatnonzero((on_one_stream & as_many)[stamps.name])
    clear = clear[np.lexsort([-stamps.end[clear], stamps.start[clear]])]
    in_order = np.lexsort([-markers.end, markers.start])
    owner = np.full(len(stamps), MISSING)
    owner[clear] = in_order[match_rows([stamps.name[clear]], [markers.name[in_order]])]
    return owner
