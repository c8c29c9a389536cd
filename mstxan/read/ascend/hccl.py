"""HCCL's collectives: their numbers and sizes, and what their pieces say about transit and peers."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from mstxan.model.events import Events, Group, Tasks, Transfers
from mstxan.model.intervals import run_starts
from mstxan.model.table import MISSING, Ints, Mask, Strings, Table
from mstxan.read.host_side import converted, named

_NUMBERED_NAME = re.compile(r".*_(?P<digits>\d+)_(?P<number>\d{1,18})_\d+")
"""`<type>_<end of the group's hash>_<number in the group>_<iteration>`."""
_POINT_TO_POINT = re.compile(r"send|rec(v|eive)", re.IGNORECASE)
_MOST_ELEMENTS = 1 << 58
_MOST_RANKS = 1 << 24
"""A larger number is no rank. HCCL writes 4294967295 for none."""
_LARGEST_SIGNAL_BYTES = 8
"""An RDMA send this small only notifies its peer."""
_PIECES_AFTER_RDMA = 4
_PIECES_AFTER_RDMA_SEND = 2
"""The pieces that follow a run of RDMA sends until its data has arrived: in a collective, and in a send."""


class PieceKind(IntEnum):
    OTHER = 0
    COPY = 1
    RDMA_SEND = 2
    WAIT = 3
    NOTIFY = 4


_PIECE_KINDS = {
    "memcpy": PieceKind.COPY,
    "reduceinline": PieceKind.COPY,
    "rdmasend": PieceKind.RDMA_SEND,
    "notifywait": PieceKind.WAIT,
    "notifyrecord": PieceKind.NOTIFY,
}


@dataclass
class CollectivePieces(Table):
    """The tasks that collectives consist of. Those of one plane run in turn, and planes run side by side."""

    transfer: Ints
    """A row of the transfers."""
    plane: Ints
    kind: Ints
    own_rank: Ints
    peer: Ints
    """Like `own_rank`, a rank within the group."""
    size: Ints
    leaves_chip: Ints
    start: Ints
    end: Ints


@dataclass
class Collectives:
    """A capture's exported collectives, as each table of a recording lists them."""

    events: Events
    tasks: Tasks
    transfers: Transfers
    groups: dict[str, Group]


def piece_kind(task_type: str) -> PieceKind:
    return _PIECE_KINDS.get(re.sub("[ _]", "", task_type).lower(), PieceKind.OTHER)


def payload_bytes(elements: Ints, element_sizes: Ints) -> Ints:
    known = (elements >= 0) & (elements < _MOST_ELEMENTS) & (element_sizes > 0)
    return np.where(known, elements * element_sizes, MISSING)


def sequence_numbers(strings: Strings, operations: Ints) -> Ints:
    """The 4 of `hcom_allReduce__210_4_1`. A call that began before the capture has none."""

    def number(name: str) -> int:
        match = _NUMBERED_NAME.fullmatch(name)
        return int(match["number"]) if match else MISSING

    return converted(strings, operations, number)


def with_pieces(strings: Strings, transfers: Transfers, pieces: CollectivePieces) -> Transfers:
    """The transfers with their `transit`, `late_peer` and `peer`, where their pieces tell."""
    rows = np.flatnonzero((pieces.transfer != MISSING) & (pieces.start > 0) & (pieces.end >= pieces.start))
    if not len(rows):
        return transfers
    pieces = pieces.take(rows[np.lexsort((pieces.start[rows], pieces.plane[rows], pieces.transfer[rows]))])
    opens_lane = np.append(True, (np.diff(pieces.transfer) != 0) | (np.diff(pieces.plane) != 0))
    lane = np.cumsum(opens_lane) - 1  # A lane is one plane of one transfer.
    point_to_point = named(strings, transfers.operation, _POINT_TO_POINT.search)

    duration = transfers.end - transfers.start
    transit = np.minimum(_transit(pieces, lane, point_to_point), duration)
    return replace(
        transfers,
        transit=transit,
        late_peer=_late_peer(pieces, lane, duration - np.maximum(transit, 0)),
        peer=_only_peer(pieces.take(point_to_point[pieces.transfer]), len(transfers)),
    )


