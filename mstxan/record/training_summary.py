"""A few figures on how training went, drawn from the rank's log so that they cover resumed runs too."""

from __future__ import annotations

import json
import math
from statistics import fmean, median
from typing import Any

from mstxan.model.training import LOG_FORMAT
from mstxan.read.training.monitor_log import read_monitor_log
from mstxan.record.journal import Journal

_NS_PER_SECOND = 1e9
_FLAT_WITHIN = 0.01
"""A change below this share of the first value is no trend."""


def write_summary(journal: Journal) -> None:
    history = read_monitor_log(journal.path("log"), []).history
    steps = {step: row for (step, _rank), row in sorted(history.steps.items())}
    losses = {step: row.loss for step, row in steps.items() if row.loss is not None}
    nonfinite_steps = [step for step, loss in losses.items() if not math.isfinite(loss)]
    summary = {
        "format": LOG_FORMAT,
        "rank": journal.rank,
        "last_step": max(steps, default=None),
        "profiled_steps": [step for step, row in steps.items() if row.profiled],
        "loss": _trend(list(losses.values())),
        "first_nonfinite_loss_step": min(nonfinite_steps, default=None),
        **_speed(list(steps.values())),
        "evaluations": _evaluations(history.evaluations),
    }

    path = journal.path("summary", "json")
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(summary, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    partial.replace(path)


def _speed(steps: list[Any]) -> dict[str, float | None]:
    timed = [step for step in steps if step.duration > 0]
    median_seconds = median(step.duration for step in timed) / _NS_PER_SECOND if timed else None

    counted = [step for step in timed if step.padded_tokens > 0]
    real_tokens = sum(step.real_tokens for step in counted)
    padded_tokens = sum(step.padded_tokens for step in counted)
    seconds = sum(step.duration for step in counted) / _NS_PER_SECOND
    return {
        "median_step_seconds": median_seconds,
        "real_tokens_per_second": real_tokens / seconds if counted else None,
        "padding_share": 1 - real_tokens / padded_tokens if counted else None,
    }


def _evaluations(logged: dict[tuple[int, int, str], Any]) -> dict[str, object]:
    by_dataset: dict[str, dict[int, Any]] = {}
    for (step, _rank, dataset), row in sorted(logged.items()):
        by_dataset.setdefault(dataset, {})[step] = row
    return {dataset: _dataset_figures(by_dataset[dataset]) for dataset in sorted(by_dataset)}


def _dataset_figures(by_step: dict[int, Any]) -> dict[str, object]:
    rows = by_step.values()
    return {
        "loss": _trend([row.loss for row in rows]),
        "match_rate": _trend([row.matched / row.valid for row in rows if row.valid > 0]),
        "off_by_one_steps": [step for step, row in by_step.items() if row.off_by_one],
    }


def _trend(values: list[float]) -> dict[str, object] | None:
    """The first tenth of the values against the last, since single steps are noisy."""
    values = [value for value in values if math.isfinite(value)]
    if not values:
        return None
    tenth = math.ceil(len(values) / 10)
    first = fmean(values[:tenth])
    last = fmean(values[-tenth:])
    direction = _direction(first, last) if len(values) > 1 else None
    return {"first": first, "last": last, "min": min(values), "max": max(values), "trend": direction}


def _direction(first: float, last: float) -> str:
    if abs(last - first) <= _FLAT_WITHIN * abs(first):
        return "flat"
    return "rising" if last > first else "falling"
