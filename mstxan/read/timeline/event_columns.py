"""Decoded trace events as int64 columns, and the joins between those."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Context, Decimal
from functools import lru_cache
from typing import Any

import numpy as np

from mstxan.model.events import Events, Kind
from mstxan.model.intervals import lookup, pick
from mstxan.model.messages import profiler_step
from mstxan.model.table import MISSING, Ints, Strings, Table
from mstxan.read.digits import decimal_numbers
from mstxan.read.spool import EARLIEST, LATEST, Spool
from mstxan.read.text_file import decode_head
from mstxan.read.timeline.event import ArgsT, Event
from mstxan.text import Message

LATEST_NS = (1 << 63) // 3
"""The year 2067. A base, a start and a duration below it add up within an int64."""
_INVALID = -(1 << 63)
_WHOLE_DIGITS = 16
"""Those of today's time in microseconds."""
_LONGEST_EXACT_US = 6e11
"""A float is exact to the nanosecond for durations of up to a week."""
_FIRST_MADE_UP_ID = 1 << 62
_EXACT = Context(prec=40, Emax=20)


@dataclass
class Slices(Table):
    """Events of one sort. What `value` and `domain` hold depends on the sort."""

    name: Ints
    domain: Ints
    pid: Ints
    tid: Ints
    start: Ints
    end: Ints
    value: Ints

    @property
    def place(self) -> list[Ints]:
        """What a flow event shares with its slice."""
        return [self.pid, self.tid, self.start]

    def events(self, kind: Kind | Ints, value: Ints | int = MISSING) -> Events:
        # Thread ids are the system's own on every track, whereas each track encodes the process id its way.
        columns = {"name": self.name, "domain": self.domain, "start": self.start, "end": self.end}
        return Events.of(kind=kind, thread=self.tid, value=value, **columns)


