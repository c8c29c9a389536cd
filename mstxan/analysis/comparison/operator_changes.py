"""Each operator's change, and whether it comes from the number of calls or from their length."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from mstxan.analysis.comparison.inference import FEWEST_STEPS, Contrast, judge
from mstxan.analysis.comparison.marker_changes import largest_change_first
from mstxan.analysis.step_times import in_judged_steps, judged_steps
from mstxan.analysis.time_shares import operator_times
from mstxan.model.breakdown import with_plain_texts
from mstxan.model.comparison import NOT_COMPARABLE, SIDES, UNTESTED, other_side, side_name
from mstxan.model.run import Run
from mstxan.model.table import Floats
from mstxan.text import Message

_KEY = ["role", "operator"]
_MINOR_SHARE = 0.25
"""Calls and their length are both named as the cause, unless one explains under this share of the change."""


def compare_operators(runs: Mapping[str, Run], min_effect: float) -> pd.DataFrame:
    """A row per role and operator, largest change first. Times and calls are per rank and judged step.

    role, operator, marker (where it changed most), verdict, reason, percent, low, high, change;
    base and new, and with those prefixes `_calls`, `_per_call`, `_slowest` (that rank's time) and `_kernels`;
    from_calls and from_call_time, which add up to `change`; and cause, which says the same in words.
    """
    by_launcher = _platforms_differ(runs)
    same_role = all(run.members["role"].nunique() == 1 for run in runs.values())
    keyed = {label: _keyed(run, by_launcher, same_role) for label, run in runs.items()}

    table = pd.concat([_means(keyed[label], label) for label in SIDES], axis=1).sort_index()
    table = table.join(_marker_of_largest_change(keyed))
    for label in SIDES:
        table[f"{label}_kernels"] = _kernel_names(runs[label], same_role) if by_launcher else None
    table = table.reset_index()
    table = table.assign(**_tested(table, keyed, min_effect))
    table = table.assign(**_one_sided(table, by_launcher))
    return largest_change_first(table.assign(**_causes(table, min_effect)))


def operator_notes(runs: Mapping[str, Run]) -> Iterator[Message]:
    without = [label for label, run in runs.items() if operator_times(run).empty]
    if len(without) == 1:
        yield Message("compare.operators.one_side", side=side_name(without[0]))
    elif not without and _platforms_differ(runs):
        yield Message("compare.operators.by_launcher")


def _platforms_differ(runs: Mapping[str, Run]) -> bool:
    return len({run.platform for run in runs.values() if not operator_times(run).empty}) > 1


def _keyed(run: Run, by_launcher: bool, same_role: bool) -> Run:
    """The run with its operators and roles under the names that they are matched by."""

    def rekeyed(rows: pd.DataFrame) -> pd.DataFrame:
        if by_launcher:
            rows = with_plain_texts(rows)
            launcher = rows["framework_operator"]
            rows = rows.assign(operator=launcher.where(launcher != "", rows["operator"]))
        return rows.assign(role="") if same_role and "role" in rows else rows

    saved = {name: rekeyed(rows) for name, rows in run.saved.items() if name == "operators"}
    members = run.members.assign(role="") if same_role else run.members
    return replace(run, members=members, operators=rekeyed(run.operators), saved=saved)


def _means(run: Run, label: str) -> pd.DataFrame:
    operators = operator_times(run, False).set_index(_KEY)
    operators = operators[operators["mean_calls"] > 0]
    columns = {
        label: operators["mean"],
        f"{label}_calls": operators["mean_calls"],
        f"{label}_per_call": operators["mean"] / operators["mean_calls"],
        f"{label}_slowest": operators["slowest"],
    }
    table = pd.DataFrame(columns, dtype=float)
    return table.assign(**{f"{label}_has_launcher": operators["framework_operator"] != ""})


def _marker_of_largest_change(runs: Mapping[str, Run]) -> pd.Series:
    base, new = (operator_times(runs[label]).groupby([*_KEY, "marker"])["mean"].sum() for label in SIDES)
    sizes = pd.DataFrame(
        {"change": new.sub(base, fill_value=0).abs().round(), "time": new.add(base, fill_value=0)}
    )
    largest = sizes.reset_index().sort_values(["change", "time"], kind="stable")
    return largest.drop_duplicates(_KEY, keep="last").set_index(_KEY)["marker"]


def _kernel_names(run: Run, same_role: bool) -> pd.Series:
    """By role and framework operator: the kernels that it launched, costliest first."""
    if "operators" in run.saved:
        rows = run.saved["operators"].rename(columns={"total": "time"})
    else:
        roles = run.members["role"].to_numpy(object)
        rows = with_plain_texts(run.operators).assign(role=roles[run.operators["member"].to_numpy(np.int64)])
    if same_role:
        rows = rows.assign(role="")
    times = rows.groupby(["role", "framework_operator", "operator"], as_index=False)[["time"]].sum()
    costliest = times.sort_values("time", ascending=False, kind="stable")
    names: pd.Series = costliest.groupby(["role", "framework_operator"])["operator"].agg(list)
    return names.rename_axis(_KEY)


def _samples(run: Run) -> dict[tuple[str, str], Floats]:
    """By role and operator: its mean time per rank in each judged step. A saved run has none."""
    rows = run.operators[in_judged_steps(run, run.operators)]
    role_of_row = run.members["role"].to_numpy(object)[rows["member"].to_numpy(np.int64)]
    judged = judged_steps(run)
    samples: dict[tuple[str, str], Floats] = {}
    for role, steps in judged[judged["member"].isin(run.operators["member"].unique())].groupby("role"):
        own = rows[role_of_row == role]
        ranks_in_step = steps.groupby("step").size()
        operator, names = pd.factorize(own["operator"])
        cell = operator * len(ranks_in_step) + ranks_in_step.index.get_indexer(pd.Index(own["step"]))
        sums = np.bincount(cell, own["time"].to_numpy(float), len(names) * len(ranks_in_step))
        means = sums.reshape(len(names), len(ranks_in_step)) / ranks_in_step.to_numpy(float)
        samples |= {(str(role), str(name)): times for name, times in zip(names, means, strict=True)}
    return samples


def _tested(table: pd.DataFrame, runs: Mapping[str, Run], min_effect: float) -> dict[str, pd.Series]:
    samples = [_samples(runs[label]) for label in SIDES]
    keys = list(zip(table["role"], table["operator"], strict=True))
    changes = judge([Contrast(*(side.get(key, np.empty(0)) for side in samples)) for key in keys], min_effect)

    saved = [label for label in SIDES if "operators" in runs[label].saved]
    why_untested = Message("compare.reason.few_steps", fewest=FEWEST_STEPS)
    if saved:
        why_untested = Message("compare.reason.saved_sums", side=side_name(saved[0]))
    return {
        "low": pd.Series([change.low for change in changes], dtype=float),
        "high": pd.Series([change.high for change in changes], dtype=float),
        "verdict": pd.Series([change.verdict for change in changes], dtype=object),
        "reason": pd.Series([why_untested if c.verdict == UNTESTED else None for c in changes], dtype=object),
    }


def _one_sided(table: pd.DataFrame, by_launcher: bool) -> dict[str, pd.Series]:
    """Verdicts and reasons, with those of the operators that only one run has."""
    verdict, reason = (
        table["verdict"].to_numpy(object, copy=True),
        table["reason"].to_numpy(object, copy=True),
    )
    for label, outcome in (("base", "removed"), ("new", "added")):
        other = other_side(label)
        is_alone = table[other].isna().to_numpy()
        verdict[is_alone], reason[is_alone] = outcome, None

        other_has_kernels = table["role"].isin(table["role"][table[other].notna()]).to_numpy(bool)
        other_has_launchers = bool(table[f"{other}_has_launcher"].eq(True).any())
        can_match = table[f"{label}_has_launcher"].eq(True) & other_has_launchers
        obstacles = {
            "no_launcher": is_alone & by_launcher & ~can_match.to_numpy(bool),
            "no_kernels": is_alone & ~other_has_kernels,
        }
        for key, rows in obstacles.items():
            verdict[rows] = NOT_COMPARABLE
            reason[rows] = Message(f"compare.reason.{key}", side=side_name(other))
    return {"verdict": pd.Series(verdict, dtype=object), "reason": pd.Series(reason, dtype=object)}


def _causes(table: pd.DataFrame, min_effect: float) -> dict[str, pd.Series]:
    is_comparable = table["verdict"] != NOT_COMPARABLE
    change = (table["new"].fillna(0) - table["base"].fillna(0)).where(is_comparable)
    percent = (100 * change / table["base"]).where(table["new"].notna())
    percent = percent.mask(table["new"] == table["base"], 0.0).replace([np.inf, -np.inf], np.nan)
    from_call_time = (table["new_per_call"] - table["base_per_call"]) * table["new_calls"]
    from_call_time = from_call_time.fillna(0).where(is_comparable)
    from_calls = change - from_call_time

    is_stated = table["verdict"].isin(["slower", "faster", UNTESTED]) & (percent.abs() >= min_effect)
    causes = pd.Series(list(map(_cause, from_calls, from_call_time)), dtype=object)
    return {
        "change": change,
        "percent": percent,
        "from_calls": from_calls,
        "from_call_time": from_call_time,
        "cause": causes.where(is_stated, ""),
    }


def _cause(from_calls: float, from_call_time: float) -> str:
    """Such as `more calls`, `slower calls` or `fewer and faster calls`."""
    least = _MINOR_SHARE * (abs(from_calls) + abs(from_call_time))
    words = []
    if abs(from_calls) >= least:
        words.append("more" if from_calls > 0 else "fewer")
    if abs(from_call_time) >= least:
        words.append("slower" if from_call_time > 0 else "faster")
    return f"{' and '.join(words)} calls"
