"""The samples that every strategy is given: a data set's lengths, with none longer than a pack."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mstxan.errors import MstxanError
from mstxan.model.intervals import count_within
from mstxan.model.table import Ints
from mstxan.text import Message

_MOST_ADDED_PIECES = 50_000_000
"""Splitting beyond this would take gigabytes, and means that the pack length is far too small."""


@dataclass(frozen=True)
class Samples:
    """In file order. Sample i is `lengths[i]` tokens of record `records[i]`, from token `offsets[i]` on."""

    lengths: Ints
    records: Ints
    offsets: Ints


def fit_samples(lengths: Ints, records: Ints, pack_length: int, overlong: str) -> Samples:
    """Truncate, drop or split the records that are longer than a pack."""
    if overlong == "split":
        pieces = (lengths + pack_length - 1) // pack_length
        if pieces.sum() - len(lengths) > _MOST_ADDED_PIECES:
            raise MstxanError(Message("packing.too_many_pieces", count=int(pieces.sum()), limit=pack_length))
        offsets = count_within(pieces) * pack_length
        remaining = np.repeat(lengths, pieces) - offsets
        return Samples(np.minimum(remaining, pack_length), np.repeat(records, pieces), offsets)
    if overlong == "drop":
        fits = lengths <= pack_length
        if not fits.any():
            raise MstxanError(Message("packing.all_dropped", limit=pack_length, shortest=int(lengths.min())))
        lengths, records = lengths[fits], records[fits]
    return Samples(np.minimum(lengths, pack_length), records, np.zeros(len(lengths), np.int64))
