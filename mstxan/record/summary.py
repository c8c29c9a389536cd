"""A few figures on how training went, drawn from the rank's log so that they cover resumed runs too."""

from __future__ import annotations

import json
import math
from statistics import fmean, median

from mstxan.model.training import LOG_FORMAT
from mstxan.read.training.monitor_log import read_monitor_log
from mstxan.record.journal import Journal

_FLAT_WITHIN = 0.01
"""A change below this share of the first value is no trend."""


def write_summary(journal: Journal) -> None:
    history = read_monitor_log(journal.path("log"), []).history
    steps = {step: row for (step, _), row in sorted(history.steps.items())}
    losses = {step: row.loss for step, row in steps.items() if row.loss is not None}
    timed = [row for row in steps.values() if row.duration > 0]
    counted = [row for row in timed if row.padded_tokens > 0]
    real = sum(row.real_tokens for row in counted)
    evaluations = {}
    for dataset in sorted({dataset for _, _, dataset in history.evaluations}):
        rows = {key[0]: row for key, row in sorted(history.evaluations.items()) if key[2] == dataset}
        evaluations[dataset] = {
            "loss": _trend([row.loss for row in rows.values()]),
            "match_rate": _trend([row.matched / row.valid for row in rows.values() if row.valid > 0]),
            "off_by_one_steps": [step for step, row in rows.items() if row.off_by_one],
        }
    summary = {
        "format": LOG_FORMAT,
        "rank": journal.rank,
        "last_step": max(steps, default=None),
        "profiled_steps": [step for step, row in steps.items() if row.profiled],
        "loss": _trend(list(losses.values())),
        "first_nonfinite_loss_step": next(
            (step for step, loss in losses.items() if not math.isfinite(loss)), None
        ),
        "median_step_seconds": median(row.duration for row in timed) / 1e9 if timed else None,
        "real_tokens_per_second": real / sum(row.duration for row in counted) * 1e9 if counted else None,
        "padding_share": 1 - real / sum(row.padded_tokens for row in counted) if counted else None,
        "evaluations": evaluations,
    }
    path = journal.path("summary", "json")
    scratch = path.with_suffix(".partial")
    scratch.write_text(json.dumps(summary, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    scratch.replace(path)


def _trend(values: list[float]) -> dict[str, object] | None:
    """The first tenth of the values against the last, since single steps are noisy."""
    values = [value for value in values if math.isfinite(value)]
    if not values:
        return None
    tenth = math.ceil(len(values) / 10)
    first, last = fmean(values[:tenth]), fmean(values[-tenth:])
    direction = (
        "flat" if abs(last - first) <= _FLAT_WITHIN * abs(first) else "rising" if last > first else "falling"
    )
    trend = direction if len(values) > 1 else None
    return {"first": first, "last": last, "min": min(values), "max": max(values), "trend": trend}
