"""The vocabulary of communication: what a call does, and the group that it runs in."""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

NO_GROUP = 0
"""The key of a group that the capture does not name."""
_LEAST_HASH_DIGITS = 10
"""A shorter number is a name: PyTorch calls its groups `0`, `1`, and so on."""
_WORD = 2**32


class Operation(IntEnum):
    """Its lower-case name is what users see."""

    OTHER = 0
    ALL_REDUCE = 1
    ALL_GATHER = 2
    REDUCE_SCATTER = 3
    ALL_TO_ALL = 4
    BARRIER = 5
    BROADCAST = 6
    REDUCE = 7
    GATHER = 8
    SCATTER = 9
    SEND = 10
    RECEIVE = 11
    SEND_RECEIVE = 12
    """A batch of sends and receives, which names no peer."""


# The first that fits counts, so a word comes before the shorter ones that it contains.
_SPELLINGS = (
    (Operation.REDUCE_SCATTER, "reducescatter"),
    (Operation.ALL_REDUCE, "allreduce|crossdevicereduce"),
    (Operation.ALL_GATHER, "allgather"),
    (Operation.ALL_TO_ALL, "alltoall|all2all|dispatch|combine"),
    (Operation.SEND_RECEIVE, "sendrecv|coalesced$"),
    (Operation.BARRIER, "barrier"),
    (Operation.BROADCAST, "broadcast"),
    (Operation.SEND, "send"),
    (Operation.RECEIVE, "recv|receive"),
    (Operation.REDUCE, "reduce"),
    (Operation.GATHER, "gather"),
    (Operation.SCATTER, "scatter"),
)
_PUNCTUATION = re.compile(r"[^a-z2]+|(?<!all)2")


def operation_of(name: str) -> Operation:
    """From any spelling: `hcom_allReduce__210_4_1`, `HcclAllreduce`, `gloo:all_reduce` or a kernel's name."""
    without_arguments = name.partition("(")[0].partition("<")[0]
    return _operation_in(without_arguments.rstrip("_0123456789"))  # Each call has numbers of its own.


@lru_cache(maxsize=1024)
def _operation_in(name: str) -> Operation:
    letters = _PUNCTUATION.sub("", name.lower())
    return next((found for found, words in _SPELLINGS if re.search(words, letters)), Operation.OTHER)


class StatedGroup(NamedTuple):
    """A communication group, as far as one capture describes it."""

    key: int
    name: str
    label: str = ""
    ranks: Sequence[int] = ()
    """In the group's own order."""
    size: int = 0
    """0 if unknown."""


def compact_ranks(ranks: Sequence[int]) -> Sequence[int]:
    """A `range` if they are evenly spaced, so that equal lists compare equal and cost nothing."""
    if len(ranks) < 2 or ranks[0] == ranks[1]:
        return tuple(ranks)
    stride = ranks[1] - ranks[0]
    evenly_spaced = range(ranks[0], ranks[0] + stride * len(ranks), stride)
    return evenly_spaced if list(evenly_spaced) == list(ranks) else tuple(ranks)


def group_hash(name: str) -> int:
    """The unsigned 64-bit number that some Ascend exports write in place of a group's name."""
    if name.isascii() and name.isdecimal() and _LEAST_HASH_DIGITS <= len(name) <= 20:
        return int(name) % _WORD**2
    high = low = 0
    for byte in name.encode("utf-8", "backslashreplace"):
        high = (high * 29 + byte) % _WORD
        low = (low * 131 + byte) % _WORD
    return high * _WORD + low


@lru_cache(maxsize=1024)
def group_key(name: str) -> int:
    """An int64 that is the same for a group's name and for its hash, in every capture."""
    unsigned = group_hash(name)
    return unsigned - _WORD**2 if unsigned >= 2**63 else unsigned
