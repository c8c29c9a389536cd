"""The order in which findings and bottlenecks are shown together."""

from __future__ import annotations

from mstxan.analysis.findings.verdict import kinds_that_findings_explain
from mstxan.model.diagnosis import Bottleneck, Diagnosis, Finding
from mstxan.model.run import Run


def ranked_causes(run: Run, diagnosis: Diagnosis) -> list[Finding | Bottleneck]:
    """Costliest first. A bottleneck that the findings explain follows the first of them."""
    explained = kinds_that_findings_explain(run, diagnosis.rough)

    def cost(cause: Finding | Bottleneck) -> float:
        if isinstance(cause, Finding):
            return cause.cost_percent or 0
        if cause.kind in explained and diagnosis.findings:
            return min(cause.percent, cost(diagnosis.findings[0]))
        return cause.percent

    causes: list[Finding | Bottleneck] = [*diagnosis.findings, *diagnosis.bottlenecks]
    return sorted(causes, key=cost, reverse=True)
