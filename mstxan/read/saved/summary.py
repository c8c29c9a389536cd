"""What an earlier `summary.json` adds to the CSVs beside it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from mstxan.errors import MstxanError, Problem
from mstxan.model.settings import Setting
from mstxan.read.text_file import read_text
from mstxan.text import Message

_NEWEST_FORMAT = 1


class _Version(msgspec.Struct):
    format: int


class _SavedSetting(msgspec.Struct):
    section: str
    key: str
    values: dict[str, Annotated[str, msgspec.Meta(pattern=r"^(\d{1,7}([-,]|$))*$")]]

    def restored(self) -> Setting:
        return Setting(self.section, self.key, {value: _ranks(text) for value, text in self.values.items()})


@dataclass
class _LoneMark:
    name: str
    count: int
    ranks: int


class Summary(msgspec.Struct):
    simulated: bool = False
    platform: Literal["ascend", "gpu", "cpu"] = "ascend"
    captures_as_steps: bool = False
    layout: dict[str, int] = {}
    settings: list[_SavedSetting] = []
    lone_marks: list[_LoneMark] = []
    problems: list[msgspec.Raw] = []


def read_summary(path: Path, problems: list[Problem]) -> Summary:
    """An absent or damaged file adds nothing. One from a newer mstxan is refused, with its CSVs."""
    if not path.is_file():
        return Summary()
    try:
        text = read_text(path)
        version = msgspec.json.decode(text, type=_Version, strict=False).format
        if version <= _NEWEST_FORMAT:
            return msgspec.json.decode(text, type=Summary, strict=False)
    except (MstxanError, msgspec.DecodeError, ValueError, RecursionError) as error:
        cause = error.message if isinstance(error, MstxanError) else f"{error}."
        problems.append(Problem(Message("sheet.bad_summary", file=path.name, cause=cause), str(path)))
        return Summary()
    raise MstxanError(Message("sheet.newer_format", path=path, format=version, newest=_NEWEST_FORMAT))


def _ranks(text: str) -> list[int]:
    runs = re.findall(r"(\d+)(?:-(\d+))?", text)
    return [rank for first, last in runs for rank in range(int(first), int(last or first) + 1)]
