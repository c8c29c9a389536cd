"""`mstxan analyze`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mstxan.cli import options, terminal
from mstxan.text import Message, duration_text, numbers_text

if TYPE_CHECKING:
    from mstxan.api.results import Analysis

_MOST_MARKERS = 8
_MOST_FINDINGS = 5


@click.command("analyze", short_help="Analyse profiles: who is slow, why, and what it costs.")
@options.paths
@options.output("mstxan-report")
@click.option("--ranks", metavar="LIST", help="Only these ranks, such as 0-7,12.")
@click.option("--steps", metavar="LIST", help="Only these steps, such as 11-14.")
@options.markers
@options.grouping
@options.layout
@click.option(
    "--trainer-log", type=click.Path(), multiple=True, help="A training log, if it is not under DIR."
)
@click.option("--predictions", is_flag=True, help="Put the monitor's prediction text in the report.")
@options.show_secrets
@click.option("--spans", is_flag=True, help="Also write every single call to spans.parquet.")
@click.option(
    "--timeline", is_flag=True, help="Also write the chosen ranks and steps to timeline.json, for Perfetto."
)
@options.jobs
@options.scheduler
@options.strict
@options.language
@options.open_report
@options.version
def command(
    paths: tuple[Path, ...], out: Path, strict: bool, lang: str, open_report: bool, **choices: Any
) -> None:
    """Time each marker by layer, step and rank, and say who is slow, why, and what it costs.

    DIR is a folder of captures at any depth, one capture, one file, a .zip or .tar.gz, or an earlier output.

    \b
    Examples:
      mstxan analyze ./prof --open
      mstxan analyze node0.tar.gz node1.tar.gz -o ticket-42 --lang zh
      mstxan analyze ./prof --ranks 0,13 --steps 12 --timeline
    """
    from mstxan.api.analysis import analyze

    with terminal.progress(Message("cli.reading")) as progress:
        analysis = analyze(paths, progress=progress, **choices)
    report(analysis, out, lang, open_report)
    options.end_if_strict(strict, analysis._run.problems)


def report(analysis: Analysis, out: Path, lang: str, open_report: bool) -> None:
    """Write the results, and print the short form."""
    page = analysis.write(out, lang=lang)
    terminal.show_notes(analysis._run.notes)
    terminal.show_problems(analysis._run.problems)
    _show_verdict(analysis)
    _show_costliest(analysis)
    terminal.show_report(page, open_report)


def _show_verdict(analysis: Analysis) -> None:
    from mstxan.analysis.step_times import step_time

    run, diagnosis = analysis._run, analysis._diagnosis
    if run.simulated:
        terminal.say(Message("cli.simulated"))
    steps = set(run.totals["step"].unique().tolist()) - {-1}
    median = step_time(run)
    wording = "cli.role_median" if run.members["role"].nunique() > 1 else "cli.median"
    time = Message("cli.unknown") if median is None else Message(wording, time=duration_text(median))
    size = {"ranks": run.members["rank"].nunique(), "count": len(steps)}
    terminal.say(Message("cli.overview", **size, steps=numbers_text(steps, 6) or "-1", step_time=time))
    terminal.say()
    terminal.say(diagnosis.verdict, bold=True)
    for number, finding in enumerate(diagnosis.findings[:_MOST_FINDINGS], 1):
        cost = (
            "" if finding.cost_percent is None else Message("cli.cost", percent=f"{finding.cost_percent:.1f}")
        )
        terminal.say(
            Message("cli.finding", number=number, title=finding.title, kind=finding.kind, cost=cost), indent=2
        )
        terminal.say(finding.evidence, indent=5)
        terminal.say(finding.advice, indent=5)
    if len(diagnosis.findings) > _MOST_FINDINGS:
        terminal.say(Message("cli.more_findings", count=len(diagnosis.findings) - _MOST_FINDINGS), indent=2)
    for reason in diagnosis.unjudged:
        terminal.say(reason, indent=2)


def _show_costliest(analysis: Analysis) -> None:
    from mstxan.analysis.statistics import costliest
    from mstxan.model.run import layer_name

    rows = [
        (
            row["name"],
            layer_name(row["layer"], analysis._run.platform),
            duration_text(row["mean"]),
            f"{row['share']:.1%}" if row["share"] >= 0 else "",
            duration_text(row["max"]),
            str(row["max_rank"]),
        )
        for row in costliest(analysis._run).head(_MOST_MARKERS).to_dict("records")
    ]
    terminal.say()
    header = [Message(f"cli.column.{key}") for key in ("marker", "layer", "mean", "share", "max", "max_rank")]
    terminal.show_table(header, rows, right=(2, 3, 4, 5))
