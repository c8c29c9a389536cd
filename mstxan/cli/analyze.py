"""`mstxan analyze`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mstxan.cli import options, terminal
from mstxan.text import Message, duration_text, names_text, numbers_text

if TYPE_CHECKING:
    from mstxan.api.results import Analysis
    from mstxan.model.diagnosis import Diagnosis
    from mstxan.model.run import Run

_MOST_MARKERS = 10
_MOST_OPERATORS = 5
_MOST_STEPS = 8
_MOST_FINDINGS = 5


@click.command("analyze", short_help="Analyse profiles: who is slow, why, and what it costs.")
@options.paths
@options.output("mstxan-report")
@click.option("--ranks", metavar="LIST", help="Only these ranks, such as 0-7,12.")
@click.option("--steps", metavar="LIST", help="Only these steps, such as 11-14.")
@options.markers
@click.option(
    "--what-if",
    metavar="REGEX=FACTOR",
    multiple=True,
    help="Estimate the step time if these markers' work, or these collectives' transfer, were so multiplied.",
)
@options.kernels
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
    """Say where each step's time goes, who is slow, why, and what it costs.

    DIR is a folder of captures at any depth, one capture, one file, a .zip or .tar.gz, or an earlier output.

    \b
    Examples:
      mstxan analyze ./prof --open
      mstxan analyze node0.tar.gz node1.tar.gz -o ticket-42 --lang zh
      mstxan analyze ./prof --ranks 0,13 --steps 12 --timeline
      mstxan analyze ./prof --what-if 'backward=0.8' --what-if 'HcclAllreduce=0'
    """
    from mstxan.api.analysis import analyze
    from mstxan.collect.machine import return_large_arrays

    return_large_arrays()
    with terminal.progress(Message("cli.reading")) as progress:
        analysis = analyze(paths, progress=progress, **choices)
    report(analysis, out, lang, open_report)
    options.end_if_strict(strict, analysis._run.problems)


def report(analysis: Analysis, out: Path, lang: str, open_report: bool) -> None:
    """Write the results, and print the short form."""
    page = analysis.write(out, lang=lang)
    run, diagnosis = analysis._run, analysis._diagnosis
    terminal.show_notes(run.notes)
    terminal.show_problems(run.problems)
    _show_overview(run)
    _show_verdict(diagnosis)
    _show_times(run, diagnosis)
    terminal.show_report(page, open_report)


def _show_overview(run: Run) -> None:
    from mstxan.analysis.phase_times import runs_by_phase
    from mstxan.analysis.step_times import step_time
    from mstxan.model.run import NO_STEP

    if run.simulated:
        terminal.say(Message("cli.simulated"))
    steps = {*run.totals["step"].unique().tolist(), *run.steps["step"].unique().tolist()} - {NO_STEP}
    median = step_time(run)
    wording = "cli.role_median" if run.members["role"].nunique() > 1 else "cli.median"
    time = Message("cli.unknown") if median is None else Message(wording, time=duration_text(median))
    if runs_by_phase(run):
        time = Message("serving.by_phase")
    size = {"ranks": run.members["rank"].nunique(), "count": len(steps)}
    terminal.say(Message("cli.overview", **size, steps=numbers_text(steps, 6) or "-1", step_time=time))


def _show_verdict(diagnosis: Diagnosis) -> None:
    terminal.say()
    terminal.say(diagnosis.verdict, bold=True)
    for number, finding in enumerate(diagnosis.findings[:_MOST_FINDINGS], 1):
        cost: Message | str = ""
        if finding.cost_percent is not None:
            cost = Message("cli.cost", percent=f"{finding.cost_percent:.1f}")
        title = Message("cli.finding", number=number, title=finding.title, kind=finding.kind, cost=cost)
        terminal.say(title, indent=2)
        terminal.say(finding.evidence, indent=5)
        if 0 < len(finding.steps) < finding.steps_judged:
            steps = names_text(map(str, finding.steps), _MOST_STEPS)
            terminal.say(Message("ticket.worst_steps", steps=steps), indent=5)
        terminal.say(finding.advice, indent=5)
    if len(diagnosis.findings) > _MOST_FINDINGS:
        terminal.say(Message("cli.more_findings", count=len(diagnosis.findings) - _MOST_FINDINGS), indent=2)
    for bottleneck in diagnosis.bottlenecks:
        terminal.say(Message("cli.bottleneck", kind=bottleneck.kind, title=bottleneck.title), indent=2)
        terminal.say(bottleneck.evidence, indent=5)
        terminal.say(bottleneck.advice, indent=5)
    for reason in diagnosis.unjudged:
        terminal.say(reason, indent=2)


def _show_times(run: Run, diagnosis: Diagnosis) -> None:
    from mstxan.analysis.device_health import peak_memory_message
    from mstxan.write.digest import digest_tables, replay_lines

    for table in digest_tables(run, diagnosis, markers=_MOST_MARKERS, operators=_MOST_OPERATORS):
        terminal.say()
        terminal.say(table.title, bold=True)
        terminal.show_table(table.header, table.rows, right=table.number_columns)
    lines = [line for line in (*replay_lines(run, diagnosis), peak_memory_message(run)) if line]
    if lines:
        terminal.say()
    for line in lines:
        terminal.say(line)
