"""The length of each record in one file of a data set."""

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
from mstxan.model.progress import Progress
from mstxan.model.table import Ints, Mask
from mstxan.packing.cells import UNREADABLE, SpelledLengths
from mstxan.packing.json_records import BROKEN
from mstxan.packing.layouts import BARE, Layout, Record, choose_layout
from mstxan.packing.record_sources import BLANK, FORMATS_WITHOUT_LINES, Records, RecordSource, open_source
from mstxan.packing.tokenizer import CountTokens
from mstxan.read.sheets.header import column_key
from mstxan.text import Message, names_text, numbers_text

_TOTAL_LABELS = ("total", "totals", "grandtotal", "sum", "合计", "总计", "汇总")
_RECORDS_THAT_DECIDE_THE_LAYOUT = 100
# A tokenizer is fast only on many texts at once. These bound the memory that a batch takes.
_BATCH_RECORDS = 10_000
_BATCH_CHARACTERS = 500_000


@dataclass(frozen=True)
class FileLengths:
    format: str
    layout: str
    columns: list[str]
    used_tokenizer: bool
    lengths: Ints
    """One per record: 0 if it is empty, and UNREADABLE if it is that."""
    left_out: dict[str, list[int]]
    """The line of each `empty` and each `unreadable` record."""
    notes: list[Message]
    problems: list[Problem]


def measure_file(
    path: Path, progress: Progress, *, asked: Sequence[str], load: Callable[[], CountTokens] | None
) -> FileLengths:
    """`asked` names the columns to measure, if the user did. `load` gives the tokenizer, if there is one."""
    source = open_source(path, asked)
    columns, first_records = _look_ahead(source, path)
    layout = choose_layout(columns, first_records, asked, prefer_text=load is not None)
    used = [name for name in layout.columns.values() if name in columns]

    notes = list(source.notes)
    count_tokens = _text_counter(layout, used, load, notes)
    unused = [name for name in columns if name not in (*used, BARE)]
    if unused and not asked:
        notes.append(Message("packing.other_columns", columns=names_text(unused)))

    damage: list[Message] = []
    with closing(source.read(used, damage)) as records:
        lines, lengths, blank_lines = _measure_records(
            records, layout, count_tokens, lambda done: progress(done, source.total)
        )
    if _ends_in_total(lengths, source):
        notes.append(Message("packing.total_row", line=int(lines[-1])))
        lines, lengths = lines[:-1], lengths[:-1]

    between_records = [line for line in blank_lines if len(lines) and lines[0] < line < lines[-1]]
    if between_records:
        notes.append(Message("packing.blank_lines", lines=numbers_text(between_records)))
    usable = lengths[lengths > 0]
    ids_without_mask = layout.kind == "input_ids" and len(used) == 1
    are_all_equal = len(usable) > 1 and usable.min() == usable.max()
    if ids_without_mask and are_all_equal:
        notes.append(Message("packing.maybe_padded"))

    left_out = {"empty": lengths == 0, "unreadable": lengths == UNREADABLE}
    damage += _left_out_messages(lines, left_out, source)
    return FileLengths(
        format=source.format,
        layout=layout.kind,
        columns=[name for name in used if name != BARE],
        used_tokenizer=layout.needs_tokenizer,
        lengths=lengths,
        left_out={why: lines[mask].tolist() for why, mask in left_out.items()},
        notes=notes,
        problems=[Problem(message, path.name) for message in damage],
    )


def describe_layout(kind: str, columns: Sequence[str]) -> Message:
    layout = Message(f"packing.layout_{kind}")
    if not any(columns):
        return layout
    return Message("packing.in_columns", layout=layout, columns=names_text(columns))


def _text_counter(
    layout: Layout, columns: Sequence[str], load: Callable[[], CountTokens] | None, notes: list[Message]
) -> CountTokens:
    """What turns a record's text into its length: the tokenizer, or a reader of numbers."""
    if not layout.needs_tokenizer:
        if load:
            notes.append(Message("packing.tokenizer_unused"))
        return SpelledLengths(notes)
    if load is None:
        raise MstxanError(Message("packing.no_tokenizer", layout=describe_layout(layout.kind, columns)))
    notes.append(Message("packing.no_template"))
    return load()


