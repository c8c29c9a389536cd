"""A rank's spans reduced to the few small tables that leave a worker."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mstxan.model.events import Events
from mstxan.model.intervals import changes, covered
from mstxan.model.run import LAYERS
from mstxan.model.table import Floats, Ints, Mask
from mstxan.spans.span_table import Spans
from mstxan.spans.steps import Steps

Columns = dict[str, NDArray[Any]]

_NEVER = np.iinfo(np.int64).max


def span_totals(spans: Spans, step: Ints, marker: Ints, group: Ints) -> Columns:
    """Columns of `Run.totals`. NaN spreads through a sum, as it must: a partial total would look fast."""
    order = np.lexsort((group, marker, step))
    group_starts = np.flatnonzero(changes(step[order], marker[order], group[order]))
    first_spans = order[group_starts]
    totals: Columns = {
        "step": step[first_spans],
        "marker": marker[first_spans].astype(np.int32),
        "group": group[first_spans].astype(np.int32),
    }

    has_lag = (spans.device_start >= 0) & (spans.cann_start >= 0)
    lag = np.where(has_lag, spans.device_start - spans.cann_start, np.nan)
    per_span = _layer_durations(spans) | {
        "lag": lag.astype(np.float32),
        "elements": spans.elements.clip(min=0).astype(np.float32),
        "calls": np.ones(len(spans), np.int32),
    }
    for name, values in per_span.items():
        totals[name] = np.add.reduceat(values[order], group_starts, dtype=values.dtype)
    return totals


def step_totals(steps: Steps, spans: Spans, collections: Events) -> Columns:
    """Columns of `Run.steps`. A number that recurs is one step, with its times added up."""
    duration = steps.end - steps.start
    per_step = {
        "duration": duration,
        "lead": _time_before_first_span(steps, spans),
        "uncovered": duration - _time_in_spans(steps, spans),
        "gc": _time_in_collections(steps, collections),
    }
    numbers, number_of_step = np.unique(steps.number, return_inverse=True)
    totals: Columns = {"step": numbers}
    for name, values in per_step.items():
        totals[name] = np.bincount(number_of_step, values, len(numbers)).astype(float)
    return totals


def _time_before_first_span(steps: Steps, spans: Spans) -> Floats:
    span_starts = np.append(np.sort(spans.placed), _NEVER)
    first_start = span_starts[np.searchsorted(span_starts, steps.start)]
    return np.where(first_start < steps.end, first_start - steps.start, np.nan)


def _time_in_spans(steps: Steps, spans: Spans) -> Ints:
    """How much of each step lies in some span, on the host or on the device."""
    on_device = spans.device_time >= 0
    starts = np.concatenate([spans.start, spans.device_start[on_device]])
    ends = np.concatenate([spans.end, spans.device_end[on_device]])
    return covered(starts, ends, steps.start, steps.end)


def _time_in_collections(steps: Steps, collections: Events) -> Ints | Floats:
    """A capture with no garbage collection at all probably did not record them, so that is unmeasured."""
    if not len(collections):
        return np.full(len(steps), np.nan)
    return covered(collections.start, collections.end, steps.start, steps.end)


def single_calls(spans: Spans, step: Ints, marker: Ints, repeat: Mask) -> Columns:
    """Columns of `Run.spans`, in time order with outer spans first."""
    columns: Columns = {
        "step": step,
        "marker": marker,
        "thread": spans.thread,
        "message": spans.message,
        "repeat": repeat,
        "paired": spans.paired == 1,
        "start": spans.start,
        "end": spans.end,
        **_layer_durations(spans),
        "framework_start": spans.framework_start,
        "framework_end": spans.framework_end,
        "cann_start": spans.cann_start,
        "cann_end": spans.cann_end,
        "device_start": spans.device_start,
        "device_end": spans.device_end,
    }
    order = np.lexsort((-spans.end, spans.start))
    return {name: column[order] for name, column in columns.items()}


def _layer_durations(spans: Spans) -> Columns:
    return dict(zip(LAYERS, spans.durations(), strict=True))
