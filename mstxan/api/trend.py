"""`mstxan.trend`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from mstxan.analysis.trend.following import Unreadable, follow_runs
from mstxan.analysis.trend.snapshot import Snapshot, take_snapshot
from mstxan.api import arguments
from mstxan.api.analysis import analyze
from mstxan.api.arguments import PathLike
from mstxan.api.comparison import as_analysed, checked_limits
from mstxan.api.results import Analysis
from mstxan.breakdown.from_marker_totals import with_breakdown_of_totals
from mstxan.errors import MstxanError, Problem
from mstxan.model.min_effect import MIN_EFFECT
from mstxan.model.progress import Progress
from mstxan.model.table import encodable
from mstxan.model.trend import TrendHistory
from mstxan.text import LANGUAGES, Message
from mstxan.write.trend import tables, wording
from mstxan.write.trend.folder import write_trend

ProgressBar = Callable[[Path], AbstractContextManager[Progress | None]]
"""Gives the `progress` of `analyze` for one run."""


class Trend:
    """The results of `trend`."""

    def __init__(self, history: TrendHistory, inputs: list[Path]) -> None:
        self._history = history
        self._inputs = inputs

    @property
    def headline(self) -> str:
        """Whether and where the step time changed, in English."""
        return wording.headline(self._history).render()

    @cached_property
    def runs(self) -> pd.DataFrame:
        """What `trend.csv` holds: a row per run."""
        return tables.run_table(self._history)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `trend.json` holds, in English."""
        return tables.summary(self._history, "en")

    @property
    def changes(self) -> list[dict[str, Any]]:
        """The lasting changes in order, each with `run` and `change_percent`."""
        return list(self.summary["changes"])

    @property
    def problems(self) -> list[dict[str, Any]]:
        return list(self.summary["problems"])

    def write(self, out: PathLike = "mstxan-trend", *, lang: str = "en") -> Path:
        """Write every output file into the folder `out`, and return the page's path."""
        lang = arguments.one_of(lang, LANGUAGES, "--lang")
        return write_trend(arguments.as_paths(out)[0], self._history, self._inputs, lang)

    def __repr__(self) -> str:
        return f"<Trend: {self.headline}>"


def trend(
    runs: PathLike | Analysis | Iterable[PathLike | Analysis],
    *more_runs: PathLike | Analysis,
    min_effect: float = MIN_EFFECT,
    grouping: str = "auto",
    jobs: int | None = None,
    show_secrets: bool = False,
) -> Trend:
    """Follow a job over runs in the order given, each a path that `analyze` reads, or what it returned.

    A run that cannot be read becomes a problem. Raises MstxanError on wrong usage, or if none can be read.
    """
    options = {"grouping": grouping, "jobs": jobs, "show_secrets": show_secrets}
    return follow(_each_run([runs, *more_runs]), min_effect, options, lambda path: nullcontext())


def follow(
    runs: Iterable[Path | Analysis], min_effect: float, options: dict[str, Any], progress_bar: ProgressBar
) -> Trend:
    """Runs are read one at a time, and only a snapshot of each is kept."""
    checked_limits(None, min_effect)
    results: list[Snapshot | Unreadable] = []
    errors = []
    for run in runs:
        if isinstance(run, Analysis):
            results.append(_snapshot(run))
            continue
        try:
            with progress_bar(run) as progress:
                results.append(_snapshot(analyze(run, progress=progress, **options)))
        except MstxanError as error:
            errors.append(error)
            results.append(_unreadable(run, error))

    if errors and len(errors) == len(results):
        raise errors[0]
    if len(results) < 2:
        raise MstxanError(Message("trend.too_few_given", count=len(results)))
    inputs = [path for result in results if isinstance(result, Snapshot) for path in result.inputs]
    return Trend(follow_runs(results, float(min_effect)), inputs)


def _each_run(given: Iterable[Any]) -> Iterator[Path | Analysis]:
    for item in given:
        if isinstance(item, Analysis):
            yield item
        elif isinstance(item, Iterable) and not isinstance(item, str | bytes | os.PathLike):
            yield from _each_run(item)
        else:
            yield from arguments.as_paths(item)


def _snapshot(analysis: Analysis) -> Snapshot:
    return take_snapshot(as_analysed(analysis), with_breakdown_of_totals)


def _unreadable(run: Path, error: MstxanError) -> Unreadable:
    path = encodable(str(run))
    message = Message("trend.unreadable", reason=error.message, advice=error.message.remedy)
    causes = [Problem(cause.message, str(Path(path, cause.path)), cause.rank) for cause in error.problems]
    return Unreadable(path, [Problem(message, path), *causes])
