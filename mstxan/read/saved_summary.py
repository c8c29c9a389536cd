"""What an earlier `summary.json` adds to the CSVs beside it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from mstxan.errors import MstxanError, Problem
from mstxan.model.run import Setting
from mstxan.read.text_file import read_text
from mstxan.text import Message

_NEWEST_FORMAT = 1
_MOST_RANKS = 1 << 24


class _Version(msgspec.Struct):
    format: int


class _SavedSetting(msgspec.Struct):
    section: str
    key: str
    values: dict[str, str]


class _Saved(msgspec.Struct):
    simulated: bool = False
    platform: str = "ascend"
    layout: dict[str, int] = {}
    settings: list[_SavedSetting] = []
    problems: list[msgspec.Raw] = []


@dataclass
class Summary:
    simulated: bool = False
    platform: str = "ascend"
    layout: dict[str, int] = field(default_factory=dict)
    settings: list[Setting] = field(default_factory=list)
    problem_count: int = 0


def read_summary(path: Path, problems: list[Problem]) -> Summary:
    """An absent or damaged file adds nothing. One from a newer mstxan is refused, with its CSVs."""
    if not path.is_file():
        return Summary()
    try:
        text = read_text(path)
        version = msgspec.json.decode(text, type=_Version, strict=False).format
        if version <= _NEWEST_FORMAT:
            saved = msgspec.json.decode(text, type=_Saved, strict=False)
            settings = [
                Setting(setting.section, setting.key, {k: _ranks(v) for k, v in setting.values.items()})
                for setting in saved.settings
            ]
            return Summary(saved.simulated, saved.platform, saved.layout, settings, len(saved.problems))
    except (MstxanError, msgspec.DecodeError, ValueError, RecursionError) as error:
        cause = error.message if isinstance(error, MstxanError) else f"{error}."
        problems.append(Problem(Message("sheet.bad_summary", file=path.name, cause=cause), str(path)))
        return Summary()
    raise MstxanError(Message("sheet.newer_format", path=path, format=version, newest=_NEWEST_FORMAT))


def _ranks(text: str) -> list[int]:
    ranks: list[int] = []
    for first, last in re.findall(r"(\d+)(?:-(\d+))?", text):
        if int(last or first) > _MOST_RANKS:
            raise ValueError(f"{first}-{last}")
        ranks += range(int(first), int(last or first) + 1)
    return ranks
