"""The parts of the step that are large on all ranks taken together, and what to do about each."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from mstxan.analysis.collectives import call_times, most_awaited_rank
from mstxan.analysis.marker_times import marker_times
from mstxan.analysis.phase_times import runs_by_phase
from mstxan.analysis.step_times import judged_steps
from mstxan.analysis.time_shares import (
    basis_of,
    breakdown_percent,
    idle_times,
    launch_wait,
    mean_parts,
    operator_times,
    work_and_wait,
)
from mstxan.model.breakdown import PARTS, Basis, HostActivity
from mstxan.model.diagnosis import Bottleneck
from mstxan.model.run import Run
from mstxan.text import Message, duration_text, paragraph

LEAST_PERCENT = 10
"""Removing a smaller part altogether would hardly be noticed."""
_LEAST_MENTIONED_PERCENT = 1
_LISTED_ACTIVITY_SHARE = 0.05
_ADVISED_ACTIVITY_SHARE = 0.15
_MOST_NAMED = 3
_LONGEST_NAME = 80
_HOST_BURDENS = ("with_stack", "profile_memory", "with_modules")
"""Profiler options that do work on the host for every operator."""


def find_bottlenecks(
    run: Run, bubble_percent: float | None = None, waiting: Collection[str] = ()
) -> list[Bottleneck]:
    """Largest first.

    `bubble_percent` is taken out of the waiting, and out of the communication if that could not be split.
    `waiting` names the markers that stand for communication in a capture without collectives.
    """
    if by_phase := runs_by_phase(run):
        in_phases = [
            replace(found, role=role, title=Message("serving.in_phase", role=role, sentence=found.title))
            for role, own in by_phase.items()
            for found in find_bottlenecks(own, bubble_percent, waiting)
        ]
        return sorted(in_phases, key=lambda bottleneck: -bottleneck.percent)
    steps = work_and_wait(run, waiting)
    steps = steps[steps["judged"]]
    means = mean_parts(steps).fillna(0)
    step = means["duration"]
    if not step > 0:
        return []
    exposed = steps["wait"].mean()
    bubble = min(step * (bubble_percent or 0) / 100, exposed)
    for_peers = max(means["waiting"] - bubble, 0)
    explainer = _Explainer(run, steps, waiting)
    times = {
        "input": (means["input"], explainer.input),
        "host": (means["idle"], explainer.host),
        "communication": (exposed - bubble - for_peers, explainer.communication),
        "waiting": (for_peers, explainer.waiting),
        "bubble": (bubble, explainer.bubble),
    }
    found = [
        Bottleneck(kind, float(100 * time / step), *explain(time))
        for kind, (time, explain) in times.items()
        if 100 * time / step >= LEAST_PERCENT
    ]
    return sorted(found, key=lambda bottleneck: -bottleneck.percent)


def where_the_time_goes(run: Run, waiting: Collection[str] = ()) -> Message:
    """One sentence with the parts of the step, largest first."""
    if by_phase := runs_by_phase(run):
        sentences = [
            Message("serving.in_phase", role=role, sentence=where_the_time_goes(own, waiting))
            for role, own in list(by_phase.items())[:_MOST_NAMED]
        ]
        return paragraph(*sentences)
    percents = breakdown_percent(run)
    shares = {part: percents[part] or 0 for part in PARTS}
    if not sum(shares.values()):
        return Message("breakdown.split.unknown")
    if waiting:
        steps = work_and_wait(run, waiting)
        steps = steps[steps["judged"]]
        shares["marked_wait"] = 100 * steps["marked_wait"].mean() / mean_parts(steps)["duration"]
        shares["other"] -= shares["marked_wait"]
    largest_first = sorted(shares, key=lambda part: -shares[part])
    parts = [
        Message(f"breakdown.split.{part}", percent=shares[part])
        for part in largest_first
        if shares[part] >= _LEAST_MENTIONED_PERCENT
    ]
    if largest_first[0] == "other" and (markers := _costliest_work(run, waiting)):
        return Message("breakdown.split.with_markers", parts=listed(parts), markers=markers)
    operators = operator_times(run, False)
    if largest_first[0] == "compute" and len(operators):
        top = operators.iloc[0]
        operator = Message("breakdown.share", name=_short(top["operator"]), percent=100 * top["share"])
        return Message("breakdown.split.with_operator", parts=listed(parts), operator=operator)
    return Message("breakdown.split", parts=listed(parts))


def profiler_burden(run: Run) -> Message | None:
    """A warning, if the profiler's own settings make the host look slower than it is."""
    switched_on = [
        setting.key
        for setting in run.settings
        if setting.section == "profiler"
        and setting.key in _HOST_BURDENS
        and {"true", "1"} & {value.lower() for value in setting.values}
    ]
    return Message("breakdown.profiler_burden", options=", ".join(switched_on)) if switched_on else None


