"""Printing: results to standard output; progress, problems and errors to standard error."""

from __future__ import annotations

import re
import sys
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from mstxan.errors import MstxanError, Problem
from mstxan.text import Message, Text, default_language, numbers_text, rendered

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_MOST_PROBLEMS = 20
_WIDEST_CELL = 60


def language() -> str:
    ctx = click.get_current_context(silent=True)
    return str((ctx and ctx.meta.get("lang")) or default_language())


def plain(text: Text) -> str:
    """The text in the user's language, with control characters spelled out so that they cannot act."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], rendered(text, language()))


def say(text: Text = "", *, bold: bool = False, indent: int = 0) -> None:
    click.secho(" " * indent + plain(text), bold=bold)


def warn(text: Text) -> None:
    click.secho(plain(text), fg="yellow", err=True)


def show_notes(notes: Sequence[Message]) -> None:
    for note in notes:
        click.echo(plain(Message("cli.note", text=note)), err=True)


def show_problems(problems: Sequence[Problem]) -> None:
    """Problems with the same text are printed once, with all their ranks."""
    alike: dict[str, list[Problem]] = {}
    for problem in problems:
        alike.setdefault(plain(problem.message), []).append(problem)
    for first, *others in list(alike.values())[:_MOST_PROBLEMS]:
        ranks = {p.rank for p in (first, *others) if p.rank is not None}
        places = [plain(Message("cli.rank", ranks=numbers_text(ranks)))] if ranks else []
        if first.path:
            places.append(plain(first.path) + (f" (+{len(others)})" if others else ""))
        place = ", ".join(places) + ": " if places else ""
        warn(Message("cli.problem", place=place, reason=first.message))
        click.echo(f"  {plain(first.message.remedy)}", err=True)
    if len(alike) > _MOST_PROBLEMS:
        warn(Message("cli.more_problems", count=len(alike) - _MOST_PROBLEMS))


def show_error(error: MstxanError) -> None:
    show_problems(error.problems)
    click.secho(plain(Message("cli.error", reason=error.message)), fg="red", err=True)
    click.echo(f"  {plain(error.message.remedy)}", err=True)


def show_table(header: Sequence[Text], rows: Sequence[Sequence[Text]], right: Collection[int] = ()) -> None:
    """Aligned columns; those numbered in `right` are set flush right."""
    lines = [[*(_shortened(plain(cell)) for cell in row[:-1]), plain(row[-1])] for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        pads = [" " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [pads[i] + cell if i in right else cell + pads[i] for i, cell in enumerate(line)]
        click.secho("  ".join(cells).rstrip(), bold=number == 0)


def show_report(report: Path, open_in_browser: bool) -> None:
    """Say where the results are."""
    say()
    say(Message("cli.report", path=report), bold=True)
    say(Message("cli.files", path=report.parent))
    if open_in_browser:
        import webbrowser

        if not webbrowser.open(report.resolve().as_uri()):
            warn(Message("cli.no_browser"))


@contextmanager
def progress(label: Message) -> Iterator[Callable[[int, int | None], None]]:
    """Yield `update(done, total)`, which draws a bar when standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    import time

    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    # No refresh thread: worker processes are forked while the bar is up.
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task = bar.add_task(plain(label), total=None)
        drawn = 0.0

        def update(done: int, total: int | None) -> None:
            nonlocal drawn
            if done == total or time.monotonic() - drawn > 0.1:
                bar.update(task, completed=done, total=total, refresh=True)
                drawn = time.monotonic()

        yield update


def _shortened(cell: str) -> str:
    half = _WIDEST_CELL // 2
    return cell if len(cell) <= _WIDEST_CELL else f"{cell[: half - 1]}…{cell[-half:]}"


def _width(cell: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in cell)
