"""The layout of `diagnosis.json`, which keeps a verdict for when its output folder is opened again.

The CSVs hold only totals. Judged anew, they would lose what single calls showed: a stall, a slow link, a late
peer, the pipeline's bubble.
"""

from __future__ import annotations

from typing import Any

import msgspec
import numpy as np

from mstxan.model.diagnosis import Bottleneck, Finding
from mstxan.model.run import LAYERS, Run
from mstxan.text import LANGUAGES, Message

FILE_NAME = "diagnosis.json"
FORMAT = 1


class SavedDiagnosis(msgspec.Struct):
    """The parts of a `Diagnosis` that totals cannot give back. Each sentence is saved in every language."""

    format: int
    checksums: list[float]
    """Of the tables that it was saved with."""
    verdict: Message
    findings: list[Finding]
    bottlenecks: list[Bottleneck]
    unjudged: list[Message]
    slowdown: float | None
    bubble_percent: float | None
    replay_error_percent: float | None
    rough: bool


class _SavedSentence(Message):
    """Its values are the finished sentence in each language, since keys change between releases."""

    def render(self, lang: str = "en") -> str:
        return str(self.values[lang])


def checksums(run: Run) -> list[float]:
    """Each member's step time and marked time, which tell whether the CSVs were edited or replaced."""
    step_time = np.nan_to_num(run.steps["duration"].to_numpy(float))
    marked_time = np.zeros(len(run.totals))
    for layer in LAYERS:
        times = run.totals[layer].to_numpy(float)
        np.add(marked_time, times, out=marked_time, where=~np.isnan(times))
    sums = [
        np.bincount(table["member"].to_numpy(np.int64), times, len(run.members))
        for table, times in ((run.steps, step_time), (run.totals, marked_time))
    ]
    return [float(total) for total in np.concatenate(sums)]


def to_json(value: Any) -> Any:
    """For the values that JSON has no form of."""
    return value.translations() if isinstance(value, Message) else value.item()


def from_json(kind: type, value: Any) -> Message:
    sentences = msgspec.convert(value, dict[str, str])
    if kind is not Message or set(LANGUAGES) - set(sentences):
        raise ValueError("Expected a sentence in each language")
    return _SavedSentence("saved", **sentences)
