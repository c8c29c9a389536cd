"""A database's STRING_IDS table, as codes of the recording's strings."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mstxan.model.intervals import changes
from mstxan.model.table import MISSING, Ints, Strings, encodable
from mstxan.read.database.sqlite_file import Database, at_least

_SAMPLED_IDS = 4_096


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
        distinct, place = _distinct(ids)
        numbers = distinct.tolist()
        if absent := [number for number in numbers if number not in self._texts and number != MISSING]:
            self._load(at_least("id", np.array(absent)).sql)
        values = [convert(self._texts[number]) if number in self._texts else MISSING for number in numbers]
        converted: Ints = np.array(values, np.int64)[place]
        return converted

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


def _distinct(ids: Ints) -> tuple[Ints, Ints]:
    """The distinct ids, and each id's place among them."""
    if not len(ids):
        return ids, ids
    # A long column repeats a few hundred ids, so a sample finds most of them without sorting it all.
    sample = np.sort(ids[:: 1 + len(ids) // _SAMPLED_IDS])
    common = sample[changes(sample)]
    place = np.searchsorted(common, ids)
    unseen = np.flatnonzero(common.take(place, mode="clip") != ids)
    if not len(unseen):
        return common, place
    rare, place_among_rare = np.unique(ids[unseen], return_inverse=True)
    place[unseen] = len(common) + place_among_rare
    return np.concatenate([common, rare]), place
