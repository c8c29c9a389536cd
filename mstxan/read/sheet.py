"""Delimited tables as people save them, read in batches. Column names match whatever their spelling."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mstxan.errors import MstxanError
from mstxan.model.table import MISSING, Floats, Ints, Mask
from mstxan.read import sheet_numbers
from mstxan.read.sheet_header import DEEPEST_LINE, Header, column_key, find_header
from mstxan.read.text_file import open_text, read_line
from mstxan.text import Message, names_text, numbers_text

_BATCH_CHARACTERS = 4 << 20
_LONGEST_CELL = 64 << 20
_FILLER = " \t\r\n\0\x1a\ufeff"


@dataclass
class Rows:
    lines: Ints
    """The line of the file on which each row starts."""
    cells: dict[str, pa.Array]
    """Strings, by the names asked for. Text is never null; numbers are plain, and null where blank."""
    open_ended: bool = False
    """The last row ends the file with no line break, so its last cell may have been cut."""
    written: dict[str, pa.Array] = field(default_factory=dict)
    """The number columns as the file spells them. Only a batch has these."""

    def __len__(self) -> int:
        return len(self.lines)

    def texts(self, name: str) -> list[str]:
        texts: list[str] = self.cells[name].to_pylist()
        return texts

    def coded(self, name: str, code: Callable[[str], int]) -> Ints:
        """`code` of each text, worked out once for each distinct one."""
        distinct = self.cells[name].dictionary_encode()
        codes = np.fromiter(map(code, distinct.dictionary.to_pylist()), np.int64)
        values: Ints = codes[distinct.indices.to_numpy()]
        return values

    def floats(self, name: str) -> Floats:
        """NaN where blank."""
        values: Floats = self.cells[name].cast(pa.float64()).to_numpy(zero_copy_only=False)
        return values

    def integers(self, name: str, *, places: int = 0, missing: int = MISSING) -> Ints:
        """The numbers times 10**places, rounded, and exact where a float would not be."""
        return sheet_numbers.scaled(self.cells[name], places, missing)

    def where(self, keep: Mask) -> Rows:
        mask = pa.array(keep)
        cells, written = ({k: v.filter(mask) for k, v in part.items()} for part in (self.cells, self.written))
        return Rows(self.lines[keep], cells, self.open_ended and bool(keep[-1:].any()), written)


@contextmanager
def open_sheet(
    path: Path, names: Collection[str], problems: list[Message], *, least: int = 1
) -> Iterator[Sheet]:
    """The table under the first row that has `least` of `names`. Skipped rows make a problem on leaving."""
    with open_text(path, problems, newline="") as file:
        header = find_header(iter(lambda: read_line(file, path), ""), names, least)
        if header is None:
            values = {"file": path.name, "columns": names_text(names), "lines": DEEPEST_LINE}
            raise MstxanError(Message("sheet.no_header", **values))
        sheet = Sheet(path, file, header)
        yield sheet
    if skipped := sheet.skipped:
        lines = numbers_text(skipped)
        problems.append(Message("sheet.bad_rows", file=path.name, count=len(skipped), lines=lines))


class Sheet:
    def __init__(self, path: Path, file: io.TextIOWrapper, header: Header) -> None:
        self.header = header
        self.skipped: set[int] = set()
        """Lines whose rows could not be read. Callers add those that they cannot use."""
        self.blank: dict[int, bool] = {}
        """Lines with nothing on them, and whether each is a row of empty cells rather than an empty line."""
        self._path = path
        self._file = file
        self._line = header.line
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
        while text := self._file.read(_BATCH_CHARACTERS):
            begun = len(text) - 1 - max(text.rfind("\n"), text.rfind("\r"))
            text += read_line(self._file, self._path, limit=_LONGEST_CELL, begun=begun)
            rows = self._regular_rows(text, names) or self._irregular_rows(text, names)
            for name in texts if self.header.padded else ():
                rows.cells[name] = pc.utf8_trim_whitespace(rows.cells[name])
            if rows := self._with_numbers(rows, numbers):
                yield rows

    def read(self, *, texts: Sequence[str] = (), numbers: Sequence[str] = ()) -> Rows:
        """All the batches as one."""
        parts = list(self.batches(texts=texts, numbers=numbers))
        none = pa.array([], pa.string())
        return Rows(
            np.concatenate([np.empty(0, np.int64), *(part.lines for part in parts)]),
            {name: pa.concat_arrays([none, *(p.cells[name] for p in parts)]) for name in (*texts, *numbers)},
            any(part.open_ended for part in parts),
        )

    def without_cut_end(self, rows: Rows) -> Rows:
        """Skip a last row that has no line break and whose last cell looks like the stump of those above."""
        name = next((name for name in rows.cells if column_key(name) == self.header.keys[-1]), None)
        if not rows.open_ended or name is None:
            return rows
        *above, last = rows.texts(name)
        others = set(above) - {None}
        if last is None or not others or last in others:
            return rows
        is_number = last.replace(".", "").isdecimal()
        if any(cell.startswith(last) for cell in others) or (is_number and len(last) < min(map(len, others))):
            self.skipped.add(int(rows.lines[-1]))
            return rows.where(rows.lines != rows.lines[-1])
        return rows

    def _places(self, names: Sequence[str]) -> dict[str, int]:
        return {name: self.header.keys.index(column_key(name)) for name in names if self.has(name)}

    def _regular_rows(self, text: str, names: Sequence[str]) -> Rows | None:
        """The fast way, for text in which every line is one whole row of data."""
        places = self._places(names)
        data = text.encode()
        if (
            not places
            or not text.endswith("\n")
            or data.count(b'"') % 2
            or b"\0" in data
            or max(self.header.cells, key=len).strip().encode() in data
            or (self.header.padded and b' "' in data)
        ):
            return None
        wanted = [str(place) for place in set(places.values())]
        labels = list(map(str, range(len(self.header.cells))))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=labels),
                pyarrow.csv.ParseOptions(delimiter=self.header.delimiter, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())
                ),
            )
        except pa.ArrowInvalid:
            return None
        found = {name: table[str(place)].combine_chunks() for name, place in places.items()}
        blank = np.ones(len(table), bool)
        for cells in found.values():
            if blank.any():
                blank &= sheet_numbers.as_mask(pc.equal(pc.utf8_trim(cells, _FILLER), ""))
        if len(table) != data.count(b"\n") or blank.any():
            return None
        lines = self._line + 1 + np.arange(len(table), dtype=np.int64)
        self._line += len(table)
        return Rows(lines, {name: found.get(name, pa.repeat("", len(table))) for name in names})

    def _irregular_rows(self, text: str, names: Sequence[str]) -> Rows:
        """Row by row, past blank rows, repeated headers, ragged rows and cells with line breaks."""
        places = self._places(names)
        longest = max(self.header.cells, key=len).strip()
        lines: list[int] = []
        columns: dict[str, list[str]] = {name: [] for name in names}
        open_ended = False
        for line, cells, ended in self._records(text):
            joined = "".join(cells).strip(_FILLER)
            width = len(self.header.cells)
            if not joined:
                self.blank[line] = len(cells) > 1 or cells == [""]
            elif longest in joined and set(map(column_key, cells)) - {""} == set(self.header.keys) - {""}:
                self.header = Header(cells, self.header.delimiter, line)
                places = self._places(names)
            elif len(cells) < width and joined.startswith(("#", "```")) and not "".join(cells[1:]).strip():
                continue
            elif "".join(cells[width:]).strip(_FILLER) or (len(cells) < width and not ended):
                self.skipped.add(line)
            else:
                # Spreadsheets leave out blank cells at the end of a row.
                cells += [""] * (width - len(cells))
                for name, column in columns.items():
                    column.append(cells[places[name]] if name in places else "")
                lines.append(line)
                open_ended = not ended
        arrays = {name: pa.array(column, pa.string()) for name, column in columns.items()}
        return Rows(np.array(lines, np.int64), arrays, open_ended)

    def _records(self, text: str) -> Iterator[tuple[int, list[str], bool]]:
        """Each record that starts in `text`: its line, its cells, and whether a line break ends it."""
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        lines = io.StringIO(text, newline="").readlines()
        taken = 0

        def feed() -> Iterator[str]:
            nonlocal taken
            while True:
                taken += 1
                if taken > len(lines):
                    if not (more := read_line(self._file, self._path)):
                        return
                    lines.append(more)
                yield lines[taken - 1].replace("\0", "").rstrip("\x1a")

        reader = None
        while (first := taken) < len(lines):
            reader = reader or csv.reader(
                feed(), delimiter=self.header.delimiter, skipinitialspace=self.header.padded
            )
            try:
                cells: list[str] | None = next(reader)
            except csv.Error:
                cells = None
            run_on = taken > first + 1 and sum(line.count('"') for line in lines[first:taken]) % 2
            if cells is None or taken > len(lines) or run_on:
                # A quote that never closes costs its own line, not those that it swallowed.
                self.skipped.add(self._line + first + 1)
                taken, reader = first + 1, None
            else:
                yield self._line + first + 1, cells, lines[taken - 1].endswith(("\n", "\r"))
        self._line += len(lines)

    def _with_numbers(self, rows: Rows, names: Sequence[str]) -> Rows:
        rows.written = {name: rows.cells[name] for name in names}
        columns = {name: sheet_numbers.tidied(cells, name) for name, cells in rows.written.items()}
        self._decimal_mark = self._decimal_mark or sheet_numbers.decimal_mark(columns.values())
        unreadable = np.zeros(len(rows), bool)
        for name, cells in columns.items():
            # Semicolons come from the countries that write a thousand as 1.000.
            marks = ".," if self.header.delimiter == ";" else ","
            if not self._decimal_mark and (row := sheet_numbers.first_in_doubt(cells, marks)) is not None:
                values = {"file": self._path.name, "line": int(rows.lines[row]), "value": cells[row].as_py()}
                raise MstxanError(Message("sheet.number_in_doubt", column=name, **values))
            rows.cells[name], wrong = sheet_numbers.plain(cells, self._decimal_mark or ".")
            unreadable |= wrong
        self.skipped.update(rows.lines[unreadable].tolist())
        return rows.where(~unreadable) if unreadable.any() else rows
