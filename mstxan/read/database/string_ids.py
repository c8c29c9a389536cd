"""A database's STRING_IDS table, as codes of the recording's strings."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mstxan.model.table import MISSING, Ints, Strings, encodable
from mstxan.read.database.sqlite_file import Database, at_least

_MOST_SLOT_BITS = 13
_SCRAMBLE = np.uint64(0x9E37_79B9_7F4A_7C15)
"""Multiplied by this, ids that are close together differ in their highest bits."""


class StringIds:
    """Loads texts as they are asked for, since the table also holds every call stack and tensor shape."""

    def __init__(self, database: Database, strings: Strings) -> None:
        self.strings = strings
        self._database = database
        self._texts: dict[int, str] = {}

    def codes(self, ids: Ints) -> Ints:
        """MISSING for an id that has no text."""
        return self.converted(ids, lambda text: self.strings.code(encodable(text)))

    def converted(self, ids: Ints, convert: Callable[[str], int]) -> Ints:
        """`convert(text)` for each id, worked out once per distinct one."""
        distinct, own_slots, slots = _hashed(ids)
        numbers = distinct.tolist()
        if absent := [number for number in numbers if number not in self._texts and number != MISSING]:
            self._load(at_least("id", np.array(absent)).sql)
        by_slot = np.empty(own_slots.max(initial=0) + 1, np.int64)
        by_slot[own_slots] = [
            convert(self._texts[number]) if number in self._texts else MISSING for number in numbers
        ]
        return by_slot.take(slots)

    def raw(self, number: int) -> str:
        """A text that was asked for earlier, with any bytes that are no UTF-8 as surrogates."""
        return self._texts.get(number, "")

    def search(self, *patterns: str) -> dict[int, str]:
        """The texts that match any of these GLOB patterns, by id. One text can have several ids."""
        return self._load(" OR ".join(f"value GLOB '{pattern}'" for pattern in patterns))

    def _load(self, where: str) -> dict[int, str]:
        rows = self._database.texts("STRING_IDS", ["id", "value"], where)
        found = {int(number): text for number, text in rows if number.removeprefix("-").isdecimal()}
        self._texts |= found
        return found


def _hashed(ids: Ints) -> tuple[Ints, Ints, Ints]:
    """The distinct ids in order, a slot for each of them, and each row's slot."""
    # A long column repeats a few hundred ids, so a small hash table spares sorting it.
    bits = min(len(ids).bit_length() + 1, _MOST_SLOT_BITS)
    slots = (ids.view(np.uint64) * _SCRAMBLE >> np.uint64(64 - bits)).view(np.int64)
    holders = np.full(1 << bits, MISSING)
    holders[slots] = ids
    own_slots = np.flatnonzero(holders != MISSING)
    distinct = holders[own_slots]

    # An id that lost its slot to another gets one after the table. So does MISSING, which marks a free slot.
    losers = np.flatnonzero((holders.take(slots) != ids) | (ids == MISSING))
    if len(losers):
        lost_ids, place = np.unique(ids[losers], return_inverse=True)
        slots[losers] = len(holders) + place
        own_slots = np.append(own_slots, len(holders) + np.arange(len(lost_ids)))
        distinct = np.append(distinct, lost_ids)
    order = distinct.argsort()
    return distinct[order], own_slots[order], slots
