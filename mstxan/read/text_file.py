"""Text as people save it: gzipped or not, in UTF-8, UTF-16, UTF-32, GBK or Windows-1252, always streamed.

Each function takes a list for `problems`. With one, damage is noted there and the rest is read; without one,
damage raises MstxanError.
"""

from __future__ import annotations

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from mstxan.errors import MstxanError
from mstxan.text import Message, numbers_text

T = TypeVar("T")

_BLOCK = 1 << 20
_LONGEST_LINE = 256 << 20
# UTF-32 comes first, as its little-endian mark begins with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (b"\x84\x31\x95\x33", "gb18030"),
)
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_text(
    path: Path, problems: list[Message] | None = None, *, newline: str | None = None
) -> io.TextIOWrapper:
    """The file's text. CRLF and CR read as LF unless `newline` is "", as for `open`."""
    return io.TextIOWrapper(io.BufferedReader(_Utf8(_utf8_blocks(path, problems))), "utf-8", newline=newline)


def read_text(path: Path, problems: list[Message] | None = None) -> str:
    with open_text(path, problems) as file:
        return file.read()


def decode_head(head: bytes) -> str:
    """The first bytes of a file as text, for telling its format. Never fails."""
    encoding, skip = declared_encoding(head)
    return head[skip:].decode(encoding or _likely_encoding(head), "replace")


def read_line(file: io.TextIOWrapper, path: Path, limit: int = _LONGEST_LINE, begun: int = 0) -> str:
    """The next line, within a limit that keeps a file with no line breaks out of memory.

    `begun` characters of it have been read already.
    """
    line = file.readline(limit - begun)
    if begun + len(line) == limit:
        raise MstxanError(Message("sheet.line_too_long", file=path.name, limit=limit >> 20))
    return line


def json_lines(path: Path, problems: list[Message] | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each JSON object with its line number. Other lines that are not blank make one problem, at the end."""
    bad = []
    with open_text(path, problems) as file:
        for number, line in enumerate(iter(lambda: read_line(file, path), ""), 1):
            # Joined files carry byte-order marks inside, and a killed job leaves NULs.
            if text := line.strip("\ufeff\0\x1a\x1e \t\n").removesuffix(","):
                if isinstance(record := json_value(text), dict):
                    yield number, record
                elif text not in ("[", "]") and not text.startswith(("#", "//", "```")):
                    bad.append(number)
    if bad:
        _report(
            Message("sheet.bad_json_lines", file=path.name, count=len(bad), lines=numbers_text(bad)), problems
        )


def each_slice(files: Sequence[Path], read: Callable[[Path], T], problems: list[Message]) -> list[T]:
    """Read the slices of one export. An unreadable one is a problem, unless all are."""
    results, errors = [], []
    for path in files:
        try:
            results.append(read(path))
        except MstxanError as error:
            errors.append(error)
    if errors and not results:
        raise errors[0]
    problems.extend(error.message for error in errors)
    return results


def json_value(text: str) -> object:
    try:
        return msgspec.json.decode(text)
    except (ValueError, msgspec.DecodeError, RecursionError):
        try:
            return json.loads(text, strict=False)  # Python writes NaN and Infinity, which strict JSON lacks.
        except (ValueError, RecursionError):
            return None


def _report(message: Message, problems: list[Message] | None) -> None:
    if problems is None:
        raise MstxanError(message)
    problems.append(message)


class _Utf8(io.RawIOBase):
    def __init__(self, blocks: Generator[bytes]) -> None:
        self._blocks = blocks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(filter(None, self._blocks), b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size] = self._rest[:size]
        self._rest = self._rest[size:]
        return size

    def close(self) -> None:
        self._blocks.close()
        super().close()


def _utf8_blocks(path: Path, problems: list[Message] | None) -> Generator[bytes]:
    blocks = byte_blocks(path, problems)
    block = next(blocks, b"")
    if block.startswith(_WORKBOOKS):
        raise MstxanError(Message("sheet.workbook", file=path.name))
    encoding, skip = declared_encoding(block)
    block = block[skip:]
    if encoding is None:
        # ASCII reads the same in every candidate, so the choice waits for the first byte that matters.
        while block and block.isascii():
            yield block
            block = next(blocks, b"")
        block += next(blocks, b"")
        encoding = _likely_encoding(block)
    decoder = codecs.getincrementaldecoder(encoding)()
    while True:
        state = decoder.getstate()
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError:
            _report(Message("sheet.bad_bytes", file=path.name, encoding=encoding.upper()), problems)
            decoder = codecs.getincrementaldecoder(encoding)("replace")
            decoder.setstate(state)
            continue
        yield text.encode()
        if not block:
            return
        block = next(blocks, b"")


def byte_blocks(path: Path, problems: list[Message] | None) -> Iterator[bytes]:
    """The file's bytes, gunzipped, in blocks that are never empty."""
    block = bytearray()
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            # Unlike `read`, `read1` does not throw away what it has when a gzip stream breaks off.
            while piece := file.read1(_BLOCK):
                if not block and len(piece) == _BLOCK:
                    yield piece
                    continue
                block += piece
                if len(block) >= _BLOCK:
                    yield bytes(block)
                    block.clear()
    except (EOFError, zlib.error, gzip.BadGzipFile):
        _report(Message("sheet.cut_gzip", file=path.name), problems)
    except OSError as error:
        raise MstxanError(
            Message("sheet.unreadable", file=path.name, cause=error.strerror or error)
        ) from error
    if block:
        yield bytes(block)


def declared_encoding(head: bytes) -> tuple[str | None, int]:
    """The encoding that a byte-order mark or a pattern of NULs gives away, and the length of the mark."""
    for mark, encoding in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return encoding, len(mark)
    sample = head[:4096]
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if max(even, odd) > max(len(sample) // 32, 4 * min(even, odd), 1):
        return "utf-16-be" if even > odd else "utf-16-le", 0
    return None, 0


def _likely_encoding(sample: bytes) -> str:
    as_utf8 = codecs.getincrementaldecoder("utf-8")("replace").decode(sample)
    broken = as_utf8.count("\ufffd") - sample.count("\ufffd".encode())
    whole = len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) - broken
    if broken == 0 or whole > 2 * broken:
        return "utf-8"
    as_chinese = codecs.getincrementaldecoder("gb18030")("replace").decode(sample)
    # Western letters come one or two at a time within a word; Chinese characters are pairs of high bytes.
    runs = re.findall(rb"[\x80-\xff]+", sample)
    alone = sum(len(run) == 1 for run in runs)
    in_word = len(re.findall(rb"[a-z][\xdf-\xff]{2}[a-z]", sample))
    if 2 * (alone + in_word) > len(runs):
        return "cp1252"
    chinese = len(as_chinese) - len(as_chinese.encode("ascii", "ignore"))
    return "gb18030" if 10 * as_chinese.count("\ufffd") < chinese else "utf-8"
