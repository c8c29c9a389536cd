"""The JSON Lines that `MonitorCallback` writes, replayed so that the latest run of each step stands."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mstxan.model.training import LOG_FORMAT, Prediction
from mstxan.read.text_file import json_lines
from mstxan.read.training.history import Evaluation, History, Step, logged_loss, number, whole_number
from mstxan.text import Message, numbers_text

_KINDS = ("start", "step", "evaluation", "predictions")


@dataclass
class MonitorLog:
    history: History = field(default_factory=History)
    rank: int = 0
    started: float = 0.0
    """When its latest run began, in seconds since the epoch; the next two describe that run too."""
    resumed_from: int = 0
    world_size: int | None = None


def read_monitor_log(path: Path, problems: list[Message]) -> MonitorLog:
    # Users join the ranks' files, so one file may hold several ranks.
    ranks: dict[int, History] = {}
    log = MonitorLog()
    unusable, newer = [], []
    for line, record in json_lines(path, problems):
        rank, step = whole_number(record.get("rank")), whole_number(record.get("step"))
        if number(record.get("format")) > LOG_FORMAT:
            newer.append(line)
        elif rank is None or step is None or record.get("kind") not in _KINDS:
            unusable.append(line)
        else:
            if rank not in ranks:
                ranks[rank] = History()
            _replay(record, step, rank, ranks[rank])
            if record.get("kind") == "start":
                log.started, log.resumed_from = max(0.0, number(record.get("time"))), step
                log.world_size = whole_number(record.get("world_size"))
    if newer:
        problems.append(Message("training.newer_format", file=path.name))
    if unusable:
        problems.append(Message("training.no_step", file=path.name, lines=numbers_text(unusable)))
    for log.rank in sorted(ranks, reverse=True):
        log.history.update(ranks[log.rank])
    return log


def _replay(record: dict[str, Any], step: int, rank: int, history: History) -> None:
    kind = record.get("kind")
    if kind == "step":
        history.steps[step, rank] = Step(
            number(record.get("seconds")) * 1e9,
            logged_loss(record.get("loss")),
            number(record.get("learning_rate")),
            number(record.get("real_tokens")),
            number(record.get("padded_tokens")),
            record.get("profiled") is True,
        )
    elif kind == "start":
        history.rewind(step)
        if isinstance(arguments := record.get("arguments"), dict):
            history.arguments = history.rank_arguments[rank] = arguments
    elif kind == "evaluation":
        history.evaluations[step, rank, str(record.get("dataset"))] = Evaluation(
            number(record.get("loss")),
            number(record.get("matched_tokens")),
            number(record.get("valid_tokens")),
            record.get("off_by_one") is True,
        )
    elif kind == "predictions" and isinstance(samples := record.get("samples"), list):
        history.predictions[step, rank, str(record.get("dataset"))] = [
            Prediction(step, str(sample.get("predicted", "")), str(sample.get("expected", "")))
            for sample in samples
            if isinstance(sample, dict)
        ]
