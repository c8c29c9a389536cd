"""What a cause answers, and the words that all causes share."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mstxan.analysis.findings.workload import Workload
from mstxan.analysis.replay.schedule import Edit
from mstxan.analysis.statistics import listed_markers
from mstxan.model.breakdown import NO_MARKER
from mstxan.model.diagnosis import Chart
from mstxan.model.table import Floats, Mask
from mstxan.text import Message, names_text, numbers_text

_MOST_LISTED = 8


@dataclass(frozen=True)
class Cause:
    """A finding before it is priced."""

    kind: str
    hit: Mask
    """By member and step."""
    cure: Edit
    """What following its advice would change."""
    marker: int
    title: Message
    evidence: Message
    advice: Message
    chart: Chart
    on_host: bool = False
    """Its time is the host's, even in a marker that has Device time too."""
    ranks: tuple[int, ...] | None = None
    """The ranks to name, if they are not the members that were hit."""


@dataclass(frozen=True)
class Location:
    """The marker that holds most of what a cure saves."""

    marker: int
    sentence: Message


def saving(workload: Workload, cure: Edit) -> Floats:
    """By segment: the work that the cure takes away."""
    work = workload.schedule.segments.work
    return np.zeros(len(work)) if cure.work is None else (work * (1 - cure.work)).clip(min=0)


def locate(workload: Workload, cure: Edit) -> Location:
    """The innermost listed marker with over half of the saving, else the outermost one with the most."""
    markers = workload.markers
    own = markers.add_up(workload.schedule.segments.marker, saving(workload, cure))
    share = markers.inclusive(own) / max(own.sum(), 1)
    is_listed = np.append(listed_markers(workload.run), False)
    # Parents come first, so the last of the markers around the excess is the innermost.
    holds_most = np.flatnonzero((share > 0.5) & is_listed & ~markers.is_call)
    marker = int(holds_most[-1]) if len(holds_most) else int(np.where(markers.is_call, 0, share).argmax())
    percent = 100 * share[marker]
    if not markers.names[marker]:
        return Location(NO_MARKER, Message("findings.where.unmarked", percent=percent))
    return Location(marker, Message("findings.where.marker", percent=percent, name=markers.names[marker]))


def whole_hosts(workload: Workload, members: Mask) -> Mask:
    """Those of `members` whose host has several ranks, all of them among `members`."""
    judged = np.bincount(workload.hosts, workload.present.any(axis=1))
    is_whole = (np.bincount(workload.hosts, members) >= judged) & (judged > 1)
    return members & is_whole[workload.hosts]


def who(workload: Workload, members: Mask) -> Message:
    """Ranks with their hosts and devices, rolled up to hosts where they fill them."""
    chosen = workload.judged.members[members]
    hosts = list(dict.fromkeys(chosen["host"]))
    device = int(chosen["device"].iloc[0])
    if (whole_hosts(workload, members) == members).all():
        form = "host" if len(hosts) == 1 else "hosts"
    elif len(chosen) > 1:
        form = "ranks_on" if len(hosts) == 1 and hosts[0] else "ranks"
    elif hosts[0]:
        form = "rank_on" if device < 0 else "card"
    else:
        form = "rank"
    ranks = numbers_text(chosen["rank"].tolist(), _MOST_LISTED)
    return in_role(
        workload, Message(f"findings.who.{form}", ranks=ranks, hosts=names_text(hosts, 4), device=device)
    )


def ranks_text(ranks: list[int]) -> Message:
    form = "rank" if len(ranks) == 1 else "ranks"
    return Message(f"findings.who.{form}", ranks=numbers_text(ranks, _MOST_LISTED))


def which_ranks(workload: Workload, members: Mask) -> Message:
    return ranks_text(workload.ranks[members].tolist())


def which_steps(workload: Workload, hit: Mask) -> Message:
    steps = workload.judged.labels[hit.any(axis=0)].tolist()
    form = "one" if len(steps) == 1 else "several"
    return Message(f"findings.steps.{form}", steps=numbers_text(steps, _MOST_LISTED))


def in_role(workload: Workload, text: Message) -> Message:
    role = workload.judged.role
    return Message("findings.in_role", text=text, role=role) if role else text


def members_of(cells: Mask) -> Mask:
    """By member: it is in some step of `cells`."""
    return np.asarray(cells.any(axis=1))


def steps_in(cells: Mask) -> int:
    return int(cells.any(axis=0).sum())
