"""How a verdict is coloured wherever it is shown, and the gaps in a run that keep it from being green."""

from __future__ import annotations

from mstxan.analysis.memo import once_per_run
from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import Run


def verdict_tone(run: Run, diagnosis: Diagnosis) -> str:
    """`warning` if there is something to fix; `good` only if the whole job was judged; else `info`."""
    if diagnosis.findings or diagnosis.bottlenecks:
        return "warning"
    is_partial = any(ranks_without_data(run).values()) or run.problems
    is_unsure = diagnosis.unjudged or diagnosis.rough or diagnosis.slowdown is None
    return "info" if is_partial or is_unsure else "good"


@once_per_run
def ranks_without_data(run: Run) -> dict[str, set[int]]:
    """By role: the ranks that the job's size, or the groups of its collectives, show to be lacking."""
    lacking = {role: set(ranks) for role, ranks in run.missing_ranks.items()}
    for role, absent in zip(run.call_groups["role"], run.call_groups["absent"], strict=True):
        lacking.setdefault(role, set()).update(absent)
    return lacking
