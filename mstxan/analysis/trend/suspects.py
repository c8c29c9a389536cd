"""The hosts and cards that findings name again and again."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from mstxan.analysis.trend.snapshot import Snapshot
from mstxan.model.diagnosis import Finding
from mstxan.model.trend import Suspect

_FEWEST_RUNS = 2
_CARD_KINDS = ("slow_device", "slow_rank", "stall", "late_peer")
_HOST_KINDS = ("slow_host", "dataloader_stall", "slow_collective")
"""Other kinds, such as an uneven stage, follow the job's layout onto any hardware."""


class _Hardware(NamedTuple):
    host: str
    device: int | None = None
    rank: int | None = None


def repeat_suspects(snapshots: Mapping[int, Snapshot]) -> list[Suspect]:
    """The most often named first. Cards go by host and device, as a rank may land elsewhere in each run."""
    used_in: Counter[_Hardware] = Counter()
    named_in: dict[_Hardware, dict[int, list[str]]] = defaultdict(dict)
    for run, snapshot in snapshots.items():
        members = snapshot.members
        used_in.update({*_cards(members), *map(_Hardware, members["host"])})
        for finding in snapshot.verdict.findings:
            for place in _named_places(finding, members):
                named_in[place].setdefault(run, []).append(finding.kind)

    repeated = {place: runs for place, runs in named_in.items() if len(runs) >= _FEWEST_RUNS}
    suspects = []
    for place, runs in repeated.items():
        cards = (card for card in repeated if card.host == place.host and card != place)
        # A host that is named only through one of its cards adds nothing to that card's entry.
        if place == _Hardware(place.host) and any(repeated[card].keys() == runs.keys() for card in cards):
            continue
        kinds = list(dict.fromkeys(kind for found in runs.values() for kind in found))
        suspects.append(Suspect(*place, list(runs), max(used_in[place], len(runs)), kinds))
    return sorted(suspects, key=lambda suspect: -len(suspect.named_in))


def _named_places(finding: Finding, members: pd.DataFrame) -> list[_Hardware]:
    if finding.kind not in _CARD_KINDS + _HOST_KINDS:
        return []
    named = members[members["rank"].isin(finding.ranks) & (members["role"] == finding.role)]
    hosts = [_Hardware(host) for host in named["host"].unique() if host]
    if not hosts:
        return [_Hardware("", rank=rank) for rank in finding.ranks]
    return hosts + _cards(named) if finding.kind in _CARD_KINDS else hosts


def _cards(members: pd.DataFrame) -> list[_Hardware]:
    rows = zip(*(members[column].tolist() for column in ("host", "device", "rank")), strict=True)
    return [
        _Hardware(host, device) if host and device >= 0 else _Hardware(host, rank=rank)
        for host, device, rank in rows
    ]