def groups_of(
    strings: Strings, transfers: Transfers, sizes: Ints, pieces: CollectivePieces
) -> dict[str, Group]:
    """Each group, with the size that its transfers state and the ranks that their pieces name.

    A group without a name goes by the digits of its hash that its operations' names have.
    """

    def hash_digits(operation: str) -> int:
        match = _NUMBERED_NAME.fullmatch(operation)
        return strings.code(match["digits"]) if match else MISSING

    group = transfers.group.copy()
    group[group <= 0] = converted(strings, transfers.operation[group <= 0], hash_digits)
    names, group = np.unique(group, return_inverse=True)
    stated, seen = np.zeros((2, len(names)), np.int64)
    np.maximum.at(stated, group, np.where(sizes < _MOST_RANKS, sizes, 0))
    rows = _names_a_peer(pieces) & (pieces.transfer != MISSING)
    np.maximum.at(
        seen, group[pieces.transfer[rows]], np.maximum(pieces.peer[rows], pieces.own_rank[rows]) + 1
    )
    return {
        strings.texts[name]: Group(size=size or None, least_size=least_size)
        for name, size, least_size in zip(names.tolist(), stated.tolist(), seen.tolist(), strict=True)
        if name != MISSING
    }


def _names_a_peer(pieces: CollectivePieces) -> Mask:
    lower, higher = np.minimum(pieces.peer, pieces.own_rank), np.maximum(pieces.peer, pieces.own_rank)
    names_one: Mask = (lower >= 0) & (higher < _MOST_RANKS) & (pieces.peer != pieces.own_rank)
    return names_one


def _transit(pieces: CollectivePieces, lane: Ints, point_to_point: Mask) -> Ints:
    """The longest time in which any one plane moved data off the chip. MISSING if none shows any."""
    moves_data = (pieces.kind == PieceKind.COPY) & (pieces.leaves_chip == 1)
    moving = np.where(moves_data, pieces.end - pieces.start, 0)

    # An RDMA send only queues its data, which has arrived when a few more pieces have ended.
    sends = (pieces.kind == PieceKind.RDMA_SEND) & (pieces.size > _LARGEST_SIGNAL_BYTES)
    lane_starts = run_starts(lane)
    if sends.any():
        continues = sends[1:] & sends[:-1] & (lane[1:] == lane[:-1])
        first = np.flatnonzero(sends & ~np.append(False, continues))
        last = np.flatnonzero(sends & ~np.append(continues, False))
        after = np.where(point_to_point[pieces.transfer[last]], _PIECES_AFTER_RDMA_SEND, _PIECES_AFTER_RDMA)
        lane_ends = np.append(lane_starts[1:], len(lane))
        next_run = np.append(first[1:], len(lane))
        arrived = np.minimum(last + after, np.minimum(lane_ends[lane[last]], next_run) - 1)
        moving[first] = pieces.end[arrived] - pieces.start[first]

    longest = np.zeros(len(point_to_point), np.int64)
    np.maximum.at(longest, pieces.transfer[lane_starts], np.add.reduceat(moving, lane_starts))
    return np.where(longest > 0, longest, MISSING)


def _late_peer(pieces: CollectivePieces, lane: Ints, waiting: Ints) -> Ints:
    """The peer of the plane with the longest first wait, if that wait is most of the transfer's waiting.

    Later waits may only pass on another rank's delay, and a rank that came last waited for nobody.
    """
    waits = np.flatnonzero((pieces.kind == PieceKind.WAIT) & _names_a_peer(pieces))
    first_waits = pieces.take(waits[run_starts(lane[waits])])
    lengths = first_waits.end - first_waits.start
    order = np.lexsort((-lengths, first_waits.transfer))
    longest = order[run_starts(first_waits.transfer[order])]
    longest = longest[2 * lengths[longest] > waiting[first_waits.transfer[longest]]]
    late_peer = np.full(len(waiting), MISSING)
    late_peer[first_waits.transfer[longest]] = first_waits.peer[longest]
    return late_peer


def _only_peer(pieces: CollectivePieces, count: int) -> Ints:
    """The rank that all of a transfer's signals name. A batch of sends and receives may name several."""
    signals = np.isin(pieces.kind, (PieceKind.WAIT, PieceKind.NOTIFY)) & _names_a_peer(pieces)
    lowest, highest = np.full(count, _MOST_RANKS), np.full(count, MISSING)
    np.minimum.at(lowest, pieces.transfer[signals], pieces.peer[signals])
    np.maximum.at(highest, pieces.transfer[signals], pieces.peer[signals])
    return np.where(lowest == highest, highest, MISSING)
