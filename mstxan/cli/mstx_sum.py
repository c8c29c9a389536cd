"""`mstxan mstx_sum`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mstxan.cli import options, terminal
from mstxan.errors import MstxanError
from mstxan.text import Message, numbers_text

if TYPE_CHECKING:
    from mstxan.api.results import Analysis

# These errors of `analyze` name flags that this command lacks.
_IN_OWN_TERMS = {
    "options.no_ranks": "vendor.no_ranks",
    "options.no_steps": "vendor.no_steps",
    "collect.needs_captures": "vendor.needs_captures",
}
_EVERY_STEP = -1
_PATH = click.Path(path_type=Path)


@click.command("mstx_sum", short_help="Write the files of msprof-analyze's mstx_sum, with its flags.")
@click.argument("word", type=click.Choice(["cluster"]), required=False, expose_value=False, metavar="")
@click.option("-d", "--profiling_path", "path", type=_PATH, required=True, help="Folder of captures.")
@click.option("-o", "--output_path", "out", type=_PATH, help="Folder for the results.  [default: as -d]")
@click.option("--rank_list", metavar="LIST", default="all", show_default=True, help="Such as 0,1,2 or 0-7.")
@click.option("--step_id", type=int, default=_EVERY_STEP, help="Only this step.  [default: all]")
@click.option(
    "--export_type",
    type=click.Choice(["db", "text", "notebook"]),
    default="db",
    show_default=True,
    help="Four tables in cluster_analysis.db, four CSVs, or the CSVs and report.html.",
)
@click.option("-m", "--mode", type=click.Choice(["mstx_sum"]), expose_value=False, help="Has no effect.")
@click.option("--parallel_mode", type=click.Choice(["concurrent"]), expose_value=False, help="Has no effect.")
@click.option("--force", is_flag=True, expose_value=False, help="Has no effect.")
@options.jobs
@options.strict
@options.language
def command(
    path: Path,
    out: Path | None,
    rank_list: str,
    step_id: int,
    export_type: str,
    jobs: int | None,
    strict: bool,
    lang: str,
) -> None:
    """Stand in for `msprof-analyze cluster -m mstx_sum`: its flags, files, columns, units and names.

    The results go to cluster_analysis_output in the output folder.

    \b
    Examples:
      mstxan mstx_sum -d ./prof
      mstxan mstx_sum -d ./prof -o ./out --export_type text --rank_list 0-7 --step_id 12
    """
    analysis = _analysed(path, rank_list, step_id, jobs)

    # These load pandas, so they are imported only once the workers have had their head start.
    from mstxan.write.report.page import write_report
    from mstxan.write.vendor.folder import write_vendor_files

    run = analysis._run
    report = partial(write_report, run=run, diagnosis=analysis._diagnosis, lang=lang)
    written = write_vendor_files(run, _output_folder(out, path), export_type, report)

    terminal.show_notes(run.notes)
    terminal.show_problems(run.problems)
    if run.simulated:
        terminal.say(Message("cli.simulated"))
    ranks = numbers_text(run.members["rank"].tolist())
    terminal.say(Message("vendor.written", ranks=ranks, path=written))
    options.end_if_strict(strict, run.problems)


def _output_folder(given: Path | None, profiling_path: Path) -> Path:
    """As the vendor does, this writes beside the captures unless told otherwise."""
    if given:
        return given.expanduser()
    path = profiling_path.expanduser()
    return path if path.is_dir() else path.parent


def _analysed(path: Path, rank_list: str, step_id: int, jobs: int | None) -> Analysis:
    from mstxan.api.analysis import analyze
    from mstxan.model.selection import Numbers

    wants_every_rank = rank_list.strip().lower() == "all"
    # The list is parsed here so that an error in it names this command's flag.
    ranks = None if wants_every_rank else str(Numbers.parse(rank_list, "--rank_list"))
    steps = None if step_id == _EVERY_STEP else step_id
    try:
        with terminal.progress(Message("cli.reading")) as progress:
            return analyze(
                path,
                ranks=ranks,
                steps=steps,
                spans=True,
                spans_from="markers",
                kernels=False,
                jobs=jobs,
                progress=progress,
            )
    except MstxanError as error:
        if key := _IN_OWN_TERMS.get(error.message.key):
            raise MstxanError(Message(key, **error.message.values), error.problems) from error
        raise
