"""The output folder of `mstxan compare`."""

from __future__ import annotations

import os
from pathlib import Path

from mstxan.errors import MstxanError
from mstxan.model.comparison import Difference
from mstxan.text import Message
from mstxan.write.analysis_folder import refuse_inputs
from mstxan.write.compare.page import write_compare_page
from mstxan.write.compare.tables import marker_table, operator_table, summary
from mstxan.write.compare.ticket import write_ticket
from mstxan.write.csv_file import write_csv
from mstxan.write.json_file import write_index
from mstxan.write.staging import staged


def write_comparison(out: Path, difference: Difference, command: str, lang: str) -> Path:
    if all(os.path.exists(out / name) for name in ("mark_stats.csv", "ticket.md")):  # noqa: PTH110 (never raises)
        raise MstxanError(Message("compare.out_is_analysis", out=out))
    for side in difference.sides.values():
        refuse_inputs(out, side.run.inputs)
    inputs = [path for side in difference.sides.values() for path in (Path(side.path), *side.run.inputs)]
    with staged(out, inputs=inputs) as folder:
        write_csv(marker_table(difference), folder / "compare.csv")
        write_csv(operator_table(difference), folder / "compare_operators.csv")
        write_ticket(folder / "ticket.md", difference, command, lang)
        write_compare_page(folder / "compare.html", difference, lang)
        write_index(folder / "compare.json", summary(difference, lang))
    return out / "compare.html"
