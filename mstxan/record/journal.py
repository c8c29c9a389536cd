"""One rank's files. A line is on its way to the disk once `append` returns, so a kill cannot lose it."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from mstxan.model.training import LOG_FORMAT


@dataclass(frozen=True)
class Journal:
    folder: Path
    rank: int

    def path(self, name: str, suffix: str = "jsonl") -> Path:
        return self.folder / f"monitor_{name}_rank{self.rank}.{suffix}"

    def append(self, kind: str, records: Iterable[Mapping[str, object]], name: str = "log") -> None:
        stamp = {"format": LOG_FORMAT, "kind": kind, "rank": self.rank}
        lines = (json.dumps(stamp | _strict(record), ensure_ascii=False) + "\n" for record in records)
        text = "".join(lines).encode(errors="replace")
        self.folder.mkdir(parents=True, exist_ok=True)
        with self.path(name).open("a+b") as file:
            if file.tell():
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # An earlier run was killed in mid-line.
                    text = b"\n" + text
            file.write(text)


def _strict(record: Mapping[str, object]) -> dict[str, object]:
    """JSON has no NaN or infinity, so they are written as text."""
    return {k: str(v) if isinstance(v, float) and not math.isfinite(v) else v for k, v in record.items()}
