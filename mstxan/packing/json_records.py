"""The records of a JSON file of any size, each with its line. A broken record costs no other.

Nothing else at hand can do this:
- `pyarrow.json` reads no top-level list, wants one type for each key, and stops at the first broken record.
- msgspec needs the whole document in memory, and refuses all of it for one broken record.
- The reader of timelines finds its place by the `ph` key of trace events, and counts no lines. A data set's
  records have any keys, or are bare numbers, texts or lists.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from typing import Any, TextIO

from mstxan.read.sheets.header import column_key

BROKEN = object()
"""In place of a record that cannot be parsed."""

_CHUNK = 1 << 18
_MARGIN = 256
"""Characters kept in view on either side of the position, so that no number or indentation is seen cut."""
_LARGEST_RECORD = 1 << 28
_MOST_FIRST_KEYS = 20

# Commas, white space, stray control characters and comments.
_BETWEEN_RECORDS = re.compile(r"(?:[\s,\ufeff\0\x1a]+|(?://|#)[^\n]*)*")
_KEY = re.compile(r'[\s,{]*"((?:[^"\\\n]|\\.)*)"\s*:\s*')
_END_OF_BARE_VALUE = re.compile(r" *($|[,\]\n\t/#])")
_INDENTATION = re.compile(r"\n[ \t]+\Z")
_LAST_BRACKET = re.compile(r"\]\s*\Z")
# Each of these ends where the record after a broken one starts.
_AFTER_TEXT = re.compile(r"\n|(?<=\"),(?=\s*\")")
_AFTER_NUMBER = re.compile(r"[,\n]|(?=\])")
_AFTER_LIST = re.compile(r"\]\s*,\s*(?=\[)")

_decode = json.JSONDecoder(strict=False).raw_decode


def wrapped_list(head: str, keys: Collection[str]) -> tuple[str, int] | None:
    """For a file such as `{"data": [...]}`: the first of `keys` to hold a list, and where that starts."""
    wanted = set(map(column_key, keys))
    position = 0
    while member := _KEY.match(head, position):
        key, value_start = member[1], member.end()
        if head.startswith("[", value_start) and column_key(key) in wanted:
            return key, value_start
        try:
            _, position = _decode(head, value_start)
        except (ValueError, RecursionError):
            break
    return None


class JsonRecords:
    """The elements of top-level lists and the objects between them, or of the one list at `start`."""

    def __init__(self, file: TextIO, start: int = 0) -> None:
        self.cut_short = False
        self._file = file
        self._file_ended = False
        self._only_one_list = start > 0
        # The part of the file that is in memory, and the position in it.
        self._text = file.read(start)
        self._position = start
        self._line = 1
        self._lines_counted_to = 0
        # The keys that whole records began with, by which the next one is found after damage.
        self._first_keys: set[str] = set()

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        in_list = False
        while character := self._skip_to_next_token():
            if character == "[" and not in_list:
                self._position += 1
                in_list = True
            elif character == "]" and in_list:
                self._position += 1
                in_list = False
                if self._only_one_list:
                    return
            else:
                yield self._current_line(), self._read_record()
        self.cut_short = in_list

    def _skip_to_next_token(self) -> str:
        """Returns its first character, or nothing at the end of the file."""
        while True:
            filler = _BETWEEN_RECORDS.match(self._text, self._position)
            end = filler.end() if filler else self._position
            if end + _MARGIN < len(self._text) or not self._read_more():
                self._position = end
                return self._text[end : end + 1]

    def _read_record(self) -> Any:
        decoded = self._decode_here()
        if decoded:
            value, end = decoded
            is_object = isinstance(value, dict)
            if is_object and value and len(self._first_keys) < _MOST_FIRST_KEYS:
                self._first_keys.add(next(iter(value)))
            # Without the second test, `12abc` or `1 234` would pass as numbers.
            if is_object or _END_OF_BARE_VALUE.match(self._text, end, end + _MARGIN):
                self._position = end
                return value
        self._skip_broken_record()
        return BROKEN

    def _decode_here(self) -> tuple[Any, int] | None:
        """The value at the position and its end, or None if it is malformed."""
        while True:
            try:
                return _decode(self._text, self._position)
            except json.JSONDecodeError as error:
                may_go_on = error.pos + _MARGIN > len(self._text) or error.msg.startswith("Unterminated")
                if not (may_go_on and len(self._text) < _LARGEST_RECORD and self._read_more()):
                    return None
            except (ValueError, RecursionError):
                return None

    def _skip_broken_record(self) -> None:
        boundary = self._record_boundary()
        while not (found := boundary.search(self._text, self._position + 1)):
            self._position = max(self._position, len(self._text) - _MARGIN)
            if not self._read_more():
                # It was the last record. The bracket that closes the list still counts.
                bracket = _LAST_BRACKET.search(self._text, self._position + 1)
                self._position = bracket.start() if bracket else len(self._text)
                return
        self._position = found.end()

    def _record_boundary(self) -> re.Pattern[str]:
        """A pattern that ends where the record after the one at the position starts."""
        opener = self._text[self._position]
        if opener == "[":
            return _AFTER_LIST
        if opener != "{" and not self._first_keys:
            return _AFTER_TEXT if opener == '"' else _AFTER_NUMBER

        # In an indented file, the next record stands under this one.
        before = self._text[max(self._position - _MARGIN, 0) : self._position]
        if opener == "{" and (indentation := _INDENTATION.search(before)):
            return re.compile(indentation[0] + r"(?=\{)")

        # Otherwise it starts with the key that records start with.
        keys = set(self._first_keys)
        if own_key := _KEY.match(self._text, self._position):
            keys.add(own_key[1])
        any_key = "|".join(map(re.escape, keys)) or "[^:]*"
        return re.compile(rf'(?=\{{\s*"(?:{any_key})"\s*:)')

    def _current_line(self) -> int:
        self._line += self._text.count("\n", self._lines_counted_to, self._position)
        self._lines_counted_to = self._position
        return self._line

    def _read_more(self) -> bool:
        """Read on, and let go of what is behind. The amount doubles while one record goes on."""
        unparsed = len(self._text) - self._position
        more = "" if self._file_ended else self._file.read(max(_CHUNK, unparsed))
        if not more:
            self._file_ended = True
            return False
        self._current_line()
        dropped = max(self._position - _MARGIN, 0)
        self._text = self._text[dropped:] + more
        self._position -= dropped
        self._lines_counted_to = self._position
        return True
