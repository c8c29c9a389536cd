"""The verdict that an earlier analysis saved beside its CSVs."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from mstxan.errors import MstxanError
from mstxan.model.run import Run
from mstxan.model.saved_diagnosis import FILE_NAME, FORMAT, SavedDiagnosis, checksums, from_json
from mstxan.read.text_file import read_text
from mstxan.text import Message

_ROUNDING = 1e-5
"""A spreadsheet that saves a CSV again keeps only the digits that it shows."""


def with_saved_diagnosis(run: Run, mark_stats: Path) -> Run:
    """The run as it is if there is none; with a note if it cannot be used."""
    path = mark_stats.with_name(FILE_NAME)
    if not path.is_file():
        return run
    try:
        saved = msgspec.json.decode(read_text(path), type=SavedDiagnosis, dec_hook=from_json)
    except (MstxanError, msgspec.DecodeError, ValueError, RecursionError):
        saved = None
    if saved is None or saved.format != FORMAT:
        return replace(run, notes=[*run.notes, Message("saved.unreadable", file=FILE_NAME)])
    sums = checksums(run)
    if len(sums) != len(saved.checksums) or not np.allclose(sums, saved.checksums, rtol=_ROUNDING):
        return replace(run, notes=[*run.notes, Message("saved.outdated", file=FILE_NAME)])
    return replace(run, saved_diagnosis=saved)
