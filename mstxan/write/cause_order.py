"""The order in which findings and bottlenecks are shown together."""

from __future__ import annotations

from mstxan.model.diagnosis import Bottleneck, Diagnosis, Finding


def ranked_causes(diagnosis: Diagnosis) -> list[Finding | Bottleneck]:
    """Costliest first. Waiting for late peers is what findings explain, so it follows the first of them."""

    def cost(cause: Finding | Bottleneck) -> float:
        if isinstance(cause, Finding):
            return cause.cost_percent or 0
        if cause.kind == "waiting" and diagnosis.findings:
            return min(cause.percent, cost(diagnosis.findings[0]))
        return cause.percent

    causes: list[Finding | Bottleneck] = [*diagnosis.findings, *diagnosis.bottlenecks]
    return sorted(causes, key=cost, reverse=True)
