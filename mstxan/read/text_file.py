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

_BLOCK = 2 << 20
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
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
"""The first bytes of an .xlsx and of an .xls."""
_GZIP_START = b"\x1f\x8b"
_AROUND_JSON_LINE = "\ufeff\0\x1a\x1e \t\n"
"""Joined files carry byte-order marks and end marks inside, and a killed job leaves NULs."""
_COMMENT_STARTS = ("#", "//", "```")
_REPLACEMENT = "\ufffd"
"""What a decoder puts in place of bytes that it cannot read."""


def open_text(
    path: Path, problems: list[Message] | None = None, *, newline: str | None = None
) -> io.TextIOWrapper:
    """The file's text. CRLF and CR read as LF unless `newline` is "", as for `open`."""
    as_utf8 = _BlockStream(_utf8_blocks(path, problems))
    return io.TextIOWrapper(io.BufferedReader(as_utf8), "utf-8", newline=newline)


def read_text(path: Path, problems: list[Message] | None = None) -> str:
    with open_text(path, problems) as file:
        return file.read()


def decode_head(head: bytes) -> str:
    """The first bytes of a file as text, for telling its format. Never fails."""
    encoding, mark_length = declared_encoding(head)
    return head[mark_length:].decode(encoding or _likely_encoding(head), "replace")


def read_line(file: io.TextIOWrapper, path: Path, limit: int = _LONGEST_LINE, begun: int = 0) -> str:
    """The next line, within a limit that keeps a file with no line breaks out of memory.

    `begun` characters of it have been read already.
    """
    line = file.readline(limit - begun)
    if begun + len(line) == limit:
        raise MstxanError(Message("sheet.line_too_long", file=path.name, limit=limit >> 20))
    return line


def lines_of(file: io.TextIOWrapper, path: Path) -> Iterator[str]:
    """The file's remaining lines, each within the limit of `read_line`."""
    while line := read_line(file, path):
        yield line


def json_lines(path: Path, problems: list[Message] | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each JSON object with its line number. Other lines that are not blank make one problem, at the end."""
    bad_lines = []
    with open_text(path, problems) as file:
        for number, line in enumerate(lines_of(file, path), 1):
            # A list with an object on each line has commas and brackets too, and is read all the same.
            text = line.strip(_AROUND_JSON_LINE).removesuffix(",")
            if text in ("", "[", "]") or text.startswith(_COMMENT_STARTS):
                continue
            record = json_value(text)
            if isinstance(record, dict):
                yield number, record
            else:
                bad_lines.append(number)
    if bad_lines:
        lines = numbers_text(bad_lines)
        _report(Message("sheet.bad_json_lines", file=path.name, count=len(bad_lines), lines=lines), problems)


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
    """The value that the text spells, or None if it is no JSON."""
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


class _BlockStream(io.RawIOBase):
    """Blocks of bytes as a file."""

    def __init__(self, blocks: Generator[bytes]) -> None:
        self._blocks = blocks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._rest:
            # An empty block must not pass for the end of the file.
            filled_blocks = (block for block in self._blocks if block)
            self._rest = memoryview(next(filled_blocks, b""))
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
    if block.startswith(_WORKBOOK_STARTS):
        raise MstxanError(Message("sheet.workbook", file=path.name))
    encoding, mark_length = declared_encoding(block)
    block = block[mark_length:]
    if encoding is None:
        # ASCII reads the same in every candidate, so the choice waits for the first byte that matters.
        while block and block.isascii():
            yield block
            block = next(blocks, b"")
        # That byte may be the block's last, so the guess gets the next block too.
        block += next(blocks, b"")
        encoding = _likely_encoding(block)

    decoder = codecs.getincrementaldecoder(encoding)()
    while True:
        state = decoder.getstate()
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError:
            # Report it once, and decode this block again and all the rest leniently.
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
            is_gzip = raw.peek(len(_GZIP_START)).startswith(_GZIP_START)
            file = gzip.GzipFile(fileobj=raw) if is_gzip else raw
            # Unlike `read`, `read1` does not throw away what it has when a gzip stream breaks off.
            while piece := file.read1(_BLOCK):
                if not block and len(piece) == _BLOCK:
                    yield piece  # This spares a plain file's blocks two copies.
                    continue
                block += piece
                if len(block) >= _BLOCK:
                    yield bytes(block)
                    block.clear()
    except (EOFError, zlib.error, gzip.BadGzipFile):
        _report(Message("sheet.cut_gzip", file=path.name), problems)
    except OSError as error:
        message = Message("sheet.unreadable", file=path.name, cause=error.strerror or error)
        raise MstxanError(message) from error
    if block:
        yield bytes(block)


def declared_encoding(head: bytes) -> tuple[str | None, int]:
    """The encoding that a byte-order mark or a pattern of NULs gives away, and the length of the mark."""
    for mark, encoding in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return encoding, len(mark)
    # In UTF-16 an ASCII character has a NUL for its high byte, so NULs gather at even or at odd positions.
    # Those that a killed job leaves fall on both alike.
    sample = head[:4096]
    even_nuls, odd_nuls = sample[::2].count(0), sample[1::2].count(0)
    fewer, more = sorted((even_nuls, odd_nuls))
    are_frequent = more > max(len(sample) // 32, 1)
    are_one_sided = more > 4 * fewer
    if are_frequent and are_one_sided:
        return ("utf-16-be" if even_nuls > odd_nuls else "utf-16-le"), 0
    return None, 0


def _likely_encoding(sample: bytes) -> str:
    if _looks_like_utf8(sample):
        return "utf-8"
    if _looks_western(sample):
        return "cp1252"
    if _looks_chinese(sample):
        return "gb18030"
    return "utf-8"


def _looks_like_utf8(sample: bytes) -> bool:
    """Other encodings are seldom valid UTF-8 by chance, so two sound characters in three are enough."""
    text = _decode_leniently(sample, "utf-8")
    broken = text.count(_REPLACEMENT) - sample.count(_REPLACEMENT.encode())
    sound = _count_non_ascii(text) - broken
    return broken == 0 or sound > 2 * broken


def _looks_western(sample: bytes) -> bool:
    """Accented letters come one or two at a time within a word; Chinese is runs of pairs of high bytes."""
    runs = re.findall(rb"[\x80-\xff]+", sample)
    single_letters = sum(len(run) == 1 for run in runs)
    pairs_within_words = len(re.findall(rb"[a-z][\xdf-\xff]{2}[a-z]", sample))
    return single_letters + pairs_within_words > len(runs) / 2


def _looks_chinese(sample: bytes) -> bool:
    """GB18030 accepts most pairs of bytes, so nine characters in ten must be sound."""
    text = _decode_leniently(sample, "gb18030")
    return text.count(_REPLACEMENT) < _count_non_ascii(text) / 10


def _decode_leniently(sample: bytes, encoding: str) -> str:
    # An incremental decoder does not take a character that the sample's end cuts for damage.
    return codecs.getincrementaldecoder(encoding)("replace").decode(sample)


def _count_non_ascii(text: str) -> int:
    return len(text) - len(text.encode("ascii", "ignore"))
