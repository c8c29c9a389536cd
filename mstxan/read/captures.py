"""Grouping export files into captures: one profiling session of one process."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mstxan.model.table import encodable
from mstxan.read.formats import FORMATS, Format, Match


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


@dataclass(frozen=True)
class Export:
    format: Format
    files: tuple[Path, ...]
    shown: str
    size: int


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

    @property
    def shown(self) -> str:
        return self.exports[0].shown if self.exports else self.root.shown

    @property
    def size(self) -> int:
        return self.exports[0].size if self.exports else 0


Found = tuple[Place, Match]


def captures_of_folder(root: Place, files: Sequence[Found]) -> list[Capture]:
    """A capture folder's exports are alternatives, unless several ranks' files were gathered in it."""
    exports = _exports(files)
    ranks = {rank for _, rank in exports if rank is not None}
    best = [export for export, _ in exports if export.format is FORMATS[0]]
    if len(ranks) > 1 or len(best) > 1:
        return loose_captures(root, files)
    return [
        Capture(root, root.parts[:-1], tuple(export for export, _ in exports), min(ranks, default=None), True)
    ]


def loose_captures(folder: Place, files: Sequence[Found]) -> list[Capture]:
    """Each export is a capture. Two exports of the same one are told later, by their contents."""
    return [Capture(folder, folder.parts, (export,), rank) for export, rank in _exports(files)]


def _exports(files: Sequence[Found]) -> list[tuple[Export, int | None]]:
    """Slices joined, and ordered by format, then newest first."""
    slices: dict[tuple[object, ...], dict[int, Found]] = {}
    for place, match in sorted(files, key=lambda found: found[0].path.name):
        identity = match.stamp or place.path.name.removesuffix(".gz")
        key = (match.format, place.path.parent, identity, match.rank)
        # A file sorts before its own gzipped copy.
        slices.setdefault(key, {}).setdefault(match.slice, (place, match))
    groups = [[group[number] for number in sorted(group)] for group in slices.values()]
    groups.sort(key=lambda group: group[0][1].stamp, reverse=True)
    groups.sort(key=lambda group: FORMATS.index(group[0][1].format))
    return [(_export(group), group[0][1].rank) for group in groups]


def _export(group: Sequence[Found]) -> Export:
    paths = tuple(place.path for place, _ in group)
    size = sum(path.stat().st_size for path in paths if os.path.isfile(path))  # noqa: PTH113 (never raises)
    return Export(group[0][1].format, paths, group[0][0].shown, size)