def listed(items: Sequence[Message]) -> Message:
    return reduce(lambda first, second: Message("breakdown.list", first=first, second=second), items)


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"


def _named_times(times: pd.Series) -> Message | None:
    """The costliest few of some times by name: `a (3 ms), b (1 ms)`."""
    times = times[times.index != ""].groupby(level=0).sum()
    top = times[times > times.sum() * _LEAST_MENTIONED_PERCENT / 100].nlargest(_MOST_NAMED)
    items = [
        Message("breakdown.time", name=_short(str(name)), time=duration_text(time))
        for name, time in top.items()
    ]
    return listed(items) if items else None


def _costliest_work(run: Run, waiting: Collection[str]) -> Message | None:
    markers = marker_times(run, waiting)
    markers = markers[~markers["name"].isin(list(waiting))]
    shares = (markers["share"] * markers["self_other"] / markers["total"]).groupby(markers["name"]).sum()
    items = [
        Message("breakdown.share", name=_short(str(name)), percent=100 * share)
        if name
        else Message("breakdown.share.unmarked", percent=100 * share)
        for name, share in shares[100 * shares >= LEAST_PERCENT].nlargest(2).items()
    ]
    return listed(items) if items else None


_Explanation = tuple[Message, Message, Message]
"""A title, the evidence and the advice."""


