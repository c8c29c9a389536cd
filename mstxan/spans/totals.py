"""A rank's spans reduced to the few small tables that leave a worker."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mstxan.model.events import Events
from mstxan.model.intervals import covered
from mstxan.model.run import LAYERS
from mstxan.model.table import Ints, Mask
from mstxan.spans.steps import Steps
from mstxan.spans.table import Spans

Columns = dict[str, NDArray[Any]]


def span_totals(spans: Spans, step: Ints, marker: Ints, group: Ints) -> Columns:
    """Columns of `Run.totals`. NaN spreads through a sum, as it must: a partial total would look fast."""
    order = np.lexsort((group, marker, step))
    keys = {"step": step[order], "marker": marker[order], "group": group[order]}
    changed = np.any([np.diff(key, prepend=key[:1] - 1) != 0 for key in keys.values()], axis=0)
    firsts = np.flatnonzero(changed)
    launched = (spans.device_start >= 0) & (spans.cann_start >= 0)
    values = dict(zip(LAYERS, spans.durations(), strict=True)) | {
        "lag": np.where(launched, spans.device_start - spans.cann_start, np.nan).astype(np.float32),
        "elements": spans.elements.clip(min=0).astype(np.float32),
        "calls": np.ones(len(spans), np.int32),
    }
    sums = {name: np.add.reduceat(v[order], firsts, dtype=v.dtype) for name, v in values.items()}
    return (
        {"step": keys["step"][firsts]}
        | {k: keys[k][firsts].astype(np.int32) for k in ("marker", "group")}
        | sums
    )


def step_totals(steps: Steps, spans: Spans, collections: Events) -> Columns:
    """Columns of `Run.steps`. A number that recurs is one step, with its times added up."""
    on_device = spans.device_time >= 0
    busy = covered(
        np.concatenate([spans.start, spans.device_start[on_device]]),
        np.concatenate([spans.end, spans.device_end[on_device]]),
        steps.start,
        steps.end,
    )
    starts = np.append(np.sort(spans.placed), np.iinfo(np.int64).max)
    first = starts[np.searchsorted(starts, steps.start)]
    paused = covered(collections.start, collections.end, steps.start, steps.end)
    values = {
        "duration": steps.end - steps.start,
        "lead": np.where(first < steps.end, first - steps.start, np.nan),
        "uncovered": steps.end - steps.start - busy,
        "gc": paused if len(collections) else np.full(len(steps), np.nan),
    }
    numbers, row = np.unique(steps.number, return_inverse=True)
    return {"step": numbers} | {k: np.bincount(row, v, len(numbers)).astype(float) for k, v in values.items()}


def single_calls(spans: Spans, step: Ints, marker: Ints, repeat: Mask) -> Columns:
    """Columns of `Run.spans`."""
    ends = {
        f"{layer}_{end}": getattr(spans, f"{layer}_{end}") for layer in LAYERS for end in ("start", "end")
    }
    columns: Columns = {
        "step": step,
        "marker": marker,
        "thread": spans.thread,
        "message": spans.message,
        "repeat": repeat,
    }
    columns |= {"paired": spans.paired == 1, "start": spans.start, "end": spans.end}
    columns |= dict(zip(LAYERS, spans.durations(), strict=True)) | ends
    order = np.lexsort((-spans.end, spans.start))
    return {name: column[order] for name, column in columns.items()}
