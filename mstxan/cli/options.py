"""Options that several commands share, so that they agree."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from mstxan.text import LANGUAGES, default_language

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def output(default: str) -> Decorator:
    return click.option(
        "-o",
        "--output",
        "out",
        type=click.Path(file_okay=False, path_type=Path),
        default=default,
        show_default=True,
        help="Folder for the results.",
    )


def _remember_language(ctx: click.Context, _: click.Parameter, lang: str) -> str:
    ctx.meta["lang"] = lang
    return lang


language = click.option(
    "--lang",
    type=click.Choice(LANGUAGES),
    default=default_language,
    is_eager=True,
    callback=_remember_language,
    help="Language of messages and of the report's opening view.  [default: from the locale]",
)
open_report = click.option("--open", "open_report", is_flag=True, help="Open the report in a browser.")
jobs = click.option(
    "-j",
    "--jobs",
    type=click.IntRange(min=1),
    help="Worker processes.  [default: one per usable core, as memory allows]",
)
