"""A database's MSTX marks and ranges, and their stamps on the device."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from mstxan.errors import MstxanError
from mstxan.model.events import Events, Kind, Tasks
from mstxan.model.intervals import is_among, lookup
from mstxan.model.table import MISSING, Ints, Mask, encodable
from mstxan.read.database.sqlite_file import Database, between
from mstxan.read.database.string_ids import StringIds
from mstxan.text import Message

_REQUIRED_COLUMNS = ("startNs", "endNs", "eventType", "message", "globalTid")
_MARK_TYPES = np.array([0, 3])
_PLACEHOLDER_IDS = np.array([4_000_000_000, 4_294_967_295])
"""Events of the legacy API share one of these connection ids."""
_NO_DOMAIN = 65_535
_FIRST_EVENT_ID = 4_000_000_001
_CONTINUATION = re.compile(r"span=(\d{1,9})[|*](.*)", re.DOTALL)


def read_markers(database: Database, names: StringIds) -> tuple[Events, Ints]:
    """The markers, and the connection id of each."""
    if database.has("MSTX_EVENTS") and (absent := database.absent("MSTX_EVENTS", _REQUIRED_COLUMNS)):
        raise MstxanError(Message("read.database_damaged", cause=f"MSTX_EVENTS.{absent[0]}?"))
    start, end, event_type, message, thread, domain, ids = database.integers(
        "MSTX_EVENTS", [*_REQUIRED_COLUMNS, "domainId", "connectionId"]
    )
    ids[is_among(ids, _PLACEHOLDER_IDS)] = MISSING
    is_mark = is_among(event_type, _MARK_TYPES)
    events = Events.of(
        kind=np.where(is_mark, Kind.MARK, Kind.RANGE),
        name=names.codes(message),
        domain=names.codes(np.where(domain == _NO_DOMAIN, MISSING, domain)),
        thread=thread,
        start=start,
        end=np.where(is_mark, start, end),
    )
    usable = (events.name >= 0) & (start >= 0)
    if not usable.all():
        database.problems.append(Message("read.unusable_markers", count=int((~usable).sum())))
    events, is_piece = _rejoined(names, events, message, ids)
    usable &= ~is_piece
    return events.take(usable), ids[usable]


def marker_stamps(database: Database, ids: Ints) -> Tasks:
    """Reads only the tasks that have these markers' connection ids."""
    real_ids = ids[ids >= 0]
    if not len(real_ids):
        return Tasks.of()
    start, end, task_ids, device = database.optional(
        "TASK",
        ["startNs", "endNs", "connectionId"],
        ["deviceId"],
        between("connectionId", int(real_ids.min()), int(real_ids.max())),
    )
    event = lookup(ids, task_ids)
    return Tasks(event, start, end, device).take(event >= 0)


def _rejoined(names: StringIds, events: Events, messages: Ints, ids: Ints) -> tuple[Events, Mask]:
    """Rejoins long messages that were cut over several rows. Also gives the rows that were only pieces."""
    # An old exporter gives each piece a row with the same id and times.
    owner = lookup(ids, ids)
    is_piece: Mask = (owner >= 0) & (owner != np.arange(len(ids)))
    is_piece &= (events.start[owner] == events.start) & (events.end[owner] == events.end)
    tails = {row: names.raw(messages[row]) for row in np.flatnonzero(is_piece)}

    # Early msServiceProfiler sent further pieces as markers of their own, which name their owner's counter.
    counters = names.converted(messages, _continued_counter)
    continued = np.flatnonzero(counters != MISSING)
    if len(continued):
        continued = continued[np.argsort(ids[continued])]
        owner[continued] = lookup(ids, _FIRST_EVENT_ID + counters[continued])
        for row in continued[owner[continued] >= 0]:
            tails[row] = _CONTINUATION.sub(r"\2", names.raw(messages[row]))

    whole: dict[int, str] = {}
    for row, tail in tails.items():
        first = owner[row]
        head = whole.get(first, names.raw(messages[first]))
        is_repeat = messages[row] == messages[first]
        whole[first] = head if is_repeat else head + tail
        is_piece[row] = True
    name = events.name.copy()
    name[list(whole)] = names.strings.codes([encodable(text) for text in whole.values()])
    return replace(events, name=name), is_piece


def _continued_counter(message: str) -> int:
    match = _CONTINUATION.match(message)
    return int(match[1]) if match else MISSING
