"""What an earlier `summary.json` adds to the CSVs beside it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
import pandas as pd

from mstxan.errors import MstxanError, Problem
from mstxan.model.breakdown import HostActivity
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


class _Idle(msgspec.Struct):
    activity: str
    call: str
    time_us: float
    percent: float
    host_time_us: float | None = None


class _DeviceMemory(msgspec.Struct):
    rank: int
    role: str = ""
    peak_allocated_bytes: float | None = None
    peak_reserved_bytes: float | None = None
    highest_mhz: float | None = None
    mean_mhz: float | None = None
    lowest_mhz: float | None = None


class _SavedPhase(msgspec.Struct):
    role: str
    phase: str


class Summary(msgspec.Struct):
    simulated: bool = False
    platform: Literal["ascend", "gpu", "cpu"] = "ascend"
    captures_as_steps: bool = False
    concurrent_roles: list[list[str]] = []
    layout: dict[str, int] = {}
    settings: list[_SavedSetting] = []
    lone_marks: list[_LoneMark] = []
    problems: list[msgspec.Raw] = []
    launch_wait_us: float | None = None
    idle: list[_Idle] = []
    devices: list[_DeviceMemory] = []
    phases: list[_SavedPhase] = []

    def idle_table(self) -> pd.DataFrame:
        """As `idle_times` returns it."""
        rows = [
            {
                "activity": int(HostActivity[row.activity.upper()]),
                "call": row.call,
                "time": row.time_us * 1000,
                "host_time": np.nan if row.host_time_us is None else row.host_time_us * 1000,
                "share": row.percent / 100,
            }
            for row in self.idle
            if row.activity.upper() in HostActivity.__members__
        ]
        return pd.DataFrame(rows)

    def device_table(self) -> pd.DataFrame:
        """As `device_health` returns it."""
        table = pd.DataFrame([msgspec.structs.asdict(row) for row in self.devices])
        measures = [column for column in table.columns if column not in ("rank", "role")]
        table = table.astype(dict.fromkeys(measures, float))
        return table.rename(columns=lambda column: column.removesuffix("_bytes"))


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
