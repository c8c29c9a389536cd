"""Chrome trace events from a JSON file of any size, a batch at a time, keeping all that damage leaves.

The bytes are cut between events. msgspec decodes a sound piece in one call; a piece that it refuses is walked
event by event with the more forgiving standard library.
"""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic

import msgspec
import numpy as np

from mstxan.errors import MstxanError
from mstxan.model.table import Ints, encodable
from mstxan.read.text_file import byte_blocks, declared_encoding
from mstxan.read.timeline.event import ArgsT, Event
from mstxan.read.timeline.json_search import last_event, next_event
from mstxan.text import Message

LARGEST_EVENT_BYTES = 64 << 20
DEEPEST_NESTING = 500
"""Always read. Somewhere beyond it the interpreter's own limit applies."""
FULLY_CHECKED_BYTES = 4 << 20
"""A file's start is decoded even when skimming, so that any damage to a small file is reported."""

Finder = Callable[[bytearray], Ints]
"""Gives a position inside each event that is wanted. Other events may be decoded along with those."""
DoneElsewhere = Callable[[bytearray], bool]
"""Is shown each piece in turn, and says whether its events have been dealt with."""

_NEAR_BYTES = 4 << 10
"""Wanted events that are this near are decoded together, with whatever lies between them."""
_BATCH_EVENTS = 4096
_EVENTS_KEY = re.compile(rb'"traceEvents"\s*:\s*\[')
_MEMBER = re.compile(r'"((?:[^"\\]|\\.){0,1000})"\s*:\s*')
_KINETO_NAME = re.compile(
    rb'\{\s*"ph": "X",\s*"cat": "(\w+)",\s*"name": "((?:(?!"ph")[^\n\0]){0,4096}?)",\s*(?="pid":)'
)
_BETWEEN = re.compile(r"[\s,]*")
_NULS = re.compile(rb"\0\0*")
_scan_event = json.JSONDecoder(strict=False, parse_float=str).raw_decode
_scan_member = json.JSONDecoder(strict=False, parse_constant=lambda _: None).raw_decode


class PieceDecoder(Generic[ArgsT]):
    def __init__(self, args_type: type[ArgsT]) -> None:
        self.event_type: Any = Event[args_type]  # type: ignore[valid-type]
        # Fractions stay text: a float cannot hold today's time to the nanosecond.
        self._decoder = msgspec.json.Decoder(list[self.event_type], float_hook=str)  # type: ignore[name-defined]

    def sound_events(self, piece: bytearray) -> list[Event[ArgsT]] | None:
        """The events from one event's start to another's. None if there is any fault among them."""
        last_brace = piece.rfind(b"}") + 1
        if bytes(piece[last_brace:].strip()) not in (b"", b","):
            return None
        try:
            return self._decoder.decode(b"".join((b"[", memoryview(piece)[:last_brace], b"]")))
        except (msgspec.DecodeError, ValueError):
            return None


