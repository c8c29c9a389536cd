"""A data set reduced to its lengths. Nothing else of it stays in memory."""

from __future__ import annotations

from array import array
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from mstxan.errors import MstxanError, Problem
from mstxan.model.table import Ints, Mask
from mstxan.packing.cells import UNREADABLE, SpelledLengths
from mstxan.packing.json_records import BROKEN
from mstxan.packing.layouts import BARE, Layout, Record, choose_layout
from mstxan.packing.sources import BLANK, Records, Source, open_source
from mstxan.packing.tokenizer import CountTokens, load_tokenizer
from mstxan.read.sheet_header import column_key
from mstxan.text import Message, names_text, numbers_text

Progress = Callable[[int, int | None], None]

_TOTAL_LABELS = ("total", "totals", "grandtotal", "sum", "合计", "总计", "汇总")
_HEAD_RECORDS = 100
_BATCH_RECORDS = 10_000
_BATCH_CHARACTERS = 500_000


@dataclass(frozen=True)
class Dataset:
    name: str
    format: str
    layout: str
    columns: list[str]
    tokenizer: str | None
    lengths: Ints
    records: Ints
    """The number of each length's record in the file, from 0. Records that were left out count too."""
    left_out: dict[str, list[int]]
    """The line of each `empty` and each `unreadable` record."""
    notes: list[Message]
    problems: list[Problem]


def read_dataset(path: Path, asked: Sequence[str], tokenizer: str | None, progress: Progress) -> Dataset:
    source = open_source(path, asked)
    columns, head = _look_ahead(source, path)
    layout = choose_layout(columns, head, asked, prefer_text=tokenizer is not None)
    used = [name for name in layout.columns.values() if name in columns]
    notes = list(source.notes)
    measure: CountTokens = SpelledLengths(notes)
    if layout.needs_tokenizer:
        if tokenizer is None:
            raise MstxanError(Message("packing.no_tokenizer", layout=describe_layout(layout.kind, used)))
        measure = load_tokenizer(tokenizer)
        notes.append(Message("packing.no_template"))
    elif tokenizer is not None:
        notes.append(Message("packing.tokenizer_unused"))
    if others := [name for name in columns if name not in (*used, BARE) and not asked]:
        notes.append(Message("packing.other_columns", columns=names_text(others)))

    damage: list[Message] = []
    with closing(source.read(used, damage)) as records:
        lines, lengths, blank = _measure(records, layout, measure, lambda done: progress(done, source.total))
    if _ends_in_total(lengths, source):
        notes.append(Message("packing.total_row", line=lines[-1]))
        lines, lengths = lines[:-1], lengths[:-1]
    left_out = {"empty": lengths == 0, "unreadable": lengths == UNREADABLE}
    problems = [Problem(text, path.name) for text in damage + _left_out_messages(lines, left_out, source)]
    kept = np.flatnonzero(lengths > 0)
    if not len(kept):
        raise MstxanError(Message("packing.no_samples", file=path.name), problems)
    if blank := [line for line in blank if lines[0] < line < lines[-1]]:
        notes.append(Message("packing.blank_lines", lines=numbers_text(blank)))
    if layout.kind == "input_ids" and len(used) == 1 and len(kept) > 1 and np.ptp(lengths[kept]) == 0:
        notes.append(Message("packing.maybe_padded"))
    return Dataset(
        name=path.name.encode(errors="replace").decode(),
        format=source.format,
        layout=layout.kind,
        columns=[name for name in used if name != BARE],
        tokenizer=tokenizer if layout.needs_tokenizer else None,
        lengths=lengths[kept],
        records=kept,
        left_out={why: lines[mask].tolist() for why, mask in left_out.items()},
        notes=notes,
        problems=problems,
    )


def describe_layout(kind: str, columns: Sequence[str]) -> Message:
    layout = Message(f"packing.layout_{kind}")
    return (
        Message("packing.in_columns", layout=layout, columns=names_text(columns)) if any(columns) else layout
    )


def _as_record(value: Any) -> Record:
    return value if isinstance(value, dict) else {BARE: value}


def _look_ahead(source: Source, path: Path) -> tuple[list[str], list[Record]]:
    """The columns and the first records."""
    head, broken = [], []
    with closing(source.read(source.columns, [])) as records:
        for line, value in records:
            if value is BROKEN:
                broken.append(line)
            elif value is not BLANK and value is not None and (not isinstance(value, dict) or value):
                head.append(_as_record(value))
            if len(head) == _HEAD_RECORDS:
                break
    if not head:
        lines = np.array(broken, np.int64)
        problems = [
            Problem(m, path.name) for m in _left_out_messages(lines, {"unreadable": lines > 0}, source)
        ]
        raise MstxanError(Message("packing.no_samples", file=path.name), problems)
    return source.columns or list(dict.fromkeys(name for record in head for name in record)), head


def _measure(
    records: Records, layout: Layout, measure: CountTokens, progress: Callable[[int], None]
) -> tuple[Ints, Ints, list[int]]:
    """Each record's line and length, and the blank lines. Texts are measured a batch at a time."""
    lines, lengths, blank = array("q"), array("q"), []
    while True:
        texts: dict[int, str] = {}
        line = characters = 0
        for line, value in islice(records, _BATCH_RECORDS):
            if value is BLANK:
                blank.append(line)
                continue
            try:
                found = UNREADABLE if value is BROKEN else layout.extract(_as_record(value))
            except (ValueError, OverflowError, RecursionError):
                found = UNREADABLE
            lines.append(line)
            if isinstance(found, str):
                texts[len(lengths)] = found
                characters += len(found)
                found = 0
            lengths.append(found)
            if characters > _BATCH_CHARACTERS:
                break
        if not line:
            return np.array(lines, np.int64), np.array(lengths, np.int64), blank
        for place, length in zip(texts, measure(list(texts.values())) if texts else [], strict=True):
            lengths[place] = length
        progress(len(lengths))


def _ends_in_total(lengths: Ints, source: Source) -> bool:
    """Whether a table's last row holds the sum of the others, and says so."""
    if source.format != "csv" or len(lengths) < 3 or not 0 < lengths[-1] == lengths[:-1].clip(0).sum():
        return False
    _, last = deque(source.read(source.columns, []), maxlen=1)[0]
    return any(column_key(cell) in _TOTAL_LABELS for cell in last.values())


def _left_out_messages(lines: Ints, chosen: dict[str, Mask], source: Source) -> list[Message]:
    """A message for each reason that picks any of the records, which are on `lines`."""
    # In JSON written on one line, the line alone would not find the record.
    place = "rows" if source.format == "parquet" else "lines" if np.diff(lines).all() else "shared_lines"
    messages = []
    for why, mask in chosen.items():
        if records := np.flatnonzero(mask).tolist():
            numbers = {"numbers": numbers_text(lines[mask].tolist()), "records": numbers_text(records)}
            where = Message(f"packing.{place}", **numbers)
            messages.append(Message(f"packing.{why}_records", count=len(records), where=where))
    return messages
