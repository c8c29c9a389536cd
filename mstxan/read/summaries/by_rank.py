"""Reading a folder's summary files, and telling which of them describe the same rank."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from mstxan.errors import MstxanError
from mstxan.model.table import Strings
from mstxan.read.captures import OUTPUTS, SummaryFile
from mstxan.read.summaries.communication_json import read_communication
from mstxan.read.summaries.databases import read_database
from mstxan.read.summaries.kernel_table import read_kernel_table
from mstxan.read.summaries.kinds import KERNEL_COLUMNS, SummaryKind, rank_in_name
from mstxan.read.summaries.sources import SummarySource, agree
from mstxan.read.summaries.step_table import read_step_table
from mstxan.text import Message

T = TypeVar("T")
_SLICE = re.compile(r"_slice_\d+")


@dataclass(eq=False)
class Bundle:
    """The sources of one rank in one capture, richest first."""

    sources: list[SummarySource]

    @property
    def rank(self) -> int | None:
        return _first_known([source.rank for source in self.sources])

    @property
    def device(self) -> int | None:
        return _first_known([source.device for source in self.sources])

    @property
    def stage(self) -> int | None:
        return _first_known([source.stage for source in self.sources])


def read_bundles(
    files: Sequence[SummaryFile], one_capture: bool, strings: Strings
) -> tuple[list[Bundle], dict[Path, Message]]:
    """Also returns why each unreadable file is so. With `one_capture`, different kinds go together."""
    sources, failures = [], {}
    for kind, paths in _tables(files):
        try:
            sources += _read(kind, paths, strings)
        except MstxanError as error:
            failures[paths[0]] = error.message
        except OSError as error:
            failures[paths[0]] = Message("read.unreadable", cause=error.strerror or error)
    sources = [
        source for source in sources if len(source.kernels) or len(source.calls) or len(source.figures)
    ]
    return _with_leftovers_joined(_bundled(sources, one_capture)), failures


def _tables(files: Sequence[SummaryFile]) -> list[tuple[SummaryKind, list[Path]]]:
    """Each table's slices, richest kind first."""
    slices: dict[tuple[SummaryKind, Path], list[Path]] = defaultdict(list)
    for place, kind in sorted(files, key=lambda file: (list(SummaryKind).index(file[1]), file[0].path)):
        whole = place.path.with_name(_SLICE.sub("", place.path.name) or place.path.name)
        slices[kind, whole if kind in KERNEL_COLUMNS else place.path].append(place.path)
    # Exporting again leaves an `op_summary` with a later time in its name.
    exported = [key for key in slices if key[0] is SummaryKind.OP_SUMMARY and key[1].parent.name in OUTPUTS]
    stamped = [key for key in exported if re.fullmatch(r"op_summary_\d{14}\.csv", key[1].name)]
    outdated = sorted(stamped, key=lambda key: key[1].name)[:-1]
    return [(key[0], paths) for key, paths in slices.items() if key not in outdated]


def _read(kind: SummaryKind, paths: list[Path], strings: Strings) -> list[SummarySource]:
    if kind in KERNEL_COLUMNS:
        sources = read_kernel_table(paths, kind, strings)
    elif kind in (SummaryKind.STEP_TRACE, SummaryKind.CLUSTER_STEP_TRACE):
        sources = read_step_table(paths[0], kind)
    elif kind in (SummaryKind.COMMUNICATION, SummaryKind.CLUSTER_COMMUNICATION):
        sources = read_communication(paths[0], kind, strings)
    else:
        sources = read_database(paths[0], kind, strings)
    if len(sources) == 1 and sources[0].rank is None:
        return [replace(sources[0], rank=rank_in_name(paths[0].name))]
    return sources


def _bundled(sources: Sequence[SummarySource], one_capture: bool) -> list[Bundle]:
    """Sources go together if their sums agree, or if they are known to be of one rank."""
    by_rank: dict[int | None, list[Bundle]] = defaultdict(list)
    bundles: list[Bundle] = []
    for source in sources:
        nearby = bundles if source.rank is None else by_rank[source.rank] + by_rank[None]
        possible = [bundle for bundle in nearby if _may_be_one_rank(bundle, Bundle([source]))]
        chosen = [bundle for bundle in possible if _has_same_sums(bundle, source)]
        chosen.sort(key=lambda bundle: _distance(bundle.sources[0], source))
        chosen += [
            bundle
            for bundle in possible
            if (one_capture or (source.rank is not None and bundle.rank == source.rank))
            and all(other.kind is not source.kind for other in bundle.sources)
        ]
        if chosen:
            chosen[0].sources.append(source)
        else:
            bundles.append(Bundle([source]))
            by_rank[source.rank].append(bundles[-1])
    return bundles


def _with_leftovers_joined(bundles: list[Bundle]) -> list[Bundle]:
    """A damaged table agrees with no other, yet may have only one that it could go with."""

    def partners(bundle: Bundle) -> list[Bundle]:
        return [other for other in bundles if _may_be_one_rank(bundle, other) and _complement(bundle, other)]

    for bundle in [bundle for bundle in bundles if bundle.rank is None]:
        found = partners(bundle) if bundle in bundles else []
        if len(found) == 1 and partners(found[0]) == [bundle]:
            first, second = sorted((bundle, found[0]), key=bundles.index)
            first.sources += second.sources
            bundles.remove(second)
    return bundles


def _may_be_one_rank(one: Bundle, other: Bundle) -> bool:
    for mine, theirs in ((one.rank, other.rank), (one.device, other.device)):
        if mine is not None and theirs is not None and mine != theirs:
            return False
    steps, other_steps = one.sources[0].steps, other.sources[0].steps
    if steps and other_steps and steps.isdisjoint(other_steps):
        return False
    # Two rows of one file that were told apart there stay apart.
    return {source.path for source in one.sources}.isdisjoint(source.path for source in other.sources)


def _distance(one: SummarySource, other: SummarySource) -> int:
    pairs = zip(one.busy_times, other.busy_times, strict=True)
    return sum(abs(mine - theirs) for mine, theirs in pairs if mine and theirs)


def _has_same_sums(bundle: Bundle, source: SummarySource) -> bool:
    """A second table of a kind must be a copy. For another kind, one sum that agrees is enough."""

    def agreements(other: SummarySource) -> list[bool]:
        pairs = zip(source.busy_times, other.busy_times, strict=True)
        return [agree(mine, theirs) for mine, theirs in pairs if mine and theirs]

    if alike := [other for other in bundle.sources if other.kind is source.kind]:
        return alike[0].busy_times == source.busy_times and alike[0].first_start == source.first_start
    return any(any(agreements(other)) for other in bundle.sources)


def _complement(one: Bundle, other: Bundle) -> bool:
    return _contents(one).isdisjoint(_contents(other))


def _contents(bundle: Bundle) -> set[str]:
    """The tables that it has. The collectives of a kernel table count with its kernels."""
    contents: set[str] = set()
    for source in bundle.sources:
        tables = ["kernels"] if source.kind in KERNEL_COLUMNS else ["calls", "figures"]
        contents.update(table for table in tables if len(getattr(source, table)))
    return contents


def _first_known(values: Sequence[T | None]) -> T | None:
    return next((value for value in values if value is not None), None)
