"""Marks an analysis against what was planted. The real and the simulated benchmarks share these rules.

A verdict is right when its findings are exactly the planted causes: each with its kind and its ranks, and
no other finding beside them.
"""

from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Cause:
    kind: str
    ranks: list | None
    """None where the cause strikes changing ranks, or all of them."""
    cost_percent: float


@dataclass(frozen=True)
class Mark:
    causes: list
    findings: list
    right: bool
    cost_errors: list
    """In points, estimate less truth, for each cause that was found and priced."""
    unpriced: int
    """How many causes were found but given no cost."""

    def __str__(self):
        planted = [describe(cause.kind, cause.ranks, cause.cost_percent) for cause in self.causes]
        found = [describe(each["kind"], each["ranks"], each["cost_percent"]) for each in self.findings]
        line = f"planted {', '.join(planted) or 'nothing'}; found {', '.join(found) or 'nothing'}"
        if self.cost_errors:
            line += "; cost error " + ", ".join(f"{error:+.1f}" for error in self.cost_errors)
        return line


def describe(kind, ranks, cost_percent):
    where = str(list(ranks)).replace(" ", "") if ranks else ""
    cost = "unpriced" if cost_percent is None else f"{cost_percent:.1f}%"
    return f"{kind}{where} {cost}"


def is_finding_of(finding, cause):
    if finding["kind"] != cause.kind:
        return False
    return cause.ranks is None or sorted(finding["ranks"]) == sorted(cause.ranks)


def mark(causes, findings):
    unexplained = list(findings)
    cost_errors = []
    missed = unpriced = 0
    for cause in causes:
        finding = next((each for each in unexplained if is_finding_of(each, cause)), None)
        if finding is None:
            missed += 1
            continue
        unexplained.remove(finding)
        if finding["cost_percent"] is None:
            unpriced += 1
        else:
            cost_errors.append(finding["cost_percent"] - cause.cost_percent)
    return Mark(causes, findings, not missed and not unexplained, cost_errors, unpriced)


class Totals:
    """The figures over many marks. A share of no jobs is None."""

    def __init__(self, marks):
        faulty = [each for each in marks if each.causes]
        healthy = [each for each in marks if not each.causes]
        errors = [abs(error) for each in marks for error in each.cost_errors]
        self.faulty = len(faulty)
        self.healthy = len(healthy)
        self.right = sum(each.right for each in faulty)
        self.false_alarms = sum(bool(each.findings) for each in healthy)
        self.unpriced = sum(each.unpriced for each in marks)
        self.right_percent = 100 * self.right / len(faulty) if faulty else None
        self.false_alarm_percent = 100 * self.false_alarms / len(healthy) if healthy else None
        self.median_error = median(errors) if errors else None
        self.worst_error = max(errors, default=None)

    def __str__(self):
        parts = []
        if self.faulty:
            parts.append(f"{self.right} of {self.faulty} faulty jobs right")
        if self.healthy:
            parts.append(f"{self.false_alarms} of {self.healthy} healthy jobs with a finding")
        if self.median_error is not None:
            parts.append(f"cost error median {self.median_error:.1f} and worst {self.worst_error:.1f} points")
        if self.unpriced:
            parts.append(f"{self.unpriced} found but not priced")
        return ", ".join(parts)


def meets(title, value, *, least=None, most=None):
    """Print a figure beside its target, and say whether it is met. One that was not measured is no miss."""
    if value is None:
        print(f"  --    {title}: not measured")
        return True
    met = value >= least if most is None else value <= most
    target = f"at least {least}" if most is None else f"at most {most}"
    print(f"  {'ok  ' if met else 'MISS'}  {title}: {value:.3g} ({target})")
    return met
