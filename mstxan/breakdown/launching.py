"""How long the host needs to launch a step, whether or not the device waits for that."""

from __future__ import annotations

import numpy as np

from mstxan.breakdown.evidence import Evidence
from mstxan.breakdown.windows import row_holding
from mstxan.model.table import Floats

_LONGEST_LAUNCH_NS = 1_000_000
"""In a longer pause between two launches, the host may be waiting for the device."""


def launching_times(evidence: Evidence) -> Floats:
    """By step, a lower bound: short pauses between launches, and of long ones what the device sat out."""
    steps, work = evidence.steps, evidence.device_work
    launched = np.flatnonzero(row_holding(steps, work.called) >= 0)
    # Each step's start and end bound its pauses as a launch would.
    moment = np.concatenate([steps.start, work.called[launched], steps.end])
    finished = np.concatenate([steps.start, work.end[launched], steps.end])
    order = np.argsort(moment, kind="stable")
    moment = moment[order]
    drained = np.maximum.accumulate(finished[order])

    pause = np.minimum(np.diff(moment), _LONGEST_LAUNCH_NS)
    own = np.maximum(pause, moment[1:] - drained[:-1])
    step = row_holding(steps, moment[:-1])
    return np.bincount(step[step >= 0], own[step >= 0], len(steps)).astype(float)