class EventColumns:
    """Gathers events by sort, in file order. An event whose name or times make no sense is left out."""

    def __init__(self, strings: Strings | None = None) -> None:
        self.strings = strings or Strings()
        self.invalid = 0
        self._known: dict[str | None, int] = {}
        self._garbled: dict[str, str] = {}
        self._parts: dict[str, list[Slices]] = {}
        self._extras: dict[tuple[str, str], list[Ints]] = {}

    def add(
        self,
        sort: str,
        events: Sequence[Event[Any]],
        values: Sequence[Any] = (),
        domains: Sequence[Any] = (),
        *,
        extras: Mapping[str, Sequence[Any]] | None = None,
        named: bool = True,
        repeated: bool = False,
    ) -> None:
        """`values`, `domains` and each of the `extras` have an entry per event. Extras are numbers.

        `repeated` events are also added under another sort, where any invalid ones are counted.
        """
        if not events:
            return
        start = _times([event.ts for event in events])
        length = _durations([event.dur for event in events]) if events[0].ph == "X" else np.zeros_like(start)
        names = self._codes([event.name for event in events]) if named else np.zeros_like(start)
        valid = (start > -LATEST_NS) & (start < LATEST_NS) & (length >= 0) & (names != MISSING)
        slices = Slices.of(
            name=names,
            domain=self._codes(domains) if domains else MISSING,
            pid=_identifiers([event.pid for event in events]),
            tid=_identifiers([event.tid for event in events]),
            start=start,
            end=start + length,
            value=_identifiers(values) if values else MISSING,
        )
        if not repeated:
            self.invalid += len(events) - int(valid.sum())
        numbers = {name: _identifiers(values)[valid] for name, values in (extras or {}).items()}
        self.keep(sort, slices if valid.all() else slices.take(valid), numbers)

    def keep(self, sort: str, slices: Slices, extras: Mapping[str, Ints]) -> None:
        self._parts.setdefault(sort, []).append(slices)
        for name, numbers in extras.items():
            self._extras.setdefault((sort, name), []).append(numbers)

    def extend(self, later: EventColumns, values: Mapping[str, Ints] | None = None) -> None:
        """Takes over the other's events. For some sorts, `values` gives what each `value` becomes."""
        codes = self.strings.codes(later.strings.texts)
        self.invalid += later.invalid
        self._garbled |= later._garbled
        for sort in list(later._parts):
            slices = later.pop(sort)
            slices = replace(slices, name=codes[slices.name], domain=pick(codes, slices.domain))
            if values and sort in values:
                slices = replace(slices, value=values[sort][slices.value])
            names = [name for its_sort, name in later._extras if its_sort == sort]
            self.keep(sort, slices, {name: later.pop_extra(sort, name) for name in names})

    def add_steps(self, events: list[Event[ArgsT]]) -> list[Event[ArgsT]]:
        """Adds those named `ProfilerStep#N` as the sort "step", with N as `value`. Returns the others."""
        names = {event.name for event in events}
        numbers = {name: profiler_step(name) for name in names if name and name.startswith("ProfilerStep#")}
        step_names = {name for name, number in numbers.items() if number != MISSING}
        if not step_names:
            return events
        steps = [event for event in events if event.name in step_names]
        self.add("step", steps, [numbers[step.name or ""] for step in steps])
        return [event for event in events if event.name not in step_names]

    def pop_extra(self, sort: str, name: str) -> Ints:
        return np.concatenate([np.empty(0, np.int64), *self._extras.pop((sort, name), [])])

    def in_several_processes(self, sorts: Sequence[str]) -> bool:
        """Whether one name of these sorts occurs under two process ids, as it does if ranks were merged."""
        parts = [part for sort in sorts for part in self._parts.get(sort, ()) if len(part)]
        if all((part.pid == parts[0].pid[0]).all() for part in parts):
            return False
        names = np.concatenate([part.name for part in parts])
        pids = np.concatenate([part.pid for part in parts])
        return bool((pids != pids[lookup(names, names)]).any())

    def pop(self, sort: str, base: int = 0) -> Slices:
        """All events of one sort, with `base` added to their times."""
        parts = self._parts.pop(sort, [])
        # A column at a time, freeing its parts, so that the table never exists twice.
        names = Slices.__dataclass_fields__ if parts else ()
        slices = Slices.of(
            **{name: np.concatenate([vars(part).pop(name) for part in parts]) for name in names}
        )
        slices.start += base
        slices.end += base
        return slices

    def problems(self) -> Iterator[Message]:
        if self.invalid:
            yield Message("trace.invalid_events", count=self.invalid)
        if self._garbled:
            yield Message("trace.not_utf8", count=len(self._garbled), name=min(self._garbled.values())[:80])

    def _codes(self, texts: Sequence[Any]) -> Ints:
        with suppress(KeyError, TypeError):  # After the first batches, nearly every text is known.
            return np.fromiter(map(self._known.__getitem__, texts), np.int64, len(texts))
        if set(map(type, texts)) != {str}:
            texts = [text if text is None else str(text) for text in texts]
        self._known |= {text: self._code(text) for text in dict.fromkeys(texts) if text not in self._known}
        return np.fromiter(map(self._known.__getitem__, texts), np.int64, len(texts))

    def _code(self, text: str | None) -> int:
        if text is None:
            return MISSING
        try:
            text.encode()
        except UnicodeEncodeError:
            raw = re.sub("[\ud800-\udc7f\udd00-\udfff]", "?", text).encode(errors="surrogateescape")
            text = self._garbled[text] = decode_head(raw + b" ")[:-1]
        return self.strings.code(text)


class SpooledColumns(EventColumns):
    """Keeps its events in a spool, from which those of any stretch of time can be had."""

    _TIMELESS = ("step", "gc", "frequency")
    """Every stretch gets all events of these sorts, which are few."""

    def __init__(self, spool: Spool) -> None:
        super().__init__()
        self._spool = spool

    def keep(self, sort: str, slices: Slices, extras: Mapping[str, Ints]) -> None:
        self._spool.add(sort, "start", {**vars(slices), **extras})

    def between(self, start: int, end: int) -> EventColumns:
        columns = EventColumns(self.strings)
        for sort in map(str, self._spool.tables()):
            rows = self._spool.between(
                sort, *((EARLIEST, LATEST) if sort in self._TIMELESS else (start, end))
            )
            slices = Slices(**{name: rows.pop(name) for name in Slices.__dataclass_fields__})
            columns.keep(sort, slices, extras=rows)
        return columns

    def steps(self, base: int = 0) -> Events:
        steps = self.between(LATEST, EARLIEST).pop("step", base)
        return steps.events(Kind.STEP, steps.value)


def _column(values: Sequence[Any], convert: Callable[[Any], int]) -> Ints:
    column = np.full(len(values), _INVALID)
    for row, value in enumerate(values):
        try:
            column[row] = convert(value)
        except (ArithmeticError, TypeError, ValueError):
            continue
    return column


