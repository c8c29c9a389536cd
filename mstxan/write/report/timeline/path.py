"""The critical path, as a line from rank to rank."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mstxan.model.intervals import changes
from mstxan.model.run import Run
from mstxan.write.report.timeline.rows import TimelineRows

_MOST_VISITS = 50_000


def path_visits(run: Run, path: pd.DataFrame | None, rows: TimelineRows) -> pd.DataFrame:
    """Each unbroken stay on a kept row, in the path's order: row, start, end, and joined.

    `joined` says that the path came straight from the visit before, and not by way of one that was left out.
    """
    if path is None:
        path = pd.DataFrame({name: [] for name in ("member", "step", "start", "end")}, dtype=np.int64)
    member, step, start, end = (path[name].to_numpy(np.int64) for name in ("member", "step", "start", "end"))
    # Each role's replica is a job of its own, with a path of its own.
    job = run.members.groupby(["role", "replica"]).ngroup().to_numpy()[member]
    order = np.lexsort((start - run.members["clock_offset"].to_numpy(np.int64)[member], step, job))
    job, step, member = job[order], step[order], member[order]
    firsts = np.flatnonzero(changes(job, step, member))
    visits = pd.DataFrame(
        {
            "member": member[firsts],
            "step": step[firsts],
            "start": start[order][firsts],
            "end": np.maximum.reduceat(end[order], firsts),
            "number": np.arange(len(firsts)),
            "opens_path": changes(job[firsts], step[firsts]),
        }
    )
    kept = rows.select(visits)
    longest_first = np.argsort((kept["start"] - kept["end"]).to_numpy(), kind="stable")
    kept = kept.iloc[longest_first[:_MOST_VISITS]].sort_values("number")
    return kept[["row", "start", "end"]].assign(joined=kept["number"].diff().eq(1) & ~kept["opens_path"])
