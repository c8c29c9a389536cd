"""A simulated job's timestamps: the true answers that follow from them, and captures that hold them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mstxan.model.table import MISSING, Ints
from mstxan.simulate.capture import CaptureMaker
from mstxan.simulate.database import write_database
from mstxan.simulate.job import Fault, Job, Scaling
from mstxan.simulate.marker_csv import write_marker_csv
from mstxan.simulate.stage import StageHistory, collective_name
from mstxan.simulate.stage_clocks import DEVICE, END, HOST, START, Form, SimulatedCall
from mstxan.simulate.trace import write_trace
from mstxan.simulate.training_loop import train

if TYPE_CHECKING:
    import pandas as pd

_WRITERS = {"db": write_database, "trace": write_trace, "csv": write_marker_csv}
FORMATS = tuple(_WRITERS)
_LAYER_COLUMNS = ("Framework", "Cann", "Device")


@dataclass(frozen=True)
class Simulation:
    job: Job
    stages: list[StageHistory]

    @property
    def step_times(self) -> Ints:
        """In ns, by rank and step."""
        return np.concatenate([stage.steps[:, END] - stage.steps[:, START] for stage in self.stages])

    def cost_percent(self, fault: Fault) -> float:
        """The share of step time that curing this fault saves, with any others cured on both sides."""
        faulty = self if self.job.faults == (fault,) else simulate(replace(self.job, faults=(fault,)))
        cured = simulate(replace(self.job, faults=()))
        return float(100 * (1 - cured.step_times.mean() / faulty.step_times.mean()))

    def what_if(self, pattern: str, factor: float) -> Simulation:
        """A rerun with the same noise, and matching markers' work or collectives' transfer multiplied."""
        return simulate(replace(self.job, what_if=Scaling(pattern, factor)))

    def expected(self, format: str = "db") -> pd.DataFrame:
        """Name, Rank, StepId, Framework, Cann, Device (ns, NaN if unmeasured), Calls; sorted."""
        import pandas as pd

        table = pd.concat([self._stage_totals(number, format) for number in range(self.job.pp)])
        table = table[~table["Rank"].isin(self.job.uncaptured)]
        return table.sort_values(["Name", "Rank", "StepId"], ignore_index=True)

    def write(
        self,
        folder: Path,
        format: str = "db",
        *,
        fillers: int = 0,
        plain_enqueue: bool = False,
        ranks: Iterable[int] | None = None,
    ) -> list[Path]:
        """Write a capture for each rank but a `late_peer` under `folder`, and return their data files.

        With `fillers` it is a full profile, with that many kernels a rank, or more if it takes more to fill
        the device's busy time. `plain_enqueue` names rows as before 7.1.0.
        """
        captures = CaptureMaker(self.job, self.stages, 0 if format == "csv" else fillers, plain_enqueue)
        chosen = range(self.job.ranks) if ranks is None else ranks
        uncaptured = self.job.uncaptured
        write = _WRITERS[format]
        return [write(captures.of(rank), Path(folder)) for rank in chosen if rank not in uncaptured]

    def _stage_totals(self, number: int, format: str) -> pd.DataFrame:
        import pandas as pd

        stage = self.stages[number]
        size = self.job.stage_size
        is_streamed = stage.spans[0, START, DEVICE] != MISSING
        is_collective = [call.form == Form.COLLECTIVE for call in stage.calls]
        durations = (stage.spans[:, END] - stage.spans[:, START]).astype(float)
        durations[:, DEVICE, ~is_streamed] = np.nan
        durations[:, HOST, is_collective] = np.nan
        if format == "csv":
            durations[:, HOST, is_streamed] = np.nan

        calls_by_key: dict[tuple[str, int], list[int]] = {}
        for index, call in enumerate(stage.calls):
            calls_by_key.setdefault((self._name(call), call.step), []).append(index)
        names, steps = zip(*calls_by_key, strict=True)
        sums = np.concatenate([durations[:, :, calls].sum(axis=2) for calls in calls_by_key.values()])
        columns = {
            "Name": np.repeat(np.array(names, object), size),
            "Rank": np.tile(np.arange(size) + number * size, len(names)),
            "StepId": np.repeat(steps, size) + self.job.first_step,
            **dict(zip(_LAYER_COLUMNS, sums.T, strict=True)),
            "Calls": np.repeat([len(calls) for calls in calls_by_key.values()], size),
        }
        return pd.DataFrame(columns)

    def _name(self, call: SimulatedCall) -> str:
        return collective_name(self.job, call.name, call.group) if call.form == Form.COLLECTIVE else call.name


def simulate(job: Job) -> Simulation:
    return Simulation(job, train(job))
