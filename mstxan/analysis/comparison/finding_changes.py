"""Which findings came, went or stayed, and which one run could not have shown."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mstxan.analysis.comparison.inference import FEWEST_STEPS
from mstxan.model.comparison import NOT_COMPARABLE, FindingChange, Side, other_side, side_name
from mstxan.model.diagnosis import Finding
from mstxan.text import Message, numbers_text

STATUSES = ("came", "went", "stayed", NOT_COMPARABLE)
_MOVING_KINDS = ("data_imbalance", "gc_pause", "step_change")
"""These strike other ranks in every step, or all alike."""
_KINDS_OVER_STEPS = (*_MOVING_KINDS, "stall")
"""These show only in how steps differ."""
_SLOW_RANK_KINDS = ("slow_rank", "slow_device", "slow_host")

IsBorneOut = Callable[[Finding, str], bool]
"""Whether the measured times confirm that a finding `came` or `went`."""


@dataclass(frozen=True)
class Verdict:
    """A run's findings, and what it had to go on."""

    findings: list[Finding]
    ranks: dict[str, set[int]]
    """By role."""
    steps: int
    replayed: bool
    from_captures: bool

    @classmethod
    def of(cls, side: Side) -> Verdict:
        run, diagnosis = side.run, side.diagnosis
        ranks = {str(role): set(rows["rank"].tolist()) for role, rows in run.members.groupby("role")}
        # An output folder has no segments, but may have kept the findings of a replay.
        replayed = diagnosis.replay_error_percent is not None
        from_captures = replayed or not run.segments.empty
        return cls(diagnosis.findings, ranks, side.steps["step"].nunique(), replayed, from_captures)


def compare_findings(base: Verdict, new: Verdict, is_borne_out: IsBorneOut) -> list[FindingChange]:
    changes = list(_changes({"base": base, "new": new}, is_borne_out))
    return sorted(changes, key=lambda change: STATUSES.index(change.status))


def _changes(verdicts: dict[str, Verdict], is_borne_out: IsBorneOut) -> Iterator[FindingChange]:
    one_role = all(len(verdict.ranks) == 1 for verdict in verdicts.values())
    for label, status in (("new", "came"), ("base", "went")):
        own, other = verdicts[label], verdicts[other_side(label)]
        for finding in own.findings:
            rivals = [rival for rival in other.findings if one_role or rival.role == finding.role]
            if any(_alike(finding, rival) for rival in rivals):
                if label == "new":
                    yield FindingChange("stayed", finding)
                continue
            ranks = next(iter(other.ranks.values())) if one_role else other.ranks.get(finding.role, set())
            key = _why_unseen(finding, ranks, other.steps)
            same_evidence = (own.replayed, own.from_captures) == (other.replayed, other.from_captures)
            if not key and not same_evidence and not is_borne_out(finding, status):
                key = "evidence"
            if not key:
                yield FindingChange(status, finding)
                continue
            names = {"own": side_name(label), "side": side_name(other_side(label))}
            reason = Message(f"compare.unseen.{key}", ranks=numbers_text(finding.ranks), **names)
            yield FindingChange(NOT_COMPARABLE, finding, reason)


def _why_unseen(finding: Finding, ranks: set[int], steps: int) -> str | None:
    """Why a run with these ranks of the finding's role, and this many steps, could not have shown it."""
    if not ranks:
        return "role"
    # A late peer is absent from its own run too.
    needs_its_ranks = finding.kind not in (*_MOVING_KINDS, "late_peer")
    if needs_its_ranks and finding.ranks and ranks.isdisjoint(finding.ranks):
        return "ranks"
    if needs_its_ranks and ranks.issubset(finding.ranks):
        return "peers"
    if finding.kind in _KINDS_OVER_STEPS and steps < FEWEST_STEPS:
        return "steps"
    return None


def _alike(one: Finding, other: Finding) -> bool:
    kinds = {one.kind, other.kind}
    # `slow_rank` is either of the other two, seen without the layers that tell them apart.
    same_cause = len(kinds) == 1 or ("slow_rank" in kinds and kinds.issubset(_SLOW_RANK_KINDS))
    anywhere = one.kind in _MOVING_KINDS or one.ranks == other.ranks
    return same_cause and (anywhere or not set(one.ranks).isdisjoint(other.ranks))
