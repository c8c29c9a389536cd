"""Walking folders and archives to find captures, earlier outputs and training logs."""

from __future__ import annotations

import os
import re
import tempfile
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mstxan.errors import Problem
from mstxan.read import archives, formats
from mstxan.read.captures import (
    CLUSTER_OUTPUT,
    MSPROF_OUTPUT,
    OUTPUTS,
    TORCH_OUTPUT,
    Capture,
    Found,
    Place,
    SummaryFile,
    captures_of_folder,
    loose_captures,
    with_summaries,
)
from mstxan.read.summaries.kinds import kind_by_contents, kind_by_name
from mstxan.read.training.logs import is_log
from mstxan.read.unread_kinds import unread_kind
from mstxan.text import Message

SAVED = "mark_stats.csv"
_RAW_DATA = re.compile(r"FRAMEWORK|logs|host|device_\d+|mindstudio_profiler_log")
_CAPTURE_PART = re.compile(rf"FRAMEWORK|host|device_\d+|PROF_.*|{TORCH_OUTPUT}|{MSPROF_OUTPUT}")
_SIDE_FILE = re.compile(r"profiler_(info(_\d+)?|metadata)\.json|info\.json(\.\d+)?")
_NEVER_INPUT = (".git", "__MACOSX", ".ipynb_checkpoints")
_DEEPEST_ARCHIVE = 4
_MOST_UNREAD = 10


@dataclass
class Discovery:
    captures: list[Capture] = field(default_factory=list)
    saved: list[Place] = field(default_factory=list)
    """Each `mark_stats.csv`."""
    logs: list[Place] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    unread: list[Problem] = field(default_factory=list)
    """Some files of kinds that mstxan knows but does not read. They matter only if there is nothing else."""


def discover(paths: Sequence[Path], scratch: Path) -> Discovery:
    """Archives are unpacked into `scratch`. Paths that do not exist are the caller's to report."""
    walk = _Walk(scratch)
    for place in _starting_places(paths):
        walk.start(place)
    walk.finish()
    walk.found.captures.sort(key=lambda capture: capture.shown)
    if _has_vendor_marks_and_little_else(walk.found):
        walk.found.captures.clear()
    return walk.found


def _has_vendor_marks_and_little_else(found: Discovery) -> bool:
    """Within msprof-analyze's output, the markers' totals say more than the tables beside them."""
    has_marks = any(CLUSTER_OUTPUT in place.path.parts[-3:] for place in found.saved)
    return has_marks and all(
        not capture.exports and capture.root.path.name == CLUSTER_OUTPUT for capture in found.captures
    )


def _starting_places(paths: Sequence[Path]) -> list[Place]:
    """With several paths, what tells them apart leads every path shown, and may name a role."""
    absolute = list(dict.fromkeys(Path(os.path.abspath(path)) for path in paths))  # noqa: PTH100 (keeps links)
    if len(absolute) == 1:
        return [Place(absolute[0], ())]
    shared = len(Path(os.path.commonpath(absolute)).parts)
    return [Place(path, path.parts[shared:]) for path in sorted(absolute)]


@dataclass
class _Files:
    exports: list[Found] = field(default_factory=list)
    summaries: list[SummaryFile] = field(default_factory=list)


@dataclass
class _Listing:
    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    links: set[str] = field(default_factory=set)

    @property
    def is_torch(self) -> bool:
        named = any(name.startswith(("profiler_info", "trace_view.json")) for name in self.files)
        return TORCH_OUTPUT in self.folders or (
            (named or "FRAMEWORK" in self.folders) and len(self.profs) <= 1
        )

    @property
    def profs(self) -> list[str]:
        return [name for name in self.folders if name.startswith("PROF_")]


