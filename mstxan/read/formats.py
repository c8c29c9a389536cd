"""The export formats, best first. To add one, write its module and give it a line in FORMATS.

A module offers `read(files, operators, kernels) -> Recording` and `recognises(head) -> bool`. One
whose files can be very large also offers `open_long(files, kernels, processes)`.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from mstxan.model.events import Recording
from mstxan.read.spool import LongExport

_HEAD_SIZE = 65_536


class MergedTrace(Exception):
    """Raised by a reader whose file holds several ranks' traces. Each then becomes a capture."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.files = tuple(files)


class Reader(Protocol):
    def read(self, files: Sequence[Path], operators: bool, kernels: bool = True) -> Recording:
        """One export, from its slices. Without `operators`, only what markers need has to be read.

        Without `kernels`, it may leave out kernels, host calls and the pieces of collectives.
        """

    def recognises(self, head: bytes) -> bool:
        """Whether a file that starts with these bytes is in this format."""


@dataclass(frozen=True)
class Format:
    name: str
    module: str
    suffixes: tuple[str, ...]
    """Files of any name with one of these endings are recognised by their contents."""
    pattern: str
    """Its usual file name. Optional groups: `rank`; `slice`, among files of one `stamp` or `process`."""

    @property
    def reader(self) -> Reader:
        return cast(Reader, import_module(f"mstxan.read.{self.module}"))

    def open_long(
        self, files: Sequence[Path], kernels: bool, processes: int
    ) -> AbstractContextManager[LongExport | None]:
        """The export, to be read in full a stretch of time at once; None if that cannot be done."""
        opener = getattr(self.reader, "open_long", None)
        return opener(files, kernels, processes) if opener else nullcontext()


_RANK = r"(?:_(?P<rank>\d{1,9})|_-1)?"
_SLICED = r"(?:_slice_(?P<slice>\d+))?_(?P<stamp>\d+)"
FORMATS = (
    Format("torch_npu db", "database.reader", (), rf"ascend_pytorch_profiler(?:{_RANK}|.*)\.db"),
    Format("trace_view.json", "timeline.ascend_trace", (), rf"trace_view(?:{_RANK}|.*)\.json"),
    Format("MindSpore db", "database.reader", (), rf"ascend_mindspore_profiler{_RANK}\.db"),
    Format("msprof db", "database.reader", (".db", ".sqlite", ".sqlite3"), r"msprof_(?P<stamp>\d+)\.db"),
    Format("msmonitor db", "database.reader", (), rf"msmonitor_\d+_\d+{_RANK}\.db"),
    Format("Kineto json", "timeline.kineto", (".json",), r".*\.pt\.trace\.json"),
    Format("msprof json", "timeline.ascend_trace", (".json",), rf"msprof{_SLICED}\.json"),
    Format("msprof_tx json", "timeline.ascend_trace", (), rf"msprof_tx{_SLICED}\.json"),
    Format("msprof_tx csv", "tx_csv", (".csv", ".tsv"), rf"msprof_tx{_SLICED}\.csv"),
    Format(
        "msmonitor jsonl",
        "monitor_jsonl",
        (".jsonl",),
        rf"msmonitor_(?P<process>\d+)_(?P<slice>\d+){_RANK}\.jsonl",
    ),
)
SUFFIXES = tuple({suffix for entry in FORMATS for suffix in entry.suffixes})
_PATTERNS = [(entry, re.compile(rf"(?:{entry.pattern})(?:\.gz)?", re.IGNORECASE)) for entry in FORMATS]


@dataclass(frozen=True)
class Match:
    format: Format
    rank: int | None = None
    stamp: str = ""
    slice: int = -1
    process: str = ""


def by_name(name: str) -> Match | None:
    for entry, pattern in _PATTERNS:
        if match := pattern.fullmatch(name):
            parts = match.groupdict()
            rank = int(parts["rank"]) if parts.get("rank") else None
            return Match(
                entry,
                rank,
                parts.get("stamp") or "",
                int(parts.get("slice") or -1),
                parts.get("process") or "",
            )
    return None


def by_contents(file: Path, any_suffix: bool = False) -> Match | None:
    name = file.name.lower().removesuffix(".gz")
    candidates = [
        entry for entry in FORMATS if entry.suffixes and (any_suffix or name.endswith(entry.suffixes))
    ]
    head = read_head(file) if candidates else b""
    return next((Match(entry) for entry in candidates if head and entry.reader.recognises(head)), None)


def read_head(file: Path) -> bytes:
    with file.open("rb") as stream:
        head = stream.read(_HEAD_SIZE)
    if not head.startswith(b"\x1f\x8b"):
        return head
    try:
        return zlib.decompressobj(wbits=31).decompress(head, _HEAD_SIZE)
    except zlib.error:
        return b""
