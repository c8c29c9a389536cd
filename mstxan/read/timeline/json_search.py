"""Finding texts and event boundaries in the raw bytes of a timeline, without parsing what lies between."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mstxan.model.table import Ints

# Inside a string every quote is escaped, and no letter follows the closing one. So this is never text.
_OBJECT = re.compile(rb'\{(?<!:.)(?<!: .)\s*"\w')
_USUAL_EVENT_BYTES = 2048
_scan = json.JSONDecoder(strict=False).raw_decode


class Needle(NamedTuple):
    text: bytes
    anchor: bytes
    """The byte of `text` that is rarest in timelines."""


def locate(data: bytearray, needles: Sequence[Needle]) -> list[Ints]:
    """Where each needle starts. Comparing whole arrays is several times faster than `find` for a text."""
    array = np.frombuffer(data, np.uint8)
    places: dict[bytes, Ints] = {}
    common = []
    for anchor in {needle.anchor for needle in needles}:
        if (few := _few(data, anchor)) is None:
            common.append(anchor)
        else:
            places[anchor] = np.array(few, np.int64)
    if common:
        mask = array == common[0][0]
        for anchor in common[1:]:
            mask |= array == anchor[0]
        candidates = mask.nonzero()[0]
        letters = array.take(candidates)
        places |= {anchor: candidates.compress(letters == anchor[0]) for anchor in common}
    return [_confirm(array, places[anchor], text, text.index(anchor)) for text, anchor in needles]


def _few(data: bytearray, byte: bytes) -> list[int] | None:
    """The places of a byte that is scarce, for which `find` is the fastest way, else None."""
    places: list[int] = []
    at = -1
    while (at := data.find(byte, at + 1)) >= 0:
        places.append(at)
        if len(places) > 16 + (at >> 14):
            return None
    return places


def _confirm(array: NDArray[np.uint8], anchors: Ints, text: bytes, offset: int) -> Ints:
    if not len(anchors):
        return anchors
    starts = anchors - offset
    room = len(array) - len(text)
    starts = starts[starts.searchsorted(0) : starts.searchsorted(room, "right")]
    starts = starts.compress(array[1:].take(starts) == text[1])
    if not len(starts):
        return starts
    return starts.compress(np.ndarray(room + 1, f"S{len(text)}", array, strides=(1,))[starts] == text)


def numbers_after(data: bytearray, places: Ints, within: int = 24) -> Ints:
    """The first run of digits after each place, as a number."""
    array = np.frombuffer(data, np.uint8)
    numbers = np.zeros(len(places), np.int64)
    begun = np.zeros(len(places), bool)
    ended = begun.copy()
    for offset in range(within):
        digits = array.take(places + offset, mode="clip") - np.uint8(ord("0"))
        ended |= begun & (digits > 9)
        if ended.all():
            break
        begun = (digits <= 9) & ~ended
        numbers = np.where(begun, numbers * 10 + digits, numbers)
    return numbers


def next_event(data: bytearray, start: int, stop: int) -> int:
    """Where the first whole event at or after `start` begins, or `stop` if none does before that."""
    return next((at for at in _objects(data, start, stop) if _is_event(data, at)), stop)


def last_event(data: bytearray, start: int, stop: int) -> int:
    """Where a whole event begins, as shortly before `stop` as is cheap to find, else `start`."""
    reach = 256
    # The very last event may be huge and unfinished, and is not worth parsing.
    stop = min(stop, data.rfind(b'"ph"', 0, max(data.rfind(b'"ph"'), 0)))
    while stop > start:
        first = max(start, stop - reach)
        for at in reversed(list(_objects(data, first, stop))):
            if _is_event(data, at):
                return at
        stop, reach = first, min(reach * 4, 1 << 20)
    return start


def _objects(data: bytearray, start: int, stop: int) -> Iterator[int]:
    matches = _OBJECT.finditer(data, start, stop + _USUAL_EVENT_BYTES)
    return (match.start() for match in matches if match.start() < stop)


def _is_event(data: bytearray, at: int) -> bool:
    """Objects in an event's `args` look like events from outside, but have no `ph`."""
    size = _USUAL_EVENT_BYTES
    while True:
        text = data[at : at + size].decode("latin-1")
        try:
            return "ph" in _scan(text)[0]
        except ValueError as error:
            ran_out = isinstance(error, json.JSONDecodeError) and (
                error.pos > size - 16 or error.msg.startswith("Unterminated")
            )
            if not ran_out or at + size >= len(data):
                return False
            size *= 16
