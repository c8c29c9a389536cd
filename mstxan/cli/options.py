"""Options that several commands share, so that they agree."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from mstxan import __version__
from mstxan.cli import terminal
from mstxan.errors import Problem
from mstxan.model.groupings import GROUPINGS
from mstxan.model.min_effect import MIN_EFFECT
from mstxan.text import LANGUAGES, Message, default_language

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
    metavar="N",
    help="Worker processes.  [default: one per usable core, as memory allows]",
)
scheduler = click.option(
    "--scheduler", metavar="tcp://HOST:PORT", help="Read the captures on a Dask cluster, where they lie."
)
paths = click.argument(
    "paths", metavar="DIR...", nargs=-1, required=True, type=click.Path(readable=False, path_type=Path)
)
grouping = click.option(
    "--grouping",
    type=click.Choice(GROUPINGS),
    default="auto",
    show_default=True,
    help="What captures with the same rank are; auto decides from the captures.",
)
kernels = click.option(
    "--no-kernels",
    "kernels",
    is_flag=True,
    flag_value=False,
    default=True,
    help="Do not read kernels. Quicker, but compute and idle time cannot be told apart.",
)
min_effect = click.option(
    "--min-effect",
    type=float,
    default=MIN_EFFECT,
    show_default=True,
    metavar="PCT",
    help="The smallest change that counts as slower or faster.",
)
strict = click.option("--strict", is_flag=True, help="Exit with status 1 if there is any problem.")
show_secrets = click.option(
    "--show-secrets", is_flag=True, help="Mask no setting. The results may then hold passwords and tokens."
)
version = click.version_option(__version__, prog_name="mstxan")
_MARKERS = (
    click.option("--include", metavar="REGEX", multiple=True, help="List only markers whose name matches."),
    click.option("--exclude", metavar="REGEX", multiple=True, help="Do not list markers that match."),
    click.option("--domain", metavar="NAME", multiple=True, help="List only markers of this MSTX domain."),
    click.option(
        "--names",
        type=click.Choice(["own", "path"]),
        default="own",
        show_default=True,
        help="Name a marker by its own text, or as outer::inner.",
    ),
    click.option(
        "--rename", metavar="REGEX=NAME", multiple=True, help="Call every marker that matches NAME."
    ),
    click.option(
        "--step-marker", metavar="REGEX", help="The marker that defines steps, if a capture has none."
    ),
    click.option(
        "--spans-from",
        type=click.Choice(["auto", "markers", "annotations", "both"]),
        default="auto",
        show_default=True,
        help="What to time; auto takes annotations if there are no markers.",
    ),
    click.option("--work", metavar="REGEX", multiple=True, help="Count these markers as work."),
    click.option("--wait", metavar="REGEX", multiple=True, help="Count these markers as waiting for others."),
)

_SIZE = click.IntRange(min=1)
_LAYOUT = (
    click.option("--tp", type=_SIZE, metavar="N", help="Tensor parallel size, if not in the captures."),
    click.option("--pp", type=_SIZE, metavar="N", help="Pipeline parallel size, likewise."),
    click.option("--dp", type=_SIZE, metavar="N", help="Data parallel size, likewise."),
    click.option("--cp", type=_SIZE, metavar="N", help="Context parallel size, likewise."),
    click.option("--ep", type=_SIZE, metavar="N", help="Expert parallel size, likewise."),
    click.option(
        "--rank-order",
        metavar="ORDER",
        help="How the job numbers its ranks, fastest first.  [default: tp-cp-ep-dp-pp]",
    ),
)


def layout(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options that give the parallel layout."""
    for option in reversed(_LAYOUT):
        command = option(command)
    return command


def markers(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options that decide which spans there are, what they are called, and which are waiting."""
    for option in reversed(_MARKERS):
        command = option(command)
    return command


def typed(values: Mapping[str, Any]) -> dict[str, object]:
    """The options that the user gave, by their flags' names, for a command that reproduces a result."""
    source = click.get_current_context().get_parameter_source
    given = {name: value for name, value in values.items() if source(name) != ParameterSource.DEFAULT}
    if "kernels" in given:
        given["no_kernels"] = not given.pop("kernels")
    return given


def end_if_strict(strict: bool, problems: Sequence[Problem]) -> None:
    if strict and problems:
        terminal.warn(Message("cli.strict"))
        click.get_current_context().exit(1)
