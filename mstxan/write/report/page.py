"""report.html: the verdict on a run and the views that explore it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from mstxan.collect.machine import end_stage
from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import Run
from mstxan.write.page_shell import plotly_script, write_page
from mstxan.write.report.communication import communication_section
from mstxan.write.report.devices import devices_section
from mstxan.write.report.headline import headline
from mstxan.write.report.operators import operators_section
from mstxan.write.report.rank_rows import rank_rows_section
from mstxan.write.report.shares import shares_section
from mstxan.write.report.size_limits import Section
from mstxan.write.report.timeline.section import timeline_section
from mstxan.write.report.training_curves import training_section
from mstxan.write.report.tree import tree_section

MOST_BYTES = 20_000_000
_SHELL_BYTES = 400_000
"""The page's own scripts, styles and sentences."""

SECTIONS: dict[str, Callable[[Run, Diagnosis], Section | None]] = {
    "shares": shares_section,
    "devices": devices_section,
    "trees": tree_section,
    "operators": operators_section,
    "communication": communication_section,
    "training": training_section,
    "timeline": timeline_section,
}
"""Each becomes `data.<key>` in the page, and keeps to a size of its own. The ranks' rows get what is left."""
TEXT_TOPICS = ("breakdown", "settings", "timeline")
"""The files of `templates/text/` that the views use, besides `page` and `report`."""


def write_report(path: Path, run: Run, diagnosis: Diagnosis, lang: str) -> None:
    data = headline(run, diagnosis)
    blocks: dict[str, bytes] = {}
    for key, build in SECTIONS.items():
        section = build(run, diagnosis)
        data[key] = section and section.data
        blocks |= section.blocks if section else {}
        end_stage()
    used = _SHELL_BYTES + plotly_script().stat().st_size + Section(data, blocks).size
    rows = rank_rows_section(run, diagnosis, MOST_BYTES - used)
    data |= rows.data
    blocks |= rows.blocks
    write_page(path, "report", data, lang, simulated=run.simulated, topics=TEXT_TOPICS, blocks=blocks)
