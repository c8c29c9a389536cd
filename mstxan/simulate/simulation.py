"""A simulated job's timestamps: the true answers that follow from them, and captures that hold them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mstxan.model.table import MISSING, Ints
from mstxan.simulate.capture import Captures
from mstxan.simulate.clocks import Call, Form
from mstxan.simulate.database import write_database
from mstxan.simulate.job import Fault, Job
from mstxan.simulate.marker_csv import write_marker_csv
from mstxan.simulate.trace import write_trace
from mstxan.simulate.training import History, train

if TYPE_CHECKING:
    import pandas as pd

_WRITERS = {"db": write_database, "trace": write_trace, "csv": write_marker_csv}
FORMATS = tuple(_WRITERS)


@dataclass(frozen=True)
class Simulation:
    job: Job
    stages: list[History]

    @property
    def step_times(self) -> Ints:
        """In ns, by rank and step."""
        return np.concatenate([stage.steps[:, 1] - stage.steps[:, 0] for stage in self.stages])

    def cost_percent(self, fault: Fault) -> float:
        """The share of step time saved by rerunning the job, with the same noise, without this fault."""
        cured = simulate(replace(self.job, faults=tuple(f for f in self.job.faults if f != fault)))
        return float(100 * (1 - cured.step_times.mean() / self.step_times.mean()))

    def expected(self, format: str = "db") -> pd.DataFrame:
        """Name, Rank, StepId, Framework, Cann, Device (ns, NaN if unmeasured), Calls; sorted."""
        import pandas as pd

        tables = []
        for number, stage in enumerate(self.stages):
            size = len(stage.spans)
            durations = (stage.spans[:, 1] - stage.spans[:, 0]).astype(float)
            streamed = stage.spans[0, 0, 2] != MISSING
            durations[:, 2, ~streamed] = np.nan
            durations[:, 0, [call.form == Form.COLLECTIVE for call in stage.calls]] = np.nan
            if format == "csv":
                durations[:, 0, streamed] = np.nan
            calls = pd.DataFrame([(self._name(c), c.step) for c in stage.calls], columns=["name", "step"])
            keys = calls.groupby(["name", "step"]).indices
            sums = np.stack([durations[:, :, rows].sum(2) for rows in keys.values()]).reshape(-1, 3)
            names, steps = zip(*keys, strict=True)
            columns = {
                "Name": np.repeat(np.array(names, object), size),
                "Rank": np.tile(np.arange(size) + number * size, len(keys)),
                "StepId": np.repeat(steps, size) + self.job.first_step,
                **dict(zip(("Framework", "Cann", "Device"), sums.T, strict=True)),
                "Calls": np.repeat([len(rows) for rows in keys.values()], size),
            }
            tables.append(pd.DataFrame(columns))
        return pd.concat(tables).sort_values(["Name", "Rank", "StepId"], ignore_index=True)

    def write(
        self,
        folder: Path,
        format: str = "db",
        *,
        fillers: int = 0,
        plain_enqueue: bool = False,
        ranks: Iterable[int] | None = None,
    ) -> list[Path]:
        """Write a capture for each rank under `folder`, and return their data files.

        `fillers` is the number of ordinary operators a rank; `plain_enqueue` names rows as before 7.1.0.
        """
        captures = Captures(self.job, self.stages, 0 if format == "csv" else fillers, plain_enqueue)
        chosen = range(self.job.ranks) if ranks is None else ranks
        return [_WRITERS[format](captures.of(rank), Path(folder)) for rank in chosen]

    def _name(self, call: Call) -> str:
        labelled = call.form == Form.COLLECTIVE and self.job.group_info
        return f"{call.name}[{call.group}]" if labelled else call.name


def simulate(job: Job) -> Simulation:
    return Simulation(job, train(job))
