"""stage_imbalance: a whole pipeline stage has more work than the others."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from mstxan.analysis import robust
from mstxan.analysis.findings import charts
from mstxan.analysis.findings.cause import Cause
from mstxan.analysis.findings.thresholds import HEALTHY_SPREAD, PLAIN_EXCESS, critical_score
from mstxan.analysis.findings.workload import Workload
from mstxan.model.table import Floats
from mstxan.text import Message, duration_text, numbers_text


def heavy_stages(workload: Workload) -> Iterator[Cause]:
    peers = workload.peers
    work = peers.by_group(workload.work, lambda rows: robust.mean(rows, axis=0))
    means = robust.mean(work, axis=1)
    excess = means - robust.mean(means)
    heavy = excess > robust.largest(excess) / 2
    if not _leads(work[heavy], work[~heavy]):
        return
    hit = workload.throughout(heavy[peers.label])
    # Moving layers keeps the work, so every stage gets the mean.
    cure = workload.scaled_by((robust.mean(means) / means)[peers.label][:, None])

    stage = workload.judged.members["stage"].to_numpy()[[group[0] for group in peers.groups]]
    forms = ["one" if heavy.sum() == 1 else "several"]
    if peers.inferred:
        stage, forms = np.arange(len(stage)), ["unnumbered"]
    if peers.sizes[heavy[peers.label]].max() == 1:
        forms.append("single")
    values: dict[str, object] = {"stages": numbers_text(stage[heavy].tolist())}
    # Work includes the idle time between kernels, so their own time is given where it is known.
    compute = workload.judged.spread(workload.run.breakdown, "compute")
    if not np.isnan(compute[workload.present]).any():
        own, usual = (duration_text(float(robust.mean(compute[cells]))) for cells in (hit, ~hit))
        values["where"] = Message("findings.stage_imbalance.kernels", own=own, usual=usual)
    chart = charts.by_group([str(number) for number in stage], means, heavy, "stage", "work")
    times = means[heavy].mean(), float(robust.mean(means[~heavy]))
    yield Cause("stage_imbalance", hit, cure, chart, *times, tuple(forms), values)


def _leads(heavy: Floats, light: Floats) -> bool:
    """Whether some stages work longer than others by more than cards differ. Both are by stage and step."""
    lead = robust.log(robust.mean(heavy, axis=0) / robust.mean(light, axis=0))
    lead = lead[~np.isnan(lead)]
    if len(lead) < 2:
        return bool((lead > PLAIN_EXCESS).any())
    error = lead.std(ddof=1) / math.sqrt(len(lead))
    score = critical_score(tests=len(heavy) + len(light), freedom=len(lead) - 1)
    beyond_noise = lead.mean() > HEALTHY_SPREAD + score * error
    return bool(beyond_noise or lead.min() > PLAIN_EXCESS)
