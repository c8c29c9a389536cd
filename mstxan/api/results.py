"""What `analyze` returns."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from mstxan.api import arguments
from mstxan.api.arguments import PathLike
from mstxan.model.breakdown import with_plain_texts
from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import Run
from mstxan.text import LANGUAGES, default_language
from mstxan.write import tables
from mstxan.write.analysis_folder import Extras, write_analysis
from mstxan.write.breakdown_tables import breakdown_table, operator_table
from mstxan.write.collectives_csv import collectives_sheet
from mstxan.write.summary import summary


class Analysis:
    """The results of `analyze`. Each table has the columns of the file that it is named after."""

    def __init__(self, run: Run, diagnosis: Diagnosis, extras: Extras) -> None:
        self._run = run
        self._diagnosis = diagnosis
        self._extras = extras

    @cached_property
    def mark_stats(self) -> pd.DataFrame:
        """A row per name, rank and step."""
        return _plain(tables.mark_table(self._run))

    @cached_property
    def steps(self) -> pd.DataFrame:
        """Each rank's step times."""
        return _plain(tables.step_table(self._run))

    @cached_property
    def breakdown(self) -> pd.DataFrame:
        """Each rank's steps, split into compute, communication, input and idle time."""
        return _plain(breakdown_table(self._run))

    @cached_property
    def operators(self) -> pd.DataFrame:
        """A row per role, marker and operator, costliest first."""
        return _plain(operator_table(self._run))

    @cached_property
    def all_fwk_stats(self) -> pd.DataFrame:
        """Statistics of Framework time over ranks, per step and name."""
        return _plain(tables.statistics_table(self._run, "framework"))

    @cached_property
    def all_cann_stats(self) -> pd.DataFrame:
        """The same for CANN time."""
        return _plain(tables.statistics_table(self._run, "cann"))

    @cached_property
    def all_device_stats(self) -> pd.DataFrame:
        """The same for Device time."""
        return _plain(tables.statistics_table(self._run, "device"))

    @cached_property
    def collectives(self) -> pd.DataFrame:
        """A row per role, communication group, operation and size."""
        return _plain(collectives_sheet(self._run))

    @cached_property
    def spans(self) -> pd.DataFrame | None:
        """Every single call, if `analyze` was given `spans=True`."""
        spans = self._run.spans
        return None if spans is None else _plain(tables.span_table(self._run, spans))

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds, in English."""
        return summary(self._run, self._diagnosis, "en")

    @property
    def findings(self) -> list[dict[str, Any]]:
        """Costliest first."""
        return list(self.summary["findings"])

    @property
    def bottlenecks(self) -> list[dict[str, Any]]:
        """Largest first."""
        return list(self.summary["bottlenecks"])

    @property
    def problems(self) -> list[dict[str, Any]]:
        return list(self.summary["problems"])

    def write(self, out: PathLike = "mstxan-report", *, lang: str = "en") -> Path:
        """Write every output file into the folder `out`, and return the report's path."""
        lang = arguments.one_of(lang, LANGUAGES, "--lang")
        return write_analysis(arguments.as_paths(out)[0], self._run, self._diagnosis, self._extras, lang)

    def _repr_html_(self) -> str:
        """What a notebook shows: the verdict and the main chart, in the locale's language."""
        from mstxan.write.notebook import analysis_html

        return analysis_html(self._run, self._diagnosis, default_language())

    def __repr__(self) -> str:
        return f"<Analysis of {len(self.summary['ranks'])} ranks: {self._diagnosis.verdict}>"


def _plain(table: pd.DataFrame) -> pd.DataFrame:
    """A copy with ordinary text columns."""
    return with_plain_texts(table).copy()
