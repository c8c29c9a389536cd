"""One module per cause of slowness. To add a kind of finding, write one and list it here.

A cause is a function from a workload to what it finds there, each with the edit that would cure it. It sees
the workload with the earlier causes cured, so those with the most direct evidence come first.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from mstxan.analysis.findings.cause import Cause
from mstxan.analysis.findings.causes import (
    experts,
    late_input,
    late_peer,
    links,
    pauses,
    slow_ranks,
    stages,
    step_change,
    transfer_stalls,
    uneven_data,
)
from mstxan.analysis.findings.workload import Workload

CAUSES: tuple[Callable[[Workload], Iterator[Cause]], ...] = (
    pauses.recorded_collections,
    step_change.slower_from_some_step,
    experts.uneven_load,
    pauses.lone_spikes,
    uneven_data.uneven_tokens,
    slow_ranks.slow_ranks,
    slow_ranks.slow_steps,
    stages.heavy_stages,
    late_input.late_input,
    uneven_data.uneven_passes,
    links.slow_links,
    late_peer.late_peer,
    transfer_stalls.stalled_transfers,
)
