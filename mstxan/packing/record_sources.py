"""A data set's file as a stream of records, whatever its format."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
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
from mstxan.read.sheets.batch import Rows
from mstxan.read.sheets.header import DEEPEST_LINE, column_key, find_header
from mstxan.read.sheets.reader import Sheet, open_sheet
from mstxan.read.text_file import json_value, lines_of, open_text
from mstxan.text import Message

BLANK = object()
"""In place of an empty line, which is no record."""
Records = Generator[tuple[int, Any]]

FORMATS_WITHOUT_LINES = ("parquet", "arrow")

_HEAD_CHARACTERS = 4 << 20
_LINES_THAT_DECIDE_THE_FORMAT = 20
_ARROW_FILE, _ARROW_STREAM = b"ARROW1", b"\xff\xff\xff\xff"
_NUMPY_OR_PICKLE = (b"\x93NUMPY", b"\x80\x04\x95", b"\x80\x05\x95")
_JSON_NAME = re.compile(r"\.(nd)?jsonl?(\.gz)?$", re.IGNORECASE)
_JSON_START = re.compile(r'\{\s*($|["}])|\[\s*($|[-\d"\[\]{])')
_LIST_KEYS = ("data", "records", "samples", "examples", "instances", "items", "rows", "train", "texts")
_PADDING = "\ufeff\0\x1a\x1e \t\n\u00a0\u3000"
_COMMENTS = ("#", "//")
_MOST_TITLE_LINES = 20
_MOST_LINES_ABOVE_A_LIST = 5
_LONGEST_HEADER = 10_000
_ROWS_PER_BATCH = 256


@dataclass(frozen=True)
class RecordSource:
    """`read(columns, problems)` gives each record with its line, or else its row, from the top."""

    format: str
    read: Callable[[Sequence[str], list[Message]], Records]
    columns: list[str] = field(default_factory=list)
    """Empty where only the records tell."""
    total: int | None = None
    notes: list[Message] = field(default_factory=list)


def open_source(path: Path, columns: Sequence[str]) -> RecordSource:
    """Tell the format by the contents, as data sets are often misnamed."""
    try:
        if not path.is_file():
            key = "packing.not_a_file" if path.exists() else "packing.no_file"
            raise MstxanError(Message(key, path=path))
        with path.open("rb") as raw:
            magic = raw.read(6)
    except OSError as error:
        raise MstxanError(Message("sheet.unreadable", file=path.name, cause=error.strerror)) from error
    if magic.startswith(b"PAR1"):
        return _parquet_source(path)
    if magic.startswith((_ARROW_FILE, _ARROW_STREAM)):
        return _arrow_source(path)
    if magic.startswith(_NUMPY_OR_PICKLE):
        raise MstxanError(Message("packing.unknown_format", file=path.name))

    with open_text(path, []) as file:
        head = file.read(_HEAD_CHARACTERS)
    # `top` has the file's first lines, and `lines` those of them that hold something.
    top = [line.strip(_PADDING) for line in head.split("\n", DEEPEST_LINE)[:DEEPEST_LINE]]
    lines = [line for line in top if line and not line.startswith(_COMMENTS)]
    if not lines:
        raise MstxanError(Message("packing.empty_file", file=path.name))
    return _json_source(path, head, lines, columns) or _text_source(path, top, lines, columns)


def _json_source(path: Path, head: str, lines: list[str], columns: Sequence[str]) -> RecordSource | None:
    first = lines[0]
    if not (_JSON_NAME.search(path.name) or _JSON_START.match(first)):
        return None

    # A first line that is broken must not hide that the others are whole.
    sample = lines[:_LINES_THAT_DECIDE_THE_FORMAT]
    is_whole = [json_value(line.removesuffix(",")) is not None for line in sample]
    has_open_bracket = first == "{" or first.startswith("[") or first.endswith("[")
    opens_document = has_open_bracket and not is_whole[0]
    if len(lines) > 1 and any(is_whole) and not opens_document:
        return RecordSource("jsonl", partial(_line_records, path, _json_line, 0))

    users_keys = [name for name in columns if name not in KNOWN_COLUMNS]
    list_keys = (*users_keys, *_LIST_KEYS, *LENGTH_COLUMNS)
    if first.startswith("{") and (found := wrapped_list(head, list_keys)):
        key, start = found
        notes = [Message("packing.inner_list", name=key)]
        return RecordSource("json", partial(_json_records, path, start), notes=notes)
    return RecordSource("json", partial(_json_records, path, 0))


def _text_source(path: Path, top: list[str], lines: list[str], columns: Sequence[str]) -> RecordSource:
    """A table with a known column; else a list of lengths; else a `.txt` of texts; else any table."""
    leading_blanks = top.index(lines[0])
    candidates = top[: leading_blanks + _MOST_TITLE_LINES]
    header = find_header(candidates, columns or KNOWN_COLUMNS) or find_header(candidates, KNOWN_COLUMNS)
    if header:
        has_title = header.line > leading_blanks + 1
        notes = [Message("packing.heading", line=header.line)] if has_title else []
        return _table_source(path, header.cells, columns, notes)

    first_number = _first_length(path, lines)
    if first_number is not None:
        title_lines = top.index(lines[first_number]) if first_number else 0
        notes = [Message("packing.heading", line=title_lines + 1)] if title_lines else []
        return RecordSource("lines", partial(_line_records, path, _lone_cell, title_lines), notes=notes)

    if ".txt" in path.name.lower():
        return RecordSource("lines", partial(_line_records, path, str, 0))
    return _table_source(path, _likely_header(lines), columns, [])


def _table_source(
    path: Path, header: list[str], columns: Sequence[str], notes: list[Message]
) -> RecordSource:
    occurrences = Counter(map(column_key, header))
    measurable = set(map(column_key, (*columns, *KNOWN_COLUMNS)))
    names = {}
    for name in header:
        key = column_key(name)
        # A name that occurs twice is an error only where the column may be the one to measure.
        if key and (occurrences[key] == 1 or key in measurable):
            names[key] = name.strip()

    is_text = all(word.isprintable() for name in header for word in name.split())
    if not names or not is_text:
        raise MstxanError(Message("packing.unknown_format", file=path.name))
    return RecordSource("csv", partial(_sheet_records, path, list(names)), list(names.values()), notes=notes)


def _first_length(path: Path, lines: list[str]) -> int | None:
    """Where the numbers start, if most lines below a short title are numbers."""
    numeric = [place for place, line in enumerate(lines) if is_number(_lone_cell(line))]
    if not numeric:
        return None
    first = numeric[0]
    below_title = len(lines) - min(first, _MOST_LINES_ABOVE_A_LIST)
    if len(numeric) < below_title / 2:
        return None

    # In a table, `3,120` is two cells.
    title_has_comma = first > 0 and "," in lines[first - 1]
    is_table = title_has_comma or ".csv" in path.name.lower()
    if is_table and all(_may_be_several_cells(lines[place]) for place in numeric):
        return None
    return first


def _may_be_several_cells(line: str) -> bool:
    return "," in line.rstrip(",") and '"' not in line


def _lone_cell(line: str) -> str:
    """Spreadsheets write a delimiter for each empty column."""
    return line.strip(",;\t")


def _likely_header(lines: list[str]) -> list[str]:
    """The first row that is as wide as most, with the delimiter that makes them widest."""
    sample = [line[:_LONGEST_HEADER].replace("\0", "") for line in lines[:_LINES_THAT_DECIDE_THE_FORMAT]]
    headers = []
    for delimiter in ",;\t|":
        rows = [next(csv.reader([line], delimiter=delimiter)) for line in sample]
        width = Counter(map(len, rows)).most_common(1)[0][0]
        headers.append(next(row for row in rows if len(row) == width))
    return max(headers, key=len)


def _json_line(text: str) -> Any:
    value = json_value(text.removesuffix(","))
    return BROKEN if value is None and text != "null" else value


def _line_records(
    path: Path, parse: Callable[[str], Any], title_lines: int, _: Sequence[str], problems: list[Message]
) -> Records:
    with open_text(path, problems) as file:
        for number, line in enumerate(lines_of(file, path), 1):
            text = line.strip(_PADDING)
            # In a file of texts, a line that starts with `#` is a text too.
            is_comment = parse is not str and text.startswith(_COMMENTS)
            if number > title_lines and not is_comment:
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
            records = sorted(_take_records(sheet, rows, columns).items())
            # Excel leaves empty rows below a table, so those at the end go back to the sheet, and are given
            # only if another batch follows.
            while records[-1][1] is None or records[-1][1] is BLANK:
                line, record = records.pop()
                sheet.blank[line] = record is None
            yield from records
        yield from ((line, BROKEN) for line in sorted(sheet.skipped))
        sheet.skipped.clear()


def _take_records(sheet: Sheet, rows: Rows, columns: Sequence[str]) -> dict[int, Any]:
    """By line: a batch's rows, and the blank and skipped lines, which the sheet then forgets."""
    # A row of bare delimiters is an empty record, and an empty line is none.
    records: dict[int, Any] = {line: None if has_cells else BLANK for line, has_cells in sheet.blank.items()}
    records |= dict.fromkeys(sheet.skipped, BROKEN)
    sheet.blank.clear()
    sheet.skipped.clear()

    texts = [pc.replace_substring(rows.cells[name], "\r\n", "\n").to_pylist() for name in columns]
    for line, *cells in zip(rows.lines.tolist(), *texts, strict=True):
        records[line] = dict(zip(columns, cells, strict=True))
    return records


