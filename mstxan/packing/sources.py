"""A data set's file as a stream of records, whatever its format."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Generator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mstxan.errors import MstxanError
from mstxan.packing.cells import is_number
from mstxan.packing.json_records import BROKEN, JsonRecords, wrapped_list
from mstxan.packing.layouts import KNOWN_COLUMNS, LENGTH_COLUMNS
from mstxan.read.sheet import open_sheet
from mstxan.read.sheet_header import DEEPEST_LINE, column_key, find_header
from mstxan.read.text_file import json_value, open_text, read_line
from mstxan.text import Message

BLANK = object()
"""In place of an empty line, which is no record."""
Records = Generator[tuple[int, Any]]

_HEAD = 4 << 20
_LIST_KEYS = ("data", "records", "samples", "examples", "instances", "items", "rows", "train", "texts")
_PADDING = "\ufeff\0\x1a\x1e \t\n\u00a0\u3000"
_COMMENTS = ("#", "//")
_MOST_TITLE_LINES = 20
_PARQUET_ROWS = 256


@dataclass(frozen=True)
class Source:
    """`read(columns, problems)` gives each record with its line (in Parquet, its row), from the top."""

    format: str
    read: Callable[[Sequence[str], list[Message]], Records]
    columns: list[str] = field(default_factory=list)
    """Empty where only the records tell."""
    total: int | None = None
    notes: list[Message] = field(default_factory=list)


def open_source(path: Path, columns: Sequence[str]) -> Source:
    """Tell the format by the contents, as data sets are often misnamed."""
    try:
        if not path.is_file():
            raise MstxanError(
                Message("packing.not_a_file" if path.exists() else "packing.no_file", path=path)
            )
        with path.open("rb") as raw:
            magic = raw.read(6)
    except OSError as error:
        raise MstxanError(Message("sheet.unreadable", file=path.name, cause=error.strerror)) from error
    if magic.startswith(b"PAR1"):
        return _parquet_source(path)
    if magic.startswith((b"ARROW1", b"\xff\xff\xff\xff", b"\x93NUMPY", b"\x80\x04\x95", b"\x80\x05\x95")):
        raise MstxanError(Message("packing.unknown_format", file=path.name))
    with open_text(path, []) as file:
        head = file.read(_HEAD)
    top = [line.strip(_PADDING) for line in head.split("\n", DEEPEST_LINE)[:DEEPEST_LINE]]
    lines = [line for line in top if line and not line.startswith(_COMMENTS)]
    if not lines:
        raise MstxanError(Message("packing.empty_file", file=path.name))
    return _json_source(path, head, lines, columns) or _text_source(path, top, lines, columns)


def _json_source(path: Path, head: str, lines: list[str], columns: Sequence[str]) -> Source | None:
    named = re.search(r"\.(nd)?jsonl?(\.gz)?$", path.name.lower())
    if not (named or re.match(r'\{\s*($|["}])|\[\s*($|[-\d"\[\]{])', lines[0])):
        return None
    # A first line that is broken must not hide that the others are whole.
    whole = [json_value(line.removesuffix(",")) is not None for line in lines[:20]]
    opens_document = not whole[0] and (lines[0] == "{" or lines[0].startswith("[") or lines[0].endswith("["))
    if len(lines) > 1 and any(whole) and not opens_document:
        return Source("jsonl", partial(_line_records, path, _json_line, 0))
    keys = (*(name for name in columns if name not in KNOWN_COLUMNS), *_LIST_KEYS, *LENGTH_COLUMNS)
    if lines[0].startswith("{") and (found := wrapped_list(head, keys)):
        key, start = found
        notes = [Message("packing.inner_list", name=key)]
        return Source("json", partial(_json_records, path, start), notes=notes)
    return Source("json", partial(_json_records, path, 0))


def _text_source(path: Path, top: list[str], lines: list[str], columns: Sequence[str]) -> Source:
    titles = top[: top.index(lines[0]) + _MOST_TITLE_LINES]
    header = find_header(titles, columns or KNOWN_COLUMNS) or find_header(titles, KNOWN_COLUMNS)
    if header is None and (first := _first_length(path, lines)) is not None:
        heading = top.index(lines[first]) if first else 0
        notes = [Message("packing.heading", line=heading + 1)] if first else []
        return Source("lines", partial(_line_records, path, _lone_cell, heading), notes=notes)
    if header is None and ".txt" in path.name.lower():
        return Source("lines", partial(_line_records, path, str, 0))
    names = header.cells if header else _likely_header(lines)
    keys, needed = Counter(map(column_key, names)), set(map(column_key, (*columns, *KNOWN_COLUMNS)))
    # A name that occurs twice is an error only where the column may be the one to measure.
    usable = {
        key: name.strip() for name in names if (key := column_key(name)) and (keys[key] == 1 or key in needed)
    }
    if not usable or not "".join("".join(names).split()).isprintable():
        raise MstxanError(Message("packing.unknown_format", file=path.name))
    titled = header and header.line > top.index(lines[0]) + 1
    notes = [Message("packing.heading", line=header.line)] if header and titled else []
    return Source("csv", partial(_sheet_records, path, list(usable)), list(usable.values()), notes=notes)


def _first_length(path: Path, lines: list[str]) -> int | None:
    """Where the numbers start, if the lines are a list of them."""
    numeric = [place for place, line in enumerate(lines) if is_number(_lone_cell(line))]
    if not numeric or 2 * len(numeric) < len(lines) - min(numeric[0], _MOST_TITLE_LINES // 4):
        return None
    # In a table, `3,120` is two cells.
    commas = all("," in lines[place].rstrip(",") and '"' not in lines[place] for place in numeric)
    table = ".csv" in path.name.lower() or (numeric[0] and "," in lines[numeric[0] - 1])
    return None if commas and table else numeric[0]


def _lone_cell(line: str) -> str:
    """Spreadsheets write a delimiter for each empty column."""
    return line.strip(",;\t")


def _likely_header(lines: list[str]) -> list[str]:
    """The first row that is as wide as most, with the delimiter that makes them widest."""
    headers = []
    for delimiter in ",;\t|":
        rows = [
            next(csv.reader([line[:10_000].replace("\0", "")], delimiter=delimiter)) for line in lines[:20]
        ]
        width = Counter(map(len, rows)).most_common(1)[0][0]
        headers.append(next(row for row in rows if len(row) == width))
    return max(headers, key=len)


def _json_line(text: str) -> Any:
    value = json_value(text.removesuffix(","))
    return BROKEN if value is None and text != "null" else value


def _line_records(
    path: Path, parse: Callable[[str], Any], heading: int, _: Sequence[str], problems: list[Message]
) -> Records:
    with open_text(path, problems) as file:
        for number, line in enumerate(iter(partial(read_line, file, path), ""), 1):
            text = line.strip(_PADDING)
            if number > heading and (parse is str or not text.startswith(_COMMENTS)):
                yield number, parse(text) if text else BLANK


def _json_records(path: Path, start: int, _: Sequence[str], problems: list[Message]) -> Records:
    with open_text(path, problems) as file:
        records = JsonRecords(file, start)
        yield from records
    if records.cut_short:
        problems.append(Message("packing.cut_json"))


def _sheet_records(
    path: Path, names: Collection[str], columns: Sequence[str], problems: list[Message]
) -> Records:
    with open_sheet(path, names, problems, least=len(names)) as sheet:
        for rows in sheet.batches(texts=columns):
            texts = [pc.replace_substring(rows.cells[name], "\r\n", "\n").to_pylist() for name in columns]
            found: dict[int, Any] = {line: None if filled else BLANK for line, filled in sheet.blank.items()}
            found |= dict.fromkeys(sheet.skipped, BROKEN)
            for line, row in zip(rows.lines.tolist(), zip(*texts, strict=True), strict=True):
                found[line] = dict(zip(columns, row, strict=True))
            sheet.blank.clear()
            sheet.skipped.clear()
            # Excel leaves rows of bare delimiters below a table.
            ordered = sorted(found.items())
            while ordered[-1][1] is None or ordered[-1][1] is BLANK:
                line, record = ordered.pop()
                sheet.blank[line] = record is None
            yield from ordered
        yield from ((line, BROKEN) for line in sorted(sheet.skipped))
        sheet.skipped.clear()


def _parquet_source(path: Path) -> Source:
    try:
        with path.open("rb") as raw:
            file = pq.ParquetFile(raw)
            return Source(
                "parquet", partial(_parquet_records, path), file.schema_arrow.names, file.metadata.num_rows
            )
    except (pa.ArrowException, OSError, ValueError) as error:
        raise MstxanError(Message("packing.bad_parquet", file=path.name, cause=error)) from error


def _parquet_records(path: Path, columns: Sequence[str], _: list[Message]) -> Records:
    number = 0
    try:
        with path.open("rb") as raw:
            # Buffered, so that a row group of gigabytes is not read at once.
            file = pq.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False)
            for batch in file.iter_batches(_PARQUET_ROWS, columns=list(columns), use_threads=False):
                for row in zip(*map(_parquet_values, batch.columns), strict=True):
                    number += 1
                    yield number, dict(zip(batch.schema.names, row, strict=True))
    except (pa.ArrowException, OSError, ValueError) as error:
        raise MstxanError(Message("packing.bad_parquet", file=path.name, cause=error)) from error


def _parquet_values(column: pa.Array) -> Any:
    """Lists of token ids come as views, which spares a Python object for each token."""
    inner = getattr(column.type, "value_type", None)
    if inner is not None and pa.types.is_integer(inner) and not pa.types.is_dictionary(column.type):
        return column.to_numpy(zero_copy_only=False)
    return column.to_pylist()
