"""A step's time along the critical path: at each instant, the breakdown of the rank that holds the job up."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mstxan.model.breakdown import State
from mstxan.model.comparison import ACCOUNT_PARTS, Side
from mstxan.model.intervals import thread_keys
from mstxan.model.run import Run
from mstxan.model.table import Floats, Ints


def role_path(side: Side, role: str) -> pd.DataFrame | None:
    """The role's rows of the critical path, if it has one. Of replicas, the slowest one's."""
    path, members = side.diagnosis.critical_path, side.run.members
    if path is None:
        return None
    path = path[(members["role"] == role).to_numpy(bool)[path["member"].to_numpy(np.int64)]]
    if path.empty:
        return None
    replica = members["replica"].to_numpy()[path["member"].to_numpy(np.int64)]
    lengths = (path["end"] - path["start"]).groupby(replica).sum()
    of_slowest: pd.DataFrame = path[replica == lengths.idxmax()]
    return of_slowest


def path_times(side: Side, role: str, path: pd.DataFrame) -> pd.DataFrame:
    """By marker: each of ACCOUNT_PARTS, per judged step.

    A transfer on the path that its rank hides under compute counts as compute, as it does in the breakdown.
    Otherwise a slower link would seem to have made compute shorter.
    """
    segments = side.run.segments
    stretch, segment, length = _overlaps(path, segments)
    length = length * _steps_stood_for(side.run, path)[stretch]
    state = segments["state"].to_numpy()[segment]
    segment_length = segments["end"].to_numpy()[segment] - segments["start"].to_numpy()[segment]
    compute_share = (segments["compute"].to_numpy(float)[segment] / segment_length).clip(0, 1)
    has_kernels = ~np.isnan(compute_share)

    compute = length * np.nan_to_num(compute_share)
    rest = length - compute
    blocked = rest * (state == State.BLOCKED)
    waiting = blocked * _share_waiting_for_absent(side.run, path)[stretch]
    own = rest * ~np.isin(state, (State.BLOCKED, State.INPUT))
    times = {
        "compute": compute,
        "communication": blocked - waiting,
        "waiting": waiting,
        "input": rest * (state == State.INPUT),
        "idle": own * has_kernels,
        "other": own * ~has_kernels,
    }
    marker = segments["marker"].to_numpy(np.int64)[segment]
    step_count = int((side.steps["role"] == role).sum())
    return pd.DataFrame(times)[list(ACCOUNT_PARTS)].groupby(marker).sum() / step_count


def _overlaps(path: pd.DataFrame, segments: pd.DataFrame) -> tuple[Ints, Ints, Floats]:
    """For each overlap of a stretch of the path with a segment of its member: both rows, and its length."""
    on_path = np.flatnonzero(segments["member"].isin(path["member"].unique()))
    member, start, end = (
        np.append(segments[column].to_numpy(np.int64)[on_path], path[column].to_numpy(np.int64))
        for column in ("member", "start", "end")
    )
    starts, ends = thread_keys(member, start, end)
    count = len(on_path)
    order = np.argsort(starts[:count], kind="stable")

    first = np.searchsorted(ends[order], starts[count:], "right")
    sizes = (np.searchsorted(starts[order], ends[count:]) - first).clip(min=0)
    stretch = np.repeat(np.arange(len(path)), sizes)
    offset = np.arange(len(stretch)) - np.repeat(sizes.cumsum() - sizes, sizes)
    segment = order[first[stretch] + offset]

    length = np.minimum(end[segment], end[count + stretch]) - np.maximum(
        start[segment], start[count + stretch]
    )
    overlaps = length > 0
    return stretch[overlaps], on_path[segment[overlaps]], length[overlaps].astype(float)


def _steps_stood_for(run: Run, path: pd.DataFrame) -> Floats:
    """By stretch. A long run's path covers a sample of its steps, each of which stands for several."""
    if run.sampled_steps is None:
        return np.ones(len(path))
    weights = run.sampled_steps.groupby(["member", "step"])["weight"].first()
    return weights.reindex(pd.MultiIndex.from_frame(path[["member", "step"]]), fill_value=1).to_numpy(float)


def _share_waiting_for_absent(run: Run, path: pd.DataFrame) -> Floats:
    """By stretch. The path cannot pass to an uncaptured rank, so the wait for it stays in the call."""
    calls = run.calls[run.calls["member"].isin(path["member"].unique())]
    transfers = calls.groupby(["member", "end"])["transfer"].max()
    transfer = transfers.reindex(pd.MultiIndex.from_frame(path[["member", "end"]])).to_numpy(float)
    length = (path["end"] - path["start"]).to_numpy(float)
    share: Floats = np.nan_to_num(1 - transfer / length).clip(0, 1)
    return np.where(path["state"].to_numpy() == State.BLOCKED, share, 0)
