"""`mstxan packing`: what padding costs, and what packing would save."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mstxan.cli import options, terminal
from mstxan.text import Message, Text

if TYPE_CHECKING:
    from mstxan.packing.study import Study


def _count(name: str, metavar: str, default: int | None, text: str) -> options.Decorator:
    kind = click.IntRange(1, 1_000_000_000)
    return click.option(name, metavar=metavar, type=kind, default=default, show_default=True, help=text)


@click.command("packing", short_help="Show what padding costs and what packing would save.")
@click.argument("data", type=click.Path(path_type=Path))
@click.option(
    "--tokenizer", metavar="NAME_OR_PATH", help="For text: a hub name, a folder or a tokenizer.json."
)
@click.option(
    "--column",
    "columns",
    metavar="NAME",
    multiple=True,
    help="The column to measure. Repeat it to join several text columns.  [default: detected]",
)
@_count("--batch-size", "N", 8, "Samples in one rank's padded batch.")
@_count("--pack-length", "L", 8192, "Tokens in a pack.")
@click.option(
    "--overlong",
    type=click.Choice(["truncate", "drop", "split"]),
    default="truncate",
    show_default=True,
    help="What happens to samples longer than L, in every strategy.",
)
@_count("--ranks", "R", None, "Data-parallel ranks: also estimate the slowdown from imbalance.")
@_count("--hidden-size", "H", 4096, "The model's hidden size, which sets attention's share of the work.")
@click.option("--write-plan", is_flag=True, help="Save each pack's sample indices and lengths.")
@options.output("mstxan-packing")
@options.language
@options.open_report
def command(
    data: Path,
    tokenizer: str | None,
    columns: tuple[str, ...],
    write_plan: bool,
    out: Path,
    lang: str,
    open_report: bool,
    **settings: Any,
) -> None:
    """Show what padding costs on a data set, and what packing would save.

    DATA is a list of lengths, one per line, or a CSV, JSON, JSON Lines, Parquet or Arrow file that holds a
    length column, input_ids, a text column, or Alpaca, ShareGPT or OpenAI-style records.
    It may also be a folder of such files.

    \b
    Examples:
      mstxan packing lengths.txt --batch-size 4 --pack-length 4096
      mstxan packing alpaca.json --tokenizer Qwen/Qwen2.5-7B
      mstxan packing train.parquet --ranks 16 --write-plan
    """
    from mstxan.packing.dataset import read_dataset
    from mstxan.packing.study import PackingSettings, study_dataset
    from mstxan.write.packing.folder import PAGE, write_packing

    with terminal.progress(Message("packing.reading")) as progress:
        dataset = read_dataset(data, columns, tokenizer, progress)
    terminal.show_problems(dataset.problems)
    terminal.show_notes(dataset.notes)
    study = study_dataset(dataset, PackingSettings(**settings))
    files = [data / shard.file for shard in dataset.shards] or [data]
    write_packing(study, out, lang, plan=write_plan, inputs=files)
    _show(study)
    terminal.show_report(out / PAGE, open_report)


def _show(study: Study) -> None:
    from mstxan.write.packing import wording

    terminal.say(wording.source_sentence(study))
    for warning in wording.warnings(study):
        terminal.say(warning)
    terminal.say()
    _show_strategies(study)
    terminal.say(Message("packing.cost_meaning"))
    terminal.say()
    terminal.say(wording.recommendation(study), bold=True)
    for step in wording.next_steps(study):
        terminal.say(step, indent=2)


def _show_strategies(study: Study) -> None:
    from mstxan.write.packing import wording

    # Each figure is a field of `StrategyResult`, and the name of its heading too.
    figures = ["cost", "mean_sample_cost"]
    if study.settings.ranks:
        figures.append("slowdown")
    rows: list[list[Text]] = []
    for strategy, outcome in study.outcomes.items():
        cells = [f"{getattr(outcome, figure):.3f}" for figure in figures]
        speedup = f"{study.speedup(strategy):.2f}"
        rows.append([strategy, wording.strategy_name(study, strategy), *cells, speedup])
    header = [Message(f"packing.{name}") for name in ("key", "strategy", *figures, "speedup")]
    terminal.show_table(header, rows, right=range(2, len(header)))
