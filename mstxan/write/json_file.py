"""The JSON file that describes an output folder."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from pathlib import Path


def write_index(path: Path, content: Mapping[str, object]) -> None:
    """Write it last: it lists the files beside it, so that a later run can tell which of them are stale."""
    files = sorted(file.name for file in path.parent.iterdir())
    write_json(path, {**content, "files": files})


def write_json(path: Path, content: Mapping[str, object]) -> None:
    text = json.dumps(content, ensure_ascii=False, indent=1, allow_nan=False)
    path.write_bytes(text.encode(errors="backslashreplace") + b"\n")


def json_number(value: float) -> float | None:
    """To three decimals, and null if unknown."""
    return round(float(value), 3) + 0.0 if math.isfinite(value) else None
