"""`mstxan.compare`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from mstxan.analysis.comparison.difference import Analysed, compare_runs
from mstxan.api import arguments
from mstxan.api.analysis import analyze
from mstxan.api.arguments import PathLike
from mstxan.api.results import Analysis
from mstxan.breakdown.from_marker_totals import with_breakdown_of_totals
from mstxan.errors import MstxanError
from mstxan.model.comparison import SIDES, Difference
from mstxan.model.min_effect import MIN_EFFECT
from mstxan.model.table import encodable
from mstxan.text import LANGUAGES, Message, default_language
from mstxan.write.compare import tables
from mstxan.write.compare.folder import write_comparison
from mstxan.write.notebook import comparison_html


class Comparison:
    """The results of `compare`."""

    def __init__(self, difference: Difference, command: str) -> None:
        self._difference = difference
        self._command = command

    @property
    def headline(self) -> str:
        """The change in step time, and in tokens per second if known, in English."""
        return self._difference.headline.render()

    @property
    def gate(self) -> str | None:
        """`pass`, `fail` or `unknown`; None without `fail_above`."""
        return self._difference.gate.outcome if self._difference.gate else None

    @cached_property
    def markers(self) -> pd.DataFrame:
        """What `compare.csv` holds: a row per marker and layer."""
        return tables.marker_table(self._difference)

    @cached_property
    def operators(self) -> pd.DataFrame:
        """What `compare_operators.csv` holds: a row per operator."""
        return tables.operator_table(self._difference)

    @cached_property
    def breakdown(self) -> pd.DataFrame:
        """A step as compute, communication, waiting and so on, whose changes add up to its change."""
        return tables.part_table(self._difference)

    @cached_property
    def account(self) -> pd.DataFrame:
        """A step as its markers' own times, whose changes add up to its change."""
        return tables.account_table(self._difference)

    @cached_property
    def settings(self) -> pd.DataFrame:
        """The configuration keys that differ."""
        return tables.settings_table(self._difference)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `compare.json` holds, in English."""
        return tables.summary(self._difference, "en")

    def write(self, out: PathLike = "mstxan-compare", *, lang: str = "en") -> Path:
        """Write every output file into the folder `out`, and return the page's path."""
        lang = arguments.one_of(lang, LANGUAGES, "--lang")
        return write_comparison(arguments.as_paths(out)[0], self._difference, self._command, lang)

    def _repr_html_(self) -> str:
        """What a notebook shows: the verdict and the main chart, in the locale's language."""
        return comparison_html(self._difference, default_language())

    def __repr__(self) -> str:
        return f"<Comparison: {self.headline}>"


def compare(
    base: PathLike | Analysis,
    new: PathLike | Analysis,
    *,
    fail_above: float | None = None,
    min_effect: float = MIN_EFFECT,
    kernels: bool = True,
    grouping: str = "auto",
    jobs: int | None = None,
    show_secrets: bool = False,
) -> Comparison:
    """Compare two runs, each a path that `analyze` reads, or what `analyze` returned.

    `fail_above` and `min_effect` are percentages. Raises MstxanError as `analyze` does.
    """
    limits = checked_limits(fail_above, min_effect) | {"show_secrets": show_secrets}
    analyses = [
        side
        if isinstance(side, Analysis)
        else analyze_side(
            label, side, kernels=kernels, grouping=grouping, jobs=jobs, show_secrets=show_secrets
        )
        for label, side in zip(SIDES, (base, new), strict=True)
    ]
    # What an Analysis was filtered by cannot always be said in one command.
    from_paths = not any(isinstance(side, Analysis) for side in (base, new))
    options = limits | {"no_kernels": not kernels, "grouping": grouping != "auto" and grouping}
    return compare_analyses(analyses, fail_above, min_effect, options if from_paths else None)


def analyze_side(label: str, path: PathLike, **options: Any) -> Analysis:
    """As `analyze`, but an error says which run it is about."""
    try:
        return analyze(path, **options)
    except MstxanError as error:
        side, cause = Message(f"compare.{label}"), error.message
        message = Message("compare.side_error", side=side, reason=cause, advice=cause.remedy)
        raise MstxanError(message, error.problems) from error


def checked_limits(fail_above: float | None, min_effect: float) -> dict[str, object]:
    """The two as options of a command line."""
    if fail_above is not None and not 0 <= fail_above < math.inf:
        raise MstxanError(Message("compare.bad_percent", option="--fail-above", value=fail_above))
    if not 0 < min_effect < math.inf:
        raise MstxanError(Message("compare.bad_percent", option="--min-effect", value=min_effect))
    return {
        "fail_above": fail_above is not None and f"{fail_above:g}",
        "min_effect": min_effect != MIN_EFFECT and f"{min_effect:g}",
    }


def compare_analyses(
    analyses: list[Analysis],
    fail_above: float | None,
    min_effect: float,
    options: Mapping[str, object] | None,
) -> Comparison:
    """`options` go into the command that reproduces the comparison; with None there is no such command."""
    paths = [analysis._extras.paths[0] for analysis in analyses]
    base, new = map(as_analysed, analyses)
    command = "" if options is None else arguments.command_line("compare", paths, options)
    # A numpy number could not be written as JSON.
    threshold = None if fail_above is None else float(fail_above)
    difference = compare_runs(base, new, float(min_effect), threshold, with_breakdown_of_totals)
    return Comparison(difference, command)


def as_analysed(analysis: Analysis) -> Analysed:
    return Analysed(encodable(str(analysis._extras.paths[0])), analysis._run, analysis._diagnosis)
