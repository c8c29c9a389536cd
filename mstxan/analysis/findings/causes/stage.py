"""stage_imbalance: all ranks of a pipeline stage work longer than the other stages."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mstxan.analysis.findings import charts, robust
from mstxan.analysis.findings.bottleneck import compare
from mstxan.analysis.findings.causes.slow_ranks import host_suspicion
from mstxan.analysis.findings.outliers import least_effect
from mstxan.analysis.findings.workload import Suspicion, Workload
from mstxan.model.table import Floats, Mask
from mstxan.text import Message, duration_text, numbers_text

_LEAST_EFFECT = 0.09
"""The first and last stages always differ a little from the others."""


def slow_stages(load: Workload) -> Iterator[Suspicion]:
    peers = load.peers
    if len(peers.groups) < 2:
        return
    first = np.array([group[0] for group in peers.groups])
    by_step = peers.quantile(load.compute, 0.5)[first]
    logs = np.log(np.where(by_step > 0, by_step, np.nan))
    level = robust.midmean(logs - robust.median(logs))
    low = robust.quantile(level, 0.5)
    level = level - robust.median(np.where(level < low + _LEAST_EFFECT / 2, level, np.nan))
    stages = np.full(len(peers.label), len(first))
    least = least_effect(load.fit(), stages, len(first), averaged=peers.sizes)[first]
    slow = level > np.maximum(least, _LEAST_EFFECT)
    slow &= robust.mean(by_step, 1) * -np.expm1(-level) > 0.01 * load.step_time
    if not slow.any() or _is_bubble(load, slow, level):
        return
    hit = slow[peers.label, None] & load.grid.valid
    excess = np.where(hit, load.compute * -np.expm1(-level[peers.label, None]), 0)
    starved = _starved_stages(load, hit)[first] & slow
    on_host = hit & starved[peers.label, None]
    if (slow & ~starved).any():
        cells = hit & ~on_host
        yield _suspicion(load, slow & ~starved, cells, np.where(cells, excess, 0), robust.mean(by_step, 1))
        load.compute = load.compute - np.where(cells, excess, 0)
    if on_host.any():
        _join_slow_hosts(load, on_host, np.where(on_host, excess, 0))


def _join_slow_hosts(load: Workload, hit: Mask, excess: Floats) -> None:
    """A slow host that fills one stage and part of the next is still one cause."""
    earlier = [found for found in load.found if found.kind == "slow_host"]
    load.found = [found for found in load.found if found.kind != "slow_host"]
    for found in earlier:
        load.compute = load.compute + found.excess
        hit, excess = hit | found.hit, excess + found.excess
    load.found.append(host_suspicion(load, hit, excess))


def _starved_stages(load: Workload, hit: Mask) -> Mask:
    """More layers cost the host and the device alike; a slow host costs the host far more."""
    if not load.parts.on_device:
        return np.zeros(len(hit), bool)
    seen = compare(load, hit, among_peers=False)
    starved = (seen.host > 1.15 * seen.device) & seen.starved
    slow = robust.in_any_step(hit)
    if len(np.unique(load.peers.label[slow])) > 1:
        # Several stages that fill exactly the same hosts, whose other host work is slow too.
        starved |= np.isnan(seen.host) & (seen.chores - 1 > (seen.device - 1) / 2) & load.whole_hosts(slow)
    return load.peers.mean(starved.astype(float)) > 0.5


def _is_bubble(load: Workload, slow: Mask, level: Floats) -> bool:
    """Receives hidden in the passes make one pass rise from stage to stage while the other falls."""
    if len(slow) < 3 or not load.parts.mixed.any() or (load.parts.waits & ~load.parts.mixed).any():
        return False
    steps = np.diff(level)
    return bool((steps > 0.05).all() or (steps < -0.05).all())


def _suspicion(load: Workload, slow: Mask, hit: Mask, excess: Floats, work: Floats) -> Suspicion:
    peers = load.peers
    stated = min(peers.stages) >= 0
    names = [
        str(stage) if stated else numbers_text(load.ranks[group].tolist(), 2)
        for stage, group in zip(peers.stages, peers.groups, strict=True)
    ]
    ranks = load.which_ranks(robust.in_any_step(hit))
    stages = numbers_text(np.array(peers.stages)[slow].tolist())
    title = "title.unnumbered" if not stated else "title" if slow.sum() == 1 else "title.several"
    column = load.worst_column(hit, load.parts.compute, among_peers=False)
    own = float(load.compute[hit].mean())
    usual = own - float(excess[hit].mean())
    single = (peers.sizes[hit.any(1)] == 1).all()
    return Suspicion(
        kind="stage_imbalance",
        hit=hit,
        excess=excess,
        column=column,
        layer=load.layer,
        title=load.in_role(Message(f"findings.stage_imbalance.{title}", stages=stages, ranks=ranks)),
        evidence=Message(
            "findings.stage_imbalance.evidence",
            own=duration_text(own),
            usual=duration_text(usual),
            percent=100 * (own / usual - 1),
            marker=load.marker(column),
        ),
        advice=Message("findings.stage_imbalance.advice" + (".single" if single else "")),
        chart=charts.by_group(names, work, slow, "stage" if stated else "ranks", "work"),
        scales=True,
    )
