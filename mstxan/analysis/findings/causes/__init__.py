"""One module per cause of slowness. To add a kind of finding, write one and list it here.

Each takes what it explains out of the workload, so those with the most direct evidence come first.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from mstxan.analysis.findings.causes import collective, data, dataloader, gc, slow_ranks, stage, unmarked
from mstxan.analysis.findings.workload import Suspicion, Workload

CAUSES: tuple[Callable[[Workload], Iterator[Suspicion]], ...] = (
    gc.recorded_pauses,
    data.uneven_tokens,
    slow_ranks.slow_ranks,
    stage.slow_stages,
    dataloader.stalls,
    gc.lone_spikes,
    data.uneven_work,
    collective.slow_groups,
    unmarked.late_arrivals,
)
