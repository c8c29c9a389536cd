"""How much of a stage's delay reaches the step. In a 1F1B pipeline, early stages have time to spare."""

from __future__ import annotations

import numpy as np

from mstxan.analysis.findings import hints, robust
from mstxan.analysis.findings.workload import Suspicion, Workload
from mstxan.model.table import Floats


def pipeline_reach(load: Workload, found: Suspicion, healthy: Floats, excess: Floats) -> Floats:
    """By member, 0 to 1. All 1 unless the step's length fits a pipeline that fills and drains."""
    whole = np.ones(len(healthy))
    stages = max(load.run.layout.get("pp", 0), max(load.peers.stages) + 1)
    if min(load.peers.stages) < 0 or stages < 2 or not load.timed or not load.parts.compute.any():
        return whole
    calls = load.peers.median(load.column_means(load.grid.valid, load.grid.calls))
    time = load.column_means(load.grid.valid)
    size = np.nan_to_num(robust.mean(time, 0))
    outermost = load.parts.compute & ~load.parts.compute[load.grid.columns.parent] | load.parts.mixed
    passes = hints.matching(hints.FORWARD, load.grid.columns.leaves) & outermost
    main = int(np.where(passes if passes.any() else load.parts.compute & outermost, size, -1).argmax())
    batches = float(np.nan_to_num(robust.median(calls[:, main])))
    delay = float(np.nan_to_num(robust.mean(robust.quantile(excess, 1))))
    if batches < 2 or delay <= 0:
        return whole

    once = robust.median(calls) < 2
    usual = float(robust.mean(robust.quantile(healthy, 0.9)))
    tail = float(np.nansum(robust.median(time)[once & ~load.parts.waits]))
    transfers = np.nan_to_num(robust.quantile(time, 0.02)) * load.parts.waits
    bubbles = hints.matching(hints.POINT_TO_POINT, load.grid.columns.leaves) | (transfers > 0.25 * usual)
    batch = (usual - tail + transfers[~once & ~bubbles].sum()) / batches
    undelayed = (batches + stages - 1) * batch + tail + transfers[once & ~bubbles].sum()
    measured = (load.step_time - undelayed) / delay
    if not -0.3 - 0.05 * load.step_time / delay < measured < 0.85:
        return whole

    stage = np.array(load.peers.stages)[load.peers.label]
    if found.kind == "dataloader_stall":
        # A later stage is idle anyway until its first forward pass arrives, a third of a batch a stage.
        reach: Floats = (1 - stage * batch / 3 / delay).clip(0)
        return reach
    # While the pipeline fills and drains, a stage runs one batch for each later stage in time it would idle.
    return np.maximum(batches - (stages - 1 - stage), 1) / batches if found.scales else whole
