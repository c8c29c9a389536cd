"""The earliest time of each event in a graph of dependencies, for several sets of durations at once."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from mstxan.analysis.matching.arrays import stable_order
from mstxan.model.intervals import run_starts
from mstxan.model.table import MISSING, Floats, Ints, Mask

Events = NDArray[np.int32]
"""Of 32 bits, as a large job's step has millions."""


class CycleError(ValueError):
    """Some events wait for each other, so the dependencies cannot all be true."""


class Dependencies:
    """An edge says that its target happens no sooner than its duration after its source.

    Events are sorted into levels, each of which depends only on earlier ones, so that one level of all
    ranks takes a few array operations.
    """

    def __init__(self, events: int, sources: Events, targets: Events) -> None:
        level = _levels(events, sources, targets)
        self._events = events
        # Edges are in order of their target's level, and then of the target.
        by_target = np.argsort(targets, kind="stable").astype(np.int32)
        self._order = by_target[stable_order(level[targets[by_target]])]
        del by_target
        self._sources = sources[self._order]
        self._targets = targets[self._order]
        self._first_edges = run_starts(self._targets)
        self._dependent = self._targets[self._first_edges]
        level_starts = run_starts(level[self._dependent])
        self._event_bounds: list[int] = np.append(level_starts, len(self._dependent)).tolist()
        self._edge_bounds: list[int] = np.append(self._first_edges[level_starts], len(sources)).tolist()

    def earliest_times(self, initial: Floats, durations: Floats) -> Floats:
        """By event and scenario. `initial` is by event, and counts only for those that depend on nothing."""
        times = np.repeat(initial[:, None], durations.shape[1], axis=1)
        levels = zip(pairwise(self._event_bounds), pairwise(self._edge_bounds), strict=True)
        for (first_event, last_event), (first_edge, last_edge) in levels:
            arrivals = times[self._sources[first_edge:last_edge]]
            arrivals += durations[self._order[first_edge:last_edge]]
            if last_edge - first_edge > last_event - first_event:
                arrivals = np.maximum.reduceat(
                    arrivals, self._first_edges[first_event:last_event] - first_edge
                )
            times[self._dependent[first_event:last_event]] = arrivals
        return times

    def critical_edges(self, times: Floats, durations: Floats, final_events: Ints) -> Mask:
        """By edge: whether it is on the chain that decides when one of `final_events` happens."""
        arrivals = times[self._sources]
        arrivals += durations[self._order]
        is_deciding = arrivals >= times[self._targets]
        del arrivals
        deciding_edge = np.full(self._events, MISSING, np.int32)
        deciding_edge[self._targets[is_deciding]] = np.flatnonzero(is_deciding)

        on_path = np.zeros(self._events, bool)
        on_path[final_events] = True
        for first, last in reversed(list(pairwise(self._event_bounds))):
            events = self._dependent[first:last]
            on_path[self._sources[deciding_edge[events[on_path[events]]]]] = True

        critical = np.zeros(len(self._sources), bool)
        critical[self._order[deciding_edge[on_path & (deciding_edge >= 0)]]] = True
        return critical


def _levels(events: int, sources: Events, targets: Events) -> Events:
    """By event: the number of edges on the longest chain that leads to it (Kahn's algorithm)."""
    targets_by_source = targets[np.argsort(sources, kind="stable")]
    edge_counts = np.bincount(sources, minlength=events).astype(np.int32)
    edge_ends = np.cumsum(edge_counts, dtype=np.int32)
    unmet = np.bincount(targets, minlength=events)
    level = np.full(events, MISSING, np.int32)
    place = np.empty(events, np.int32)

    frontier = np.flatnonzero(unmet == 0)
    depth = 0
    while len(frontier):
        level[frontier] = depth
        counts = edge_counts[frontier]
        totals = counts.cumsum()
        edges = (edge_ends[frontier] - totals).repeat(counts) + np.arange(totals[-1])
        reached = targets_by_source[edges]
        np.subtract.at(unmet, reached, 1)
        reached = reached[unmet[reached] == 0]
        # An event that was reached along several edges keeps only the last of its places.
        places = np.arange(len(reached))
        place[reached] = places
        frontier = reached[place[reached] == places]
        depth += 1
    if unmet.any():
        raise CycleError
    return level
