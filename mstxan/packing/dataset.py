"""A data set, from one file or a folder of shards, reduced to its lengths. Nothing else stays in memory."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from mstxan.errors import MstxanError, Problem
from mstxan.model.progress import Progress
from mstxan.model.table import Ints, encodable
from mstxan.packing.measure import FileLengths, measure_file
from mstxan.packing.shards import list_shards
from mstxan.packing.tokenizer import TokenizerError, load_tokenizer
from mstxan.text import Message, names_text

_MOST_NOTES_OF_A_KIND = 3


@dataclass(frozen=True)
class Shard:
    """One file of a folder."""

    file: str
    format: str
    layout: str
    columns: list[str]
    first_record: int
    records: int
    left_out: dict[str, list[int]]


@dataclass(frozen=True)
class Dataset:
    name: str
    format: str
    """With `layout` and `columns`, of the file that has the most records."""
    layout: str
    columns: list[str]
    tokenizer: str | None
    lengths: Ints
    records: Ints
    """The number of each length's record, from 0 and on through the shards. Those left out count too."""
    left_out: dict[str, list[int]]
    """The line of each `empty` and each `unreadable` record."""
    notes: list[Message]
    problems: list[Problem]
    shards: list[Shard] = field(default_factory=list)
    """Empty if the data set is one file."""


def read_dataset(path: Path, asked: Sequence[str], tokenizer: str | None, progress: Progress) -> Dataset:
    """`asked` names the columns to measure; without any, they are detected."""
    # Loaded only if there is text, and only once.
    load = None if tokenizer is None else cache(partial(load_tokenizer, tokenizer))
    measure = partial(measure_file, asked=asked, load=load)
    is_folder = os.path.isdir(path)  # noqa: PTH112 (never raises)
    if is_folder:
        files, notes, problems = _measure_shards(path, measure, progress)
    else:
        only = measure(path, progress)
        files, notes, problems = {path.name: only}, only.notes, only.problems

    lengths = np.concatenate([file.lengths for file in files.values()])
    kept = np.flatnonzero(lengths > 0)
    name = encodable(path.absolute().name)
    if not len(kept):
        raise MstxanError(Message("packing.no_samples", file=name), problems)

    largest = max(files.values(), key=lambda file: len(file.lengths))
    left_out: dict[str, list[int]] = {why: [] for why in largest.left_out}
    for file in files.values():
        for why, lines in file.left_out.items():
            left_out[why] += lines
    return Dataset(
        name=name,
        format=largest.format,
        layout=largest.layout,
        columns=largest.columns,
        tokenizer=tokenizer if any(file.used_tokenizer for file in files.values()) else None,
        lengths=lengths[kept],
        records=kept,
        left_out=left_out,
        notes=notes,
        problems=problems,
        shards=_shards(files) if is_folder else [],
    )


def _measure_shards(
    folder: Path, measure: Callable[[Path, Progress], FileLengths], progress: Progress
) -> tuple[dict[str, FileLengths], list[Message], list[Problem]]:
    """Each readable shard by its name, the notes and the problems. One bad shard costs no other."""
    listing = list_shards(folder)
    files: dict[str, FileLengths] = {}
    errors: list[MstxanError] = []
    problems = list(listing.problems)
    records_done = 0

    def show_progress(done: int, _: int | None) -> None:
        progress(records_done + done, None)

    for shard in listing.names:
        name = encodable(shard)
        try:
            files[name] = measure(folder / shard, show_progress)
        except TokenizerError:
            raise
        except MstxanError as error:
            errors.append(error)
            left_out = Message("packing.bad_shard", reason=error.message, advice=error.message.remedy)
            problems.append(Problem(left_out, name))
        else:
            records_done += len(files[name].lengths)
            problems += [replace(problem, path=name) for problem in files[name].problems]

    if not files:
        is_one_cause = len({error.message.key for error in errors}) == 1
        if is_one_cause:
            raise errors[0]
        raise MstxanError(Message("packing.no_samples", file=folder), problems)
    return files, listing.notes + _shard_notes(files), problems


def _shard_notes(files: dict[str, FileLengths]) -> list[Message]:
    """What holds for every shard is said once, and the rest with the shards that it is about."""
    holders: dict[Message, list[str]] = defaultdict(list)
    for name, file in files.items():
        for note in file.notes:
            holders[note].append(name)

    by_kind: dict[str, list[Message]] = defaultdict(list)
    for note, names in holders.items():
        about_some = Message("packing.shard_note", files=names_text(names, 3), note=note)
        by_kind[note.key].append(note if len(names) == len(files) else about_some)

    notes = []
    for alike in by_kind.values():
        notes += alike[:_MOST_NOTES_OF_A_KIND]
        if more := alike[_MOST_NOTES_OF_A_KIND:]:
            notes.append(Message("packing.more_shard_notes", count=len(more)))
    if len({(file.layout, *file.columns) for file in files.values()}) > 1:
        notes.append(Message("packing.mixed_layouts"))
    return notes


def _shards(files: dict[str, FileLengths]) -> list[Shard]:
    shards = []
    first_record = 0
    for name, file in files.items():
        records = len(file.lengths)
        shards.append(
            Shard(name, file.format, file.layout, file.columns, first_record, records, file.left_out)
        )
        first_record += records
    return shards
