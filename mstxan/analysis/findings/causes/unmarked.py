"""slow_rank, as a last resort: a rank that everyone waits for, though none of its markers is slow."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mstxan.analysis.findings import charts, robust
from mstxan.analysis.findings.outliers import fit_peers, slow_cells
from mstxan.analysis.findings.workload import Suspicion, Workload
from mstxan.text import Message, duration_text


def late_arrivals(load: Workload) -> Iterator[Suspicion]:
    grid = load.grid
    collectives = load.parts.waits & ~load.parts.mixed
    # In a pipeline the culprit's neighbours wait little too.
    if load.found or len(load.peers.groups) > 1 or load.steps < 3 or not load.timed or not collectives.any():
        return
    waits = load.total(collectives)
    if grid.nested or not robust.quantile(robust.ratio(waits, grid.duration).ravel(), 0.9) < 1:
        return
    busy = grid.duration - waits
    hit, rise = slow_cells(fit_peers(busy, load.peers), load.peers, load.hosts)
    excess = np.where(hit, busy * -np.expm1(-rise), 0)
    if not hit.any() or hit.any(1).sum() > max(len(hit) / 4, 1):
        return
    relief = robust.mean(waits[~hit.any(1)], 0) - waits
    if not np.nansum(relief[hit]) > 0.5 * excess.sum():
        return
    yield Suspicion(
        kind="slow_rank",
        hit=hit,
        excess=excess,
        column=None,
        layer=load.layer,
        title=Message("findings.slow_rank.title", who=load.who(robust.in_any_step(hit))),
        evidence=Message(
            "findings.slow_rank.unmarked",
            time=duration_text(excess[hit].mean()),
            affected=int(hit.any(0).sum()),
            judged=load.steps,
        ),
        advice=Message("findings.slow_rank.advice.unmarked"),
        chart=charts.by_rank(load, busy, hit, "busy"),
        least_cost=0.05,
    )
