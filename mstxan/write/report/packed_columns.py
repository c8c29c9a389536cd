"""Columns of whole numbers, compressed so that the page can read any one value without unpacking the rest.

Each chunk stores its values in as few bits as their distance from the chunk's smallest needs; 0 is a blank.
A column is float64s (its length, then each chunk's smallest value, width and byte offset) and then the bits.
`templates/report/columns.js` reads it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mstxan.model.table import Floats, Ints

CHUNK = 512
_LARGEST = 2.0**61
"""The distance between two values must fit in 64 bits. Larger ones are stored as blanks."""
_CHUNKS_AT_ONCE = 32
"""Unpacked, a bit takes a byte. This many chunks still fit in the processor's cache."""
_FLOAT_BYTES = 8
_FLOATS_PER_CHUNK = 3


class _Chunks(NamedTuple):
    values: Floats
    """A row per chunk, the last filled up with blanks."""
    smallest: Floats
    widths: Ints
    """In bits."""
    length: int


def pack(values: ArrayLike) -> bytes:
    chunks = _chunked(values)
    offsets = np.zeros(len(chunks.widths))
    body = bytearray()
    # Chunks of one width are packed together, which spares a loop over all chunks.
    for width in sorted(set(chunks.widths.tolist()) - {0}):
        alike = np.flatnonzero(chunks.widths == width)
        offsets[alike] = len(body) + np.arange(len(alike)) * (width * CHUNK // 8)
        for first in range(0, len(alike), _CHUNKS_AT_ONCE):
            batch = alike[first : first + _CHUNKS_AT_ONCE]
            codes = np.fmax(chunks.values[batch] - chunks.smallest[batch, None] + 1, 0)
            body += _lowest_bits(codes, width)
    header = np.append(chunks.length, np.column_stack([chunks.smallest, chunks.widths, offsets]))
    return header.astype("<f8").tobytes() + body


def packed_size(values: ArrayLike) -> int:
    """The length of `pack(values)`, for a fraction of the work."""
    widths = _chunked(values).widths
    header_size = _FLOAT_BYTES * (1 + _FLOATS_PER_CHUNK * len(widths))
    return header_size + int(widths.sum()) * CHUNK // 8


def _lowest_bits(codes: Floats, width: int) -> bytes:
    """So many bits of each code, end to end."""
    narrowest = np.min_scalar_type(2**width - 1).newbyteorder("<")
    # numpy is much faster at unpacking a flat array than at unpacking each row.
    bits = np.unpackbits(codes.astype(narrowest).view(np.uint8), bitorder="little")
    first_bits = np.ndarray(codes.size, f"V{width}", bits, strides=8 * narrowest.itemsize)
    return np.packbits(first_bits.copy().view(np.uint8), bitorder="little").tobytes()


def _chunked(values: ArrayLike) -> _Chunks:
    column = np.asarray(values)
    chunk_count = (len(column) + CHUNK - 1) // CHUNK
    chunks = np.empty((chunk_count, CHUNK))
    flat = chunks.reshape(-1)
    flat[: len(column)] = column
    flat[len(column) :] = np.nan
    if column.dtype.kind not in "biu":
        np.rint(chunks, out=chunks)
    smallest, largest = np.fmin.reduce(chunks, axis=1), np.fmax.reduce(chunks, axis=1)
    if (smallest < -_LARGEST).any() or (largest > _LARGEST).any():
        return _chunked(np.where(np.abs(flat) > _LARGEST, np.nan, flat)[: len(column)])
    highest_code = np.fmax(largest - smallest + 1, 0)
    _, widths = np.frexp(highest_code)
    return _Chunks(chunks, smallest, widths.astype(np.int64), len(column))
