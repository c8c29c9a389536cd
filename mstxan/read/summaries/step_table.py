"""`step_trace_time.csv` and `cluster_step_trace_time.csv`: the vendor's sums for each step, in µs."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from mstxan.errors import MstxanError
from mstxan.model.table import MISSING, Ints, Mask
from mstxan.read.sheets.reader import open_sheet
from mstxan.read.summaries.kinds import STEP_COLUMNS, SummaryKind
from mstxan.read.summaries.sources import Figures, SummarySource, first_of_each, identifier, rows_by_owner
from mstxan.text import Message

_NUMBERS = (*STEP_COLUMNS, "Overlapped")
_RANK_NUMBER = re.compile(r"\d{1,9}")
_FLOAT_ERROR_NS = 1_000
"""The vendor subtracts floats, which can leave a sum just under zero."""
_BLANK = -(2**62)


def read_step_table(file: Path, kind: SummaryKind) -> list[SummarySource]:
    problems: list[Message] = []
    with open_sheet(file, STEP_COLUMNS, problems, least=2) as sheet:
        sheet.require(*STEP_COLUMNS)
        rank_column = next((name for name in ("Index", "Rank ID") if sheet.has(name)), "Rank")
        texts = ("Step", "Type", "Device_id", rank_column)
        rows = sheet.without_cut_end(sheet.read(texts=texts, numbers=_NUMBERS))
        compute, communication, idle, overlapped = (
            rows.integers(name, places=3, missing=_BLANK) for name in _NUMBERS
        )
        figures = figures_of(rows.coded("Step", identifier), compute, communication, overlapped, idle)
        rank = rows.coded(rank_column, identifier)
        # A stage's row holds the largest of each figure among its ranks, so it only says who they are.
        is_stage = rows.coded("Type", lambda text: text.strip().lower() == "stage") == 1
        usable = figures.is_possible() & ~is_stage & ((rank != MISSING) | (not sheet.has(rank_column)))
        usable &= ~_is_total(figures)
        sheet.skipped.update(rows.lines[~usable & ~is_stage].tolist())
    if not usable.any():
        raise MstxanError(problems[0] if problems else Message("sheet.no_rows", file=file.name))

    stages = stages_of(rows.where(is_stage).texts(rank_column))
    device = rows.coded("Device_id", identifier)
    sources = figure_sources(file, kind, figures.take(usable), rank[usable], device[usable])
    return [replace(source, stage=stages.get(source.rank), problems=problems) for source in sources]


def _is_total(figures: Figures) -> Mask:
    """A row added in a spreadsheet: one without a step among numbered ones, or the sum of the others."""
    is_total: Mask = (figures.step == MISSING) & (figures.step != MISSING).any()
    if len(figures) > 2:
        above = figures.take(slice(-1))
        sums = [(above.compute.sum(), figures.compute[-1]), (above.duration.sum(), figures.duration[-1])]
        is_total[-1] |= all(abs(whole - last) <= _FLOAT_ERROR_NS * len(figures) for whole, last in sums)
    return is_total


def figures_of(step: Ints, compute: Ints, communication: Ints, overlapped: Ints, idle: Ints) -> Figures:
    times = (compute, communication, overlapped, idle)
    return Figures(step, *(np.where(time > -_FLOAT_ERROR_NS, time.clip(min=0), MISSING) for time in times))


def figure_sources(
    file: Path, kind: SummaryKind, figures: Figures, rank: Ints, device: Ints
) -> list[SummarySource]:
    """A source for each rank. A step that recurs with other figures begins another rank's rows."""
    sources = []
    for own_rank, own_device, rows in rows_by_owner(rank, device):
        left = figures.take(rows)
        left = left.take(first_of_each(*vars(left).values()))
        while len(left):
            firsts = first_of_each(left.step)
            in_order = firsts[np.argsort(left.step[firsts])]
            sources.append(SummarySource(file, kind, own_rank, own_device, figures=left.take(in_order)))
            left = left.take(np.delete(np.arange(len(left)), firsts))
    return sources


def ranks_in(text: str) -> tuple[int, ...]:
    """From a set as the vendor writes it: `(0, 1, 2)`."""
    return tuple(sorted(set(map(int, _RANK_NUMBER.findall(text)))))


def stages_of(rank_sets: Iterable[str]) -> dict[int | None, int]:
    """Each rank's pipeline stage. Stages follow each other in the order of their lowest ranks."""
    stages = sorted(filter(None, map(ranks_in, set(rank_sets))))
    return {rank: stage for stage, ranks in enumerate(stages) for rank in ranks} if len(stages) > 1 else {}