def _as_record(value: Any) -> Record:
    return value if isinstance(value, dict) else {BARE: value}


def _look_ahead(source: RecordSource, path: Path) -> tuple[list[str], list[Record]]:
    """The columns, and the first records that hold anything."""
    first_records, broken_lines = [], []
    with closing(source.read(source.columns, [])) as records:
        for line, value in records:
            is_empty = value is BLANK or value is None or (isinstance(value, dict) and not value)
            if value is BROKEN:
                broken_lines.append(line)
            elif not is_empty:
                first_records.append(_as_record(value))
            if len(first_records) == _RECORDS_THAT_DECIDE_THE_LAYOUT:
                break

    if not first_records:
        lines = np.array(broken_lines, np.int64)
        messages = _left_out_messages(lines, {"unreadable": np.ones(len(lines), bool)}, source)
        problems = [Problem(message, path.name) for message in messages]
        raise MstxanError(Message("packing.no_samples", file=path.name), problems)

    keys = dict.fromkeys(name for record in first_records for name in record)
    return source.columns or list(keys), first_records


def _measure_records(
    records: Records, layout: Layout, count_tokens: CountTokens, progress: Callable[[int], None]
) -> tuple[Ints, Ints, list[int]]:
    """Each record's line and length, and the blank lines."""
    lines, lengths = array("q"), array("q")
    blank_lines = []
    while True:
        texts: dict[int, str] = {}  # by record number
        characters = 0
        is_exhausted = True
        for line, value in islice(records, _BATCH_RECORDS):
            is_exhausted = False
            if value is BLANK:
                blank_lines.append(line)
                continue
            length_or_text = _extract(layout, value)
            if isinstance(length_or_text, str):
                texts[len(lengths)] = length_or_text
                characters += len(length_or_text)
                lengths.append(0)
            else:
                lengths.append(length_or_text)
            lines.append(line)
            if characters > _BATCH_CHARACTERS:
                break
        if is_exhausted:
            return np.array(lines, np.int64), np.array(lengths, np.int64), blank_lines

        if texts:
            for record, length in zip(texts, count_tokens(list(texts.values())), strict=True):
                lengths[record] = length
        progress(len(lengths))


def _extract(layout: Layout, value: Any) -> int | str:
    try:
        return UNREADABLE if value is BROKEN else layout.extract(_as_record(value))
    except (ValueError, OverflowError, RecursionError):
        return UNREADABLE


def _ends_in_total(lengths: Ints, source: RecordSource) -> bool:
    """Whether a table's last row holds the sum of the others, and says so."""
    if source.format != "csv" or len(lengths) < 3:
        return False
    sum_above = lengths[:-1].clip(min=0).sum()
    if sum_above == 0 or lengths[-1] != sum_above:
        return False
    # Only the measured column was read so far, and the label is in another.
    _, last_row = deque(source.read(source.columns, []), maxlen=1).pop()
    return any(column_key(cell) in _TOTAL_LABELS for cell in last_row.values())


def _left_out_messages(lines: Ints, left_out: dict[str, Mask], source: RecordSource) -> list[Message]:
    """A message for each reason that applies to any record. `lines` has every record's line."""
    if source.format in FORMATS_WITHOUT_LINES:
        wording = "packing.rows"
    elif np.diff(lines).all():
        wording = "packing.lines"
    else:
        # In JSON written on one line, the line alone would not find the record.
        wording = "packing.shared_lines"

    messages = []
    for why, mask in left_out.items():
        if records := np.flatnonzero(mask).tolist():
            where = Message(
                wording, numbers=numbers_text(lines[mask].tolist()), records=numbers_text(records)
            )
            messages.append(Message(f"packing.{why}_records", count=len(records), where=where))
    return messages