@contextmanager
def _explaining_damage(path: Path, format_name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError) as error:
        raise MstxanError(Message(f"packing.bad_{format_name}", file=path.name, cause=error)) from error


def _parquet_source(path: Path) -> RecordSource:
    with _explaining_damage(path, "parquet"), path.open("rb") as raw:
        file = pq.ParquetFile(raw)
        columns, rows = file.schema_arrow.names, file.metadata.num_rows
    return RecordSource("parquet", partial(_parquet_records, path), columns, rows)


def _parquet_records(path: Path, columns: Sequence[str], _: list[Message]) -> Records:
    with _explaining_damage(path, "parquet"), path.open("rb") as raw:
        # Buffered, so that a row group of gigabytes is not read at once.
        file = pq.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False)
        batches = file.iter_batches(_ROWS_PER_BATCH, columns=list(columns), use_threads=False)
        yield from enumerate(_rows(batches), 1)


def _arrow_source(path: Path) -> RecordSource:
    """What `save_to_disk` of the Hugging Face datasets library writes."""
    with _open_arrow(path) as (columns, _):
        return RecordSource("arrow", partial(_arrow_records, path), columns)


def _arrow_records(path: Path, columns: Sequence[str], _: list[Message]) -> Records:
    with _open_arrow(path) as (_all_columns, batches):
        yield from enumerate(_rows(batch.select(list(columns)) for batch in batches), 1)


@contextmanager
def _open_arrow(path: Path) -> Iterator[tuple[list[str], Iterable[pa.RecordBatch]]]:
    """The column names and the batches, in either of Arrow's two layouts."""
    with _explaining_damage(path, "arrow"), path.open("rb") as raw:
        if raw.peek(len(_ARROW_FILE)).startswith(_ARROW_FILE):
            file = pa.ipc.open_file(raw)
            yield file.schema.names, map(file.get_batch, range(file.num_record_batches))
        else:
            stream = pa.ipc.open_stream(raw)
            yield stream.schema.names, stream


def _rows(batches: Iterable[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
    for batch in batches:
        # Arrow trusts a file's offsets unless asked, and damaged ones would crash the process.
        batch.validate(full=True)
        names = batch.schema.names
        for row in zip(*map(_column_values, batch.columns), strict=True):
            yield dict(zip(names, row, strict=True))


def _column_values(column: pa.Array) -> Any:
    """Lists of token ids come as views, which spares a Python object for each token."""
    inner = getattr(column.type, "value_type", None)
    if inner is not None and pa.types.is_integer(inner) and not pa.types.is_dictionary(column.type):
        return column.to_numpy(zero_copy_only=False)
    return column.to_pylist()
