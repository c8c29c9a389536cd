"""The few sentences that a report opens with."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from mstxan.analysis.collectives import call_times
from mstxan.analysis.findings.absent import absent_ranks
from mstxan.analysis.findings.cause import ranks_text
from mstxan.analysis.findings.limits import has_peers, has_work
from mstxan.analysis.findings.thresholds import FEWEST_STEPS
from mstxan.analysis.findings.workload import Workload
from mstxan.model.diagnosis import Bottleneck, Finding
from mstxan.model.run import Run
from mstxan.text import Message

_MOSTLY_LAST = 0.75
"""Of the waiting. Between two healthy ranks, each is last for about half."""


def verdict(
    run: Run,
    loads: Sequence[Workload],
    findings: Sequence[Finding],
    bottlenecks: Sequence[Bottleneck],
    time_goes: Message,
    rough: bool,
) -> Message:
    """The costliest of findings and bottlenecks first, then the other, then what the verdict lacks."""
    explained = kinds_that_findings_explain(run, rough)
    rivals = [bottleneck for bottleneck in bottlenecks if not findings or bottleneck.kind not in explained]
    missing = absent_ranks(run)
    if findings:
        stragglers = _found(findings, rough)
    else:
        stragglers = _latecomer(run, bottlenecks) or _none_found(loads, bool(missing))
    sentences = [stragglers]
    if rivals:
        bottleneck = rivals[0].title
        leads = not findings or rivals[0].percent > (findings[0].cost_percent or 0)
        sentences = [bottleneck, stragglers] if leads else [stragglers, bottleneck]
    elif not findings:
        sentences.append(time_goes)
    if missing:
        sentences.append(Message("findings.verdict.missing", ranks=ranks_text(missing)))
    elif lacking := [rank for load in loads if not load.follows_batches for rank in load.judged.lacking]:
        sentences.append(Message("findings.verdict.lacking", ranks=ranks_text(sorted(set(lacking)))))
    return reduce(lambda first, second: Message("findings.sentences", first=first, second=second), sentences)


def kinds_that_findings_explain(run: Run, rough: bool) -> tuple[str, ...]:
    """Waiting for late peers, and communication too where waiting could not be split from it."""
    is_split = not rough and run.breakdown["waiting"].notna().any()
    return ("waiting",) if is_split else ("waiting", "communication")


def _found(findings: Sequence[Finding], rough: bool) -> Message:
    top = findings[0]
    cost = Message("findings.verdict.rough_cost" if rough else "findings.verdict.cost", cost=top.cost_percent)
    form = {1: "one", 2: "two"}.get(len(findings), "several")
    return Message(f"findings.verdict.{form}", title=top.title, cost=cost, more=len(findings) - 1)


def _latecomer(run: Run, bottlenecks: Sequence[Bottleneck]) -> Message | None:
    """The rank that much waiting is for, although no cause could be shown."""
    if not any(bottleneck.kind == "waiting" for bottleneck in bottlenecks):
        return None
    calls = call_times(run)
    waiting = calls[calls["last_rank"] >= 0].groupby("last_rank")["waiting"].sum()
    share = waiting.max() / max(calls["waiting"].sum(), 1)
    if not share > _MOSTLY_LAST:
        return None
    return Message(
        "findings.verdict.latecomer", rank=int(waiting.index[int(waiting.argmax())]), percent=100 * share
    )


def _none_found(loads: Sequence[Workload], has_missing_ranks: bool) -> Message:
    compared = [load for load in loads if has_peers(load) and has_work(load)]
    if not compared:
        return Message("findings.verdict.unjudged")
    if all(load.steps < FEWEST_STEPS for load in compared):
        return Message("findings.verdict.tentative")
    return Message("findings.verdict.partial" if has_missing_ranks else "findings.verdict.healthy")
