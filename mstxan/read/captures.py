"""Grouping export files into captures: one profiling session of one process."""

from __future__ import annotations

import itertools
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mstxan.model.table import encodable
from mstxan.read.archives import without_suffix
from mstxan.read.formats import FORMATS, Format, Match
from mstxan.read.summaries.kinds import SummaryKind, rank_in_name

OUTPUTS = TORCH_OUTPUT, MSPROF_OUTPUT = "ASCEND_PROFILER_OUTPUT", "mindstudio_profiler_output"
CLUSTER_OUTPUT = "cluster_analysis_output"
_CAPTURE_NAME = re.compile(rf".*_ascend_(pt|ms)|PROF_\d+_.*|{TORCH_OUTPUT}|{MSPROF_OUTPUT}|{CLUSTER_OUTPUT}")
_MOST_SLICES = 100_000
_WHOLE_SHARE = 0.9
"""Slices together are a little larger than the whole, as each repeats its header."""


@dataclass(frozen=True)
class Place:
    """A file or folder, and the way that leads to it from the folder that the user named."""

    path: Path
    parts: tuple[str, ...]
    archived: bool = False

    def __truediv__(self, name: str) -> Place:
        return Place(self.path / name, (*self.parts, name), self.archived)

    @property
    def shown(self) -> str:
        return encodable("/".join(self.parts) or self.path.name)


SummaryFile = tuple[Place, SummaryKind]


@dataclass(frozen=True)
class Export:
    format: Format
    files: tuple[Path, ...]
    shown: str
    size: int
    missing_slices: tuple[int, ...]


@dataclass(frozen=True)
class Capture:
    root: Place
    """The folder that holds its side files."""
    folder: tuple[str, ...]
    """The sub-directories that it lies in, which may name a role."""
    exports: tuple[Export, ...]
    """Best first; none if it was never parsed."""
    rank: int | None
    """As its file names give it."""
    owns_root: bool = False
    """Whether `root` is a capture's own folder, rather than one that its file happens to lie in."""
    alone: bool = True
    """Whether it is the only capture found in `root`."""
    merged: bool = False
    """Whether it is one rank of a merged trace."""
    summaries: tuple[SummaryFile, ...] = ()
    """Read only if no export is of use. They may describe several ranks."""

    @property
    def shown(self) -> str:
        if self.exports:
            return self.exports[0].shown
        return self.summaries[0][0].shown if self.summaries and not self.owns_root else self.root.shown

    @property
    def size(self) -> int:
        return self.exports[0].size if self.exports else _size(self.summaries)


Found = tuple[Place, Match]


def captures_of_folder(root: Place, files: Sequence[Found]) -> list[Capture]:
    """A capture folder's exports are alternatives, unless several captures' files were gathered in it."""
    exports = _exports(files)
    ranks = {match.rank for _, match in exports if match.rank is not None}
    # Only msprof exports one capture again under a new name, and that name has a time stamp.
    copies = Counter(match.format for _, match in exports if not match.stamp)
    if len(ranks) > 1 or max(copies.values(), default=0) > 1:
        unnested = [file for file in files if not _in_prof_folder(file[0], root)]
        return loose_captures(root, unnested or files)
    folder = _role_folder(root.parts[: -2 if root.path.name in OUTPUTS else -1], root.path.name)
    return [Capture(root, folder, tuple(export for export, _ in exports), min(ranks, default=None), True)]


def loose_captures(folder: Place, files: Sequence[Found]) -> list[Capture]:
    """Each export is a capture. Two exports of the same one are told later, by their contents."""
    exports, role_folder = _exports(files), _role_folder(folder.parts)
    return [
        Capture(folder, role_folder, (export,), match.rank, alone=len(exports) == 1)
        for export, match in exports
    ]


def with_summaries(captures: list[Capture], folder: Place, files: Sequence[SummaryFile]) -> list[Capture]:
    """A folder's captures, and its summary tables: as its only capture's last resort, or by themselves."""
    if not files:
        return captures
    named_ranks = [rank_in_name(place.path.name) for place, _ in files]
    are_of_one_rank = len(set(named_ranks) - {None}) < 2 and not any(kind.of_all_ranks for _, kind in files)
    if len(captures) == 1 and are_of_one_rank and set(named_ranks) <= {None, captures[0].rank}:
        return [replace(captures[0], summaries=tuple(files))]

    captures = [capture for capture in captures if capture.exports]
    # Files that all name their ranks can be read in parallel. Otherwise their contents must tell.
    by_rank: dict[int | None, list[SummaryFile]] = {}
    for file, rank in zip(files, named_ranks, strict=True):
        by_rank.setdefault(None if None in named_ranks else rank, []).append(file)
    alone = not captures and len(by_rank) == 1
    role_folder = _role_folder(folder.parts)
    return captures + [
        Capture(folder, role_folder, (), rank, alone=alone, summaries=tuple(own))
        for rank, own in by_rank.items()
    ]


def _in_prof_folder(file: Place, root: Place) -> bool:
    return any(name.startswith("PROF_") for name in file.parts[len(root.parts) : -1])


def _role_folder(parts: Sequence[str], capture_name: str = "") -> tuple[str, ...]:
    """Without the names that stand for one capture, and with an archive and its top folder as one."""
    names = [name for name, _ in itertools.groupby(map(without_suffix, parts))]
    return tuple(name for name in names if name != capture_name and not _CAPTURE_NAME.fullmatch(name))


def _exports(files: Sequence[Found]) -> list[tuple[Export, Match]]:
    """Slices joined, and ordered by format, then newest first."""
    slices: dict[tuple[object, ...], dict[int, Found]] = {}
    for place, match in sorted(files, key=lambda found: found[0].path.name):
        identity = match.stamp or match.process or place.path.name.removesuffix(".gz")
        key = (match.format, place.path.parent, identity, match.rank)
        # A file sorts before its own gzipped copy.
        slices.setdefault(key, {}).setdefault(match.slice, (place, match))
    groups = [group for pieces in slices.values() for group in _whole_and_slices(pieces)]
    groups.sort(key=lambda group: group[0][1].stamp, reverse=True)
    groups.sort(key=lambda group: FORMATS.index(group[0][1].format))
    return [(_export(group), group[0][1]) for group in groups]


def _whole_and_slices(pieces: dict[int, Found]) -> list[list[Found]]:
    """A file without a number is the first slice, unless the numbered ones are complete without it."""
    in_order = [pieces[number] for number in sorted(pieces)]
    if {-1, 0, 1} <= pieces.keys() and _size(in_order[:1]) > _WHOLE_SHARE * _size(in_order[1:]):
        return [in_order[:1], in_order[1:]]
    return [in_order]


def _size(files: Sequence[Found | SummaryFile]) -> int:
    paths = (place.path for place, _ in files)
    return sum(path.stat().st_size for path in paths if os.path.isfile(path))  # noqa: PTH113 (never raises)


def _export(group: Sequence[Found]) -> Export:
    paths = tuple(place.path for place, _ in group)
    numbers = [match.slice for _, match in group if match.stamp]
    # A first piece without a number stands for slice 0.
    expected = range(int(-1 in numbers), min(max(numbers, default=0), _MOST_SLICES))
    missing = tuple(sorted(set(expected).difference(numbers)))
    return Export(group[0][1].format, paths, group[0][0].shown, _size(group), missing)
