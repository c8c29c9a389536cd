"""Reading a table's rows in batches. Column names match whatever their spelling."""

from __future__ import annotations

import csv
import io
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mstxan.errors import MstxanError
from mstxan.model.table import Ints
from mstxan.read.sheets import number_formats
from mstxan.read.sheets.batch import Rows
from mstxan.read.sheets.header import DEEPEST_LINE, Header, column_key, find_header
from mstxan.read.sheets.line_feed import LineFeed
from mstxan.read.text_file import lines_of, open_text, read_line
from mstxan.text import Message, names_text, numbers_text

_BATCH_CHARACTERS = 4 << 20
_LONGEST_CELL = 64 << 20
"""Room for a data set's longest text, while a quote that never closes cannot fill the memory."""
_FILLER = " \t\r\n\0\x1a\ufeff"
"""No content: white space, a killed job's NULs, DOS's end mark, and the byte-order marks of joined files."""
_COMMENT_STARTS = ("#", "```")


@contextmanager
def open_sheet(
    path: Path, names: Collection[str], problems: list[Message], *, least: int = 1
) -> Iterator[Sheet]:
    """The table under the first row that has `least` of `names`. Skipped rows make a problem on leaving."""
    with open_text(path, problems, newline="") as file:
        header = find_header(lines_of(file, path), names, least)
        if header is None:
            message = Message(
                "sheet.no_header", file=path.name, columns=names_text(names), lines=DEEPEST_LINE
            )
            raise MstxanError(message)
        sheet = Sheet(path, file, header)
        yield sheet
    if sheet.skipped:
        lines = numbers_text(sheet.skipped)
        problems.append(Message("sheet.bad_rows", file=path.name, count=len(sheet.skipped), lines=lines))


