"""Where a change in step time comes from: which part of the step, and which marker.

The slowest ranks' times would not add up, as one rank's extra work is also the others' extra waiting. So each
step is followed on whichever rank holds the job up.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from mstxan.analysis.comparison.footing import has_only_totals
from mstxan.analysis.comparison.marker_changes import measured_layers
from mstxan.analysis.comparison.on_busiest import busiest_times
from mstxan.analysis.comparison.on_path import path_times, role_path
from mstxan.model.comparison import ACCOUNT_PARTS, SIDES, Account, JobChange, Side, side_name
from mstxan.model.run import COMMUNICATION, Run
from mstxan.text import Message

_ELAPSED = ("device", "framework", "cann")
"""The layers in the order in which they best tell how long a span took."""


def account_for(
    sides: Mapping[str, Side], job: JobChange, waiting: Collection[str], incomparable: Collection[str]
) -> Account:
    adds_up = not math.isnan(job.step_time.base + job.step_time.new)
    roles = {label: job.steps[label].columns.tolist() for label in SIDES}
    times = _on_paths(sides, roles)
    method = "critical_path" if times else "busiest_rank"
    times = times or _on_busiest_ranks(sides, roles, waiting)

    # Summary tables list no markers, but they do time their collectives.
    in_both = set(sides["base"].run.markers["name"]) & set(sides["new"].run.markers["name"])
    left_out = set(incomparable) - (collective_names(sides) & in_both)
    tables = {}
    for label, side in sides.items():
        step_times = job.steps[label].mean() if adds_up else pd.Series(np.nan, roles[label])
        tables[label] = step_account(side.run, times[label], step_times.tolist(), left_out)
    tables, notes = _with_shared_parts(sides, tables)
    return Account(method, _by_part(tables), _by_marker(sides, tables, waiting), adds_up, notes)


def step_account(
    run: Run, by_role: list[pd.DataFrame], step_times: list[float], left_out: Collection[str] = ()
) -> pd.DataFrame:
    """Roles' times by marker, as one table by name that adds up to their step times where those are known."""
    names = _shown_names(run, left_out)
    named = [times.groupby(names[times.index.to_numpy(np.int64)]).sum() for times in by_role]
    fitted = [_fitted(times, step_time) for times, step_time in zip(named, step_times, strict=True)]
    return pd.concat(fitted).groupby(level=0).sum().astype(float)


def _on_paths(
    sides: Mapping[str, Side], roles: Mapping[str, list[str]]
) -> dict[str, list[pd.DataFrame]] | None:
    """None unless every role of both runs has a critical path."""
    times: dict[str, list[pd.DataFrame]] = {label: [] for label in sides}
    for label, side in sides.items():
        for role in roles[label]:
            path = None if has_only_totals(side.run) else role_path(side, role)
            if path is None:
                return None
            times[label].append(path_times(side, role, path))
    return times


def _on_busiest_ranks(
    sides: Mapping[str, Side], roles: Mapping[str, list[str]], waiting: Collection[str]
) -> dict[str, list[pd.DataFrame]]:
    if len(roles["base"]) != len(roles["new"]):
        return {
            label: [busiest_times([(side, role)], waiting)[0] for role in roles[label]]
            for label, side in sides.items()
        }
    pairs = [
        busiest_times([(sides["base"], old), (sides["new"], now)], waiting)
        for old, now in zip(roles["base"], roles["new"], strict=True)
    ]
    return {label: [pair[place] for pair in pairs] for place, label in enumerate(SIDES)}


def _shown_names(run: Run, left_out: Collection[str]) -> np.ndarray:
    """By marker, with NO_MARKER last. The time of a marker that is not shown goes to the one around it."""
    markers = run.markers
    is_shown = ~markers["name"].isin(list(left_out)) & markers.get("shown", True)
    names: list[str] = []
    for name, parent, shown in zip(markers["name"], markers["parent"], is_shown, strict=True):
        names.append(name if shown else names[parent] if parent >= 0 else "")
    return np.array([*names, ""], object)


def _fitted(times: pd.DataFrame, step_time: float) -> pd.DataFrame:
    """Waiting is whatever the load leaves of the step. A load that exceeds the step is shrunk to fit."""
    if math.isnan(step_time):
        return times.drop("", errors="ignore")
    waited = times["waiting"].sum()
    load = times.to_numpy().sum() - waited
    if load > step_time:
        shrunk: pd.DataFrame = times.assign(waiting=0.0) * step_time / load
        return shrunk
    if load + waited > step_time:
        return times.assign(waiting=times["waiting"] * (step_time - load) / waited)
    unplaced = pd.DataFrame({"waiting": step_time - load - waited}, index=pd.Index([""], dtype=object))
    return times.add(unplaced, fill_value=0).fillna(0)[list(ACCOUNT_PARTS)]


def _with_shared_parts(
    sides: Mapping[str, Side], tables: dict[str, pd.DataFrame]
) -> tuple[dict[str, pd.DataFrame], list[Message]]:
    """A part that only one run measures goes into `other` in both."""
    notes = []
    for part, folded in (("compute", ["compute", "idle"]), ("communication", ["communication"])):
        blind = [label for label, side in sides.items() if side.run.breakdown[part].isna().all()]
        if len(blind) == 1:
            tables = {label: with_folded_parts(table, folded) for label, table in tables.items()}
            notes.append(Message(f"compare.account.no_{part}", side=side_name(blind[0])))
    return tables, notes


def with_folded_parts(table: pd.DataFrame, parts: list[str]) -> pd.DataFrame:
    return table.assign(other=table[["other", *parts]].sum(axis=1), **dict.fromkeys(parts, 0.0))


def _by_part(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    sums = pd.DataFrame({label: table.sum() for label, table in tables.items()})
    return _with_change(sums.rename_axis("part").reset_index())


def _by_marker(
    sides: Mapping[str, Side], tables: Mapping[str, pd.DataFrame], waiting: Collection[str]
) -> pd.DataFrame:
    base, new = (table.fillna(0) for table in tables["base"].align(tables["new"]))
    names = base.index.tolist()
    layers = [measured_layers(side.run) for side in sides.values()]
    waits = set(waiting) | collective_names(sides)
    largest_part = (new - base).abs().to_numpy().argmax(axis=1)
    columns = {
        "name": names,
        "layer": [_best_layer(name, layers) for name in names],
        "kind": ["rest" if not name else "waiting" if name in waits else "work" for name in names],
        "part": base.columns.to_numpy(object)[largest_part],
    }
    table = pd.DataFrame(columns, dtype=object)
    return _with_change(table.assign(base=base.sum(axis=1).to_numpy(), new=new.sum(axis=1).to_numpy()))


def collective_names(sides: Mapping[str, Side]) -> set[str]:
    markers = pd.concat([side.run.markers[["name", "domain"]] for side in sides.values()])
    return set(markers["name"][markers["domain"] == COMMUNICATION])


def _best_layer(name: str, layers: list[dict[str, list[str]]]) -> str:
    """Where to look at the marker in `Difference.markers`; "" if it is not listed there."""
    measured = [side[name] for side in layers if name in side]
    shared = [layer for layer in _ELAPSED if measured and all(layer in side for side in measured)]
    return shared[0] if shared else ""


def _with_change(table: pd.DataFrame) -> pd.DataFrame:
    # Under a nanosecond is what arithmetic leaves of nothing.
    table = table[(table["base"] >= 1) | (table["new"] >= 1)]
    table = table.assign(change=(table["new"] - table["base"]).round() + 0.0)
    return table.sort_values("change", key=lambda change: -change.abs(), kind="stable", ignore_index=True)
