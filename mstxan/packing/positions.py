"""From a pack's lengths to the arrays that keep its samples apart in attention."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mstxan.errors import MstxanError
from mstxan.model.intervals import count_within
from mstxan.text import Message

LONGEST_SEQUENCE = 2**31 - 1
"""Attention kernels take their boundaries as int32."""


class PackPositions(NamedTuple):
    """A position for each token, and where each sequence starts followed by where the last one ends."""

    position_ids: NDArray[np.int64]
    boundaries: NDArray[np.int32]


def pack_positions(pack: ArrayLike | Mapping[str, Any], *, pad_to: int | None = None) -> PackPositions:
    """The `position_ids` of a pack, which restart at each sample, and its boundaries (`cu_seqlens`).

    `pack` is the samples' lengths, or a parsed line of the plan. With `pad_to`, the padding up to that
    length becomes one more sequence.

    >>> pack_positions([3, 2]).position_ids.tolist()
    [0, 1, 2, 0, 1]
    >>> pack_positions([3, 2], pad_to=8).boundaries.tolist()
    [0, 3, 5, 8]
    """
    try:
        lengths = np.asarray(pack.get("lengths") if isinstance(pack, Mapping) else pack)
    except ValueError as error:
        raise MstxanError(Message("packing.bad_pack")) from error
    if lengths.ndim != 1 or not _are_positive_integers(lengths):
        raise MstxanError(Message("packing.bad_pack"))

    lengths = lengths.astype(np.int64)
    tokens = int(lengths.sum())
    room = LONGEST_SEQUENCE if pad_to is None else min(pad_to, LONGEST_SEQUENCE)
    if tokens > room:
        raise MstxanError(Message("packing.pack_overflows", tokens=tokens, room=room))
    if pad_to is not None and tokens < room:
        lengths = np.append(lengths, room - tokens)
    boundaries = np.concatenate(([0], np.cumsum(lengths)))
    return PackPositions(count_within(lengths), boundaries.astype(np.int32))


def _are_positive_integers(values: NDArray[Any]) -> bool:
    if not values.size:
        return True  # numpy makes an empty list an array of floats.
    return values.dtype.kind in "iu" and bool(values.min() >= 1)