def _nanoseconds(microseconds: Any) -> int:
    if type(microseconds) is int:
        return microseconds * 1000
    if type(microseconds) is not str:
        raise TypeError
    return round(Decimal(microseconds).scaleb(3, _EXACT))


def _times(values: Sequence[Any]) -> Ints:
    """Microseconds as exact nanoseconds. Fractions arrive as text, and whole numbers as they are."""
    types = set(map(type, values))
    if types == {str} and (times := _evenly_written_times(values)) is not None:
        return times
    if not types <= {str, int}:
        return _column(values, _nanoseconds)
    # A tool that rewrote the file may have dropped trailing zeros, or the fraction.
    parts = [str(value).partition(".") for value in values]
    padded = [f"{whole:0>{_WHOLE_DIGITS}}.{fraction:0<3}" if whole else "" for whole, _, fraction in parts]
    times = _evenly_written_times(padded)
    return _column(values, _nanoseconds) if times is None else times


def _evenly_written_times(texts: Sequence[str]) -> Ints | None:
    """The times if they are as exporters write them: all of one width, with three decimals."""
    width = len(texts[0])
    if not 4 < width <= _WHOLE_DIGITS + 4:
        return None
    # Unless all have that width, the spaces between them fall among the digits.
    characters = np.frombuffer((" ".join(texts) + " ").encode("ascii", "replace"), np.uint8)
    if len(characters) != len(texts) * (width + 1):
        return None
    characters = characters.reshape(len(texts), width + 1)
    point = width - 4
    if (characters[:, point] != ord(".")).any():
        return None
    times = decimal_numbers(np.hstack([characters[:, :point], characters[:, point + 1 : width]]))
    return None if times is None else np.minimum(times, np.uint64(LATEST_NS)).astype(np.int64)


def _durations(values: Sequence[Any]) -> Ints:
    """Negative where invalid."""
    if set(map(type, values)) <= {float, int}:
        with suppress(OverflowError):
            microseconds = np.array(values, np.float64)
            if (np.abs(microseconds) < _LONGEST_EXACT_US).all():
                return np.rint(microseconds * 1000).astype(np.int64)
    lengths = _column([str(value) if type(value) is float else value for value in values], _nanoseconds)
    return np.where(lengths < LATEST_NS, lengths, _INVALID)


def _identifier(value: Any) -> int:
    if value is None:
        return MISSING
    text = str(value).removesuffix(".0")
    if re.fullmatch("-?[0-9]{1,19}", text) and abs(int(text)) < 1 << 63:
        return int(text)
    return _FIRST_MADE_UP_ID + zlib.crc32(text.encode(errors="replace"))


_cached_identifier = lru_cache(maxsize=1024)(_identifier)


def _identifiers(values: Sequence[Any]) -> Ints:
    """Numbers as they are, also when quoted. Anything else, such as `stream 7`, gets a number of its own."""
    # Numbers, quoted numbers and blanks are by far the commonest, and numpy converts those by itself.
    with suppress(ArithmeticError, TypeError, ValueError):
        return np.fromiter(values, np.int64, len(values))
    with suppress(ArithmeticError, TypeError, ValueError):
        return np.fromiter((MISSING if value is None else value for value in values), np.int64, len(values))
    return _column(values, _cached_identifier if set(map(type, values)) <= {str, int} else _identifier)


def match_rows(left: Sequence[Ints], right: Sequence[Ints], reuse: bool = False) -> Ints:
    """For each left row, the right row with the same key columns, or MISSING.

    Rows with equal keys pair in order. With `reuse`, left rows that are then left over share the last one.
    """
    right_count = len(right[0])
    keys = [np.concatenate(pair) for pair in zip(right, left, strict=True)]
    # The sort is stable, so each run of equal keys has its right rows and then its left ones, both in order.
    order = np.lexsort(keys)
    starts_run = np.arange(len(order)) == 0
    for key in keys:
        starts_run[1:] |= np.diff(key[order]) != 0
    run = np.cumsum(starts_run) - 1
    is_right = order < right_count

    left_places = np.flatnonzero(~is_right)
    run_start = np.flatnonzero(starts_run)[run[left_places]]
    rights_in_run = np.bincount(run[is_right], minlength=len(order))[run[left_places]]
    turn = left_places - run_start - rights_in_run
    if reuse:
        turn = np.minimum(turn, np.maximum(rights_in_run - 1, 0))
    rows = np.empty(len(left_places), np.int64)
    rows[order[left_places] - right_count] = np.where(turn < rights_in_run, order[run_start + turn], MISSING)
    return rows
