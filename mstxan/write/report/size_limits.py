"""Ways to keep a part of the report small, however large the run."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mstxan.model.table import Ints
from mstxan.text import Message
from mstxan.write.page_shell import page_json

T = TypeVar("T")
_MARGIN = 0.9
"""Items differ in size, so each retry aims a little low."""


@dataclass(frozen=True)
class Section:
    """A part of the report's data."""

    data: dict[str, object]
    """JSON, which the browser parses before it draws anything."""
    blocks: dict[str, bytes] = field(default_factory=dict)
    """Bulk bytes by name, such as packed columns, which are read only by the view that needs them."""

    @property
    def size(self) -> int:
        """Its bytes in the page, where blocks are in base64."""
        return json_size(self.data) + sum(map(len, self.blocks.values())) * 4 // 3


def brief(text: str, longest: int = 2000) -> str:
    """The text, without its middle if it is very long."""
    half = longest // 2
    return text if len(text) <= longest else f"{text[:half]} … {text[-half:]}"


def brief_message(message: Message) -> dict[str, str]:
    return {lang: brief(text) for lang, text in message.translations().items()}


def records(table: pd.DataFrame) -> list[dict[str, object]]:
    """The rows as objects, with None for a blank."""
    names = [str(name) for name in table.columns]
    values = table.to_numpy(object)
    rows = np.where(pd.isna(values), np.array(None), values).tolist()
    return [dict(zip(names, row, strict=True)) for row in rows]


def json_size(data: object) -> int:
    return len(page_json(data).encode(errors="replace"))


def most_that_fit(count: int, build: Callable[[int], object], budget: int) -> int:
    """A number up to `count` for which `build` gives at most `budget` bytes of JSON."""
    while count and (size := json_size(build(count))) > budget:
        count = int(count * _MARGIN * budget / size)
    return count


def listing(items: Sequence[T], describe: Callable[[T], object], most: int, budget: int) -> dict[str, object]:
    """The first items, as many as fit, and how many were left out."""
    rows = [describe(item) for item in items[:most]]
    count = most_that_fit(len(rows), lambda count: rows[:count], budget)
    return {"rows": rows[:count], "omitted": len(items) - count}


def peaks(values: ArrayLike, most: int) -> Ints:
    """At most `most` positions that keep a curve's outline: the lowest and highest of each stretch."""
    curve = np.asarray(values, float)
    if len(curve) <= most:
        return np.arange(len(curve))
    # Two points for each stretch, and the curve's two ends.
    stretch = math.ceil(len(curve) / max(1, most // 2 - 1))
    padded = np.append(curve, np.full(-len(curve) % stretch, np.nan)).reshape(-1, stretch)
    blank = np.isnan(padded)
    starts = np.arange(len(padded)) * stretch
    lowest = np.where(blank, np.inf, padded).argmin(axis=1)
    highest = np.where(blank, -np.inf, padded).argmax(axis=1)
    return np.unique(np.concatenate([[0, len(curve) - 1], starts + lowest, starts + highest]))
