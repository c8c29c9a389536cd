"""One rank's files. A line is on its way to the disk once `append` returns, so a kill cannot lose it."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from mstxan.model.training import LOG_FORMAT


@dataclass(frozen=True)
class Journal:
    folder: Path
    rank: int

    def path(self, name: str, suffix: str = "jsonl") -> Path:
        return self.folder / f"monitor_{name}_rank{self.rank}.{suffix}"

    def append(self, kind: str, records: Iterable[Mapping[str, object]], name: str = "log") -> None:
        common = {"format": LOG_FORMAT, "kind": kind, "rank": self.rank}
        text = "".join(_json_line({**common, **record}) for record in records)
        self.folder.mkdir(parents=True, exist_ok=True)
        with self.path(name).open("a+b") as file:
            if _ends_in_mid_line(file):  # An earlier run was killed while writing.
                text = "\n" + text
            file.write(text.encode(errors="replace"))


def _ends_in_mid_line(file: BinaryIO) -> bool:
    if file.tell() == 0:
        return False
    file.seek(-1, os.SEEK_END)
    return file.read(1) != b"\n"


def _json_line(record: Mapping[str, object]) -> str:
    valid = {key: _valid_in_json(value) for key, value in record.items()}
    return json.dumps(valid, ensure_ascii=False) + "\n"


def _valid_in_json(value: object) -> object:
    """JSON has no NaN or infinity, so they are written as text."""
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value
