"""Which steps of a run are a fair sample, and what they measured."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import pandas as pd

from mstxan.analysis.comparison.inference import FEWEST_STEPS
from mstxan.model.comparison import Side
from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import LAYERS, NO_STEP, Run
from mstxan.model.table import Floats
from mstxan.text import Message, numbers_text

_WARM_UP_EXCESS = 0.1
_WARM_UP_DEVIATIONS = 5
_WARM_UP_SHARE = 0.25
_KEY = ["role", "step"]


def reduce_run(path: str, run: Run, diagnosis: Diagnosis) -> Side:
    """Leave out spans outside all steps, steps cut short and warm-up steps."""
    roles, role_names = pd.factorize(run.members["role"])
    totals = run.totals[run.totals["step"] != NO_STEP]
    totals = totals.assign(role=roles[totals["member"].to_numpy(int)])
    timed = run.steps[run.steps["step"] != NO_STEP]
    timed = timed.assign(role=roles[timed["member"].to_numpy(int)], cut=timed["cut"].astype(bool))

    steps = timed.groupby(_KEY).agg(duration=("duration", "max"), cut=("cut", "mean"))
    steps = steps.join(_marked_time(run, totals), how="outer").sort_index()
    cut = steps["cut"] >= 0.5
    cut_steps, steps = steps[cut], steps[~cut]
    warming = steps.index[:0]
    for _, rows in steps.groupby("role"):
        times = rows["duration"] if rows["duration"].notna().all() else rows["marked"]
        warming = warming.append(rows.index[: warm_up_steps(times.to_numpy(float))])
    steps = steps.drop(warming)

    kept = _among(totals, _KEY, steps.index)
    partial = timed.loc[timed["cut"], ["member", "step"]]
    totals = totals[kept & ~_among(totals, ["member", "step"], pd.MultiIndex.from_frame(partial))]
    marks = _by_name(run, totals)
    left_out = {"cut_steps": cut_steps.index, "warm_up": warming}
    notes = [
        Message(f"compare.{reason}", steps=numbers_text(index.get_level_values(1)))
        for reason, index in left_out.items()
        if len(index)
    ]
    table = steps["duration"].astype(float).reset_index()
    table["role"] = np.asarray(role_names, object)[table["role"].to_numpy(int)]
    slowest = marks.groupby(["name", "step"], observed=True)[list(LAYERS)].max()
    return Side(path, run, diagnosis, table, totals.drop(columns="role"), marks, slowest, notes)


def warm_up_steps(times: Floats) -> int:
    """How many first steps stand far above all later ones."""
    for count in range(min(int(len(times) * _WARM_UP_SHARE), len(times) - FEWEST_STEPS), 0, -1):
        rest = times[count:]
        typical = np.median(rest)
        deviation = 1.4826 * np.median(np.abs(rest - typical))
        if times[:count].min() > rest.max() + max(_WARM_UP_EXCESS * typical, _WARM_UP_DEVIATIONS * deviation):
            return count
    return 0


def step_times(side: Side, roles: Collection[str]) -> pd.Series:
    """By step. Roles take turns, so their times add up, in the steps that all of them have."""
    steps = side.steps[side.steps["role"].isin(roles)]
    times: pd.Series = steps.groupby("step")["duration"].sum(min_count=len(roles)).dropna()
    return times


def token_rates(run: Run) -> Floats:
    """A value per logged step, whose mean is all real tokens over all time and whose spread gives its error.

    The mean of the steps' own rates would overrate short steps.
    """
    if run.training is None:
        return np.empty(0)
    rows = run.training.steps.dropna(subset=["real_tokens"])
    steps = rows.groupby("step").agg(
        tokens=("real_tokens", "sum"), duration=("duration", "max"), ranks=("rank", "size")
    )
    profiled = run.steps.groupby("step")["duration"].max()
    steps["duration"] = steps["duration"].fillna(profiled)
    steps = steps[(steps["duration"] > 0) & steps["ranks"].isin(steps["ranks"].mode().tail(1))]
    undisturbed = steps[~steps.index.isin(run.training.profiled_steps)]
    steps = undisturbed if len(undisturbed) > FEWEST_STEPS else steps
    steps = steps.iloc[warm_up_steps(steps["duration"].to_numpy(float)) :]
    if steps.empty:
        return np.empty(0)
    tokens, seconds = steps["tokens"].to_numpy(float), steps["duration"].to_numpy(float) / 1e9
    rate = tokens.sum() / seconds.sum()
    return np.asarray(rate + (tokens - rate * seconds) / seconds.mean(), float)


def _marked_time(run: Run, totals: pd.DataFrame) -> pd.Series:
    """The longest time that a rank spent in outermost markers, which stands in for an unknown step time."""
    rows = totals[run.markers["parent"].to_numpy()[totals["marker"].to_numpy(int)] < 0]
    elapsed = rows["device"].fillna(rows["framework"]).fillna(rows["cann"])
    by_member = elapsed.groupby([rows["role"], rows["step"], rows["member"]]).sum()
    every_step = totals.groupby(_KEY).size().index
    longest: pd.Series = by_member.groupby(_KEY).max().reindex(every_step)
    return longest.rename("marked")


def _by_name(run: Run, totals: pd.DataFrame) -> pd.DataFrame:
    codes, names = pd.factorize(run.markers["name"])
    layers = totals[list(LAYERS)]
    keys = [pd.Series(codes[totals["marker"].to_numpy(int)], totals.index, name="name")]
    keys += [totals["step"], totals["member"]]
    # A sum that lacks one of its parts would make the rank look fast.
    marks = layers.groupby(keys).sum().mask(layers.isna().groupby(keys).any()).reset_index()
    return marks.assign(name=pd.Categorical.from_codes(marks["name"].to_numpy(), pd.Index(names)))


def _among(table: pd.DataFrame, columns: list[str], keys: pd.Index) -> pd.Series:
    return pd.Series(pd.MultiIndex.from_frame(table[columns]).isin(keys), table.index, dtype=bool)