class _Walk:
    def __init__(self, scratch: Path) -> None:
        self.found = Discovery()
        self._scratch = scratch
        self._seen: set[tuple[int, int, int | None]] = set()
        self._folders: deque[Place] = deque()
        # Links wait until every real folder is known, so that `latest -> run3` is shown as run3.
        self._links: deque[Place] = deque()
        self._given: dict[Place, _Files] = {}

    def start(self, place: Place) -> None:
        if os.path.isdir(place.path):  # noqa: PTH112 (never raises)
            self._folders.append(place)
        elif os.path.lexists(place.path):
            self._given_file(place)

    def finish(self) -> None:
        while self._folders or self._links:
            self._visit((self._folders or self._links).popleft())
        for folder, files in self._given.items():
            files = self._fresh(files)
            if files.exports or files.summaries:
                self._add(folder, files, whole=folder.path.name in OUTPUTS)

    def _given_file(self, place: Place) -> None:
        path = place.path
        beside = self._given.setdefault(Place(path.parent, place.parts[:-1]), _Files())
        try:
            if archives.is_archive(path.name):
                self._unpack(place)
            elif is_log(path.name):
                self.found.logs.append(place)
            elif match := formats.by_name(path.name) or formats.by_contents(path, any_suffix=True):
                beside.exports.append((place, match))
            elif path.name == SAVED or _is_saved(path):
                self.found.saved.append(place)
            elif kind := kind_by_contents(path) or kind_by_name(path.name):
                beside.summaries.append((place, kind))
            else:
                unknown = Message("read.unknown_file" if path.stat().st_size else "read.empty")
                self._report(unread_kind(path) or unknown, place)
        except OSError as error:
            self._report(Message("read.unreadable", cause=error.strerror), place)

    def _visit(self, folder: Place) -> None:
        listing = self._list(folder)
        if listing is None:
            return
        name = folder.path.name
        whole = listing.is_torch or name in OUTPUTS or (name.startswith("PROF_") and not listing.profs)
        whole |= MSPROF_OUTPUT in listing.folders
        files = _Files()
        others: list[Place] = []
        self._gather(folder, listing, whole, files.exports, others)
        # The output folders hold dozens of tables, some of which look like traces.
        trusts_names = whole and bool(files.exports)
        for file in others:
            if trusts_names and file.path.parent.name in OUTPUTS:
                files.summaries += [(file, kind)] if (kind := kind_by_name(file.path.name)) else []
            else:
                self._recognise(file, files, is_expected=whole or name == CLUSTER_OUTPUT)
        # A folder of captures may have a capture-like name or a stray side file, yet is no capture itself.
        is_bare = not listing.folders or any(map(_CAPTURE_PART.fullmatch, listing.folders))
        is_unparsed = whole and is_bare and not files.exports and not files.summaries
        files = self._fresh(files)
        if files.exports or files.summaries or is_unparsed:
            self._add(folder, files, whole)

    def _fresh(self, files: _Files) -> _Files:
        return _Files(
            [(place, match) for place, match in files.exports if self._first_time(place.path, match.rank)],
            [(place, kind) for place, kind in files.summaries if self._first_time(place.path)],
        )

    def _gather(
        self, folder: Place, listing: _Listing, whole: bool, known: list[Found], others: list[Place]
    ) -> None:
        """Sort one folder's entries. A capture takes in its own sub-folders; the others are walked later."""
        for name in listing.files:
            if match := formats.by_name(name):
                known.append((folder / name, match))
            elif name.lower() == SAVED:
                self.found.saved.append(folder / name)
            elif is_log(name):
                self.found.logs.append(folder / name)
            elif archives.is_archive(name):
                self._unpack(folder / name)
            elif not _SIDE_FILE.fullmatch(name):
                others.append(folder / name)
        for name in listing.folders:
            if whole and (name in OUTPUTS or name.startswith("PROF_")):
                if inner := self._list(folder / name):
                    self._gather(folder / name, inner, whole, known, others)
            elif not (whole and _RAW_DATA.fullmatch(name)):
                (self._links if name in listing.links else self._folders).append(folder / name)

    def _add(self, folder: Place, files: _Files, whole: bool) -> None:
        captures = (captures_of_folder if whole else loose_captures)(folder, files.exports)
        self.found.captures += with_summaries(captures, folder, files.summaries)

    def _recognise(self, file: Place, files: _Files, is_expected: bool) -> None:
        """By its contents. `is_expected` where a file with a summary's name can only be a damaged one."""
        path = file.path
        named = kind_by_name(path.name) if is_expected or ".csv" in path.name else None
        try:
            if match := formats.by_contents(path):
                files.exports.append((file, match))
            elif kind := (kind_by_contents(path) if _may_be_read(path.name) else None) or named:
                files.summaries.append((file, kind))
            elif len(self.found.unread) < _MOST_UNREAD and (what := unread_kind(path)):
                self.found.unread.append(Problem(what, file.shown))
        except OSError as error:
            if _may_be_export(path.name):
                self._report(Message("read.unreadable", cause=error.strerror), file)

    def _list(self, folder: Place) -> _Listing | None:
        if not self._first_time(folder.path):
            return None
        listing = _Listing()
        try:
            with os.scandir(folder.path) as entries:
                for entry in sorted(entries, key=lambda entry: entry.name):
                    if entry.name in _NEVER_INPUT or entry.name.startswith(("._", ".mstxan-")):
                        continue
                    if entry.is_symlink():
                        listing.links.add(entry.name)
                    if entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110 (never raises)
                        if formats.by_name(entry.name) or "_ascend_" in entry.name:
                            self._report(Message("read.broken_link"), folder / entry.name)
                    elif entry.is_dir():
                        listing.folders.append(entry.name)
                    elif entry.is_file():
                        listing.files.append(entry.name)
        except OSError as error:
            self._report(Message("read.unreadable", cause=error.strerror), folder)
        return listing

    def _unpack(self, archive: Place) -> None:
        if not self._first_time(archive.path):
            return
        if sum(map(archives.is_archive, archive.parts[:-1])) >= _DEEPEST_ARCHIVE:
            self._report(Message("read.archive_too_deep", limit=_DEEPEST_ARCHIVE), archive)
            return
        target = Path(tempfile.mkdtemp(dir=self._scratch)) / archive.path.name
        for problem in archives.unpack(archive.path, target, _is_wanted):
            self._report(problem, archive)
        if target.is_dir():
            self._links.append(Place(target, archive.parts, archived=True))

    def _first_time(self, path: Path, rank: int | None = None) -> bool:
        try:
            status = path.stat()
        except OSError:
            return True
        key = (status.st_dev, status.st_ino, rank)
        # Some network filesystems give every file inode 0.
        fresh = key not in self._seen or not status.st_ino
        self._seen.add(key)
        return fresh

    def _report(self, message: Message, place: Place) -> None:
        self.found.problems.append(Problem(message, place.shown))


def _may_be_export(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith(formats.SUFFIXES)


def _may_be_read(name: str) -> bool:
    """Excel saves a table with tabs, or in UTF-16, as `.txt`. Chat programs and forums ask for that too."""
    return _may_be_export(name) or name.lower().removesuffix(".gz").endswith(".txt")


def _is_wanted(name: str) -> bool:
    return _may_be_read(name) or archives.is_archive(name) or bool(_SIDE_FILE.fullmatch(name))


def _is_saved(file: Path) -> bool:
    from mstxan.read.saved.reader import recognises

    return recognises(formats.read_head(file))