class EventStream(Generic[ArgsT]):
    """One file: a bare array of events, or an object that holds them as `traceEvents`."""

    def __init__(
        self, path: Path, args_type: type[ArgsT], done_elsewhere: DoneElsewhere | None = None
    ) -> None:
        self.path = path
        self._decoder = PieceDecoder(args_type)
        self._done_elsewhere = done_elsewhere
        fields = msgspec.structs.fields(args_type)
        self._raw_keys = {field.encode_name for field in fields if field.type is msgspec.Raw}
        self.members: dict[str, Any] = {}
        """The object's other keys, complete once the batches are."""
        self.problems: list[Message] = []
        self.damaged = 0
        """Events, or stretches of bytes between events, that could not be read."""
        self._wrapped = False
        self._any_event = False

    def batches(self, find: Finder | None = None) -> Iterator[list[Event[ArgsT]]]:
        try:
            for events in self._batches(find):
                self._any_event |= bool(events)
                yield events
        except RecursionError:
            raise MstxanError(self._message("too_deep", limit=DEEPEST_NESTING)) from None
        if self.damaged and not self._any_event:
            raise MstxanError(self._message("not_a_timeline"))
        if self.damaged:
            self.problems.append(self._message("damaged_events", count=self.damaged))

    def _batches(self, find: Finder | None) -> Iterator[list[Event[ArgsT]]]:
        # Once glibc has freed a block this large, it reuses smaller ones and stops mapping fresh pages for
        # each, which took a third of the time.
        np.empty(16 << 20, np.uint8)
        blocks = self._utf8_blocks()
        data = self._open_array(blocks)
        bytes_done = bytes_needed = 0
        for block in blocks:
            # A crash can leave long runs of NULs. One is enough to mark the hole.
            data += _NULS.sub(b"\0", block) if 0 in block else block
            if len(data) < bytes_needed:
                continue
            if cut := last_event(data, 0, len(data)):
                if find and bytes_done >= FULLY_CHECKED_BYTES and 0 not in data:
                    for start, stop in _windows(data, find(data), cut):
                        yield self._piece(data[start:stop])
                else:
                    yield self._piece(data[:cut])
                del data[:cut]
                bytes_done += cut
            self._check_size(data)
            # A huge event is searched again only once the data has doubled, not after every block.
            bytes_needed = min(2 * len(data), LARGEST_EVENT_BYTES + 1)
        if cut := last_event(data, 0, len(data)):
            yield self._piece(data[:cut])
        yield self._walk(data[cut:], last=True)

    def _utf8_blocks(self) -> Iterator[bytes]:
        blocks = byte_blocks(self.path, self.problems)
        first = next(blocks, b"")
        encoding, skip = declared_encoding(first)
        if encoding in (None, "utf-8"):
            yield first[skip:]
            yield from blocks
        else:
            decoder = codecs.getincrementaldecoder(encoding)("replace")
            yield decoder.decode(first[skip:]).encode()
            yield from (decoder.decode(block).encode() for block in blocks)

    def _open_array(self, blocks: Iterator[bytes]) -> bytearray:
        """Read up to the bracket that opens the events. Returns what was read beyond it."""
        data = bytearray()
        for block in blocks:
            searched = max(len(data) - 1024, 0)
            data += block if data else block.lstrip()
            if data.startswith(b"["):
                return data[1:]
            if key := _EVENTS_KEY.search(data, searched):
                self._wrapped = True
                self._read_members(data[: key.start()].decode(errors="replace"))
                return data[key.end() :]
            if data[:1] not in b"{" or len(data) > LARGEST_EVENT_BYTES:
                break
        raise MstxanError(self._message("not_a_timeline" if data else "empty"))

    def _check_size(self, unfinished: bytearray) -> None:
        if len(unfinished) > LARGEST_EVENT_BYTES:
            raise MstxanError(self._message("too_large", limit=LARGEST_EVENT_BYTES >> 20))

    def _piece(self, piece: bytearray) -> list[Event[ArgsT]]:
        if self._done_elsewhere and self._done_elsewhere(piece):
            self._any_event = True
            return []
        events = self._decoder.sound_events(piece)
        return self._walk(piece, last=False) if events is None else events

    def _walk(self, piece: bytearray, last: bool) -> list[Event[ArgsT]]:
        text = piece.decode("latin-1")  # Positions in the text are positions in the bytes.
        events: list[Event[ArgsT]] = []
        at = end = 0
        while (at := _BETWEEN.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            if last and text[at] == "]":
                self._close(text[end:at], piece[at + 1 :].decode(errors="replace").strip("\0\x1a \t\r\n"))
                return events
            try:
                end = _scan_event(text, at)[1]
                if text[at] != "{" or piece.find(0, at, end) >= 0:
                    raise ValueError
            except ValueError:
                if repaired := self._with_bare_quotes(piece, at):
                    events.append(repaired[0])
                    end = repaired[1]
                    continue
                end = next_event(piece, at + 1, len(piece))
                if last and end == len(piece):
                    end = _closing_bracket(text, at, self._wrapped)
                # An event that the file's end cuts short is reported as the cut.
                self.damaged += not last or end < len(piece)
                continue
            try:
                fields = _scan_event(piece[at:end].decode(errors="surrogateescape"))[0]
                events.append(self._converted(fields))
            except (msgspec.ValidationError, ValueError):
                self.damaged += 1
        if last:
            self.problems.append(self._message("cut"))
        return events

    def _with_bare_quotes(self, piece: bytearray, at: int) -> tuple[Event[ArgsT], int] | None:
        """An event and its end, if its only fault is that Kineto does not escape quotes in names."""
        if not (match := _KINETO_NAME.match(piece, at)):
            return None
        rest = piece[match.end() : match.end() + 4096].decode("latin-1")
        try:
            fields, end = _scan_event("{" + rest)
            name = match[2].decode(errors="surrogateescape")
            event = self._converted(fields | {"ph": "X", "cat": match[1].decode(), "name": name})
        except (msgspec.ValidationError, ValueError):
            return None
        return event, match.end() + end - 1

    def _converted(self, fields: dict[str, Any]) -> Event[ArgsT]:
        """An event from what the standard library parsed."""
        if isinstance(args := fields.get("args"), dict):
            for key in self._raw_keys & args.keys():
                args[key] = msgspec.Raw(json.dumps(args[key]).encode())
        event: Event[ArgsT] = msgspec.convert(fields, self._decoder.event_type)
        return event

    def _close(self, before: str, after: str) -> None:
        if "," in before:
            self.problems.append(self._message("ends_in_comma"))
        if self._wrapped and not after.endswith("}"):
            self._read_members(after, whole=False)
            self.problems.append(self._message("cut"))
        elif self._wrapped:
            self._read_members(after)
        elif after:
            self.damaged += 1

    def _read_members(self, text: str, whole: bool = True) -> None:
        at = 0
        while member := _MEMBER.search(text, at):
            try:
                value, at = _scan_member(text, member.end())
            except ValueError:
                at = member.end()
                # Kineto writes this path unescaped, which breaks it on Windows.
                if whole and member[1] != "traceName":
                    self.problems.append(self._message("bad_metadata", key=member[1][:80]))
            else:
                if at < len(text):  # A number at the very end may have lost digits.
                    self.members[_unescaped(member[1])] = value

    def _message(self, name: str, **values: object) -> Message:
        return Message(f"trace.{name}", file=self.path.name, **values)


def _closing_bracket(text: str, start: int, wrapped: bool) -> int:
    """Where the array ends after a damaged last item, or the text's length if it does not."""
    closing = re.compile(r'\]\s*(,\s*"[^{}]*)?\}\s*\Z' if wrapped else r"\]\s*\Z").search(text, start + 1)
    return closing.start() if closing else len(text)


def _windows(data: bytearray, hits: Ints, limit: int) -> Iterator[tuple[int, int]]:
    """Stretches of whole events that cover the hits before `limit`, in order and without overlap."""
    hits = np.sort(hits[hits < limit])
    if not len(hits):
        return
    gaps = np.flatnonzero(np.diff(hits) >= _NEAR_BYTES)
    firsts = hits[np.append(0, gaps + 1)].tolist()
    lasts = hits[np.append(gaps, -1)].tolist()
    stop = 0
    for first, last in zip(firsts, lasts, strict=True):
        if last >= stop:
            start, stop = last_event(data, stop, first + 1), next_event(data, last + 1, limit)
            yield start, stop


def read_slices(
    files: Sequence[Path],
    args_type: type[ArgsT],
    take: Callable[[list[Event[ArgsT]]], None],
    find: Finder | None = None,
    done_elsewhere: DoneElsewhere | None = None,
) -> tuple[dict[str, Any], list[Message]]:
    """Hand the events of one export's files to `take`. Returns the other top-level keys, and the problems."""
    members: dict[str, Any] = {}
    problems: list[Message] = []
    errors = []
    for path in files:
        stream = EventStream(path, args_type, done_elsewhere)
        try:
            # Each batch has a fixed cost, so the small ones of a skimmed file travel together.
            waiting: list[Event[ArgsT]] = []
            for events in stream.batches(find):
                waiting += events
                if len(waiting) >= (_BATCH_EVENTS if find else 1):
                    take(waiting)
                    waiting = []
            take(waiting)
        except MstxanError as error:
            errors.append(error)
        members |= stream.members
        problems += stream.problems
    if errors and len(errors) == len(files):
        raise errors[0]
    return members, problems + [error.message for error in errors]


def _unescaped(key: str) -> str:
    """A member's name as it was meant: `json.dumps` writes every Chinese character as an escape."""
    try:
        return encodable(json.loads(f'"{key}"', strict=False))
    except ValueError:
        return key
