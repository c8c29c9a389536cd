"""`mstxan check`."""

from __future__ import annotations

from pathlib import Path

import click

from mstxan.cli import options, terminal
from mstxan.errors import MstxanError
from mstxan.text import Message, numbers_text


@click.command("check", short_help="List the captures, what each offers, and what to change.")
@options.paths
@options.grouping
@options.jobs
@options.scheduler
@options.strict
@options.language
def command(
    paths: tuple[Path, ...], grouping: str, jobs: int | None, scheduler: str | None, strict: bool, lang: str
) -> None:
    """List each capture under DIR with its layers and its breakdown's basis, and say how to capture more.

    Nothing is written.

    \b
    Examples:
      mstxan check ./prof
      mstxan check prof.tar.gz --strict
    """
    from mstxan.collect.inventory import take_inventory
    from mstxan.collect.load import Source
    from mstxan.model.run import layer_name

    with terminal.progress(Message("cli.reading")) as progress:
        inventory = take_inventory(Source(paths, jobs, scheduler, grouping=grouping), progress)
    rows = [
        (
            *(
                "-" if value in (None, "") else str(value)
                for value in (item.rank, item.host, item.format, item.markers, item.spans, item.steps)
            ),
            ", ".join(layer_name(layer, item.platform) for layer in item.layers) or "-",
            "-" if item.basis is None else item.basis.name.lower(),
            item.path,
        )
        for item in inventory.items
    ]
    columns = ("rank", "host", "format", "markers", "spans", "steps", "layers", "basis", "path")
    terminal.show_table([Message(f"cli.column.{key}") for key in columns], rows, right=(0, 3, 4, 5))
    for advice, ranks in inventory.advice.items():
        terminal.say()
        terminal.say(Message("cli.advice", ranks=numbers_text(ranks) or "-", why=advice))
        terminal.say(advice.remedy, indent=2)
    terminal.show_notes(inventory.notes)
    terminal.show_problems(inventory.problems)
    if not inventory.readable:
        raise MstxanError(Message("collect.nothing_readable", count=len(inventory.items)))
    options.end_if_strict(strict, inventory.problems)
