"""dataloader_stall: some ranks wait for their input at the start of a step."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mstxan.analysis.findings import charts, robust
from mstxan.analysis.findings.workload import Suspicion, Workload
from mstxan.text import Message, duration_text


def stalls(load: Workload) -> Iterator[Suspicion]:
    inputs = load.inputs
    # Stages may differ in what they load, but not by much of a step.
    overall = robust.quantile(inputs, 0.2) + 1.5 * load.noticeable
    usual = np.fmin(load.peers.quantile(inputs, 0.2), overall)
    usual = np.where(usual == overall, overall - 1.5 * load.noticeable, usual)
    excess = inputs - usual
    scatter = robust.deviation(np.where(excess < load.noticeable, excess, np.nan))
    hit = excess > np.maximum(
        load.noticeable * (1 if load.steps > 2 else 3), np.maximum(usual / 2, 6 * scatter)
    )
    if hit.any(0).sum() < min(2, load.steps) or (load.steps == 1 and load.peers.sizes.max() < 4):
        return
    repeated = hit & (hit.sum(1, keepdims=True) > 1)
    if excess[repeated].sum() > 0.8 * excess[hit].sum():
        hit = repeated
    excess = np.where(hit, excess, 0)
    column = load.worst_column(hit, load.parts.inputs)
    share = load.exposed(excess)
    load.inputs = inputs - excess
    yield Suspicion(
        kind="dataloader_stall",
        hit=hit,
        excess=excess * share,
        column=column,
        layer=load.layer_of(column),
        title=Message("findings.dataloader_stall.title", who=load.who(robust.in_any_step(hit))),
        evidence=Message(
            "findings.dataloader_stall.evidence",
            marker=load.marker(column),
            own=duration_text(inputs[hit].mean()),
            usual=duration_text(usual[hit].mean()),
            affected=int(hit.any(0).sum()),
            judged=load.steps,
        ),
        advice=Message("findings.dataloader_stall.advice"),
        chart=charts.by_rank(load, inputs, hit, "input"),
        least_cost=0.003 if share > 0.5 and hit.sum() > load.steps / 2 else 0.015,
    )