class Sheet:
    """The rows under a header. Arrow parses a regular batch at once, and the others go row by row."""

    def __init__(self, path: Path, file: io.TextIOWrapper, header: Header) -> None:
        self.header = header
        self.skipped: set[int] = set()
        """Lines whose rows could not be read. Callers add those that they cannot use."""
        self.blank: dict[int, bool] = {}
        """Lines with nothing on them, and whether each is a row of empty cells rather than an empty line."""
        self._path = path
        self._file = file
        self._lines_read = header.line
        self._decimal_mark: str | None = None

    def has(self, name: str) -> bool:
        return column_key(name) in self.header.keys

    def require(self, *names: str) -> None:
        if absent := [name for name in names if not self.has(name)]:
            raise MstxanError(Message("sheet.no_column", file=self._path.name, columns=names_text(absent)))

    def batches(self, *, texts: Sequence[str] = (), numbers: Sequence[str] = ()) -> Iterator[Rows]:
        """These columns, blank if absent. A row with something else in place of a number is skipped."""
        names = [*texts, *numbers]
        for name in names:
            if self.header.keys.count(column_key(name)) > 1:
                raise MstxanError(Message("sheet.column_twice", file=self._path.name, column=name))

        while text := self._read_whole_lines():
            rows = self._regular_rows(text, names) or self._irregular_rows(text, names)
            if self.header.padded:
                trimmed = {name: pc.utf8_trim_whitespace(rows.cells[name]) for name in texts}
                rows = replace(rows, cells=rows.cells | trimmed)
            rows = self._with_plain_numbers(rows, numbers)
            if len(rows):
                yield rows

    def read(self, *, texts: Sequence[str] = (), numbers: Sequence[str] = ()) -> Rows:
        """All the batches as one."""
        batches = list(self.batches(texts=texts, numbers=numbers))
        # The empty arrays give a table with no rows its types.
        no_lines, no_cells = np.empty(0, np.int64), pa.array([], pa.string())
        lines = np.concatenate([no_lines, *(batch.lines for batch in batches)])
        cells = {}
        for name in (*texts, *numbers):
            cells[name] = pa.concat_arrays([no_cells, *(batch.cells[name] for batch in batches)])
        return Rows(lines, cells, open_ended=any(batch.open_ended for batch in batches))

    def without_cut_end(self, rows: Rows) -> Rows:
        """Skip a last row that has no line break and whose last cell looks like the stump of those above."""
        last_key = self.header.keys[-1]
        last_column = next((name for name in rows.cells if column_key(name) == last_key), None)
        if not rows.open_ended or last_column is None:
            return rows
        *cells_above, last_cell = rows.texts(last_column)
        if not _looks_cut(last_cell, set(cells_above) - {None}):
            return rows
        last_line = int(rows.lines[-1])
        self.skipped.add(last_line)
        return rows.where(rows.lines != last_line)

    def _read_whole_lines(self) -> str:
        """The next batch of text, read on to the end of its last line."""
        text = self._file.read(_BATCH_CHARACTERS)
        if not text:
            return ""
        last_line_start = max(text.rfind("\n"), text.rfind("\r")) + 1
        return text + read_line(self._file, self._path, _LONGEST_CELL, begun=len(text) - last_line_start)

    def _positions(self, names: Sequence[str]) -> dict[str, int]:
        """The position in a row of each of these columns that the table has."""
        return {name: self.header.keys.index(column_key(name)) for name in names if self.has(name)}

    def _regular_rows(self, text: str, names: Sequence[str]) -> Rows | None:
        """The fast way, for text in which every line is one whole row of data. None for any other text."""
        positions = self._positions(names)
        data = text.encode()
        if not positions or _shows_irregularity(data, self.header):
            return None
        try:
            columns = _parse_with_arrow(data, self.header, positions)
        except pa.ArrowInvalid:
            return None

        row_count = len(next(iter(columns.values())))
        if row_count != data.count(b"\n") or _has_blank_row(columns.values(), row_count):
            return None
        lines = self._lines_read + 1 + np.arange(row_count, dtype=np.int64)
        self._lines_read += row_count
        absent = pa.repeat("", row_count)
        return Rows(lines, {name: columns.get(name, absent) for name in names})

    def _irregular_rows(self, text: str, names: Sequence[str]) -> Rows:
        """Row by row, past blank rows, repeated headers, ragged rows and cells with line breaks."""
        positions = self._positions(names)
        lines: list[int] = []
        columns: dict[str, list[str]] = {name: [] for name in names}
        open_ended = False
        for line, cells, has_line_break in self._records(text):
            content = "".join(cells).strip(_FILLER)
            width = len(self.header.cells)
            is_short = len(cells) < width
            if not content:
                self.blank[line] = len(cells) > 1 or cells == [""]
            elif self.header.longest_name in content and self.header.has_same_columns(cells):
                # Tables that were pasted together may order their columns differently.
                self.header = Header(cells, self.header.delimiter, line)
                positions = self._positions(names)
            elif is_short and content.startswith(_COMMENT_STARTS) and not "".join(cells[1:]).strip():
                continue
            elif _has_content(cells[width:]) or (is_short and not has_line_break):
                # The row has more cells than the header, or the file was cut in the middle of it.
                self.skipped.add(line)
            else:
                # Spreadsheets leave out blank cells at the end of a row.
                cells += [""] * (width - len(cells))
                for name, column in columns.items():
                    column.append(cells[positions[name]] if name in positions else "")
                lines.append(line)
                open_ended = not has_line_break
        arrays = {name: pa.array(column, pa.string()) for name, column in columns.items()}
        return Rows(np.array(lines, np.int64), arrays, open_ended)

    def _records(self, text: str) -> Iterator[tuple[int, list[str], bool]]:
        """Each record that starts in `text`: its line, its cells, and whether a line break ends it."""
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        feed = LineFeed(text, lambda: read_line(self._file, self._path))
        reader = csv.reader(feed, delimiter=self.header.delimiter, skipinitialspace=self.header.padded)
        while feed.position < len(feed.lines):
            first = feed.position
            line_number = self._lines_read + first + 1
            try:
                cells: list[str] | None = next(reader)
            except csv.Error:
                cells = None
            if cells is None or feed.left_quote_open(first):
                # A quote that never closes costs its own line, not those that it swallowed.
                self.skipped.add(line_number)
                feed.position = first + 1
            else:
                last_line = feed.lines[feed.position - 1]
                yield line_number, cells, last_line.endswith(("\n", "\r"))
        self._lines_read += len(feed.lines)

    def _with_plain_numbers(self, rows: Rows, names: Sequence[str]) -> Rows:
        """The rows with these columns as a program writes numbers. Rows in which that fails are skipped."""
        written = {name: rows.cells[name] for name in names}
        tidied = {name: number_formats.tidied(cells, name) for name, cells in written.items()}
        self._decimal_mark = self._decimal_mark or number_formats.decimal_mark(tidied.values())

        plain = {}
        unreadable = np.zeros(len(rows), bool)
        for name, cells in tidied.items():
            if not self._decimal_mark:
                self._refuse_ambiguous_numbers(name, cells, rows.lines)
            plain[name], is_no_number = number_formats.plain(cells, self._decimal_mark or ".")
            unreadable |= is_no_number
        self.skipped.update(rows.lines[unreadable].tolist())

        rows = replace(rows, cells=rows.cells | plain, written=written)
        return rows.where(~unreadable) if unreadable.any() else rows

    def _refuse_ambiguous_numbers(self, column: str, cells: pa.Array, lines: Ints) -> None:
        """A wrong guess at the meaning of `1,234` would be off by a factor of 1,000."""
        # Semicolons come from the countries that write a thousand as 1.000.
        ambiguous_marks = ".," if self.header.delimiter == ";" else ","
        row = number_formats.first_in_doubt(cells, ambiguous_marks)
        if row is not None:
            line, value = int(lines[row]), cells[row].as_py()
            message = Message(
                "sheet.number_in_doubt", file=self._path.name, line=line, column=column, value=value
            )
            raise MstxanError(message)


def _shows_irregularity(data: bytes, header: Header) -> bool:
    """Whether the text has something that Arrow would accept, but read differently than we do."""
    is_cut = not data.endswith(b"\n") or data.count(b'"') % 2 == 1
    may_repeat_header = header.longest_name.encode() in data
    has_padded_quote = header.padded and b' "' in data
    return is_cut or may_repeat_header or has_padded_quote or b"\0" in data


def _parse_with_arrow(data: bytes, header: Header, positions: dict[str, int]) -> dict[str, pa.Array]:
    # Columns are labelled by position, since a header's own names may repeat.
    labels = [str(position) for position in range(len(header.cells))]
    wanted = [labels[position] for position in set(positions.values())]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=labels),
        pyarrow.csv.ParseOptions(delimiter=header.delimiter, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())),
    )
    return {name: table[labels[position]].combine_chunks() for name, position in positions.items()}


def _has_blank_row(columns: Iterable[pa.Array], row_count: int) -> bool:
    is_blank = np.ones(row_count, bool)
    for cells in columns:
        is_blank &= number_formats.as_mask(pc.equal(pc.utf8_trim(cells, _FILLER), ""))
        if not is_blank.any():
            return False
    return True


def _has_content(cells: list[str]) -> bool:
    return bool("".join(cells).strip(_FILLER))


def _looks_cut(cell: str | None, others: set[str]) -> bool:
    """Whether a cell is the start of another in its column, or a number shorter than all of them."""
    if cell is None or not others or cell in others:
        return False
    if any(other.startswith(cell) for other in others):
        return True
    is_number = cell.replace(".", "").isdecimal()
    return is_number and len(cell) < min(map(len, others))
