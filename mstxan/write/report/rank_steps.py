"""Each rank's steps, as the report draws them."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mstxan.analysis.memo import once_per_run
from mstxan.analysis.step_times import timed_steps
from mstxan.analysis.time_shares import work_and_wait
from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import Run
from mstxan.model.table import Floats
from mstxan.write.report.size_limits import peaks

DRAWN_PARTS = ("compute", "other", "input", "idle", "presumed", "transfer", "waiting")
"""As in `templates/page/parts.js`."""
MEASURES = ("duration", "own", "work", "wait", *DRAWN_PARTS)
"""A step is `own` time and `wait`. `work` is the own time without input, as in the findings."""
_MOST_TREND_POINTS = 10_000


def drawn_parts(times: pd.DataFrame) -> pd.DataFrame:
    """The breakdown's parts in DRAWN_PARTS, which add up to the same.

    Communication is cut into `transfer` and `waiting` where the table tells them apart. So is `other`, into
    what is left of it and `presumed`, where the table has a `marked_wait`.
    """
    blank = np.full(len(times), np.nan)
    waiting, marked_wait = (
        times[name].to_numpy(float) if name in times else blank for name in ("waiting", "marked_wait")
    )
    parts = {name: times[name].to_numpy(float) for name in ("compute", "input", "idle")} | {
        "other": times["other"].to_numpy(float) - np.nan_to_num(marked_wait),
        "presumed": np.where(marked_wait > 0, marked_wait, np.nan),
        "transfer": times["communication"].to_numpy(float) - np.nan_to_num(waiting),
        "waiting": waiting,
    }
    return pd.DataFrame({name: parts[name] for name in DRAWN_PARTS}, times.index)


def member_steps(run: Run, diagnosis: Diagnosis) -> pd.DataFrame:
    """A row per member and step: member, step, cut, judged, and MEASURES."""
    return _member_steps(run, tuple(diagnosis.waiting))


@once_per_run
def _member_steps(run: Run, waiting: tuple[str, ...]) -> pd.DataFrame:
    steps = work_and_wait(run, waiting)
    kept = steps[["member", "step", "cut", "judged", "duration", "wait"]]
    kept = kept.assign(own=steps["work"], work=steps["work"] - steps["input"].fillna(0))
    return kept.join(drawn_parts(steps))


def member_means(run: Run, steps: pd.DataFrame) -> pd.DataFrame:
    """A row per member: the means of MEASURES over its judged steps."""
    judged = steps[steps["judged"]]
    by_member = judged.groupby("member")
    # A part that is blank in some steps counts as none there, so that the means still add up.
    means = by_member[list(MEASURES)].sum(min_count=1).div(by_member.size(), axis=0)
    means["duration"] = by_member["duration"].mean()
    return means.reindex(range(len(run.members)))


def step_trend(run: Run, roles: list[str]) -> tuple[dict[str, Floats], bool]:
    """Each role's least, median and greatest time in each step; and whether steps were left out."""
    steps = timed_steps(run).dropna(subset="duration")
    role = pd.Index(roles, dtype=object).get_indexer(pd.Index(steps["role"], dtype=object))
    durations = steps["duration"].groupby([role, steps["step"].to_numpy()])
    longest = durations.max()
    columns = {
        "role": longest.index.get_level_values(0),
        "step": longest.index.get_level_values(1),
        "min": durations.min(),
        "median": durations.median(),
        "max": longest,
    }
    kept = peaks(longest, _MOST_TREND_POINTS)
    trend = {name: np.asarray(values, float)[kept] for name, values in columns.items()}
    return trend, len(kept) < len(longest)
