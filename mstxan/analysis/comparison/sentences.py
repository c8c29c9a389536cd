"""What a comparison says: its headline, what is still open, and its notes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from mstxan.analysis.comparison.inference import FEWEST_STEPS
from mstxan.analysis.comparison.jobs import few_steps, obstacle
from mstxan.analysis.comparison.marker_changes import ONE_SIDED
from mstxan.analysis.comparison.names import has_vendor_names
from mstxan.analysis.training import training_figures
from mstxan.model.comparison import (
    NOT_COMPARABLE,
    SIDES,
    UNTESTED,
    Change,
    JobChange,
    Side,
    percent_text,
    side_name,
)
from mstxan.text import Message, duration_text, names_text

_MOST_NAMES = 6
_ROUNDING = 1e-6
"""The share by which saving a step time may change it."""
_VARIANCE_LEFT_BY_SPIKE = 0.1
"""If less is left without the longest step, that one step is why the interval is wide."""


def headline(jobs: list[JobChange], tokens: Change | None, min_effect: float) -> Message:
    steps = job_sentence(jobs[0], min_effect, named=len(jobs) > 1)
    if tokens is None or math.isnan(tokens.percent):
        return steps
    figures = _figures(tokens, Message("compare.tokens.values", base=tokens.base, new=tokens.new))
    rate = Message(f"compare.tokens.{tokens.verdict}", figures=figures, effect=min_effect)
    return Message("compare.both", steps=steps, tokens=rate)


def job_sentence(job: JobChange, min_effect: float, named: bool) -> Message:
    change = job.step_time
    sentence = Message("compare.step.unknown")
    if change.verdict == "inconclusive" and _is_one_recording(job):
        sentence = Message("compare.step.identical", time=duration_text(change.base))
    elif not math.isnan(change.percent):
        times = {"base": duration_text(change.base), "new": duration_text(change.new)}
        figures = _figures(change, Message("compare.step.values", **times, speedup=change.speedup))
        sentence = Message(f"compare.step.{change.verdict}", figures=figures, effect=min_effect)
    return Message("compare.side_note", side=names_text(job.roles), text=sentence) if named else sentence


def advice(
    sides: Mapping[str, Side], job: JobChange, markers: pd.DataFrame, min_effect: float
) -> Iterator[Message]:
    step_time = job.step_time
    blocked_by = obstacle(sides["base"], sides["new"], (step_time.base_steps, step_time.new_steps))
    if blocked_by:
        yield blocked_by
    elif step_time.verdict == "inconclusive":
        yield _why_inconclusive(job, min_effect)

    too_few = few_steps(*(side.steps["step"].nunique() for side in sides.values()))
    if too_few and not (blocked_by and blocked_by.key == too_few.key):
        yield too_few
    rare = markers["name"][markers["verdict"] == UNTESTED]
    if len(rare) and not too_few:
        yield Message("compare.rare_markers", names=names_text(rare, _MOST_NAMES), fewest=FEWEST_STEPS)

    incomparable = markers[markers["verdict"] == NOT_COMPARABLE]
    names_by_reason: dict[Message, list[str]] = {}
    one_sided = []
    for name, reason in zip(incomparable["name"], incomparable["reason"], strict=True):
        if reason.key == ONE_SIDED:
            one_sided.append(name)
        else:
            names_by_reason.setdefault(reason, []).append(name)
    if one_sided:
        yield Message("compare.not_comparable_layers", names=names_text(one_sided, _MOST_NAMES))
    for reason, names in names_by_reason.items():
        yield Message("compare.not_comparable", names=names_text(names, _MOST_NAMES), reason=reason)


def _is_one_recording(job: JobChange) -> bool:
    base, new = (job.sample(label).to_numpy(float) for label in SIDES)
    return len(base) == len(new) and np.allclose(base, new, rtol=_ROUNDING)


def _why_inconclusive(job: JobChange, min_effect: float) -> Message:
    if _is_one_recording(job):
        return Message("compare.one_recording")
    if job.step_time.low > 0 or job.step_time.high < 0:
        return Message("compare.near_effect", effect=min_effect)
    samples = {label: job.sample(label) for label in SIDES}
    variance = sum(sample.var() for sample in samples.values())
    for label, sample in samples.items():
        longest = sample.idxmax()
        others = {**samples, label: sample.drop(longest)}
        if sum(times.var() for times in others.values()) < _VARIANCE_LEFT_BY_SPIKE * variance:
            without = percent_text(100 * (others["new"].mean() / others["base"].mean() - 1))
            time = duration_text(sample.max())
            return Message(
                "compare.one_long_step", step=longest, side=side_name(label), time=time, without=without
            )
    return Message("compare.wide_interval", effect=min_effect)


def notes(sides: Mapping[str, Side], logged_tokens: list[str]) -> Iterator[Message]:
    ranks = {label: side.run.members["rank"].nunique() for label, side in sides.items()}
    if ranks["base"] != ranks["new"]:
        yield Message("compare.ranks_differ", **ranks)
    if len(logged_tokens) == 1:
        yield Message("compare.tokens_one_side", side=side_name(logged_tokens[0]))

    names_were_matched = sum(has_vendor_names(side.run) for side in sides.values()) == 1
    by_side = {
        label: list(_side_notes(side, len(logged_tokens) == len(SIDES), names_were_matched))
        for label, side in sides.items()
    }
    for note in dict.fromkeys(by_side["base"] + by_side["new"]):
        labels = "_and_".join(label for label in SIDES if note in by_side[label])
        yield Message("compare.side_note", side=Message(f"compare.{labels}"), text=note)


def _side_notes(side: Side, tokens_compared: bool, names_were_matched: bool) -> Iterator[Message]:
    for note in side.notes + side.run.notes:
        is_outdated = names_were_matched and note.key == "sheet.vendor_names"
        yield Message("compare.vendor_names") if is_outdated else note
    if side.run.training and tokens_compared:
        logged = training_figures(side.run.training).token_ranks
        ranks = side.run.members["rank"].nunique()
        if 0 < logged < ranks:
            yield Message("compare.tokens_partial", logged=logged, ranks=ranks)


def _figures(change: Change, values: Message) -> Message:
    shown = {key: percent_text(getattr(change, key)) for key in ("percent", "low", "high")}
    return Message("compare.figures" if shown["low"] else "compare.figures_bare", **shown, values=values)
