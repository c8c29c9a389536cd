"""The records of a JSON file of any size, each with its line. A broken record costs no other."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from typing import Any, TextIO

from mstxan.read.sheet_header import column_key

BROKEN = object()
"""In place of a record that cannot be parsed."""

_CHUNK = 1 << 18
_MARGIN = 256
_LARGEST_RECORD = 1 << 28
_BETWEEN = re.compile(r"(?:[\s,\ufeff\0\x1a]+|(?://|#)[^\n]*)*")
_KEY = re.compile(r'[\s,{]*"((?:[^"\\\n]|\\.)*)"\s*:\s*')
_decode = json.JSONDecoder(strict=False).raw_decode


def wrapped_list(head: str, keys: Collection[str]) -> tuple[str, int] | None:
    """For a file such as `{"data": [...]}`: the first of `keys` to hold a list, and where that starts."""
    wanted, at = set(map(column_key, keys)), 0
    while key := _KEY.match(head, at):
        if head.startswith("[", key.end()) and column_key(key[1]) in wanted:
            return key[1], key.end()
        try:
            at = _decode(head, key.end())[1]
        except (ValueError, RecursionError):
            break
    return None


class JsonRecords:
    """The elements of top-level lists and the objects between them, or of the one list at `start`."""

    def __init__(self, file: TextIO, start: int = 0) -> None:
        self.cut_short = False
        self._file = file
        self._text = file.read(start)
        self._at = start
        self._one_list = start > 0
        self._ended = False
        self._line = 1
        self._counted = 0
        self._first_keys: set[str] = set()

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        in_list = False
        while opener := self._next_character():
            if opener == ("]" if in_list else "["):
                self._at += 1
                in_list = not in_list
                if self._one_list and not in_list:
                    return
            else:
                yield self._current_line(), self._value()
        self.cut_short = in_list

    def _next_character(self) -> str:
        while True:
            between = _BETWEEN.match(self._text, self._at)
            end = between.end() if between else self._at
            if end + _MARGIN < len(self._text) or not self._read_more():
                self._at = end
                return self._text[end : end + 1]

    def _value(self) -> Any:
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                unfinished = error.pos + _MARGIN > len(self._text) or error.msg.startswith("Unterminated")
                if unfinished and len(self._text) < _LARGEST_RECORD and self._read_more():
                    continue
            except (ValueError, RecursionError):
                pass
            else:
                if isinstance(value, dict):
                    if value and len(self._first_keys) < 20:
                        self._first_keys.add(next(iter(value)))
                    self._at = end
                    return value
                # Without this, `12abc` or `1 234` would pass as numbers.
                if re.match(r" *($|[,\]\n\t/#])", self._text[end : end + _MARGIN]):
                    self._at = end
                    return value
            self._skip_record()
            return BROKEN

    def _skip_record(self) -> None:
        following = self._next_record_pattern()
        while not (found := following.search(self._text, self._at + 1)):
            self._at = max(self._at, len(self._text) - _MARGIN)
            if not self._read_more():
                bracket = re.compile(r"\]\s*\Z").search(self._text, self._at + 1)
                self._at = bracket.start() if bracket else len(self._text)
                return
        self._at = found.end()

    def _next_record_pattern(self) -> re.Pattern[str]:
        """What ends where the next record starts: the same indentation, or else a record's first key."""
        opener = self._text[self._at]
        if opener not in "{[" and not self._first_keys:
            return re.compile(r"\n|(?<=\"),(?=\s*\")" if opener == '"' else r"[,\n]|(?=\])")
        if opener == "[":
            return re.compile(r"\]\s*,\s*(?=\[)")
        indent = re.search(r"\n[ \t]*\Z", self._text[max(self._at - _MARGIN, 0) : self._at])
        if indent and indent[0] != "\n" and opener == "{":
            return re.compile(indent[0] + r"(?=\{)")
        own = _KEY.match(self._text, self._at)
        keys = self._first_keys | ({own[1]} if own else set())
        return re.compile(rf'(?=\{{\s*"(?:{"|".join(map(re.escape, keys)) or r"[^:]*"})"\s*:)')

    def _current_line(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def _read_more(self) -> bool:
        """Let go of what is behind. The amount read doubles while one record goes on."""
        more = "" if self._ended else self._file.read(max(_CHUNK, len(self._text) - self._at))
        self._ended = not more
        if more:
            self._current_line()
            done = max(self._at - _MARGIN, 0)
            self._text = self._text[done:] + more
            self._counted = self._at = self._at - done
        return bool(more)
