"""When each step opens and closes."""

from __future__ import annotations

import numpy as np

from mstxan.breakdown.evidence import DeviceWork
from mstxan.model.table import MISSING, Ints
from mstxan.spans.steps import Steps


def step_windows(steps: Steps, work: DeviceWork) -> Steps:
    """The steps, from their opening to their close.

    A step closes when the host ends it or the last device work that it launched ends, whichever is later.
    It opens when the host begins it or the previous step closes, whichever is later.
    """
    step = row_holding(steps, work.called)
    launched = step >= 0
    closes = steps.end.copy()
    np.maximum.at(closes, step[launched], work.end[launched])
    closes = np.maximum.accumulate(closes)
    opens = steps.start.copy()
    opens[1:] = np.maximum(opens[1:], closes[:-1])
    return Steps(steps.number, opens, closes)


def step_of(work: DeviceWork, steps: Steps, windows: Steps) -> Ints:
    """The row of the step that launched each piece of work; failing that, of the one that it started in."""
    launching = row_holding(steps, work.called)
    return np.where(launching >= 0, launching, row_holding(windows, work.start))


def row_holding(steps: Steps, moments: Ints) -> Ints:
    """The last step to start that holds each moment, or MISSING."""
    row = steps.start.searchsorted(moments, "right") - 1
    return np.where((row >= 0) & (moments < steps.end[row]), row, MISSING)
