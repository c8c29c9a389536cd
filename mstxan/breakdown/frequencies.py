"""The AI Cores' clock while they worked."""

from __future__ import annotations

import numpy as np

from mstxan.breakdown.partition import Partition, StepPieces
from mstxan.model.breakdown import StepPart
from mstxan.model.intervals import changes, count_up_to
from mstxan.spans.totals import Columns

_IDLE_MHZ = 800
"""The cores rest at this clock, so it is no fault."""


class FrequencyReadings:
    """Gathers, batch by batch, each step's readings."""

    def __init__(self, partition: Partition) -> None:
        evidence = partition.evidence
        # Readings do not say which device they are of.
        readings = evidence.recording.frequencies if evidence.device is None else []
        self._since, self._megahertz = np.array(readings, np.int64).reshape(-1, 2).T
        self._working = StepPart.COMPUTE if partition.has_kernels else StepPart.OTHER
        self._time, self._cycles = np.zeros((2, len(partition.windows)))
        self._lowest = np.full(len(partition.windows), np.nan)

    def add(self, pieces: StepPieces) -> None:
        if not len(self._since):
            return
        working = np.flatnonzero(pieces.part == self._working)
        reading = count_up_to(self._since, pieces.start[working]) - 1
        counts = (reading >= 0) & (self._megahertz[reading] != _IDLE_MHZ)
        rows, megahertz = working[counts], self._megahertz[reading[counts]].astype(float)
        window, length = pieces.window[rows], pieces.end[rows] - pieces.start[rows]
        self._time += np.bincount(window, length, len(self._time))
        self._cycles += np.bincount(window, length * megahertz, len(self._time))
        changed = changes(window, megahertz)
        np.fmin.at(self._lowest, window[changed], megahertz[changed])

    def columns(self) -> Columns:
        """Those of `Run.breakdown`."""
        highest = self._megahertz.max() if len(self._megahertz) else np.nan
        return {
            "highest_mhz": np.full(len(self._time), highest),
            "mean_mhz": self._cycles / np.where(self._time > 0, self._time, np.nan),
            "lowest_mhz": self._lowest,
        }
