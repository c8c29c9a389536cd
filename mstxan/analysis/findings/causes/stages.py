"""stage_imbalance: a whole pipeline stage has more work than the others."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from mstxan.analysis.findings import charts, columns, robust
from mstxan.analysis.findings.cause import Cause, in_role, locate, which_ranks
from mstxan.analysis.findings.causes.slow_ranks import slow_cause
from mstxan.analysis.findings.host_or_device import find_sides
from mstxan.analysis.findings.outliers import HEALTHY_QUANTILE
from mstxan.analysis.findings.thresholds import HEALTHY_SPREAD, PLAIN_EXCESS, critical_score
from mstxan.analysis.findings.workload import Workload
from mstxan.model.table import Floats, Mask
from mstxan.text import Message, duration_text, numbers_text

_BEYOND_LAYERS = 2
"""More layers stretch the host's time as they do the work. A slow host's grows this many times as much."""


def stages_on_slow_hosts(workload: Workload) -> Iterator[Cause]:
    """A stage that fills its hosts has no peer on a healthy one, so it is set against the lighter stages."""
    peers = workload.peers
    work = _stage_work(workload)
    means = robust.mean(work, axis=1)
    is_light = ~(means > robust.quantile(means, HEALTHY_QUANTILE) * (1 + HEALTHY_SPREAD))
    if is_light.all():
        return
    slowdown = (means / robust.mean(means[is_light]))[peers.label]
    sides = find_sides(workload, workload.present & ~is_light[peers.label][:, None], among_peers=False)
    is_on_host = sides.host & (sides.host_slowdown - 1 > _BEYOND_LAYERS * (slowdown - 1))
    slow = np.bincount(peers.label, ~is_on_host) == 0
    if slow.any() and _leads(work[slow], work[is_light]):
        target = workload.time.copy()
        target[columns.WORK] /= slowdown[:, None]
        yield slow_cause(workload, "slow_host", workload.present & slow[peers.label][:, None], target, sides)


def heavy_stages(workload: Workload) -> Iterator[Cause]:
    work = _stage_work(workload)
    means = robust.mean(work, axis=1)
    excess = means - robust.mean(means)
    heavy = excess > robust.largest(excess) / 2
    if heavy.any() and _leads(work[heavy], work[~heavy]):
        yield _cause(workload, workload.present & heavy[workload.peers.label][:, None], means, heavy)


def _stage_work(workload: Workload) -> Floats:
    """By stage and step."""
    return workload.peers.by_group(workload.work, lambda rows: robust.mean(rows, axis=0))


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


def _cause(workload: Workload, hit: Mask, means: Floats, heavy: Mask) -> Cause:
    """Moving layers keeps the work, so every stage gets the mean."""
    peers = workload.peers
    cure = workload.scaled_by((robust.mean(means) / means)[peers.label][:, None])
    location = locate(workload, cure)
    stage = workload.judged.members["stage"].to_numpy()[[group[0] for group in peers.groups]]
    own, usual = float(means[heavy].mean()), float(robust.mean(means[~heavy]))
    if peers.inferred:
        form = "unnumbered"
        stage = np.arange(len(stage))
    else:
        form = "one" if heavy.sum() == 1 else "several"
    title = Message(
        f"findings.stage_imbalance.title.{form}",
        stages=numbers_text(stage[heavy].tolist()),
        ranks=which_ranks(workload, heavy[peers.label]),
    )
    has_one_rank = peers.sizes[heavy[peers.label]].max() == 1
    return Cause(
        kind="stage_imbalance",
        hit=hit,
        cure=cure,
        marker=location.marker,
        title=in_role(workload, title),
        evidence=Message(
            "findings.stage_imbalance.evidence",
            own=duration_text(own),
            usual=duration_text(usual),
            percent=100 * (own / usual - 1),
            where=_in_kernels(workload, hit) or location.sentence,
        ),
        advice=Message(
            "findings.stage_imbalance.advice.single" if has_one_rank else "findings.stage_imbalance.advice"
        ),
        chart=charts.by_group([str(number) for number in stage], means, heavy, "stage", "work"),
    )


def _in_kernels(workload: Workload, hit: Mask) -> Message | None:
    """Work includes the idle time between kernels, so their own time is given where it is known."""
    compute = workload.judged.spread(workload.run.breakdown, "compute")
    own, usual = (float(robust.mean(compute[cells])) for cells in (hit, workload.present & ~hit))
    if np.isnan(own + usual):
        return None
    return Message("findings.stage_imbalance.kernels", own=duration_text(own), usual=duration_text(usual))
