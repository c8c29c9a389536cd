"""Peak memory and the AI Cores' clock, where the captures hold them."""

from __future__ import annotations

from mstxan.analysis.device_health import device_health, health_messages
from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import Run
from mstxan.write.report.size_limits import Section, listing, records

_MOST_ROWS = 1024


def devices_section(run: Run, diagnosis: Diagnosis) -> Section | None:
    """None if there is nothing to tell: a flat clock may be only the nominal one."""
    messages = health_messages(run)
    if not messages:
        return None
    table = device_health(run)
    worst_first = table.sort_values(["dropped", "peak_allocated"], ascending=False, kind="stable")
    rows = listing(records(worst_first), dict, _MOST_ROWS, budget=200_000)
    return Section({"messages": messages, "dropped": table["dropped"].any(), **rows})
