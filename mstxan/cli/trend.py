"""`mstxan trend`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mstxan.cli import options, terminal
from mstxan.text import Message

if TYPE_CHECKING:
    from mstxan.model.trend import TrendHistory

_MOST_EVENTS = 10
_MOST_SUSPECTS = 10


@click.command("trend", short_help="Follow a job over many runs: when it changed, and with what.")
@click.argument(
    "runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(readable=False, path_type=Path)
)
@options.output("mstxan-trend")
@options.min_effect
@click.option("--ranks", metavar="LIST", help="Only these ranks of every run, such as 0-7,12.")
@click.option("--steps", metavar="LIST", help="Only these steps of every run, such as 11-14.")
@options.markers
@options.kernels
@options.grouping
@options.show_secrets
@options.jobs
@options.language
@options.open_report
@options.strict
def command(
    runs: tuple[Path, ...],
    out: Path,
    min_effect: float,
    lang: str,
    open_report: bool,
    strict: bool,
    **filters: Any,
) -> None:
    """Say at which runs the step time changed, what came with it, and which hosts and cards keep being named.

    Each RUN is anything that `analyze` reads, or an earlier output folder. Give them oldest first.

    \b
    Examples:
      mstxan trend nightly/*
      mstxan trend reports/2026-*/mstxan-report ./prof --open
    """
    from mstxan.api.trend import follow

    trend = follow(
        runs, min_effect, filters, lambda run: terminal.progress(Message("compare.reading", path=run))
    )
    page = trend.write(out, lang=lang)
    _show(trend._history)
    terminal.show_report(page, open_report)
    options.end_if_strict(strict, trend._history.problems)


def _show(history: TrendHistory) -> None:
    from mstxan.write.trend import wording

    terminal.show_notes(history.notes)
    terminal.show_problems(history.problems)
    if history.simulated:
        terminal.say(Message("cli.simulated"))
    terminal.say(wording.headline(history), bold=True)

    events = [(job, event) for job in history.jobs for event in job.events]
    # Lasting changes come before outliers, and the latest of each are kept.
    kept = sorted(events, key=lambda pair: (pair[1].kind != "outlier", pair[1].run))[-_MOST_EVENTS:]
    for job, event in sorted(kept, key=lambda pair: pair[1].run):
        terminal.say()
        terminal.say(wording.event_title(history, job, event))
        for detail in wording.event_details(event):
            terminal.say(detail, indent=2)
    _say_how_many_more(len(events) - len(kept))

    if history.suspects:
        terminal.say()
        terminal.say(Message("trend.suspects"), bold=True)
    for suspect in history.suspects[:_MOST_SUSPECTS]:
        terminal.say(wording.suspect_line(history, suspect), indent=2)
    _say_how_many_more(len(history.suspects) - _MOST_SUSPECTS)


def _say_how_many_more(count: int) -> None:
    if count > 0:
        terminal.say(Message("trend.more", count=count))