class _Explainer:
    def __init__(self, run: Run, steps: pd.DataFrame, waiting: Collection[str]) -> None:
        self._run = run
        self._steps = steps
        self._waiting = waiting
        self._means = mean_parts(steps)

    def input(self, time: float) -> _Explanation:
        by_name = self._self_times("input")
        places = _named_times(by_name)
        evidence = paragraph(
            self._say("input.evidence", time),
            places and Message("bottlenecks.where", places=places),
            self._spread("input"),
        )
        in_process = by_name.index.str.contains("_SingleProcessDataLoaderIter") & (by_name > 0)
        advice = paragraph(
            Message("bottlenecks.input.no_workers" if in_process.any() else "bottlenecks.input.workers"),
            Message("bottlenecks.input.advice"),
        )
        return self._say("input", time), evidence, advice

    def host(self, time: float) -> _Explanation:
        run = self._run
        idle = idle_times(run)
        by_activity = idle.groupby("activity")["time"].sum().sort_values(ascending=False)
        activities = [
            Message("breakdown.time", name=activity_name(code), time=duration_text(spent))
            for code, spent in zip(by_activity.index, by_activity, strict=True)
            if spent >= _LISTED_ACTIVITY_SHARE * time
        ]
        wait = launch_wait(run)
        evidence = paragraph(
            self._say("host.evidence", time),
            Message("bottlenecks.host.activities", activities=listed(activities)) if activities else None,
            _costliest_calls(idle),
            None if wait is None else Message("bottlenecks.host.launch_wait", time=duration_text(wait)),
            profiler_burden(run),
        )
        # Python between operators and the operators' own launching have one remedy.
        causes = by_activity.rename({HostActivity.PYTHON: HostActivity.LAUNCHING}).groupby(level=0).sum()
        notable = causes[causes >= _ADVISED_ACTIVITY_SHARE * time].nlargest(2).index
        main_causes = [HostActivity(code) for code in notable] or [HostActivity.LAUNCHING]
        advice = [_host_advice(cause, run.platform) for cause in main_causes]
        on_device = main_causes[0] in (HostActivity.QUEUED, HostActivity.COPYING)
        if profiler_burden(run) and not on_device:
            advice.insert(0, Message("bottlenecks.host.capture_again"))
        return self._say("host.on_device" if on_device else "host", time), evidence, paragraph(*advice)

    def communication(self, time: float) -> _Explanation:
        steps, overlapped = self._steps, self._means["overlapped"]
        unsplit = steps["wait"].sum() - steps.loc[steps["waiting"].notna(), "communication"].sum()
        is_split = unsplit < steps["wait"].sum() / 2
        places = _named_times(self._transfer_times() if is_split else self._exposed_times())
        # Without kernels, a marker on a device does not show whether it computes beside a call.
        may_be_hidden = basis_of(self._run) is Basis.COLLECTIVES and self._run.platform != "cpu"
        hidden = Message("bottlenecks.communication.hidden", time=duration_text(overlapped))
        if not is_split:
            title, finding, first_step = "communication.or_waiting", "unsplit", "split_it"
        elif self._run.size_is_assumed:
            title, finding, first_step = "communication.or_absent", "size_unknown", "add_ranks"
        else:
            title, finding, first_step = "communication", "transfer", ""
        evidence = paragraph(
            self._say(f"communication.{finding}", time),
            places and Message("bottlenecks.where", places=places),
            hidden if overlapped > 0 else None,
            Message("bottlenecks.communication.upper_bound") if may_be_hidden else None,
        )
        advice = paragraph(
            Message("bottlenecks.communication.capture_kernels") if may_be_hidden else None,
            Message(f"bottlenecks.communication.{first_step}") if first_step else None,
            Message("bottlenecks.communication.advice"),
            Message(f"bottlenecks.communication.{self._run.platform}"),
        )
        return self._say("communication.at_most" if may_be_hidden else title, time), evidence, advice

    def waiting(self, time: float) -> _Explanation:
        run = self._run
        calls = call_times(run)
        calls = calls[calls["waiting"] > 0]
        places = _named_times(self._by_marker(calls, "waiting"))
        whole = self._means["waiting"]
        latecomer, advice = None, Message("bottlenecks.waiting.advice")
        if awaited := most_awaited_rank(run):
            rank, percent = awaited.rank, 100 * awaited.share
            latecomer = Message("bottlenecks.waiting.latecomer", rank=rank, percent=percent)
            if percent > 50 and rank not in set(run.members["rank"]):
                advice = Message("bottlenecks.waiting.absent", rank=rank)
            elif percent > 50 and run.members["rank"].nunique() > 2:
                advice = Message("bottlenecks.waiting.one_rank", rank=rank)
        # `time` leaves the bubble out, but the calls' own waiting cannot.
        has_bubble = not np.isclose(whole, time)
        where = "bottlenecks.waiting.where_with_bubble" if has_bubble else "bottlenecks.where"
        evidence = paragraph(
            self._say("waiting.beyond_bubble" if has_bubble else "waiting.evidence", time),
            places and Message(where, places=places),
            latecomer,
        )
        return self._say("waiting", time), evidence, advice

    def bubble(self, time: float) -> _Explanation:
        return (
            self._say("bubble", time),
            self._say("bubble.evidence", time),
            Message("bottlenecks.bubble.advice"),
        )

    def _say(self, key: str, time: float) -> Message:
        step = self._means["duration"]
        return Message(
            f"bottlenecks.{key}",
            percent=100 * time / step,
            time=duration_text(time),
            step=duration_text(step),
        )

    def _self_times(self, part: str) -> pd.Series:
        markers = marker_times(self._run, self._waiting)
        return pd.Series(
            markers[f"self_{part}"].fillna(0).to_numpy(), pd.Index(markers["name"], dtype=object)
        )

    def _exposed_times(self) -> pd.Series:
        other = self._self_times("other")
        return self._self_times("communication") + other.where(other.index.isin(list(self._waiting)), 0)

    def _transfer_times(self) -> pd.Series:
        return self._by_marker(call_times(self._run), "moving")

    def _by_marker(self, calls: pd.DataFrame, column: str) -> pd.Series:
        return pd.Series(calls[column].to_numpy() / len(self._steps), pd.Index(calls["name"], dtype=object))

    def _spread(self, part: str) -> Message | None:
        """The ranks with the least and the most of a part."""
        means = judged_steps(self._run).groupby("member")[part].mean().dropna()
        if len(means) < 2:
            return None
        ranks = self._run.members["rank"].to_numpy()[means.index]
        return Message(
            "bottlenecks.spread",
            least=duration_text(means.min()),
            least_rank=ranks[means.argmin()],
            most=duration_text(means.max()),
            most_rank=ranks[means.argmax()],
        )


def activity_name(activity: int) -> Message:
    return Message(f"breakdown.activity.{HostActivity(activity).name.lower()}")


def _costliest_calls(idle: pd.DataFrame) -> Message | None:
    calls = idle[idle["call"] != ""].head(_MOST_NAMED)
    items = []
    for name, time, host_time in calls[["call", "time", "host_time"]].itertuples(index=False):
        values = {"name": _short(name), "time": duration_text(time)}
        if host_time > time and duration_text(host_time) != values["time"]:
            items.append(Message("bottlenecks.host.call", host_time=duration_text(host_time), **values))
        else:
            items.append(Message("breakdown.time", **values))
    return Message("bottlenecks.host.calls", calls=listed(items)) if items else None


def _host_advice(cause: HostActivity, platform: str) -> Message:
    key = f"bottlenecks.host.{cause.name.lower()}"
    if cause in (HostActivity.LAUNCHING, HostActivity.COMPILING):
        key += ".ascend" if platform == "ascend" else ".gpu"
    return Message(key)
