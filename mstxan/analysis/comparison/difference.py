"""Comparing two runs, with the step as the sample."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from mstxan.analysis.comparison.account import account_for
from mstxan.analysis.comparison.context import compare_findings, compare_settings, incomparable_settings
from mstxan.analysis.comparison.inference import FEWEST_STEPS, Contrast, decide_gate, judge
from mstxan.analysis.comparison.markers import compare_markers
from mstxan.analysis.comparison.steps import step_times, token_rates
from mstxan.model.comparison import SIDES, Change, Difference, Side, percent_text
from mstxan.text import Message, duration_text, names_text


def compare_sides(base: Side, new: Side, min_effect: float, fail_above: float | None) -> Difference:
    sides = dict(zip(SIDES, (base, new), strict=True))
    roles, unmatched = _matching_roles(base, new)
    samples = {label: step_times(side, roles[label]) for label, side in sides.items()}
    contrast = Contrast(*(sample.to_numpy(float) for sample in samples.values()))
    (step_time,) = judge([contrast], min_effect)
    counts = [side.steps["step"].nunique() for side in sides.values()]
    obstacle = _obstacle(sides, step_time, unmatched)

    rates = {label: token_rates(side.run) for label, side in sides.items()}
    logged = [label for label in SIDES if len(rates[label])]
    tokens = (
        judge([Contrast(*rates.values())], min_effect, more_is_faster=True)[0] if len(logged) == 2 else None
    )

    waiting = {*base.diagnosis.waiting, *new.diagnosis.waiting}
    markers = compare_markers(base, new, waiting, min_effect)
    return Difference(
        base=base,
        new=new,
        min_effect=min_effect,
        headline=_headline(step_time, tokens, min_effect),
        step_time=step_time,
        step_samples=samples,
        tokens=tokens,
        gate=None if fail_above is None else decide_gate(contrast, fail_above, obstacle),
        markers=markers,
        account=account_for(base, new, waiting, step_time),
        findings=compare_findings(base.diagnosis.findings, new.diagnosis.findings),
        settings=compare_settings(base, new),
        advice=list(_advice(step_time, obstacle, markers, _few_steps(*counts))),
        notes=list(_notes(sides, logged)),
        problems=[
            replace(problem, path=_path_from(side.path, problem.path))
            for side in sides.values()
            for problem in side.run.problems
        ],
    )


def _matching_roles(base: Side, new: Side) -> tuple[dict[str, set[str]], set[str]]:
    """The roles that make up each side's step time, and those that only one side has."""
    old, now = (set(side.run.members["role"]) for side in (base, new))
    if len(old) == len(now) == 1 or old.isdisjoint(now):
        return {"base": old, "new": now}, set() if len(old) == len(now) == 1 else old ^ now
    return dict.fromkeys(SIDES, old & now), old ^ now


def _obstacle(sides: dict[str, Side], step_time: Change, unmatched_roles: set[str]) -> Message | None:
    """Why the step times cannot settle anything, if they cannot."""
    for label, side in sides.items():
        if side.run.steps["duration"].isna().all():
            return Message("compare.no_step_time", side=_side_name(label))
    if few_steps := _few_steps(step_time.base_steps, step_time.new_steps):
        return few_steps
    if unmatched_roles:
        return Message("compare.roles_differ", roles=names_text(sorted(unmatched_roles - {""})))
    return None


def _few_steps(base: int, new: int) -> Message | None:
    message = Message("compare.few_steps", base=base, new=new, fewest=FEWEST_STEPS)
    return message if min(base, new) < FEWEST_STEPS else None


def _headline(step_time: Change, tokens: Change | None, min_effect: float) -> Message:
    if math.isnan(step_time.percent):
        steps = Message("compare.step.unknown")
    else:
        times = {"base": duration_text(step_time.base), "new": duration_text(step_time.new)}
        figures = _figures(step_time, Message("compare.step.values", **times, speedup=step_time.speedup))
        steps = Message(f"compare.step.{step_time.verdict}", figures=figures, effect=min_effect)
    if tokens is None or math.isnan(tokens.percent):
        return steps
    figures = _figures(tokens, Message("compare.tokens.values", base=tokens.base, new=tokens.new))
    rate = Message(f"compare.tokens.{tokens.verdict}", figures=figures, effect=min_effect)
    return Message("compare.both", steps=steps, tokens=rate)


def _figures(change: Change, values: Message) -> Message:
    shown = {key: percent_text(getattr(change, key)) for key in ("percent", "low", "high")}
    return Message("compare.figures" if shown["low"] else "compare.figures_bare", **shown, values=values)


def _advice(
    step_time: Change, obstacle: Message | None, markers: pd.DataFrame, few_steps: Message | None
) -> Iterator[Message]:
    if obstacle:
        yield obstacle
    elif step_time.verdict == "inconclusive":
        yield Message("compare.noisy_steps")
    if few_steps and not (obstacle and obstacle.key == few_steps.key):
        yield few_steps
    open_rows = markers[markers["verdict"] == "inconclusive"]
    steps = open_rows[["base_steps", "new_steps"]]
    one_sided = (steps.min(axis=1) == 0) & (steps.max(axis=1) > 0)
    reasons = {"one_sided": one_sided}
    if not few_steps:
        reasons["rare_markers"] = ~one_sided & (steps.min(axis=1) < FEWEST_STEPS)
    for reason, rows in reasons.items():
        if rows.any():
            yield Message(
                f"compare.{reason}", names=names_text(open_rows["name"][rows], 6), fewest=FEWEST_STEPS
            )


def _notes(sides: dict[str, Side], logged_tokens: list[str]) -> Iterator[Message]:
    ranks = {label: side.run.members["rank"].nunique() for label, side in sides.items()}
    if ranks["base"] != ranks["new"]:
        yield Message("compare.ranks_differ", **ranks)
    if keys := incomparable_settings(sides["base"].run, sides["new"].run):
        yield Message("settings.not_comparable", keys=names_text(keys))
    if len(logged_tokens) == 1:
        yield Message("compare.tokens_one_side", side=_side_name(logged_tokens[0]))
    notes = {label: list(_side_notes(side, len(logged_tokens) == 2)) for label, side in sides.items()}
    for note in dict.fromkeys(notes["base"] + notes["new"]):
        labels = [label for label in SIDES if note in notes[label]]
        yield Message("compare.side_note", side=_side_name("_and_".join(labels)), text=note)


def _side_notes(side: Side, tokens_compared: bool) -> Iterator[Message]:
    yield from side.notes + side.run.notes
    if side.run.training and tokens_compared:
        counted = side.run.training.steps.dropna(subset=["real_tokens"])["rank"]
        ranks = side.run.members["rank"].nunique()
        if counted.min() >= 0 and counted.nunique() < ranks:
            yield Message("compare.tokens_partial", logged=counted.nunique(), ranks=ranks)
    if not side.run.settings:
        yield Message("compare.no_settings")


def _side_name(label: str) -> Message:
    return Message(f"compare.{label}")


def _path_from(side: str, path: str) -> str:
    """A problem's path with its side's in front. A side that is one file is its own problem's path."""
    return side if Path(side).name == path else str(Path(side, path))
