"""The command line: the only code that prints or picks an exit status."""

from __future__ import annotations

import atexit
import gc
import os
import sys
import traceback
from importlib import import_module
from typing import Any

import click

from mstxan.cli import options, process, terminal
from mstxan.errors import MstxanError
from mstxan.libraries import explaining_import_errors
from mstxan.text import Message

COMMANDS = ("analyze", "check", "compare", "trend", "packing", "demo", "mstx_sum")
# Status 1 is a verdict, such as a regression, so no failure of mstxan's own may end with it.
_FAILED = 2
_INTERRUPTED = 130


class _Commands(click.Group):
    """Finds each command as `command` in the module of its name, and turns errors into exit statuses."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"mstxan.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with explaining_import_errors(), process.recognising_lack_of_memory():
                return super().invoke(ctx)
        except MstxanError as error:
            terminal.show_error(error)
            ctx.exit(_FAILED)
        except MemoryError:
            terminal.show_error(MstxanError(Message("process.out_of_memory")))
            ctx.exit(_FAILED)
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
      mstxan trend nightly/*       see when it changed
    """


def main() -> None:
    # Nothing here multiplies matrices, and on 192 cores BLAS would start 192 threads in every process.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing pandas makes many objects and no garbage, so collecting at start and at exit is wasted.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    # While one thread imports or builds the report, another needs the GIL only briefly, but often.
    sys.setswitchinterval(0.001)

    stdout = process.guard_stream("stdout")
    process.guard_stream("stderr")
    stop = process.StopRequests()
    status = _run(stop)
    stop.close()

    sys.stdout.flush()
    failure = stdout.failure if stdout else None
    if isinstance(failure, BrokenPipeError):
        # The reader chose to stop, as `head` does, which changes no verdict.
        terminal.warn(Message("process.output_closed"))
    elif failure:
        terminal.show_error(MstxanError(Message("process.output_failed", cause=failure.strerror)))
        status = status or _FAILED
    sys.exit(status)


def _run(stop: process.StopRequests) -> int:
    """Run the command line, and return its exit status whatever goes wrong."""
    try:
        # Returns the status of an early exit, and None otherwise.
        return cli.main(prog_name="mstxan", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (Exception, KeyboardInterrupt) as error:
        # A library that is interrupted may raise an error of its own instead.
        if stop.received:
            terminal.warn(Message("cli.interrupted"))
            return _INTERRUPTED
        if os.environ.get("MSTXAN_TRACEBACK"):
            traceback.print_exc()
        cause = f"{type(error).__name__}: {error}"
        terminal.show_error(MstxanError(Message("process.unexpected", cause=cause)))
        return _FAILED
