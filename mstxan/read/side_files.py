"""The small JSON files beside an export, which give its rank, host and settings. All are optional."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mstxan.errors import MstxanError
from mstxan.model.whole_numbers import LARGEST_ID, whole_number
from mstxan.read.captures import OUTPUTS, Capture
from mstxan.read.text_file import read_text
from mstxan.text import Message

_INFO = re.compile(r"profiler_info(?:_(\d{1,9}))?\.json")
_DEVICE = re.compile(r"device_(\d{1,9})")
_FOLDER_NAME = re.compile(r"(.+)_(\d{1,9})_(\d{14,17})_ascend_(?:pt|ms)")


@dataclass
class SideFiles:
    root: Path
    shared: bool
    """Whether they lie among several captures' files, and so may describe another."""
    rank: int | None = None
    host: str = ""
    host_id: str = ""
    process: int | None = None
    worker: str = ""
    """From the folder's name: the host's name, unless the user chose another."""
    stamp: str = ""
    device_ranks: dict[int, int | None] = field(default_factory=dict)
    """The devices of a bare msprof capture."""
    info: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    problems: list[Message] = field(default_factory=list)

    def setting(self, *keys: str) -> Any:
        """A value under `config` in profiler_info.json, or None."""
        value: Any = self.info.get("config")
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def merged(self, metadata: dict[str, object]) -> dict[str, object]:
        """With the metadata inside an export."""
        return self.metadata | metadata if self.shared else metadata | self.metadata

    def load(self, file: Path) -> dict[str, Any]:
        try:
            data = file.read_bytes()
            try:
                contents = json.loads(data)
            except UnicodeDecodeError:
                contents = json.loads(read_text(file))
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, RecursionError, MstxanError):
            contents = None
        if not isinstance(contents, dict):
            self.problems.append(Message("read.side_file", name=file.name))
            return {}
        return contents


def read_side_files(capture: Capture) -> SideFiles:
    root = _outermost(capture.root.path)
    side = SideFiles(root, not capture.alone, rank=capture.rank)
    names = _names_in(root)
    infos = {int(m[1]) if m[1] else None: m[0] for m in map(_INFO.fullmatch, names) if m}
    # One info file among several exports cannot give them all its rank.
    if capture.rank not in infos and len(infos) == 1 and capture.alone:
        ((named_rank, name),) = infos.items()
        side.info = side.load(root / name)
        side.rank = _first(capture.rank, whole_number(side.info.get("rank_id"), LARGEST_ID), named_rank)
    elif capture.rank in infos:
        side.info = side.load(root / infos[capture.rank])
        side.rank = _first(capture.rank, whole_number(side.info.get("rank_id"), LARGEST_ID))
    if "profiler_metadata.json" in names:
        side.metadata = side.load(root / "profiler_metadata.json")
    if match := _FOLDER_NAME.fullmatch(root.name):
        side.worker, side.process, side.stamp = match[1], int(match[2]), match[3]
    for prof in [root / name for name in names if name.startswith("PROF_") and infos][:1] or [root]:
        _read_msprof_info(side, prof, names if prof == root else _names_in(prof))
    return side


def _read_msprof_info(side: SideFiles, prof: Path, names: list[str]) -> None:
    infos = [side.load(prof / "host" / "info.json")] if "host" in names else []
    for match in filter(None, map(_DEVICE.fullmatch, names)):
        infos.append(side.load(prof / match[0] / f"info.json.{match[1]}"))
        side.device_ranks[int(match[1])] = whole_number(infos[-1].get("rank_id"), LARGEST_ID)
    for info in infos:
        side.host = side.host or str(info.get("hostname") or "")
        side.host_id = side.host_id or str(info.get("hostUid") or "")
        side.process = _first(side.process, whole_number(info.get("pid"), LARGEST_ID))
        side.rank = _first(side.rank, whole_number(info.get("rank_id"), LARGEST_ID))


def _outermost(folder: Path) -> Path:
    """The user may have named a folder inside the capture."""
    if folder.name in OUTPUTS:
        folder = folder.parent
    inside_torch = folder.name.startswith("PROF_") and _FOLDER_NAME.fullmatch(folder.parent.name)
    return folder.parent if inside_torch else folder


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208 (names only)
    except OSError:
        return []


def _first(*numbers: int | None) -> int | None:
    return next((number for number in numbers if number is not None), None)
