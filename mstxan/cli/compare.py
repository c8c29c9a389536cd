"""`mstxan compare`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mstxan.cli import options, terminal
from mstxan.text import Message

if TYPE_CHECKING:
    from mstxan.model.comparison import Difference

_STATUS = {None: 0, "pass": 0, "fail": 1, "unknown": 3}
_MOST_ROWS = 6
_RUN = click.Path(readable=False, path_type=Path)


@click.command("compare", short_help="Compare two runs: what changed, and by how much.")
@click.argument("base", type=_RUN)
@click.argument("new", type=_RUN)
@options.output("mstxan-compare")
@click.option(
    "--fail-above",
    type=float,
    metavar="PCT",
    help="Exit with status 1 if step time is surely over PCT percent worse, or 3 if it cannot tell.",
)
@options.min_effect
@click.option("--base-steps", metavar="LIST", help="Only these steps of BASE, such as 11-14.")
@click.option("--new-steps", metavar="LIST", help="Only these steps of NEW.")
@click.option("--ranks", metavar="LIST", help="Only these ranks of both, such as 0-7,12.")
@options.markers
@options.kernels
@options.grouping
@options.show_secrets
@options.jobs
@options.language
@options.open_report
def command(
    base: Path,
    new: Path,
    out: Path,
    fail_above: float | None,
    min_effect: float,
    base_steps: str | None,
    new_steps: str | None,
    jobs: int | None,
    lang: str,
    open_report: bool,
    **filters: Any,
) -> None:
    """Say how step time changed from BASE to NEW, and which parts, markers and operators account for it.

    Each is anything that `analyze` reads, or an earlier output folder.

    \b
    Examples:
      mstxan compare ./prof-before ./prof-after --open
      mstxan compare nightly/mstxan-report ./prof --fail-above 5
    """
    from mstxan.api.comparison import analyze_side, checked_limits, compare_analyses

    spelled = checked_limits(fail_above, min_effect) | {"base_steps": base_steps, "new_steps": new_steps}
    analyses = []
    for label, path, steps in (("base", base, base_steps), ("new", new, new_steps)):
        with terminal.progress(Message("compare.reading", path=path)) as progress:
            analyses.append(analyze_side(label, path, steps=steps, jobs=jobs, progress=progress, **filters))
    comparison = compare_analyses(analyses, fail_above, min_effect, spelled | options.typed(filters))
    page = comparison.write(out, lang=lang)
    _show(comparison._difference)
    terminal.show_report(page, open_report)
    click.get_current_context().exit(_STATUS[comparison.gate])


def _show(difference: Difference) -> None:
    from mstxan.write.compare.digest import digest_tables, finding_lines, other_job_lines, side_lines

    terminal.show_notes(difference.notes)
    terminal.show_problems(difference.problems)
    for line in [Message("cli.simulated")] * difference.simulated + side_lines(difference):
        terminal.say(line)
    terminal.say()
    terminal.say(difference.headline, bold=True)
    for line in other_job_lines(difference) + finding_lines(difference) + difference.advice:
        terminal.say(line, indent=2)
    for table in digest_tables(difference, _MOST_ROWS):
        terminal.say()
        terminal.say(table.title)
        terminal.show_table(table.header, table.rows, right=table.number_columns)
        if table.footer:
            terminal.say(table.footer)
    if difference.gate:
        terminal.say()
        terminal.say(difference.gate.reason, bold=True)
