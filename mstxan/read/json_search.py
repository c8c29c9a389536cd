"""Finding texts and event boundaries in the raw bytes of a timeline, without parsing what lies between."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mstxan.model.table import Ints

# Inside a string every quote is escaped, and no letter follows the closing one. So this is never text.
_OBJECT = re.compile(rb'(?<!:)(?<!: )\{\s*"\w')
_USUAL_EVENT_BYTES = 2048
_scan = json.JSONDecoder(strict=False).raw_decode


class Needle(NamedTuple):
    text: bytes
    anchor: bytes
    """The byte of `text` that is rarest in timelines."""


def locate(data: bytearray, needles: Sequence[Needle]) -> list[Ints]:
    """Where each needle starts. One pass for all anchors is several times faster than a `find` for each."""
    found = [np.empty(0, np.int64)] * len(needles)
    anchors = {needle.anchor[0] for needle in needles if needle.anchor in data}
    if not anchors:
        return found
    array = np.frombuffer(data, np.uint8)
    mask = array == next(iter(anchors))
    for anchor in list(anchors)[1:]:
        mask |= array == anchor
    candidates = np.flatnonzero(mask)
    letters = array[candidates]
    places = {anchor: candidates[letters == anchor] for anchor in anchors}
    for number, (text, anchor_text) in enumerate(needles):
        if anchor_text[0] not in anchors:
            continue
        starts = places[anchor_text[0]] - text.index(anchor_text)
        starts = starts[np.searchsorted(starts, 0) : np.searchsorted(starts, len(data) - len(text), "right")]
        if len(starts):
            windows = np.ndarray(len(data) - len(text) + 1, f"S{len(text)}", data, strides=(1,))
            starts = starts[array[starts + len(text) - 1] == text[-1]]
            found[number] = starts[windows[starts] == text]
    return found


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
    """Where the last whole event before `stop` begins, or `start` if none does after that."""
    reach = 256
    while stop > start:
        first = max(start, stop - reach)
        for at in reversed(list(_objects(data, first, stop))):
            if _is_event(data, at):
                return at
        stop, reach = first, min(reach * 4, 1 << 20)
    return start


def _objects(data: bytearray, start: int, stop: int) -> Iterator[int]:
    at = data.find(b"{", start, stop)
    while at >= 0:
        if _OBJECT.match(data, at):
            yield at
        at = data.find(b"{", at + 1, stop)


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
