"""The few sentences that a report opens with."""

from __future__ import annotations

from collections.abc import Sequence

from mstxan.analysis.collectives import most_awaited_rank
from mstxan.analysis.findings.absent import absent_ranks
from mstxan.analysis.findings.limits import compared_steps, has_peers, has_work, quick_members
from mstxan.analysis.findings.thresholds import FEWEST_STEPS
from mstxan.analysis.findings.wording import in_role, ranks_text, which_ranks
from mstxan.analysis.findings.workload import Workload
from mstxan.model.diagnosis import Bottleneck, Finding
from mstxan.model.run import Run
from mstxan.text import Message, names_text, paragraph

_MOSTLY_LAST = 0.75
"""Of the waiting. Between two healthy ranks, each is last for about half."""


def verdict(
    run: Run,
    workloads: Sequence[Workload],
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
        stragglers = _latecomer(run, bottlenecks) or _none_found(workloads, bool(missing))
    sentences = [stragglers]
    if rivals:
        bottleneck = rivals[0].title
        leads = not findings or rivals[0].percent > (findings[0].cost_percent or 0)
        sentences = [bottleneck, stragglers] if leads else [stragglers, bottleneck]
    elif not findings:
        sentences.append(time_goes)
    if roles := roles_without_steps(run, workloads):
        sentences.append(Message("findings.verdict.roles", roles=names_text(roles)))
    if set(missing) - set(findings[0].ranks if findings else ()):
        sentences.append(Message("findings.verdict.missing", ranks=ranks_text(missing)))
    elif lacking := [
        rank for workload in workloads if not workload.follows_batches for rank in workload.judged.lacking
    ]:
        sentences.append(Message("findings.verdict.lacking", ranks=ranks_text(sorted(set(lacking)))))
    return paragraph(*sentences)


def roles_without_steps(run: Run, workloads: Sequence[Workload]) -> list[str]:
    """The roles that could not be judged although others could."""
    judged = {workload.judged.role for workload in workloads}
    return [role for role in run.members["role"].unique() if judged and role not in judged]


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
    latecomer = most_awaited_rank(run)
    if latecomer is None or latecomer.share <= _MOSTLY_LAST:
        return None
    return Message("findings.verdict.latecomer", rank=latecomer.rank, percent=100 * latecomer.share)


def _none_found(workloads: Sequence[Workload], has_missing_ranks: bool) -> Message:
    compared = [workload for workload in workloads if has_peers(workload) and has_work(workload)]
    if not compared:
        return Message("findings.verdict.unjudged")
    if all(compared_steps(workload) < FEWEST_STEPS for workload in compared):
        return Message("findings.verdict.tentative")
    for workload in compared:
        if (is_quick := quick_members(workload)).any():
            return Message("findings.verdict.quick", ranks=in_role(workload, which_ranks(workload, is_quick)))
    return Message("findings.verdict.partial" if has_missing_ranks else "findings.verdict.healthy")
