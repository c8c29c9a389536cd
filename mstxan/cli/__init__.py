"""The command line: the only code that prints or picks an exit status."""

from __future__ import annotations

import atexit
import gc
import os
import signal
import sys
from importlib import import_module
from typing import Any

import click

from mstxan.cli import options, terminal
from mstxan.errors import MstxanError
from mstxan.libraries import explaining_import_errors
from mstxan.text import Message

COMMANDS = ("analyze", "check", "compare", "packing", "demo", "mstx_sum")
_INTERRUPTED = 130


class _Commands(click.Group):
    """Finds each command as `command` in the module of its name, and turns errors into exit statuses."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"mstxan.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with explaining_import_errors():
                return super().invoke(ctx)
        except MstxanError as error:
            terminal.show_error(error)
            ctx.exit(2)
        except KeyboardInterrupt:
            terminal.warn(Message("cli.interrupted"))
            ctx.exit(_INTERRUPTED)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@options.version
def cli() -> None:
    """Find who is slow, why, and what it costs, in MSTX profiles from Ascend NPU clusters.

    \b
    Examples:
      mstxan demo                  see a report on a simulated job
      mstxan analyze ./prof        analyse your own
      mstxan compare before after  see what changed
    """


def main() -> None:
    # Nothing here multiplies matrices, and on 192 cores BLAS would start 192 threads in every process.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing pandas makes many objects and no garbage, so collecting at start and at exit is wasted.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # A scheduler's SIGTERM then cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    cli(prog_name="mstxan")
