"""A breakdown for input that has only each marker's total per step, such as a saved `mark_stats.csv`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from mstxan.model import name_hints
from mstxan.model.breakdown import NO_MARKER, PARTS, Basis, StepPart, completed
from mstxan.model.intervals import lookup, pick
from mstxan.model.run import COMMUNICATION, Run
from mstxan.model.table import Floats, Ints

_STEP = ["member", "step"]


def with_breakdown_of_totals(run: Run) -> Run:
    """The run with `self_times` estimated from its totals, and `breakdown` for the steps that lack a row.

    Totals do not say what ran side by side. Where children add up to more than their parent, or markers to
    more than the step, they are shrunk to fit: host-only ones first, as they ran ahead of the device, and of
    each kind the calls first, as they ran beside the work.
    A saved row of the breakdown stands, and its parts are shared out among the markers by these estimates.
    """
    steps = run.steps[[*_STEP, "duration"]].reset_index(drop=True)
    saved = run.breakdown.set_index(_STEP).reindex(pd.MultiIndex.from_frame(steps[_STEP]))
    is_saved = saved["basis"].notna().to_numpy()
    steps["duration"] = np.where(is_saved, saved["duration"], steps["duration"])
    rows = _marker_times(run, steps)
    marker, step_row = rows["marker"].to_numpy(), rows["step_row"].to_numpy()
    streamed = rows["streamed"].to_numpy()
    part = _parts(run)[marker]
    is_call = part == StepPart.COMMUNICATION
    # Off a CPU, a collective's host time is only its launch.
    part[is_call & ~streamed & (run.platform != "cpu")] = StepPart.OTHER

    # The steps come first, as the parents of the outermost markers.
    size = len(run.markers)
    parent_row = lookup(step_row * size + marker, _key_of_parent(run, marker, step_row))
    parent = np.where(parent_row >= 0, parent_row + len(steps), step_row)
    time = np.concatenate([steps["duration"].to_numpy(float), rows["time"].to_numpy()])
    own = _fitted_self_times(time, parent, precedence=2 * ~streamed + is_call)

    owner = np.concatenate([np.arange(len(steps)), step_row])
    part = np.concatenate([np.full(len(steps), StepPart.OTHER), part])
    own = np.nan_to_num(own)
    estimated_parts = {StepPart.OTHER, *np.unique(part).tolist()}
    self_times, sums = {}, {}
    for index, name in enumerate(PARTS):
        estimate = (
            np.where(part == index, own, 0.0) if index in estimated_parts else np.full(len(own), np.nan)
        )
        takers = part == (index if index in (StepPart.COMMUNICATION, StepPart.INPUT) else StepPart.OTHER)
        shared_out = _shared_out(saved[name].to_numpy(float), owner, np.where(takers, own, 0))
        self_times[name] = np.where(is_saved[owner], shared_out, estimate)
        sums[name] = np.where(is_saved, saved[name], np.bincount(owner, estimate, len(steps)))

    breakdown = steps.assign(
        basis=saved["basis"].fillna(Basis.MARKERS).to_numpy(np.int8),
        **{name: saved[name].to_numpy(float) for name in ("overlapped", "waiting", "launch_wait")},
        **sums,
    )
    owners = steps[_STEP].take(owner).assign(marker=np.append(np.full(len(steps), NO_MARKER), marker))
    has_time = np.any([times > 0 for times in self_times.values()], axis=0)
    return replace(
        run,
        breakdown=completed("breakdown", breakdown),
        self_times=completed("self_times", owners.assign(**self_times)[has_time]),
    )


def _shared_out(times: Floats, owner: Ints, weights: Floats) -> Floats:
    """Each step's time, divided among its rows. If none has weight, the step's own row takes it all."""
    step_weight = np.bincount(owner, weights, len(times))
    shares = weights / np.where(step_weight > 0, step_weight, 1)[owner]
    shares[: len(times)][step_weight <= 0] = 1
    divided: Floats = times[owner] * shares
    return divided


def _marker_times(run: Run, steps: pd.DataFrame) -> pd.DataFrame:
    """A row per step and marker, on the device where it was measured there."""
    totals = run.totals
    step_row = pd.MultiIndex.from_frame(steps[_STEP]).get_indexer(pd.MultiIndex.from_frame(totals[_STEP]))
    rows = pd.DataFrame(
        {
            "step_row": step_row,
            "marker": totals["marker"].to_numpy(np.int64),
            "time": totals["device"].fillna(totals["framework"]).fillna(totals["cann"]).to_numpy(float),
            "streamed": totals["device"].notna().to_numpy(),
        }
    )
    rows = rows[(rows["step_row"] >= 0) & (rows["time"] > 0)]
    grouped = rows.groupby(["step_row", "marker"], as_index=False)
    return grouped.agg(time=("time", "sum"), streamed=("streamed", "any"))


def _parts(run: Run) -> Ints:
    """By marker, the StepPart of its own time."""
    parts: list[int] = []
    for name, parent, domain in run.markers[["name", "parent", "domain"]].itertuples(index=False):
        if domain == COMMUNICATION:
            parts.append(StepPart.COMMUNICATION)
        elif name_hints.INPUT.search(name) or (parent >= 0 and parts[parent] == StepPart.INPUT):
            parts.append(StepPart.INPUT)
        else:
            parts.append(StepPart.OTHER)
    return np.array(parts, np.int64)


def _key_of_parent(run: Run, marker: Ints, step_row: Ints) -> Ints:
    """The key of each row's nearest ancestor that has totals, in the same step; -1 if there is none."""
    has_totals = np.bincount(marker, minlength=len(run.markers)) > 0
    nearest = run.markers["parent"].to_numpy(np.int64, copy=True)
    for row, parent in enumerate(nearest.tolist()):
        if parent >= 0 and not has_totals[parent]:
            nearest[row] = nearest[parent]
    ancestor = pick(nearest, marker)
    return np.where(ancestor >= 0, step_row * len(run.markers) + ancestor, -1)


def _fitted_self_times(time: Floats, parent: Ints, precedence: Ints) -> Floats:
    """What each row keeps once its children have their time, those of the lowest `precedence` first.

    The last `len(parent)` rows have parents.
    """
    roots = len(time) - len(parent)
    # A step of unknown length has room for everything, and no remainder.
    own = np.where(np.isnan(time), np.inf, time)
    level = np.arange(len(time)) < roots
    while (children := level[parent]).any():
        for turn in np.unique(precedence[children]):
            chosen = children & (precedence == turn)
            rows, above = np.flatnonzero(chosen) + roots, parent[chosen]
            wanted = np.bincount(above, own[rows], len(own))
            given = np.minimum(wanted, own)
            own[rows] *= given[above] / wanted[above].clip(min=1e-9)
            own -= given
        level = np.append(np.zeros(roots, bool), children)
    return np.where(np.isinf(own), np.nan, own)
