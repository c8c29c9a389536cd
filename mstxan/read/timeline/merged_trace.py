"""Splitting a trace that a tool merged from several ranks' traces.

SGLang's merger puts a label before each process id, as in `[TP01-DP00] 4242`. Others label them `rank 1`,
renumber them, or only join the lists of events.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from mstxan.errors import MstxanError
from mstxan.model.events import Recording
from mstxan.model.whole_numbers import whole_number
from mstxan.read.timeline import ascend_trace, kineto
from mstxan.read.timeline.ascend_events import AscendArgs, AscendEvent, AscendSorter
from mstxan.read.timeline.json_stream import read_slices
from mstxan.read.timeline.kineto_events import KinetoArgs, KinetoEvent, KinetoSorter, sort_of
from mstxan.text import Message

_LABEL = re.compile(r"\[[^\]]*\]|rank[\s_:=-]*\d+", re.IGNORECASE)
_POSITION = re.compile(r"(rank|tp|pp)[\s_:=-]*(\d{1,9})", re.IGNORECASE)
_TRACK_BITS = 10
"""The low bits of an Ascend track's id give its kind and its device."""
_COMMON_KEYS = ("baseTimeNanoseconds", "distributedInfo", "deviceProperties")
_FRAMEWORK_SORTS = ("annotation", "operator")
_DEVICE_SORTS = ("kernel", "copy")


def split_ascend(files: Sequence[Path]) -> list[Recording]:
    """A recording for each process. An Ascend timeline's tracks hold their process's id within their own."""
    framework_ids: set[int] = set()
    device_owners: set[int] = set()

    def survey(batch: list[AscendEvent]) -> None:
        for event in batch:
            pid = _owner_and_id(str(event.pid))[1]
            if pid is not None and event.cat == "cpu_op":
                framework_ids.add(pid)
            elif pid is not None and event.ph == "M" and event.args and event.args.name == "Ascend Hardware":
                device_owners.add(pid >> _TRACK_BITS)

    read_slices(files, AscendArgs, survey)
    sorters = {
        process: AscendSorter(operators=True, kernels=True)
        for process in sorted(framework_ids or device_owners)
    }
    if not sorters:
        raise MstxanError(Message("grouping.unsplittable"))
    unowned: Counter[str] = Counter()

    def route(batch: list[AscendEvent]) -> None:
        by_owner: dict[int, list[AscendEvent]] = defaultdict(list)
        for event in batch:
            event.pid = pid = _owner_and_id(str(event.pid))[1] or 0
            owner = pid if pid in sorters else pid >> _TRACK_BITS
            if owner in sorters:
                by_owner[owner].append(event)
            else:
                unowned[event.ph] += 1
        for owner, events in by_owner.items():
            sorters[owner].take(events)

    _, problems = read_slices(files, AscendArgs, route)
    if unowned["X"]:
        problems.append(Message("grouping.unowned_events", count=unowned["X"]))
    return [
        ascend_trace.to_recording(files, sorter, list(problems), operators=True, kernels=True)
        for sorter in sorters.values()
    ]


def split_kineto(files: Sequence[Path]) -> list[Recording]:
    """A recording for each process that ran the framework."""
    survey = _Survey()
    read_slices(files, KinetoArgs, survey.take)
    router = _RankSplitter(survey)
    members, problems = read_slices(files, KinetoArgs, router.take)
    if router.unowned:
        problems.append(Message("grouping.unowned_events", count=router.unowned))

    # The header is that of the first rank, so only what all ranks have in common is kept.
    header = {key: value for key, value in members.items() if key in _COMMON_KEYS}
    ranks = _ranks(list(router.sorters))
    return [
        replace(kineto.to_recording(sorter, header, list(problems)), rank=rank)
        for sorter, rank in zip(router.sorters.values(), ranks, strict=True)
    ]


@lru_cache(maxsize=4096)
def _owner_and_id(pid: str) -> tuple[str, int | None]:
    """The label in a process id, or else the id itself; and the id that it had before it was labelled."""
    label = _LABEL.search(pid)
    if label is None:
        return pid, whole_number(pid)
    return label[0], whole_number(pid.replace(label[0], "").strip(" _-:/|()"))


class _Survey:
    """A first pass, to learn which processes and devices there are."""

    def __init__(self) -> None:
        self.processes: list[str] = []
        """In file order, listed again each time that another's events came between."""
        self.devices: set[str] = set()

    def take(self, batch: list[KinetoEvent]) -> None:
        for event in batch:
            sort = sort_of(event.cat) if event.ph == "X" else ""
            owner = _owner_and_id(str(event.pid))[0]
            if sort in _DEVICE_SORTS:
                self.devices.add(owner)
            elif sort in _FRAMEWORK_SORTS and self.processes[-1:] != [owner]:
                self.processes.append(owner)


class _RankSplitter:
    """Hands each event to its rank's sorter."""

    def __init__(self, survey: _Survey) -> None:
        self.sorters = {process: KinetoSorter() for process in survey.processes}
        self.unowned = 0
        self._one_after_another = len(survey.processes) == len(self.sorters)
        self._current = survey.processes[0]
        # A launcher starts one process for each device, in the order of the devices.
        processes, devices = (sorted(ids, key=_by_number) for ids in (self.sorters, survey.devices))
        self._device_owners = (
            dict(zip(devices, processes, strict=True)) if len(devices) == len(processes) else {}
        )

    def take(self, batch: list[KinetoEvent]) -> None:
        by_owner: dict[str, list[KinetoEvent]] = defaultdict(list)
        for event in batch:
            owner, original_id = _owner_and_id(str(event.pid))
            if original_id is not None:
                event.pid = original_id
            sort = sort_of(event.cat) if event.ph == "X" else ""
            if owner in self.sorters:
                self._current = owner if sort else self._current
            elif self._one_after_another:
                owner = self._current
            elif owner in self._device_owners:
                owner = self._device_owners[owner]
            else:
                self.unowned += sort in _DEVICE_SORTS
                continue
            by_owner[owner].append(event)
        for owner, events in by_owner.items():
            self.sorters[owner].take(events)


def _by_number(pid: str) -> tuple[int, str]:
    return len(pid), pid


def _ranks(labels: Sequence[str]) -> list[int | None]:
    """As the labels give them. SGLang's replicas each number their ranks from 0, so `DP` plays no part."""
    positions = [{key.lower(): int(number) for key, number in _POSITION.findall(label)} for label in labels]
    stage_size = 1 + max(position.get("tp", 0) for position in positions)
    return [
        position.get("rank", position.get("pp", 0) * stage_size + position.get("tp", 0)) if position else None
        for position in positions
    ]
