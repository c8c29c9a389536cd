"""`mstxan demo`."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mstxan.cli import options, terminal
from mstxan.errors import MstxanError
from mstxan.model.fault_kinds import FAULT_KINDS
from mstxan.text import Message, names_text, numbers_text

if TYPE_CHECKING:
    from mstxan.simulate.job import Job


@click.command("demo", short_help="See a report on a simulated job.")
@options.output("mstxan-demo")
@click.option(
    "--fault",
    type=click.Choice([*FAULT_KINDS, "none"]),
    default="slow_device",
    show_default=True,
    metavar="KIND",
    help=f"What is wrong with the job: {', '.join(FAULT_KINDS)} or none.",
)
@click.option(
    "--ranks",
    type=click.IntRange(2, 16384),
    metavar="N",
    default=32,
    show_default=True,
    help="How many ranks the job has.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Draw other noise.")
@options.language
@options.open_report
def command(out: Path, fault: str, ranks: int, seed: int, lang: str, open_report: bool) -> None:
    """Simulate a marked training job, write it as torch_npu databases in OUT/captures, and analyse those.

    \b
    Examples:
      mstxan demo --open
      mstxan demo --fault gc_pause --ranks 64
      mstxan demo --fault none -o healthy
    """
    from mstxan.api.analysis import analyze
    from mstxan.cli.analyze import report
    from mstxan.simulate.demo_captures import demo_job, write_demo

    job = demo_job(None if fault == "none" else fault, ranks, seed)
    folder = out / "captures"
    _refuse_foreign_data(folder)
    with terminal.progress(Message("demo.writing")) as progress:
        write_demo(job, folder, progress)
    with terminal.progress(Message("cli.reading")) as progress:
        analysis = analyze(folder, progress=progress)
    terminal.say(_planted(job))
    report(analysis, out, lang, open_report)


def _refuse_foreign_data(folder: Path) -> None:
    from mstxan.read.discover import discover
    from mstxan.simulate.demo_captures import is_own_capture

    others = [path for path in folder.glob("*") if not is_own_capture(path)]
    with tempfile.TemporaryDirectory(prefix="mstxan-") as scratch:
        found = {path.name: discover([path], Path(scratch)) for path in others}
    if names := sorted(name for name, inside in found.items() if inside.captures or inside.logs):
        raise MstxanError(Message("demo.foreign", folder=folder, names=names_text(names, 5)))


def _planted(job: Job) -> Message:
    if not job.faults:
        return Message("demo.healthy")
    (fault,) = job.faults
    if fault.kind == "step_change":
        return Message("demo.lasting_fault", kind=fault.kind, step=job.first_step + job.step_of(fault))
    key = "demo.fault" if fault.ranks else "demo.moving_fault"
    return Message(key, kind=fault.kind, ranks=numbers_text(fault.ranks))
