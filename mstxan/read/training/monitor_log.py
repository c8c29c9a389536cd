"""The JSON Lines that `MonitorCallback` writes, replayed so that the latest run of each step stands."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mstxan.model.training import LOG_FORMAT, Prediction
from mstxan.read.text_file import json_lines
from mstxan.read.training.history import (
    History,
    LoggedEvaluation,
    LoggedStep,
    logged_loss,
    number,
    step_or_rank,
)
from mstxan.text import Message, numbers_text

_KINDS = ("start", "step", "evaluation", "predictions")


@dataclass
class MonitorLog:
    history: History = field(default_factory=History)
    rank: int = 0
    """The lowest, if the file holds several."""
    started: float = 0.0
    """When its latest run began, in seconds since the epoch; the next two describe that run too."""
    resumed_from: int = 0
    world_size: int | None = None


def read_monitor_log(path: Path, problems: list[Message]) -> MonitorLog:
    # Users join the ranks' files, so one file may hold several ranks.
    by_rank: dict[int, History] = defaultdict(History)
    log = MonitorLog()
    bad_lines = []
    has_newer_format = False
    for line, record in json_lines(path, problems):
        kind = record.get("kind")
        rank = step_or_rank(record.get("rank"))
        step = step_or_rank(record.get("step"))
        if number(record.get("format")) > LOG_FORMAT:
            has_newer_format = True
        elif rank is None or step is None or kind not in _KINDS:
            bad_lines.append(line)
        else:
            _apply(record, step, rank, by_rank[rank])
            if kind == "start":
                log.started = max(0.0, number(record.get("time")))  # This makes 0 of NaN too.
                log.resumed_from = step
                log.world_size = step_or_rank(record.get("world_size"))

    if has_newer_format:
        problems.append(Message("training.newer_format", file=path.name))
    if bad_lines:
        problems.append(Message("training.no_step", file=path.name, lines=numbers_text(bad_lines)))
    log.rank = min(by_rank, default=0)
    # The lowest rank comes last, so that its arguments stand for the file's.
    for rank in sorted(by_rank, reverse=True):
        log.history.update(by_rank[rank])
    return log


def _apply(record: dict[str, Any], step: int, rank: int, history: History) -> None:
    kind = record.get("kind")
    dataset = str(record.get("dataset"))
    if kind == "step":
        history.steps[step, rank] = LoggedStep(
            duration=number(record.get("seconds")) * 1e9,
            loss=logged_loss(record.get("loss")),
            learning_rate=number(record.get("learning_rate")),
            real_tokens=number(record.get("real_tokens")),
            padded_tokens=number(record.get("padded_tokens")),
            profiled=record.get("profiled") is True,
        )
    elif kind == "start":
        history.rewind(step)
        arguments = record.get("arguments")
        if isinstance(arguments, dict):
            history.arguments = arguments
            history.rank_arguments[rank] = arguments
    elif kind == "evaluation":
        history.evaluations[step, rank, dataset] = LoggedEvaluation(
            loss=number(record.get("loss")),
            matched=number(record.get("matched_tokens")),
            valid=number(record.get("valid_tokens")),
            off_by_one=record.get("off_by_one") is True,
        )
    elif kind == "predictions" and isinstance(record.get("samples"), list):
        history.predictions[step, rank, dataset] = [
            Prediction(step, str(sample.get("predicted", "")), str(sample.get("expected", "")))
            for sample in record["samples"]
            if isinstance(sample, dict)
        ]
