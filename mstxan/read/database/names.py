"""A database's STRING_IDS table, as codes of the recording's strings."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np

from mstxan.model.events import Events
from mstxan.model.intervals import lookup, pick
from mstxan.model.messages import profiler_step
from mstxan.model.table import Ints, Mask, Strings, encodable
from mstxan.read.database.sqlite_file import Database

_MARKER_CALLS = (
    "value GLOB '*mstx_*' OR value GLOB '*Hccl*' OR value GLOB 'ProfilerStep#*' OR value = 'Enqueue'"
)
_CONTINUATION = re.compile(r"span=(\d{1,9})[|*](.*)", re.DOTALL)
_FIRST_EVENT_ID = 4_000_000_001


class Names:
    """Loads only the texts in use, as the table also holds every call stack and tensor shape."""

    def __init__(self, database: Database, strings: Strings, everything: bool) -> None:
        uses = [("MSTX_EVENTS", "message"), ("MSTX_EVENTS", "domainId")]
        if everything:
            uses += [
                ("PYTORCH_API", "name"),
                ("COMMUNICATION_OP", "opName"),
                ("COMMUNICATION_OP", "groupName"),
            ]
        used = [
            f"id IN (SELECT {column} FROM {table})" for table, column in uses if database.has(table, column)
        ]
        rows = database.texts("STRING_IDS", ["id", "value"], " OR ".join([*used, _MARKER_CALLS]))
        self._strings = strings
        self._raw = {int(number): text for number, text in rows}
        self._ids = np.array(list(self._raw), np.int64)
        self._codes = strings.codes([encodable(text) for text in self._raw.values()])

    def codes(self, ids: Ints) -> Ints:
        return pick(self._codes, lookup(self._ids, ids))

    def ids_where(self, test: Callable[[str], object]) -> list[int]:
        """One text can have several ids."""
        return [number for number, text in self._raw.items() if test(text)]

    def step_numbers(self, codes: Ints) -> Ints:
        return np.array(list(map(profiler_step, self._strings.texts)), np.int64)[codes]

    def join_pieces(self, events: Events, messages: Ints, ids: Ints) -> Mask:
        """Rejoin long messages that were cut over several rows. Returns the rows that were only pieces."""
        owner = lookup(ids, ids)
        piece: Mask = (owner >= 0) & (owner != np.arange(len(ids)))
        piece &= (events.start[owner] == events.start) & (events.end[owner] == events.end)
        tails = {row: self._raw.get(messages[row], "") for row in np.flatnonzero(piece)}
        continued = np.flatnonzero(np.isin(messages, self.ids_where(_CONTINUATION.match)))
        if len(continued):
            continued = continued[np.argsort(ids[continued])]
            parts = [_CONTINUATION.findall(self._raw[message])[0] for message in messages[continued]]
            owner[continued] = lookup(ids, np.array([_FIRST_EVENT_ID + int(counter) for counter, _ in parts]))
            tails |= {row: tail for row, (_, tail) in zip(continued, parts, strict=True) if owner[row] >= 0}
        whole: dict[int, str] = {}
        for row, tail in tails.items():
            head = whole.get(owner[row], self._raw.get(messages[owner[row]], ""))
            whole[owner[row]] = head if messages[row] == messages[owner[row]] else head + tail
            piece[row] = True
        for first, text in whole.items():
            events.name[first] = self._strings.code(encodable(text))
        return piece
